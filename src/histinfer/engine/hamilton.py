"""Hamiltonian Monte Carlo on exp(−nll), with one chain in each lane.

A chain moves in coordinates u that put near bounds at infinity. Where a rate is negative the force is still
defined, so a trajectory may cross such a region, and only its end must lie outside. Pulls that make the
density too steep for a trajectory are held during it, and take Metropolis steps after it.
"""

import math
from typing import NamedTuple

import numpy as np

from histinfer.engine.arrays import Arrays, Floats, Indices
from histinfer.engine.elementary import exp, log
from histinfer.engine.jit import helper, kernel
from histinfer.engine.lanes import WIDTH, LaneArray, Lanes, lane_array, splat, sqrt, where
from histinfer.engine.objective import gradient_alone, nll
from histinfer.engine.rates import rates
from histinfer.engine.scratch import Point, load_rows, new_point, save_rows, take

# θ = u; knee · sinh u; lower + eᵘ; upper − eᵘ; lower + (upper − lower)/(1 + e⁻ᵘ)
PLAIN, SIGNED, ABOVE, BELOW, BETWEEN = range(5)


class Frame(NamedTuple):
    """The coordinates of the parameters that move, and their covariance S T² S."""

    moving: Indices
    kind: Indices  # (moving) one of the five above
    lower: Floats
    upper: Floats
    knee: Floats
    scale: Floats  # (moving) the diagonal of S; 0 for a parameter that only hops
    axes: Floats  # (axes, moving) orthonormal; T is 1 in all other directions
    stretch: Floats  # (axes) T along each
    hops: Floats  # (hops, moving) the directions of Metropolis steps, times their widths


class Moves(NamedTuple):
    """The random numbers of some trajectories, and room for their outcomes."""

    leaps: int  # in a trajectory
    steps: Floats  # (trajectories, WIDTH) the length of a leap
    kicks: Floats  # (trajectories · moving, WIDTH) standard normal
    lengths: Floats  # (trajectories · hops, WIDTH) symmetric about 0
    margins: Floats  # (trajectories · (1 + hops), WIDTH) exponential: the gain in energy that is accepted
    gains: Floats  # (trajectories, WIDTH) out: the gain in energy; infinite or NaN for a forbidden end
    thin: int
    path: Floats  # (WIDTH · trajectories / thin, moving) out: u after every `thin` trajectories


class _Chain(NamedTuple):
    here: LaneArray  # u, with its force and its U
    pull: LaneArray
    potential: LaneArray
    u: LaneArray  # a proposal, with its force and its velocity
    force: LaneArray
    speed: LaneArray


@helper
def _lanes(rows: Floats) -> LaneArray:
    return lane_array(np.int64(rows.ctypes.data))


@helper
def _stretch(frame: Frame, vector: LaneArray, power: int) -> None:
    """Multiply by T to that power."""
    for k in range(len(frame.stretch)):
        along = splat(0.0)
        for i in range(len(frame.moving)):
            along += frame.axes[k, i] * vector[i]
        along *= frame.stretch[k] ** power - 1.0
        for i in range(len(frame.moving)):
            vector[i] += frame.axes[k, i] * along


@helper
def _place(w: Point, frame: Frame, u: LaneArray) -> Lanes:
    """Set `w.theta` from u, and return −ln |∂θ/∂u|: infinite out of bounds."""
    energy = splat(0.0)
    for i in range(len(frame.moving)):
        lower, upper, theta = frame.lower[i], frame.upper[i], u[i]
        if frame.kind[i] <= SIGNED:
            if frame.kind[i] == SIGNED:
                growth = exp(theta)
                theta = 0.5 * frame.knee[i] * (growth - 1.0 / growth)
                energy -= log(0.5 * frame.knee[i] * (growth + 1.0 / growth))
            energy += where((theta < lower) | (theta > upper), math.inf, splat(0.0))
        elif frame.kind[i] == BETWEEN:
            share = 1.0 / (1.0 + exp(-theta))
            energy += theta - 2.0 * log(share)
            theta = lower + (upper - lower) * share
        else:
            energy -= theta
            theta = lower + exp(theta) if frame.kind[i] == ABOVE else upper - exp(theta)
        w.theta[frame.moving[i]] = theta
    return energy


@helper
def _force(m: Arrays, w: Point, frame: Frame, u: LaneArray, force: LaneArray, with_energy: int) -> Lanes:
    """Fill `force` with −T² S ∂U/∂u. With energy, return U = nll − ln |∂θ/∂u|."""
    energy = _place(w, frame, u)
    if with_energy:
        energy += nll(m, w)
    else:
        rates(m, w)
    gradient_alone(m, w)
    for i in range(len(frame.moving)):
        theta, slope = w.theta[frame.moving[i]], w.gradient[frame.moving[i]]
        above, below = theta - frame.lower[i], frame.upper[i] - theta
        if frame.kind[i] == BETWEEN:
            slope = (slope * above * below + above - below) / (frame.upper[i] - frame.lower[i])
        elif frame.kind[i] == SIGNED:
            root = sqrt(theta * theta + frame.knee[i] ** 2)
            slope = slope * root - theta / root
        elif frame.kind[i] != PLAIN:
            slope = slope * (above if frame.kind[i] == ABOVE else -below) - 1.0
        force[i] = -frame.scale[i] * slope
    _stretch(frame, force, 2)
    return energy


@helper
def _glide(m: Arrays, w: Point, frame: Frame, c: _Chain, moves: Moves, t: int) -> None:
    """One leapfrog trajectory, and its Metropolis test."""
    n, step, kicks = len(frame.moving), _lanes(moves.steps)[t], _lanes(moves.kicks)
    gain, energy = -c.potential[0], c.potential[0]
    for i in range(n):
        c.u[i], c.force[i], c.speed[i] = c.here[i], c.pull[i], kicks[t * n + i]
        gain -= 0.5 * c.speed[i] * c.speed[i]
    _stretch(frame, c.speed, 1)
    for leap in range(moves.leaps):
        push = step if leap else 0.5 * step
        for i in range(n):
            c.speed[i] += push * c.force[i]
            c.u[i] += step * frame.scale[i] * c.speed[i]
        energy = _force(m, w, frame, c.u, c.force, (leap + 1) // moves.leaps)
    for i in range(n):
        c.speed[i] += 0.5 * step * c.force[i]
    _stretch(frame, c.speed, -1)
    for i in range(n):
        gain += 0.5 * c.speed[i] * c.speed[i]
    _lanes(moves.gains)[t] = gain + energy
    accepted = gain + energy < _lanes(moves.margins)[t * (len(frame.hops) + 1)]
    c.potential[0] = where(accepted, energy, c.potential[0])
    for i in range(n):
        c.here[i], c.pull[i] = where(accepted, c.u[i], c.here[i]), where(accepted, c.force[i], c.pull[i])


@helper
def _hop(m: Arrays, w: Point, frame: Frame, c: _Chain, moves: Moves, t: int) -> None:
    """One Metropolis step along each of `frame.hops`."""
    n, count = len(frame.moving), len(frame.hops)
    for k in range(count):
        length = _lanes(moves.lengths)[t * count + k]
        for i in range(n):
            c.u[i] = c.here[i] + length * frame.hops[k, i]
        energy = _place(w, frame, c.u)
        energy += nll(m, w)
        accepted = energy - c.potential[0] < _lanes(moves.margins)[t * (count + 1) + k + 1]
        c.potential[0] = where(accepted, energy, c.potential[0])
        for i in range(n):
            c.here[i] = where(accepted, c.u[i], c.here[i])


@kernel
def wander(
    m: Arrays, buffer: Floats, frame: Frame, theta: Floats, data: Floats, chains: Floats, moves: Moves
) -> None:
    """Advance `chains`, which is (WIDTH, moving) in u. `theta` has the values of the other parameters."""
    w, n = new_point(m, buffer), len(frame.moving)
    c = _Chain(
        take(buffer, n), take(buffer, n), take(buffer, 1), take(buffer, n), take(buffer, n), take(buffer, n)
    )
    load_rows(w.theta, theta, 0)
    load_rows(w.data, data, 0)
    load_rows(c.here, chains, 0)
    for t in range(len(moves.steps)):
        if t == 0 or len(frame.hops):
            c.potential[0] = _force(m, w, frame, c.here, c.pull, moves.leaps)
        _glide(m, w, frame, c, moves, t)
        _hop(m, w, frame, c, moves, t)
        if (t + 1) % moves.thin == 0:
            save_rows(c.here, moves.path, t // moves.thin * WIDTH)
    save_rows(c.here, chains, 0)


@kernel
def survey(
    m: Arrays,
    buffer: Floats,
    frame: Frame,
    theta: Floats,
    data: Floats,
    origins: Floats,
    offsets: Floats,
    logs: Floats,
) -> None:
    """logs[r, k] = −U at u = origins[r] + offsets[k], with row r of `theta` and of `data`."""
    w, n = new_point(m, buffer), len(frame.moving)
    origin, u, value = take(buffer, n), take(buffer, n), take(buffer, 1)
    for first in range(0, len(origins), WIDTH):
        load_rows(w.theta, theta, first)
        load_rows(w.data, data, first)
        load_rows(origin, origins, first)
        for k in range(len(offsets)):
            for i in range(n):
                u[i] = origin[i] + offsets[k, i]
            value[0] = _place(w, frame, u)
            value[0] += nll(m, w)
            for lane in range(min(WIDTH, len(origins) - first)):
                logs[first + lane, k] = -value[0, lane]
