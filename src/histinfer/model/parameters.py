"""The parameters of a specification in pyhf's order, with their constraints, starts and bounds."""

from dataclasses import dataclass
from itertools import pairwise
from math import hypot, inf, nan
from typing import Self

import numpy as np

from histinfer.engine.arrays import NORMAL, POISSON, Indices, Table, ranges, table_of
from histinfer.engine.likelihood import Box
from histinfer.model.modifiers import HISTOSYS, KINDS, NORMSYS, SHAPEFACTOR, SHAPESYS, STATERROR, Modifiers
from histinfer.model.records import Setting

CUSTOM = len(KINDS)  # the kind of a parameter that belongs to a custom pyhf modifier
# A normal constraint has a sigma and a Poisson one a factor. What a parameter lacks is NaN.
PARAMETER = np.dtype(
    [
        *((name, float) for name in ["init", "lower", "upper", "auxdata", "sigma", "factor"]),
        ("fixed", bool),
        ("kind", "u1"),
    ],
    align=True,
)
_PULL = (0, -5, 5, 0, 1, nan, False)
_FACTOR = (1, 0, 10, nan, nan, nan, False)
_GAMMA = (1, 1e-10, 10, 1, nan, nan, False)
_BY_KIND = {"histosys": _PULL, "normsys": _PULL, "shapesys": _GAMMA, "staterror": _GAMMA}
_DEFAULTS = np.array(
    [(*_BY_KIND.get(kind, _FACTOR), code) for code, kind in enumerate([*KINDS, "custom"])], PARAMETER
)


@dataclass(frozen=True)
class Parameters:
    """A row for each parameter. A name stands for one, or for one in each bin."""

    places: dict[str, slice]
    table: Table

    def __getitem__(self, name: str) -> Table:
        return self.table[self.places[name]]

    @classmethod
    def of(cls, m: Modifiers, settings: list[Setting]) -> Self:
        """By type, then by the first sample to have them, then by name; a staterror goes by name alone."""
        ranks = np.full(len(m.names), len(KINDS) * len(m.samples))
        np.minimum.at(ranks, m.name, m.kind * np.intp(len(m.samples)) + m.sample * (m.kind != STATERROR))
        order = np.array(sorted(range(len(m.names)), key=m.names.__getitem__), np.intp)
        order = order[np.argsort(ranks[order], kind="stable")]
        stops = np.cumsum(m.size[order]).tolist()
        places = dict(
            zip(map(m.names.__getitem__, order.tolist()), map(slice, [0, *stops], stops), strict=True)
        )
        parameters = cls(places, _DEFAULTS.take(np.repeat(ranks[order] // len(m.samples), m.size[order])))
        _constrain_bins(parameters.table, m, parameters.of_rows(m))
        for setting in settings:
            _apply(parameters[setting.name], setting)
        parameters.hold_exact()
        parameters.widen()
        return parameters

    def of_rows(self, m: Modifiers) -> Indices:
        """The parameter of each modifier; the first, if it has one for each bin."""
        first: Indices = np.array([self.places[name].start for name in m.names], np.intp)[m.name]
        return first + m.offset

    def hold_exact(self) -> None:
        """A constraint of zero width makes its parameter a constant."""
        exact = self.table["sigma"] == 0
        self.table["init"][exact], self.table["fixed"][exact] = self.table["auxdata"][exact], True

    def widen(self) -> None:
        """pyhf's default bounds are a numerical convenience even where a tool wrote them out."""
        kind, lower, upper = (self.table[name] for name in ("kind", "lower", "upper"))
        floor, ceiling = _DEFAULTS["lower"][kind], _DEFAULTS["upper"][kind]
        default = (upper == ceiling) & ((lower == floor) | ((lower == 0) & (floor > 0))) & (kind != CUSTOM)
        lower[default], upper[default] = np.where(floor < 0, -inf, floor)[default], inf

    def names(self) -> list[str]:
        """One for each parameter, as in pyhf: `name`, or `name[bin]`."""
        names, kinds = [], self.table["kind"].tolist()
        for name, place in self.places.items():
            size = place.stop - place.start
            per_bin = size != 1 or SHAPEFACTOR <= kinds[place.start] < CUSTOM
            names += [f"{name}[{i}]" for i in range(size)] if per_bin else [name]
        return names

    def box(self) -> Box:
        init, lower, upper = (self.table[name].copy() for name in ("init", "lower", "upper"))
        return Box(init, lower, upper, ~self.table["fixed"] & (lower < upper))

    def pulls(self) -> Indices:
        kind = self.table["kind"]
        return np.flatnonzero((kind == HISTOSYS) | (kind == NORMSYS)).astype(np.uint32)

    def constrained(self) -> Indices:
        """The parameter of each auxiliary datum."""
        return np.flatnonzero(~np.isnan(self.table["auxdata"]))

    def constraints(self, n_bins: int) -> tuple[Table, Table]:
        """The normal terms and the Poisson ones."""
        parameter = self.constrained()
        datum, sigma, factor = (
            n_bins + np.arange(len(parameter)),
            self.table["sigma"][parameter],
            self.table["factor"][parameter],
        )
        normal = np.isnan(factor)
        weights = [value**-2 if value else 0.0 for value in sigma[normal].tolist()]
        return (
            table_of(NORMAL, weight=weights, parameter=parameter[normal], datum=datum[normal]),
            table_of(POISSON, factor=factor[~normal], parameter=parameter[~normal], datum=datum[~normal]),
        )


def _constrain_bins(table: Table, m: Modifiers, parameter_of: Indices) -> None:
    """A shapesys has τ = (yield/δ)², and a staterror σ = √Σδ² / |Σ yield| over its samples.

    A bin without yield or uncertainty is fixed, and keeps its term with τ or σ = 1. The arithmetic is Python's,
    since the last digits of NumPy's vary by processor, and stored toys are found by these numbers.
    """
    rows, sizes, errors = m.errors
    parameters, nominal = (
        ranges(parameter_of[rows], sizes),
        m.nominal[ranges(m.first_cell[m.sample[rows]], sizes)],
    )
    shapesys = np.repeat(m.kind[rows] == SHAPESYS, sizes)
    sound = shapesys & (nominal > 0) & (errors > 0)
    table["fixed"][parameters], table["factor"][parameters[shapesys]] = ~sound, 1
    table["auxdata"][parameters[sound]] = table["factor"][parameters[sound]] = [
        value**2 / error**2
        for value, error in zip(nominal[sound].tolist(), errors[sound].tolist(), strict=True)
    ]

    order = np.flatnonzero(~shapesys)
    order = order[np.argsort(parameters[order], kind="stable")]
    starts = np.flatnonzero(np.diff(parameters[order], prepend=-1))
    yields, deltas = nominal[order].tolist(), errors[order].tolist()
    sums = [(abs(sum(yields[a:b])), hypot(*deltas[a:b])) for a, b in pairwise([*starts.tolist(), len(order)])]
    staterror = parameters[order[starts]]
    table["fixed"][staterror] = [not (total and error) for total, error in sums]
    table["sigma"][staterror] = [error / total if total and error else 1.0 for total, error in sums]


def _apply(rows: Table, setting: Setting) -> None:
    for column, values in (
        ("init", setting.inits),
        ("auxdata", setting.auxdata),
        ("sigma", setting.sigmas),
        ("factor", setting.factors),
        ("fixed", setting.fixed),
    ):
        if values is not None:
            rows[column] = values
    if setting.bounds:
        rows["lower"], rows["upper"] = zip(*setting.bounds, strict=True)
