"""The counted global p0: the best point's own, plus the experiments in which only others reach its q(0).

Toys come from a mixture of tilts, one towards each point. Most points of a toy are far below the level, and
the tangent to their q(0) tells which without a fit. It only sets the chance that a point is fitted, and a toy
that was found by a small chance weighs more, so a poor tangent costs toys but cannot bias the result.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from histinfer.engine.arrays import Flags, Floats
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.analysis import Analysis
from histinfer.methods.ensembles import exact, tilts
from histinfer.methods.ensembles.toys import TIES, evaluate
from histinfer.methods.fitter import EXACT_TOLERANCE, TOY_TOLERANCE
from histinfer.methods.hypotest import Question
from histinfer.methods.look_elsewhere.ensemble import SharedEnsemble, View
from histinfer.methods.look_elsewhere.field import Tail
from histinfer.methods.look_elsewhere.sample import gather
from histinfer.methods.look_elsewhere.search import Search
from histinfer.methods.look_elsewhere.signals import Signal, tangent, widths
from histinfer.methods.statistics import statistic_named
from histinfer.toys import seeds
from histinfer.toys.job import Chunk

_MARGIN = 0.3  # in σ: a point whose tangent is this close to the level is always fitted
_FADE = 0.4  # in σ: over which the chance of a fit falls by e, further below
_FITS_BY_CHANCE = 4  # the chance never falls below this many points' share of a toy
_PILOT = 256  # toys
_EXACT_WORK = 2e7  # in units of `Likelihood.work`, for all points together


@dataclass(frozen=True)
class _Point:
    likelihood: Likelihood
    view: View
    direction: Floats  # of the tangent, in the shared data
    threshold: float
    width: float  # of direction · data, for one unit of √q(0)
    slack: float = 0.0  # in σ: how far √q(0) was seen to lie above its tangent

    def shortfall(self, data: Floats) -> Floats:
        """By how many σ the tangent misses the level."""
        return np.asarray((self.threshold - data @ self.direction) / self.width)

    def q(self, data: Floats, uniform: Floats, tolerance: float) -> Chunk:
        own = self.view.data(data, uniform)
        return evaluate(statistic_named("lhc"), self.likelihood, own, Question.DISCOVERY, 0.0, tolerance)


@dataclass(frozen=True)
class _Count:
    """All that the toys of a search need. It travels to a cluster once."""

    ensemble: SharedEnsemble
    points: list[_Point]
    best: int
    q_obs: float
    tilts: Floats
    digest: str

    def chances(self, data: Floats) -> Floats:
        """That each point of each experiment is fitted: (points, experiments)."""
        below = np.array([point.shortfall(data) - point.slack for point in self.points])
        least = min(1, _FITS_BY_CHANCE / len(self.points))
        return np.asarray(np.maximum(np.exp(-np.maximum(below - _MARGIN, 0) / _FADE), least))

    def elsewhere(
        self, data: Floats, uniform: Floats, chances: Floats, luck: Floats, tolerance: float
    ) -> tuple[Floats, Flags]:
        """The largest chance among the points that reach `q_obs`, if that is above `luck` and the best point
        does not reach it; else 0. Also whether a fit failed."""
        found, failed = np.zeros(len(data)), np.zeros(len(data), bool)
        level = max(self.q_obs * (1 - 1e-11) - TIES * tolerance, 0.5 * self.q_obs)

        def reaching(point: _Point, wanted: Flags) -> Any:
            rows = np.flatnonzero(wanted)
            if not len(rows):
                return rows
            q = point.q(data[rows], uniform[rows], tolerance)
            failed[rows] |= q["failed"]
            return rows[q["x"] >= level]

        for i, point in enumerate(self.points):
            if i != self.best:
                rows = reaching(point, chances[i] > np.maximum(luck, found))
                found[rows] = chances[i, rows]
        found[reaching(self.points[self.best], found > 0)] = 0
        return found, failed


@dataclass(frozen=True)
class _CountJob:
    size: int

    def describe(self) -> dict[str, Any]:
        return {"revision": 1, "form": "counting"}

    def __call__(self, model: _Count, rng: np.random.Generator) -> Chunk:
        count, ensemble = model, model.ensemble
        data, log_weight = ensemble.experiments.draw(ensemble.likelihood, rng, self.size, count.tilts)
        order = rng.permutation(self.size)  # so that the first toys of a chunk are a fair sample too
        data, log_weight = data[order], log_weight[order]
        luck = np.where(log_weight > -np.inf, rng.random(self.size), 1)
        found, failed = count.elsewhere(
            data, rng.random(data.shape), count.chances(data), luck, TOY_TOLERANCE
        )
        return {"log_weight": log_weight, "chance": found, "failed": failed}


def _point(signal: Signal, view: View, q: float, n_data: int) -> _Point:
    likelihood = signal.likelihood
    plane = tangent(likelihood, signal.background, q, math.sqrt(q) * signal.sigma)
    direction = np.bincount(view.columns, plane.direction * view.scale, n_data).astype(float)
    distance = plane.threshold - plane.direction @ likelihood.expected(signal.background)[0]
    width = distance / math.sqrt(q) if 0 < distance < math.inf else 1.0
    return _Point(likelihood, view, direction, plane.threshold - float(plane.direction @ view.offset), width)


def _mixture(ensemble: SharedEnsemble, points: list[_Point]) -> Floats:
    """A tilt towards each point, unless one is within a σ already, and an untilted share of an eighth."""
    spread, counted = widths(ensemble.typical), np.isnan(ensemble.typical.sigmas)
    kept, places = [np.zeros(len(spread))], np.zeros((1, len(spread)))
    for point in points:
        for tilt in tilts.tilts_towards(
            ensemble.likelihood, ensemble.experiments, point.direction, [point.threshold]
        ):
            # The shift of the means in σ. A count has the width 1 in 2√n, wherever its mean lies.
            place = spread * np.where(counted, 2 * np.expm1(np.minimum(tilt, 100) / 2), tilt)
            if np.linalg.norm(places - place, axis=1).min() > 1:
                kept.append(tilt)
                places = np.vstack([places, place])
    return np.array(kept[:1] * (len(kept) // 8) + kept)


def _calibrated(
    ensemble: SharedEnsemble, points: list[_Point], mixture: Floats, level: float
) -> list[_Point]:
    """With the slack that a pilot finds. Second minima can lift q(0) far above its tangent.

    The pilot is the same for every seed, and does not enter the result.
    """
    rng, found = np.random.default_rng(0), []
    data = ensemble.experiments.draw(ensemble.likelihood, rng, _PILOT, mixture)[0]
    uniform = rng.random(data.shape)
    for point in points:
        z = np.sqrt(point.q(data, uniform, TOY_TOLERANCE)["x"])
        above = np.minimum(z - level, 0) + point.shortfall(data)
        found.append(replace(point, slack=float(above[z > level / 2].clip(max=1e3).max(initial=0))))
    return found


def _summed(search: Search, ensemble: SharedEnsemble) -> tuple[Floats, Floats] | None:
    """Every outcome that matters and its log-probability, if they are few enough."""
    relevant = np.zeros(len(ensemble.observed), bool)
    for signal, view in zip(search.signals, ensemble.views, strict=True):
        relevant[view.columns[exact.relevant_data(signal.model) & (view.scale > 0)]] = True
    most = int(_EXACT_WORK / sum(signal.likelihood.work for signal in search.signals))
    if 2.0 ** min(int(relevant.sum()), 99) > most or any(len(v.recounted) for v in ensemble.views):
        return None
    found = exact.outcomes(
        [ensemble.experiments.blocks(ensemble.likelihood, relevant)], ensemble.observed, most
    )
    return None if found is None else (found[0], found[1][0])


def _ratio(rows: Chunk, log_local: float) -> tuple[float, float]:
    """P(only elsewhere)/p_local and its error. A toy with a failed fit may lie on either side."""
    found = rows["chance"] > 0
    weights = np.exp(np.minimum(rows["log_weight"] - log_local, 300))
    values = np.divide(weights, rows["chance"], out=np.zeros(len(weights)), where=found)
    # Far from the level a failure changes nothing, however large the toy's weight is there.
    doubtful = 0.5 * np.minimum(weights[rows["failed"]], values.max(initial=0) or 1).sum() / len(values)
    return float(values.mean()), math.hypot(values.std() / math.sqrt(len(values)), doubtful)


def global_tail(
    search: Search, ensemble: SharedEnsemble, analysis: Analysis, local: Tail, precision: float, labels: Any
) -> Tail:
    """`labels` are what, with the search, fixes the ensemble. The work goes on the tally of `analysis`."""
    if len(search.signals) == 1 or search.q_obs == 0:
        return local
    n_data, tally, toys = len(ensemble.observed), analysis.tally, analysis.options.toys
    points = [_point(s, v, search.q_obs, n_data) for s, v in zip(search.signals, ensemble.views, strict=True)]
    outcomes = None if toys else _summed(search, ensemble)
    others = [point for i, point in enumerate(points) if i != search.best]
    mixture = np.empty(0) if outcomes else _mixture(ensemble, others)
    if not outcomes and len(points) > _FITS_BY_CHANCE:
        points = _calibrated(ensemble, points, mixture, search.level)
    count = _Count(
        ensemble, points, search.best, search.q_obs, mixture, seeds.digest([search.digest, labels])
    )
    if outcomes:
        data, log_p = outcomes
        certain = np.ones((len(points), len(data)))
        found, failed = count.elsewhere(data, data, certain, np.zeros(len(data)), EXACT_TOLERANCE)
        ratio, error = float(np.exp(log_p[found > 0] - local.log_p).sum()), 0.0
    else:

        def shortfall(rows: Chunk) -> float:
            ratio, error = _ratio(rows, local.log_p)
            return error and error / (precision * math.sqrt(ratio * (2 + ratio)) + 1e-300)

        work = max(point.likelihood.work for point in points)
        job = _CountJob(int(2 ** np.clip(round(math.log2(2e6 / work)), 8, 11)))
        most = toys or max(100_000, 1000 / precision**2)
        rows = gather(analysis.runner, count, job, shortfall, toys or 2000, most)
        if not toys and shortfall(rows) > 1:
            tally.note("The toys stopped short of --precision; the errors say how far they got.")
        (ratio, error), failed = _ratio(rows, local.log_p), rows["failed"]
        error = error or (len(points) - 1) / len(failed)  # none was found: what one toy could add
        tally.toys += len(failed)
    tally.failed_fits += int(failed.sum())
    return Tail(
        min(local.log_p + math.log1p(ratio), 0), math.hypot(error, local.relative_error) / (1 + ratio)
    )
