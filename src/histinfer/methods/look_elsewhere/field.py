"""The Gaussian-process form (arXiv:2206.12328): the signed √q(0) of all points as one normal vector Z.

Its tail is sampled as in arXiv:1710.06965. Choose one of the K points at random, and draw Z given that this
point exceeds the level. If S points then exceed it, the trial factor is K ⟨1/S⟩, at any significance.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from histinfer.engine.arrays import Floats
from histinfer.methods.distribution import log_normal_tail
from histinfer.methods.look_elsewhere.sample import gather
from histinfer.methods.look_elsewhere.search import Search
from histinfer.toys.job import Chunk
from histinfer.toys.runner import Runner

_COMMON = 0.4  # a global p0 above this is known better from plain draws
_LEVEL_STEP = 0.08  # in ln(1 + Z), between the levels that a trial factor is interpolated from


class Tail(NamedTuple):
    """A p-value."""

    log_p: float
    relative_error: float = 0.0


@dataclass(frozen=True)
class Field:
    scores: Floats  # (points, data), unit vectors
    digest: str

    @classmethod
    def of(cls, search: Search) -> "Field":
        """Without the points whose q(0) is always 0."""
        scores = search.scores[search.scores.any(axis=1)]
        return cls(scores[:, scores.any(axis=0)], search.digest)


@dataclass(frozen=True)
class _FieldJob:
    levels: tuple[float, ...]
    size: int = 1024

    def describe(self) -> dict[str, Any]:
        return {"revision": 1, "form": "gaussian-process", "levels": [f"{z:.5g}" for z in self.levels]}

    def __call__(self, model: Field, rng: np.random.Generator) -> Chunk:
        from scipy.special import log_ndtr, ndtri_exp

        scores, rows = model.scores, np.arange(self.size)
        z = rng.standard_normal((self.size, scores.shape[1])) @ scores.T
        chosen, log_uniform = rng.integers(len(scores), size=self.size), -rng.exponential(size=self.size)
        correlations = scores[chosen] @ scores.T
        rest = z - correlations * z[rows, chosen, None]
        factors = np.empty((self.size, len(self.levels)))
        for k, level in enumerate(self.levels):
            height = -ndtri_exp(log_ndtr(-level) + log_uniform)
            above = np.count_nonzero(rest + correlations * height[:, None] >= level, axis=1)
            factors[:, k] = len(scores) / np.maximum(above, 1)
        return {"trial_factor": factors, "maximum": z.max(axis=1)}


def _plain_tail(maxima: Floats, level: float) -> Tail:
    p = float(np.mean(maxima >= level))
    return Tail(math.log(p), math.sqrt(max(1 - p, 1 / len(maxima)) / (p * len(maxima))))


def _tail(draws: Chunk, k: int, level: float) -> Tail:
    factors = draws["trial_factor"][:, k]
    log_p = math.log(factors.mean()) + log_normal_tail(level)
    if log_p > math.log(_COMMON) and factors.std() > 0:
        return _plain_tail(draws["maximum"], level)
    spread = max(float(factors.var() / factors.mean() ** 2), (factors.max() > 1) / len(factors))
    return Tail(log_p, math.sqrt(spread / len(factors)))


def _draws(field: Field, levels: list[float], runner: Runner, precision: float) -> Chunk:
    def shortfall(draws: Chunk) -> float:
        return max(_tail(draws, k, level).relative_error for k, level in enumerate(levels)) / precision

    return gather(runner, field, _FieldJob(tuple(levels)), shortfall, 4096, 1000 / precision**2)


def global_tail(field: Field, level: float, runner: Runner, precision: float) -> Tail:
    """P(max Z ≥ level)."""
    return _tail(_draws(field, [level], runner, precision), 0, level)


def global_log_ps(field: Field, levels: Floats, runner: Runner, precision: float) -> list[float]:
    """ln P(max Z ≥ level) at many levels, from one sample."""
    places = np.log1p(levels) / _LEVEL_STEP
    steps = np.unique([np.floor(places), np.ceil(places)])
    draws = _draws(field, np.expm1(_LEVEL_STEP * steps).tolist(), runner, precision)
    log_factors = np.interp(places, steps, np.log(draws["trial_factor"].mean(axis=0)))
    log_ps = [
        float(factor) + log_normal_tail(level) for factor, level in zip(log_factors, levels, strict=True)
    ]
    return [
        _plain_tail(draws["maximum"], level).log_p if log_p > math.log(_COMMON) and factor > 0 else log_p
        for log_p, level, factor in zip(log_ps, levels, log_factors, strict=True)
    ]
