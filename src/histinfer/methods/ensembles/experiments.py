"""The two ensembles: what is drawn in a repeated experiment, and from what.

For far tails, an ensemble is tilted: its density is multiplied by exp(t · data), which moves the mean of
each datum along t. Toys come from an equal mixture of tilts, the first of them 0, and are weighted by the
ratio of densities. The untilted share keeps every weight below the number of tilts.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from histinfer.engine.arrays import Flags, Floats, Indices
from histinfer.engine.likelihood import Likelihood
from histinfer.engine.sampling import draw_data
from histinfer.errors import InputError
from histinfer.methods.analysis import Analysis
from histinfer.methods.nuisance.prior import NuisancePrior, control_channels, hybrid_prior


class Block(NamedTuple):
    """Counts that are independent of all others, and independent Poissons at each node of a quadrature."""

    data: Indices
    means: Floats  # (nodes, data)
    log_weights: Floats  # (nodes)


class Experiments(Protocol):
    """One ensemble at one strength. Small and picklable, as it travels with a job."""

    @property
    def drawn(self) -> Flags:
        """The data that vary."""

    def moments(self, likelihood: Likelihood, direction: Floats, strengths: Floats) -> tuple[Floats, Floats]:
        """The mean and the width of direction · data, under each tilt strength × direction."""

    def draw(
        self, likelihood: Likelihood, rng: np.random.Generator, size: int, tilts: Floats
    ) -> tuple[Floats, Floats]:
        """Datasets from the mixture of `tilts`, and the logarithms of their weights."""

    def blocks(self, likelihood: Likelihood, relevant: Flags) -> list[Block] | None:
        """The distribution of the drawn data among `relevant`, if it can be summed over."""


def _mixture_weights(log_ratios: Floats) -> Floats:
    """−ln of the mean, over the tilts in each column, of the density's ratio to the untilted one."""
    top = log_ratios.max(axis=0)
    return np.asarray(-top - np.log(np.exp(log_ratios - top).mean(axis=0)))


def _growth(tilts: Floats) -> Floats:
    return np.exp(np.clip(tilts, -100, 100))


@dataclass(frozen=True)
class Frequentist:
    """Counts and auxiliary data are drawn, at parameters that were fitted to the observed data."""

    means: Floats
    sigmas: Floats  # NaN for a count

    @classmethod
    def at(cls, likelihood: Likelihood, theta: Floats) -> "Frequentist":
        sigmas, weights = np.full(likelihood.n_data, np.nan), likelihood.normals["weight"]
        sigmas[likelihood.normals["datum"]] = np.where(weights > 0, weights, np.inf) ** -0.5
        return cls(likelihood.expected(theta)[0], sigmas)

    @property
    def drawn(self) -> Flags:
        return np.ones(len(self.means), bool)

    def _tilted(self, tilts: Floats) -> Floats:
        return np.where(
            np.isnan(self.sigmas), self.means * _growth(tilts), self.means + tilts * self.sigmas**2
        )

    def moments(self, likelihood: Likelihood, direction: Floats, strengths: Floats) -> tuple[Floats, Floats]:
        means = self._tilted(np.outer(strengths, direction))
        return means @ direction, np.sqrt(
            np.where(np.isnan(self.sigmas), means, self.sigmas**2) @ direction**2
        )

    def draw(
        self, likelihood: Likelihood, rng: np.random.Generator, size: int, tilts: Floats
    ) -> tuple[Floats, Floats]:
        if len(tilts) == 1:
            return draw_data(rng, size, self.means, self.sigmas), np.zeros(size)
        means = self._tilted(tilts)
        sizes = rng.multinomial(size, np.full(len(tilts), 1 / len(tilts)))
        data = np.empty((size, len(self.means)))
        for part, mean in zip(np.split(data, np.cumsum(sizes)[:-1]), means, strict=True):
            draw_data(rng, len(part), mean, self.sigmas, out=part)
        # The normalisation of a tilt: Δν for a count, and t × the mean half way for a normal datum.
        normalisation = np.where(np.isnan(self.sigmas), means - self.means, tilts * (means + self.means) / 2)
        return data, _mixture_weights(tilts @ data.T - normalisation.sum(axis=1)[:, None])

    def blocks(self, likelihood: Likelihood, relevant: Flags) -> list[Block] | None:
        if (self.sigmas[relevant] > 0).any():
            return None
        counts = np.flatnonzero(relevant & np.isnan(self.sigmas))
        return [Block(np.array([i]), self.means[None, i : i + 1], np.zeros(1)) for i in counts]


@dataclass(frozen=True)
class Hybrid:
    """Cousins–Highland: θ is drawn from its prior, and then the counts outside the control channels.

    A tilt also moves θ, by the prior's linear response to it.
    """

    prior: NuisancePrior
    observed: Floats

    @property
    def drawn(self) -> Flags:
        return np.pad(~self.prior.control, (0, len(self.observed) - len(self.prior.control)))

    def _moved(self, shifts: Floats) -> Floats:
        return self.prior.shifted(np.tile(self.prior.centre, (len(shifts), 1)), shifts)

    def _shifts(self, likelihood: Likelihood, tilts: Floats) -> Floats:
        """Each is cut short where it would carry the prior's centre to a negative rate."""
        shifts = np.clip([self.prior.response(growth - 1) for growth in _growth(tilts)], -30, 30)
        blocked = (likelihood.rates(self._moved(shifts)) < 0).any(axis=1)
        share = np.zeros((np.count_nonzero(blocked), 1))
        for step in 0.5 ** np.arange(1, 17 if len(share) else 0):
            share += step * (likelihood.rates(self._moved((share + step) * shifts[blocked])) >= 0).all(
                axis=1, keepdims=True
            )
        shifts[blocked] *= share
        return np.asarray(shifts)

    def moments(self, likelihood: Likelihood, direction: Floats, strengths: Floats) -> tuple[Floats, Floats]:
        direction, nudge = direction[: likelihood.n_bins], 1e-3 / np.abs(direction).max()
        tilts = np.outer(np.concatenate([strengths, strengths + nudge]), direction)
        theta = self._moved(self._shifts(likelihood, tilts))
        means, nudged = np.split(np.clip(likelihood.rates(theta), 0, 1e100) * _growth(tilts), 2)
        # In an exponential family the variance is the slope of the mean. Far tails of the prior do not enter it.
        slope = (nudged - means) @ direction / nudge
        return means @ direction, np.sqrt(np.maximum(slope, means @ direction**2))

    def draw(
        self, likelihood: Likelihood, rng: np.random.Generator, size: int, tilts: Floats
    ) -> tuple[Floats, Floats]:
        prior, tilts = self.prior, tilts[:, : likelihood.n_bins]
        theta, which = prior.draw(likelihood, rng, size), rng.integers(len(tilts), size=size)
        if len(tilts) > 1:
            shifts = self._shifts(likelihood, tilts)
            theta = prior.shifted(theta, shifts[which])
        rates = np.maximum(likelihood.rates(theta), 0)
        data = np.tile(self.observed, (size, 1))
        data[:, self.drawn] = rng.poisson(np.minimum(rates * _growth(tilts)[which], 1e15)[:, ~prior.control])
        if len(tilts) == 1:
            return data, np.zeros(size)
        density = np.array([prior.log_density(likelihood, prior.shifted(theta, -shift)) for shift in shifts])
        possible = np.isfinite(density[0])  # a shift may carry θ across the edge of the prior
        log_ratios = tilts @ data[:, : likelihood.n_bins].T - (_growth(tilts) - 1) @ rates.T
        log_ratios[:, possible] += density[:, possible] - density[0, possible]
        return data, np.where(possible, _mixture_weights(log_ratios), -np.inf)

    def blocks(self, likelihood: Likelihood, relevant: Flags) -> list[Block] | None:
        groups = self.prior.quadrature(likelihood, (relevant & self.drawn)[: likelihood.n_bins])
        return None if groups is None else [Block(*group) for group in groups]


def _require_plausible_prior(analysis: Analysis) -> None:
    """Large one-sided systematics can multiply up until no toy resembles the data, and every tail is empty."""
    likelihood = analysis.likelihood
    if not likelihood.levers:
        return
    theta = hybrid_prior(analysis, 0).draw(likelihood, np.random.default_rng(0), 64)
    typical, counts = np.median(likelihood.rates(theta), axis=0), analysis.model.data[: likelihood.n_bins]
    worst = int(np.argmax(typical / (counts + 10)))
    if typical[worst] > 100 * (counts[worst] + 10):
        raise InputError(
            f"The prior of the hybrid ensemble typically puts {typical[worst]:.2g} events into "
            f"{analysis.model.describe_bin(worst)}, which holds {counts[worst]:g}: the systematics of a sample "
            "there multiply up. Tame them, name the channel with --control, or use --method frequentist."
        )


def experiments(analysis: Analysis, ensemble: str, mu: float) -> Experiments:
    """The experiments of the ensemble `frequentist` or `hybrid` whose true strength is `mu`."""
    if ensemble == "hybrid":
        analysis.remember(
            ("plausible", control_channels(analysis)), lambda: _require_plausible_prior(analysis)
        )
        return Hybrid(hybrid_prior(analysis, mu), analysis.model.data)
    return Frequentist.at(analysis.likelihood, analysis.profile.theta(mu))
