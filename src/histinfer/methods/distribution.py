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
    series = 1 + sum((-1) ** k * math.prod(range(1, 2 * k, 2)) * z ** (-2 * k) for k in range(1, 6))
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

    def sizes(self, goal: float) -> dict[Any, float]:
        """Of its samples, for the error `goal` with the fewest toys: each in proportion to its error per toy."""
        spreads = {sample: abs(share) * math.sqrt(len(sample)) for sample, share in self.shares.items()}
        return {sample: spread * sum(spreads.values()) / goal**2 for sample, spread in spreads.items()}

    def __add__(self, other: "Estimate | float") -> "Estimate":
        if not isinstance(other, Estimate):
            return Estimate(self.value + other, self.shares)
        shares = {
            key: self.shares.get(key, 0) + other.shares.get(key, 0) for key in self.shares | other.shares
        }
        return Estimate(self.value + other.value, shares)

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, {key: share * factor for key, share in self.shares.items()})

    def __sub__(self, other: "Estimate | float") -> "Estimate":
        if isinstance(other, Estimate) and not other.shares:
            other = other.value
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
        self.weight = np.exp(log_weight - log_weight.max())
        self._log_weight, self._log_total = log_weight, float(log_weight.max() + math.log(self.weight.sum()))
        self.weight /= self.weight.sum()
        # From the most extreme value down, with running sums of w and w², so that a tail is one search.
        self._order = np.argsort(-x)
        self._falling = -x[self._order]
        ordered = self.weight[self._order]
        self._tails, self._squares = np.cumsum(ordered), np.cumsum(ordered**2)
        self._doubtful = np.flatnonzero(failed)
        self._has_atom = bool(x.min() == 0)

    def _count(self, x: float) -> int:
        """The number of values that reach x."""
        threshold = x - self.ties - 1e-11 * min(abs(x), 1e300)
        if self._has_atom and x > 1e-9:  # the atom of a statistic that stops at 0 ties with nothing above it
            threshold = max(threshold, 0.5 * x)
        return int(self._falling.searchsorted(-threshold, side="right"))

    def log_tail(self, x: float) -> Estimate:
        count = self._count(x)
        if count and self._tails[count - 1] > 1e-100:
            log_p, concentration = (
                math.log(self._tails[count - 1]),
                self._squares[count - 1] / self._tails[count - 1] ** 2,
            )
        elif (top := self._log_weight[self._order[:count]].max(initial=-math.inf)) > -math.inf:
            shares = np.exp(self._log_weight[self._order[:count]] - top)
            log_p, concentration = (
                top + math.log(shares.sum()) - self._log_total,
                np.sum((shares / shares.sum()) ** 2),
            )
        elif self.owner is None:
            return Estimate(-math.inf)
        else:  # the most that the toys allow: one more like the most extreme one
            weights = self._log_weight[self._order]
            return Estimate(float(weights[np.isfinite(weights)][0]) - self._log_total, {self.owner: 1.0})
        log_p = 0.0 if count == len(self.x) else min(0.0, float(log_p))
        if self.owner is None:
            return Estimate(log_p)
        # Var(p)/p² = Σ w² (1[inside] − p)²/p², and a failed fit may be one more toy in the tail, or one fewer.
        variance = concentration * math.expm1(log_p) ** 2 + self._squares[-1] - self._squares[count - 1]
        doubt = np.exp(
            np.minimum(self._log_weight[self._doubtful] - self._log_total - log_p, math.log(concentration))
        ).sum()
        return Estimate(log_p, {self.owner: math.sqrt(variance + (0.5 * doubt) ** 2)})

    def histogram(self, edges: Floats) -> Floats:
        """The probability from each edge up to the next."""
        counts = self._falling.searchsorted(-edges, side="right")
        tails = np.where(counts, self._tails[counts - 1], 0)
        return np.asarray(tails[:-1] - tails[1:])

    def quantile(self, p: float) -> float:
        return -float(self._falling[min(int(self._tails.searchsorted(p)), len(self.x) - 1)])

    def quantile_error(self, p: float) -> float:
        if self.owner is None:
            return 0.0
        inside = self._squares[min(int(self._tails.searchsorted(p)), len(self.x) - 1)]
        return math.sqrt(inside * (1 - p) ** 2 + (self._squares[-1] - inside) * p**2)
