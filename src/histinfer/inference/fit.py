"""`fit`: the maximum of the likelihood."""

import math
from typing import Any

import numpy as np

from histinfer.errors import InputError
from histinfer.inference.run import provenance, run
from histinfer.methods.analysis import Analysis
from histinfer.methods.covariance import covariance
from histinfer.methods.fitter import Profile
from histinfer.results.verbs import FitResult


def fit(model: Any, **options: Any) -> FitResult:
    """The lowest minimum of −2 ln L, with the uncertainties from its Hessian.

    `model` is what `load` takes or returns. The keywords are those of `load` and the command's options.
    """
    return run(fit_of, model, options)


def fit_of(analysis: Analysis) -> FitResult:
    analysis.require_possible()
    model, likelihood = analysis.model, analysis.model.likelihood
    if likelihood.box.free[likelihood.poi]:  # the stated lower bound holds, even a negative one
        likelihood = likelihood.floored(float(likelihood.box.lower[likelihood.poi]))
    profile = Profile(likelihood, model.data)
    theta, nll = profile.free.theta[0], float(profile.free.nll[0])
    if not math.isfinite(nll):
        worst = int(likelihood.rates(likelihood.box.init)[0].argmin())
        raise InputError(
            f"The expected count in {model.describe_bin(worst)} is negative, and no fit could lift it."
        )
    analysis.tally.failed_fits += int(profile.failed[0])
    errors = np.sqrt(np.diag(covariance(likelihood, model.data, theta)))
    _, lower, upper, free = likelihood.box
    at_bound = free & (np.minimum(theta - lower, upper - theta) < 1e-6 * np.minimum(errors, 1))
    places = {name: slice(p.start, p.start + p.size) for name, p in model.parameters.items()}
    return FitResult(
        mle_parameters={name: tuple(theta[place].tolist()) for name, place in places.items()},
        uncertainties={
            name: tuple(e if math.isfinite(e) else None for e in errors[place].tolist())
            for name, place in places.items()
        },
        twice_nll=model.twice_nll(nll),
        at_bound=tuple(model.names[j] for j in np.flatnonzero(at_bound)),
        **provenance(analysis, "asymptotic", statistic=None, rule=None),
    )
