"""Poisson counts of a fixed mean by table look-up, which is ten times as fast as drawing each afresh."""

import math

import numpy as np

from histinfer.engine.arrays import Floats, Indices
from histinfer.engine.jit import helper, kernel

_LONGEST = 4096  # table; a mean that needs a longer one is left to NumPy


def _half_width(mean: Floats) -> Floats:
    """Beyond mean ± this lies less probability than a uniform random number resolves."""
    return 8.5 * np.sqrt(mean) + 12


@helper
def _tabulate(mean: float, first: int, size: int, cumulative: Floats, guide: Indices) -> None:
    """P(n ≤ first + k), and for each of `size` equal slices of [0, 1) the k to start searching from."""
    term, total = 1.0, 0.0
    for k in range(size):
        total += term
        cumulative[k] = total
        term *= mean / (first + k + 1)
    for k in range(size):
        cumulative[k] /= total
    k = 0
    for piece in range(size):
        while cumulative[k] * size < piece:
            k += 1
        guide[piece] = k


@kernel
def _invert(
    numbers: Floats, columns: Indices, means: Floats, widths: Floats, cumulative: Floats, guide: Indices
) -> None:
    for i in range(len(columns)):
        first = max(0, math.floor(means[i] - widths[i]))
        size = int(means[i] + widths[i]) - first + 1
        _tabulate(means[i], first, size, cumulative, guide)
        for row in range(len(numbers)):
            uniform = numbers[row, columns[i]]
            k = guide[int(uniform * size)]
            k += cumulative[k] <= uniform  # most searches end here, without a branch
            while cumulative[k] <= uniform:
                k += 1
            numbers[row, columns[i]] = first + k


def draw_data(
    rng: np.random.Generator, size: int, means: Floats, sigmas: Floats, out: Floats | None = None
) -> Floats:
    """`size` datasets. A datum is normal where `sigmas` is a number, and a Poisson count where it is NaN."""
    data = rng.random((size, len(means)), out=out)
    counted = np.isnan(sigmas)
    widths = _half_width(np.where(counted, means, 0))
    tabled = counted & (2 * widths + 2 < _LONGEST)
    _invert(
        data,
        np.flatnonzero(tabled),
        means[tabled],
        widths[tabled],
        np.empty(_LONGEST),
        np.empty(_LONGEST, np.intp),
    )
    large, normal = counted & ~tabled, ~counted
    data[:, large] = rng.poisson(means[large], (size, np.count_nonzero(large)))
    data[:, normal] = means[normal] + sigmas[normal] * rng.standard_normal((size, np.count_nonzero(normal)))
    return data
