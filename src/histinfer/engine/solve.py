"""The Newton step p of (D + JᵀWJ) p = −g, with D and W diagonal.

A local parameter moves one bin, and is eliminated by adding J²/D to that bin's variance V = 1/W (a Schur
complement). What remains is solved among the shared parameters, or by Woodbury's identity among the bins,
whichever are fewer:

    (D + JᵀV⁻¹J) p = −g + JᵀV⁻¹u        or        (V + JD⁻¹Jᵀ) y = −u − JD⁻¹g

Here u = Σ_local J g/D, and y = WJp, from which p = −(g + Jᵀy)/D.
"""

from typing import NamedTuple

from histinfer.engine.arrays import PANEL, Arrays, Floats, Table
from histinfer.engine.jit import helper, inlined
from histinfer.engine.lanes import LaneArray, Lanes, lane_bits, splat
from histinfer.engine.objective import column_dot
from histinfer.engine.scratch import Point, clear, take

Row = tuple[Lanes, Lanes, Lanes, Lanes]


class System(NamedTuple):
    """The caller fills the first three fields, and reads `step` and `force`."""

    softness: LaneArray  # (parameters) 1/D, and 0 for one that does not move
    stiffness: LaneArray  # (parameters) D
    variance: LaneArray  # (bins) 1/W; overwritten
    step: LaneArray  # (parameters) p
    force: LaneArray  # (bins) y
    offset: LaneArray  # (bins) u
    matrix: LaneArray  # the lower triangle within its envelope, then its LDLᵀ factors
    vector: LaneArray  # (rows) the right-hand side, then the solution
    pivot: LaneArray  # (rows) the inverse pivots
    weighted: LaneArray  # (PANEL × summed index) one block of rows of J, times the weights


@helper
def new_system(m: Arrays, buffer: Floats) -> System:
    parameters, rows = len(m.columns), len(m.envelope)
    return System(
        softness=take(buffer, parameters),
        stiffness=take(buffer, parameters),
        variance=take(buffer, m.n_bins),
        step=take(buffer, parameters),
        force=take(buffer, m.n_bins),
        offset=take(buffer, m.n_bins),
        matrix=take(buffer, m.row_starts[rows]),
        vector=take(buffer, rows),
        pivot=take(buffer, rows),
        weighted=take(buffer, PANEL * (parameters if m.by_bins else m.n_bins)),
    )


@inlined
def _add_column(m: Arrays, w: Point, column: Table, amount: Lanes, by_bin: LaneArray) -> None:
    for k in range(column.entry, column.entry_stop):
        by_bin[m.entries[k].bin] += w.jacobian[m.entries[k].slot] * amount


@inlined
def _read(array: LaneArray, at: int) -> Row:
    return array[at], array[at + 1], array[at + 2], array[at + 3]


@inlined
def _write(array: LaneArray, at: int, row: Row) -> None:
    array[at], array[at + 1], array[at + 2], array[at + 3] = row


@inlined
def _plus(total: Row, a: Lanes, row: Row) -> Row:
    return total[0] + a * row[0], total[1] + a * row[1], total[2] + a * row[2], total[3] + a * row[3]


@helper
def _gram(m: Arrays, w: Point, s: System, weight: LaneArray) -> None:
    """matrix = Σₖ weightₖ Jₖ Jₖᵀ, in 4 × 4 tiles that stay in registers: this is most of a large model's time."""
    rows = len(m.envelope)
    zero = (splat(0.0), splat(0.0), splat(0.0), splat(0.0))
    for block in range(rows // PANEL):
        for i in range(m.panel_starts[block], m.panel_starts[block + 1]):
            _write(
                s.weighted,
                PANEL * m.panels[i],
                _plus(zero, weight[m.panels[i]], _read(w.jacobian, PANEL * i)),
            )
        width = m.row_starts[PANEL * block + 1] - m.row_starts[PANEL * block]
        for other in range(m.envelope[PANEL * block] // PANEL, block + 1):
            t0, t1, t2, t3 = zero, zero, zero, zero
            for i in range(m.panel_starts[other], m.panel_starts[other + 1]):
                a, row = _read(s.weighted, PANEL * m.panels[i]), _read(w.jacobian, PANEL * i)
                t0, t1, t2, t3 = (
                    _plus(t0, a[0], row),
                    _plus(t1, a[1], row),
                    _plus(t2, a[2], row),
                    _plus(t3, a[3], row),
                )
            corner = m.row_starts[PANEL * block] + PANEL * other
            _write(s.matrix, corner, t0)
            _write(s.matrix, corner + width, t1)
            _write(s.matrix, corner + 2 * width, t2)
            _write(s.matrix, corner + 3 * width, t3)
        for i in range(m.panel_starts[block], m.panel_starts[block + 1]):
            _write(s.weighted, PANEL * m.panels[i], zero)


@helper
def _factorise_and_solve(m: Arrays, s: System, size: int) -> None:
    """Solve matrix · x = vector in place, by LDLᵀ within the envelope."""
    a = s.matrix
    for i in range(size):
        first, row = m.envelope[i], m.row_starts[i]
        diagonal, value = a[row + i], s.vector[i]
        for j in range(first, i):
            element, other = a[row + j], m.row_starts[j]
            for k in range(max(first, m.envelope[j]), j):
                element -= a[row + k] * a[other + k]
            a[row + j] = element
        floor = 1e-15 * diagonal
        for j in range(first, i):
            lower = a[row + j] * s.pivot[j]
            diagonal -= lower * a[row + j]
            value -= lower * s.vector[j]
            a[row + j] = lower
        s.pivot[i], s.vector[i] = 1.0 / max(floor, diagonal), value
    for i in range(size):
        s.vector[i] *= s.pivot[i]
    for i in range(size - 1, 0, -1):
        for j in range(m.envelope[i], i):
            s.vector[j] -= a[m.row_starts[i] + j] * s.vector[i]


@inlined
def _among_bins(m: Arrays, w: Point, s: System) -> None:
    for k in range(m.n_shared):
        j = m.columns[k].parameter
        _add_column(m, w, m.columns[k], s.softness[j] * w.gradient[j], s.offset)
    _gram(m, w, s, s.softness)
    for b in range(m.n_bins):
        s.matrix[m.row_starts[b] + b] += s.variance[b]
        s.vector[b] = -s.offset[b]
    _factorise_and_solve(m, s, m.n_bins)
    for b in range(m.n_bins):
        s.force[b] = s.vector[b]


@inlined
def _among_parameters(m: Arrays, w: Point, s: System) -> None:
    weight = s.variance
    for b in range(m.n_bins):
        weight[b] = 1.0 / s.variance[b]
        s.force[b] = -weight[b] * s.offset[b]
    moving = 0
    for k in range(m.n_shared):
        s.step[m.columns[k].parameter] = 0.0
        moving |= lane_bits(s.softness[m.columns[k].parameter] > 0.0)
    if not moving:  # as when only the strength is shared, and it is held
        return
    _gram(m, w, s, weight)
    for k in range(m.n_shared):
        j = m.columns[k].parameter
        s.matrix[m.row_starts[k] + k] += s.stiffness[j]
        s.vector[k] = -w.gradient[j] - column_dot(m, w, m.columns[k], s.force)
    _factorise_and_solve(m, s, m.n_shared)
    for k in range(m.n_shared):
        s.step[m.columns[k].parameter] = s.vector[k]
        _add_column(m, w, m.columns[k], -s.vector[k], s.offset)
    for b in range(m.n_bins):
        s.force[b] = -weight[b] * s.offset[b]


@helper
def newton_step(m: Arrays, w: Point, s: System) -> None:
    """Fill `s.step` and `s.force` from `w.jacobian` and `w.gradient`."""
    clear(s.offset, m.n_bins)
    for k in range(m.n_shared, len(m.columns)):
        column = m.columns[k]
        for i in range(column.entry, column.entry_stop):
            b, slope = m.entries[i].bin, w.jacobian[m.entries[i].slot]
            s.variance[b] += slope * slope * s.softness[column.parameter]
            s.offset[b] += slope * s.softness[column.parameter] * w.gradient[column.parameter]
    if m.by_bins:
        _among_bins(m, w, s)
    else:
        _among_parameters(m, w, s)
    for k in range(0 if m.by_bins else m.n_shared, len(m.columns)):
        j = m.columns[k].parameter
        s.step[j] = -s.softness[j] * (w.gradient[j] + column_dot(m, w, m.columns[k], s.force))
