"""The negative log-likelihood and its gradient.

nll is −ln L less its value for a model that fits every datum perfectly. Summed as such differences, it
keeps its digits at any number of events.
"""

import math

from histinfer.engine.arrays import Arrays, Floats, Table
from histinfer.engine.elementary import log
from histinfer.engine.jit import helper, inlined, kernel
from histinfer.engine.lanes import WIDTH, LaneArray, Lanes, splat, where
from histinfer.engine.rates import nonzero, rate_derivatives, rates
from histinfer.engine.scratch import Point, clear, load_rows, new_point, save_rows, take


@inlined
def _poisson(count: Lanes, mean: Lanes) -> Lanes:
    """ν (ρ ln ρ − ρ + 1) with ρ = n/ν, in which the rounding of ρ cancels. Infinite unless ν > 0."""
    ratio = count / mean
    return where(mean > 0.0, mean * (ratio * log(ratio) - (ratio - 1.0)), math.inf)


@helper
def nll(m: Arrays, w: Point) -> Lanes:
    """The value at `w.theta` for `w.data`: infinite, never NaN, where a rate is negative."""
    rates(m, w)
    total = splat(0.0)
    for b in range(m.n_bins):
        total += _poisson(w.data[b], w.rate[b]) - (1.0 - m.exposure[b]) * w.rate[b]
    for c in m.normals:
        pull = w.theta[c.parameter] - w.data[c.datum]
        total += (0.5 * c.weight) * pull * pull
    for c in m.poissons:
        total += _poisson(w.data[c.datum], c.factor * nonzero(w.theta[c.parameter]))
    return where(total < math.inf, total, math.inf)


@inlined
def column_dot(m: Arrays, w: Point, column: Table, by_bin: LaneArray) -> Lanes:
    """One element of Jᵀx."""
    total = splat(0.0)
    for k in range(column.entry, column.entry_stop):
        total += w.jacobian[m.entries[k].slot] * by_bin[m.entries[k].bin]
    return total


@helper
def set_residuals(m: Arrays, w: Point) -> None:
    """r = 1 − n/ν."""
    for b in range(m.n_bins):
        w.residual[b] = w.multiplier[b] = m.exposure[b] - w.data[b] / w.rate[b]


@helper
def histosys_weights(m: Arrays, w: Point, even: LaneArray, odd: LaneArray) -> None:
    """Σ r ν depends on a histosys as odd · α + even · f(α)."""
    clear(even, len(m.columns))
    clear(odd, len(m.columns))
    for i in range(len(m.cells)):
        weight = w.residual[m.cells[i].bin] * w.scale[i]
        for k in range(m.cells[i].histosys, m.cells[i].histosys_stop):
            h = m.histosys[k]
            even[h.parameter] += weight * h.even
            odd[h.parameter] += weight * h.odd


@inlined
def group_weight(m: Arrays, w: Point, start: int, stop: int) -> Lanes:
    total = splat(0.0)
    for i in range(start, stop):
        total += w.residual[m.cells[i].bin] * w.cell[i]
    return total


@inlined
def _add_constraints(m: Arrays, w: Point) -> None:
    for c in m.normals:
        w.gradient[c.parameter] += c.weight * (w.theta[c.parameter] - w.data[c.datum])
        w.curvature[c.parameter] += c.weight
    for c in m.poissons:
        inverse = 1.0 / nonzero(w.theta[c.parameter])
        w.gradient[c.parameter] += c.factor - w.data[c.datum] * inverse
        w.curvature[c.parameter] += w.data[c.datum] * inverse * inverse


@helper
def derivatives(m: Arrays, w: Point) -> None:
    """After `nll`, and with `w.residual` set: fill `w.jacobian`, `w.gradient` and `w.curvature`."""
    rate_derivatives(m, w)
    for column in m.columns:
        w.gradient[column.parameter] = column_dot(m, w, column, w.residual)
    _add_constraints(m, w)


@helper
def gradient_alone(m: Arrays, w: Point) -> None:
    """After `rates`: fill `w.gradient` as ∂(Σ r ν)/∂θ, without forming the Jacobian."""
    set_residuals(m, w)
    histosys_weights(m, w, w.curvature, w.gradient)
    for j in m.pulls:
        w.gradient[j] += w.curvature[j] * w.even_slope[j]
    for g in m.groups:
        weight = group_weight(m, w, g.cell, g.cell_stop)
        for k in range(g.term, g.term_stop):
            w.gradient[m.terms[k].parameter] += weight * w.term_slope[k]
    for i in range(len(m.cells)):
        for k in range(m.cells[i].gamma, m.cells[i].gamma_stop):
            j = m.gammas[k].parameter
            w.gradient[j] += w.residual[m.cells[i].bin] * w.cell[i] / nonzero(w.theta[j])
    _add_constraints(m, w)


@kernel
def evaluate(
    m: Arrays,
    buffer: Floats,
    theta: Floats,
    data: Floats,
    values: Floats,
    rate: Floats,
    cell: Floats,
    gradient: Floats,
) -> None:
    """For each row of `theta` and `data`, fill the outputs that have rows. `values` has one column."""
    w, value = new_point(m, buffer), take(buffer, 1)
    for first in range(0, len(values), WIDTH):
        load_rows(w.theta, theta, first)
        load_rows(w.data, data, first)
        value[0] = nll(m, w)
        save_rows(value, values, first)
        save_rows(w.rate, rate, first)
        save_rows(w.cell, cell, first)
        if len(gradient):
            gradient_alone(m, w)
            save_rows(w.gradient, gradient, first)
