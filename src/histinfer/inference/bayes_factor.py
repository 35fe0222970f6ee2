"""`bayes_factor`: the evidence for signal against background alone."""

import math
from typing import Any

from histinfer.errors import InputError
from histinfer.inference.bayes import posterior_record
from histinfer.inference.run import provenance, run
from histinfer.methods.analysis import Analysis
from histinfer.methods.bayes.marginal import surveyed
from histinfer.methods.bayes.saddle import saddle_point
from histinfer.results.verbs import BayesFactorResult

_PRECISION = 0.05  # absolute, on ln B₁₀
_TAIL_LEVEL = 0.95


def bayes_factor(model: Any, **options: Any) -> BayesFactorResult:
    """ln B₁₀ at the strength `test_poi`, or integrated over `prior` if one is given.

    `model` is what `load` takes or returns. The keywords are those of `load` and the command's options.
    """
    return run(bayes_factor_of, model, options)


def bayes_factor_of(analysis: Analysis) -> BayesFactorResult:
    analysis.require_testable()
    options, profile = analysis.options, analysis.profile
    if options.method not in ("auto", "bayes"):
        raise InputError(f"A Bayes factor has no form by --method {options.method}. Leave the option out.")
    goal, mu, record = options.precision or _PRECISION, float(options.test_poi), None
    if options.prior is None:
        ratio = surveyed(analysis, lambda survey: survey.log_ratio(mu, goal))
        by_saddle = float(profile.at(0).nll[0] - profile.at(mu).nll[0])
    else:
        posterior = surveyed(
            analysis,
            lambda survey: survey.posterior(
                _TAIL_LEVEL, lambda p: [(p.log_evidence(), goal)], from_zero=True
            ),
        )
        saddle = saddle_point(analysis, posterior)
        ratio, by_saddle = posterior.log_evidence(), saddle.log_evidence().value
        record = posterior_record(posterior, saddle, _TAIL_LEVEL)
        if posterior.prior.upper == math.inf:
            analysis.tally.note(
                "The prior's density is taken as written. Unless it integrates to 1, the Bayes factor "
                f"depends on the unit of {analysis.model.poi!r}."
            )
    if ratio.value == -math.inf:
        raise InputError(
            f"At --test-poi {mu:g} an expected count is negative, so B₁₀ is 0. Test a lower strength."
        )
    background = analysis.likelihood.rates(profile.theta(0))[0]
    for b in ((background == 0) & (analysis.model.data[: len(background)] > 0)).nonzero()[0]:
        raise InputError(
            f"There are events in {analysis.model.describe_bin(b)}, where background alone expects none, "
            "so B₁₀ is infinite. Give the bin a background."
        )
    return BayesFactorResult(
        ln_B10=float(ratio.value),
        ln_B10_error=ratio.error,
        ln_B10_saddle_point=float(by_saddle),
        test_poi=mu if options.prior is None else None,
        posterior=record,
        **provenance(analysis, "bayes", statistic=None, rule=None),
    )
