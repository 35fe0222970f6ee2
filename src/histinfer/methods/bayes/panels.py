"""ln m(μ) on a panel of strengths: its values at Chebyshev points, and the polynomial through them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from histinfer.engine.arrays import Floats

POINTS = (1 - np.cos(np.linspace(0, np.pi, 8))) / 2  # one for each lane
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(2 * POINTS - 1, len(POINTS) - 1))


def basis(fractions: Floats) -> Floats:
    """The weight of each of POINTS in the polynomial's value, at these fractions of a panel."""
    return np.asarray(np.cos(np.outer(np.arccos(2 * fractions - 1), range(len(POINTS)))) @ _TO_SERIES)


@dataclass(frozen=True)
class Panel:
    low: float
    high: float
    logs: Floats  # ln m at POINTS. If sampled, relative to its value at `low`
    # Sampled: independent errors of `logs` as (errors, POINTS), and the sample that they belong to.
    errors: Floats = field(default_factory=lambda: np.empty((0, len(POINTS))))
    owner: Any = None
    bridged: bool = True  # whether the samples at its ends overlap enough to be compared

    @cached_property
    def _form(self) -> tuple[bool, float]:
        """Whether to interpolate ln m or m, which may vanish at an end, and the relative error of that."""
        top = self.logs.max()
        if top == -np.inf:
            return False, 0.0
        values = np.exp(self.logs - top)
        of_m = float(np.abs(_TO_SERIES[-2:] @ values) @ [0.2, 1] / values.mean())
        of_log = (
            float(np.abs(_TO_SERIES[-2:] @ self.logs) @ [0.2, 1]) if self.logs.min() > -np.inf else np.inf
        )
        # A series of m that has not converged says nothing of a peak between the points.
        return (False, of_m) if of_m < of_log and (of_m < 0.01 or of_log == np.inf) else (True, of_log)

    @property
    def roughness(self) -> float:
        return self._form[1]

    def log_at(self, weights: Floats) -> Floats:
        """ln m where `basis` gave these weights."""
        if self._form[0]:
            return weights @ self.logs
        top = max(self.logs.max(), -1e300)
        with np.errstate(divide="ignore"):
            return np.asarray(top + np.log(np.maximum(weights @ np.exp(self.logs - top), 0)))
