"""The ratio of marginal likelihoods, −2 ln ∫L(μ, θ)dθ / ∫L(0, θ)dθ (Gross and Vitells, eq. 1.2)."""

import hashlib

import numpy as np

from histinfer.engine import search
from histinfer.engine.arrays import Floats, Indices
from histinfer.engine.likelihood import Fits, Likelihood
from histinfer.methods.analysis import Analysis
from histinfer.methods.bayes.bank import ENOUGH_DRAWS, Bank
from histinfer.methods.bayes.exact import ExactMarginal
from histinfer.methods.bayes.marginal import require_integrable
from histinfer.methods.bayes.sources import Marginal
from histinfer.methods.fitter import Fitter
from histinfer.methods.hypotest import Question
from histinfer.methods.statistics.tev import Tev

_marginals: dict[bytes, Marginal] = {}  # of the last few likelihoods, since every chunk of toys asks again


def _marginal(likelihood: Likelihood) -> Marginal:
    """It depends on the model alone, so q is the same function for the observed data and for toys."""
    key = hashlib.sha256(b"".join(likelihood.fingerprint())).digest()
    if (marginal := _marginals.get(key)) is None:
        marginal = ExactMarginal.of(likelihood) or Bank(likelihood, likelihood.at(likelihood.box.init, 0))
        for old in list(_marginals)[:-3]:
            _marginals.pop(old, None)
        _marginals[key] = marginal
    return marginal


class _Integrals(Fitter):
    """A `Fitter` whose nll is −ln m. Equal datasets, which few counts make common, are integrated once."""

    def __init__(self, likelihood: Likelihood, data: Floats) -> None:
        self.likelihood, self.data, self.failed = likelihood, data, np.zeros(len(data), bool)
        self.marginal = _marginal(likelihood)
        self._distinct, self._copy = np.unique(data, axis=0, return_inverse=True)
        self._known: dict[float, Floats] = {}

    def _nll(self, rows: Indices, mus: Floats) -> Floats:
        logs, failed = self.marginal.log(self._distinct[rows], mus)
        self.failed |= np.isin(self._copy, rows[failed])
        return -logs

    def _fits(self, mus: Floats, nll: Floats, rows: Indices) -> Fits:
        theta = self.likelihood.at(np.tile(self.likelihood.box.init, (len(rows), 1)), mus[self._copy[rows]])
        return Fits(theta, nll[self._copy[rows]], np.zeros(len(rows)), self.failed[rows])

    def at(self, mu: float) -> Fits:
        mus = np.full(len(self._distinct), float(mu))
        if mu not in self._known:
            self._known[mu] = self._nll(np.arange(len(mus)), mus)
        return self._fits(mus, self._known[mu], np.arange(len(self.data)))

    def best(self, mu: float, rows: Indices) -> Fits:
        """By parabolas through three strengths, from the profile likelihood's μ̂."""
        likelihood, data = self.likelihood, self._distinct
        floor = likelihood.box.lower[likelihood.poi]
        theta = search.nearest(likelihood, data, likelihood.box.init, 1e-6).theta
        centre, rates = theta[:, likelihood.poi], likelihood.rates(theta)
        signal = likelihood.rates(likelihood.at(theta, centre + 1)) - rates
        step = 0.3 / np.sqrt((signal**2 / (np.abs(rates) + 1)).sum(axis=1) + 1e-300)
        self.at(mu)
        best, lowest, active = np.full(len(data), float(mu)), self._known[mu].copy(), np.arange(len(data))
        for _ in range(12):
            mus = np.maximum(centre[active], floor + step[active])[:, None] + np.outer(
                step[active], [-1, 0, 1]
            )
            mus = np.maximum(mus, floor)
            nll = np.minimum(self._nll(np.repeat(active, 3), mus.ravel()).reshape(-1, 3), 1e300)
            lower = nll.min(axis=1) < lowest[active]
            lowest[active[lower]], best[active[lower]] = (
                nll.min(axis=1)[lower],
                mus[np.arange(len(mus)), nll.argmin(axis=1)][lower],
            )
            slope, bend = (nll[:, 2] - nll[:, 0]) / 2, np.maximum(nll @ [1, -2, 1], 1e-12)
            move = np.clip(-slope / bend, np.maximum((floor - mus[:, 1]) / step[active], -8), 8)
            gain = nll.min(axis=1) - (nll[:, 1] + move * (slope + 0.5 * bend * move))
            centre[active] = mus[:, 1] + move * step[active]
            step[active] *= np.clip(np.abs(move) / 2, 0.25, 2)
            if not len(active := active[(gain > self._accuracy) | (bend > 100 * self._accuracy**0.5)]):
                break
        return self._fits(best, lowest, rows)

    @property
    def _accuracy(self) -> float:
        return 2e-3 if isinstance(self.marginal, Bank) else 1e-6


class MarginalRatio(Tev):
    """By the saddle point it follows the formulae of `tev` (eq. 1.12)."""

    name = "marginal"
    cost = 16

    def fitter(self, likelihood: Likelihood, data: Floats, tolerance: float) -> Fitter:
        return _Integrals(likelihood, data)

    def observed_fitter(self, analysis: Analysis) -> Fitter:
        analysis.remember("integrable", lambda: require_integrable(analysis))
        return analysis.remember(
            "integrals", lambda: _Integrals(analysis.likelihood, analysis.model.data[None])
        )

    def observed(self, analysis: Analysis, question: Question, mu: float) -> float:
        value, marginal = super().observed(analysis, question, mu), _marginal(analysis.likelihood)
        data = np.tile(analysis.model.data, (2, 1))
        if (
            isinstance(marginal, Bank)
            and marginal.effective_draws(data, np.array([0, mu])).min() < ENOUGH_DRAWS
        ):
            analysis.tally.note(
                "On this model few draws carry the integrals of the marginal statistic, so q only "
                "approximates their ratio. Toys use the same approximation; the asymptotic formulae do not."
            )
        return value


STATISTIC = MarginalRatio()
