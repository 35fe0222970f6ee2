"""What the verbs that test hypotheses share."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from histinfer.errors import InputError
from histinfer.inference.run import provenance
from histinfer.methods.analysis import Analysis
from histinfer.methods.auto import Choice
from histinfer.methods.calculator import BAND_EFFORT, Calculator, Goal
from histinfer.methods.distribution import SIGMAS, Distribution, Estimate, Weighted
from histinfer.methods.hypotest import HypoTest, Question
from histinfer.methods.nuisance.prior import control_channels
from histinfer.methods.statistics import statistic_named
from histinfer.results.verbs import Curve, Histograms

PRECISION = 0.05  # of a p-value
BARE = 0.01  # signal events in bins without background, past which the formulae fail
_BINS = 40


def made_by(analysis: Analysis, choice: Choice, **more: Any) -> dict[str, Any]:
    """The fields of `Result`."""
    if choice.method == "asymptotic" and analysis.bare_signal(analysis.scale) > BARE:
        analysis.tally.note(
            "The formulae do not hold: the signal reaches bins without background. Use an ensemble."
        )
    uses_prior = choice.method == "hybrid" or (
        choice.method == "asymptotic" and not statistic_named(analysis.options.statistic).profiles
    )
    control = control_channels(analysis) if uses_prior else None
    return provenance(analysis, choice.method, why=choice.why, control_channels=control, **more)


def refuse_bayes(analysis: Analysis, verb: str, instead: str) -> None:
    if analysis.options.method == "bayes":
        raise InputError(f"`{verb}` has no Bayesian form. Use `{instead}`.")


def sharpened(calculator: Calculator, mu: float, goals: Callable[[HypoTest], Sequence[Goal]]) -> HypoTest:
    """The test of `mu`, with toys until each estimate of `goals` has at most its error."""
    while calculator.sharpen(goals(test := calculator.test(mu))):
        pass
    return test


def band_goals(test: HypoTest, rule: str, precision: float, wanted: Sequence[int] = SIGMAS) -> list[Goal]:
    """Three times the precision; in a far tail that is held on Z, to which ln p is ever more sensitive."""
    edges = [test.expected_log_p(sigmas, rule) for sigmas in wanted]
    return [
        Goal(edge, 3 * precision * max(1, math.sqrt(-min(edge.value, 0) / 4)), BAND_EFFORT) for edge in edges
    ]


def probability(log_p: Estimate) -> float:
    return math.exp(min(log_p.value, 0))


def expected_band(test: HypoTest, rule: str) -> tuple[float, ...]:
    return tuple(sorted(probability(test.expected_log_p(sigmas, rule)) for sigmas in SIGMAS))


def finite(value: float) -> float | None:
    return value + 0.0 if math.isfinite(value) else None  # + 0.0 turns −0 into 0


def _rounded(values: Any) -> tuple[float, ...]:
    return tuple(float(f"{value:.5g}") for value in values)


def histograms(calculator: Calculator, test: HypoTest) -> Histograms | None:
    """The distributions of q for the plot, with the formulae beside an ensemble's."""
    if not calculator.analysis.options.details:
        return None
    formula = test if calculator.smooth else Calculator(calculator.analysis, test.question).test(test.mu)
    both = (test.signal, test.background)
    low, high = min(d.quantile(0.9995) for d in both), max(d.quantile(0.0005) for d in both)
    low = 0.0 if calculator.statistic.fits_strength else min(low, test.observed)
    high = max(high, test.observed)
    if not 1e-9 < high - low < 1e90:
        return None
    edges = np.linspace(low, high + 0.02 * (high - low), _BINS + 1)
    order = slice(None, None, int(sign := calculator.statistic.sign(test.question)))

    def shares(distribution: Distribution) -> tuple[float, ...]:
        if isinstance(distribution, Weighted):
            return _rounded(distribution.histogram(edges)[order])
        tails = [probability(distribution.log_tail(edge)) for edge in edges.tolist()]
        tails[0] = 1.0 if calculator.statistic.fits_strength else tails[0]  # its atom at 0
        return _rounded(-np.diff(tails)[order])

    has_signal = not calculator.smooth and test.signal is not test.background
    return Histograms(
        edges=_rounded(sign * edges[order] + 0.0),
        signal=shares(test.signal) if has_signal else None,
        background=None if calculator.smooth else shares(test.background),
        formula_signal=shares(formula.signal),
        formula_background=shares(formula.background),
    )


def curve(analysis: Analysis, tests: list[HypoTest], band: bool) -> Curve | None:
    """The tests of a search, without those that only pinned down an edge."""
    if not analysis.options.details:
        return None
    shown, span = [tests[0]], tests[-1].mu - tests[0].mu
    for test in tests[1:]:
        if test.mu - shown[-1].mu > 0.004 * span:
            shown.append(test)
    rule, interval = analysis.options.rule, tests[0].question is Question.INTERVAL
    observed = [test.observed_log_p(rule) for test in shown]
    return Curve(
        poi_values=tuple(float(f"{test.mu:.8g}") for test in shown),
        observed=_rounded(probability(log_p) for log_p in observed),
        observed_error=_rounded(probability(log_p) * log_p.error for log_p in observed),
        expected=tuple(_rounded(expected_band(test, rule)) for test in shown) if band else None,
        q_obs=tuple(finite(test.observed) for test in shown) if interval else None,
        q_critical=_rounded(test.signal.quantile(1 - analysis.options.cl) for test in shown)
        if interval
        else None,
    )
