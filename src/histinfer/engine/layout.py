"""Where each element of the sparse Jacobian is stored, for the solver in `solve`."""

from typing import Any, NamedTuple

import numpy as np

from histinfer.engine.arrays import COLUMN, ENTRY, PANEL, Indices


class Pattern(NamedTuple):
    """Pairs of a bin and a parameter that moves it. They may repeat."""

    n_bins: int
    n_parameters: int
    bins: Indices
    parameters: Indices


def _distinct(keys: Indices, limit: int) -> tuple[Indices, Indices]:
    """The distinct keys in order, and the place of each key among them. Dense keys need no sorting."""
    if limit > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.zeros(limit, bool)
    present[keys] = True
    distinct, places = np.flatnonzero(present), np.empty(limit, np.intp)
    places[distinct] = np.arange(len(distinct))
    return distinct, places[keys]


def lay_out(pattern: Pattern) -> tuple[Indices, dict[str, Any]]:
    """The slot of each pair, and the fields of `Arrays` that describe the Jacobian."""
    n_bins, n_parameters = pattern.n_bins, pattern.n_parameters
    pairs, pair_of = _distinct(pattern.parameters * n_bins + pattern.bins, n_parameters * n_bins)
    parameter, bins = np.divmod(pairs, n_bins)
    reach = np.bincount(parameter, minlength=n_parameters)
    stop = np.cumsum(reach)

    # Shared parameters with the fewest bins come first, which keeps the envelope of the matrix narrow.
    n_shared = int(np.count_nonzero(reach > 1))
    order = np.argsort(np.where(reach > 1, reach, n_bins + 1), kind="stable")
    shared = reach[parameter] > 1
    by_bins = n_bins < n_shared
    if by_bins:
        row, summed, n_rows, n_summed = bins[shared], parameter[shared], n_bins, n_parameters
    else:
        row, summed, n_rows, n_summed = np.argsort(order)[parameter[shared]], bins[shared], n_shared, n_bins
    n_blocks = -(-n_rows // PANEL)
    keys, panel = _distinct(row // PANEL * n_summed + summed, n_blocks * n_summed)
    block, panels = np.divmod(keys, n_summed)

    first_block = np.full(n_summed, n_blocks)
    np.minimum.at(first_block, panels, block)
    envelope = np.arange(n_blocks)
    np.minimum.at(envelope, block, first_block[panels])
    first_column = np.repeat(PANEL * envelope, PANEL)
    widths = np.repeat(PANEL * (np.arange(n_blocks) + 1), PANEL) - first_column
    row_starts = np.cumsum(np.append(0, widths)) - np.append(first_column, 0)

    entries = np.zeros(len(pairs), ENTRY)
    entries["bin"] = bins
    entries["slot"][shared] = PANEL * panel + row % PANEL
    entries["slot"][~shared] = PANEL * len(panels) + np.arange(np.count_nonzero(~shared))
    columns = np.zeros(n_parameters, COLUMN)
    columns["parameter"], columns["entry"], columns["entry_stop"] = order, (stop - reach)[order], stop[order]
    return entries["slot"][pair_of], {
        "n_slots": PANEL * len(panels) + int(np.count_nonzero(~shared)),
        "n_shared": n_shared,
        "by_bins": by_bins,
        "columns": columns,
        "entries": entries,
        "panel_starts": np.searchsorted(block, np.arange(n_blocks + 1)).astype(np.uint32),
        "panels": panels.astype(np.uint32),
        "envelope": first_column.astype(np.uint32),
        "row_starts": row_starts.astype(np.intp),
    }
