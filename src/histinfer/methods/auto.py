"""`auto`: the formulae where there is evidence that they hold, and the statistic's own ensemble elsewhere."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from histinfer.errors import InputError
from histinfer.methods.analysis import Analysis
from histinfer.methods.calculator import BAND_EFFORT, MANY_TESTS, Calculator, Goal, calculator_for
from histinfer.methods.distribution import Estimate, significance_of
from histinfer.methods.hypotest import HypoTest, Question
from histinfer.methods.limits import OBSERVED, resolution, two_sided, upper_limits
from histinfer.methods.statistics import statistic_named

FEW, MANY = 10, 300  # effective events
_LIMIT_SHIFT = 0.025  # how far the formulae may be off, as a share of the limit
_MEDIAN_SHIFT = 0.04
_Z_SHIFT = 0.06

LogP = Callable[[HypoTest], Estimate]


class Choice(NamedTuple):
    method: str
    why: str | None = None


def effective_events(analysis: Analysis, mu: float) -> float:
    """The number of events in one bin whose likelihood ratio is as skewed as this model's.

    With weights ℓ = ln(1 + μs/b) that is (Σ νℓ²)³/(Σ |νℓ³|)², under the hypothesis where it is smaller. It
    is 0 if the sensitive bins saw nothing.
    """
    likelihood, theta = analysis.likelihood, analysis.profile.theta(0)
    rates = np.maximum(likelihood.rates(likelihood.at(np.vstack([theta, theta]), np.array([0, mu]))), 1e-9)
    weights = np.abs(np.log(rates[1] / rates[0]))
    if not weights.any():
        return 0.0
    seen = analysis.model.data[: likelihood.n_bins] @ weights**2 / (rates[0] @ weights**2)
    return float(np.min((rates @ weights**2) ** 3 / (rates @ weights**3) ** 2) * min(1, 2 * seen))


def _parabolic(analysis: Analysis, mu: float) -> bool:
    """Whether σ(μ̂) is the same from the Asimov data of both hypotheses, as Wald's approximation needs."""
    if not statistic_named(analysis.options.statistic).profiles and analysis.likelihood.nuisances.any():
        return False
    up, down = analysis.asimov(0).at(mu).nll[0], analysis.asimov(mu).at(0).nll[0]
    half = analysis.asimov(0).at(mu / 2).nll[0]
    return bool(max(abs(down - up), abs(4 * half - up)) < 0.08 * up)


def _short_run(
    analysis: Analysis, question: Question, mu: float, log_p: LogP, goal: float
) -> tuple[Estimate, Estimate]:
    """ln p in the ensemble, to an error `goal`, and by the formulae."""
    ensemble, band = statistic_named(analysis.options.statistic).ensemble, question is Question.EXCLUSION
    calculator = calculator_for(analysis, question, ensemble, band=band, budget=MANY_TESTS)
    while calculator.sharpen([Goal(log_p(calculator.test(mu)), goal, BAND_EFFORT)]):
        pass
    return log_p(calculator.test(mu)), log_p(Calculator(analysis, question).test(mu))


def _edge_shift(
    analysis: Analysis, question: Question, mu: float, unit: float, log_p: LogP, allowed: float = _LIMIT_SHIFT
) -> float:
    """How far the ensemble would move an edge that the formulae put at `mu`, as a share of `unit`."""
    step = 0.1 * resolution(analysis)
    here, there = (log_p(test).value for test in Calculator(analysis, question).tests([mu, mu + step]))
    slope = min(max(abs(there - here) / step * unit, 1.0), 1e3)
    ensemble, formula = _short_run(analysis, question, mu, log_p, 0.4 * allowed * slope)
    return abs(ensemble.value - formula.value) / slope


def _tested_on_toys(analysis: Analysis, question: Question) -> tuple[bool, str]:
    options = analysis.options
    observed: LogP = partial(HypoTest.observed_log_p, rule=options.rule)
    if question is Question.DISCOVERY:
        # Without an excess the two differ only by convention, so they are compared at 1σ.
        formulae = Calculator(analysis, question)
        at_atom = formulae.statistic.fits_strength and formulae.observed(options.test_poi) < 1
        log_p = partial(HypoTest.log_p, x=1.0, rule="cls") if at_atom else observed
        log_ps = _short_run(analysis, question, options.test_poi, log_p, 0.05)
        ensemble, formula = (significance_of(found.value) for found in log_ps)
        shift = abs(ensemble - formula)
        return shift < _Z_SHIFT * max(1, formula / 3), f"{shift:.2f} in Z"
    if question is Question.INTERVAL:
        lower, upper, _ = two_sided(analysis, "asymptotic")
        if lower.value == 0 and _short_run(analysis, question, 0, observed, 0.1)[0].value < math.log1p(
            -options.cl
        ):
            return False, "excluding 0 or not"
        ends = [end.value for end in (lower, upper) if end.value > 0]
        shift = max(_edge_shift(analysis, question, end, upper.value, observed) for end in ends)
        return shift < _LIMIT_SHIFT, f"{shift:.1%} in the strength"
    found = upper_limits(analysis.with_options(), "asymptotic", [OBSERVED, 0]).edges
    mu, median = (
        min(max(found[key].value, 0.2 * resolution(analysis)), 1e3 * resolution(analysis)) for key in found
    )
    if (shift := _edge_shift(analysis, question, mu, mu, observed)) < _LIMIT_SHIFT:
        expected = partial(HypoTest.expected_log_p, sigmas=0, rule=options.rule)
        if (off := _edge_shift(analysis, question, median, median, expected, _MEDIAN_SHIFT)) > _MEDIAN_SHIFT:
            return False, f"{off:.1%} in the expected limit"
    return shift < _LIMIT_SHIFT, f"{shift:.1%} in the limit"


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
    return Choice(
        "asymptotic" if holds else ensemble,
        f"in a short run, the ensemble and the formulae differ by {finding}",
    )
