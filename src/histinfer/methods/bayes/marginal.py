"""The marginal likelihood of an analysis: by quadrature if it can be, and otherwise by chains."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import numpy as np

from histinfer.errors import InputError
from histinfer.methods.analysis import Analysis
from histinfer.methods.bayes.exact import ExactMarginal
from histinfer.methods.bayes.posterior import Posterior
from histinfer.methods.bayes.sources import Evaluated, Sampled, UnsettledError
from histinfer.methods.bayes.strength_prior import StrengthPrior
from histinfer.methods.bayes.survey import Survey
from histinfer.methods.distribution import Estimate
from histinfer.methods.nuisance.control import unmeasured

Answer = TypeVar("Answer")
PRECISION = 0.01  # of a limit


def require_integrable(analysis: Analysis) -> None:
    """Refuse free parameters whose flat prior gives no finite integral."""
    likelihood, names = analysis.likelihood, analysis.model.names
    theta, every = analysis.profile.theta(0), np.ones(likelihood.n_bins, bool)
    idle, divergent, _ = unmeasured(likelihood, theta, every)
    if idle.any():  # one that scales only the signal trades against the strength without end
        idle &= ~unmeasured(likelihood, likelihood.at(theta, 1), every)[0]
    for j in np.flatnonzero(divergent | (idle & (likelihood.box.upper - likelihood.box.lower == np.inf))):
        raise InputError(
            f"The data do not measure the free parameter {names[j]!r} on its own, so with its flat prior "
            f"the posterior is improper. Hold it with --fix {names[j]}, or give it bounds or a constraint."
        )


def exact_marginal(analysis: Analysis) -> ExactMarginal | None:
    return analysis.remember("exact marginal", lambda: ExactMarginal.of(analysis.likelihood))


def surveyed(analysis: Analysis, answer: Callable[[Survey], Answer], halvings: float = math.inf) -> Answer:
    """`answer`, on the marginal likelihood of the observed data. A bound on `halvings` also shortens the chains."""
    require_integrable(analysis)
    prior, exact = StrengthPrior.of(analysis.options.prior), exact_marginal(analysis)
    if exact:
        with suppress(UnsettledError):
            return answer(
                Survey(Evaluated(exact, analysis.model.data, analysis.scale), prior, analysis.tally)
            )
    return answer(Survey(Sampled(analysis, hasty=halvings < math.inf), prior, analysis.tally, halvings))


def credible_limit(
    analysis: Analysis, precision: float, halvings: float = math.inf
) -> tuple[Estimate, Posterior]:
    cl = analysis.options.cl

    def goals(posterior: Posterior) -> list[tuple[Estimate, float]]:
        limit = posterior.limit(cl)
        return [(limit, precision * limit.value)]

    posterior = surveyed(analysis, lambda survey: survey.posterior(cl, goals), halvings)
    return posterior.limit(cl), posterior
