"""The marginal likelihood of many datasets, by importance sampling from one fixed set of draws.

The draws come from the posterior of reference data without signal, and are moved in u by as much as the
peak moves. The same draws serve every dataset and strength, so m is a smooth function of both, and most of
the noise cancels in a ratio.
"""

import copy
import math
from typing import Self

import numpy as np

from histinfer.engine.arrays import Flags, Floats
from histinfer.engine.hamilton import SIGNED
from histinfer.engine.lanes import WIDTH
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.nuisance.chains import Chains
from histinfer.methods.nuisance.density import Density, central_fits
from histinfer.methods.nuisance.quadrature import log_sum

_SIZES = (512, 4096)  # the draws that every dataset gets, and those for one that is far from the reference
ENOUGH_DRAWS = 128  # effective ones


class Bank:
    """ln m, up to a constant."""

    _sizes: tuple[int, ...] = _SIZES

    def __init__(self, likelihood: Likelihood, theta: Floats) -> None:
        """The reference is the Asimov dataset of `theta`."""
        self.likelihood, data = likelihood, likelihood.expected(theta)[0]
        density = Density.of(likelihood, data, np.ones(likelihood.n_bins, bool), likelihood.nuisances, theta)
        self._chains, at = Chains.tuned(likelihood, density), density.coordinates
        u = self._chains.walk(
            likelihood, np.random.default_rng(0), _SIZES[-1] // WIDTH, math.ceil(self._chains.memory)
        )
        u = u.reshape(_SIZES[-1], -1)
        self._origin = at.u(density.centre)
        self._offsets, self._log_density = (
            u - self._origin,
            density.log(likelihood, at.theta(u, density.centre)),
        )

    def hasty(self) -> Self:
        """With the fewest draws for every dataset: enough to rank them."""
        other = copy.copy(self)
        other._sizes = _SIZES[:1]
        return other

    def _log_weights(self, data: Floats, mus: Floats, size: int) -> Floats:
        likelihood, density = self.likelihood, self._chains.density
        starts = likelihood.at(np.tile(density.centre, (len(mus), 1)), mus)
        peaks = central_fits(likelihood.conditional(), data, starts, 1e-6).theta
        # A peak on a bound lies at infinity in u, where the bulk of the density does not follow it.
        reach = np.where(density.coordinates.kind <= SIGNED, np.inf, 1 + 3 * self._chains.frame.scale)
        origins = np.clip(density.coordinates.u(peaks), self._origin - reach, self._origin + reach)
        logs = self._chains.log_around(likelihood, starts, data, origins, self._offsets[:size])
        return np.asarray(logs - self._log_density[:size] - np.log(size))

    def _weighed(self, data: Floats, mus: Floats) -> tuple[Floats, Floats]:
        """ln m and the effective number of draws."""
        total, effective, rows = np.empty(len(mus)), np.zeros(len(mus)), np.arange(len(mus))
        for size in self._sizes:
            for part in np.array_split(rows, 1 + len(rows) * size // 500_000):
                logs = self._log_weights(data[part], mus[part], size)
                total[part] = log_sum(logs, 1)
                squares = np.exp(2 * (logs - np.maximum(total[part], -1e300)[:, None])).sum(axis=1)
                effective[part] = 1 / np.where(squares > 0, squares, np.inf)
            if not len(rows := np.flatnonzero(effective < ENOUGH_DRAWS)):
                break
        return total, effective

    def log(self, data: Floats, mus: Floats) -> tuple[Floats, Flags]:
        """For each row of `data` at its strength. Nothing fails: the statistic is what these draws give."""
        return self._weighed(data, mus)[0], np.zeros(len(mus), bool)

    def effective_draws(self, data: Floats, mus: Floats) -> Floats:
        return self._weighed(data, mus)[1]
