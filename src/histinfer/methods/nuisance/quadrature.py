"""Nested Gauss–Legendre rules over groups of few nuisance parameters, for many datasets and groups at once.

Each line of nodes is centred on the peak, reaches far through θ = centre + width · a sinh(t), and ends
exactly at a bound or where a rate turns negative. Arrays are (problems, nodes, groups), where a problem is
a dataset with a strength.
"""

import copy
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.polynomial.legendre import leggauss

from histinfer.engine.arrays import Flags, Floats
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.nuisance.density import central_fits, constraint_curvature, guarded, poisson_curvature
from histinfer.methods.nuisance.groups import Groups

_REACH = 60.0  # in widths; an exponential tail needs 40 for a part in 10¹⁷
_BEND = 2.5  # a
_NEGLIGIBLE = 60.0  # in ln: a wall where the integrand is this far below its peak is not looked for
_FAINT = 14.0  # in ln: a second peak this far below the first is not looked after
_BISECTIONS = 22
_PANEL = 64  # a longer rule is made of pieces of this order


def log_sum(values: Floats, axis: int) -> Floats:
    """ln Σ exp."""
    top = np.maximum(values.max(axis=axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis))


@cache
def _legendre(order: int) -> tuple[Floats, Floats]:
    """Nodes on (0, 1) and ln of their weights, as columns."""
    pieces = -(-order // _PANEL)
    x, weights = leggauss(order // pieces)
    nodes = (np.arange(pieces)[:, None] + (x + 1) / 2).reshape(-1, 1) / pieces
    return nodes, np.log(np.tile(weights, pieces) / (2 * pieces))[:, None]


def _poisson(count: Floats, mean: Floats) -> Floats:
    """ln of the Poisson probability less its peak, as in the engine. −∞ where the mean is negative."""
    log_ratio = np.log(np.maximum(mean, 1e-40) / np.maximum(count, 1e-40))
    return np.where(mean < 0, -np.inf, count * log_ratio + (count - mean))


class Integrand:
    """The factors `groups` of exp(−nll), for each row of `data` around that row of `centres`."""

    def __init__(
        self, likelihood: Likelihood, groups: Groups, data: Floats, centres: Floats, measured: Flags
    ) -> None:
        self.likelihood, self.groups, self.data, self.centres = likelihood, groups, data, centres
        self.measured, self.counts = measured[groups.bins], data[:, None, groups.bins]
        self.dimensions = groups.parameters.shape[1]
        self.weight, self.factor = np.zeros((2, centres.shape[1]))
        self.datum = np.zeros(centres.shape[1], np.intp)
        for terms, values, name in (
            (likelihood.normals, self.weight, "weight"),
            (likelihood.poissons, self.factor, "factor"),
        ):
            values[terms["parameter"]], self.datum[terms["parameter"]] = terms[name], terms["datum"]
        self.root = self._covariance_root() if self.dimensions else np.empty(len(data))
        self._span_peaks()

    def rows(self, rows: Any) -> Self:
        """Some of the problems."""
        other = copy.copy(self)
        other.data, other.centres, other.counts = self.data[rows], self.centres[rows], self.counts[rows]
        other.root = self.root[rows]
        return other

    def _span_peaks(self) -> None:
        """Where a one-sided systematic makes a second peak, widen the rule so that it covers both."""
        likelihood, parameters = self.likelihood, self.groups.parameters
        pulls, moving = (
            np.isin(parameters, likelihood.pulls),
            np.isin(np.arange(self.centres.shape[1]), parameters),
        )
        if not pulls.any() or not self.measured.any():
            return
        measured = np.isin(np.arange(likelihood.n_bins), self.groups.bins[self.measured])
        part = likelihood.measuring(measured).within(likelihood.box._replace(free=moving))
        data, values = self.data.copy(), self.centres[:, parameters]
        data[:, : likelihood.n_bins] *= measured
        floor, spread = self.log(list(values.transpose(2, 0, 1)[:, :, None])) - _FAINT, np.zeros(values.shape)
        for signs in product((-2, 2), repeat=self.dimensions):
            starts = self.centres.copy()
            starts[:, parameters] = np.where(pulls, signs, values)
            other = central_fits(part, data, starts, 1e-3).theta[:, parameters]
            high = (self.log(list(other.transpose(2, 0, 1)[:, :, None])) > floor)[:, 0, :, None]
            apart = (pulls & (np.abs(other - values) > 0.3)).any(axis=2, keepdims=True)
            spread = np.maximum(spread, np.where(high & apart, np.abs(other - values) / 2, 0))
        widths = np.maximum(np.linalg.norm(self.root, axis=3), spread)
        wide = spread.any(axis=2)
        self.root[wide] = widths[wide][..., None] * np.eye(self.dimensions)

    def rates(self, values: Sequence[Floats]) -> Floats:
        """Of the groups' bins, with one array of values for each of their parameters."""
        theta = np.repeat(self.centres[:, None], values[0].shape[1] if values else 1, axis=1)
        for columns, value in zip(self.groups.parameters.T, values, strict=True):
            theta[:, :, columns] = value
        rates = self.likelihood.rates(theta.reshape(-1, theta.shape[2]))
        return rates.reshape(*theta.shape[:2], -1)[:, :, self.groups.bins]

    def _by_group(self, by_bin: Floats) -> Floats:
        alone = len(self.groups.starts) == len(self.groups.bins)
        return by_bin if alone else np.add.reduceat(by_bin, self.groups.starts, axis=-1)

    def _covariance_root(self) -> Floats:
        """The lower Cholesky factor of the inverse Hessian: (problems, groups, dimensions, dimensions)."""
        parameters, box, unit = self.groups.parameters, self.likelihood.box, np.eye(self.dimensions)
        steps = 1e-4 * np.eye(self.dimensions, self.dimensions + 1)
        rates = self.rates(
            [self.centres[:, None, j] + step[:, None] for j, step in zip(parameters.T, steps, strict=True)]
        )
        slopes, rates = (rates[:, :-1] - rates[:, -1:]) * 1e4 * self.measured, rates[:, -1:]
        weighted = slopes * poisson_curvature(self.counts, rates)
        hessian = self._by_group(slopes[:, None] * weighted[:, :, None]).transpose(0, 3, 1, 2)
        own = constraint_curvature(self.likelihood, self.centres, self.data)[:, parameters]
        # A free parameter gets no more width than triples the rates, in case the bins cannot tell two apart.
        loose = self._by_group((slopes / (3 * np.abs(rates) + 3)) ** 2).transpose(0, 2, 1)
        own = np.where(own > 0, own, loose + 1e-24) + (box.upper - box.lower)[parameters] ** -2
        return np.linalg.cholesky(np.linalg.inv(hessian + own[..., None] * unit))

    def log(self, values: Sequence[Floats]) -> Floats:
        rates = self.rates(values)
        by_bin = _poisson(self.counts, rates)
        total = self._by_group(
            by_bin if self.measured.all() else np.where(self.measured | (rates < 0), by_bin, 0)
        )
        for j, value in zip(self.groups.parameters.T, values, strict=True):
            datum = self.data[:, None, self.datum[j]]
            if self.weight[j].any():
                total -= 0.5 * self.weight[j] * (value - datum) ** 2
            if self.factor[j].any():
                total += _poisson(np.where(self.factor[j] > 0, datum, 0), self.factor[j] * value)
        return total

    def nodes(self, orders: Sequence[int]) -> tuple[list[Floats], Floats]:
        """The values of each parameter, and ln of weight × integrand. The last parameter varies fastest."""
        return self._nested([], [], orders)

    def _nested(
        self, values: list[Floats], pulls: list[Floats], orders: Sequence[int]
    ) -> tuple[list[Floats], Floats]:
        """The rule over the other parameters, at `values` of the first ones, `pulls` widths off centre."""
        level = len(values)
        if level == self.dimensions:
            return values, self.log(values)
        j, root = self.groups.parameters[:, level], self.root[:, None, :, level]
        centre = self.centres[:, None, j] + sum(root[..., k] * pull for k, pull in enumerate(pulls))
        centre, width = centre[:, :, None], _BEND * root[:, :, None, :, level]
        problems, lines, _, groups = centre.shape

        def along(t: Floats) -> tuple[list[Floats], Floats]:
            """At t as (problems, lines, points, groups). The logarithms get an axis for the inner nodes."""
            stretched = np.sinh(t)

            def joined(outer: list[Floats], last: Floats) -> list[Floats]:
                return [
                    *(np.repeat(a, t.shape[2], axis=1) for a in outer),
                    last.reshape(problems, -1, groups),
                ]

            inner, logs = self._nested(
                joined(values, centre + width * stretched), joined(pulls, _BEND * stretched), orders
            )
            return inner, logs.reshape(problems, lines, t.shape[2], -1, groups)

        box, far = self.likelihood.box, _REACH / _BEND
        low, high = (
            np.arcsinh(np.clip((bound[j] - centre) / width, -far, far)) for bound in (box.lower, box.upper)
        )
        x, log_weight = _legendre(orders[level])
        t = low + (high - low) * x
        inner, logs = along(t)
        if guarded(self.likelihood)[self.groups.bins].any() and (walls := _walls(t, logs.max(axis=3))):
            inside, outside, found = walls
            for _ in range(_BISECTIONS):
                middle = 0.5 * (inside + outside)
                allowed = along(middle)[1].max(axis=3) > -np.inf
                inside, outside = np.where(allowed, middle, inside), np.where(allowed, outside, middle)
            low, high = np.split(np.where(found, inside, np.concatenate([low, high], axis=2)), 2, axis=2)
            t = low + (high - low) * x
            inner, logs = along(t)
        with np.errstate(divide="ignore"):
            logs += (np.log((high - low) * width * np.cosh(t)) + log_weight)[:, :, :, None]
        return inner, logs.reshape(problems, -1, groups)


def _walls(t: Floats, logs: Floats) -> tuple[Floats, Floats, Flags] | None:
    """For both ends of each line: the last allowed node, the next, and whether a wall between matters."""
    allowed, last = logs > -np.inf, t.shape[2] - 1
    ends = np.stack([allowed.argmax(axis=2), last - allowed[:, :, ::-1].argmax(axis=2)], axis=2)
    beyond = np.clip(ends + np.array([[-1], [1]]), 0, last)
    found = (beyond != ends) & (
        np.take_along_axis(logs, ends, 2) > logs.max(axis=2, keepdims=True) - _NEGLIGIBLE
    )
    return (np.take_along_axis(t, ends, 2), np.take_along_axis(t, beyond, 2), found) if found.any() else None
