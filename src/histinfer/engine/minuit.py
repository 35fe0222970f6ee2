"""Fits by iminuit: the last rung of the retry ladder."""

from collections.abc import Callable
from typing import Any

import numpy as np

from histinfer.engine.arrays import Flags, Floats


def migrad(
    nll: Callable[[Floats], float],
    gradient: Callable[[Floats], Floats] | None,
    start: Floats,
    limits: Floats,
    free: Flags,
    tolerance: float,
) -> tuple[Floats, float, float]:
    """The minimum, its value, and the distance to it: infinite if Minuit does not call the fit valid."""
    from iminuit import Minuit

    if not free.any():
        return start, nll(start), 0.0

    def finite(theta: Floats) -> float:
        return min(float(np.nan_to_num(nll(theta), nan=np.inf)), 1e30)

    minuit: Any = Minuit(finite, start, grad=gradient)
    minuit.errordef, minuit.strategy, minuit.print_level = 0.5, 0, 0
    minuit.tol = max(tolerance, 1e-8) / 0.002 / 0.5  # Minuit stops at 0.002 × tol × errordef
    minuit.errors = 0.05 * np.maximum(np.abs(start), 1)
    minuit.limits = np.where(free[:, None], limits, [-np.inf, np.inf]).tolist()
    minuit.fixed = (~free).tolist()
    calls = 5000 if gradient else 1000 * (5 + len(start))  # a numerical gradient takes two for each parameter
    minuit.migrad(ncall=calls, iterate=2, use_simplex=False)
    return np.array(minuit.values), float(minuit.fval), float(minuit.fmin.edm) if minuit.valid else np.inf
