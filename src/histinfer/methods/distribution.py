"""The one interface of every frequentist method: tails and quantiles of a statistic."""

import math
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any, Protocol

import numpy as np

from histinfer.engine.arrays import Flags, Floats

SIGMAS = (-2, -1, 0, 1, 2)  # the edges of a band
_NORMAL = NormalDist()
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def log_normal_tail(z: float) -> float:
    """ln(1 − Φ(z)). Written out because importing scipy.special would add a sixth to the command's time."""
    if z < 30:
        return math.log(0.5 * math.erfc(z / math.sqrt(2))) if z > 0 else math.log1p(-_NORMAL.cdf(z))
    series = 1 + sum((-1) ** k * math.prod(range(1, 2 * k, 2)) / z ** (2 * k) for k in range(1, 6))
    return -0.5 * z * z - math.log(z) - _LOG_ROOT_TWO_PI + math.log(series)


def significance_of(log_p: float) -> float:
    """Z = Φ⁻¹(1 − p), also where p is below the smallest float."""
    if log_p > -1e-15 or log_p == -math.inf:
        return -math.inf if log_p > -1 else math.inf
    if log_p > -500:
        return -_NORMAL.inv_cdf(math.exp(log_p))
    z = math.sqrt(-2 * log_p)
    for _ in range(4):
        z += (log_normal_tail(z) - log_p) / z
    return z


@dataclass(frozen=True)
class Estimate:
    """A number with the share of each independent sample in its error, so that sums propagate errors."""

    value: float
    shares: dict[Any, float] = field(default_factory=dict)

    @property
    def error(self) -> float:
        return math.hypot(*self.shares.values())

    def __add__(self, other: "Estimate | float") -> "Estimate":
        other = other if isinstance(other, Estimate) else Estimate(other)
        shares = {
            key: self.shares.get(key, 0) + other.shares.get(key, 0) for key in self.shares | other.shares
        }
        return Estimate(self.value + other.value, shares)

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, {key: share * factor for key, share in self.shares.items()})

    def __sub__(self, other: "Estimate | float") -> "Estimate":
        return self + other * -1


class Distribution(Protocol):
    """Of a statistic x, signed so that a larger x is more extreme under the hypothesis that is tested."""

    def log_tail(self, x: float) -> Estimate:
        """ln P(X ≥ x), ties included."""

    def quantile(self, p: float) -> float:
        """The largest x with P(X ≥ x) ≥ p."""

    def quantile_error(self, p: float) -> float:
        """The sampling error on the probability p of that quantile."""


@dataclass(frozen=True)
class Gaussian:
    """X is normal."""

    mean: float
    width: float

    def log_tail(self, x: float) -> Estimate:
        if self.width == 0:
            return Estimate(0.0 if x <= self.mean + 1e-9 else -math.inf)
        return Estimate(log_normal_tail((x - self.mean) / self.width))

    def quantile(self, p: float) -> float:
        return self.mean - self.width * _NORMAL.inv_cdf(p)

    def quantile_error(self, p: float) -> float:
        return 0.0


class Weighted:
    """Weighted values of X: every outcome of an exact sum, or a sample of toys.

    `owner` names the sample in the errors, and is None for an exact sum.
    """

    def __init__(self, x: Floats, log_weight: Floats, failed: Flags, ties: float, owner: Any = None) -> None:
        self.x, self.failed, self.ties, self.owner = x, failed, ties, owner
        top = log_weight.max()
        self.log_weight = log_weight - top - math.log(np.exp(log_weight - top).sum())
        self.weight = np.exp(self.log_weight)
        self._sorted: tuple[Floats, Floats] | None = None

    def _reaching(self, x: float) -> Flags:
        slack = self.ties + 1e-11 * min(abs(x), 1e300)
        # A statistic that stops at 0 has an atom there, which does not tie with a value just above it.
        return self.x >= (max(x - slack, 0.5 * x) if x > 1e-9 and not self.x.all() else x - slack)

    def log_tail(self, x: float) -> Estimate:
        inside = self._reaching(x) & (self.log_weight > -math.inf)
        if not inside.any():  # for toys, the most that they allow: one more like the most extreme one
            lone = float(self.log_weight[self.x.argmax()])
            return Estimate(-math.inf) if self.owner is None else Estimate(lone, {self.owner: 1.0})
        top = self.log_weight[inside].max()
        shares = np.exp(self.log_weight[inside] - top)
        log_p = 0.0 if inside.all() else min(0.0, float(top + math.log(shares.sum())))
        if self.owner is None:
            return Estimate(log_p)
        # Var(p)/p² = Σ w² (1[inside] − p)²/p², and a failed fit may lie on either side.
        variance = np.sum(shares**2) / shares.sum() ** 2 * math.expm1(log_p) ** 2 + np.sum(
            self.weight[~inside] ** 2
        )
        doubtful = 0.5 * (
            shares[self.failed[inside]].sum() / shares.sum() + self.weight[self.failed & ~inside].sum()
        )
        return Estimate(log_p, {self.owner: math.sqrt(variance + doubtful**2)})

    def quantile(self, p: float) -> float:
        if self._sorted is None:
            order = np.argsort(-self.x)
            self._sorted = self.x[order], np.cumsum(self.weight[order])
        x, tail = self._sorted
        return float(x[min(int(np.searchsorted(tail, p)), len(x) - 1)])

    def quantile_error(self, p: float) -> float:
        if self.owner is None:
            return 0.0
        return float(np.linalg.norm(self.weight * ((self.x >= self.quantile(p)) - p)))
