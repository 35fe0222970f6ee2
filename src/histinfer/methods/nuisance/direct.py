"""Exact draws from a density that is a product of normal and gamma densities, cut off at its bounds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from histinfer.engine.arrays import Flags, Floats, Indices
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.nuisance.density import Density, guarded, jacobian

_TRIAL, _LEAST_YIELD = 256, 0.05


@dataclass(frozen=True)
class Product:
    """θ = offset + scale · x, where x is standard normal, or a gamma variable of some shape."""

    density: Density
    offset: Floats  # (moving)
    scale: Floats
    shape: Floats  # 0 for a normal

    @classmethod
    def of(cls, likelihood: Likelihood, density: Density) -> Self | None:
        """None if the density is no such product, or if too little of it lies within the bounds."""
        data, at = density.data, density.coordinates
        normals, poissons = likelihood.normals[likelihood.normals["weight"] > 0], likelihood.poissons
        offset, scale, counts, factors = np.zeros((4, len(density.centre)))
        j = normals["parameter"]
        offset[j], scale[j] = data[normals["datum"]], normals["weight"] ** -0.5
        counts[poissons["parameter"]], factors[poissons["parameter"]] = (
            data[poissons["datum"]],
            poissons["factor"],
        )
        normal = scale > 0

        # A measured bin must have ν = slope · θ for one factor θ, plus a constant if it is θ's only term.
        slopes = jacobian(likelihood, density.centre, at.moving)
        rest = likelihood.rates(density.centre)[0] - slopes @ density.centre[at.moving]
        bins, parameters = likelihood.pattern()
        linked = density.measured[bins] & np.isin(parameters, at.moving)
        bins, parameters = bins[linked], parameters[linked]
        if len(np.unique(bins)) < len(bins) or normal[parameters].any():
            return None
        for b, j in zip(bins, parameters, strict=True):
            slope = slopes[b, np.searchsorted(at.moving, j)]
            if slope == 0:
                continue
            if abs(rest[b]) > 1e-9 * abs(slope * density.centre[j]):
                if factors[j] or np.count_nonzero(parameters == j) > 1:
                    return None
                offset[j] = -rest[b] / slope
            counts[j] += data[b]
            factors[j] += slope
        if not (normal | (factors > 0))[at.moving].all():
            return None
        scale[factors > 0] = 1 / factors[factors > 0]
        product = cls(
            density, offset[at.moving], scale[at.moving], np.where(normal, 0, counts + 1)[at.moving]
        )
        kept = product._trial(likelihood, np.random.default_rng(0), _TRIAL)
        return product if len(kept) >= _LEAST_YIELD * _TRIAL else None

    def _values(self, rng: np.random.Generator, columns: Indices) -> Floats:
        gamma = self.shape[columns] > 0
        x = np.empty(len(columns))
        x[gamma] = rng.standard_gamma(self.shape[columns[gamma]])
        x[~gamma] = rng.standard_normal(np.count_nonzero(~gamma))
        return np.asarray(self.offset[columns] + self.scale[columns] * x)

    def within_bounds(self, rng: np.random.Generator, size: int) -> Floats:
        """Up to `size` draws, whatever their rates. A parameter out of bounds is redrawn on its own."""
        at, gamma = self.density.coordinates, self.shape > 0
        x = np.empty((size, len(gamma)))
        x[:, gamma] = rng.standard_gamma(self.shape[gamma], (size, np.count_nonzero(gamma)))
        x[:, ~gamma] = rng.standard_normal((size, np.count_nonzero(~gamma)))
        values = self.offset + self.scale * x
        rows, columns = np.nonzero((values < at.lower) | (values > at.upper))
        for _ in range(20):
            if not len(rows):
                break
            new = values[rows, columns] = self._values(rng, columns)
            outside: Flags = (new < at.lower[columns]) | (new > at.upper[columns])
            rows, columns = rows[outside], columns[outside]
        theta = np.tile(self.density.centre, (size, 1))
        theta[:, at.moving] = values
        return np.delete(theta, rows, axis=0) if len(rows) else theta

    def _trial(self, likelihood: Likelihood, rng: np.random.Generator, size: int) -> Floats:
        theta = self.within_bounds(rng, size)
        return theta[(likelihood.rates(theta) >= 0).all(axis=1)] if guarded(likelihood).any() else theta

    def draw(self, likelihood: Likelihood, rng: np.random.Generator, size: int) -> Floats:
        parts = [self._trial(likelihood, rng, size)]
        while (missing := size - sum(map(len, parts))) > 0:
            parts.append(self._trial(likelihood, rng, min(2 * missing + 16, size)))
        return np.concatenate(parts)[:size]
