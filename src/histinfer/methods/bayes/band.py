"""The expected band of a Bayesian limit, over frequentist experiments without signal.

Where the outcomes can be listed, each edge is the limit of one of them. Otherwise many toys are ranked by
the limit of their profile likelihood, and true limits of some toys at each edge correct that.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from histinfer.engine import search
from histinfer.engine.arrays import Floats
from histinfer.engine.sampling import draw_data
from histinfer.errors import HistinferError
from histinfer.methods.analysis import Analysis, Tally
from histinfer.methods.bayes.bank import ENOUGH_DRAWS, Bank
from histinfer.methods.bayes.marginal import credible_limit, exact_marginal
from histinfer.methods.bayes.posterior import Posterior
from histinfer.methods.bayes.sources import Evaluated, Marginal, UnsettledError
from histinfer.methods.bayes.strength_prior import StrengthPrior
from histinfer.methods.bayes.survey import Survey
from histinfer.methods.distribution import SIGMAS, Estimate
from histinfer.methods.ensembles.exact import outcomes, relevant_data
from histinfer.methods.ensembles.experiments import Frequentist
from histinfer.methods.nuisance.control import RunawayError
from histinfer.model.model import Model
from histinfer.toys.job import Chunk
from histinfer.toys.runner import Runner
from histinfer.toys.stock import Stock, grow

REVISION = 1
_LEVELS = np.array([NormalDist().cdf(sigmas) for sigmas in SIGMAS])
_MOST_OUTCOMES, _MOST_TOYS, _MOST_NEIGHBOURS = 20_000, 500_000, 32
_LOOSE = 0.06  # at this scatter of true limits about the profile likelihood's, it no longer ranks the toys


def _nodes(count: int) -> Floats:
    """Chebyshev points in √μ, as fractions of the range of μ. They follow n ln μ better than points in μ."""
    return ((1 + chebyshev.chebpts1(count)) / 2) ** 2


def _rough_limits(logs: Floats, reach: float, prior: StrengthPrior, cl: float) -> Floats:
    """The limit of each row of ln L at `_nodes`, with the strength held under `reach`."""
    count, roots = logs.shape[1], np.linspace(0, 1, 257)
    middles = (roots[1:] + roots[:-1]) / 2
    basis = chebyshev.chebvander(2 * middles - 1, count - 1) @ np.linalg.inv(
        chebyshev.chebvander(chebyshev.chebpts1(count), count - 1)
    )
    logs = np.where(np.isfinite(logs), logs, np.min(logs, initial=0, where=np.isfinite(logs)) - 10) @ basis.T
    mass = (
        np.exp(logs - logs.max(axis=1, keepdims=True)) * middles * prior.density(reach * middles**2) + 1e-300
    )
    cumulative = np.cumsum(mass, axis=1)
    rows, wanted = np.arange(len(mass)), cl * cumulative[:, -1]
    cell = (cumulative >= wanted[:, None]).argmax(axis=1)
    return np.asarray(
        reach * (roots[cell + 1] - roots[1] * (cumulative[rows, cell] - wanted) / mass[rows, cell]) ** 2
    )


@dataclass(frozen=True)
class BandJob:
    """Experiments without signal, and the profile likelihood of each."""

    theta: Floats  # the fit without signal
    reach: float
    size: int = 256

    def describe(self) -> dict[str, Any]:
        return {"kind": "Bayesian band", "revision": REVISION, "reach": self.reach, "size": self.size}

    def __call__(self, model: Model, rng: np.random.Generator) -> Chunk:
        held, ensemble = model.likelihood.conditional(), Frequentist.at(model.likelihood, self.theta)
        data = draw_data(rng, self.size, ensemble.means, ensemble.sigmas)
        theta, logs = self.theta, []
        for mu in self.reach * _nodes(6):
            fits = search.nearest(held, data, held.at(theta, mu), 2e-3)
            theta = fits.theta
            logs.append(-fits.nll)
        return {"data": data, "log_profile": np.column_stack(logs)}


class _Band:
    def __init__(self, analysis: Analysis, asimov: Posterior, goal: float) -> None:
        self.analysis, self.goal, self.prior = analysis, goal, StrengthPrior.of(analysis.options.prior)
        # A coarse number, so that runs with other seeds make the same job.
        self.reach = min(
            2.0 ** math.ceil(math.log2(3 * asimov.quantile(analysis.options.cl))), self.prior.upper
        )
        self._halvings = 2 * max(len(asimov.panels) - 4, 2)  # for a toy: twice what the Asimov data needed
        self.marginal: Marginal | None = exact_marginal(analysis)
        self._limits: dict[bytes, float] = {}

    def limits(self, data: Floats) -> Floats:
        """The true limit of each experiment. NaN if its chains stay in different peaks at different strengths."""
        new = {row.tobytes(): row for row in data if row.tobytes() not in self._limits}
        runner = self.analysis.runner
        found = runner.map(self._limit, runner.twin(), new.values(), local=True)
        for key, (limit, tally) in zip(new, found, strict=True):
            self._limits[key] = limit
            self.analysis.tally.add(tally)
        return np.array([self._limits[row.tobytes()] for row in data])

    def _limit(self, runner: Runner, data: Floats) -> tuple[float, Tally]:
        toy = Analysis(self.analysis.model.with_data(data), self.analysis.options, runner)
        cl = toy.options.cl
        if self.marginal:
            rough = 0.03 if isinstance(self.marginal, Bank) else None
            source = Evaluated(self.marginal, data, self.reach / (16 if rough else 8), rough)
            with suppress(UnsettledError):
                return Survey(source, self.prior, Tally()).posterior(cl, lambda _: []).quantile(cl), toy.tally
        halvings = math.inf if self.marginal else self._halvings
        try:
            return credible_limit(toy, 0.7 * self.goal, halvings)[0].value, toy.tally
        except (UnsettledError, RunawayError):
            toy.tally.note(
                "On some experiments of the band the chains did not settle. The others correct the ranking."
            )
            return math.nan, toy.tally

    def _by_marginal(self, marginal: Marginal, data: Floats, nodes: int) -> Floats:
        """Rough limits that need no saddle point."""

        def logs(mus: Floats, part: Floats) -> Floats:
            return marginal.log(np.repeat(part, nodes, axis=0), np.tile(mus, len(part)))[0].reshape(-1, nodes)

        parts = np.array_split(data, 1 + len(data) // 256)
        found = self.analysis.runner.map(logs, self.reach * _nodes(nodes), parts, local=True)
        return _rough_limits(np.concatenate(found), self.reach, self.prior, self.analysis.options.cl)

    def summed(self) -> list[Estimate] | None:
        analysis, likelihood = self.analysis, self.analysis.likelihood
        ensemble = Frequentist.at(likelihood, analysis.profile.theta(0))
        blocks = ensemble.blocks(likelihood, relevant_data(analysis.model))
        most = _MOST_OUTCOMES // (4 if likelihood.nuisances.any() else 1)
        if not self.marginal or not (found := outcomes([blocks], ensemble.means, most)):
            return None
        data, p = found[0][found[1][0] > -15], np.exp(found[1][0][found[1][0] > -15])
        order = np.argsort(self._by_marginal(self.marginal, data, 12))
        chosen = order[np.searchsorted(np.cumsum(p[order]) / p.sum(), _LEVELS)]
        return [Estimate(limit) for limit in self.limits(data[chosen]).tolist()]

    def _ranked(self) -> tuple[Floats, Floats]:
        """Enough datasets for the goal, by rising rough limit, and ln of that."""
        analysis, options = self.analysis, self.analysis.options
        stock = Stock(analysis.runner, analysis.model, BandJob(analysis.profile.theta(0), self.reach))
        count, rough = float(options.toys or 1000), np.empty(0)
        while True:
            grow([(stock, count)])
            new = (
                _rough_limits(c["log_profile"], self.reach, self.prior, options.cl)
                for c in stock.chunks[len(rough) // stock.job.size :]
            )
            rough = np.concatenate([rough, *map(np.log, new)])
            excess = _quantile_errors(rough).max() / (0.7 * self.goal)
            if excess <= 1 or options.toys or len(rough) >= _MOST_TOYS:
                break
            count = len(rough) * min(1.2 * excess**2, 4)
        analysis.tally.toys += len(stock)
        return stock.column("data")[np.argsort(rough)], np.sort(rough)

    def sampled(self) -> list[Estimate]:
        analysis, (data, rough) = self.analysis, self._ranked()
        self.marginal = self.marginal or self._bank(data, rough)
        if self.marginal and _scatter(self._gaps(data, rough, 4)) > _LOOSE:
            ranker = self.marginal.hasty() if isinstance(self.marginal, Bank) else self.marginal
            rough = np.log(self._by_marginal(ranker, data, 6))
            data, rough = data[np.argsort(rough)], np.sort(rough)
        edges, doubt = self._corrected(data, rough)
        errors = np.hypot(_quantile_errors(rough), doubt)
        if errors.max() > self.goal and not analysis.options.toys:
            analysis.tally.note("The band stopped short of --precision; its errors say how far it got.")
        return [
            Estimate(edge, {self: edge * error}) for edge, error in zip(np.exp(edges), errors, strict=True)
        ]

    def _bank(self, data: Floats, rough: Floats) -> Bank | None:
        """In place of chains for each toy, if its draws suit most of them."""
        bank = Bank(self.analysis.likelihood, self.analysis.profile.theta(0))
        some = np.linspace(0, len(rough) - 1, 32).astype(int)
        return (
            bank if np.median(bank.effective_draws(data[some], np.exp(rough[some]))) >= ENOUGH_DRAWS else None
        )

    def _gaps(self, data: Floats, rough: Floats, count: int) -> Floats:
        """ln of the true limit over the rough one, for the `count` toys nearest to each edge."""
        near = (_LEVELS[:, None] * len(rough)).astype(int) + np.arange(count) - count // 2
        near = np.clip(near, 0, len(rough) - 1)
        return np.asarray(np.log(self.limits(data[near.ravel()])).reshape(near.shape) - rough[near])

    def _corrected(self, data: Floats, rough: Floats) -> tuple[Floats, Floats]:
        """The quantiles of ln limit, and the error of the correction in each."""
        count, goal = 4 if self.marginal else 2, 0.7 * self.goal
        while True:
            gaps = self._gaps(data, rough, count)
            scatter, settled = _scatter(gaps), np.isfinite(gaps).sum(axis=1)
            if (scatter <= goal * math.sqrt(settled.min()) and settled.all()) or count >= _MOST_NEIGHBOURS:
                break
            more = 1.1 * (min(scatter, 1) / goal) ** 2 * count / max(settled.min(), 0.5)
            count = min(max(math.ceil(more), count + 1), 2 * count, _MOST_NEIGHBOURS)
        if scatter == math.inf or not settled.all():
            raise HistinferError(
                "The Markov chains do not settle on the experiments of the band. Use --no-band."
            )
        edges = rough[(_LEVELS * len(rough)).astype(int)] + np.nanmean(gaps, axis=1)
        # The scatter about the ranking widens the distribution: in quadrature, as if both were normal.
        width = (edges[3] - edges[1]) / 2
        return edges + np.array(SIGMAS) * (math.hypot(width, scatter) - width), scatter / np.sqrt(settled)


def _scatter(gaps: Floats) -> float:
    """Pooled over the edges, of the toys that have a limit."""
    rows = [row[np.isfinite(row)] for row in gaps]
    freedom = sum(len(row) - 1 for row in rows if len(row))
    return math.sqrt(sum(len(row) * row.var() for row in rows if len(row)) / freedom) if freedom else math.inf


def _quantile_errors(values: Floats) -> Floats:
    """From two standard errors of the level each way, which gives a steadier slope than one."""
    step = 2 * np.sqrt(_LEVELS * (1 - _LEVELS) / len(values))
    low, high = np.quantile(values, np.clip([_LEVELS - step, _LEVELS + step], 0, 1))
    return np.asarray((high - low) / 4)


def expected_limits(analysis: Analysis, asimov: Posterior, goal: float) -> list[Estimate]:
    """The five edges, to the relative error `goal`. `asimov` is the posterior on the Asimov data."""
    band = _Band(analysis, asimov, goal)
    return sorted(
        (not analysis.options.toys and band.summed()) or band.sampled(), key=lambda edge: edge.value
    )
