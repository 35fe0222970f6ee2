"""Coordinates u without bounds for the parameters that move."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from histinfer.engine.arrays import Flags, Floats, Indices
from histinfer.engine.hamilton import ABOVE, BELOW, BETWEEN, PLAIN, SIGNED
from histinfer.engine.likelihood import Likelihood

_REMOTE = 4.5  # a bound this many σ away in a normal constraint is met too rarely to bend the coordinate


@dataclass(frozen=True)
class Coordinates:
    """θ has a column for every parameter, and u one for each of `moving`."""

    moving: Indices
    kind: Indices
    lower: Floats
    upper: Floats
    knee: Floats  # where a SIGNED coordinate turns from linear to logarithmic

    @classmethod
    def of(cls, likelihood: Likelihood, data: Floats, moving: Flags) -> Self:
        _, lower, upper, _ = likelihood.box
        low, high = np.isfinite(lower), np.isfinite(upper)
        normals = likelihood.normals[likelihood.normals["weight"] > 0]
        j, mean, reach = normals["parameter"], data[normals["datum"]], _REMOTE / np.sqrt(normals["weight"])
        low[j], high[j] = lower[j] > mean - reach, upper[j] < mean + reach
        kind = np.where(low, np.where(high, BETWEEN, ABOVE), np.where(high, BELOW, PLAIN))
        return cls(np.flatnonzero(moving), kind[moving], lower[moving], upper[moving], np.ones(moving.sum()))

    def with_signed(self, factors: Flags, knee: Floats) -> Self:
        """A factor that may be negative is made logarithmic beyond the knee, which straightens its ridges."""
        return replace(self, kind=np.where(factors, SIGNED, self.kind), knee=knee)

    def _bent(self) -> list[tuple[int, Indices, Floats, Floats]]:
        columns = ((kind, np.flatnonzero(self.kind == kind)) for kind in (ABOVE, BELOW, BETWEEN))
        return [(kind, i, self.lower[i], self.upper[i]) for kind, i in columns if len(i)]

    def u(self, theta: Floats) -> Floats:
        u, signed = theta[..., self.moving], self.kind == SIGNED
        u[..., signed] = np.arcsinh(u[..., signed] / self.knee[signed])
        for kind, i, lower, upper in self._bent():
            above = 1.0 if kind == BELOW else np.maximum(u[..., i] - lower, 1e-150)
            below = 1.0 if kind == ABOVE else np.maximum(upper - u[..., i], 1e-150)
            u[..., i] = np.log(below if kind == BELOW else above / below)
        return u

    def theta(self, u: Floats, others: Floats) -> Floats:
        """The parameters at `u`. Those that do not move are taken from `others`."""
        theta = np.array(np.broadcast_to(others, (*u.shape[:-1], others.shape[-1])), order="C")
        theta[..., self.moving], signed = u, self.kind == SIGNED
        theta[..., self.moving[signed]] = self.knee[signed] * np.sinh(u[..., signed])
        for kind, i, lower, upper in self._bent():
            growth = np.exp(np.minimum(u[..., i], 300))
            if kind == BETWEEN:
                growth *= (upper - lower) / (1 + growth)
            theta[..., self.moving[i]] = upper - growth if kind == BELOW else lower + growth
        return theta

    def slope(self, theta: Floats) -> Floats:
        """∂θ/∂u."""
        slope, signed = np.ones((*theta.shape[:-1], len(self.moving))), self.kind == SIGNED
        slope[..., signed] = np.hypot(theta[..., self.moving[signed]], self.knee[signed])
        for kind, i, lower, upper in self._bent():
            above, below = theta[..., self.moving[i]] - lower, upper - theta[..., self.moving[i]]
            slope[..., i] = (
                above * below / (upper - lower) if kind == BETWEEN else above if kind == ABOVE else -below
            )
        return slope

    def log_volume(self, theta: Floats) -> Floats:
        """ln |∂θ/∂u|, and −∞ out of bounds."""
        bounded = np.flatnonzero(np.isfinite(self.lower) | np.isfinite(self.upper))
        values = theta[..., self.moving[bounded]]
        inside = ((values >= self.lower[bounded]) & (values <= self.upper[bounded])).all(axis=-1)
        with np.errstate(divide="ignore"):
            volume = np.log(np.abs(self.slope(theta)[..., self.kind != PLAIN])).sum(axis=-1)
        return np.where(inside, volume, -np.inf)
