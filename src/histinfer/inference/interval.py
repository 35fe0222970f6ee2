"""`interval`: a two-sided interval for the signal strength."""

from typing import Any

from histinfer.errors import InputError
from histinfer.inference import frequentist
from histinfer.inference.run import run
from histinfer.methods.analysis import Analysis
from histinfer.methods.auto import choose
from histinfer.methods.calculator import MANY_TESTS, calculator_for
from histinfer.methods.hypotest import HypoTest, Question
from histinfer.methods.limits import two_sided
from histinfer.results.verbs import IntervalResult

_BELT = 12


def interval(model: Any, **options: Any) -> IntervalResult:
    """The profile-likelihood, Feldman–Cousins or shortest credible interval at the level `cl`.

    `model` is what `load` takes or returns. The keywords are those of `load` and the command's options.
    """
    return run(interval_of, model, options)


def _filled_in(analysis: Analysis, method: str, tests: list[HypoTest]) -> list[HypoTest]:
    """The search tests only near the edges, and the plot of the belt needs some strengths between them."""
    step = (tests[-1].mu - tests[0].mu) / _BELT
    grid = (tests[0].mu + k * step for k in range(1, _BELT))
    gaps = [mu for mu in grid if all(abs(mu - test.mu) > step / 2 for test in tests)]
    more = calculator_for(analysis, Question.INTERVAL, method, budget=MANY_TESTS).tests(gaps)
    return sorted([*tests, *more], key=lambda test: test.mu)


def interval_of(analysis: Analysis) -> IntervalResult:
    analysis.require_testable()
    if analysis.options.test_stat != "qtilde":
        raise InputError(
            "An interval orders by t̃, which stops the fitted strength at 0. Leave out test_stat."
        )
    likelihood = analysis.model.likelihood
    if likelihood.box.lower[likelihood.poi] < 0 and analysis.profile.mu_hat < 1e-6 * analysis.scale:
        analysis.tally.note(
            f"The interval takes {analysis.model.poi} as 0 or more. `fit` allows its negative values."
        )
    if analysis.options.method == "bayes":
        from histinfer.inference.bayes import bayesian_interval

        return bayesian_interval(analysis)
    choice = choose(analysis, Question.INTERVAL)
    lower, upper, tests = two_sided(analysis, choice.method)
    if analysis.options.details:
        tests = _filled_in(analysis, choice.method, tests)
    return IntervalResult(
        lower=lower.value,
        upper=upper.value,
        lower_error=lower.error,
        upper_error=upper.error,
        best_fit=analysis.profile.mu_hat,
        cl=analysis.options.cl,
        curve=frequentist.curve(analysis, tests, band=False),
        **frequentist.made_by(analysis, choice, rule=None),
    )
