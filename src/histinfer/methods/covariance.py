"""The covariance of a fit: the inverse Hessian of −ln L at its minimum, at a cost linear in the bins.

A local parameter moves one bin, and a shared one several. Local parameters of different bins do not meet
in the Hessian, so one step moves a local parameter in every bin at once, and a Schur complement leaves a
dense matrix in the shared ones alone.
"""

from dataclasses import dataclass

import numpy as np

from histinfer.engine.arrays import Flags, Floats, Indices
from histinfer.engine.likelihood import Likelihood

_STEP = 1e-5
_BATCH, _LARGE = 128, 200  # shared parameters
_FLAT = 1e-8  # an eigenvalue of the scaled Hessian that differences cannot tell from 0
_PRESSED = 1e-3  # a bound holds a parameter that would otherwise move on by this many σ


@dataclass(frozen=True)
class Covariance:
    """Independent shifts of one σ, whose outer products sum to the covariance.

    The first `n_shared` rows are one shift each. A later row holds one independent shift for every bin.
    """

    shifts: Floats  # (rows, parameters)
    flat: Floats  # as `shifts`, for the directions in which the data say nothing
    n_shared: int
    home: Indices  # (parameters) the bin of a local parameter; a number of its own for any other
    one_sided: Floats  # (parameters) where a bound holds one: the distance at which −2 ln L has risen by 1

    @property
    def errors(self) -> Floats:
        """0 for a fixed parameter, and infinite for one that the data do not determine."""
        return (
            width(*(np.einsum("ij,ij->j", rows, rows) for rows in (self.shifts, self.flat))) + self.one_sided
        )

    def among(self, chosen: Indices) -> Floats:
        """The covariance matrix of these parameters."""
        shared, local = np.split(self.shifts[:, chosen], [self.n_shared])
        same_bin = self.home[chosen, None] == self.home[chosen]
        return np.asarray(shared.T @ shared + same_bin * (local.T @ local))


def width(variance: Floats, flat_variance: Floats) -> Floats:
    """σ of a quantity: infinite if a flat direction moves it by more than rounding does."""
    return np.where(flat_variance > 1e-6 * variance, np.inf, np.sqrt(variance))


def _grouping(likelihood: Likelihood) -> tuple[Indices, Indices, Indices]:
    """The free shared parameters; the free local ones as (rank, bin), padded with −1; and `home`."""
    bins, parameters = likelihood.pattern()
    free = likelihood.box.free
    is_local = np.bincount(parameters, minlength=len(free)) == 1
    home = likelihood.n_bins + np.arange(len(free))
    home[parameters[is_local[parameters]]] = bins[is_local[parameters]]
    local = np.flatnonzero(free & is_local)
    local = local[np.argsort(home[local], kind="stable")]
    rank = np.arange(len(local)) - np.searchsorted(home[local], home[local])
    table = np.full((rank.max(initial=-1) + 1, likelihood.n_bins), -1)
    table[rank, home[local]] = local
    return np.flatnonzero(free & ~is_local), table, home


def _moves(shared: Indices, table: Indices, size: int) -> Floats:
    """A row of 0 and 1 for each shared parameter, then one for each rank of the local ones."""
    rows = np.zeros((len(shared) + len(table), size + 1))
    rows[np.arange(len(shared)), shared] = rows[len(shared) + np.arange(len(table))[:, None], table] = 1
    return rows[:, :-1]


def _steps(likelihood: Likelihood, theta: Floats) -> Floats:
    """The strength has no natural unit, so its step follows from the rates."""
    unit = np.full(len(theta), 0.01)
    unit[likelihood.pulls] = 1
    rates, more = likelihood.rates(np.vstack([theta, likelihood.at(theta, theta[likelihood.poi] + 1)]))
    unit[likelihood.poi] = 1 / (np.max(np.abs(more - rates) / np.maximum(rates, 0.01)) or 1)
    return np.asarray(_STEP * np.maximum(np.abs(theta), unit))


def _bends(likelihood: Likelihood, data: Floats, theta: Floats, moves: Floats) -> Floats:
    """For each row of `moves`: the change of the gradient, and each parameter's span within the bounds."""
    _, lower, upper, _ = likelihood.box
    down, up = moves * (theta - moves >= lower), moves * (theta + moves <= upper)
    nll, gradients = likelihood.nll_and_gradient(np.vstack([theta - down, theta + up, theta]), data)
    # Where a step makes a rate negative, the other side serves alone.
    possible = np.isfinite(nll)
    gradients[~possible] = gradients[-1]
    low, high = np.split(gradients[:-1], 2)
    spans = down * possible[: len(moves), None] + up * possible[len(moves) : -1, None]
    return np.stack([high - low, np.where(spans > 0, spans, np.inf)])


def _shared_rows(
    likelihood: Likelihood, data: Floats, theta: Floats, shared: Indices, step: Floats
) -> Floats:
    """∂²nll/∂shared ∂θ, a few rows at a time."""
    rows = np.empty((len(shared), len(theta)))
    for first in range(0, len(shared), _BATCH):
        some = shared[first : first + _BATCH]
        changes, spans = _bends(
            likelihood, data, theta, _moves(some, np.empty((0, 0), int), len(theta)) * step
        )
        rows[first : first + _BATCH] = changes / spans[np.arange(len(some)), some, None]
    return rows


def _roots(matrix: Floats, diagonal: Floats, used: Flags) -> tuple[Floats, Floats]:
    """Rows whose outer products sum to the inverse of `matrix[used, used]`, and its flat directions."""
    scale = used[..., None, :] / np.sqrt(np.where(diagonal == 0, 1, np.abs(diagonal)))[..., None, :]
    scaled = matrix + matrix.swapaxes(-1, -2)
    scaled *= scale / 2
    scaled *= scale.swapaxes(-1, -2)
    np.einsum("...ii->...i", scaled)[~used] = 1
    if matrix.ndim == 2 and len(matrix) > _LARGE and (rows := _inverse_factor(scaled)) is not None:
        rows *= scale
        return rows, np.zeros(rows.shape)
    values, vectors = np.linalg.eigh(scaled)
    rows, curved = vectors.swapaxes(-1, -2) * scale, values[..., None] > _FLAT
    return rows * curved / np.sqrt(np.maximum(values, _FLAT))[..., None], rows * ~curved


def _inverse_factor(matrix: Floats) -> Floats | None:
    """L⁻¹ of the Cholesky factor, at a tenth of the cost of eigenvectors; None if a direction may be flat."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    factor, trouble = dpotrf(matrix.T, lower=True)
    if trouble:
        return None
    inverse = np.asarray(dtrtri(factor, lower=True, overwrite_c=True)[0])
    return inverse if np.linalg.norm(inverse) ** 2 < 1 / _FLAT else None


def _spread(table: Indices, blocks: Floats, size: int) -> Floats:
    """From (bins, rows, rank) to (rows, parameters)."""
    rows = np.zeros((blocks.shape[1], size + 1))  # the padding lands in the last column
    rows[:, table] = blocks.transpose(1, 2, 0)
    return rows[:, :-1]


def covariance(likelihood: Likelihood, data: Floats, theta: Floats) -> Covariance:
    """A parameter that the fit presses against its bound counts as constant for all others."""
    shared, table, home = _grouping(likelihood)
    size, n, step = len(theta), len(shared), _steps(likelihood, theta)
    gradient, rows = (
        likelihood.nll_and_gradient(theta, data)[1][0],
        _shared_rows(likelihood, data, theta, shared, step),
    )
    changes, spans = _bends(likelihood, data, theta, _moves(shared[:0], table, size) * step)
    blocks = changes[:, table].transpose(2, 0, 1) / spans[np.arange(len(table))[:, None], table].T[:, :, None]
    diagonal = np.zeros(size + 1)
    diagonal[table], diagonal[shared] = np.einsum("bkk->kb", blocks), rows[np.arange(n), shared]

    _, lower, upper, free = likelihood.box
    outwards = np.where(theta - lower < step, gradient, np.where(upper - theta < step, -gradient, 0))
    pressed = free & (outwards > _PRESSED * np.sqrt(np.maximum(diagonal[:-1], 0)))
    used = np.append(free & ~pressed, False)

    local, local_flat = _roots(blocks, diagonal[table.T], used[table.T])
    # How far each local shift follows a shared parameter: (bins, rows, shared).
    follow = local @ rows[:, table].transpose(2, 1, 0)
    carried = -(follow.swapaxes(1, 2) @ local).transpose(1, 2, 0)[:, table >= 0]  # (shared, local)
    locals_ = table[table >= 0]
    schur = rows[:, shared] + rows[:, locals_] @ carried.T
    dense, dense_flat = _roots(schur, diagonal[shared], used[shared])
    del schur

    def joined(dense: Floats, local: Floats) -> Floats:
        """Shifts of the shared parameters, which carry the local ones along; then the local ones' own."""
        both = np.zeros((n + len(table), size))
        if dense.any():
            both[:n, shared], both[:n, locals_] = dense, dense @ carried
        both[n:] = _spread(table, local, size)
        return both

    shifts = joined(dense, local)
    one_sided = np.zeros(size)
    for j in np.flatnonzero(pressed):
        column = np.zeros(size + 1)  # of the Hessian
        if j in shared:
            column[:-1] = rows[np.searchsorted(shared, j)]
        else:
            column[shared], column[table[:, home[j]]] = rows[:, j], blocks[home[j], table[:, home[j]] == j][0]
        by_bin = [np.bincount(home, row * column[:-1]) for row in shifts[n:]]
        curvature = diagonal[j] - np.sum((shifts[:n] @ column[:-1]) ** 2) - np.sum(np.square(by_bin))
        # With the others profiled, nll rises as g d + h d²/2 into the allowed range.
        one_sided[j] = 1 / (outwards[j] + np.sqrt(outwards[j] ** 2 + max(curvature, 0)))
    return Covariance(shifts, joined(dense_flat, local_flat), n, home, np.minimum(one_sided, upper - lower))


def before_fit(likelihood: Likelihood, widths: Floats) -> Covariance:
    """Of independent parameters with these widths."""
    shared, table, home = _grouping(likelihood)
    shifts = _moves(shared, table, len(widths)) * widths
    return Covariance(shifts, np.zeros_like(shifts), len(shared), home, np.zeros(len(widths)))
