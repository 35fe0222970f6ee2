"""Exact sums: every outcome that matters, with its probability under each hypothesis."""

import math
from collections.abc import Sequence

import numpy as np

from histinfer.engine.arrays import Flags, Floats
from histinfer.methods.ensembles.experiments import Block
from histinfer.model.model import Model

_DEPTH = 17.0  # outcomes are kept down to e⁻¹⁷ of the probability of the observed one
_MOST_TERMS = 20_000_000  # outcomes × nodes of one block


def relevant_data(model: Model) -> Flags:
    """The data that can change a test of the strength: those that free parameters link to a bin with signal."""
    likelihood = model.likelihood
    bins, parameters = likelihood.pattern()
    bins, parameters = (values[likelihood.nuisances[parameters]] for values in (bins, parameters))
    relevant, linked = np.zeros(likelihood.n_data, bool), np.zeros(len(likelihood.box.init), bool)
    relevant[: likelihood.n_bins] = model.signal_bins
    linked[likelihood.poi] = True
    while not linked[parameters[relevant[bins]]].all():
        linked[parameters[relevant[bins]]] = True
        relevant[bins[linked[parameters]]] = True
    for constraints in (likelihood.normals, likelihood.poissons):
        relevant[constraints["datum"]] = linked[constraints["parameter"]]
    return relevant


def _log_probability(block: Block, counts: Floats) -> Floats:
    """ln Σ_nodes weight Π Poisson(count | mean), for each row of `counts`."""
    from scipy.special import gammaln

    terms = counts @ np.log(np.maximum(block.means, 1e-300)).T + (block.log_weights - block.means.sum(axis=1))
    top = terms.max(axis=1)
    total = top + np.log(np.exp(terms - top[:, None]).sum(axis=1)) - gammaln(counts + 1).sum(axis=1)
    return np.where(counts[:, ~block.means.any(axis=0)].any(axis=1), -np.inf, total)


def _counts_above(block: Block, column: int, cut: float, most: int) -> Floats | None:
    """The values of one count whose probability is above e^cut."""
    alive = block.log_weights > cut - 5
    marginal = Block(block.data[[column]], block.means[alive][:, [column]], block.log_weights[alive])
    depth = np.maximum(marginal.log_weights - cut, 0)
    reach = np.sqrt(2 * marginal.means[:, 0] * depth)  # Bennett's bound on each side
    low, high = max(0, (marginal.means[:, 0] - reach).min()), (marginal.means[:, 0] + reach + depth).max()
    if high - low > most or (high - low) * len(depth) > _MOST_TERMS:
        return None
    counts = np.arange(math.floor(low), math.ceil(high) + 1, dtype=float)
    return counts[_log_probability(marginal, counts[:, None]) > cut]


def _block_outcomes(blocks: Sequence[Block], cuts: Floats, most: int) -> tuple[Floats, Floats] | None:
    """The outcomes of the same counts under several hypotheses, and their log-probabilities under each."""
    axes = []
    for column in range(len(blocks[0].data)):
        found = [_counts_above(block, column, cut, most) for block, cut in zip(blocks, cuts, strict=True)]
        if any(counts is None for counts in found):
            return None
        axes.append(np.unique(np.concatenate([counts for counts in found if counts is not None])))
    size = math.prod(len(axis) for axis in axes)
    if size > 4 * most or size * max(len(block.log_weights) for block in blocks) > _MOST_TERMS:
        return None
    counts = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(size, -1)
    return counts, np.array([_log_probability(block, counts) for block in blocks])


def outcomes(
    hypotheses: Sequence[list[Block] | None], observed: Floats, most: int
) -> tuple[Floats, Floats] | None:
    """Datasets, and their log-probabilities under each hypothesis; or None if there are more than `most`.

    Every tail that a test needs holds the observed outcome, or one that is typical of some hypothesis.
    """
    known = [blocks for blocks in hypotheses if blocks is not None]
    if len(known) < len(hypotheses) or len({tuple(tuple(b.data) for b in blocks) for blocks in known}) > 1:
        return None
    if sum(len(block.data) for block in known[0]) > math.log2(most):
        return None
    at_observed = np.array(
        [sum(_log_probability(b, np.ceil(observed[None, b.data]))[0] for b in blocks) for blocks in known]
    )
    cuts = np.where(np.isfinite(at_observed), at_observed, 0) - _DEPTH
    columns: list[int] = []
    counts, log_p = np.empty((1, 0)), np.zeros((len(known), 1))
    for blocks in zip(*known, strict=True):
        found = _block_outcomes(blocks, cuts, most)
        if found is None or len(counts) * len(found[0]) > 10 * most:
            return None
        joint = log_p[:, :, None] + found[1][:, None, :]
        old, new = np.nonzero((joint > cuts[:, None, None]).any(axis=0))
        if len(old) > most:
            return None
        columns += blocks[0].data.tolist()
        counts, log_p = np.hstack([counts[old], found[0][new]]), joint[:, old, new]
    data = np.tile(observed, (len(counts), 1))
    data[:, columns] = counts
    return data, log_p
