"""Toys of one statistic under one hypothesis: the job that makes them, and the pile that collects them."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from histinfer.engine.arrays import Flags, Floats
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.analysis import Analysis
from histinfer.methods.distribution import Weighted
from histinfer.methods.ensembles.experiments import Experiments
from histinfer.methods.fitter import TOY_TOLERANCE
from histinfer.methods.hypotest import Question
from histinfer.methods.statistics.base import Statistic
from histinfer.model.model import Model
from histinfer.toys.job import Chunk
from histinfer.toys.runner import Runner
from histinfer.toys.stock import Stock, grow
from histinfer.toys.threads import completed

REVISION = 1  # raise it when stored toys would no longer follow the same distribution as new ones
TIES = 4  # values of q tie within this many fit tolerances


def chunk_size(likelihood: Likelihood, cost: int = 1) -> int:
    """A power of two that makes a chunk take some tens of milliseconds."""
    work = likelihood.work * (1 + sum(lever.valleys for lever in likelihood.levers) // 3)
    return max(64, int(2 ** min(round(math.log2(8e6 / work)), 13)) // cost)


def evaluate(
    statistic: Statistic,
    likelihood: Likelihood,
    data: Floats,
    question: Question,
    mu: float,
    tolerance: float,
) -> Chunk:
    """x for each dataset, and whether a fit failed on it."""
    fits = statistic.fitter(likelihood, data, tolerance)
    return {"x": statistic.values(fits, question, mu), "failed": fits.failed}


def evaluate_many(
    runner: Runner, statistic: Statistic, likelihood: Likelihood, data: Floats, question: Question, mu: float
) -> Chunk:
    """As `evaluate` does for toys, in chunks on the runner's threads."""
    size = chunk_size(likelihood, statistic.cost)
    chunks = runner.map(
        lambda _, rows: evaluate(statistic, likelihood, rows, question, mu, TOY_TOLERANCE),
        None,
        np.split(data, range(size, len(data), size)),
        local=True,
    )
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def _distinct(data: Floats, drawn: Flags) -> tuple[Any, Any]:
    """With only a few counts drawn, most toys repeat an earlier one: its rows, and each toy's place among them."""
    counts = data[:, drawn] if np.count_nonzero(drawn) <= 4 else None
    if counts is None or counts.max(initial=0) >= 2**13 or (counts != np.abs(np.rint(counts))).any():
        return slice(None), slice(None)
    if np.prod(3 * counts[:256].std(axis=0) + 1) > 4 * len(counts):  # about the number of likely outcomes
        return slice(None), slice(None)
    return np.unique(
        counts @ 2.0 ** (13 * np.arange(counts.shape[1])), return_index=True, return_inverse=True
    )[1:]


@dataclass(frozen=True)
class ToyJob:
    statistic: Statistic
    question: Question
    mu: float
    floor: float
    tolerance: float
    experiments: Experiments
    tilts: Floats
    size: int
    labels: dict[str, Any]  # what, with the model, fixes `experiments` and `tilts`

    def describe(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("mu", "tolerance", "size")}
        named = {"statistic": self.statistic.name, "question": self.question.value, "floor": repr(self.floor)}
        return {"revision": REVISION, **plain, **named, **self.labels}

    def __call__(self, model: Model, rng: np.random.Generator) -> Chunk:
        likelihood = model.likelihood.floored(self.floor)
        data, log_weight = self.experiments.draw(likelihood, rng, self.size, self.tilts)
        rows, repeats = _distinct(data, self.experiments.drawn)
        chunk = evaluate(self.statistic, likelihood, data[rows], self.question, self.mu, self.tolerance)
        chunk = {
            "q": self.statistic.sign(self.question) * chunk["x"][repeats],
            "failed": chunk["failed"][repeats] & (log_weight > -np.inf),
        }
        if len(self.tilts) > 1:  # shuffled, so that the first toys of a chunk are a fair sample too
            order = rng.permutation(self.size)
            chunk = {name: values[order] for name, values in (chunk | {"log_weight": log_weight}).items()}
        return chunk


class Pile(Stock):
    """The toys of one job so far, as a distribution."""

    job: ToyJob

    def __init__(self, analysis: Analysis, job: ToyJob) -> None:
        super().__init__(analysis.runner, analysis.model, job, analysis.options.toys)
        self._distribution: Weighted | None = None

    @property
    def distribution(self) -> Weighted:
        if self._distribution is None or len(self._distribution.x) != len(self):
            self._distribution = Weighted(
                self.job.statistic.sign(self.job.question) * self.column("q"),
                self.column("log_weight"),
                self.column("failed"),
                TIES * self.job.tolerance,
                self,
            )
        return self._distribution


def grow_piles(wanted: Sequence[tuple[Pile, float]]) -> None:
    grow(wanted)
    # On a small model, sorting a large pile rivals its fits.
    if large := [pile for pile, _ in wanted if len(pile) > 100_000]:
        deque(completed(lambda _, pile: pile.distribution, None, large, large[0].runner.threads), maxlen=0)
