"""The ratio of profiled likelihoods of the Tevatron: −2 ln L(μ, θ̂(μ))/L(0, θ̂(0))."""

import math

from histinfer.methods.analysis import Analysis
from histinfer.methods.distribution import Distribution, Gaussian
from histinfer.methods.hypotest import Question
from histinfer.methods.statistics.base import Statistic


class Tev(Statistic):
    name, ensemble = "tev", "hybrid"

    def formulae(
        self, analysis: Analysis, question: Question, mu: float
    ) -> tuple[Distribution, Distribution]:
        """Normal with mean ∓μ²/σ² and width 2μ/σ, where μ²/σ² is |q| on the hypothesis's Asimov data."""
        signal, background = (
            2 * min(max(analysis.asimov(true).at(other).nll[0], 0), 1e100) if mu else 0.0
            for true, other in ((mu, 0), (0, mu))
        )
        sign = self.sign(question)
        return Gaussian(-sign * signal, 2 * math.sqrt(signal)), Gaussian(
            sign * background, 2 * math.sqrt(background)
        )


STATISTIC = Tev()
