"""Histograms as a workspace needs them: flat, without underflow and overflow."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from histinfer.errors import InputError

Array = NDArray[np.float64]


class Histogram(NamedTuple):
    values: Array  # the first axis runs fastest, as in ROOT
    variances: Array  # the sum of squared weights, or |values| where none was kept
    edges: tuple[tuple[float, ...], ...]  # of each axis

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) - 1 for axis in self.edges)


def from_uhi(histogram: Any) -> Histogram:
    """Convert an object that follows the UHI plotting protocol: hist, boost-histogram, uproot."""
    if histogram.kind != "COUNT":
        raise InputError("a profile holds means, not counts. Give a histogram.")
    values = np.asarray(histogram.values(), dtype=float).ravel(order="F")
    stated = histogram.variances()
    # None means that it was filled with weights whose squares were not kept.
    variances = (
        np.full_like(values, np.nan) if stated is None else np.abs(stated, dtype=float).ravel(order="F")
    )
    return Histogram(values, variances, tuple(_uhi_edges(axis) for axis in histogram.axes))


def _uhi_edges(axis: Any) -> tuple[float, ...]:
    if axis.traits.discrete:
        return tuple(map(float, range(len(axis) + 1)))
    return (*(float(axis[i][0]) for i in range(len(axis))), float(axis[len(axis) - 1][1]))


def require_binning(histogram: Histogram, first: Histogram, first_name: str, *, edges: bool = True) -> None:
    """Refuse a histogram that is not binned like `first`, the channel's first sample."""
    if histogram.edges == first.edges:
        return
    if histogram.shape != first.shape:
        ours, theirs = ("×".join(map(str, h.shape)) for h in (histogram, first))
        fault = f"{ours} bins, but sample {first_name!r} has {theirs}"
    elif edges and (pair := _first_other_edge(histogram, first)):
        fault = f"a bin edge at {pair[0]:g}, where sample {first_name!r} has it at {pair[1]:g}"
    else:
        return
    raise InputError(f"the histogram has {fault}. Use one binning throughout the channel.")


def _first_other_edge(one: Histogram, other: Histogram) -> tuple[float, float] | None:
    for ours, theirs in zip(one.edges, other.edges, strict=True):
        # The tolerance is that of edges that went through single precision.
        differs = np.flatnonzero(~np.isclose(ours, theirs, rtol=1e-6, atol=1e-6 * np.diff(theirs).min()))
        if differs.size:
            return ours[differs[0]], theirs[differs[0]]
    return None
