"""`fit`: the maximum of the likelihood, and what lies behind it."""

import math
from typing import Any

import numpy as np

from histinfer.engine.arrays import Floats
from histinfer.errors import InputError
from histinfer.inference.run import provenance, run
from histinfer.methods.analysis import Analysis
from histinfer.methods.covariance import Covariance, before_fit, covariance
from histinfer.methods.fitter import Profile
from histinfer.methods.yields import tabulated, yield_errors
from histinfer.model.model import Model
from histinfer.results.fit import ChannelYields, Correlation, FitResult, LikelihoodScan, Prediction, Yield

MOST_CORRELATED = 500  # parameters in the matrix
_CANDIDATES = 2000
_SCAN_POINTS, _SCAN_RISE = 16, 9.0  # on each side, up to about 3σ


def fit(model: Any, *, details: bool = False, **options: Any) -> FitResult:
    """The lowest minimum of −2 ln L, with the uncertainties from its Hessian, the pulls and the yields.

    `details` adds the yields before the fit, their uncertainties, the correlations and the scan of the
    strength.

    `model` is what `load` takes or returns. The keywords are those of `load` and the command's options.
    """
    return run(fit_of, model, options | {"details": details})


def fit_of(analysis: Analysis, correlated: int = MOST_CORRELATED) -> FitResult:
    analysis.require_possible()
    model, profile, details = analysis.model, _profile(analysis), analysis.options.details
    likelihood = profile.likelihood
    theta, nll = profile.free.theta[0], float(profile.free.nll[0])
    if not math.isfinite(nll):
        worst = int(likelihood.rates(likelihood.box.init)[0].argmin())
        raise InputError(
            f"The expected count in {model.describe_bin(worst)} is negative, and no fit could lift it."
        )
    spread = covariance(likelihood, model.data, theta)
    errors, (centres, widths) = spread.errors, _constraint_terms(model)
    init, lower, upper, free = likelihood.box
    at_bound = free & (np.minimum(theta - lower, upper - theta) < 1e-6 * np.minimum(errors, 1))
    places = model.parameters.places
    values, uncertainties = tuple(theta.tolist()), _or_none(errors)
    constrained = np.flatnonzero(widths)
    names = [model.names[j] for j in constrained.tolist()]
    after = _predictions(model, theta, spread if details else None)
    before = _predictions(model, init, before_fit(likelihood, widths)) if details else {}
    scan = _scan(profile, errors[likelihood.poi]) if details and model.poi and free[likelihood.poi] else None
    analysis.tally.failed_fits += int(profile is not analysis.profile and profile.failed[0])
    return FitResult(
        mle_parameters={name: values[place] for name, place in places.items()},
        uncertainties={name: uncertainties[place] for name, place in places.items()},
        twice_nll=model.twice_nll(nll),
        at_bound=tuple(model.names[j] for j in np.flatnonzero(at_bound)),
        pulls=dict(zip(names, ((theta - centres)[constrained] / widths[constrained]).tolist(), strict=True)),
        constraints=dict(zip(names, _or_none(errors[constrained] / widths[constrained]), strict=True)),
        yields={
            name: ChannelYields(
                observed=tuple(model.data[bins].tolist()), after=after[name], before=before.get(name)
            )
            for name, bins in model.channels.items()
        },
        correlation=_correlation(model, spread, correlated) if details else None,
        scan=scan,
        **provenance(analysis, "asymptotic", statistic=None, rule=None),
    )


def _profile(analysis: Analysis) -> Profile:
    """The stated lower bound on the strength holds, even a negative one, and so does a fixed strength."""
    likelihood = analysis.model.likelihood
    if not (analysis.model.poi and likelihood.box.free[likelihood.poi]):
        return Profile(likelihood, analysis.model.data)
    floor = float(likelihood.box.lower[likelihood.poi])
    return (
        analysis.profile
        if floor == analysis.floor
        else Profile(likelihood.floored(floor), analysis.model.data)
    )


def _or_none(values: Floats) -> tuple[float | None, ...]:
    return tuple([value if value < math.inf else None for value in values.tolist()])


def _constraint_terms(model: Model) -> tuple[Floats, Floats]:
    """The centre and width of each parameter's constraint. The width is 0 without one, or if it is fixed."""
    likelihood = model.likelihood
    normals, poissons = likelihood.normals, likelihood.poissons
    centres, weights = np.zeros((2, len(likelihood.box.init)))
    centres[normals["parameter"]] = model.data[normals["datum"]]
    centres[poissons["parameter"]] = model.data[poissons["datum"]] / poissons["factor"]
    weights[normals["parameter"]], weights[poissons["parameter"]] = normals["weight"], poissons["factor"]
    return centres, np.where(likelihood.box.free & (weights > 0), weights, np.inf) ** -0.5


def _predictions(model: Model, theta: Floats, spread: Covariance | None) -> dict[str, Prediction]:
    errors = yield_errors(model, theta, spread) if spread else {}
    samples, predictions = iter(model.samples), {}
    for channel, parts in tabulated(model, model.likelihood.yields(theta)[0]).items():
        found = []
        for i, part in enumerate(parts):
            bins = tuple(part.tolist())
            if spread:
                *each, summed = _or_none(np.append(*errors[channel][i]))
                found.append(Yield(bins=bins, sum=sum(bins), errors=tuple(each), sum_error=summed))
            else:
                found.append(Yield(bins=bins, sum=sum(bins)))
        predictions[channel] = Prediction(
            total=found[-1], samples={next(samples).sample: one for one in found[:-1]}
        )
    return predictions


def _correlation(model: Model, spread: Covariance, most: int) -> Correlation:
    """Of the strength and the parameters with the strongest correlations, where the fit determines them."""
    errors, is_poi = spread.errors, np.arange(len(spread.home)) == model.likelihood.poi
    known = np.flatnonzero((errors > 0) & np.isfinite(errors) & (spread.one_sided == 0))
    through_shared = np.sum(spread.shifts[: spread.n_shared, known] ** 2, axis=0) / errors[known] ** 2
    known = known[np.sort(np.argsort(-through_shared - is_poi[known])[:_CANDIDATES])]
    matrix = spread.among(known) / np.outer(errors[known], errors[known])
    strongest = np.abs(matrix - np.eye(len(known))).max(axis=1, initial=0) + is_poi[known]
    kept = np.sort(np.argsort(-strongest, kind="stable")[:most])
    return Correlation(
        names=tuple(model.names[j] for j in known[kept]),
        matrix=tuple(map(tuple, (matrix[np.ix_(kept, kept)].round(4) + 0.0).tolist())),
    )


def _scan(profile: Profile, error: float) -> LikelihoodScan:
    best, lowest = profile.mu_hat, profile.free.nll[0]
    floor = profile.likelihood.box.lower[profile.likelihood.poi]
    grids = []
    for side in (-1, 1):
        reach = 3 * error if math.isfinite(error) else max(abs(best), 1)
        for _ in range(4):  # −2 ln L need not be the parabola that the error stands for
            end = max(best + side * reach, floor)
            rise = 2 * (profile.at(end).nll[0] - lowest)
            if end == floor or rise > _SCAN_RISE:
                break
            reach *= min(1.05 * (_SCAN_RISE / max(rise, 1e-9)) ** 0.7, 2.5)
        grids.append(np.linspace(best, end, _SCAN_POINTS + 1))
    mus = np.unique(grids).tolist()
    profile.prepare(mus)
    rises = {mu: 2 * float(profile.at(mu).nll[0] - lowest) for mu in mus}
    rises = {mu: rise for mu, rise in rises.items() if math.isfinite(rise)}
    return LikelihoodScan(poi_values=tuple(rises), delta_twice_nll=tuple(rises.values()))
