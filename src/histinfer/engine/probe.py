"""The test for a lower minimum elsewhere.

Hold the residuals r at their fitted values and move one pull α:

    φ(α) = ½ (α − a)² + Σ_bins r ν(α)

The Poisson terms are convex in ν, so φ bounds nll from below, whatever the other parameters then do, as
far as they act additively. If every pull already sits at the lowest point of its φ, the minimum is the
global one. Otherwise the drop of φ bounds what a restart from there can gain.

A large normsys would make that bound useless, so each adds ½ Δν²/V to φ, with a variance V = 2ν + ν²/10
that is generous enough to stand for the other parameters.
"""

from histinfer.engine.arrays import CODE0, PROBES, Arrays, Floats
from histinfer.engine.elementary import exp
from histinfer.engine.jit import helper, kernel
from histinfer.engine.lanes import WIDTH, LaneArray, splat, where
from histinfer.engine.objective import group_weight, histosys_weights, nll, set_residuals
from histinfer.engine.rates import even_part, normsys_polynomial
from histinfer.engine.scratch import Point, clear, load_rows, new_point, save_rows, take

_N = len(PROBES)


@helper
def kinks(m: Arrays, w: Point, kink: LaneArray, unused: LaneArray) -> None:
    """The coefficient of |α| in Σ r ν, which code0 and code1 have."""
    histosys_weights(m, w, kink, unused)
    if m.histosys_code != CODE0:
        clear(kink, len(m.columns))
    if m.normsys_edge == 0:
        for g in m.groups:
            weight = group_weight(m, w, g.cell, g.cell_stop)
            for k in range(g.term, g.linear):
                kink[m.terms[k].parameter] += weight * (0.5 * (m.terms[k].log_hi + m.terms[k].log_lo))


@helper
def _changes(m: Arrays, w: Point, change: LaneArray, even: LaneArray, odd: LaneArray) -> None:
    """change[N j + k] = φ(PROBES[k]) − φ(αⱼ)."""
    histosys_weights(m, w, even, odd)
    for k in range(_N):
        probe = PROBES[k]
        f = even_part(m.histosys_code, splat(probe))[0]
        for j in m.pulls:
            change[_N * j + k] = odd[j] * (probe - w.theta[j]) + even[j] * (f - w.even[j])
        for c in m.normals:
            now, then = w.theta[c.parameter] - w.data[c.datum], probe - w.data[c.datum]
            change[_N * c.parameter + k] += (0.5 * c.weight) * (then * then - now * now)
    for g in m.groups:
        weight, stiffness = group_weight(m, w, g.cell, g.cell_stop), splat(0.0)
        for i in range(g.cell, g.cell_stop):
            rate = w.rate[m.cells[i].bin]
            stiffness += 0.5 * w.cell[i] * w.cell[i] / (rate * (2.0 + 0.1 * rate))
        for i in range(g.term, g.linear):
            t = m.terms[i]
            j, beyond = t.parameter, w.theta[t.parameter] - w.inside[t.parameter]
            inverse = exp(-w.term_slope[i] * beyond) / normsys_polynomial(t, w.inside[j])[0]
            for k in range(_N):
                growth = inverse * m.probe_factors[k, i] - 1.0
                change[_N * j + k] += growth * (weight + stiffness * growth)


@kernel
def probe(m: Arrays, buffer: Floats, theta: Floats, data: Floats, drops: Floats, targets: Floats) -> None:
    """For each row and each of `m.pulls`: the largest drop of φ, and the α where it is."""
    w, n = new_point(m, buffer), len(m.columns)
    change, even, odd = take(buffer, _N * n), take(buffer, n), take(buffer, n)
    drop, target = take(buffer, n), take(buffer, n)
    for first in range(0, len(theta), WIDTH):
        load_rows(w.theta, theta, first)
        load_rows(w.data, data, first)
        nll(m, w)
        set_residuals(m, w)
        _changes(m, w, change, even, odd)
        for i in range(len(m.pulls)):
            j = m.pulls[i]
            lowest, place = splat(1e300), w.theta[j]
            for k in range(_N):
                lower = (change[_N * j + k] < lowest) & (abs(w.theta[j] - PROBES[k]) > 0.35)
                lowest, place = where(lower, change[_N * j + k], lowest), where(lower, PROBES[k], place)
            drop[i], target[i] = -lowest, place
        save_rows(drop, drops, first)
        save_rows(target, targets, first)
