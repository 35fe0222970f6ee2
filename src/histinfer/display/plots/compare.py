"""The methods side by side."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from histinfer.display.answers import answer, label, level, seen
from histinfer.display.plots.style import GREEN, YELLOW, Plot, dot, ink, legend, name_ticks, text
from histinfer.display.table import Band, Measured
from histinfer.results.base import Result
from histinfer.results.compare import CompareResult


def plots(result: CompareResult) -> dict[str, Plot]:
    found = {}
    if limits := result.limits:
        draw = partial(_side_by_side, limits, f"{level(limits[0]).split()[0]} upper limit on {result.poi}")
        found["limits"] = Plot("The limit by each method.", draw, main=True)
    if significances := result.significances:
        name = f"Z (expected for {result.poi} = {significances[0].test_poi:g})"
        found["significances"] = Plot(
            "The significance by each method.", partial(_side_by_side, significances, name)
        )
    return found


def _side_by_side(results: Sequence[Result], axis: str, ax: Axes) -> None:
    numbers = [list(answer(one)[1].values()) for one in results]
    observed = [cells[0] for cells in numbers if isinstance(cells[0], Measured)]
    bands = {row: cell for row, cells in enumerate(numbers) for cell in cells if isinstance(cell, Band)}
    edges = np.array([[edge.value for edge in band.edges] for band in bands.values()]).reshape(-1, 5)
    values, errors = np.array([[one.value, one.error or 0] for one in observed]).T
    finite = [x for x in (0, *edges.flat, *(values - errors), *(values + errors)) if np.isfinite(x)]
    margin = 0.06 * (max(finite) - min(finite) or 1)
    # Z is −∞ where p0 is 1. That is drawn at the edge.
    left = min(finite) - margin * (min(finite) < 0 or not np.isfinite([*values, *edges.flat]).all())
    right = max(finite) + margin
    rows, edges = np.array(list(bands)), np.clip(edges, left, right).T
    if bands:
        for n, colour in ((2, YELLOW), (1, GREEN)):
            name = rf"expected $\pm{n}\sigma$"
            ax.barh(
                rows, edges[2 + n] - edges[2 - n], 0.6, edges[2 - n], color=colour, linewidth=0, label=name
            )
        ax.vlines(edges[2], rows - 0.3, rows + 0.3, color=ink(), linestyle="--", label="expected")
    ax.errorbar(
        values,
        range(len(results)),
        xerr=errors,
        fmt="o",
        markersize=1.5 * dot(),
        color=ink(),
        label=seen(results[0]),
    )
    if len(beyond := np.flatnonzero(values == -np.inf)):
        ax.plot([left + margin / 3] * len(beyond), beyond, "<", color=ink(), label="$p_0 = 1$")
    name_ticks(ax.yaxis, range(len(results)), [label(one) for one in results])
    ax.set(xlabel=text(axis, 56), xlim=(left, right), ylim=(len(results) - 0.4, -0.6 - 0.24 * len(results)))
    legend(ax, loc="upper center", ncols=2, frameon=False)
