"""Markov chains on a density, tuned by a pilot run whose random numbers are always the same."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from histinfer.engine.arrays import Floats
from histinfer.engine.hamilton import PLAIN, Frame, Moves, survey, wander
from histinfer.engine.lanes import WIDTH
from histinfer.engine.likelihood import Likelihood
from histinfer.engine.scratch import new_buffer
from histinfer.methods.nuisance.density import Density
from histinfer.toys.threads import serial_blas

_ACCEPTANCE = 0.8
_QUARTER_TURN = 1.7  # after π/2, a trajectory in a normal density has forgotten its start
_MOST_LEAPS = 48
_BLOCK = 64  # trajectories whose random numbers are held at once


def _frame(likelihood: Likelihood, density: Density, points: Floats) -> Frame:
    """From the Hessian in u, averaged over `points`, which also shows where a narrow ridge is curved."""
    at = density.coordinates
    rows, diagonal = [], np.zeros(len(at.moving))
    for theta in points:
        slopes, weights, curvature = density.linearised(likelihood, theta)
        slope = at.slope(theta)
        rows.append((np.sqrt(weights / len(points))[:, None] * slopes * slope)[density.measured])
        diagonal += (curvature * slope**2 + 0.25 * (at.kind != PLAIN)) / len(points)
    stacked = np.concatenate(rows)
    covariance = np.linalg.inv(stacked.T @ stacked + np.diag(diagonal))
    scale = np.sqrt(np.diag(covariance))
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    kept = (variances < 0.6) | (variances > 2)
    stretch = np.sqrt(np.maximum(variances[kept], 1e-16))
    return Frame(at.moving, at.kind, at.lower, at.upper, scale, axes.T[kept].copy(), stretch)


def _memory(values: Floats) -> float:
    """The correlation time 1 + 2 Σρ, of the slowest quantity in (trajectories, chains, quantities)."""
    centred = values - values.mean(axis=(0, 1))
    variance = np.mean(centred**2, axis=(0, 1))
    time, open_ = np.ones(len(variance)), variance > 0
    for lag in range(1, len(values) // 2):
        correlation = np.mean(centred[lag:] * centred[:-lag], axis=(0, 1)) / np.maximum(variance, 1e-300)
        open_ &= correlation > 0.08
        if not open_.any():
            break
        time += 2 * np.where(open_, correlation, 0)
    return float(time.max(initial=1))


@dataclass(frozen=True)
class Chains:
    """WIDTH chains that are ready to go."""

    density: Density
    frame: Frame
    starts: Floats  # (WIDTH, moving) in u
    step: float = 0.5
    duration: float = _QUARTER_TURN
    memory: float = 1.0  # trajectories until the rates are uncorrelated

    @classmethod
    def tuned(cls, likelihood: Likelihood, density: Density, pilot: int = 48) -> Self:
        """`pilot` is the least number of trajectories from which the memory is measured."""
        rng, at = np.random.default_rng(0), density.coordinates
        with serial_blas():  # rounding must not depend on the threads
            starts = np.tile(at.u(density.centre), (WIDTH, 1))
            chains = cls(density, _frame(likelihood, density, density.centre[None]), starts)
            chains = chains._adapted(likelihood, rng, 5)
            frame = _frame(likelihood, density, at.theta(chains.starts, density.centre))
            chains = replace(chains, frame=frame)._adapted(likelihood, rng, 6)
            path = np.empty((0, WIDTH, len(at.moving)))
            while len(path) < min(max(pilot, 10 * chains.memory), 32 * pilot):
                more = chains._run(likelihood, rng, chains.starts.copy(), max(pilot, len(path)), 1)[0]
                path = np.concatenate([path, more])
                rates = likelihood.rates(at.theta(path, density.centre).reshape(-1, len(density.centre)))
                roots = np.sqrt(np.abs(rates)).reshape(len(path), WIDTH, -1)
                chains = replace(chains, starts=path[-1].copy(), memory=_memory(roots - roots[0, 0]))
        return chains

    def _adapted(self, likelihood: Likelihood, rng: np.random.Generator, rounds: int) -> Self:
        """Shorter leaps where the energy is not kept, and shorter trajectories where most end past a wall."""
        chains, done = self, 0
        for _ in range(rounds + 20):
            starts = chains.starts.copy()
            gains = chains._run(likelihood, rng, starts, 4, 4)[1]
            allowed = gains[np.isfinite(gains)]
            acceptance = np.exp(-np.maximum(allowed, 0)).mean() if len(allowed) else 0.0
            step = min(chains.step * math.exp(1.5 * (acceptance - _ACCEPTANCE) / math.sqrt(1 + done)), 0.9)
            duration = chains.duration * (0.7 if len(allowed) < 0.35 * gains.size else 1.2)
            duration = min(max(duration, step), _QUARTER_TURN)
            chains = replace(chains, starts=starts, step=step, duration=duration)
            done += acceptance > 0.4
            if done == rounds:
                break
        return chains

    def _run(
        self, likelihood: Likelihood, rng: np.random.Generator, state: Floats, trajectories: int, thin: int
    ) -> tuple[Floats, Floats]:
        """Advance `state`. Gives u as (trajectories / thin, WIDTH, moving), and the gains in energy."""
        arrays, size = likelihood.measuring(self.density.measured).arrays, state.shape[1]
        leaps = min(math.ceil(self.duration / self.step), _MOST_LEAPS)
        path, gains = np.empty((trajectories // thin, WIDTH, size)), np.empty((trajectories, WIDTH))
        block = thin * max(_BLOCK // thin, 1)
        for first in range(0, trajectories, block):
            shape = (min(block, trajectories - first), WIDTH)
            # Steps vary so that no trajectory resonates, and a few are short enough to leave a tight corner.
            steps = self.step * rng.uniform(0.7, 1.2, shape) * np.where(rng.random(shape) < 0.1, 0.25, 1)
            kicks, margins = rng.standard_normal((shape[0] * size, WIDTH)), rng.standard_exponential(shape)
            part = path[first // thin :].reshape(-1, size)
            moves = Moves(leaps, steps, kicks, margins, gains[first:], thin, part)
            theta, data = np.array([self.density.centre]), np.array([self.density.data])
            wander(arrays, new_buffer(arrays, 5 * size), self.frame, theta, data, state, moves)
        return path, gains

    def walk(self, likelihood: Likelihood, rng: np.random.Generator, length: int, thin: int) -> Floats:
        """u as (length, WIDTH, moving), once the chains have forgotten their common starts."""
        state, settling = self.starts.copy(), math.ceil(3 * self.memory) + 2
        self._run(likelihood, rng, state, settling, settling)
        return self._run(likelihood, rng, state, length * thin, thin)[0]

    def draw(self, likelihood: Likelihood, rng: np.random.Generator, size: int) -> Floats:
        """θ as (size, parameters). With ρ = (τ − 1)/(τ + 1) a trajectory, under 2% is left after 2τ."""
        u = self.walk(likelihood, rng, -(-size // WIDTH), math.ceil(2 * self.memory))
        return self.density.coordinates.theta(u.reshape(-1, u.shape[2])[:size], self.density.centre)

    def log_around(
        self, likelihood: Likelihood, theta: Floats, data: Floats, origins: Floats, offsets: Floats
    ) -> Floats:
        """ln L |∂θ/∂u| at u = origin + offset, as (origins, offsets).

        Each origin has its row of `data`, and of `theta` for the parameters that stay.
        """
        arrays, logs = likelihood.arrays, np.empty((len(origins), len(offsets)))
        theta, data, origins, offsets = (
            np.require(a, np.float64, ["C", "W"]) for a in (theta, data, origins, offsets)
        )
        survey(
            arrays, new_buffer(arrays, 2 * origins.shape[1]), self.frame, theta, data, origins, offsets, logs
        )
        return logs
