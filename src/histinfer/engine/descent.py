"""The descent to the nearest minimum, for a whole chunk of datasets in one kernel.

Each lane runs its own fit and takes the next one as soon as it is done, so no lane waits for another.
Every pass evaluates one trial point in each lane, which the lane then either takes or backs away from.
"""

import math
from typing import NamedTuple

from histinfer.engine.arrays import Arrays, Floats, Indices
from histinfer.engine.elementary import log
from histinfer.engine.jit import helper, kernel
from histinfer.engine.lanes import WIDTH, LaneArray, Lanes, Mask, lane_bits, splat, where
from histinfer.engine.objective import column_dot, nll
from histinfer.engine.rates import TINY
from histinfer.engine.scratch import Point, load_lane, new_point, save_lane, take
from histinfer.engine.solve import System, new_system
from histinfer.engine.step import Settings, Weights, clearance, forecast_error, new_weights, propose

NLL, DISTANCE, SLOPE, STEPS = range(4)  # the columns of an outcome; SLOPE is ∂nll/∂μ
_FIRST_COUNT = 0.01  # of the barrier
_FIRST_DAMPING = 0.3
_CLOSE = 0.1  # the distance from which a forecast of the minimum may be good enough
_LEEWAY = 30.0  # how far the estimated distance may understate what a fit still gains


class Track(NamedTuple):
    """The last point that each fit took, and the way on from it."""

    theta: LaneArray  # (parameters)
    step: LaneArray  # (parameters)
    dual: LaneArray  # (bins) z at the end of the step
    outcome: LaneArray  # (4)
    job: LaneArray  # (1) the row that each lane works on, or −1
    rival: LaneArray  # (1)


class Batch(NamedTuple):
    """Fit i is that of `data[rows[i]]`. It starts from `theta[i]`, and ends there and in `outcomes[i]`.

    A restart only has to beat the nll `rivals[i]`, and gives up early when it is far from doing so.
    """

    data: Floats
    rows: Indices
    theta: Floats
    rivals: Floats
    outcomes: Floats


@helper
def _exchange(w: Point, t: Track, settings: Settings, batch: Batch, done: Mask, begun: int) -> int:
    """Save the finished fits and load the next ones. Returns the number of fits begun."""
    finished, size = lane_bits(done), len(batch.rows)
    for lane in range(WIDTH):
        if finished >> lane & 1:
            job = int(t.job[0, lane])
            if job >= 0:
                save_lane(t.theta, lane, batch.theta, job)
                save_lane(t.outcome, lane, batch.outcomes, job)
            t.job[0, lane] = begun if begun < size else -1
            job = min(begun, size - 1)  # a lane without work repeats the last fit, unseen
            load_lane(w.theta, lane, batch.theta, job)
            load_lane(w.data, lane, batch.data, batch.rows[job])
            t.rival[0, lane] = batch.rivals[job]
            begun += 1
    for j in range(len(settings.free)):  # a start is a step from the safe point, so backing away mends it
        start = safe = w.theta[j]
        if settings.free[j]:
            start, safe = max(settings.lower[j], min(settings.upper[j], start)), splat(settings.safe[j])
            w.theta[j] = start
        t.theta[j], t.step[j] = where(done, safe, t.theta[j]), where(done, start - safe, t.step[j])
    return begun


@helper
def _barrier(m: Arrays, w: Point, count: Lanes) -> tuple[Lanes, Lanes]:
    """−Σ ln ν over the empty guarded bins, and about how far the barrier holds nll above its minimum."""
    total, gap = splat(0.0), splat(0.0)
    for b in range(m.n_bins):
        empty = w.data[b] == 0.0
        if m.guarded[b] and lane_bits(empty):
            rate = clearance(m, w, b)
            total -= where(empty, log(rate), 0.0)
            gap += where(empty & (rate > 1e10 * TINY), count * min(1.0, 30.0 * count / rate), 0.0)
    return total, gap


@helper
def _advance(
    m: Arrays, w: Point, s: System, v: Weights, t: Track, settings: Settings, taken: Mask, length: Lanes
) -> None:
    """Move the track to the trial points that were taken, and set the next ones a share `length` further."""
    for b in range(m.n_bins):  # z ν = n, linearised
        v.dual[b] = t.dual[b] = where(taken, m.exposure[b] - w.residual[b] - s.force[b], t.dual[b])
    for j in range(len(m.columns)):
        if settings.free[j]:
            t.theta[j], t.step[j] = where(taken, w.theta[j], t.theta[j]), where(taken, s.step[j], t.step[j])
            w.theta[j] = max(settings.lower[j], min(settings.upper[j], t.theta[j] + length * t.step[j]))
    for c in m.poissons:  # a γ with auxiliary events never reaches 0
        j = c.parameter
        if settings.free[j]:
            w.theta[j] = max(w.theta[j], where(w.data[c.datum] > 0.0, 0.1 * t.theta[j], 0.0))


@kernel
def descend(m: Arrays, buffer: Floats, settings: Settings, batch: Batch) -> None:
    """Run every fit of the batch."""
    w, s, v = new_point(m, buffer), new_system(m, buffer), new_weights(m, buffer)
    n, tolerance = len(m.columns), settings.tolerance
    t = Track(
        take(buffer, n),
        take(buffer, n),
        take(buffer, m.n_bins),
        take(buffer, 4),
        take(buffer, 1),
        take(buffer, 1),
    )
    t.job[0] = -1.0
    poi_column = 0
    while m.columns[poi_column].parameter != settings.poi:
        poi_column += 1
    last_count = max(0.1 * tolerance, 1e-11)
    best = barrier = gap = count = damping = length = steps = distance = splat(0.0)
    done = taken = best == 0.0
    begun = 0
    while True:
        if lane_bits(done):
            begun = _exchange(w, t, settings, batch, done, begun)
            if not lane_bits(t.job[0] >= 0.0):
                return
            best, distance = where(done, math.inf, best), where(done, math.inf, distance)
            barrier, steps, length = (
                where(done, 0.0, barrier),
                where(done, 0.0, steps),
                where(done, 1.0, length),
            )
            count = where(done, _FIRST_COUNT, count)

        # The barrier follows the distance down, but slowly while it holds a rate off a curved boundary.
        next_count = max(max(last_count, min(count, distance)), where(gap > tolerance, 0.3 * count, 0.0))
        value, first, taken_before = nll(m, w), best == math.inf, taken
        new_barrier, new_gap = _barrier(m, w, next_count)
        demand = 0.2 * length * min(distance, 0.5) - 1e-14 * (1.0 + best)
        taken = (value < math.inf) & (first | (value + count * (new_barrier - barrier) + demand <= best))
        count, gap = where(taken, next_count, count), where(taken, new_gap, gap)
        damping = where(taken, where(taken_before, 0.6 * damping, damping), max(3.0 * damping, 0.1))
        damping = where(first, _FIRST_DAMPING, where(damping > 0.02, min(damping, 1e4), 0.0))
        new_distance, new_length = propose(m, w, s, v, settings, count, damping, first)

        steps += 1.0
        best, barrier = where(taken, value, best), where(taken, new_barrier, barrier)
        distance, length = where(taken, new_distance, distance), where(taken, new_length, 0.4 * length)
        remaining = distance * (1.0 + damping) + where(count > last_count, gap, 0.0)
        if m.linear and lane_bits(distance < _CLOSE):
            remaining = where(
                distance < _CLOSE, min(remaining, forecast_error(m, w, s, v, settings)), remaining
            )
        converged = taken & (remaining < tolerance)
        t.outcome[NLL], t.outcome[STEPS] = best - where(converged, distance, 0.0), steps
        t.outcome[DISTANCE] = where(taken, remaining, where(first, math.inf, t.outcome[DISTANCE]))
        slope = w.gradient[settings.poi] + column_dot(m, w, m.columns[poi_column], s.force)  # after the step
        t.outcome[SLOPE] = where(taken, slope, t.outcome[SLOPE])
        stuck = ~taken & (length < 1e-7)
        hopeless = taken & (_LEEWAY * remaining < best - t.rival[0])
        done = (converged | hopeless | stuck | (steps >= settings.patience)) & (t.job[0] >= 0.0)
        _advance(m, w, s, v, t, settings, taken, length)
        for j in range(n if m.linear and lane_bits(converged) else 0):  # the forecast is of the step's end
            t.theta[j] = where(converged, w.theta[j], t.theta[j])
