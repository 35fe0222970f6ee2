"""The bounds of Gross and Vitells: upcrossings on a line (arXiv:1005.1891), and the Euler characteristic on a
plane (arXiv:1105.4355).

    p ≈ p_local + (N₁ + N₂ √u) e^(−u/2)

The papers find N₁ and N₂ by counting at a low level u₀ in toys, but the means of those counts have a closed
form. Scores are unit vectors, so the grid is a curve or a surface on a sphere, and two points at the angle θ
have an upcrossing of u₀ = 0 between them with probability θ/2π. So N₁ is the curve's length, or half the
surface's perimeter, over 2π; and N₂ is the area over (2π)^(3/2).
"""

import math
from collections.abc import Sequence

import numpy as np

from histinfer.engine.arrays import Floats, Indices
from histinfer.methods.distribution import log_normal_tail

FORMS = {1: "upcrossings", 2: "euler"}  # by the dimensions of the grid


def lattice(values: Sequence[Sequence[float | str]]) -> Indices | None:
    """The points' indices in an array with one axis for each value that varies; None unless they fill it."""
    if len({len(point) for point in values}) > 1:
        return None
    axes = [axis for axis in zip(*values, strict=True) if len(set(axis)) > 1]
    if not axes or any(isinstance(value, str) for axis in axes for value in axis):
        return None
    places = [np.unique(np.array(axis, float), return_inverse=True)[1] for axis in axes]
    shape = [int(place.max()) + 1 for place in places]
    if math.prod(shape) != len(values):
        return None
    grid = np.full(shape, -1)
    grid[tuple(places)] = np.arange(len(values))
    return grid if grid.min() == 0 else None


def _angles(a: Floats, b: Floats) -> Floats:
    return np.asarray(2 * np.arcsin(np.minimum(np.linalg.norm(a - b, axis=-1) / 2, 1)))


def _length(path: Floats) -> float:
    return float(_angles(path[1:], path[:-1]).sum())


def _areas(a: Floats, b: Floats, c: Floats) -> Floats:
    """Of spherical triangles, by l'Huilier's formula."""
    sides = np.array([_angles(a, b), _angles(b, c), _angles(c, a)])
    half = sides.sum(axis=0) / 2
    product = np.tan(half / 2) * np.tan((half - sides) / 2).prod(axis=0)
    return np.asarray(4 * np.arctan(np.sqrt(np.maximum(product, 0))))


def coefficients(scores: Floats) -> tuple[float, float]:
    """N₁ and N₂ of scores that are laid out on their lattice."""
    if scores.ndim == 2:
        return _length(scores) / (2 * math.pi), 0.0
    perimeter = sum(_length(edge) for edge in (scores[0], scores[-1], scores[:, 0], scores[:, -1]))
    a, b, c, d = scores[:-1, :-1], scores[1:, :-1], scores[1:, 1:], scores[:-1, 1:]
    area = np.minimum(_areas(a, b, c) + _areas(a, c, d), _areas(a, b, d) + _areas(b, c, d)).sum()
    return perimeter / (4 * math.pi), float(area) / (2 * math.pi) ** 1.5


def log_bound(scores: Floats, level: float) -> float:
    """ln p at √u = `level`. It is above 0 where the bound says nothing."""
    first, second = coefficients(scores)
    elsewhere = first + second * level
    return float(
        np.logaddexp(log_normal_tail(level), math.log(elsewhere) - level**2 / 2 if elsewhere else -math.inf)
    )
