"""Expected events by channel, sample and bin, with uncertainties propagated linearly from a covariance."""

import numpy as np

from histinfer.engine.arrays import Floats
from histinfer.methods.covariance import Covariance, width
from histinfer.model.model import Model

_STEP = 1e-3  # in σ


def tabulated(model: Model, cells: Floats) -> dict[str, list[Floats]]:
    """For each channel, the columns of `cells` that belong to each of its samples, and last their total."""
    parts: dict[str, list[Floats]] = {name: [] for name in model.channels}
    for sample in model.samples:
        parts[sample.channel].append(cells[..., sample.cells])
    return {name: [*samples, sum(samples[1:], samples[0])] for name, samples in parts.items()}


def yield_errors(model: Model, theta: Floats, spread: Covariance) -> dict[str, list[tuple[Floats, float]]]:
    """As `tabulated`: the uncertainty of each bin, and of their sum."""
    moves = _STEP * np.vstack([spread.shifts, spread.flat])
    changes = (model.likelihood.yields(theta + moves) - model.likelihood.yields(theta - moves)) / (2 * _STEP)

    def errors(part: Floats) -> tuple[Floats, float]:
        both = part.reshape(2, len(spread.shifts), part.shape[1])
        # A shared shift moves all bins together, and a local one each by itself.
        shared, local = both[:, : spread.n_shared], both[:, spread.n_shared :]
        summed = np.sum(shared.sum(axis=2) ** 2, axis=1) + np.sum(local**2, axis=(1, 2))
        return width(*np.sum(both**2, axis=1)), float(width(*summed))

    return {name: [errors(part) for part in parts] for name, parts in tabulated(model, changes).items()}
