"""What a search needs to know of each signal point: its q(0), and the direction in which data raise it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from histinfer.engine import search
from histinfer.engine.arrays import Floats
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.analysis import Analysis
from histinfer.methods.auto import effective_events
from histinfer.methods.calculator import Calculator
from histinfer.methods.ensembles import tilts
from histinfer.methods.ensembles.experiments import Frequentist
from histinfer.methods.hypotest import Question
from histinfer.model.model import Model

_FAINT = 0.01  # a q(0) at which the likelihood is still linear in the signal


class Tangent(NamedTuple):
    """The plane direction · data = threshold, which touches the surface of one value of q(0)."""

    direction: Floats  # all 0 if no signal reaches that value, because the background can imitate it
    threshold: float
    mu: float  # the strength whose Asimov data lie where it touches


def tangent(likelihood: Likelihood, background: Floats, q: float, mu: float) -> Tangent:
    """At the Asimov data of `background` plus the signal that gives `q`. `mu` is a first guess at it."""
    held, everything = likelihood.conditional(), np.ones(likelihood.n_data, bool)
    empty = (likelihood.expected(background)[0] < 1e-9) & likelihood.counted  # in every toy
    low, high, farthest = 0.0, np.inf, 1e8 * mu
    for _ in range(60):
        signal = likelihood.at(background, mu)
        data = np.where(empty, 0, likelihood.expected(signal))
        fit = search.nearest(held, data, background, 1e-12)
        reached = 2 * float(fit.nll[0] - likelihood.nll(signal, data)[0])
        if 0.95 * q < reached < 1.05 * q or mu > farthest:
            break
        low, high = (mu, high) if reached < q else (low, mu)
        mu *= float(np.clip(np.sqrt(q / max(reached, 1e-300)), 0.03, 30))
        if not 1.01 * low < mu < 0.99 * high or (high < 4 * low and abs(reached - q) > q / 2):
            mu = float(np.sqrt(low * high))
    if not 0.01 * q < reached < np.inf:
        return Tangent(np.zeros(likelihood.n_data), np.inf, mu)
    direction = tilts.direction(likelihood, signal, fit.theta[0], everything)  # ½ ∂q/∂data
    return Tangent(direction, float(direction @ data[0]) + (q - reached) / 2, mu)


@dataclass(frozen=True)
class Signal:
    """One point, after the fits to the observed data."""

    model: Model
    background: Floats  # θ̂(0)
    q_obs: float
    best_fit: float
    q_asimov: float | None  # q(0) on the Asimov data of `test_poi`
    score: Floats  # a unit vector: asymptotically, √q(0) = score · (data − mean)/width where that is positive
    sigma: float  # of μ̂
    events: float  # the effective number that its sensitivity rests on
    failed_fits: int

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        likelihood, options, background = analysis.likelihood, analysis.options, analysis.profile.theta(0)
        q_obs = Calculator(analysis, Question.DISCOVERY).observed(0.0)
        faint = tangent(likelihood, background, _FAINT, _FAINT**0.5 * analysis.scale)
        score, sigma = (
            faint.direction * widths(Frequentist.at(likelihood, background)),
            faint.mu / _FAINT**0.5,
        )
        # Signal in a bin without background has no finite expected significance.
        unbounded = (analysis.model.signal_bins & (likelihood.rates(background)[0] == 0)).any()
        mu = float(options.test_poi)
        expecting = None if options.no_band or unbounded else analysis.for_band(mu)
        return cls(
            model=analysis.model,
            background=background,
            q_obs=q_obs,
            best_fit=analysis.profile.mu_hat,
            q_asimov=2 * max(float(expecting.asimov(mu).at(0).nll[0]), 0) if expecting else None,
            score=score / (np.linalg.norm(score) or 1),
            sigma=sigma,
            events=effective_events(analysis, 2 * sigma) if score.any() else 0.0,
            failed_fits=analysis.failed_fits,
        )

    @property
    def likelihood(self) -> Likelihood:
        return self.model.likelihood.floored(0)


def widths(experiments: Frequentist) -> Floats:
    """The standard deviation of each datum."""
    counted = np.isnan(experiments.sigmas)
    return np.where(counted, np.sqrt(np.abs(experiments.means)), experiments.sigmas)
