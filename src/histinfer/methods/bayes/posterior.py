"""The posterior of the strength, from panels of the marginal likelihood."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from histinfer.engine.arrays import Floats
from histinfer.methods.bayes.panels import Panel, basis
from histinfer.methods.bayes.strength_prior import StrengthPrior
from histinfer.methods.distribution import Estimate
from histinfer.methods.nuisance.quadrature import log_sum

_CELLS = 48  # of a panel, before any is divided
_GAUSS = 0.5 + np.array([-0.5, 0.5]) / math.sqrt(3)


class Cells(NamedTuple):
    """A panel cut so finely that the posterior is nearly flat in each cell."""

    edges: Floats
    log_mass: Floats  # ln ∫ m π dμ


def cells_of(panel: Panel, prior: StrengthPrior) -> Cells:
    """Two-point Gauss rules in √μ, in which 1/√μ is regular. Steep cells are divided."""
    count = _CELLS if prior.function is None else 16 * _CELLS
    roots = np.linspace(math.sqrt(panel.low), math.sqrt(panel.high), count + 1)
    for _ in range(6):
        widths = np.diff(roots)[:, None]
        points = roots[:-1, None] + widths * _GAUSS
        fractions = np.clip((points.ravel() ** 2 - panel.low) / (panel.high - panel.low), 0, 1)
        with np.errstate(divide="ignore"):
            logs = panel.log_at(basis(fractions)).reshape(-1, 2) + np.log(prior.density(points**2))
        log_mass, edges = np.logaddexp(*(logs + np.log(points * widths)).T), roots**2
        jumps = np.abs(np.diff(np.maximum(logs.ravel(), -1e300), prepend=max(logs[0, 0], -1e300))).reshape(
            -1, 2
        )
        steepest = np.maximum(jumps.max(axis=1), np.append(jumps[1:, 0], 0))
        weighty = np.convolve(log_mass > log_mass.max() - 7, [1, 1, 1], "same") > 0
        if not (steep := weighty & (steepest > 0.1)).any():
            break
        roots = np.sort(np.append(roots, roots[:-1][steep, None] + widths[steep] * [0.25, 0.5, 0.75]))
    return Cells(edges, log_mass)


def offsets_of(panels: Sequence[Panel]) -> Floats:
    """What to add to each panel's `logs`, and then ln m at the last edge. If sampled, m(0) = 1."""
    sampled = panels[0].owner is not None
    offsets = np.cumsum([0.0, *(panel.logs[-1] if sampled else 0.0 for panel in panels)])
    offsets[-1] = offsets[-2] + panels[-1].logs[-1]
    return offsets


class Posterior:
    def __init__(self, panels: Sequence[Panel], cells: Sequence[Cells], prior: StrengthPrior) -> None:
        self.panels, self.prior, self._cells, self._offsets = panels, prior, cells, offsets_of(panels)
        self.edges = np.concatenate([[0.0], *(part.edges[1:] for part in cells)])
        log_mass = np.concatenate([part.log_mass + o for part, o in zip(cells, self._offsets, strict=False)])
        self.log_total = float(log_sum(log_mass, 0))
        self.mass = np.exp(log_mass - max(self.log_total, -1e300))
        self._starts = np.cumsum([0, *(len(part.log_mass) for part in cells)])
        self.middles = (self.edges[1:] + self.edges[:-1]) / 2

    @property
    def shares(self) -> Floats:
        """The probability of each panel."""
        return np.add.reduceat(self.mass, self._starts[:-1])

    @property
    def log_marginals(self) -> Floats:
        """ln m as (panels, POINTS)."""
        return np.asarray(np.array([panel.logs for panel in self.panels]) + self._offsets[:-1, None])

    @property
    def last_e_fold(self) -> float:
        """μ p(μ) at the last edge: the probability in a factor e of strength there."""
        return float(self.edges[-1] * self.mass[-1] / (self.edges[-1] - self.edges[-2]))

    def density(self, mus: Floats) -> Floats:
        """At strengths above 0 and within the panels."""
        logs, which = np.empty(len(mus)), np.searchsorted([panel.high for panel in self.panels[:-1]], mus)
        for i in np.unique(which):
            panel, inside = self.panels[i], which == i
            fractions = np.clip((mus[inside] - panel.low) / (panel.high - panel.low), 0, 1)
            logs[inside] = panel.log_at(basis(fractions)) + self._offsets[i]
        return np.asarray(np.exp(np.minimum(logs - self.log_total, 700)) * self.prior.density(mus))

    def _estimate(self, value: Callable[[Floats], float]) -> Estimate:
        """A function of the cells' masses, with the change that each sampling error of ln m makes in it."""
        central, shares = value(self.mass), {}
        for panel, start, stop in zip(self.panels, self._starts, self._starts[1:], strict=False):
            if panel.owner is not None:
                weights = basis(
                    np.clip((self.middles[start:] - panel.low) / (panel.high - panel.low), 0, 1)[
                        : stop - start + 1
                    ]
                )
                changes, nudge = [], np.zeros(len(self.mass))
                for error in panel.errors:
                    nudge[start:stop], nudge[stop:] = weights[: stop - start] @ error, error[-1]
                    changes.append(value(self.mass * np.exp(np.clip(nudge, -30, 30))) - central)
                shares[panel.owner] = math.hypot(*changes)
        return Estimate(central, shares)

    def _quantiles(self, mass: Floats, levels: Floats) -> Floats:
        """Within a cell the density is linear in √μ, with the slope that its neighbours give."""
        cumulative, roots = np.concatenate([[0.0], np.cumsum(mass)]), np.sqrt(self.edges)
        i = np.clip(np.searchsorted(cumulative, levels * cumulative[-1]), 1, len(mass)) - 1
        widths, own = np.diff(roots), np.maximum(mass[i], 1e-300)
        before, after = np.maximum(i - 1, 0), np.minimum(i + 1, len(mass) - 1)
        distance = roots[after] - roots[before] + (widths[after] - widths[before]) / 2
        slope = (mass[after] / widths[after] - mass[before] / widths[before]) / distance
        tilt = np.clip(slope * widths[i] ** 2, -2 * own, 2 * own) / (2 * own)
        # The share of the cell below x is x + tilt (x² − x).
        share = np.clip((levels * cumulative[-1] - cumulative[i]) / own, 1e-300, 1)
        x = 2 * share / (1 - tilt + np.sqrt(np.abs((1 - tilt) ** 2 + 4 * tilt * share)))
        return np.asarray((roots[i] + x * widths[i]) ** 2)

    def quantile(self, p: float) -> float:
        return float(self._quantiles(self.mass, np.array(p)))

    def limit(self, cl: float) -> Estimate:
        return self._estimate(lambda mass: float(self._quantiles(mass, np.array(cl))))

    def _shortest(self, mass: Floats, cl: float) -> tuple[float, float]:
        """The ends of equal density, or the end of the support, found among the intervals that hold `cl`."""
        below = np.linspace(0, 1 - cl, 2049)
        ends = self._quantiles(mass, np.clip([below, below + cl], 1e-14, 1 - 1e-14))
        lower, upper = np.interp(ends, self.middles, mass / np.diff(self.edges))
        excess, best = lower - upper, int(np.argmin(ends[1] - ends[0]))
        crossings = np.flatnonzero((excess[:-1] < 0) & (excess[1:] >= 0))
        if best in (0, len(below) - 1) and not (abs(crossings - best) < 40).any():
            return (0.0 if best == 0 and mass[0] > 0 else ends[0, best]), ends[1, best]
        # The length is stationary at its minimum, so the equal densities place the ends better.
        i = crossings[np.argmin(abs(crossings - best))] if len(crossings) else best
        fraction = excess[i] / (excess[i] - excess[i + 1]) if len(crossings) else 0.0
        low, high = ends[:, i] + fraction * (ends[:, min(i + 1, len(below) - 1)] - ends[:, i])
        return low, high

    def interval(self, cl: float) -> tuple[Estimate, Estimate]:
        """The shortest interval of credibility `cl`."""
        return (
            self._estimate(lambda mass: float(self._shortest(mass, cl)[0])),
            self._estimate(lambda mass: float(self._shortest(mass, cl)[1])),
        )

    @cached_property
    def mode(self) -> float:
        i = int(np.argmax(self.mass / np.diff(self.edges)))
        mus = np.linspace(self.edges[max(i - 1, 0)], self.edges[min(i + 2, len(self.mass))], 257)
        return float(mus[np.argmax(self.density(np.maximum(mus, 1e-9 * mus[1])))])

    def log_evidence(self) -> Estimate:
        """ln ∫ m π dμ / m(0)."""
        return self._estimate(lambda mass: math.log(mass.sum())) + float(
            self.log_total - self.panels[0].logs[0]
        )
