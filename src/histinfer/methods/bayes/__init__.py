"""The marginal likelihood m(μ) = ∫ L(μ, θ) dθ, and the posterior of the strength."""
