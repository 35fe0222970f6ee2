"""The share of frequentist experiments whose limit or interval holds the true strength.

Each experiment is analysed as if it had been observed, which is far dearer than its statistic. But the
verdict nearly follows that statistic, so experiments are ranked by it, all those around the turning point
are analysed, and a sample of the others. A single surprise in that sample has the whole side analysed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from histinfer.engine.arrays import Flags, Floats, Indices
from histinfer.methods.analysis import Analysis
from histinfer.methods.distribution import Estimate
from histinfer.methods.ensembles import exact
from histinfer.methods.ensembles.experiments import Frequentist
from histinfer.methods.ensembles.toys import REVISION, evaluate_many
from histinfer.methods.hypotest import Question
from histinfer.methods.statistics import statistic_named
from histinfer.model.model import Model
from histinfer.toys.job import Chunk

PRECISION = 0.005
_MOST_OUTCOMES = 2000
_ALL = 100  # up to this many experiments are all analysed
_BLOCK = 24

Verdicts = Callable[[Floats], Flags]  # whether the answer for each dataset holds the true strength


@dataclass(frozen=True)
class _Draws:
    mu: float
    experiments: Frequentist
    size: int = 256

    def describe(self) -> dict[str, Any]:
        return {"revision": REVISION, "datasets": "frequentist", "true_mu": self.mu, "size": self.size}

    def __call__(self, model: Model, rng: np.random.Generator) -> Chunk:
        return {"data": self.experiments.draw(model.likelihood, rng, self.size, np.zeros((1, 0)))[0]}


def _screened(data: Floats, verdicts: Verdicts) -> Flags:
    """The verdict on each dataset. They are ranked from the most harmless to the most extreme."""
    known = np.full(len(data), -1)

    def judge(rows: Indices) -> Indices:
        new = rows[known[rows] < 0]
        known[new] = verdicts(data[new])
        return known[rows]

    if len(data) <= _ALL:
        return np.asarray(judge(np.arange(len(data))) == 1)
    low, high = 0, len(data)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if judge(np.array([middle]))[0] else (low, middle)
    for side, usual in ((np.arange(high - 1, -1, -1), 1), (np.arange(high, len(data)), 0)):
        done, size = 0, _BLOCK
        while done < len(side) and (judge(side[done : done + size]) != usual).any():
            done, size = done + size, max(size, done + size)
        rest = side[done + size :]
        if (
            judge(rest[np.unique(np.geomspace(1, len(rest), _BLOCK).astype(int)) - 1] if len(rest) else rest)
            != usual
        ).any():
            judge(rest)
        known[rest[known[rest] < 0]] = usual
    return np.asarray(known == 1)


def _holds(analysis: Analysis, question: Question, mu: float, data: Floats, verdicts: Verdicts) -> Flags:
    distinct, repeats = np.unique(data, axis=0, return_inverse=True)
    statistic = statistic_named("lhc" if analysis.options.method == "bayes" else analysis.options.statistic)
    order = np.argsort(
        evaluate_many(analysis.runner, statistic, analysis.likelihood, distinct, question, mu)["x"]
    )
    held = np.empty(len(distinct), bool)
    held[order] = _screened(distinct[order], verdicts)
    return held[repeats]


def coverage_at(analysis: Analysis, question: Question, mu: float, verdicts: Verdicts) -> Estimate:
    """By an exact sum where the outcomes are few, and otherwise sampled to the absolute precision."""
    likelihood, options = analysis.likelihood, analysis.options
    experiments = Frequentist.at(likelihood, analysis.profile.theta(mu))
    if not options.toys:
        blocks = experiments.blocks(likelihood, exact.relevant_data(analysis.model))
        if found := exact.outcomes([blocks], experiments.means, _MOST_OUTCOMES):
            weights = np.exp(found[1][0])
            return Estimate(
                float(weights[_holds(analysis, question, mu, found[0], verdicts)].sum() / weights.sum())
            )
    job, precision = _Draws(mu, experiments), options.precision or PRECISION
    held, variance = np.empty(0, bool), options.cl * (1 - options.cl)
    while (wanted := options.toys or math.ceil(variance / precision**2)) > len(held):
        chunks = analysis.runner.run(
            analysis.model, [(job, range(len(held) // job.size, math.ceil(wanted / job.size)))]
        )[0]
        data = np.concatenate([chunk["data"] for chunk in chunks])[: options.toys]
        held = np.concatenate([held, _holds(analysis, question, mu, data, verdicts)])
        share = (held.sum() + 1) / (len(held) + 2)  # so that the error is never 0
        variance = share * (1 - share)
    analysis.tally.toys += len(held)
    return Estimate(float(held.mean()), {job.mu: math.sqrt(variance / len(held))})
