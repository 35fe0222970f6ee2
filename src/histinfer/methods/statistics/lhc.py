"""The profile likelihood ratio of the LHC: q̃(μ), q(0) and t̃(μ) of arXiv:1007.1727."""

import math
from dataclasses import dataclass

import numpy as np

from histinfer.engine.arrays import Floats
from histinfer.methods.analysis import Analysis
from histinfer.methods.distribution import Distribution, Estimate, Gaussian
from histinfer.methods.fitter import Fitter
from histinfer.methods.hypotest import Question
from histinfer.methods.statistics.base import Statistic, twice_difference


@dataclass(frozen=True)
class RootGaussian(Gaussian):
    """√q is normal up to q = `knee`, where μ̂ meets its floor, and (q + knee)/2√knee beyond (eq. 65, 66).

    As in pyhf, the normal goes on below 0 for the sake of the band. A negative q stands for that side.
    """

    knee: float = math.inf

    def log_tail(self, x: float) -> Estimate:
        root = math.copysign(math.sqrt(abs(x)), x)
        return super().log_tail((x + self.knee) / (2 * math.sqrt(self.knee)) if x > self.knee else root)

    def quantile(self, p: float) -> float:
        root = super().quantile(p)
        return (
            2 * root * math.sqrt(self.knee) - self.knee if root > math.sqrt(self.knee) else root * abs(root)
        )


class Lhc(Statistic):
    name, ensemble = "lhc", "frequentist"
    fits_strength = True

    def values(self, fits: Fitter, question: Question, mu: float) -> Floats:
        if question is Question.INTERVAL:
            return super().values(fits, question, mu)
        tested, side = (mu, 1) if question is Question.EXCLUSION else (0.0, -1)
        held = fits.at(tested)
        # Where the slope puts μ̂ on the harmless side, q is 0 without a second fit.
        rows = np.flatnonzero(~(side * fits.guide(tested) <= 0))
        best, q = fits.best(tested, rows), np.zeros(len(held))
        against = side * (tested - best.theta[:, fits.likelihood.poi]) > 0
        q[rows] = np.where(against, np.maximum(twice_difference(held.nll[rows], best.nll), 0), 0)
        return np.where(q < 1e-12, 0, q)

    def formulae(
        self, analysis: Analysis, question: Question, mu: float
    ) -> tuple[Distribution, Distribution]:
        if question is Question.DISCOVERY:
            q_asimov = 2 * max(float(analysis.asimov(mu).at(0).nll[0]), 0.0)
            return RootGaussian(math.sqrt(q_asimov), 1), RootGaussian(0, 1)
        q_asimov = 2 * min(max(analysis.asimov(0).at(mu).nll[0], 0), 1e100) if mu else 0.0
        knee = q_asimov if q_asimov > 0 and analysis.options.test_stat == "qtilde" else math.inf
        return RootGaussian(0, 1, knee), RootGaussian(math.sqrt(q_asimov), 1, knee)


STATISTIC = Lhc()
