"""`interval`: a two-sided interval for the signal strength."""

from typing import Any

from histinfer.inference import frequentist
from histinfer.inference.run import run
from histinfer.methods.analysis import Analysis
from histinfer.methods.auto import choose
from histinfer.methods.hypotest import Question
from histinfer.methods.limits import two_sided
from histinfer.results.verbs import IntervalResult


def interval(model: Any, **options: Any) -> IntervalResult:
    """The profile-likelihood, Feldman–Cousins or shortest credible interval at the level `cl`.

    `model` is what `load` takes or returns. The keywords are those of `load` and the command's options.
    """
    return run(interval_of, model, options)


def interval_of(analysis: Analysis) -> IntervalResult:
    analysis.require_testable()
    if analysis.options.method == "bayes":
        from histinfer.inference.bayes import bayesian_interval

        return bayesian_interval(analysis)
    choice = choose(analysis, Question.INTERVAL)
    lower, upper, tests = two_sided(analysis, choice.method)
    return IntervalResult(
        lower=lower.value,
        upper=upper.value,
        lower_error=lower.error,
        upper_error=upper.error,
        best_fit=analysis.profile.mu_hat,
        cl=analysis.options.cl,
        curve=frequentist.curve(analysis, tests, band=False),
        **frequentist.made_by(analysis, choice) | {"rule": None},
    )
