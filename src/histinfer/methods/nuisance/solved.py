"""Draws for the common design with one control bin for each free factor, without Hamiltonian moves.

The constrained parameters are drawn from their constraints and each control rate from its gamma density, and
the factors are solved for. The flat prior on them leaves the weight 1/|det ∂ν/∂θ|, which varies little, and
which a Metropolis test between successive proposals takes into account.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from histinfer.engine.arrays import Floats, Indices
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.nuisance.coordinates import Coordinates
from histinfer.methods.nuisance.density import Density, constrained, jacobian
from histinfer.methods.nuisance.direct import Product

_BATCH = 1024
_REPEATS = 0.01  # the chance that a draw equals the one before
_MOST_THINNING = 12
_MOST_FACTORS = 48  # each proposal solves a dense system in them


@dataclass(frozen=True)
class Solved:
    constraints: Product
    factors: Indices
    bins: Indices
    counts: Floats
    thin: int = 1

    @classmethod
    def of(cls, likelihood: Likelihood, density: Density) -> Self | None:
        """None for another design, or if few proposals are allowed or their weights differ widely."""
        moving = np.isin(np.arange(len(density.centre)), density.coordinates.moving)
        factors, bins = np.flatnonzero(moving & ~constrained(likelihood)), np.flatnonzero(density.measured)
        if not 0 < len(factors) == len(bins) <= _MOST_FACTORS:
            return None
        if np.linalg.matrix_rank(jacobian(likelihood, density.centre, factors)[bins]) < len(bins):
            return None
        rest = Coordinates.of(likelihood, density.data, moving & constrained(likelihood))
        product = Product.of(
            likelihood, replace(density, measured=np.zeros_like(density.measured), coordinates=rest)
        )
        if product is None:
            return None
        solved = cls(product, factors, bins, density.data[bins])
        _, weights, linear = solved._proposals(likelihood, np.random.default_rng(0), 2 * _BATCH)
        if not linear or len(weights) < _BATCH / 4:
            return None
        # From a point of weight w, a proposal of weight v is refused with the chance 1 − min(1, v/w).
        refusal = 1 - np.minimum(1, weights[None, :256] / weights[:, None]).mean(axis=1)
        thins = (
            n for n in range(1, _MOST_THINNING + 1) if np.average(refusal**n, weights=weights) < _REPEATS
        )
        return replace(solved, thin=thin) if (thin := next(thins, 0)) else None

    def _proposals(
        self, likelihood: Likelihood, rng: np.random.Generator, size: int
    ) -> tuple[Floats, Floats, bool]:
        """The allowed ones of `size`, their weights, and whether the rates were linear in the factors."""
        theta, box = self.constraints.within_bounds(rng, size), likelihood.box
        theta[:, self.factors] = 0
        rest, slopes = (
            likelihood.rates(theta)[:, self.bins],
            np.empty((len(theta), len(self.bins), len(self.bins))),
        )
        for k, j in enumerate(self.factors):
            theta[:, j] = 1
            slopes[:, :, k] = likelihood.rates(theta)[:, self.bins] - rest
            theta[:, j] = 0
        volumes, wanted = np.abs(np.linalg.det(slopes)), rng.standard_gamma(self.counts + 1, rest.shape)
        slopes[volumes == 0] = np.eye(len(self.bins))
        values = theta[:, self.factors] = np.linalg.solve(slopes, (wanted - rest)[..., None])[..., 0]
        rates = likelihood.rates(theta)
        inside = (values >= box.lower[self.factors]) & (values <= box.upper[self.factors])
        allowed = (volumes > 0) & inside.all(axis=1) & (rates >= 0).all(axis=1)
        linear = np.allclose(rates[allowed][:, self.bins], wanted[allowed], rtol=1e-6)
        return theta[allowed], 1 / volumes[allowed], linear

    def draw(self, likelihood: Likelihood, rng: np.random.Generator, size: int) -> Floats:
        """θ as (size, parameters), as good as independent."""
        draws: list[Floats] = []
        current, weight, steps = np.empty(0), 0.0, -2 * self.thin
        while len(draws) < size:
            batch = min(math.ceil(1.2 * self.thin * (size - len(draws) + 8)), _BATCH)
            theta, weights, _ = self._proposals(likelihood, rng, batch)
            for row, (new, chance) in enumerate(
                zip(weights.tolist(), rng.random(len(theta)).tolist(), strict=True)
            ):
                if chance * weight < new:
                    current, weight = theta[row], new
                steps += 1
                if steps > 0 and steps % self.thin == 0:
                    draws.append(current.copy())
        return np.array(draws[:size])
