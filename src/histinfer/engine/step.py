"""One step of the fit: the weights W and the diagonal D that `solve` needs, and how far to trust the result.

Each bin keeps an estimate z of n/ν, as in primal–dual methods, so that the first step is Fisher's and the
last ones are Newton's. Bounds enter by Coleman and Li's scaling, D += |g|/distance. An empty bin whose
rate can turn negative is given a count t that falls towards 0, which is a logarithmic barrier.
"""

import math
from typing import NamedTuple

from histinfer.engine.arrays import CODE0, Arrays, Flags, Floats, Table
from histinfer.engine.jit import helper, inlined
from histinfer.engine.lanes import LaneArray, Lanes, Mask, lane_bits, splat, sqrt, where
from histinfer.engine.objective import column_dot, derivatives
from histinfer.engine.probe import kinks
from histinfer.engine.rates import TINY, nonzero
from histinfer.engine.scratch import Point, take
from histinfer.engine.solve import System, newton_step

_RIGID = 1e200  # D of a parameter that does not move
_SOFTEST = 0.3  # D is at least this share of the constraint's curvature
_BOUND_SHARE = 0.2  # below 1, a step reaches its bound instead of creeping up to it
_OVERSHOOT = 2 / _BOUND_SHARE  # a parameter's own gradient cannot take it this many times as far as its bound
_REVISIONS = 3
_SHARP = (
    1e3  # of JᵀWJ; for a parameter that the bins measure less well, cutting its step at the bound will do
)


class Settings(NamedTuple):
    lower: Floats  # (parameters)
    upper: Floats
    free: Flags
    safe: Floats  # (parameters) a start with a negative rate retreats towards this point
    poi: int
    tolerance: float  # on the estimated distance to the minimum, in nll
    patience: int  # the most steps of one fit


class Weights(NamedTuple):
    dual: LaneArray  # (bins) z
    weight: LaneArray  # (bins) W = z/ν
    least: LaneArray  # (parameters) the floor of D
    reach: LaneArray  # (parameters) the scale of the damping
    kink: LaneArray  # (parameters) half the jump of the gradient at 0
    gradient: LaneArray  # (parameters) a copy, while `_revise` alters the point's


@helper
def new_weights(m: Arrays, buffer: Floats) -> Weights:
    n = len(m.columns)
    dual, weight = take(buffer, m.n_bins), take(buffer, m.n_bins)
    v = Weights(dual, weight, take(buffer, n), take(buffer, n), take(buffer, n), take(buffer, n))
    for c in m.normals:
        v.least[c.parameter] = _SOFTEST * c.weight
    return v


@inlined
def clearance(m: Arrays, w: Point, b: int) -> Lanes:
    """ν; or for an empty bin its height above a positive floor, at which the barrier then stands."""
    if m.rate_floor > 0:
        return where(w.data[b] == 0.0, max(TINY, w.rate[b] - m.rate_floor), w.rate[b])
    return w.rate[b]


@helper
def _weigh_bins(m: Arrays, w: Point, s: System, v: Weights, count: Lanes, first: Mask) -> None:
    """Set r = 1 − n/ν and W = z/ν, with z held near n/ν where there are events."""
    for b in range(m.n_bins):
        empty, rate = w.data[b] == 0.0, clearance(m, w, b)
        if not m.guarded[b]:  # an empty bin's term is linear; near ν = 0, z/ν would hold its parameters fast
            rate = where(empty, max(0.1, rate), rate)
        inverse = 1.0 / rate
        ratio = (where(empty, count, w.data[b]) if m.guarded[b] else w.data[b]) * inverse
        dual = max(0.5 * ratio, v.dual[b])
        dual = where(first, 1.0, max(1e-9, where(empty, dual, min(2.0 * ratio, dual))))
        w.residual[b], w.multiplier[b] = m.exposure[b] - ratio, m.exposure[b] - dual
        v.dual[b], v.weight[b] = dual, dual * inverse
        s.variance[b] = 1.0 / v.weight[b]


@helper
def _damp(m: Arrays, w: Point, v: Weights, damping: Lanes) -> None:
    """Levenberg–Marquardt damping of the pulls, measured by the change of ln(yield) of samples that matter.

    A product of large normsys factors is far from linear. Shortening the whole step for its sake would
    stall every other parameter too.
    """
    for j in m.pulls:
        v.reach[j] = v.least[j]
    for g in m.groups:
        size = splat(0.0)
        for i in range(g.cell, g.cell_stop if g.linear > g.term else g.cell):
            size += abs(w.cell[i]) / sqrt(w.rate[m.cells[i].bin])
        for k in range(g.term, g.linear):
            v.reach[m.terms[k].parameter] += min(1.0, size) * w.term_slope[k] * w.term_slope[k]
    for j in m.pulls:
        w.curvature[j] = max(v.least[j], w.curvature[j]) + where(damping > 0.0, damping * v.reach[j], 0.0)


@inlined
def _bounded(settings: Settings, j: int) -> bool:
    return bool(settings.free[j] and (settings.lower[j] > -math.inf or settings.upper[j] < math.inf))


@inlined
def _measured(m: Arrays, w: Point, v: Weights, column: Table) -> Lanes:
    """One element of the diagonal of JᵀWJ."""
    total = splat(TINY)
    for k in range(column.entry, column.entry_stop):
        slope = w.jacobian[m.entries[k].slot]
        total += slope * slope * v.weight[m.entries[k].bin]
    return total


@inlined
def _held(m: Arrays, w: Point, v: Weights, column: Table, stiffness: Lanes) -> Lanes:
    """D, and a trace of JᵀWJ more where that may dwarf it: the solver loses the digits of their ratio."""
    theta, g = w.theta[column.parameter], w.gradient[column.parameter]
    loose = (stiffness * (1.0 + theta * theta) < 1e-3) | (g * g > 1e4 * stiffness)
    if lane_bits(loose):
        stiffness += where(loose, 1e-10 * _measured(m, w, v, column), 0.0)
    return stiffness


@helper
def _weigh_parameters(m: Arrays, w: Point, s: System, v: Weights, settings: Settings) -> None:
    """Set D: the curvature, and more near a bound, or a kink of code0 or code1, that would stop the step."""
    kinked = (m.histosys_code == CODE0 and len(m.histosys) > 0) or m.normsys_edge == 0
    if kinked:
        kinks(m, w, v.kink, s.step)
    for column in m.columns:
        j = column.parameter
        if not settings.free[j]:
            s.softness[j], s.stiffness[j] = 0.0, _RIGID
            continue
        theta, g = w.theta[j], w.gradient[j]
        stiffness = max(v.least[j], w.curvature[j])
        if _bounded(settings, j):
            room = where(g > 0.0, theta - settings.lower[j], settings.upper[j] - theta)
            stiffness += _BOUND_SHARE * abs(g) / max(TINY, room)
        if kinked:
            caught = (where(theta < 0.0, -g, g) > 0.0) & (abs(g) < 2.0 * v.kink[j])
            stiffness += where(caught, abs(g) / max(TINY, abs(theta)), 0.0)
        stiffness = _held(m, w, v, column, stiffness)
        s.softness[j], s.stiffness[j] = 1.0 / stiffness, stiffness


@inlined
def _misjudged(
    m: Arrays, w: Point, s: System, v: Weights, settings: Settings, column: Table
) -> tuple[Lanes, Mask]:
    """Where the others drive this parameter: the share of its step that reaches a bound, and if it leaves one."""
    j = column.parameter
    p, below, above = s.step[j], w.theta[j] - settings.lower[j], settings.upper[j] - w.theta[j]
    ahead, against = where(p < 0.0, below, above), w.gradient[j] * p > 0.0
    through = abs(p) > where(against, ahead, _OVERSHOOT * ahead) + 1e-12
    off = against & (where(p < 0.0, above, below) < 1e-9)
    if not lane_bits(through | off):
        return splat(1.0), off
    sharp = _measured(m, w, v, column) > _SHARP
    return where(through & sharp, ahead / abs(p), 1.0), off & sharp


@helper
def _revise(m: Arrays, w: Point, s: System, v: Weights, settings: Settings) -> None:
    """Solve again where the step contradicts what the gradient said about a bound.

    Among strongly correlated parameters, one's own gradient says little about where it will go. One that is
    pulled off its bound is freed. Those that are first pushed through one stop there, by a large D and g = −D p.
    """
    for attempt in range(_REVISIONS + 1):
        first, leaving = splat(1.0), 0
        for column in m.columns:
            if attempt < _REVISIONS and _bounded(settings, column.parameter):
                share, off = _misjudged(m, w, s, v, settings, column)
                first, leaving = min(first, share), leaving | lane_bits(off)
        if not (leaving or lane_bits(first < 1.0)):
            for j in range(len(m.columns) if attempt else 0):
                w.gradient[j] = v.gradient[j]
            return
        for column in m.columns:
            j = column.parameter
            if not attempt:
                v.gradient[j] = w.gradient[j]
            if _bounded(settings, j):
                share, off = _misjudged(m, w, s, v, settings, column)
                stopped = share < min(1.0, 1.5 * first + 1e-9)
                if lane_bits(stopped | off):
                    freed = _held(m, w, v, column, max(v.least[j], w.curvature[j]))
                    s.stiffness[j] = where(stopped, _RIGID, where(off, freed, s.stiffness[j]))
                    s.softness[j] = 1.0 / s.stiffness[j]
                    w.gradient[j] = where(stopped, -_RIGID * share * s.step[j], w.gradient[j])
        for b in range(m.n_bins):
            s.variance[b] = 1.0 / v.weight[b]
        newton_step(m, w, s)


@helper
def _assess(m: Arrays, w: Point, s: System, v: Weights, settings: Settings) -> tuple[Lanes, Lanes]:
    distance, shrink = splat(0.0), splat(1.0)
    for j in range(len(m.columns)):
        if settings.free[j]:
            distance -= 0.5 * w.gradient[j] * s.step[j]
    for j in m.pulls:
        if settings.free[j]:
            shrink = max(shrink, 0.5 * abs(s.step[j]) / max(1.0, abs(w.theta[j])))
    for b in range(m.n_bins):
        fall = -s.force[b] / v.dual[b]  # −Δν/ν, as y = W Δν
        shrink = max(shrink, 1.15 * (fall if m.guarded[b] else where(w.data[b] > 0.0, fall, 0.0)))
    return abs(distance), 1.0 / shrink


@helper
def forecast_error(m: Arrays, w: Point, s: System, v: Weights, settings: Settings) -> Lanes:
    """For linear rates: a bound on the error of nll − distance as the minimum, from the cubic terms and from
    what was added to the Hessian. It is far below the distance, which spares a fit its last step.
    """
    total = splat(0.0)
    for b in range(m.n_bins):
        mismatch = abs(w.residual[b] - w.multiplier[b])  # |z − n/ν|
        total += s.force[b] * s.force[b] * (abs(s.force[b]) + mismatch) / (v.weight[b] * v.dual[b])
    for column in m.columns:
        j = column.parameter
        if settings.free[j]:
            held = s.stiffness[j] > 1e3 * (1.0 + w.curvature[j])
            if lane_bits(held):  # at a bound, from which the others' step may release it
                released = w.gradient[j] * (w.gradient[j] + column_dot(m, w, column, s.force)) < 0.0
                total += where(held & released, 1.0, splat(0.0))
            p, relative = s.step[j], min(1.0, abs(s.step[j] / nonzero(w.theta[j])))
            total += p * p * (s.stiffness[j] - w.curvature[j] * (1.0 - relative))
    return 1.5 * total


@helper
def propose(
    m: Arrays, w: Point, s: System, v: Weights, settings: Settings, count: Lanes, damping: Lanes, first: Mask
) -> tuple[Lanes, Lanes]:
    """After `nll`: fill `s.step`. Returns the distance to the minimum, ½ gᵀH⁻¹g, and a safe share of the step."""
    _weigh_bins(m, w, s, v, count, first)
    derivatives(m, w)
    if len(m.pulls) and lane_bits(damping > 0.0):
        _damp(m, w, v, damping)
    _weigh_parameters(m, w, s, v, settings)
    newton_step(m, w, s)
    _revise(m, w, s, v, settings)
    return _assess(m, w, s, v, settings)
