"""Calculators turn strengths into `HypoTest`s: by the formulae, or in an ensemble."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from histinfer.errors import InputError
from histinfer.methods.analysis import Analysis
from histinfer.methods.distribution import Distribution, Estimate, Gaussian, Weighted
from histinfer.methods.ensembles import exact
from histinfer.methods.ensembles.experiments import Experiments, experiments
from histinfer.methods.ensembles.tilts import tilts_for
from histinfer.methods.ensembles.toys import Pile, ToyJob, chunk_size, evaluate, grow_piles
from histinfer.methods.fitter import EXACT_TOLERANCE, TOY_TOLERANCE
from histinfer.methods.hypotest import HypoTest, Question
from histinfer.methods.nuisance.prior import control_channels
from histinfer.methods.statistics import statistic_named
from histinfer.methods.statistics.lhc import RootGaussian

# A strength that makes a rate negative is excluded by every experiment.
_IMPOSSIBLE = Gaussian(-math.inf, 0), Gaussian(math.inf, 0)
FULL_EFFORT, BAND_EFFORT = 2000, 100  # the edge of a band that sits on a discrete step would never settle
ROUGH_PRECISION = 0.08  # from here on a run is a first look, and starts smaller
_NOISY = 0.1  # an error on ln p so large that it, and the goal made from it, are rough too
ONE_TEST, MANY_TESTS = 2e7, 2e6  # the work that an exact sum may take, in units of `Likelihood.work`


@dataclass(frozen=True)
class _ChiSquare(RootGaussian):
    """χ² with one degree of freedom: both tails of √t̃."""

    def log_tail(self, x: float) -> Estimate:
        return super().log_tail(max(x, 0)) + math.log(2)

    def quantile(self, p: float) -> float:
        return super().quantile(p / 2)


class Goal(NamedTuple):
    """An error to reach. A sample stops growing at `effort`/error² toys, far above what is usually needed."""

    estimate: Estimate
    error: float
    effort: float = FULL_EFFORT


class Calculator:
    """By the asymptotic formulae."""

    smooth = True  # whether p-values are free of jumps
    largest_chunk = 1 << 30  # of toys; a caller that needs only a few of them lowers it

    def __init__(self, analysis: Analysis, question: Question) -> None:
        self.analysis, self.question = analysis, question
        self.statistic = statistic_named(analysis.options.statistic)

    def tests(self, mus: Sequence[float]) -> list[HypoTest]:
        """The tests of these strengths, with all toys so far."""
        self.statistic.prepare(self.analysis, self.question, mus, follow=True)
        return [HypoTest(self.question, mu, self.observed(mu), *self._formulae(mu)) for mu in mus]

    def test(self, mu: float) -> HypoTest:
        return self.tests([mu])[0]

    def observed(self, mu: float) -> float:
        key = ("observed", self.statistic.name, self.question, mu)
        return self.analysis.remember(key, lambda: self.statistic.observed(self.analysis, self.question, mu))

    def _impossible(self, mu: float) -> bool:
        return self.question is not Question.DISCOVERY and self.observed(mu) == math.inf

    def _formulae(self, mu: float) -> tuple[Distribution, Distribution]:
        if self._impossible(mu):
            return _IMPOSSIBLE
        if self.question is not Question.INTERVAL:
            return self.statistic.formulae(self.analysis, self.question, mu)
        if not self.statistic.profiles and self.analysis.likelihood.nuisances.any():
            raise InputError(
                f"{self.statistic.name} ignores the nuisance parameters, so χ² would give too short an interval. "
                "Use --method hybrid."
            )
        return _ChiSquare(0, 1), _ChiSquare(0, 1)

    def sharpen(self, goals: Sequence[Goal]) -> bool:
        """Draw toys towards each estimate's wanted error. False if no more are needed, or allowed."""
        return False


class EnsembleCalculator(Calculator):
    """By an exact sum where its work is within `budget`, and otherwise by toys.

    With `band=False`, a test lacks the distribution that only its band or CLs would need.
    """

    smooth = False

    def __init__(
        self, analysis: Analysis, question: Question, ensemble: str, *, band: bool, budget: float
    ) -> None:
        super().__init__(analysis, question)
        self.ensemble, self.band = ensemble, band and question is not Question.INTERVAL
        self._most = 0 if analysis.options.toys else int(budget / analysis.likelihood.work)
        self._sources: dict[float, Sequence[Pile | Distribution]] = {}
        self._counted: dict[Pile, tuple[int, int]] = {}

    def tests(self, mus: Sequence[float]) -> list[HypoTest]:
        new = [mu for mu in mus if mu not in self._sources]
        self.statistic.prepare(self.analysis, self.question, new)
        self._sources |= {mu: self._source(mu) for mu in new}
        piles = dict.fromkeys(
            source for mu in new for source in self._sources[mu] if isinstance(source, Pile)
        )
        options = self.analysis.options
        first = options.toys or (200 if (options.precision or 0) >= ROUGH_PRECISION else 500)
        self._grow([(pile, first) for pile in piles])
        found = ([s.distribution if isinstance(s, Pile) else s for s in self._sources[mu]] for mu in mus)
        return [
            HypoTest(self.question, mu, self.observed(mu), both[0], both[-1])
            for mu, both in zip(mus, found, strict=True)
        ]

    def _true_strengths(self, mu: float) -> list[float]:
        return [mu, 0.0] if self.band else [0.0 if self.question is Question.DISCOVERY else mu]

    def _source(self, mu: float) -> Sequence[Pile | Distribution]:
        if self._impossible(mu):
            return _IMPOSSIBLE
        if mu == 0 and self.question is Question.EXCLUSION:
            return [Gaussian(self.observed(mu), 0)]
        sources = [experiments(self.analysis, self.ensemble, true) for true in self._true_strengths(mu)]
        return self._summed(mu, sources) or [self._pile(mu, i, sources) for i in range(len(sources))]

    def _summed(self, mu: float, sources: list[Experiments]) -> list[Weighted] | None:
        analysis, likelihood = self.analysis, self.analysis.likelihood
        relevant = analysis.remember("relevant", lambda: exact.relevant_data(analysis.model))
        if (
            np.count_nonzero(relevant & sources[0].drawn) >= self._most.bit_length()
        ):  # each has two outcomes or more
            return None
        found = exact.outcomes(
            [source.blocks(likelihood, relevant) for source in sources], analysis.model.data, self._most
        )
        if found is None:
            return None
        data, log_p = found
        values = evaluate(self.statistic, likelihood, data, self.question, mu, EXACT_TOLERANCE)
        analysis.tally.failed_fits += int(values["failed"].sum())
        return [Weighted(values["x"], row, values["failed"], 200 * EXACT_TOLERANCE) for row in log_p]

    def _tolerance(self, mu: float) -> float:
        """The spread of q shrinks with the signal, and the fits must resolve it."""
        if self.statistic.compares_with_best(self.question):
            return TOY_TOLERANCE
        q_asimov = np.clip(2 * self.analysis.asimov(0).at(mu).nll[0], 1e-12, 1)
        return float(TOY_TOLERANCE * 10.0 ** math.floor(0.5 * math.log10(q_asimov) + 0.3))

    def _pile(self, mu: float, i: int, sources: list[Experiments]) -> Pile:
        analysis = self.analysis
        labels = {
            "ensemble": self.ensemble,
            "true_mu": self._true_strengths(mu)[i],
            "role": f"{i + 1} of {len(sources)}",
            "control": list(control_channels(analysis)) if self.ensemble == "hybrid" else [],
        }

        def make() -> Pile:
            found = tilts_for(analysis, self.statistic, self.question, mu, sources, i)
            mixture = np.vstack([np.zeros(analysis.likelihood.n_data), *found])
            size, tolerance = (
                min(chunk_size(analysis.likelihood, self.statistic.cost), self.largest_chunk),
                self._tolerance(mu),
            )
            return Pile(
                analysis,
                ToyJob(
                    self.statistic,
                    self.question,
                    mu,
                    analysis.floor,
                    tolerance,
                    sources[i],
                    mixture,
                    size,
                    labels,
                ),
            )

        return analysis.remember(
            (self.statistic.name, self.question, mu, analysis.options.toys, repr(labels)), make
        )

    def _grow(self, wanted: Sequence[tuple[Pile, float]]) -> None:
        grow_piles(wanted)
        tally = self.analysis.tally
        for pile, _ in wanted:
            toys, failed = self._counted.get(pile, (0, 0))
            self._counted[pile] = len(pile), int(pile.distribution.failed.sum())
            tally.toys += self._counted[pile][0] - toys
            tally.failed_fits += self._counted[pile][1] - failed

    def sharpen(self, goals: Sequence[Goal]) -> bool:
        if self.analysis.options.toys:
            return False
        wanted: dict[Pile, float] = {}
        for estimate, goal, effort in goals:
            if estimate.error <= goal:
                continue
            most = max(20_000, effort / goal**2)
            growth = 2 if estimate.error > _NOISY else 5
            asked = {
                pile: min(1.05 * size, growth * len(pile), most)
                for pile, size in estimate.sizes(goal).items()
            }
            asked = {pile: count for pile, count in asked.items() if count > len(pile)}
            if not asked and effort > BAND_EFFORT:
                self.analysis.tally.note(
                    "The toys stopped short of --precision; the errors say how far they got."
                )
            wanted |= {pile: max(count, wanted.get(pile, 0)) for pile, count in asked.items()}
        self._grow(list(wanted.items()))
        return bool(wanted)


def calculator_for(
    analysis: Analysis, question: Question, method: str, *, band: bool = True, budget: float = ONE_TEST
) -> Calculator:
    if method == "asymptotic":
        return Calculator(analysis, question)
    return EnsembleCalculator(analysis, question, method, band=band, budget=budget)
