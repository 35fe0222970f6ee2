"""`limit` and `interval` from the posterior of the strength."""

import numpy as np

from histinfer.inference.run import provenance
from histinfer.methods.analysis import Analysis
from histinfer.methods.bayes.marginal import PRECISION, credible_limit, surveyed
from histinfer.methods.bayes.posterior import Posterior
from histinfer.methods.bayes.saddle import saddle_point
from histinfer.methods.distribution import Estimate
from histinfer.results import verbs

_GRID = 200
_BAND_SLACK = 3  # a band's edges are held to this many times the limit's precision


def posterior_record(posterior: Posterior, saddle: Posterior, cl: float) -> verbs.Posterior:
    """On the middles of equal cells, over all but a hundredth of the probability beyond the level."""
    ends = [each.quantile(p) for each in (posterior, saddle) for p in (1e-5, 1 - 1e-2 * (1 - cl))]
    low = min(ends) if min(ends) > 0.3 * max(ends) else 0.0
    mus = low + (max(ends) - low) * (np.arange(_GRID) + 0.5) / _GRID
    return verbs.Posterior(
        poi_values=tuple(mus.tolist()),
        density=tuple(posterior.density(mus).tolist()),
        saddle_point=tuple(saddle.density(mus).tolist()),
        prior=posterior.prior.name,
    )


def bayesian_limit(analysis: Analysis) -> verbs.LimitResult:
    options = analysis.options
    precision = options.precision or PRECISION
    limit, posterior = credible_limit(analysis, precision)
    asimov, band = None, None
    if not options.no_band:
        from histinfer.methods.bayes.band import expected_limits

        expected = analysis.for_band()
        data = expected.likelihood.expected(expected.profile.theta(0))[0]
        typical, on_asimov = credible_limit(expected.of_model(expected.model.with_data(data)), precision)
        asimov, band = typical.value, expected_limits(expected, on_asimov, _BAND_SLACK * precision)
    return verbs.LimitResult(
        limit_obs=limit.value,
        limit_error=limit.error,
        limit_exp=tuple(float(edge.value) for edge in band) if band else None,
        limit_exp_error=tuple(edge.error for edge in band) if band else None,
        limit_asimov=asimov,
        cl=options.cl,
        posterior=posterior_record(posterior, saddle_point(analysis, posterior), options.cl),
        **provenance(analysis, "bayes", statistic=None, rule=None),
    )


def bayesian_interval(analysis: Analysis) -> verbs.IntervalResult:
    """The shortest credible interval."""
    cl, precision = analysis.options.cl, analysis.options.precision or PRECISION

    def goals(posterior: Posterior) -> list[tuple[Estimate, float]]:
        edges = posterior.interval(cl)
        return [(edge, precision * edges[1].value) for edge in edges]

    posterior = surveyed(analysis, lambda survey: survey.posterior(cl, goals))
    lower, upper = posterior.interval(cl)
    return verbs.IntervalResult(
        lower=lower.value,
        upper=upper.value,
        lower_error=lower.error,
        upper_error=upper.error,
        best_fit=posterior.mode,
        cl=cl,
        posterior=posterior_record(posterior, saddle_point(analysis, posterior), cl),
        **provenance(analysis, "bayes", statistic=None, rule=None),
    )
