"""Markov chains on a density, tuned by a pilot run whose random numbers are always the same."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from histinfer.engine.arrays import Floats, Indices
from histinfer.engine.hamilton import PLAIN, Frame, Moves, survey, wander
from histinfer.engine.lanes import WIDTH
from histinfer.engine.likelihood import Likelihood
from histinfer.engine.scratch import new_buffer
from histinfer.methods.nuisance.density import Density, constrained
from histinfer.methods.nuisance.frames import frame_of, jumps_between_peaks, steep_pulls, with_hops
from histinfer.toys.threads import serial_blas

_ACCEPTANCE = 0.8
_QUARTER_TURN = 1.7  # after π/2, a trajectory in a normal density has forgotten its start
_MOST_LEAPS = 48
_LONG_PILOT = 128
_LEAST_YIELD = 0.1
_SLOW = 5  # a parameter whose memory is this many trajectories gets a hop of its own
_HOPS = np.array([-1.9, -1.9, -0.7, 0.7, 1.9, 1.9])  # in widths; short steps would be accepted but go nowhere
_DEAR_FRAME = 600  # parameters; with more, a second and better frame costs more than it saves
_BLOCK = 64  # trajectories whose random numbers are held at once


def _memories(values: Floats) -> Floats:
    """The correlation time 1 + 2 Σρ of each quantity in (trajectories, chains, quantities)."""
    centred = values - values.mean(axis=(0, 1))
    variance = np.mean(centred**2, axis=(0, 1))
    time, open_ = np.ones(len(variance)), variance > 0
    for lag in range(1, len(values) // 2):
        correlation = np.mean(centred[lag:] * centred[:-lag], axis=(0, 1)) / np.maximum(variance, 1e-300)
        open_ &= correlation > 0.08
        if not open_.any():
            break
        time += 2 * np.where(open_, correlation, 0)
    return time


@dataclass(frozen=True)
class Chains:
    """WIDTH chains that are ready to go."""

    density: Density
    frame: Frame
    jumps: Floats  # (jumps, moving) hops that are made at their exact length, forwards or back
    starts: Floats  # (WIDTH, moving) in u
    step: float = 0.5
    duration: float = _QUARTER_TURN
    memory: float = 1.0  # trajectories until the rates are uncorrelated
    walled: bool = True  # whether a negative rate stops a chain, or is only left out of its draws
    slow: tuple[int, ...] = ()  # among the moving parameters

    @classmethod
    def tuned(
        cls,
        likelihood: Likelihood,
        density: Density,
        pilot: int = 48,
        walled: bool = True,
        longest: float = math.inf,
    ) -> Self:
        """`pilot` is the least number of trajectories from which the memory is measured, up to `longest`."""
        rng, at, steep = np.random.default_rng(0), density.coordinates, steep_pulls(likelihood, density)
        with serial_blas():  # rounding must not depend on the threads
            starts, jumps = (
                np.tile(at.u(density.centre), (WIDTH, 1)),
                jumps_between_peaks(likelihood, density),
            )
            frame = frame_of(likelihood, density, density.centre[None], steep)
            chains = cls(density, frame, jumps, starts, walled=walled)._adapted(
                likelihood, rng, 10 if steep.any() else 5
            )
            if len(at.moving) <= _DEAR_FRAME:
                frame = frame_of(likelihood, density, at.theta(chains.starts, density.centre), steep)
            chains = replace(chains, frame=frame)._adapted(likelihood, rng, 6)
            path = chains._run(likelihood, rng, chains.starts.copy(), pilot, 1)[0]
            times = np.where(steep, 0, _memories(path))
            slow = np.argsort(-times)[: min(np.count_nonzero(times > _SLOW), 8)]
            frame = with_hops(frame, slow, path[:, :, slow].std(axis=(0, 1)))
            chains = replace(chains, frame=frame, starts=path[-1].copy(), slow=tuple(slow))
            watched = np.union1d(np.flatnonzero(steep), np.abs(jumps).argmax(axis=1))
            return chains._timed(likelihood, rng, path[: 0 if len(slow) else None], watched, pilot, longest)

    @classmethod
    def for_prior(cls, likelihood: Likelihood, density: Density) -> Self:
        """With a long pilot, for `draw`.

        Negative rates can cut a prior into pieces that no chain connects, so the chains ignore them unless
        that wastes most draws. A factor that trades against others near 0 may do better unbent.
        """
        chains, at = cls.tuned(likelihood, density, _LONG_PILOT, walled=False), density.coordinates
        if len(chains._allowed(likelihood, np.random.default_rng(1), 32)) < _LEAST_YIELD * 32 * WIDTH:
            chains = cls.tuned(likelihood, density, _LONG_PILOT)
        kind = at.kind.copy()
        kind[[i for i in chains.slow if not constrained(likelihood)[at.moving[i]]]] = PLAIN
        if chains.memory < 3 or np.array_equal(kind, at.kind):
            return chains
        unbent = replace(density, coordinates=replace(at, kind=kind))
        other = cls.tuned(likelihood, unbent, _LONG_PILOT, chains.walled)
        return other if other.memory < chains.memory else chains

    def _timed(
        self,
        likelihood: Likelihood,
        rng: np.random.Generator,
        path: Floats,
        watched: Indices,
        pilot: int,
        longest: float,
    ) -> Self:
        """Go on from `path` until it is ten times as long as the memory of the rates and of `watched`."""
        state, density, memory = self.starts.copy(), self.density, float(pilot)
        while True:
            if len(path):
                u = path.reshape(-1, path.shape[2])
                rates = likelihood.rates(density.coordinates.theta(u, density.centre))
                # Ranks, since a rare huge rate would rule a variance.
                ranks = np.column_stack([np.searchsorted(np.sort(x), x) for x in (*rates.T, *u.T[watched])])
                memory = float(_memories(ranks.reshape(len(path), WIDTH, -1).astype(float)).max())
            if len(path) >= min(10 * min(memory, longest), 32 * pilot):
                return replace(self, starts=state, memory=min(memory, longest))
            path = np.concatenate([path, self._run(likelihood, rng, state, max(pilot, len(path)), 1)[0]])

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
        if not self.walled and arrays.guarded.any():
            arrays = arrays._replace(rate_floor=max(arrays.rate_floor, 0.0))
        leaps = min(math.ceil(self.duration / self.step), _MOST_LEAPS)
        path, gains = np.empty((trajectories // thin, WIDTH, size)), np.empty((trajectories, WIDTH))
        frame = self.frame._replace(hops=np.vstack([self.jumps, self.frame.hops]))
        block = thin * max(_BLOCK // thin, 1)
        for first in range(0, trajectories, block):
            shape = (min(block, trajectories - first), WIDTH)
            # Steps vary so that no trajectory resonates, and a few are short enough to leave a tight corner.
            steps = self.step * rng.uniform(0.7, 1.2, shape) * np.where(rng.random(shape) < 0.1, 0.25, 1)
            kicks = rng.standard_normal((shape[0] * size, WIDTH))
            lengths = rng.choice(_HOPS, (shape[0], len(frame.hops), WIDTH))
            lengths *= rng.uniform(0.6, 1.4, lengths.shape)
            lengths[:, : len(self.jumps)] = np.sign(lengths[:, : len(self.jumps)])
            lengths, part = lengths.reshape(-1, WIDTH), path[first // thin :]
            margins = rng.standard_exponential((shape[0] + len(lengths), WIDTH))
            moves = Moves(leaps, steps, kicks, lengths, margins, gains[first:], thin, part.reshape(-1, size))
            theta, data = np.array([self.density.centre]), np.array([self.density.data])
            wander(arrays, new_buffer(arrays, 5 * size), frame, theta, data, state, moves)
        return path, gains

    def walk(self, likelihood: Likelihood, rng: np.random.Generator, length: int, thin: int) -> Floats:
        """u as (length, WIDTH, moving), once the chains have forgotten their common starts."""
        state, settling = self.starts.copy(), math.ceil(3 * self.memory) + 2
        self._run(likelihood, rng, state, settling, settling)
        return self._run(likelihood, rng, state, length * thin, thin)[0]

    def _allowed(self, likelihood: Likelihood, rng: np.random.Generator, length: int) -> Floats:
        """With a correlation (τ − 1)/(τ + 1) for each trajectory, under 2% is left after 2τ."""
        u = self.walk(likelihood, rng, length, math.ceil(2 * self.memory))
        theta = self.density.coordinates.theta(u.reshape(-1, u.shape[2]), self.density.centre)
        return theta if self.walled else theta[(likelihood.rates(theta) >= 0).all(axis=1)]

    def draw(self, likelihood: Likelihood, rng: np.random.Generator, size: int) -> Floats:
        """θ as (size, parameters), as good as independent."""
        parts, tried = [np.empty((0, len(self.density.centre)))], 0
        while (found := sum(map(len, parts))) < size:
            length = math.ceil((size - found) * (1.1 * tried / (found + 1) if tried else 1) / WIDTH)
            parts.append(self._allowed(likelihood, rng, length))
            tried += length * WIDTH
        return np.concatenate(parts)[:size]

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
