"""The marginal likelihood by quadrature, where the nuisance parameters are few or factorise by bin."""

from typing import Self

import numpy as np

from histinfer.engine.arrays import Flags, Floats
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.nuisance.density import central_fits
from histinfer.methods.nuisance.groups import Groups, split
from histinfer.methods.nuisance.quadrature import Integrand, log_sum

_ORDERS = {1: (24, 32, 48, 64, 128, 256, 1024, 4096), 2: (20, 26, 40, 64, 128, 256)}  # by dimensions
_SETTLED = 2e-4  # on ln m between two orders, of which the higher is far better
_USABLE = 2e-3  # the same at the last order
_NUMBERS = 400_000  # that one array may hold


class ExactMarginal:
    """ln m, up to a constant for each dataset."""

    def __init__(self, likelihood: Likelihood, factors: dict[int, Groups]) -> None:
        self.likelihood, self.factors = likelihood, factors

    @classmethod
    def of(cls, likelihood: Likelihood) -> Self | None:
        """None if more than two parameters are linked to some bin with signal."""
        bins, parameters = likelihood.pattern()
        signal, wanted = np.zeros((2, likelihood.n_bins), bool)
        signal[bins[parameters == likelihood.poi]] = True
        for groups in split(likelihood, likelihood.nuisances, ~wanted).values():
            sizes = np.diff(groups.starts, append=len(groups.bins))
            wanted[groups.bins] = np.repeat(np.logical_or.reduceat(signal[groups.bins], groups.starts), sizes)
        factors = split(likelihood, likelihood.nuisances, wanted)  # the others do not depend on the strength
        return cls(likelihood, factors) if max(factors, default=0) <= max(_ORDERS) else None

    def log(self, data: Floats, mus: Floats) -> tuple[Floats, Flags]:
        """For each row of `data` at its strength, and whether the quadrature failed to settle."""
        likelihood = self.likelihood
        centres = likelihood.at(np.tile(likelihood.box.init, (len(mus), 1)), mus)
        if max(self.factors, default=0):
            centres = central_fits(likelihood.conditional(), data, centres, 1e-7).theta
        total, failed = np.zeros(len(mus)), np.zeros(len(mus), bool)
        for dimensions, groups in self.factors.items():
            orders = _ORDERS.get(dimensions, (1,))
            integrand = Integrand(likelihood, groups, data, centres, np.ones(likelihood.n_bins, bool))
            logs, change = _integrals(integrand, orders[0]), np.zeros(len(mus))
            rows = np.arange(len(mus))
            for order in orders[1:]:
                better = _integrals(integrand.rows(rows), order)
                change[rows] = np.abs(np.maximum(better, -1e300) - np.maximum(logs[rows], -1e300)).max(axis=1)
                logs[rows] = better
                if not len(rows := np.flatnonzero(change > _SETTLED)):
                    break
            total += logs.sum(axis=1)
            failed |= ~(change <= _USABLE)
        return total, failed


def _integrals(integrand: Integrand, order: int) -> Floats:
    """ln of them, as (problems, groups)."""
    orders, width = (
        [order] * integrand.dimensions,
        max(integrand.centres.shape[1], integrand.likelihood.n_bins),
    )
    size = max(1, _NUMBERS // (order ** len(orders) * width))
    parts = (integrand.rows(slice(first, first + size)) for first in range(0, len(integrand.data), size))
    return np.concatenate([log_sum(part.nodes(orders)[1], 1) for part in parts])
