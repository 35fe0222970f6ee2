"""Restarts for samples that several pulls together can inflate, or turn negative.

Published models hold samples of a fraction of an event whose factors multiply up to hundreds. Such a
sample is a lever: a fit may use it to explain a bin, or leave it alone, and the two are separate minima
that no single pull connects. Its yield is nominal · B · Π F(α), with B = 1 + Σ δ(α) from its histosys.

The cheapest way to move it is separable: for some κ, each normsys minimises ½ (α − a)² − κ ln|F(α)|, and
for some λ each histosys minimises ½ (α − a)² − λ δ(α). Tables of these optima give each dataset its own
start at the cost of a look-up.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from histinfer.engine.arrays import PROBES, Arrays, Flags, Floats, Indices

_GRID = np.linspace(-4, 4, 41)  # for both α and its auxiliary datum a
_KAPPAS = np.array(
    [-1, -0.5, -0.25, -0.12, -0.06, 0, 0.04, 0.08, 0.12, 0.17, 0.24, 0.33, 0.45, 0.6, 0.85, 1.2, 1.7]
)
_LAMBDAS = np.array([-3, -2.2, -1.6, -1.2, -0.9, -0.7, -0.55, -0.4, -0.2, 0, 0.2, 0.4, 0.8])
_WILD = 1.5  # a lever's ln(yield) can rise by at least this much within 1σ
_VERY_WILD = 5.0
_MOST = 6  # samples
_DEAREST = 2.5  # what a start may add to the constraint terms, beyond most of what the fit could gain


class Optima(NamedTuple):
    """For each pull, auxiliary datum a and weight w: the α that minimises ½ (α − a)² − w g(α), and g there."""

    alpha: Floats  # (pull × a, w)
    effect: Floats

    @classmethod
    def of(cls, effect: Floats, weights: Floats) -> "Optima":
        """`effect` is g as (pull, α), and NaN where the pull may not go."""
        gain = np.where(np.isnan(effect), -np.inf, weights[:, None, None] * effect).astype(np.float32)
        constraint = 0.5 * np.subtract.outer(_GRID, _GRID).astype(np.float32) ** 2
        best = (constraint - gain[:, :, None, :]).argmin(axis=-1).transpose(1, 2, 0)
        at_best = effect[np.arange(len(effect))[:, None, None], best].astype(np.float32)
        return cls(_GRID[best].reshape(-1, len(weights)), at_best.reshape(-1, len(weights)))


def _rows(aux: Floats) -> Indices:
    """Of the tables of `Optima`, for auxiliary data as (pull, dataset)."""
    place = np.maximum((aux - _GRID[0]) / (_GRID[1] - _GRID[0]) + 0.5, 0).astype(np.intp)
    return np.asarray(np.minimum(place, len(_GRID) - 1) + len(_GRID) * np.arange(len(aux))[:, None])


class Lever(NamedTuple):
    bin: int
    log_nominal: float
    pulls: Indices  # of the normsys, then of the histosys
    data: Indices  # the pulls' auxiliary data
    factors: Optima  # g = ln|F|
    shifts: Optima  # g = δ
    shares: tuple[float, ...]  # of the bin's rate, to start from; 0 stands for one standard deviation
    rare_shares: tuple[float, ...]  # those that seldom pay, for observed and Asimov data
    side: int = 1  # the sign of B
    valleys: int = 1  # the pulls that each lead into it; this enters the chunk size, and so the store's keys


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
        if np.count_nonzero(strong) < 2:  # `probe` deals with a single one
            continue
        pulls, factor, b = moving[strong], factor[strong], int(m.cells["bin"][cell])
        scaling = np.isin(pulls, m.terms["parameter"][m.groups["term"][g] : m.groups["linear"][g]])
        pulls = np.concatenate([pulls[scaling], pulls[~scaling]])
        # Where a free normalisation makes up for it, a lever can replace the whole bin, or cancel it.
        up = (0.6,) if absorbing[b] else (0, 0.6) if wildness[g] > _VERY_WILD else (0,)
        optima = _factors(factor[scaling]), Optima.of(factor[~scaling] - 1, _LAMBDAS)
        levers.append(
            Lever(b, np.log(nominal[cell]), pulls, datum[pulls], *optima, up, (1.0,) if absorbing[b] else ())
        )
        levers += _negative(levers[-1], factor, scaling, bool(absorbing[b]))
    return levers


def _factors(factor: Floats) -> Optima:
    return Optima.of(np.log(np.where(factor > 0, factor, np.nan)), _KAPPAS)


def _negative(lever: Lever, factor: Floats, scaling: Flags, absorbing: bool) -> Iterator[Lever]:
    """The same sample, turned negative through B or through the polynomial of one normsys."""
    depth = factor[:, np.abs(_GRID) <= 2].min(axis=1)
    deepest = [i for i in np.argsort(depth)[:2] if depth[i] < 0]
    if valleys := int(np.count_nonzero(~scaling[deepest])):
        yield lever._replace(
            shares=(1.0 if absorbing else 0.5,),
            rare_shares=() if absorbing else (0,),
            side=-1,
            valleys=valleys,
        )
    for i in (i for i in deepest if scaling[i]):
        factors = Optima(lever.factors.alpha.copy(), lever.factors.effect.copy())
        rows = len(_GRID) * np.count_nonzero(scaling[:i]) + np.arange(len(_GRID))
        factors.alpha[rows], factors.effect[rows] = _factors(-factor[i : i + 1])
        yield lever._replace(factors=factors, shares=(1.0 if absorbing else 0,), rare_shares=())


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


def _shifted(lever: Lever, aux: Floats, kappa: float) -> tuple[Floats, Floats]:
    """The histosys pulls that give B its sign and minimise Σ ½ (α − a)² − κ ln|B|, and ln|B|."""
    if not len(aux):
        return aux, np.zeros(aux.shape[1])
    rows = _rows(aux)
    alpha, shifts = (table.take(rows, axis=0) for table in lever.shifts)
    log_size = np.log(np.maximum(lever.side * (1 + shifts.sum(axis=0)), 1e-30))
    price = 0.5 * ((alpha - aux[:, :, None]) ** 2).sum(axis=0) - kappa * log_size
    datasets, best = np.arange(len(price)), price.argmin(axis=1)
    return alpha[:, datasets, best], log_size[datasets, best]


def lever_starts(
    lever: Lever, theta: Floats, nll: Floats, rates: Floats, data: Floats, thorough: bool
) -> Iterator[tuple[Indices, Floats]]:
    """Rows, and starts for them that give the lever a yield that matters in its bin."""
    aux, n_factors = data[:, lever.data].T, len(lever.factors.alpha) // len(_GRID)
    place, rate = _rows(aux[:n_factors]), np.maximum(rates[:, lever.bin], 1e-3)
    log_product = lever.factors.effect.take(place, axis=0).sum(axis=0) + lever.log_nominal
    budget = 0.5 * ((theta[:, lever.pulls].T - aux) ** 2).sum(axis=0) + _DEAREST + 0.7 * nll
    for share in lever.shares + lever.rare_shares if thorough else lever.shares:
        shifted, log_size = _shifted(lever, aux[n_factors:], 1.0 if share else 0.3)
        target = np.log(share * rate if share else np.minimum(np.sqrt(rate), 0.5 * rate)) - log_size
        kappa = np.abs(log_product - target[:, None]).argmin(axis=1)
        alpha = np.vstack([lever.factors.alpha.take(place * len(_KAPPAS) + kappa), shifted])
        affordable = 0.5 * ((alpha - aux) ** 2).sum(axis=0) < budget
        rows = np.flatnonzero(affordable & (log_product[:, -1] > target - 1.5))
        start = theta[rows]
        start[:, lever.pulls] = alpha.T[rows]
        yield rows, start
