"""A cheap model and job for the runner, importable by Dask workers too."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from histinfer.toys.runner import Runner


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


def draw(indices=range(6), job=None, model=None, seed=1, **options):
    with Runner(seed=seed, **options) as runner:
        return runner.run(model or Model(), [(job or Gauss(), indices)])[0]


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


@contextmanager
def started(*arguments, **options):
    """A Python process that can import this module and hears Ctrl-C, killed at the end of the block."""
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs inherit "ignore"
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
