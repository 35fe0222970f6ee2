"""The expected counts, and their derivatives."""

import math

from histinfer.engine.arrays import CODE0, CODE2, Arrays, Table
from histinfer.engine.elementary import exp
from histinfer.engine.jit import helper, inlined
from histinfer.engine.lanes import Lanes, splat, where
from histinfer.engine.scratch import Point, clear

# A factor of 0 is taken as TINY, so that cell/θ stays its derivative, and no rate is exactly 0.
TINY = 1e-40


@inlined
def nonzero(theta: Lanes) -> Lanes:
    return where(abs(theta) < TINY, TINY, theta)


@inlined
def even_part(code: int, alpha: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """f, f′ and f″ in histosys = S α + A f(α), with S = (hi − lo)/2 and A = (hi + lo)/2 − nominal."""
    if code == CODE0:
        return abs(alpha), where(alpha < 0.0, -1.0, splat(1.0)), splat(0.0)
    a = max(-1.0, min(1.0, alpha))
    beyond, a2 = abs(alpha - a), a * a
    if code == CODE2:
        return a2 + 2.0 * beyond, 2.0 * a, where(beyond > 0.0, 0.0, splat(2.0))
    return (
        a2 * (1.875 + a2 * (-1.25 + 0.375 * a2)) + beyond,
        a * (3.75 + a2 * (-5.0 + 2.25 * a2)),
        3.75 + a2 * (-15.0 + 11.25 * a2),
    )


@inlined
def normsys_polynomial(t: Table, a: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """P, P′ and P″ by Horner's rule. P meets the exponentials at ±1 up to the second derivative."""
    p, slope, half_bend = t.c6 * a + t.c5, splat(t.c6), splat(0.0)
    for coefficient in (t.c4, t.c3, t.c2, t.c1, 1.0):
        half_bend = half_bend * a + slope
        slope = slope * a + p
        p = p * a + coefficient
    return p, slope, 2.0 * half_bend


@inlined
def _group_factor(m: Arrays, w: Point, g: Table) -> Lanes:
    """The product of a group's terms, with one exponential for all. Keeps F′/F and F″/F of each."""
    factor, exponent = splat(1.0), splat(0.0)
    for k in range(g.term, g.linear):
        t = m.terms[k]
        inside = w.inside[t.parameter]
        beyond = w.theta[t.parameter] - inside
        log_slope = where(beyond < 0.0, -t.log_lo, splat(t.log_hi))
        exponent += log_slope * beyond
        if m.normsys_edge > 0:  # past ±1, P′/P and P″/P at the edge are those of the exponential
            p, slope, bend = normsys_polynomial(t, inside)
            inverse = 1.0 / p
            factor *= p
            w.term_slope[k], w.term_bend[k] = slope * inverse, bend * inverse
        else:
            w.term_slope[k], w.term_bend[k] = log_slope, log_slope * log_slope
    for k in range(g.linear, g.term_stop):
        theta = nonzero(w.theta[m.terms[k].parameter])
        factor *= theta
        w.term_slope[k] = 1.0 / theta
    return factor * exp(exponent) if g.linear > g.term else factor


@helper
def rates(m: Arrays, w: Point) -> None:
    """Fill `w.rate` and `w.cell` from `w.theta`."""
    for j in m.pulls:
        w.inside[j] = max(-m.normsys_edge, min(m.normsys_edge, w.theta[j]))
        w.even[j], w.even_slope[j], w.even_bend[j] = even_part(m.histosys_code, w.theta[j])
    for b in range(m.n_bins):
        w.rate[b] = TINY
    for g in m.groups:
        factor = _group_factor(m, w, g)
        for i in range(g.cell, g.cell_stop):
            c = m.cells[i]
            odd, even, scale = splat(c.nominal), splat(0.0), factor
            for k in range(c.histosys, c.histosys_stop):
                h = m.histosys[k]
                odd += h.odd * w.theta[h.parameter]
                even += h.even * w.even[h.parameter]
            for k in range(c.gamma, c.gamma_stop):
                scale *= nonzero(w.theta[m.gammas[k].parameter])
            w.scale[i], w.cell[i] = scale, scale * (odd + even)
            w.rate[c.bin] += max(m.cell_floor, w.cell[i])
    if m.cell_floor > -math.inf or m.rate_floor > -math.inf:
        _clip(m, w)


@inlined
def _clip(m: Arrays, w: Point) -> None:
    """pyhf's floors. What lies on a floor has no derivative, which a cell and a scale of 0 express."""
    for i in range(len(m.cells)):
        floored = (w.cell[i] < m.cell_floor) | (w.rate[m.cells[i].bin] < m.rate_floor)
        w.scale[i], w.cell[i] = where(floored, 0.0, w.scale[i]), where(floored, 0.0, w.cell[i])
    for b in range(m.n_bins):
        w.rate[b] = max(m.rate_floor + TINY, w.rate[b])


@helper
def rate_derivatives(m: Arrays, w: Point) -> None:
    """After `rates`: fill `w.jacobian`, and set `w.curvature` to Σ r ∂²ν/∂θ² with r from `w.multiplier`."""
    clear(w.jacobian, m.n_slots)
    clear(w.curvature, len(m.columns))
    for g in m.groups:
        group_weight = splat(0.0)
        for i in range(g.cell, g.cell_stop):
            c = m.cells[i]
            cell, scale = w.cell[i], w.scale[i]
            weight = w.multiplier[c.bin] * scale
            group_weight += w.multiplier[c.bin] * cell
            slot = c.slot
            for k in range(g.term, g.term_stop):
                w.jacobian[m.term_slots[slot]] += cell * w.term_slope[k]
                slot += 1
            for k in range(c.histosys, c.histosys_stop):
                h = m.histosys[k]
                j, slope = h.parameter, h.odd + h.even * w.even_slope[h.parameter]
                bend = h.even * w.even_bend[j] + 2.0 * slope * w.term_slope[h.partner]
                w.jacobian[h.slot] += scale * slope
                w.curvature[j] += weight * bend
            for k in range(c.gamma, c.gamma_stop):
                w.jacobian[m.gammas[k].slot] += cell / nonzero(w.theta[m.gammas[k].parameter])
        for k in range(g.term, g.linear):
            w.curvature[m.terms[k].parameter] += group_weight * w.term_bend[k]
