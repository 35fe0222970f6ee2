"""The Cousins–Highland prior: flat × the constraint terms × the likelihood of the control channels."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from histinfer.engine.arrays import Flags, Floats, Indices
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.analysis import Analysis
from histinfer.methods.nuisance.chains import Chains
from histinfer.methods.nuisance.control import bins_of, control_channels, require_finite_peak, unmeasured
from histinfer.methods.nuisance.density import Density, guarded, response
from histinfer.methods.nuisance.direct import Product
from histinfer.methods.nuisance.groups import Groups, split
from histinfer.methods.nuisance.moments import rate_moments
from histinfer.methods.nuisance.quadrature import Integrand, log_sum
from histinfer.methods.nuisance.solved import Solved
from histinfer.toys.threads import serial_blas

__all__ = ["NuisancePrior", "control_channels", "hybrid_prior"]

_MOST_NODES = 300_000
_RARE = math.log(1e-19)  # a node of less weight changes no tail of 10⁻¹⁴


def hybrid_prior(analysis: Analysis, mu: float) -> "NuisancePrior":
    """The prior of the nuisance parameters when the strength `mu` generates."""
    channels, likelihood = control_channels(analysis), analysis.likelihood

    def make() -> NuisancePrior:
        fit = analysis.profile.theta(mu)
        prior = NuisancePrior(likelihood, analysis.model.data, bins_of(analysis, channels), fit)
        require_finite_peak(analysis, fit, prior.centre)
        return prior

    prior = analysis.remember(("hybrid prior", channels, float(mu)), make)
    for j in np.flatnonzero(prior.divergent):
        analysis.tally.note(
            f"The control channels cannot tell {analysis.model.names[j]!r} from the other free parameters, "
            "so it stays at its fit."
        )
    return prior


class NuisancePrior:
    """A pickled prior leaves the likelihood behind, and with it `variance` and `mean_rates`."""

    def __init__(self, likelihood: Likelihood, data: Floats, control: Flags, fit: Floats) -> None:
        idle, self.divergent, alike = unmeasured(likelihood, fit, control)
        self.control, self._moving = control, likelihood.nuisances & ~idle & ~self.divergent
        self._density = Density.of(likelihood, data, control, self._moving, fit)
        self.centre = self._density.centre
        self._likelihood, self._looseness = likelihood, 0.3 if alike else 1e4
        self._sampler: Product | Solved | Chains | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_response": self._response}
        return {name: value for name, value in state.items() if name not in ("_likelihood", "_moments")}

    def draw(self, likelihood: Likelihood, rng: np.random.Generator, n: int) -> Floats:
        """`n` points, as good as independent."""
        if self._sampler is None:  # threads that race here all make the same
            self._sampler = (
                Product.of(likelihood, self._density)
                or Solved.of(likelihood, self._density)
                or Chains.for_prior(likelihood, self._density)
            )
        return self._sampler.draw(likelihood, rng, n)

    def log_density(self, likelihood: Likelihood, theta: Floats) -> Floats:
        """In the unbounded coordinates u, unnormalised, and −∞ where the prior is truncated."""
        return self._density.log(likelihood, theta)

    def shifted(self, theta: Floats, shift: Floats) -> Floats:
        """`theta`, moved by `shift` in u."""
        at = self._density.coordinates
        return at.theta(at.u(theta) + shift[..., at.moving], theta)

    @cached_property
    def _response(self) -> Floats:
        with serial_blas():
            in_theta = response(*self._density.linearised(self._likelihood, self.centre, self._looseness))
        return np.asarray(in_theta / self._density.coordinates.slope(self.centre)[:, None])

    def response(self, weights: Floats) -> Floats:
        """Cov(u, Σ weights · ν) if all were normal: the shift that a factor exp(Σ weights · ν) causes."""
        shift = np.zeros(len(self.centre))
        shift[self._moving] = (self._response * weights).sum(axis=1)
        return shift

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        with serial_blas():
            return rate_moments(self._likelihood, self._density, self._looseness)

    def mean_rates(self) -> Floats:
        return self._moments[0]

    def variance(self, weights: Floats) -> float:
        """Of Σ weights · ν."""
        return max(float(weights @ self._moments[1] @ weights), 0.0)

    def quadrature(self, likelihood: Likelihood, bins: Flags) -> list[tuple[Indices, Floats, Floats]] | None:
        """For each independent group of `bins`: its bins, their rates on nodes, and ln of the nodes' weights.

        A group's weights sum to 1. None if one has more than two parameters, or needs too many nodes.
        """
        wanted = bins & ~self.control
        factors = split(likelihood, self._moving, wanted | self.control | guarded(likelihood))
        groups = [many.only(i) for many in factors.values() for i in range(len(many.starts))]
        groups = [group for group in groups if wanted[group.bins].any()]
        if any(group.parameters.size > 2 for group in groups):
            return None
        rules = []
        for group in sorted(groups, key=lambda group: group.bins[0]):
            if (rule := self._rule(likelihood, group, wanted[group.bins])) is None:
                return None
            rules.append((group.bins[wanted[group.bins]], *rule))
        return rules

    def _rule(self, likelihood: Likelihood, group: Groups, wanted: Flags) -> tuple[Floats, Floats] | None:
        """Add nodes until the integral settles and they resolve a Poisson term, whose width in 2√ν is 1."""
        integrand = Integrand(likelihood, group, self._density.data[None], self.centre[None], self.control)
        if not integrand.dimensions:
            return np.maximum(integrand.rates([])[0][:, wanted], 0), np.zeros(1)
        orders, before = [64] * integrand.dimensions, math.inf
        while math.prod(orders) <= _MOST_NODES:
            values, logs = integrand.nodes(orders)
            total = float(log_sum(logs.ravel(), 0))
            if total == -math.inf:
                return None
            rates, logs = np.maximum(integrand.rates(values)[0][:, wanted], 0), logs.ravel() - total
            roots, weighty = 2 * np.sqrt(rates).reshape(*orders, -1), logs.reshape(orders) > _RARE
            coarse = [_widest_gap(roots, weighty, axis) > 1.2 for axis in range(len(orders))]
            if abs(total - before) < 2e-5 and not any(coarse):
                return rates[weighty.ravel()], logs[weighty.ravel()]
            orders, before = (
                [n * 2 if more or not any(coarse) else n for n, more in zip(orders, coarse, strict=True)],
                total,
            )
        return None


def _widest_gap(points: Floats, counted: Flags, axis: int) -> float:
    """Between neighbours along an axis that both count."""
    points, counted = np.moveaxis(points, axis, 0), np.moveaxis(counted, axis, 0)
    return float(np.linalg.norm(np.diff(points, axis=0), axis=-1)[counted[1:] & counted[:-1]].max(initial=0))
