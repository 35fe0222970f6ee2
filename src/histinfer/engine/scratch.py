"""The working memory of a kernel, cut from one buffer so that no fit allocates."""

from typing import NamedTuple

import numpy as np

from histinfer.engine.arrays import PANEL, Arrays, Floats
from histinfer.engine.jit import helper, inlined
from histinfer.engine.lanes import WIDTH, LaneArray, lane_array

_BYTES = 8 * WIDTH


class Point(NamedTuple):
    """A point in parameter space, and all that the likelihood derives from it."""

    theta: LaneArray  # (parameters)
    data: LaneArray  # (data)
    inside: LaneArray  # (parameters) α held within the polynomial part of a normsys
    even: LaneArray  # (parameters) f(α) of a histosys, then f′ and f″
    even_slope: LaneArray
    even_bend: LaneArray
    term_slope: LaneArray  # (terms + 1) F′/F, and 0 at the end
    term_bend: LaneArray  # (terms) F″/F
    scale: LaneArray  # (cells) ∂cell/∂nominal
    cell: LaneArray  # (cells) the yield
    rate: LaneArray  # (bins) ν
    residual: LaneArray  # (bins) r = ∂nll/∂ν
    multiplier: LaneArray  # (bins) the r that weighs ∂²ν/∂θ²: a fit uses its forecast of r at the minimum
    jacobian: LaneArray  # (slots) ∂ν/∂θ
    gradient: LaneArray  # (parameters) ∂nll/∂θ
    curvature: LaneArray  # (parameters) the diagonal of the Hessian, less that of JᵀWJ


def new_buffer(m: Arrays, extra: int = 0) -> Floats:
    """Room for a `Point`, for a Newton step, and for `extra` more `Lanes`."""
    rows = len(m.envelope)
    size = 24 * (len(m.columns) + m.n_data + PANEL) + 2 * (len(m.terms) + len(m.cells)) + m.n_slots
    buffer = np.empty(WIDTH * (size + m.row_starts[rows] + rows + extra + 64))
    buffer[0] = 1  # the number of Lanes handed out
    return buffer


@helper
def take(buffer: Floats, size: int) -> LaneArray:
    """The next `size` `Lanes` of the buffer, aligned to a cache line and set to 0."""
    used = int(buffer[0])
    if WIDTH * (used + size + 1) > len(buffer):
        raise MemoryError("the kernel's buffer is too small")
    buffer[0] = used + size
    array = lane_array((np.int64(buffer.ctypes.data) + _BYTES - 1) // _BYTES * _BYTES + used * _BYTES)
    clear(array, size)
    return array


@inlined
def clear(array: LaneArray, size: int) -> None:
    for i in range(size):
        array[i] = 0.0


@helper
def new_point(m: Arrays, buffer: Floats) -> Point:
    parameters, terms, cells = len(m.columns), len(m.terms), len(m.cells)
    return Point(
        theta=take(buffer, parameters),
        data=take(buffer, m.n_data),
        inside=take(buffer, parameters),
        even=take(buffer, parameters),
        even_slope=take(buffer, parameters),
        even_bend=take(buffer, parameters),
        term_slope=take(buffer, terms + 1),
        term_bend=take(buffer, terms),
        scale=take(buffer, cells),
        cell=take(buffer, cells),
        rate=take(buffer, m.n_bins),
        residual=take(buffer, m.n_bins),
        multiplier=take(buffer, m.n_bins),
        jacobian=take(buffer, m.n_slots),
        gradient=take(buffer, parameters),
        curvature=take(buffer, parameters),
    )


@helper
def load_lane(array: LaneArray, lane: int, rows: Floats, row: int) -> None:
    for i in range(rows.shape[1]):
        array[i, lane] = rows[row, i]


@helper
def save_lane(array: LaneArray, lane: int, rows: Floats, row: int) -> None:
    for i in range(rows.shape[1]):
        rows[row, i] = array[i, lane]


@helper
def load_rows(array: LaneArray, rows: Floats, first: int) -> None:
    """Fill the lanes from row `first` on. The last row repeats, so a single row serves every lane."""
    for lane in range(WIDTH):
        load_lane(array, lane, rows, min(first + lane, len(rows) - 1))


@helper
def save_rows(array: LaneArray, rows: Floats, first: int) -> None:
    for lane in range(min(WIDTH, len(rows) - first)):
        save_lane(array, lane, rows, first + lane)
