"""The shape of a density, as the chains need it: its covariance in u, and the pulls that make it steep."""

import numpy as np

from histinfer.engine import search
from histinfer.engine.arrays import Flags, Floats, Indices
from histinfer.engine.hamilton import SIGNED, Frame
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.nuisance.density import Density, central_fits

_STEEP = 1.0  # |ln| of a normsys at ±1σ
_STARTS, _MOST_PEAKS = 40, 6
_FAINT = 7.0  # a peak this far below the highest, in ln, is not looked after


def steep_pulls(likelihood: Likelihood, density: Density) -> Flags:
    """The moving parameters with a very large normsys in a measured channel: it acts like a wall."""
    arrays = likelihood.arrays
    terms, groups = arrays.terms, arrays.groups
    measured = np.repeat(
        density.measured[arrays.cells["bin"][groups["cell"]]], groups["term_stop"] - groups["term"]
    )
    large = measured & (np.maximum(terms["log_hi"], terms["log_lo"]) > _STEEP)
    return np.isin(density.coordinates.moving, terms["parameter"][large])


def jumps_between_peaks(likelihood: Likelihood, density: Density) -> Floats:
    """Steps in u from the highest peak to the others, which one-sided systematics make and no trajectory finds."""
    at = density.coordinates
    part = likelihood.measuring(density.measured)
    part = part.within(part.box._replace(free=np.isin(np.arange(len(density.centre)), at.moving)))
    pulls = np.isin(at.moving, likelihood.pulls)
    if not pulls.any():
        return np.empty((0, len(pulls)))
    starts = density.centre + search.scatter(part, _STARTS) * np.linspace(0, 2, _STARTS)[:, None]
    starts[1::2, at.moving[pulls]] -= density.centre[at.moving[pulls]]  # half of them around the nominal
    fits = central_fits(part, np.tile(density.data, (_STARTS, 1)), starts, 1e-4)
    good = fits[~fits.failed & (fits.nll < fits.nll.min() + _FAINT)]
    peaks: list[Floats] = []
    for u in at.u(good.theta[np.argsort(good.nll)]):
        if all(np.abs(u - peak)[pulls].max() > 0.5 for peak in peaks):
            peaks.append(u)
    jumps = np.array([peak - peaks[0] for peak in peaks[1:_MOST_PEAKS]]).reshape(-1, len(pulls))
    return np.where((np.abs(jumps) > 5) & ~pulls, 0, jumps)  # a peak on a bound lies at infinity


def _hessian(likelihood: Likelihood, density: Density, points: Floats, steep: Flags) -> Floats:
    """In u. The mean over `points` also shows where a narrow ridge is curved.

    The slope in a steep pull is its median, since a point next to a wall would rule a mean.
    """
    at = density.coordinates
    rows, diagonal = np.empty((len(points), density.measured.sum(), len(at.moving))), np.zeros(len(at.moving))
    for i, theta in enumerate(points):
        slopes, weights, curvature = density.linearised(likelihood, theta)
        slope = at.slope(theta)
        rows[i] = (np.sqrt(weights / len(points))[:, None] * slopes * slope)[density.measured]
        diagonal += (curvature * slope**2 + 0.25 * (at.kind > SIGNED)) / len(points)
    rows[:, :, steep] = np.median(rows[:, :, steep], axis=0)
    stacked = rows.reshape(-1, len(at.moving))
    return np.asarray(stacked.T @ stacked + np.diag(diagonal))


def frame_of(likelihood: Likelihood, density: Density, points: Floats, steep: Flags) -> Frame:
    """Trajectories move the gentle parameters. A hop moves one steep pull, and the gentle ones follow."""
    at, gentle, hessian = density.coordinates, ~steep, _hessian(likelihood, density, points, steep)
    covariance = np.linalg.inv(hessian[np.ix_(gentle, gentle)])
    scale = np.zeros(len(steep))
    scale[gentle] = np.sqrt(np.diag(covariance))
    variances, vectors = np.linalg.eigh(covariance / np.outer(scale[gentle], scale[gentle]))
    kept = (variances < 0.6) | (variances > 2)
    axes = np.zeros((kept.sum(), len(steep)))
    axes[:, gentle] = vectors.T[kept]
    hops = np.eye(len(steep))[steep]
    hops[:, gentle] = -hessian[np.ix_(steep, gentle)] @ covariance
    hops *= np.maximum(np.sum(hops @ hessian * hops, axis=1) ** -0.5, 0.3)[:, None]
    return Frame(
        at.moving,
        at.kind,
        at.lower,
        at.upper,
        at.knee,
        scale,
        axes,
        np.sqrt(np.maximum(variances[kept], 1e-16)),
        hops,
    )


def with_hops(frame: Frame, slow: Indices, widths: Floats) -> Frame:
    """More hops, of these widths, for parameters that trajectories explore slowly. The others follow."""
    columns = (frame.axes[:, slow].T * (frame.stretch**2 - 1)) @ frame.axes
    columns[np.arange(len(slow)), slow] += 1
    columns *= frame.scale
    hops = columns * (widths / columns[np.arange(len(slow)), slow])[:, None]
    return frame._replace(hops=np.vstack([frame.hops, hops]))
