"""What a statistic must provide to work with every ensemble, rule and verb."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from histinfer.engine.arrays import Floats
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.analysis import Analysis
from histinfer.methods.distribution import Distribution
from histinfer.methods.fitter import Fitter, ToyFitter
from histinfer.methods.hypotest import Question


def twice_difference(nll: Floats, other: Floats) -> Floats:
    """2 (nll − other). A dataset that is impossible under both hypotheses favours neither."""
    return 2 * np.subtract(nll, other, out=np.zeros(len(nll)), where=nll != other)


class Statistic(ABC):
    name: str
    ensemble: str  # its own, which `auto` turns to
    profiles = True  # whether the nuisance parameters follow the data
    fits_strength = False  # whether q compares with μ̂ and stops at 0; or else it compares μ with 0
    cost = 1  # of a toy, in units of a few fits

    def fitter(self, likelihood: Likelihood, data: Floats, tolerance: float) -> Fitter:
        """The fits of a chunk of toys."""
        return ToyFitter(likelihood, data, tolerance)

    def observed_fitter(self, analysis: Analysis) -> Fitter:
        return analysis.profile

    def values(self, fits: Fitter, question: Question, mu: float) -> Floats:
        """x for each dataset: q, with the sign that makes larger values more extreme.

        The default is the ratio q = −2 ln L(μ)/L(0), and for an interval t̃ = −2 ln L(μ)/L(μ̂).
        """
        if question is Question.INTERVAL:
            best = fits.best(mu, np.arange(len(fits.data)))
            return np.maximum(twice_difference(fits.at(mu).nll, best.nll), 0)
        return self.sign(question) * twice_difference(fits.at(mu).nll, fits.at(0).nll)

    def compares_with_best(self, question: Question) -> bool:
        """Whether the extreme values of x are those where μ̂ is far from the hypothesis, wherever μ lies."""
        return question is Question.INTERVAL or (question is Question.DISCOVERY and self.fits_strength)

    def sign(self, question: Question) -> float:
        """q/x."""
        return -1.0 if question is Question.DISCOVERY and not self.fits_strength else 1.0

    def observed(self, analysis: Analysis, question: Question, mu: float) -> float:
        return float(self.values(self.observed_fitter(analysis), question, mu)[0])

    def contrast(self, analysis: Analysis, mu: float) -> tuple[Floats, Floats]:
        """Points under μ and under 0 whose likelihood ratio q resembles. Importance sampling follows it."""
        return analysis.profile.theta(mu), analysis.profile.theta(0)

    def prepare(
        self, analysis: Analysis, question: Question, mus: Sequence[float], follow: bool = False
    ) -> None:
        """Make the fits that `observed` and `formulae` need at all these strengths at once."""
        analysis.profile.prepare([0, *mus], follow)
        if question is Question.EXCLUSION:
            analysis.asimov(0).prepare(mus, follow)

    @abstractmethod
    def formulae(
        self, analysis: Analysis, question: Question, mu: float
    ) -> tuple[Distribution, Distribution]:
        """The asymptotic distributions of x under μ and under 0, for an exclusion or a discovery."""
