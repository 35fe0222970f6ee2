"""A likelihood as the methods see it: arrays in, arrays out, one row for each dataset or point."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from histinfer.engine import descent, objective
from histinfer.engine.arrays import PROBES, Arrays, Flags, Floats, Indices, Table
from histinfer.engine.levers import Lever, find_levers
from histinfer.engine.minuit import migrad
from histinfer.engine.probe import probe
from histinfer.engine.rates import TINY
from histinfer.engine.scratch import new_buffer
from histinfer.engine.step import Settings


class Box(NamedTuple):
    """Where the parameters start, and where they may go."""

    init: Floats
    lower: Floats
    upper: Floats
    free: Flags


@dataclass
class Fits:
    """A minimum for each of a number of datasets."""

    theta: Floats  # (fits, parameters)
    nll: Floats  # −ln L, less its value for a model that fits every datum perfectly
    slope: Floats  # ∂nll/∂μ
    failed: Flags

    def __len__(self) -> int:
        return len(self.nll)

    def __getitem__(self, rows: Any) -> "Fits":
        return Fits(**{name: values[rows] for name, values in vars(self).items()})

    def __setitem__(self, rows: Any, other: "Fits") -> None:
        for name, values in vars(self).items():
            values[rows] = getattr(other, name)


def _rows(values: Floats) -> Floats:
    """One array type for the kernels, so that each is compiled once."""
    return np.require(np.atleast_2d(values), np.float64, ["C", "W"])


def _failed(distance: Floats, tolerance: float) -> Flags:
    """Rounding or a kink may stop a fit just short of its tolerance. That is no failure."""
    return ~(distance < max(10 * tolerance, 1e-5))


def _frozen(arrays: Arrays) -> Arrays:
    for value in arrays:
        if isinstance(value, np.ndarray):
            value.setflags(write=False)
    return arrays


class Likelihood:
    """The compiled HistFactory likelihood. Data are the counts and then the auxiliary data."""

    def __init__(self, arrays: Arrays, box: Box, poi: int) -> None:
        self.arrays = _frozen(arrays)
        self.box, self.poi = box, poi
        self.n_bins, self.n_data = arrays.n_bins, arrays.n_data
        self.normals: Table = arrays.normals
        self.poissons: Table = arrays.poissons
        self.pulls: Indices = arrays.pulls
        self._shared: dict[str, list[Lever]] = {}  # found on first use, for all boxes

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, arrays=_frozen(state["arrays"]))

    def within(self, box: Box) -> Self:
        """The same likelihood with other starts, bounds or fixed parameters."""
        other = copy.copy(self)
        other.box = box
        return other

    def measuring(self, bins: Flags) -> Self:
        """The likelihood of these bins and the constraints alone. The other counts must be given as 0.

        The other rates still may not be negative, which is what truncates a prior.
        """
        other = copy.copy(self)
        other.arrays = _frozen(self.arrays._replace(exposure=bins.astype(float)))
        return other

    def conditional(self) -> Self:
        """With the strength held at its start."""
        return self.within(self.box._replace(free=self.nuisances))

    def floored(self, floor: float) -> Self:
        """With the strength free from `floor` upwards."""
        lower, upper, free = self.box.lower.copy(), self.box.upper.copy(), self.box.free.copy()
        lower[self.poi], upper[self.poi], free[self.poi] = floor, np.inf, True
        return self.within(Box(self.box.init, lower, upper, free))

    def at(self, theta: Floats, mu: float | Floats) -> Floats:
        """A copy of `theta` with another strength."""
        theta = np.array(theta)
        theta[..., self.poi] = mu
        return theta

    @property
    def nuisances(self) -> Flags:
        """The free parameters, apart from the strength."""
        free = self.box.free.copy()
        free[self.poi] = False
        return free

    def landmarks(self) -> Floats:
        """Points with every free factor at 1 and every free pull at −1, 0 and 1: what is 0 at all of them stays 0."""
        free = self.box.free
        points = np.tile(np.where(free, 1.0, self.box.init), (3, 1))
        points[:, self.pulls[free[self.pulls]]] = [[-1], [0], [1]]
        return points

    @property
    def counted(self) -> Flags:
        """The data that are Poisson counts."""
        counted = np.ones(self.n_data, bool)
        counted[self.normals["datum"]] = False
        return counted

    @property
    def levers(self) -> list[Lever]:
        if "levers" not in self._shared:
            self._shared["levers"] = find_levers(self.arrays, self.yields)
        return self._shared["levers"]

    @property
    def work(self) -> int:
        """About the number of operations in one step of a fit."""
        m = self.arrays
        return len(m.histosys) + len(m.term_slots) + m.n_slots * (1 + len(m.envelope) // 16) + 10 * m.n_data

    def fingerprint(self) -> list[bytes]:
        """Bytes that differ between any two different likelihoods.

        Stored toys are found by them. So they hold nothing that depends on the processor or on the solver's
        layout, and a change here needs a migration of the stores.
        """
        m = self.arrays
        tables = (
            (m.groups, "linear term_stop cell_stop"),
            (m.cells, "bin nominal histosys_stop gamma_stop"),
            (m.terms, "parameter hi lo"),
            (m.histosys, "parameter odd even"),
            (m.gammas, "parameter"),
            (m.normals, "parameter datum weight"),
            (m.poissons, "parameter datum factor"),
        )
        columns = [table[name] for table, names in tables for name in names.split()]
        rules = [m.histosys_code, m.normsys_edge, m.cell_floor, m.rate_floor, self.poi]
        return [np.asarray(part, "<f8").tobytes() for part in (*columns, rules, m.exposure, *self.box)]

    def pattern(self) -> tuple[Indices, Indices]:
        """The pairs of a bin and a parameter that can move it."""
        columns = np.sort(self.arrays.columns, order="parameter")
        sizes = columns["entry_stop"] - columns["entry"]
        return self.arrays.entries["bin"].astype(np.intp), np.repeat(np.arange(len(columns)), sizes)

    def _evaluate(self, theta: Floats, data: Floats | None, want: str = "") -> tuple[Floats, Floats]:
        theta, data = _rows(theta), _rows(np.zeros(self.n_data) if data is None else data)
        size = max(len(theta), len(data)) if len(theta) and len(data) else 0
        widths = {"rate": self.n_bins, "cell": len(self.arrays.cells), "gradient": len(self.box.init)}
        values = np.empty((size, 1))
        outputs = {name: np.empty((size if name == want else 0, width)) for name, width in widths.items()}
        objective.evaluate(self.arrays, new_buffer(self.arrays), theta, data, values, *outputs.values())
        return values[:, 0], outputs.get(want, values)

    def nll(self, theta: Floats, data: Floats) -> Floats:
        """As `Fits.nll`; infinite where a rate is negative. Either argument may be a single row."""
        return self._evaluate(theta, data)[0]

    def nll_and_gradient(self, theta: Floats, data: Floats) -> tuple[Floats, Floats]:
        return self._evaluate(theta, data, "gradient")

    def rates(self, theta: Floats) -> Floats:
        """The expected counts, (points, bins)."""
        rates = self._evaluate(theta, None, "rate")[1]
        return np.where(np.abs(rates) < 1e12 * TINY, 0.0, rates)

    def yields(self, theta: Floats) -> Floats:
        """The expected count of each cell, (points, cells)."""
        cells = self._evaluate(theta, None, "cell")[1]
        return np.where(np.abs(cells) < 1e12 * TINY, 0.0, cells)

    def expected(self, theta: Floats) -> Floats:
        """The mean of every datum, which is also the Asimov dataset: (points, data)."""
        theta = np.atleast_2d(theta)
        means = np.empty((len(theta), self.n_data))
        means[:, : self.n_bins] = np.maximum(self.rates(theta), 0)
        means[:, self.normals["datum"]] = theta[:, self.normals["parameter"]]
        means[:, self.poissons["datum"]] = theta[:, self.poissons["parameter"]] * self.poissons["factor"]
        return means

    def descend(
        self,
        data: Floats,
        rows: Indices,
        starts: Floats,
        tolerance: float,
        patience: int,
        rivals: Floats | None = None,
    ) -> Fits:
        """From each start, go down to the nearest minimum for `data[rows[i]]`. Fixed parameters keep their start.

        A fit that will clearly end above its nll in `rivals` may stop early, and is then not judged.
        """
        init, lower, upper, free = self.box
        theta = np.array(starts, float, order="C")
        outcomes = np.empty((len(theta), 4))
        if len(theta):
            settings = Settings(
                lower, upper, free, np.clip(init, lower, upper), self.poi, tolerance, patience
            )
            ceilings = np.full(len(theta), np.inf) if rivals is None else rivals
            batch = descent.Batch(_rows(data), rows.astype(np.intp), theta, ceilings, outcomes)
            descent.descend(self.arrays, new_buffer(self.arrays), settings, batch)
        nll, distance, slope = (outcomes[:, k] for k in (descent.NLL, descent.DISTANCE, descent.SLOPE))
        failed = _failed(distance, tolerance)
        if rivals is None and len(near := np.flatnonzero(failed & (distance < 0.5))):
            failed[near] = distance[near] > self._graininess(theta[near], data[rows[near]])
        return Fits(theta, nll, slope, failed)

    def _graininess(self, theta: Floats, data: Floats) -> Floats:
        """How much nll changes with the last digits of θ. No fit can get closer to its minimum than that.

        It matters where one normsys polynomial crosses 0 while the sample's other factors are huge.
        """
        slopes = self.nll_and_gradient(theta, data)[1]
        return np.asarray(16 * np.abs(slopes * np.spacing(theta))[:, self.box.free].sum(axis=1))

    def minuit(self, data: Floats, rows: Indices, starts: Floats, tolerance: float) -> Fits:
        """As `descend`, by iminuit."""
        theta, nll, distance = starts.copy(), np.empty(len(rows)), np.empty(len(rows))
        limits = np.column_stack([self.box.lower, self.box.upper])
        for i, row in enumerate(rows):
            theta[i], nll[i], distance[i] = migrad(
                *self._callables(data[row]), starts[i], limits, self.box.free, tolerance
            )
        return Fits(
            theta, nll, self.nll_and_gradient(theta, data[rows])[1][:, self.poi], _failed(distance, tolerance)
        )

    def _callables(self, data: Floats) -> tuple[Callable[[Floats], float], Callable[[Floats], Floats] | None]:
        return (lambda theta: float(self.nll(theta, data)[0])), (
            lambda theta: self.nll_and_gradient(theta, data)[1][0]
        )

    def probe(self, theta: Floats, data: Floats) -> tuple[Floats, Floats]:
        """For each fit and each of `pulls`: the most that a restart can gain, and where to put the pull."""
        drops, targets = np.empty((2, len(theta), len(self.pulls)))
        buffer = new_buffer(self.arrays, len(PROBES) * len(self.box.init))
        probe(self.arrays, buffer, _rows(theta), _rows(data), drops, targets)
        return drops, targets
