"""The plots of a fit."""

from functools import partial
from itertools import pairwise
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from histinfer.display.fit_tables import by_interest
from histinfer.display.plots.style import (
    GREEN,
    SMALL,
    YELLOW,
    Plot,
    dot,
    ink,
    legend,
    longest_label,
    name_ticks,
    text,
)
from histinfer.engine.arrays import Floats
from histinfer.results.fit import Correlation, FitResult, LikelihoodScan, Prediction

_MOST_PULLS, _MOST_CORRELATED, _MOST_CHANNELS = 25, 20, 60


def plots(result: FitResult) -> dict[str, Plot]:
    channels = result.yields.values()
    longest = longest_label(result.yields) if len(channels) > 1 else 0
    size = {"height": 26 + 0.5 * longest, "width": 22 + 1.15 * _slots(result)}
    data = "Asimov data" if result.blind else "Data"
    draw = partial(_yields, result, [channel.after for channel in channels], "after the fit")
    found = {"yields": Plot(f"{data} over the fitted model.", draw, size["height"], size["width"], main=True)}
    if before := [channel.before for channel in channels if channel.before]:
        draw = partial(_yields, result, before, "before the fit")
        found["prefit"] = Plot(
            f"{data} over the model at its initial values.", draw, size["height"], size["width"]
        )
    if names := by_interest(result)[:_MOST_PULLS]:
        some = f": the {len(names)} largest of {len(result.pulls)}" if len(names) < len(result.pulls) else ""
        draw_pulls = partial(_pulls, result, names)
        found["pulls"] = Plot(
            f"Pulls and constraints{some}.",
            draw_pulls,
            5 + 1.25 * len(names),
            24 + 0.5 * longest_label(names),
            main=True,
        )
    if result.correlation and len(result.correlation.names) > 1:
        draw_matrix = partial(_correlation, result.correlation, result.poi)
        side = 24 + 0.5 * longest_label(result.correlation.names)
        found["correlation"] = Plot("The strongest correlations.", draw_matrix, side, side + 7)
    if result.scan:
        found["likelihood"] = Plot(
            "The profile likelihood of the strength.", partial(_scan, result, result.scan)
        )
    return found


def _slots(result: FitResult) -> float:
    """The names that must fit along the axis for the two closest channels to have theirs."""
    sizes = [len(channel.observed) for channel in result.yields.values()]
    closest = min((a + b for a, b in pairwise(sizes)), default=2 * sum(sizes)) / 2
    return min(max(sum(sizes) / closest, 22), _MOST_CHANNELS)


def _across(predictions: list[Prediction], sample: str) -> Floats:
    """The sample in the bins of all channels."""
    return np.concatenate(
        [
            one.samples[sample].bins if sample in one.samples else np.zeros(len(one.total.bins))
            for one in predictions
        ]
    )


def _stack(result: FitResult, predictions: list[Prediction]) -> dict[str, Floats]:
    """The smallest sample first, in one order before and after the fit. Those left without a colour are joined."""
    ranking = [channel.before or channel.after for channel in result.yields.values()]
    sizes = {
        name: np.abs(_across(ranking, name))
        for name in dict.fromkeys(n for one in ranking for n in one.samples)
    }
    total = np.maximum(sum(sizes.values()), 1e-9)
    order = sorted(sizes, key=lambda name: (sizes[name] / total).max(), reverse=True)
    colours = max(len(mpl.rcParams["axes.prop_cycle"]), 2)
    kept = order if len(order) <= colours else order[: colours - 1]
    stack = {name: _across(predictions, name) for name in sorted(kept, key=lambda name: sizes[name].sum())}
    others = [_across(predictions, name) for name in order[len(kept) :]]
    return ({f"{len(others)} others": np.sum(others, axis=0)} if others else {}) | stack


def _yields(result: FitResult, predictions: list[Prediction], when: str, ax: Axes) -> Axes:
    ax.set_axis_off()
    top = ax.inset_axes((0, 0.28, 1, 0.72))
    bottom = ax.inset_axes((0, 0, 1, 0.24), sharex=top)
    counts = np.concatenate([channel.observed for channel in result.yields.values()])
    total = np.concatenate([one.total.bins for one in predictions])
    errors = np.concatenate(
        [np.array(one.total.errors or [None] * len(one.total.bins), float) for one in predictions]
    )
    edges, base = np.arange(len(counts) + 1) - 0.5, np.zeros(len(counts))
    entries: list[tuple[Any, str]] = []
    for i, (name, values) in enumerate(_stack(result, predictions).items()):
        patch = top.stairs(base + values, edges, baseline=base, fill=True, color=f"C{i}", linewidth=0)
        entries.append((patch, text(name, 20)))
        base = base + values
    entries.append((top.stairs(total, edges, baseline=None, color=ink(), linewidth=0.8), "total"))
    unit = np.where(total > 1e-6, total, np.nan)
    if np.isfinite(errors).any():
        shade: dict[str, Any] = {"fill": True, "color": "0.4", "alpha": 0.35, "linewidth": 0}
        errors = np.nan_to_num(errors)
        entries.append((top.stairs(total + errors, edges, baseline=total - errors, **shade), "uncertainty"))
        relative = np.nan_to_num(errors / unit)
        bottom.stairs(1 + relative, edges, baseline=1 - relative, **shade)
    points: dict[str, Any] = {
        "fmt": "o",
        "color": ink(),
        "markersize": dot() if len(counts) < 80 else dot() / 2,
        "elinewidth": 0.8,
    }
    bars, places = _poisson_bars(counts), np.arange(len(counts))
    data = "Asimov" if result.blind else "data"
    entries.append((top.errorbar(places, counts, bars, **points), data))
    bottom.errorbar(places, counts / unit, bars / unit, **points)
    bottom.axhline(1, color=ink(), linewidth=0.8)
    bottom.set(xlim=(edges[0], edges[-1]), ylabel=f"{data} / model")
    bottom.set_ylim(max(bottom.get_ylim()[0], 0), min(bottom.get_ylim()[1], 3))
    bottom.yaxis.set_major_locator(MaxNLocator(3, prune="upper"))
    bottom.yaxis.label.set_fontsize(SMALL)
    filled = total[total > 1e-3]
    if len(filled) and filled.max() > 200 * filled.min() and filled.max() > 200:
        top.set(yscale="log", ylim=(max(0.2 * filled.min(), 0.02), 3 * max(filled.max(), counts.max())))
    top.set_ylabel("events")
    top.tick_params(labelbottom=False)
    handles, labels = zip(*reversed(entries), strict=True)
    legend(top, when, handles=handles, labels=labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    _name_channels(result, top, bottom)
    return top


def _poisson_bars(counts: Floats) -> Floats:
    """Garwood's central 68% intervals."""
    from scipy.special import gammaincinv

    lower = np.where(counts > 0, gammaincinv(np.maximum(counts, 1e-9), 0.158655), 0)
    return np.array([counts - lower, gammaincinv(counts + 1, 0.841345) - counts])


def _name_channels(result: FitResult, top: Axes, bottom: Axes) -> None:
    names = list(result.yields)
    if len(names) == 1:
        bottom.set_xlabel(f"bin of {text(names[0])}")
        bottom.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        return
    borders = np.cumsum([0, *(len(channel.observed) for channel in result.yields.values())]) - 0.5
    room = (borders[-1] - borders[0]) / _slots(result) * 0.95
    named: dict[float, str] = {}
    for name, (start, stop) in zip(names, pairwise(borders), strict=True):
        if (start + stop) / 2 >= max(named, default=-np.inf) + room:  # a name that would overlap is left out
            named[(start + stop) / 2] = name
    narrowest = np.diff(borders).min() / (borders[-1] - borders[0])
    fits = max(map(len, names)) < 36 * narrowest  # about that many letters go along the axis
    name_ticks(bottom.xaxis, list(named), list(named.values()), rotation=0 if fits else 90)
    if len(names) < borders[-1]:
        for panel in (top, bottom):
            panel.vlines(
                borders[1:-1], 0, 1, transform=panel.get_xaxis_transform(), color="0.6", linewidth=0.6
            )


def _pulls(result: FitResult, names: list[str], ax: Axes) -> None:
    pulls = np.array([result.pulls[name] for name in names])
    errors = np.array([result.constraints[name] for name in names], float)
    ax.axvspan(-2, 2, color=YELLOW, linewidth=0)
    ax.axvspan(-1, 1, color=GREEN, linewidth=0)
    ax.axvline(0, color=ink(), linewidth=0.8, linestyle="--")
    ax.errorbar(pulls, range(len(names)), xerr=errors, fmt="o", color=ink(), markersize=dot())
    name_ticks(ax.yaxis, range(len(names)), names)
    reach = max(2.5, 1.05 * np.max(np.abs(pulls) + np.nan_to_num(errors)))
    some = f"  ({len(names)} of {len(result.pulls)})" if len(names) < len(result.pulls) else ""
    ax.set(xlim=(-reach, reach), ylim=(len(names) - 0.4, -0.6))
    ax.set_xlabel(r"$(\hat\theta - \theta_0)/\sigma_0$" + some)


def _correlation(found: Correlation, poi: str, ax: Axes) -> None:
    matrix = np.array(found.matrix)
    strongest = np.abs(matrix - np.eye(len(matrix))).max(axis=1) + (np.array(found.names) == poi)
    kept = np.sort(np.argsort(-strongest, kind="stable")[:_MOST_CORRELATED])
    mesh = ax.pcolormesh(matrix[np.ix_(kept, kept)], cmap="RdBu_r", vmin=-1, vmax=1)
    names, places = [found.names[i] for i in kept], [i + 0.5 for i in range(len(kept))]
    name_ticks(ax.xaxis, places, names, rotation=90)
    name_ticks(ax.yaxis, places, names)
    ax.invert_yaxis()
    ax.figure.colorbar(mesh, ax=ax, label="correlation")


def _scan(result: FitResult, scan: LikelihoodScan, ax: Axes) -> None:
    ax.plot(scan.poi_values, scan.delta_twice_nll, color="C0")
    for sigmas in (1, 2):
        ax.axhline(sigmas**2, color="0.5", linewidth=0.8, linestyle=":")
        place = ax.get_yaxis_transform()
        ax.text(
            0.98, sigmas**2, rf"${sigmas}\sigma$", transform=place, ha="right", va="bottom", fontsize=SMALL
        )
    ax.set(xlabel=text(result.poi), ylabel=r"$-2\,\Delta\ln L$" + (" (Asimov)" if result.blind else ""))
    ax.set_ylim(min(0, *scan.delta_twice_nll), 9)
