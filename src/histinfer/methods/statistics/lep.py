"""The likelihood ratio of LEP, with the nuisance parameters at their initial values."""

import math
from collections.abc import Sequence

import numpy as np

from histinfer.engine.arrays import Floats, Indices
from histinfer.engine.likelihood import Fits, Likelihood
from histinfer.methods.analysis import Analysis
from histinfer.methods.distribution import Distribution, Gaussian
from histinfer.methods.fitter import Fitter, ToyFitter
from histinfer.methods.hypotest import Question
from histinfer.methods.nuisance.prior import hybrid_prior
from histinfer.methods.statistics.base import Statistic


def _log_rates(likelihood: Likelihood, mu: float) -> tuple[Floats, Floats]:
    rates = np.maximum(likelihood.rates(likelihood.at(likelihood.box.init, mu))[0], 1e-40)
    return rates, np.log(rates)


class _Unfitted(Fitter):
    """With nothing to fit, nll is linear in the counts: Σ ν − n ln ν, up to a constant for each dataset."""

    def __init__(self, likelihood: Likelihood, data: Floats, tolerance: float) -> None:
        only_strength = np.arange(len(likelihood.box.free)) == likelihood.poi
        self.likelihood = likelihood.within(likelihood.box._replace(free=only_strength))
        self.data, self.failed, self._tolerance = data, np.zeros(len(data), bool), tolerance

    def _nll(self, rates: Floats, counts: Floats) -> Floats:
        reference, log_reference = _log_rates(self.likelihood, 0)
        log_ratio = np.log(np.maximum(rates, 1e-40)) - log_reference
        return np.asarray(
            (rates - reference).sum(axis=-1) - np.vecdot(counts[:, : len(reference)], log_ratio)
        )

    def at(self, mu: float) -> Fits:
        nll = self._nll(_log_rates(self.likelihood, mu)[0], self.data)
        return Fits(np.empty((len(nll), 0)), nll, np.zeros(len(nll)), self.failed)

    def best(self, mu: float, rows: Indices) -> Fits:
        fits = ToyFitter(self.likelihood, self.data, min(self._tolerance, 1e-9)).best(mu, rows)
        fits.nll = self._nll(self.likelihood.rates(fits.theta), self.data[rows])
        return fits


class Lep(Statistic):
    name, ensemble = "lep", "hybrid"
    profiles = False

    def fitter(self, likelihood: Likelihood, data: Floats, tolerance: float) -> Fitter:
        return _Unfitted(likelihood, data, tolerance)

    def observed_fitter(self, analysis: Analysis) -> Fitter:
        return _Unfitted(analysis.likelihood, analysis.model.data[None], 1e-12)

    def contrast(self, analysis: Analysis, mu: float) -> tuple[Floats, Floats]:
        likelihood = analysis.likelihood
        return likelihood.at(likelihood.box.init, mu), likelihood.at(likelihood.box.init, 0)

    def prepare(
        self, analysis: Analysis, question: Question, mus: Sequence[float], follow: bool = False
    ) -> None:
        analysis.profile.prepare([0, *mus], follow)

    def formulae(
        self, analysis: Analysis, question: Question, mu: float
    ) -> tuple[Distribution, Distribution]:
        """q = 2 Σ (s − n ln(1 + s/b)) is normal (Read 2018), and the prior's spread of the rates adds to its width."""
        likelihood = analysis.likelihood
        (total, log_total), (background, log_background) = (
            _log_rates(likelihood, mu),
            _log_rates(likelihood, 0),
        )
        weights = -2 * (log_total - log_background)

        def under(true: float) -> Gaussian:
            prior = hybrid_prior(analysis, true)
            drawn = np.where(prior.control, 0, weights)
            counts = np.where(prior.control, analysis.model.data[: likelihood.n_bins], prior.mean_rates())
            mean = 2 * (total - background).sum() + weights @ counts
            return Gaussian(self.sign(question) * mean, math.sqrt(drawn**2 @ counts + prior.variance(drawn)))

        return under(mu), under(0)


STATISTIC = Lep()
