"""Hamiltonian Monte Carlo on exp(−nll), with one chain in each lane.

A chain moves in coordinates u that have no bounds. Where a rate is negative the force is still defined, so a
trajectory may cross such a region, and only its end must lie outside.
"""

import math
from typing import NamedTuple

import numpy as np

from histinfer.engine.arrays import Arrays, Floats, Indices
from histinfer.engine.elementary import exp, log
from histinfer.engine.jit import helper, kernel
from histinfer.engine.lanes import WIDTH, LaneArray, Lanes, lane_array, splat, where
from histinfer.engine.objective import derivatives, nll, set_residuals
from histinfer.engine.rates import rates
from histinfer.engine.scratch import Point, load_rows, new_point, save_rows, take

PLAIN, ABOVE, BELOW, BETWEEN = range(4)  # θ = u; lower + eᵘ; upper − eᵘ; lower + (upper − lower)/(1 + e⁻ᵘ)


class Frame(NamedTuple):
    """The coordinates of the parameters that move, and their covariance S T² S."""

    moving: Indices
    kind: Indices  # (moving) one of the four above
    lower: Floats
    upper: Floats
    scale: Floats  # (moving) the diagonal of S
    axes: Floats  # (axes, moving) orthonormal; T is 1 in all other directions
    stretch: Floats  # (axes) T along each


class Moves(NamedTuple):
    """The random numbers of some trajectories, and room for their outcomes."""

    leaps: int  # in a trajectory
    steps: Floats  # (trajectories, WIDTH) the length of a leap
    kicks: Floats  # (trajectories · moving, WIDTH) standard normal
    margins: Floats  # (trajectories, WIDTH) exponential: the gain in energy up to which an end is accepted
    gains: Floats  # (trajectories, WIDTH) out: the gain in energy; infinite or NaN for a forbidden end
    thin: int
    path: Floats  # (WIDTH · trajectories / thin, moving) out: u after every `thin` trajectories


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
        if frame.kind[i] == PLAIN:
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
    set_residuals(m, w)
    derivatives(m, w)
    for i in range(len(frame.moving)):
        theta, slope = w.theta[frame.moving[i]], w.gradient[frame.moving[i]]
        above, below = theta - frame.lower[i], frame.upper[i] - theta
        if frame.kind[i] == BETWEEN:
            slope = (slope * above * below + above - below) / (frame.upper[i] - frame.lower[i])
        elif frame.kind[i] != PLAIN:
            slope = slope * (above if frame.kind[i] == ABOVE else -below) - 1.0
        force[i] = -frame.scale[i] * slope
    _stretch(frame, force, 2)
    return energy


@kernel
def wander(
    m: Arrays, buffer: Floats, frame: Frame, theta: Floats, data: Floats, chains: Floats, moves: Moves
) -> None:
    """Advance `chains`, which is (WIDTH, moving) in u. `theta` has the values of the other parameters."""
    w, n = new_point(m, buffer), len(frame.moving)
    here, pull, u, force, speed = (
        take(buffer, n),
        take(buffer, n),
        take(buffer, n),
        take(buffer, n),
        take(buffer, n),
    )
    steps, kicks, margins, gains = (
        _lanes(moves.steps),
        _lanes(moves.kicks),
        _lanes(moves.margins),
        _lanes(moves.gains),
    )
    load_rows(w.theta, theta, 0)
    load_rows(w.data, data, 0)
    load_rows(here, chains, 0)
    potential = _force(m, w, frame, here, pull, moves.leaps)
    for t in range(len(moves.steps)):
        step, gain, energy = steps[t], -potential, potential
        for i in range(n):
            u[i], force[i], speed[i] = here[i], pull[i], kicks[t * n + i]
            gain -= 0.5 * speed[i] * speed[i]
        _stretch(frame, speed, 1)
        for leap in range(moves.leaps):
            push = step if leap else 0.5 * step
            for i in range(n):
                speed[i] += push * force[i]
                u[i] += step * frame.scale[i] * speed[i]
            energy = _force(m, w, frame, u, force, (leap + 1) // moves.leaps)
        for i in range(n):
            speed[i] += 0.5 * step * force[i]
        _stretch(frame, speed, -1)
        for i in range(n):
            gain += 0.5 * speed[i] * speed[i]
        gains[t] = gain + energy
        accepted = gains[t] < margins[t]
        potential = where(accepted, energy, potential)
        for i in range(n):
            here[i], pull[i] = where(accepted, u[i], here[i]), where(accepted, force[i], pull[i])
        if (t + 1) % moves.thin == 0:
            save_rows(here, moves.path, t // moves.thin * WIDTH)
    save_rows(here, chains, 0)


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
