"""Where ln p crosses its level, from noisy values at a few strengths."""

from collections.abc import Sequence

import numpy as np

from histinfer.engine.arrays import Floats
from histinfer.methods.distribution import Estimate

ROUGHEST_SLOPE = 0.3  # the largest relative error of a slope that is used
# ln p lies below its tangent by this times the square of its change: 0.08 if μ̂ is normal, 0 with no events.
_BEND, _BEND_ERROR = 0.05, 0.12
_MISFIT = 2.5  # σ; a point this far from the line lies beyond a jump


def _combined(weights: Floats, terms: Sequence[Estimate]) -> Estimate:
    return sum(map(Estimate.__mul__, terms, weights.tolist()), Estimate(0))


def _widths(margins: Sequence[Estimate]) -> Floats:
    """They follow the numbers of toys: a small error estimate often only means that a rare toy is missing."""
    values, errors = np.array([(margin.value, margin.error) for margin in margins]).T
    scarcity = np.array([sum(1 / len(pile) for pile in margin.shares) for margin in margins])
    return np.asarray(np.sqrt(np.mean(errors**2 / scarcity) * scarcity + (_BEND_ERROR * values**2) ** 2))


def _fall(offsets: Floats, margins: Sequence[Estimate]) -> tuple[Estimate, bool]:
    """Minus the slope of the best straight line, and whether all points lie on it."""
    design, widths = np.vander(offsets, 2, increasing=True), _widths(margins)
    rows = np.linalg.pinv(design / widths[:, None]) / widths
    values, errors = np.array([(margin.value, margin.error) for margin in margins]).T
    misfits = np.abs(values - design @ rows @ values) / np.maximum(widths, errors)
    return _combined(-rows[1], margins), bool(misfits.max() < _MISFIT)


def crossing(
    points: Sequence[tuple[float, Estimate]], reach: float, goal: float, trusting: bool
) -> tuple[Estimate, Estimate] | None:
    """The offset at which a falling margin is 0, and its fall per unit. `points` go by their distance from 0.

    The slope is that of all points within `reach`, or of as many more as make it clear, up to the first jump
    unless `trusting`. The height is that of the fewest points that give the error `goal`, since discrete
    outcomes put small jumps between them.
    """
    offsets = np.array([offset for offset, _ in points])
    margins = [margin + _BEND * min(margin.value**2, 4) for _, margin in points]
    slope, used = None, 0
    for count in range(2, len(points) + 1):
        if slope and abs(offsets[count - 1]) > reach:
            break
        fall, straight = _fall(offsets[:count], margins[:count])
        if not (straight or trusting):
            break
        if fall.error < ROUGHEST_SLOPE * fall.value:
            slope, used = fall, count
    if slope is None:
        return None
    weights = _widths(margins[:used]) ** -2.0
    for count in range(2, used + 1):
        shares = weights[:count] / weights[:count].sum()
        height, centre = _combined(shares, margins), float(shares @ offsets[:count])
        distance = height.value / slope.value
        found = Estimate(centre + distance, ((height - slope * distance) * (1 / slope.value)).shares)
        if found.error <= goal:
            break
    return (found, slope) if abs(found.value) < abs(offsets[used - 1]) else None
