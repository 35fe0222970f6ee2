"""`limit`: the upper limit on the signal strength."""

from contextlib import suppress
from typing import Any

from histinfer.errors import InputError
from histinfer.inference import frequentist
from histinfer.inference.run import run
from histinfer.methods.analysis import Analysis
from histinfer.methods.auto import choose
from histinfer.methods.distribution import SIGMAS
from histinfer.methods.hypotest import Question
from histinfer.methods.limits import OBSERVED, limit_with_band, upper_limits
from histinfer.results.verbs import LimitResult


def limit(model: Any, **options: Any) -> LimitResult:
    """The upper limit at the level `cl`, with its expected band. No range is needed.

    `model` is what `load` takes or returns. The keywords are those of `load` and the command's options.
    """
    return run(limit_of, model, options)


def limit_of(analysis: Analysis) -> LimitResult:
    analysis.require_testable()
    if analysis.options.method == "bayes":
        from histinfer.inference.bayes import bayesian_limit

        return bayesian_limit(analysis)
    choice = choose(analysis, Question.EXCLUSION)
    found, expected = limit_with_band(analysis, choice.method)
    band = (
        sorted((expected.edges[sigmas] for sigmas in SIGMAS), key=lambda edge: edge.value)
        if expected
        else None
    )
    by_formulae = None
    if choice.why is not None and choice.method != "asymptotic":
        with suppress(InputError):  # the formulae may exclude nothing
            by_formulae = upper_limits(analysis, "asymptotic", [OBSERVED]).edges[OBSERVED].value
    return LimitResult(
        limit_obs=found.edges[OBSERVED].value,
        limit_error=found.edges[OBSERVED].error,
        limit_exp=tuple(edge.value for edge in band) if band else None,
        limit_exp_error=tuple(edge.error for edge in band) if band else None,
        cl=analysis.options.cl,
        asymptotic_limit_obs=by_formulae,
        curve=frequentist.curve(analysis, found.tests, band=expected is found),
        **frequentist.made_by(analysis, choice),
    )
