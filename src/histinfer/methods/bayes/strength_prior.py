"""The prior on the strength."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from histinfer.engine.arrays import Floats
from histinfer.errors import InputError


@dataclass(frozen=True)
class StrengthPrior:
    """A density on 0 ≤ μ ≤ `upper`."""

    name: str
    upper: float = math.inf
    function: Callable[[Any], Any] | None = None  # the user's own

    @classmethod
    def of(cls, option: str | Callable[[Any], Any] | None) -> Self:
        if callable(option):
            return cls("function", function=option)
        if option in (None, "flat", "sqrt"):
            return cls(option or "flat")
        name, _, text = str(option).partition(":")
        try:
            upper = float(text)
        except ValueError:
            upper = math.nan
        if name != "flat" or not 0 < upper < math.inf:
            raise InputError(f"--prior must be flat, flat:MAX with MAX above 0, or sqrt, not {option!r}.")
        return cls(f"flat:{upper:g}", upper)

    def density(self, mus: Floats) -> Floats:
        """At strengths above 0 and up to `upper`. Only a bounded prior is normalised."""
        if self.function is None:
            return mus**-0.5 if self.name == "sqrt" else np.full(mus.shape, 1 / self.upper or 1.0)
        try:
            values = np.broadcast_to(np.asarray(self.function(mus), float), mus.shape)
        except (TypeError, ValueError):  # a function of one number
            values = np.vectorize(self.function, otypes=[float])(mus)
        if (bad := ~((values >= 0) & (values < math.inf))).any():
            raise InputError(
                f"The prior is {values[bad][0]:g} at the strength {mus[bad][0]:g}. "
                "It must be finite and not negative."
            )
        return values
