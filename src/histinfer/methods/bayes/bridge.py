"""The marginal likelihood across a panel, from Markov chains at both of its ends.

A draw at one end is carried to the other strengths by the shift in u that the strength causes. That keeps
volumes, and in a normal model it maps one density onto the other, so little noise is left. Bennett's bridge
(J. Comput. Phys. 22 (1976) 245) gives the ratio of the ends, and their mixture weighs the points between.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from histinfer.engine.arrays import Floats
from histinfer.engine.lanes import WIDTH
from histinfer.methods.analysis import Analysis
from histinfer.methods.bayes.panels import POINTS, Panel
from histinfer.methods.nuisance.chains import Chains
from histinfer.methods.nuisance.control import require_finite_peak
from histinfer.methods.nuisance.density import Density, jacobian, response
from histinfer.methods.nuisance.quadrature import log_sum
from histinfer.model.model import Model
from histinfer.toys.job import Chunk
from histinfer.toys.stock import Stock
from histinfer.toys.threads import serial_blas

REVISION = 1
_LENGTH = 16  # draws from a chain
_LEAST_OVERLAP = 0.2
SCOUTS = 128
_DISAGREEMENT = 3.5  # chance gives this ratio of variances between lanes and within them once in a hundred


class Nodes:
    """The chains on L(μ, θ) at the ends of the panels. They are thinned for a memory of at most `longest`."""

    def __init__(self, analysis: Analysis, longest: float) -> None:
        self.analysis, self._longest = analysis, longest

    def at(self, mu: float, below: float = 0.0) -> tuple[Chains, Floats]:
        """With the du/dμ that carries their draws. If no fit finds an allowed point, a draw at `below` gives one."""
        return self.analysis.remember(("chains", mu, self._longest), lambda: self._tuned(mu, below))

    def carried(self, low: float, high: float) -> Floats:
        """Those of some draws at `low` under which no rate is negative at `high`, as a negative signal can make it."""
        likelihood = self.analysis.likelihood
        theta = likelihood.at(self.at(low)[0].draw(likelihood, np.random.default_rng(0), SCOUTS), high)
        return theta[np.isfinite(likelihood.nll(theta, self.analysis.model.data))]

    def _tuned(self, mu: float, below: float) -> tuple[Chains, Floats]:
        analysis, likelihood = self.analysis, self.analysis.likelihood
        start, measured = analysis.profile.theta(mu), np.ones(likelihood.n_bins, bool)
        if mu and analysis.profile.at(mu).nll[0] == math.inf:
            start = next(iter(self.carried(below, mu)), start)
        density = Density.of(likelihood, analysis.model.data, measured, likelihood.nuisances, start)
        require_finite_peak(analysis, start, density.centre)
        if mu:  # a bridge needs the same coordinates at both ends
            density = replace(density, coordinates=self.at(0.0)[0].density.coordinates)
        slopes, weights, curvature = density.linearised(likelihood, density.centre)
        signal = jacobian(likelihood, density.centre, np.array([likelihood.poi]))[:, 0]
        with serial_blas():
            drift = -response(slopes, weights, curvature) @ (weights * signal)
        # A lever may rest where one factor nearly cancels and the others are huge. No draw survives a shift there.
        for lever in likelihood.levers:
            drift[np.isin(density.coordinates.moving, lever.pulls)] = 0
        chains = Chains.tuned(likelihood, density, longest=self._longest)
        return chains, drift / density.coordinates.slope(density.centre)


@dataclass(frozen=True)
class BridgeJob:
    low: float
    high: float
    ends: tuple[Chains, Chains]
    shift: Floats  # of u, from low to high
    patience: int = 1  # how many times longer than the pilot asked for the chains run
    size: int = 2 * WIDTH * _LENGTH

    def describe(self) -> dict[str, Any]:
        named = {name: getattr(self, name) for name in ("low", "high", "patience", "size")}
        return {"kind": "marginal likelihood", "revision": REVISION, **named}

    def __call__(self, model: Model, rng: np.random.Generator) -> Chunk:
        """ln of the density at POINTS, less its value at the draw's own end; by end, then draw, then lane."""
        likelihood, logs = model.likelihood, []
        theta = likelihood.at(
            np.tile(likelihood.box.init, (len(POINTS), 1)), self.low + (self.high - self.low) * POINTS
        )
        for end, chains in enumerate(self.ends):
            slower = replace(chains, memory=self.patience * chains.memory)
            u = slower.walk(likelihood, rng, _LENGTH, math.ceil(0.4 * slower.memory)).reshape(
                -1, len(self.shift)
            )
            around = chains.log_around(
                likelihood, theta, model.data[None], np.outer(POINTS - end, self.shift), u
            )
            logs.append((around - around[-end]).T)
        return {"log_density": np.concatenate(logs)}


def _balance(gaps: Floats) -> float:
    """Bennett's r, at which Σ tanh((gap − r)/2) = 0."""
    low, high = np.clip([gaps.min() - 1, gaps.max() + 1], -1e12, 1e12)
    r = float(np.clip(np.median(np.clip(gaps, low, high)), low, high))
    for _ in range(100):
        t = np.tanh((gaps - r) / 2)
        low, high = (r, high) if t.sum() > 0 else (low, r)
        step = 2 * t.sum() / max(float((1 - t * t).sum()), 1e-200)
        if abs(step) < 1e-9:
            break
        r = r + step if low < r + step < high else (low + high) / 2
    return r


class Bridge(Stock):
    """The draws of one panel so far."""

    job: BridgeJob

    @classmethod
    def across(cls, nodes: Nodes, low: float, high: float) -> Self:
        (first, drift), (second, later_drift) = nodes.at(low), nodes.at(high, low)
        job = BridgeJob(low, high, (first, second), (high - low) * (drift + later_drift) / 2)
        return cls(nodes.analysis.runner, nodes.analysis.model, job)

    def with_longer_chains(self) -> Self:
        """Without the draws so far."""
        return type(self)(self.runner, self.model, replace(self.job, patience=3 * self.job.patience))

    def panel(self) -> tuple[Panel, bool]:
        """With errors from the spread of the chains, and whether the lanes have forgotten their starts."""
        logs = self.column("log_density").reshape(-1, 2 * _LENGTH, WIDTH, len(POINTS))
        r = _balance((logs[..., -1] - logs[..., 0]).ravel())
        ratios = logs - (np.logaddexp(logs[..., 0], logs[..., -1] - r) - math.log(2))[..., None]
        values = log_sum(ratios.reshape(-1, len(POINTS)), 0) - math.log(ratios[..., 0].size)
        weights = np.exp(ratios - np.maximum(values, -1e300))
        # Each pair of chains moves ln m through its own mean weight, and through r.
        shared = (weights * weights[..., -1:]).mean(axis=(0, 1, 2))
        means = weights.mean(axis=1) - 1
        pulls = means + means[..., -1:] * shared / max(shared[0], 1e-12)
        pulls -= pulls.mean(axis=(0, 1))
        chains = pulls[..., 0].size
        _, sizes, axes = np.linalg.svd(
            pulls.reshape(chains, -1) / math.sqrt(chains * (chains - 1)), full_matrices=False
        )
        between, within = (
            len(pulls) * pulls[..., -1].mean(axis=0).var(ddof=1),
            pulls[..., -1].var(axis=0, ddof=1).mean(),
        )
        panel = Panel(
            self.job.low,
            self.job.high,
            np.maximum(values - values[0], -1e300),
            (sizes[:, None] * axes)[:4],
            self,
            bool(shared[0] > _LEAST_OVERLAP),
        )
        return panel, bool(len(pulls) < 4 or between <= _DISAGREEMENT * within + 1e-20)
