"""The saddle-point posterior: the profile likelihood in place of the marginal (GV eq. 1.12, 1.23)."""

import numpy as np

from histinfer.engine import search
from histinfer.engine.arrays import Flags, Floats
from histinfer.methods.analysis import Analysis
from histinfer.methods.bayes.posterior import Posterior, cells_of
from histinfer.methods.bayes.sources import Evaluated


class _Profiled:
    """ln L(μ, θ̂(μ)): the lowest of the descents from the minima that the observed data are known to have."""

    def __init__(self, analysis: Analysis) -> None:
        self._held = analysis.likelihood.conditional()
        self._starts = np.vstack([analysis.profile.theta(0), analysis.profile.minima])

    def log(self, data: Floats, mus: Floats) -> tuple[Floats, Flags]:
        count = len(self._starts)
        starts = self._held.at(np.tile(self._starts, (len(mus), 1)), np.repeat(mus, count))
        fits = search.nearest(self._held, np.repeat(data, count, axis=0), starts, 1e-8)
        return -fits.nll.reshape(-1, count).min(axis=1), np.zeros(len(mus), bool)


def saddle_point(analysis: Analysis, posterior: Posterior) -> Posterior:
    """Over the same strengths, and with the same prior."""
    source = Evaluated(_Profiled(analysis), analysis.model.data, analysis.scale)
    panels = source.panels([(panel.low, panel.high) for panel in posterior.panels])
    return Posterior(panels, [cells_of(panel, posterior.prior) for panel in panels], posterior.prior)
