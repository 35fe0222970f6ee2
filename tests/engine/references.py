"""Toys of a model, and minima that owe nothing to the engine's descent."""

import numpy as np
from scipy.optimize import minimize

from histinfer.engine.sampling import draw_data


def toys(likelihood, theta, count, seed=0):
    sigmas = np.full(likelihood.n_data, np.nan)
    sigmas[likelihood.normals["datum"]] = likelihood.normals["weight"] ** -0.5
    return draw_data(np.random.default_rng(seed), count, likelihood.expected(theta)[0], sigmas)


def slsqp(likelihood, data, start):
    """The lowest allowed point that SciPy visits. A rate may not be negative, as in the engine."""
    _, lower, upper, free = likelihood.box
    best = [np.inf, start]

    def full(x):
        theta = start.copy()
        theta[free] = np.clip(x, lower[free], upper[free])
        return theta

    def objective(x):
        value, gradient = (a[0] for a in likelihood.nll_and_gradient(full(x), data))
        if value < best[0]:
            best[:] = value, full(x)
        return (value, np.clip(gradient[free], -1e12, 1e12)) if np.isfinite(value) else (1e15, 0 * x)

    minimize(
        objective, start[free], jac=True, method="SLSQP", bounds=list(zip(lower[free], upper[free], strict=True)),
        constraints={"type": "ineq", "fun": lambda x: likelihood.rates(full(x))[0] - 1e-9},
        options={"ftol": 1e-11, "maxiter": 200},
    )  # fmt: skip
    return best[1]
