"""A cheap model and job for the runner, importable by Dask workers too."""

import time
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Model:
    shift: float = 0.0

    @property
    def digest(self):
        return f"model-{self.shift}"


@dataclass(frozen=True)
class Gauss:
    mu: float = 1.0
    size: int = 64
    pause: float = 0.0

    def describe(self):
        return {"kind": "gauss", "mu": self.mu}

    def __call__(self, model, rng):
        time.sleep(self.pause)
        q = rng.normal(self.mu, size=(3, self.size)).T + model.shift  # 2-D, and not in C order
        return {"q": q, "log_weight": rng.random(self.size), "failed": rng.random(self.size) < 0.1}


class Forbidden(Gauss):
    """The same toys, which must come from the store."""

    def __call__(self, model, rng):
        raise AssertionError("a stored chunk was drawn again")


def point(runner, shift):
    """What a signal point does inside `Runner.map`."""
    (chunks,) = runner.run(Model(shift), [(Gauss(), range(3))])
    return sum(chunk["q"].sum() for chunk in chunks + runner.others(Model(shift), Gauss()))


def assert_same(chunks, expected):
    assert len(chunks) == len(expected)
    for chunk, other in zip(chunks, expected, strict=True):
        assert list(chunk) == list(other)
        for name in chunk:
            np.testing.assert_array_equal(chunk[name], other[name], strict=True)
