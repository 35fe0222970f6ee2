"""Restarts for samples that several pulls together can inflate, or turn negative.

Published models hold samples of a fraction of an event whose factors multiply up to hundreds. Such a
sample is a lever: a fit may use it to explain a bin, or leave it alone, and the two are separate minima
that no single pull connects. The cheapest way to move it is separable: for some κ, each pull minimises
½ (α − a)² − κ ln|F(α)|. Tables of that optimum give each dataset its own start at the cost of a look-up.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from histinfer.engine.arrays import PROBES, Arrays, Flags, Floats, Indices

_GRID = np.linspace(-4, 4, 41)  # for both α and its auxiliary datum a
_KAPPAS = np.array(
    [-1, -0.5, -0.25, -0.12, -0.06, 0, 0.04, 0.08, 0.12, 0.17, 0.24, 0.33, 0.45, 0.6, 0.85, 1.2, 1.7]
)
_WILD = 1.5  # a lever's ln(yield) can rise by at least this much within 1σ
_VERY_WILD = 5.0
_MOST = 6  # samples
_DEAREST = 2.5  # what a start may add to the constraint terms, beyond most of what the fit could gain


class Lever(NamedTuple):
    bin: int
    pulls: Indices
    data: Indices  # the pulls' auxiliary data
    alpha: Floats  # (pull × a, κ) the optimum
    log_factor: Floats  # (pull × a, κ) ln|F| there
    log_nominal: float
    shares: tuple[float, ...]  # of the bin's rate, to start from; 0 stands for one standard deviation


def find_levers(m: Arrays, yields: Callable[[Floats], Floats]) -> list[Lever]:
    rises = np.log(m.probe_factors[np.abs(PROBES) <= 1].max(axis=0, initial=1))
    sums = np.concatenate([[0], np.cumsum(rises**2)])
    wildness = np.sqrt(sums[m.groups["linear"]] - sums[m.groups["term"]])
    groups = [g for g in np.argsort(-wildness)[:_MOST] if wildness[g] > _WILD]
    if not groups:
        return []
    datum = np.zeros(len(m.columns), np.intp)
    datum[m.normals["parameter"]] = m.normals["datum"]
    base = np.ones(len(m.columns))
    base[m.pulls] = 0
    nominal = yields(base)[0]
    cells = [
        first + np.argmax(nominal[first:stop])
        for first, stop in m.groups[groups][["cell", "cell_stop"]].tolist()
    ]
    moving = _strong_pulls(m, base, cells, yields)
    points = np.tile(base, (len(moving), len(_GRID), 1))
    points[np.arange(len(moving)), :, moving] = _GRID
    factors = np.array([yields(along)[:, cells] for along in points]).transpose(2, 0, 1)

    levers, absorbing = [], _absorbing_bins(m, base, yields)
    for g, cell, factor in zip(groups, cells, factors, strict=True):
        if nominal[cell] <= 0:
            continue
        factor /= nominal[cell]
        strong = np.abs(factor[:, np.abs(_GRID) <= 1] - 1).max(axis=1) > 0.1
        pulls, factor, b = moving[strong], factor[strong], int(m.cells["bin"][cell])
        if len(pulls) < 2:  # `probe` deals with a single one
            continue
        # Where a free normalisation makes up for it, a lever can replace the whole bin, or cancel it.
        up = (0.6,) if absorbing[b] else (0, 0.6) if wildness[g] > _VERY_WILD else (0,)
        down = (1.0,) if absorbing[b] else (0,)
        depth = factor[:, np.abs(_GRID) <= 2].min(axis=1)
        alpha, log_factor = _optima(factor)
        levers.append(Lever(b, pulls, datum[pulls], alpha, log_factor, np.log(nominal[cell]), up))
        for i in (
            i for i in np.argsort(depth)[:2] if depth[i] < 0
        ):  # with this pull where its factor is negative
            flipped, rows = (alpha.copy(), log_factor.copy()), slice(i * len(_GRID), (i + 1) * len(_GRID))
            flipped[0][rows], flipped[1][rows] = _optima(-factor[i : i + 1])
            levers.append(Lever(b, pulls, datum[pulls], *flipped, np.log(nominal[cell]), down))
    return levers


def _strong_pulls(m: Arrays, base: Floats, cells: list[int], yields: Callable[[Floats], Floats]) -> Indices:
    """The pulls that change one of these cells by more than a tenth at ±1σ."""
    points = np.tile(base, (2, len(m.pulls), 1))
    points[:, np.arange(len(m.pulls)), m.pulls] = [[-1], [1]]
    nominal, moved = yields(base)[:, cells], np.array([yields(side)[:, cells] for side in points])
    return np.asarray(m.pulls[(np.abs(moved - nominal) > 0.1 * np.abs(nominal)).any(axis=(0, 2))], np.intp)


def _absorbing_bins(m: Arrays, base: Floats, yields: Callable[[Floats], Floats]) -> Flags:
    """The bins that hold most of the yield of some unconstrained factor, and so measure it."""
    constrained = np.concatenate([m.normals["parameter"], m.poissons["parameter"]])
    absorbing, nominal = np.zeros(m.n_bins, bool), yields(base)[0]
    total = np.bincount(m.cells["bin"], nominal)
    for j in np.setdiff1d(m.terms["parameter"], constrained):
        scaled = np.bincount(m.cells["bin"], yields(base + (np.arange(len(base)) == j))[0] - nominal)
        absorbing |= (scaled > 0.5 * scaled.sum()) & (scaled > 0.5 * total)
    return absorbing


def _optima(factor: Floats) -> tuple[Floats, Floats]:
    """For each κ, pull and a: the best α among those with F > 0, and ln F there."""
    log_factor = np.log(np.where(factor > 0, factor, 1))
    gain = np.where(factor > 0, _KAPPAS[:, None, None] * log_factor, -np.inf).astype(np.float32)
    constraint = 0.5 * np.subtract.outer(_GRID, _GRID).astype(np.float32) ** 2
    best = (constraint - gain[:, :, None, :]).argmin(axis=-1)
    best = best.transpose(1, 2, 0)
    at_best = log_factor[np.arange(len(factor))[:, None, None], best].astype(np.float32)
    return _GRID[best].reshape(-1, len(_KAPPAS)), at_best.reshape(-1, len(_KAPPAS))


def lever_starts(
    lever: Lever, theta: Floats, nll: Floats, rates: Floats, data: Floats
) -> list[tuple[Indices, Floats]]:
    """Rows, and starts for them that give the lever a yield that matters in its bin."""
    aux = data[:, lever.data].T
    place = np.clip((aux - _GRID[0]) / (_GRID[1] - _GRID[0]) + 0.5, 0, len(_GRID) - 1).astype(np.intp)
    place += len(_GRID) * np.arange(len(aux))[:, None]
    log_yield = lever.log_factor.take(place, axis=0).sum(axis=0) + lever.log_nominal
    rate = np.maximum(rates[:, lever.bin], 1e-3)
    budget = 0.5 * ((theta[:, lever.pulls].T - aux) ** 2).sum(axis=0) + _DEAREST + 0.7 * nll
    starts = []
    for share in lever.shares:
        target = np.log(share * rate if share else np.minimum(np.sqrt(rate), 0.5 * rate))
        kappa = np.abs(log_yield - target[:, None]).argmin(axis=1)
        alpha = lever.alpha.take(place * len(_KAPPAS) + kappa)
        reachable = log_yield[:, -1] > target - 1.5
        rows = np.flatnonzero((0.5 * ((alpha - aux) ** 2).sum(axis=0) < budget) & reachable)
        start = theta[rows]
        start[:, lever.pulls] = alpha.T[rows]
        starts.append((rows, start))
    return starts
