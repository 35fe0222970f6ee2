"""Lay panels over the strength until they hold the whole posterior, finely enough."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from histinfer.errors import HistinferError, InputError
from histinfer.methods.analysis import Tally
from histinfer.methods.bayes.panels import POINTS, Panel
from histinfer.methods.bayes.posterior import Cells, Posterior, cells_of, offsets_of
from histinfer.methods.bayes.sources import Evaluated, Sampled, Span, UnsettledError
from histinfer.methods.bayes.strength_prior import StrengthPrior
from histinfer.methods.distribution import Estimate

Goals = Sequence[tuple[Estimate, float]]  # each with the error that is wanted of it

# The probability in the last factor e of strength, as a share of that beyond the limit:
_NEGLIGIBLE = 2e-4  # the search ends here
_HARMLESS = 2e-3  # a tail that stays at this level moves a limit by about 0.1% for each factor of ten
_MOST_PANELS = 300


class Survey:
    def __init__(
        self, source: Evaluated | Sampled, prior: StrengthPrior, tally: Tally, halvings: float = math.inf
    ) -> None:
        """Gives up with `UnsettledError` where it would have to halve more panels than `halvings`."""
        self._source, self._prior, self._tally, self._halvings = source, prior, tally, halvings
        self._panels: dict[float, Panel] = {}  # by their lower edge
        self._cells: dict[float, Cells] = {}

    @property
    def panels(self) -> list[Panel]:
        return [self._panels[low] for low in sorted(self._panels)]

    def _keep(self, panels: Sequence[Panel]) -> bool:
        for panel in panels:
            self._panels[panel.low] = panel
            self._cells.pop(panel.low, None)
        if len(self._panels) > _MOST_PANELS:
            raise HistinferError(
                "The marginal likelihood could not be followed over the strength. "
                "Try --prior flat:MAX, or --fix."
            )
        return bool(panels)

    def _lay(self, spans: Sequence[Span]) -> bool:
        return bool(spans) and self._keep(self._source.panels(spans))

    def _extend(self, stop: float) -> bool:
        edge = self.panels[-1].high if self._panels else 0.0
        edges = [min(high, stop) for high in self._source.edges_after(edge)] if edge < stop else []
        return self._lay(list(pairwise(sorted({edge, *edges}))))

    def _halve(self, panels: Sequence[Panel]) -> bool:
        wide = [panel for panel in panels if panel.high - panel.low > 1e-7 * panel.high]
        self._halvings -= len(wide)
        if self._halvings < 0:
            raise UnsettledError
        return self._lay([span for p in wide for span in pairwise((p.low, (p.low + p.high) / 2, p.high))])

    def _posterior(self) -> Posterior:
        self._cells |= {p.low: cells_of(p, self._prior) for p in self.panels if p.low not in self._cells}
        return Posterior(self.panels, [self._cells[panel.low] for panel in self.panels], self._prior)

    def posterior(
        self, cl: float, goals: Callable[[Posterior], Goals], *, from_zero: bool = False
    ) -> Posterior:
        """Sampled until the `goals` are met. `from_zero` also ties it to m(0), however small that is."""
        self._extend(self._prior.upper)
        tails: dict[float, float] = {}  # ln of μ m π at each last edge so far
        while True:
            posterior = self._posterior()
            shares = posterior.shares
            linking = np.minimum(np.cumsum(shares[::-1])[::-1], 1.0 if from_zero else np.cumsum(shares))
            poor = [
                panel
                for panel, share, link in zip(posterior.panels, shares, linking, strict=True)
                if share * panel.roughness > self._source.roughness
                or (not panel.bridged and link > 2e-3 * (1 - cl))
            ]
            if self._halve(poor) or (
                self._open_ended(posterior, 1 - cl, tails) and self._extend(self._prior.upper)
            ):
                continue
            if posterior.log_total == -math.inf:
                raise InputError(
                    "The prior is 0 wherever the likelihood is not. Give a --prior that covers the data."
                )
            if not self._keep(self._source.sharpen(goals(posterior))):
                return posterior

    def _open_ended(self, posterior: Posterior, beyond: float, tails: dict[float, float]) -> bool:
        """Whether there is probability past the last edge. An improper posterior is refused."""
        edge, level, prior = posterior.panels[-1].high, posterior.last_e_fold / beyond, self._prior
        logs = posterior.log_marginals
        mus = np.array([panel.low + (panel.high - panel.low) * POINTS for panel in posterior.panels])
        remote = edge / max(mus[logs >= logs.max() - 1].max(), posterior.panels[0].high)
        if posterior.log_total == -math.inf:
            return bool(remote < 1e6)
        if level < _NEGLIGIBLE and posterior.log_marginals[-1, -1] < logs.max() - 1:
            return False
        tails[edge] = math.log(max(level, 1e-300)) + posterior.log_total
        before = max((mu for mu in tails if mu <= edge / 4), default=edge)
        level_off = remote > (1e3 if prior.function is None else 1e6) and tails[edge] > tails[before] - 0.1
        if prior.upper < math.inf or not (level_off or edge > 1e12 * posterior.panels[0].high):
            return level >= _NEGLIGIBLE or edge < 4 * posterior.quantile(1 - _NEGLIGIBLE * beyond)
        if level > _HARMLESS:
            raise InputError(
                "The posterior is improper: its integral keeps growing with the range of the strength, "
                "as it does when a wide normal uncertainty lets the signal vanish. Give a proper prior, "
                "such as --prior flat:MAX, or describe that uncertainty by a normsys."
            )
        self._tally.note(
            f"The posterior has a faint tail that never ends. It is cut off at a strength of {edge:.3g}."
        )
        return False

    def log_ratio(self, mu: float, goal: float) -> Estimate:
        """ln m(μ)/m(0)."""
        if isinstance(self._source, Evaluated):
            logs = self._source.log(np.array([0, mu]))
            return Estimate(float(logs[1] - logs[0]))
        while self._extend(mu):
            pass
        if not self._panels or self.panels[-1].high < mu:
            return Estimate(-math.inf if mu else 0.0)
        while True:
            panels = self.panels
            ratio = Estimate(
                float(offsets_of(panels)[-1]),
                {p.owner: float(np.linalg.norm(p.errors[:, -1])) for p in panels},
            )
            if not (
                self._halve([p for p in panels if not p.bridged])
                or self._keep(self._source.sharpen([(ratio, goal)]))
            ):
                return ratio
