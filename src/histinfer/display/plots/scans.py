"""Results against the signal's mass, on a mass plane, or point by point where the grid is neither."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib import tri
from matplotlib.axes import Axes

from histinfer.display.answers import answer, label, level, seen, z_value
from histinfer.display.formatting import number, percent
from histinfer.display.plots import style
from histinfer.display.plots.style import SMALL, Plot, headroom, ink, legend, name_ticks, text, threshold
from histinfer.display.table import Band, Measured
from histinfer.engine.arrays import Floats
from histinfer.results.base import Result
from histinfer.results.coverage import CoverageResult
from histinfer.results.scan import LookElsewhereResult, ScanResult
from histinfer.results.verbs import ClsResult, IntervalResult, LimitResult, SignificanceResult

_MOST_NAMES = 30


@dataclass(frozen=True)
class _Places:
    """Where the points lie: `values` has one column on a line, two on a plane, and otherwise none."""

    names: list[str]
    labels: list[str]
    values: Floats

    @classmethod
    def of(cls, labels: Sequence[str], points: Sequence[Any]) -> "_Places":
        names = [point.name for point in points]
        columns = dict(zip(labels, zip(*(point.values for point in points), strict=False), strict=False))
        varying = {name: values for name, values in columns.items() if len(set(values)) > 1}
        if 0 < len(varying) < 3 and not any(
            isinstance(x, str) for values in varying.values() for x in values
        ):
            values = np.array(list(varying.values()), float).T
            rank = np.linalg.matrix_rank((values - values[0]) / np.ptp(values, axis=0))
            if len(np.unique(values, axis=0)) == len(values):
                return cls(names, list(varying)[:rank], values[:, :rank])
        return cls(names, [], np.empty((len(names), 0)))

    def along(self, ax: Axes) -> tuple[Floats, Any]:
        """Label the x axis. Returns the places from left to right, and the order of the points."""
        if len(self.labels) == 1:
            ax.set_xlabel(text(self.labels[0]))
            return np.sort(self.values[:, 0]), np.argsort(self.values[:, 0])
        named = range(0, len(self.names), -(-len(self.names) // _MOST_NAMES))
        name_ticks(ax.xaxis, named, [self.names[i] for i in named], rotation=90)
        return np.arange(len(self.names), dtype=float), slice(None)

    def plot(self, caption: str, draw: Any) -> Plot:
        crowded = len(self.labels) != 1
        return Plot(caption, draw, 26 + 0.5 * style.longest_label(self.names) if crowded else 0, 44 * crowded)


def plots(result: ScanResult) -> dict[str, Plot]:
    usable = [point for point in result.points if point.result is not None]
    results = [point.result for point in usable if point.result is not None]
    places, first = _Places.of(result.labels, usable), results[0]
    if isinstance(first, CoverageResult):
        lowest = [Measured(min(point.coverage)) for point in usable]
        return {
            "points": places.plot("The lowest coverage.", partial(_line, places, "lowest coverage", lowest))
        }
    if isinstance(first, SignificanceResult):
        return _local(result, places, [z_value(point.Z) for point in usable], [point.p0 for point in usable])
    found = {}
    if len(places.labels) == 2 and isinstance(first, LimitResult | ClsResult):
        found["contour"] = Plot("The excluded region.", partial(_contour, result, places, results))
    return found | {"points": places.plot(f"{answer(first)[0]}.", partial(_answers, result, places, results))}


def search_plots(result: LookElsewhereResult) -> dict[str, Plot]:
    usable = [point for point in result.points if point.local_p0 is not None]
    z, p0 = [z_value(point.local_Z) for point in usable], [point.local_p0 or 0.0 for point in usable]
    return _local(result, _Places.of(result.labels, usable), z, p0)


def _local(result: Result, places: _Places, z: list[Measured], p0: list[float]) -> dict[str, Plot]:
    found = {}
    if len(places.labels) == 2:
        found["map"] = Plot("The local significance on the plane.", partial(_map, result, places, z))
    return found | {"p0": places.plot("The local p0 of each point.", partial(_p0, result, places, p0))}


def _line(places: _Places, name: str, cells: Sequence[Any], ax: Axes, series: str | None = None) -> None:
    x, order = places.along(ax)
    values, errors = np.array([[cell.value, cell.error or 0] for cell in cells])[order].T
    shape = ".-" if len(places.labels) == 1 else "."
    ax.errorbar(x, values, errors if errors.any() else None, fmt=shape, color=ink(), label=series)
    ax.set_ylabel(text(name, 44))


def _numbers(results: Sequence[Result]) -> tuple[str, list[Any], Floats | None]:
    """The name of the answer, its value at each point, and the bands as (points, 5)."""
    numbers = [answer(one)[1] for one in results]
    name = next(iter(numbers[0]))
    bands = [band for cells in numbers if isinstance(band := cells.get("expected"), Band)]
    edges = np.array([[edge.value for edge in band.edges] for band in bands])
    return name, [cells[name] for cells in numbers], edges if len(bands) == len(results) else None


def _answers(result: ScanResult, places: _Places, results: list[Result], ax: Axes) -> None:
    (name, cells, edges), first = _numbers(results), results[0]
    x, order = places.along(ax)
    if edges is not None:
        style.bands(ax, x, edges[order])
    if isinstance(first, IntervalResult):
        ends = np.array([[one.lower, one.upper] for one in results if isinstance(one, IntervalResult)])
        ax.fill_between(x, *ends[order].T, color="C0", alpha=0.4, linewidth=0, label=text(level(first)))
        name = first.poi
    if isinstance(first, LimitResult):
        name = f"{level(first)} limit on {first.poi}"
        threshold(ax, 1)
        limits = [cell.value for cell in cells]
        ax.set_yscale("log" if 0 < 20 * min(limits) < max(limits) else "linear")
    _line(places, name.removeprefix(f"{seen(result)} "), cells, ax, seen(result))
    if isinstance(first, ClsResult):
        threshold(ax, 1 - first.cl)
        lowest = min(0.01, *(cell.value for cell in cells), 1 if edges is None else edges.min())
        style.probability_axis(ax, max(lowest / 2, 1e-6), 0.27)
    else:
        headroom(ax, 0.25)
    legend(ax, label(result) if result.statistic else None, loc="upper center", ncols=2)


def _p0(result: Result, places: _Places, p0: list[float], ax: Axes) -> None:
    _line(places, "local p0", [Measured(max(p, 1e-300)) for p in p0], ax, seen(result))
    style.probability_axis(ax, max(min(*p0, 0.01) / 5, 1e-300), 0.18)
    tails = {z: NormalDist().cdf(-z) for z in range(1, 8)}
    shown = {z: p for z, p in tails.items() if p > ax.get_ylim()[0] > 1e-16}
    for z, p in shown.items():
        ax.axhline(p, color="0.5", linewidth=0.8, linestyle=":")
        ax.text(1.01, p, rf"${z}\sigma$", transform=ax.get_yaxis_transform(), va="center", fontsize=SMALL)
    if isinstance(result, LookElsewhereResult):
        threshold(ax, result.global_p0, text(f"global p0 (Z = {number(z_value(result.global_Z).value, 3)})"))
    legend(ax, label(result), loc="upper center", ncols=2)


def _mesh(places: _Places, ax: Axes) -> tri.Triangulation:
    """The triangles are found with both axes scaled alike, since they may have different units."""
    ax.set(xlabel=text(places.labels[0]), ylabel=text(places.labels[1]))
    ax.use_sticky_edges = False
    x, y = places.values.T
    ax.plot(x, y, ".", color="0.5", markersize=style.dot() / 2, label="signal points")
    return tri.Triangulation(x, y, tri.Triangulation(x / np.ptp(x), y / np.ptp(y)).triangles)


def _map(result: Result, places: _Places, z: list[Measured], ax: Axes) -> None:
    colours = ax.tripcolor(_mesh(places, ax), [min(max(one.value, 0), 40) for one in z], shading="gouraud")
    colours.set_rasterized(True)
    ax.figure.colorbar(colours, ax=ax, label=f"{seen(result)} local Z")


def _margins(first: LimitResult | ClsResult, values: Floats) -> Floats:
    """Negative where the point is excluded, and close to linear in the masses: ln μ, or CLs as a Z."""
    if isinstance(first, LimitResult):
        return np.asarray(np.log(np.maximum(values, 1e-12)))
    probit = np.vectorize(NormalDist().inv_cdf)
    return np.asarray(probit(np.clip(values, 1e-300, 1 - 1e-12)) - probit(1 - first.cl))


def _contour(result: ScanResult, places: _Places, results: list[Any], ax: Axes) -> None:
    (_, cells, edges), mesh, first = _numbers(results), _mesh(places, ax), results[0]
    lines = {seen(result): ("solid", _margins(first, np.array([cell.value for cell in cells])))}
    if edges is not None:
        low, median, high = _margins(first, edges[:, 1:4]).T
        lines["expected"] = "dashed", median
        fine, low = tri.UniformTriRefiner(mesh).refine_field(
            low, tri.LinearTriInterpolator(mesh, low), subdiv=4
        )
        high = tri.UniformTriRefiner(mesh).refine_field(
            high, tri.LinearTriInterpolator(mesh, high), subdiv=4
        )[1]
        ax.tricontourf(fine, np.minimum(-low, high), levels=[0, 1e9], colors=[style.YELLOW])
        ax.fill([], [], color=style.YELLOW, label=r"expected $\pm1\sigma$")
    for name, (dashes, margin) in lines.items():
        if margin.min() < 0 < margin.max():
            ax.tricontour(mesh, margin, levels=[0], colors=[ink()], linestyles=dashes)
        ax.plot([], [], color=ink(), linestyle=dashes, label=name)
    excluded = lines[seen(result)][1] < 0
    ax.plot(*places.values[excluded].T, "x", color="tab:red", markersize=style.dot(), label="excluded")
    headroom(ax, 0.25)
    what = f"CLs, {percent(first.cl)} CL" if isinstance(first, ClsResult) else level(first)
    legend(ax, f"{label(result)}, {what}", loc="upper center", ncols=2)
