"""The plots of every result."""

import io
from collections.abc import Sequence
from dataclasses import replace

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from histinfer.display.answers import answer, label
from histinfer.display.plots import compare, fit, scans, signal
from histinfer.display.plots.style import Plot
from histinfer.errors import InputError
from histinfer.results.base import Result
from histinfer.results.compare import CompareResult
from histinfer.results.coverage import CoverageResult
from histinfer.results.fit import FitResult
from histinfer.results.scan import LookElsewhereResult, ScanResult


def plots_of(result: Result) -> dict[str, Plot]:
    """By kind."""
    match result:
        case FitResult():
            return fit.plots(result)
        case ScanResult():
            return scans.plots(result)
        case LookElsewhereResult():
            return scans.search_plots(result)
        case CoverageResult():
            return signal.coverage_plots(result)
        case CompareResult():
            return _of_comparison(result)
    return signal.plots(result)


def _of_comparison(result: CompareResult) -> dict[str, Plot]:
    found = compare.plots(result)
    for part in (result.scan, result.look_elsewhere, result.fit):
        found |= {kind: replace(plot, main=False) for kind, plot in (plots_of(part) if part else {}).items()}
    for one in (*result.limits, *result.significances):
        for kind, plot in plots_of(one).items():
            caption = f"{answer(one)[0]}, {label(one)}. {plot.caption}"
            found[f"{kind}-{label(one).replace(' ', '-')}"] = replace(plot, caption=caption, main=False)
    return found


def chosen(result: Result, kind: str | None) -> list[Plot]:
    found = plots_of(result)
    if not found:
        raise InputError(
            "This result has nothing to plot: q has a single value, or it was made with details=False."
        )
    if kind is None:
        return [plot for plot in found.values() if plot.main] or [next(iter(found.values()))]
    if kind not in found:
        raise InputError(f"This result has no plot {kind!r}. It has {', '.join(found)}.")
    return [found[kind]]


def _fill(figure: Figure, plots: Sequence[Plot]) -> Axes:
    """One plot below the other, each at least of the user's size."""
    em, (width, height) = mpl.rcParams["font.size"] / 72, mpl.rcParams["figure.figsize"]
    heights = [max(height, plot.height * em) for plot in plots]
    figure.set_size_inches(max(width, *(plot.width * em for plot in plots)), sum(heights))
    figure.set_layout_engine("constrained")
    panels = (
        figure.subfigures(len(plots), height_ratios=heights, squeeze=False)[:, 0] if plots[1:] else [figure]
    )
    drawn = []
    for plot, panel in zip(plots, panels, strict=True):
        ax = panel.add_subplot()
        drawn.append(plot.draw(ax) or ax)
    return drawn[0]


def plot(result: Result, ax: Axes | None, kind: str | None) -> Axes:
    plots = chosen(result, kind)
    if ax is not None:
        return plots[0].draw(ax) or ax
    from matplotlib import pyplot  # only a figure of pyplot's shows in a notebook or a window

    return _fill(pyplot.figure(), plots)


def image(plots: Sequence[Plot], file_format: str) -> bytes:
    figure, content = Figure(), io.BytesIO()
    _fill(figure, plots)
    figure.savefig(content, format=file_format)
    return content.getvalue()
