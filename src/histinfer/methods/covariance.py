"""The covariance of a fit: the inverse Hessian of −ln L at its minimum."""

import numpy as np

from histinfer.engine.arrays import Floats
from histinfer.engine.likelihood import Likelihood


def hessian(likelihood: Likelihood, data: Floats, theta: Floats) -> Floats:
    """Among the free parameters, by differences of the analytic gradient: one-sided at a bound."""
    _, lower, upper, free = likelihood.box
    moving = np.flatnonzero(free)
    step = 1e-5 * np.maximum(np.abs(theta), 0.01)
    centre = likelihood.nll_and_gradient(theta, data)[1][0]
    ends = []
    for side in (-1, 1):
        points = np.tile(theta, (len(moving), 1))
        points[np.arange(len(moving)), moving] = moved = (theta + side * step)[moving]
        nll, gradients = likelihood.nll_and_gradient(points, data)
        allowed = np.isfinite(nll) & (lower[moving] <= moved) & (moved <= upper[moving])
        gradients[~allowed] = centre
        ends.append((gradients[:, moving], step[moving] * allowed))
    (low, down), (high, up) = ends
    matrix = (high - low) / np.maximum(down + up, 1e-300)[:, None]
    return np.asarray((matrix + matrix.T) / 2)


def covariance(likelihood: Likelihood, data: Floats, theta: Floats) -> Floats:
    """For all parameters: 0 for fixed ones, and an infinite variance where the data say nothing."""
    matrix, moving = hessian(likelihood, data, theta), np.flatnonzero(likelihood.box.free)
    scale = np.sqrt(np.abs(np.diag(matrix)))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    curved = values > 1e-9
    vectors_scaled = vectors[:, curved] / scale[:, None]
    result = np.zeros((len(theta), len(theta)))
    result[np.ix_(moving, moving)] = (vectors_scaled / values[curved]) @ vectors_scaled.T
    flat = moving[np.sum(vectors[:, ~curved] ** 2, axis=1) > 1e-3]
    result[flat, flat] = np.inf
    return result
