"""From the nearest minimum to the lowest one: retries for fits that fail, and restarts where they can pay."""

from functools import lru_cache

import numpy as np

from histinfer.engine.arrays import Floats, Indices
from histinfer.engine.levers import lever_starts
from histinfer.engine.likelihood import Fits, Likelihood

_PATIENCE = 150
_SMALLEST_DROP = 0.02  # of nll; a restart that cannot gain this much is not made
_FLIPS = 3  # pulls that are tried in one round
_ROUNDS = 4
ROUGH = 2e-3  # the finest tolerance of restarts; only the ones that win are finished


def keep_lower(fits: Fits, rows: Indices, trials: Fits, margin: float = 0.0) -> None:
    """Replace `fits[rows[i]]` by the lowest trial that beats it. Any minimum beats a failure of the same height."""
    score = trials.nll + np.where(trials.failed, 1e-3, 0)
    order = np.argsort(-score, kind="stable")
    order = order[score[order] < (fits.nll + np.where(fits.failed, 1e-3, -margin))[rows[order]]]
    fits[rows[order]] = trials[order]


@lru_cache(maxsize=16)
def _normals(*shape: int) -> Floats:
    return np.random.default_rng(0).standard_normal(shape)


def scatter(likelihood: Likelihood, count: int) -> Floats:
    """Offsets of the free pulls for restarts. They are always the same, so a fit depends on its data alone."""
    pulls = likelihood.pulls[likelihood.box.free[likelihood.pulls]]
    offsets = np.zeros((count, len(likelihood.box.init)))
    offsets[:, pulls] = _normals(count, len(pulls))
    return offsets


def _lifted(likelihood: Likelihood, theta: Floats) -> Floats:
    """A point near `theta` where no rate is negative, if there is one: by the shortest steps that lift them."""
    _, lower, upper, free = likelihood.box
    nudges = 1e-6 * np.eye(len(theta))[free]
    for _ in range(50):
        rates = likelihood.rates(np.vstack([theta, theta + nudges]))
        low = rates[0] < 0
        if not low.any() or not np.isfinite(rates).all():
            break
        slopes = (rates[1:, low] - rates[0, low]) / 1e-6
        at, upwards = theta[free], slopes.sum(axis=1)
        slopes[((at <= lower[free]) & (upwards < 0)) | ((at >= upper[free]) & (upwards > 0))] = 0
        step = np.linalg.lstsq(slopes.T, 1e-3 - 1.1 * rates[0, low])[0]
        theta = theta.copy()
        theta[free] = np.clip(
            at + step / np.abs(step / np.maximum(np.abs(at), 1)).max(initial=1), lower[free], upper[free]
        )
    return theta


def _lift(likelihood: Likelihood, data: Floats, fits: Fits, tolerance: float) -> None:
    """Mend the fits that never found an allowed point. Where that lies depends on the strength, not on the data."""
    rows = np.flatnonzero(np.isinf(fits.nll))
    if len(rows):
        strengths, which = np.unique(fits.theta[rows, likelihood.poi], return_inverse=True)
        starts = np.array([_lifted(likelihood, likelihood.at(likelihood.box.init, mu)) for mu in strengths])
        keep_lower(fits, rows, likelihood.descend(data, rows, starts[which], tolerance, _PATIENCE))


def _retry(likelihood: Likelihood, data: Floats, fits: Fits, tolerance: float) -> None:
    """The ladder: go on with more patience, start from nearby, start afresh, ask for less, and call Minuit."""
    init, free = likelihood.box.init, likelihood.box.free

    def onward(theta: Floats) -> Floats:
        return theta[:, None]

    def nearby(theta: Floats) -> Floats:
        return theta[:, None] + 0.05 * scatter(likelihood, 4)

    def afresh(theta: Floats) -> Floats:
        spread = np.random.default_rng(1).standard_normal((16, len(init))) * np.linspace(0, 2, 16)[:, None]
        return np.where(free, init + spread, theta[:, None])

    strict = [(rung, 1) for rung in (onward, nearby, afresh, onward)]
    for rung, slack in strict + [(rung, 10) for rung in (onward, onward, nearby) * 4]:
        rows = np.flatnonzero(fits.failed)
        if not len(rows):
            return
        starts = rung(fits.theta[rows])
        rows, starts = np.repeat(rows, starts.shape[1]), starts.reshape(-1, len(init))
        keep_lower(fits, rows, likelihood.descend(data, rows, starts, slack * tolerance, 10 * _PATIENCE))
    rows = np.flatnonzero(fits.failed & np.isfinite(fits.nll))
    keep_lower(fits, rows, likelihood.minuit(data, rows, fits.theta[rows], tolerance))
    keep_lower(
        fits, rows, likelihood.descend(data, rows, fits.theta[rows], tolerance, _PATIENCE)
    )  # it may stop short


def restart(
    likelihood: Likelihood,
    data: Floats,
    fits: Fits,
    rows: Indices,
    starts: Floats,
    tolerance: float,
    margin: float = 0.0,
) -> None:
    """Improve `fits[rows[i]]` from `starts[i]`, where that seems to lead lower by more than `margin`."""
    if len(rows):
        trials = likelihood.descend(data, rows, starts, max(ROUGH, 50 * tolerance), _PATIENCE, fits.nll[rows])
        lowest = fits.nll - max(tolerance, margin)
        np.fmin.at(lowest, rows, trials.nll)
        won = (trials.nll <= lowest[rows]) & np.isfinite(trials.nll)
        finished = likelihood.descend(data, rows[won], trials.theta[won], tolerance, _PATIENCE)
        keep_lower(fits, rows[won], finished, tolerance)


def _pull_levers(likelihood: Likelihood, data: Floats, fits: Fits, tolerance: float, thorough: bool) -> None:
    if not likelihood.levers:
        return
    rates = likelihood.rates(fits.theta)
    found = [
        pair
        for lever in likelihood.levers
        for pair in lever_starts(lever, fits.theta, fits.nll, rates, data, thorough)
    ]
    rows, starts = (np.concatenate(part) for part in zip(*found, strict=True))
    starts = np.where(likelihood.box.free, starts, fits.theta[rows])
    blocked = np.arange(len(rows))
    for _ in range(3):  # where a rate is negative, back away towards the fit
        blocked = blocked[(likelihood.rates(starts[blocked]) < 0).any(axis=1)]
        starts[blocked] += 0.18 * (fits.theta[rows[blocked]] - starts[blocked])
    restart(likelihood, data, fits, rows, starts, tolerance, 0.5 * ROUGH)  # many return to the same minimum


def _flip_pulls(likelihood: Likelihood, data: Floats, fits: Fits, tolerance: float) -> None:
    """Restart with one pull moved, where `probe` finds room for a lower minimum; again for the fits that gain."""
    pulls = likelihood.pulls
    active = np.arange(len(fits))
    tried = np.zeros((len(fits), len(pulls)))  # the side, ±1, to which each pull was last sent
    for _ in range(_ROUNDS):
        drops, targets = likelihood.probe(fits.theta[active], data[active])
        sides = np.sign(targets - fits.theta[active[:, None], pulls])
        drops[(sides == tried[active]) | ~likelihood.box.free[pulls]] = 0
        hopeful = np.flatnonzero(np.nanmax(drops, axis=1, initial=0) > _SMALLEST_DROP)
        best = np.argsort(-drops[hopeful], axis=1)[:, :_FLIPS]
        i, k = np.nonzero(drops[hopeful[:, None], best] > _SMALLEST_DROP)
        place, pull = hopeful[i], best[i, k]
        rows, before = active[place], fits.nll.copy()
        tried[rows, pull] = sides[place, pull]
        starts = fits.theta[rows]
        starts[np.arange(len(rows)), pulls[pull]] = targets[place, pull]
        restart(likelihood, data, fits, rows, starts, tolerance)
        active = np.flatnonzero(fits.nll < before - 0.5 * _SMALLEST_DROP)
        if not len(active):
            return


def deepen(
    likelihood: Likelihood, data: Floats, fits: Fits, tolerance: float, thorough: bool = False
) -> None:
    """Look for lower minima than `fits`, and mend the ones that failed. `thorough` tries more starts."""
    _lift(likelihood, data, fits, tolerance)
    if len(fits) and likelihood.box.free[likelihood.pulls].any():
        _pull_levers(likelihood, data, fits, tolerance, thorough)
        _flip_pulls(likelihood, data, fits, tolerance)
    _retry(likelihood, data, fits, tolerance)


def nearest(
    likelihood: Likelihood, data: Floats, starts: Floats, tolerance: float, rows: Indices | None = None
) -> Fits:
    """One descent for each of these rows of `data`, or for all, from its own start or from the same one."""
    rows = np.arange(len(data)) if rows is None else rows
    starts = np.broadcast_to(starts, (len(rows), len(likelihood.box.init)))
    return likelihood.descend(data, rows, starts, tolerance, _PATIENCE)


def minimise(
    likelihood: Likelihood, data: Floats, starts: Floats, tolerance: float, thorough: bool = False
) -> Fits:
    """The fit of each row of `data`: `nearest`, then `deepen`."""
    fits = nearest(likelihood, data, starts, tolerance)
    deepen(likelihood, data, fits, tolerance, thorough)
    return fits
