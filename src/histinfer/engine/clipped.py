"""Fits with a floor on the rates, as pyhf's `clip_bin_data` sets it.

The barrier of an empty bin stops a descent on that floor. But below it the bin costs nothing more, so the
other terms may prefer to go on.
"""

import numpy as np

from histinfer.engine.arrays import Floats, Indices
from histinfer.engine.likelihood import Fits, Likelihood

_CROSSING_STEPS = 40


class ClippedLikelihood(Likelihood):
    def descend(
        self,
        data: Floats,
        rows: Indices,
        starts: Floats,
        tolerance: float,
        patience: int,
        rivals: Floats | None = None,
    ) -> Fits:
        """A fit that ends on the floor goes on without barriers, and then settles with them."""
        fits, m = super().descend(data, rows, starts, tolerance, patience), self.arrays
        on_floor = (self.rates(fits.theta) < m.rate_floor + 0.01) & (data[rows, : self.n_bins] == 0)
        stopped = np.flatnonzero((on_floor & m.guarded).any(axis=1))
        unguarded = Likelihood(m._replace(guarded=np.zeros_like(m.guarded)), self.box, self.poi)
        crossed = unguarded.descend(data, rows[stopped], fits.theta[stopped], tolerance, _CROSSING_STEPS)
        settled = super().descend(data, rows[stopped], crossed.theta, tolerance, patience)
        lower = settled.nll < fits.nll[stopped] - max(tolerance, 1e-7)
        fits[stopped[lower]] = settled[lower]
        return fits
