"""`significance`: the test of background alone."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from histinfer.errors import InputError
from histinfer.inference import frequentist
from histinfer.inference.frequentist import finite, probability
from histinfer.inference.run import run
from histinfer.methods.analysis import Analysis
from histinfer.methods.auto import choose
from histinfer.methods.calculator import Calculator, Goal, calculator_for
from histinfer.methods.distribution import SIGMAS, significance_of
from histinfer.methods.hypotest import Question
from histinfer.methods.statistics import statistic_named
from histinfer.results.verbs import SignificanceResult


def significance(model: Any, **options: Any) -> SignificanceResult:
    """p0 and Z, with the band of Z that the signal `test_poi` would give.

    `model` is what `load` takes or returns. The keywords are those of `load` and the command's options.
    """
    return run(significance_of_excess, model, options)


def require_background(analysis: Analysis) -> None:
    """Refuse events that background alone cannot give: p0 would be 0."""
    model = analysis.model
    unexplained = np.flatnonzero(analysis.bare_bins & (model.data[: analysis.likelihood.n_bins] > 0))
    if len(unexplained):
        raise InputError(
            f"There are events in {model.describe_bin(unexplained[0])}, which has no background, so p0 is 0 and "
            "the significance infinite. Give the bin its background estimate, however small."
        )


def _expected(analysis: Analysis, method: str, precision: float) -> list[float]:
    """An edge is infinite where that share of the experiments has an event in a bin without background."""
    mu = float(analysis.options.test_poi)
    bare = analysis.bare_signal(mu)
    edges = [sigmas for sigmas in SIGMAS if NormalDist().cdf(-sigmas) < math.exp(-bare)]
    if method == "asymptotic" and bare > frequentist.BARE:  # the Asimov data have such an event
        edges = []
    if len(edges) < len(SIGMAS):
        analysis.tally.note("The signal reaches bins without background, where one event makes Z infinite.")
    calculator = calculator_for(analysis, Question.DISCOVERY, method)
    test = frequentist.sharpened(calculator, mu, lambda t: frequentist.band_goals(t, "cls", precision, edges))
    found = sorted(significance_of(test.expected_log_p(sigmas).value) for sigmas in edges)
    return found + [math.inf] * (len(SIGMAS) - len(edges))


def significance_of_excess(analysis: Analysis) -> SignificanceResult:
    frequentist.refuse_bayes(analysis, "significance", "bayes-factor")
    analysis.require_testable()
    require_background(analysis)
    options = analysis.options
    mu, precision = float(options.test_poi), options.precision or frequentist.PRECISION
    if mu == 0 and not statistic_named(options.statistic).fits_strength:
        raise InputError(
            f"The statistic {options.statistic} compares with a signal. Give a --test-poi above 0."
        )
    choice = choose(analysis, Question.DISCOVERY)
    expecting = None if options.no_band else analysis.for_band(mu)
    calculator = calculator_for(analysis, Question.DISCOVERY, choice.method, band=expecting is analysis)
    test = frequentist.sharpened(calculator, mu, lambda t: [Goal(t.observed_log_p(), precision)])
    log_p0 = test.observed_log_p()
    left_formulae = choice.why is not None and choice.method != "asymptotic"
    formula = Calculator(analysis, Question.DISCOVERY).test(mu).observed_log_p() if left_formulae else None
    band = _expected(expecting, choice.method, precision) if expecting else []
    return SignificanceResult(
        p0=probability(log_p0),
        p0_error=probability(log_p0) * log_p0.error,
        Z=finite(significance_of(log_p0.value)),
        Z_exp=tuple(map(finite, band)) or None,
        Z_exp_open=band.count(math.inf),
        q_obs=calculator.statistic.sign(Question.DISCOVERY) * test.observed + 0.0,
        test_poi=mu,
        asymptotic_Z=finite(significance_of(formula.value)) if formula else None,
        distributions=frequentist.histograms(calculator, test),
        **frequentist.made_by(analysis, choice, rule=None),
    )
