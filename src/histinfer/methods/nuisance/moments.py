"""The mean and covariance of the rates under a density, without sampling."""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from histinfer.engine.arrays import Floats
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.nuisance.density import Density, response

# Few nodes, so that the far tail of a large normsys, which no normal formula can express, does not rule.
_NODES, _WEIGHTS = hermegauss(3)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


def rate_moments(likelihood: Likelihood, density: Density, looseness: float) -> tuple[Floats, Floats]:
    """Each pull is integrated on its own, and the measured bins then condition the sum as if it were normal.

    What is not linear in a pull shifts the mean and is one more source of variance, which is all that a
    one-sided systematic has.
    """
    centre, moving = density.centre, density.coordinates.moving
    slopes, weights, curvature = density.linearised(likelihood, centre, looseness)
    rates, pulls = likelihood.rates(centre)[0], np.flatnonzero(np.isin(moving, likelihood.pulls))
    taken = np.einsum("ib,b,bi->i", response(slopes, weights, curvature)[pulls], weights, slopes[:, pulls])
    widths = np.sqrt(np.maximum(1 - taken, 1e-12) / curvature[pulls])

    points = np.tile(centre, (len(pulls), len(_NODES), 1))
    points[np.arange(len(pulls)), :, moving[pulls]] += np.outer(widths, _NODES)
    changes = (
        likelihood.rates(points.reshape(-1, len(centre))).reshape(len(pulls), len(_NODES), len(rates)) - rates
    )
    shifts, linear = _WEIGHTS @ changes, (_WEIGHTS * _NODES) @ changes
    rest = changes - shifts[:, None] - _NODES[:, None] * linear[:, None]
    bent = (np.sqrt(_WEIGHTS)[:, None] * rest).reshape(-1, len(rates))
    slopes[:, pulls] = linear.T / widths

    covariance, shift, measured = (
        slopes / curvature @ slopes.T + bent.T @ bent,
        shifts.sum(axis=0),
        weights > 0,
    )
    noise = covariance[np.ix_(measured, measured)] + np.diag(1 / weights[measured])
    gain = np.linalg.solve(noise, covariance[measured]).T
    return np.maximum(rates + shift - gain @ shift[measured], 0), covariance - gain @ covariance[measured]
