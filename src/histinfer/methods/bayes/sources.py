"""Where the panels of one dataset's marginal likelihood come from: a formula of the data, or chains."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from histinfer.engine.arrays import Flags, Floats
from histinfer.methods.analysis import Analysis
from histinfer.methods.bayes.bridge import SCOUTS, Bridge, Nodes
from histinfer.methods.bayes.panels import POINTS, Panel
from histinfer.methods.distribution import Estimate
from histinfer.toys.stock import grow

Span = tuple[float, float]
_FIRST_CHUNKS, _MOST_CHUNKS = 2, 2048
_MOST_PATIENCE = 9
_HASTY_MEMORY = 12  # trajectories


class Marginal(Protocol):
    def log(self, data: Floats, mus: Floats) -> tuple[Floats, Flags]:
        """ln m for each row of `data` at its strength, and whether that failed."""


class UnsettledError(Exception):
    """A quadrature did not converge, or chains did not in the work that they were allowed."""


class Evaluated:
    roughness = 1e-5  # the error of interpolation that is allowed, as a share of the posterior

    def __init__(
        self, marginal: Marginal, data: Floats, scale: float, roughness: float | None = None
    ) -> None:
        self._marginal, self._data, self._scale = marginal, data, scale
        self.roughness = roughness or self.roughness

    def edges_after(self, edge: float) -> list[float]:
        return [2 * edge] if edge else [self._scale * 2**k for k in range(1, 5)]

    def panels(self, spans: Sequence[Span]) -> list[Panel]:
        logs = self.log(np.array([low + (high - low) * POINTS for low, high in spans]).ravel())
        return [Panel(*span, row) for span, row in zip(spans, logs.reshape(len(spans), -1), strict=True)]

    def log(self, mus: Floats) -> Floats:
        logs, failed = self._marginal.log(np.tile(self._data, (len(mus), 1)), mus)
        if failed.any():
            raise UnsettledError
        return logs

    def sharpen(self, goals: Sequence[tuple[Estimate, float]]) -> list[Panel]:
        return []


class Sampled:
    roughness = 3e-3

    def __init__(self, analysis: Analysis, hasty: bool = False) -> None:
        """`hasty` chains are short, and are not made longer. That is for one of many noisy answers."""
        self._analysis, self._nodes = analysis, Nodes(analysis, _HASTY_MEMORY if hasty else math.inf)
        self._hasty = hasty
        self._counted: dict[Bridge, int] = {}  # the draws that are on the tally

    def edges_after(self, edge: float) -> list[float]:
        """The widest step across which the profile likelihood neither bends nor falls by much."""
        profile, scale = self._analysis.profile, self._analysis.scale
        tried = edge * np.array([2, 1.5, 1.25, 1.1]) if edge else scale * 2.0 ** np.array([6, 4, 3, 2, 1, 0])
        for high in tried.tolist():
            rise = float(profile.at(high).nll[0]) - float(profile.at(edge).nll[0])
            if (rise < 8) if edge else (abs(rise) < 1.5):
                return [high]
        high = max(high, 2 * edge)
        while high - edge > 1e-4 * max(edge, scale):
            if profile.at(high).nll[0] < math.inf and high <= 1.1 * max(edge, scale):
                return [high]
            if profile.at(high).nll[0] == math.inf and len(self._nodes.carried(edge, high)) > SCOUTS / 10:
                return [high]
            high = (edge + high) / 2
        return []  # every larger strength makes a rate negative

    def panels(self, spans: Sequence[Span]) -> list[Panel]:
        self._analysis.profile.prepare(edge for span in spans for edge in span)
        bridges = [Bridge.across(self._nodes, *span) for span in spans]
        return self._grown({bridge: _FIRST_CHUNKS * bridge.job.size for bridge in bridges})

    def sharpen(self, goals: Sequence[tuple[Estimate, float]]) -> list[Panel]:
        """Draw towards each estimate's wanted error."""
        wanted: dict[Bridge, float] = {}
        for estimate, goal in goals:
            if estimate.error <= goal:
                continue
            for bridge, size in estimate.sizes(goal).items():
                if (count := min(1.2 * size, 6 * len(bridge), _MOST_CHUNKS * bridge.job.size)) > len(bridge):
                    wanted[bridge] = max(count, wanted.get(bridge, 0))
            if not wanted:
                self._analysis.tally.note(
                    "The chains stopped short of --precision; the errors say how far they got."
                )
        return self._grown(wanted)

    def _grown(self, wanted: dict[Bridge, float]) -> list[Panel]:
        tally, panels = self._analysis.tally, []
        grow(list(wanted.items()))
        for bridge in wanted:
            tally.toys += len(bridge) - self._counted.get(bridge, 0)
            self._counted[bridge] = len(bridge)
            panel, mixed = bridge.panel()
            mixed |= self._hasty
            if not mixed and bridge.job.patience < _MOST_PATIENCE:
                count = max(len(bridge.chunks) // 2, 4) * bridge.job.size
                (panel,) = self._grown({bridge.with_longer_chains(): count})
            elif not mixed:
                tally.note("Independent Markov chains disagree, so the error may be understated.")
            panels.append(panel)
        return panels
