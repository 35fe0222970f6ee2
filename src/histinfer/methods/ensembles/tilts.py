"""Where to send importance-sampled toys.

Near its observed value, q is a function of T = d · data, where d = ∂/∂data of the log-likelihood ratio of
the two hypotheses. A tilt along d that puts the mean of T on a threshold is the cheapest way to reach it.
"""

from collections.abc import Sequence

import numpy as np

from histinfer.engine.arrays import Flags, Floats
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.ensembles.experiments import Experiments

_NEAR = 1.0  # in σ: a tilt this close to another adds nothing


def direction(likelihood: Likelihood, towards: Floats, away: Floats, drawn: Flags) -> Floats:
    """d for the ratio L(towards)/L(away). A bin that is empty under one of them gets a large, finite value."""
    high, low = likelihood.expected(np.vstack([towards, away]))
    floor = 1e-4 * np.maximum(np.abs(high), np.abs(low)) + 1e-300
    d = np.log(np.maximum(high, floor) / np.maximum(low, floor))
    normal = likelihood.normals["datum"]
    d[normal] = (high - low)[normal] * likelihood.normals["weight"]
    return np.where(drawn, d, 0)


def band_thresholds(likelihood: Likelihood, other: Experiments, d: Floats) -> list[float]:
    """T at the median and the outer edges of the band of the other hypothesis."""
    if not d.any():
        return []
    mean, width = other.moments(likelihood, d, np.zeros(1))
    return [float(mean[0] + sigmas * width[0]) for sigmas in (-2, 0, 2)]


def tilts_towards(
    likelihood: Likelihood, source: Experiments, d: Floats, thresholds: Sequence[float]
) -> list[Floats]:
    """Tilts that reach those thresholds of T that lie well above its mean."""
    if not d.any():
        return []
    mean, width = (float(value[0]) for value in source.moments(likelihood, d, np.zeros(1)))
    if width == 0:
        return []

    def reach(strengths: Floats) -> Floats:
        """The margin of 0.3σ makes a threshold at the edge of what is possible, such as no events, reachable."""
        means, widths = source.moments(likelihood, d, strengths)
        return np.maximum.accumulate(np.nan_to_num(means + 0.3 * widths, nan=-np.inf))

    coarse = np.concatenate([[0], np.geomspace(0.1, 1e5, 21) / width])
    reached, tilts, last = reach(coarse), [], 0.0
    for threshold in sorted(thresholds):
        if not reached[0] < threshold <= reached[-1]:
            continue
        grid, values = coarse, reached
        while (
            grid[(above := np.clip(np.searchsorted(values, threshold), 1, len(grid) - 1))] - grid[above - 1]
        ) * width > 0.5:
            grid = np.linspace(grid[above - 1], grid[above], 9)
            values = reach(grid)
        strength = float(np.interp(threshold, values, grid))
        distance = np.sqrt(strength * max(threshold - mean, 0))
        if distance > last + _NEAR:
            # T only resembles q, so far out some of the tail lies well short of the threshold.
            tilts += [share * strength * d for share in ((0.8, 1) if distance > max(4, last + 3) else (1,))]
            last = distance
    return tilts
