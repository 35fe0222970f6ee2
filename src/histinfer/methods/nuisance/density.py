"""A likelihood read as a density of its nuisance parameters, and the normal density that resembles it."""

import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from histinfer.engine import search
from histinfer.engine.arrays import POISSON, Flags, Floats, Indices
from histinfer.engine.likelihood import Fits, Likelihood
from histinfer.methods.nuisance.coordinates import Coordinates


def constrained(likelihood: Likelihood) -> Flags:
    """The parameters that have a constraint term."""
    flags = np.zeros(len(likelihood.box.init), bool)
    flags[likelihood.normals["parameter"]] = flags[likelihood.poissons["parameter"]] = True
    return flags


def jacobian(likelihood: Likelihood, theta: Floats, columns: Indices) -> Floats:
    """∂ν/∂θ as (bins, columns). Rates are linear in all but the pulls, so a coarse step will do."""
    points, step = np.tile(theta, (len(columns) + 1, 1)), 1e-4 * np.maximum(np.abs(theta[columns]), 1)
    points[np.arange(len(columns)), columns] += step
    rates = likelihood.rates(points)
    return np.asarray((rates[:-1] - rates[-1]).T / step)


def poisson_curvature(count: Floats, mean: Floats) -> Floats:
    """n/ν², with one more event: an empty bin has a scale too, and a gamma density has its variance."""
    return np.asarray((count + 1) / np.maximum(mean, 1) ** 2)


def constraint_curvature(likelihood: Likelihood, theta: Floats, data: Floats) -> Floats:
    """Of the constraint terms in each parameter, and 0 for a free one. The arguments may have rows."""
    curvature, normals, poissons = np.zeros(theta.shape), likelihood.normals, likelihood.poissons
    curvature[..., normals["parameter"]] = normals["weight"]
    j, factor = poissons["parameter"], poissons["factor"]
    curvature[..., j] = factor**2 * poisson_curvature(data[..., poissons["datum"]], factor * theta[..., j])
    return curvature


def guarded(likelihood: Likelihood) -> Flags:
    """The bins whose rate can turn negative. With custom modifiers, any can."""
    return likelihood.arrays.guarded if type(likelihood) is Likelihood else np.ones(likelihood.n_bins, bool)


def central_fits(likelihood: Likelihood, data: Floats, starts: Floats, tolerance: float) -> Fits:
    """The nearest peak of the likelihood times θ, for each θ ≥ 0 that has no normal constraint.

    That is the peak in ln θ, and the mean of a gamma density. The factor θ is one more auxiliary event.
    """
    box, data = likelihood.box, data.copy()
    data[:, likelihood.poissons["datum"]] += 1
    free = np.flatnonzero(box.free & ~constrained(likelihood) & (box.lower >= 0))
    if len(free):
        terms = np.array([(1e-12, j, likelihood.n_data + i) for i, j in enumerate(free)], POISSON)
        terms = np.concatenate([likelihood.poissons, terms], dtype=POISSON)
        terms.setflags(write=False)
        likelihood, starts = copy.copy(likelihood), starts.copy()
        likelihood.poissons, likelihood.n_data = terms, likelihood.n_data + len(free)
        likelihood.arrays = likelihood.arrays._replace(poissons=terms, n_data=likelihood.n_data)
        data = np.hstack([data, np.ones((len(data), len(free)))])
        starts[..., free] = np.where(starts[..., free] == 0, 1e-3, starts[..., free])
    return search.nearest(likelihood, data, starts, tolerance)


@dataclass(frozen=True)
class Density:
    """Flat in θ times the likelihood of some bins and the constraints, at one strength.

    It is small: the methods take the model's likelihood as an argument.
    """

    measured: Flags  # (bins)
    data: Floats  # 0 in the other bins
    coordinates: Coordinates
    centre: Floats  # near the peak and within the bounds; it also gives the parameters that do not move

    @classmethod
    def of(cls, likelihood: Likelihood, data: Floats, measured: Flags, moving: Flags, start: Floats) -> Self:
        """`start` has the strength and the parameters that stay, and is a guess at the others."""
        data = data.copy()
        data[: likelihood.n_bins][~measured] = 0
        coordinates, centre = Coordinates.of(likelihood, data, moving), start.copy()
        if moving.any():
            part = likelihood.measuring(measured).within(likelihood.box._replace(free=moving))
            fit = central_fits(part, data[None], start, 1e-11)
            centre = fit.theta[0] if np.isfinite(fit.nll[0]) else centre
        return cls(measured, data, coordinates, centre)._scaled(likelihood)

    def _scaled(self, likelihood: Likelihood) -> Self:
        """Set what depends on the widths. A peak on a bound, at infinity in u, moves half a width inside."""
        at, centre = self.coordinates, self.centre.copy()
        values, signed = centre[at.moving], (at.lower < 0) & ~constrained(likelihood)[at.moving]
        if np.all((values > at.lower + 1e-3) & (values < at.upper - 1e-3) & ~signed):
            return self
        slopes, weights, curvature = self.linearised(likelihood, centre)
        width = (curvature + weights @ slopes**2) ** -0.5
        gap = np.minimum(0.5 * width, 0.25 * (at.upper - at.lower))
        centre[at.moving] = np.clip(values, at.lower + gap, at.upper - gap)
        return replace(self, coordinates=at.with_signed(signed, 4 * width), centre=centre)

    def log(self, likelihood: Likelihood, theta: Floats) -> Floats:
        """ln of the density in u, unnormalised, for each row. −∞ where a rate is negative."""
        return self.coordinates.log_volume(theta) - likelihood.measuring(self.measured).nll(theta, self.data)

    def linearised(
        self, likelihood: Likelihood, theta: Floats, looseness: float = 3.0
    ) -> tuple[Floats, Floats, Floats]:
        """J, W and D of the Hessian D + JᵀWJ in θ.

        So that it has an inverse, a free parameter gets `looseness` times the width that doubles a rate.
        """
        at, rates = self.coordinates, np.maximum(likelihood.rates(theta)[0], 0)
        slopes = jacobian(likelihood, theta, at.moving)
        curvature = constraint_curvature(likelihood, theta, self.data)[at.moving]
        leverage = np.abs(slopes / (rates + 1)[:, None])[self.measured].max(axis=0, initial=0)
        width = np.minimum(1 / np.maximum(leverage, 1e-12), at.upper - at.lower)
        weights = np.where(self.measured, poisson_curvature(self.data[: len(rates)], rates), 0)
        return slopes, weights, np.where(curvature > 0, curvature, (looseness * width) ** -2)


def response(slopes: Floats, weights: Floats, curvature: Floats) -> Floats:
    """(D + JᵀWJ)⁻¹ Jᵀ, the covariance of each parameter with each rate, by Woodbury's identity."""
    spread, measured = slopes.T / curvature[:, None], weights > 0
    rates = slopes[measured] @ spread
    noise = rates[:, measured] + np.diag(1 / weights[measured])
    return np.asarray(spread - spread[:, measured] @ np.linalg.solve(noise, rates))
