"""`auto`: the formulae where there is evidence that they hold, and the statistic's own ensemble elsewhere."""

import math
from typing import NamedTuple

import numpy as np

from histinfer.errors import InputError
from histinfer.methods.analysis import Analysis
from histinfer.methods.calculator import MANY_TESTS, Calculator, Goal, calculator_for
from histinfer.methods.distribution import Estimate, significance_of
from histinfer.methods.hypotest import Question
from histinfer.methods.limits import OBSERVED, resolution, two_sided, upper_limits
from histinfer.methods.statistics import statistic_named

FEW, MANY = 10, 300  # effective events
_LIMIT_SHIFT = 0.025  # how far the formulae may be off, as a share of the limit
_Z_SHIFT = 0.06


class Choice(NamedTuple):
    method: str
    why: str | None = None


def effective_events(analysis: Analysis, mu: float) -> float:
    """The number of events in one bin whose likelihood ratio is as skewed as this model's, under background.

    With weights ℓ = ln(1 + μs/b) that is (Σ bℓ²)³/(Σ bℓ³)². It is 0 if the sensitive bins saw nothing.
    """
    likelihood, theta = analysis.likelihood, analysis.profile.theta(0)
    background, total = np.maximum(
        likelihood.rates(likelihood.at(np.vstack([theta, theta]), np.array([0, mu]))), 1e-9
    )
    weights = np.abs(np.log(total / background))
    if not weights.any():
        return 0.0
    seen = analysis.model.data[: likelihood.n_bins] @ weights**2 / (background @ weights**2)
    return float((background @ weights**2) ** 3 / (background @ weights**3) ** 2 * min(1, 2 * seen))


def _parabolic(analysis: Analysis, mu: float) -> bool:
    """Whether σ(μ̂) is the same from the Asimov data of both hypotheses, as Wald's approximation needs."""
    if not analysis.likelihood.nuisances.any():
        return True
    up, down = analysis.asimov(0).at(mu).nll[0], analysis.asimov(mu).at(0).nll[0]
    half = analysis.asimov(0).at(mu / 2).nll[0]
    return analysis.options.statistic != "lep" and max(abs(down - up), abs(4 * half - up)) < 0.08 * up


def _short_run(
    analysis: Analysis, question: Question, mu: float, x: float | None, goal: float
) -> tuple[Estimate, Estimate]:
    """ln p at x, by default the observed value: in the ensemble to an error `goal`, and by the formulae."""
    rule, ensemble = analysis.options.rule, statistic_named(analysis.options.statistic).ensemble
    band = question is Question.EXCLUSION and rule == "cls"
    calculator = calculator_for(analysis, question, ensemble, band=band, budget=MANY_TESTS)
    x = calculator.observed(mu) if x is None else x
    while calculator.sharpen([Goal(calculator.test(mu).log_p(x, rule), goal, 200)]):
        pass
    return calculator.test(mu).log_p(x, rule), Calculator(analysis, question).test(mu).log_p(x, rule)


def _edge_shift(analysis: Analysis, question: Question, mu: float, unit: float) -> float:
    """How far the ensemble would move an edge that the formulae put at `mu`, as a share of `unit`."""
    rule, step = analysis.options.rule, 0.1 * resolution(analysis)
    here, there = (
        test.observed_log_p(rule).value for test in Calculator(analysis, question).tests([mu, mu + step])
    )
    slope = max(abs(there - here) / step * unit, 1.0)
    ensemble, formula = _short_run(analysis, question, mu, None, 0.4 * _LIMIT_SHIFT * slope)
    return abs(ensemble.value - formula.value) / slope


def _tested_on_toys(analysis: Analysis, question: Question) -> tuple[bool, str]:
    if question is Question.DISCOVERY:
        mu = analysis.options.test_poi
        at_atom = analysis.options.statistic == "lhc" and Calculator(analysis, question).observed(mu) < 1
        log_ps = _short_run(analysis, question, mu, 1.0 if at_atom else None, 0.05)
        ensemble, formula = (significance_of(log_p.value) for log_p in log_ps)
        shift = abs(ensemble - formula)
        return shift < _Z_SHIFT * max(
            1, formula / 3
        ), f"the ensemble and the formulae differ by {shift:.2f} in Z"
    if question is Question.INTERVAL:
        lower, upper, _ = two_sided(analysis, "asymptotic")
        shift = _edge_shift(analysis, question, upper.value, upper.value)
        if lower.value > 0:
            shift = max(shift, _edge_shift(analysis, question, lower.value, upper.value))
        elif _short_run(analysis, question, 0.0, None, 0.1)[0].value < math.log1p(-analysis.options.cl):
            return False, "the ensemble excludes 0, and the formulae do not"
    else:
        mu = max(
            upper_limits(analysis, "asymptotic", [OBSERVED]).edges[OBSERVED].value, 0.2 * resolution(analysis)
        )
        shift = _edge_shift(analysis, question, mu, mu)
    return shift < _LIMIT_SHIFT, f"the ensemble and the formulae differ by {shift:.1%} in the strength"


def choose(analysis: Analysis, question: Question) -> Choice:
    """The method to run, and why if it was left to `auto`. A test and a limit always get the same one."""
    options = analysis.options
    if options.method != "auto":
        return Choice(options.method)
    ensemble = statistic_named(options.statistic).ensemble
    if options.toys:
        return Choice(ensemble, "a number of toys was asked for")
    sigma, best = resolution(analysis), max(analysis.profile.mu_hat, 0)
    mu = 2 * sigma + best
    events = effective_events(analysis, mu)
    if events < FEW:
        return Choice(
            ensemble, f"the sensitivity rests on about {events:.2g} events, too few for the formulae"
        )
    near_zero = question is Question.INTERVAL and best < 4 * sigma
    if events > MANY and options.rule == "cls" and not near_zero and _parabolic(analysis, mu):
        return Choice(
            "asymptotic", f"the sensitivity rests on about {events:.0f} events, and ln L is a parabola"
        )
    try:
        holds, finding = _tested_on_toys(analysis, question)
    except InputError:
        return Choice(ensemble, "the formulae give no answer here")
    return Choice("asymptotic" if holds else ensemble, f"in a short run, {finding}")
