"""The flat form of a model that the kernels read.

The rate of a bin is a sum of cells, one for each sample in it:

    cell = (nominal + Σ_histosys [S α + A f(α)]) · Π_terms F(θ) · Π_gammas γ

A term (normsys, normfactor, lumi) scales all cells of a group, which is one sample in one channel.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[Any]
Flags: TypeAlias = NDArray[np.bool_]
Table: TypeAlias = Any  # a record array of one of the types below

PANEL = 4  # rows of the Jacobian that are stored and multiplied together
CODE0, CODE2, CODE4P = 0, 2, 4  # pyhf's interpolation codes for histosys
# Where a pull is probed for a second minimum.
PROBES = (-3.3, -2.5, -1.9, -1.4, -1.0, -0.7, -0.4, -0.15, 0.15, 0.4, 0.7, 1.0, 1.4, 1.9, 2.5, 3.3)


def _record(indices: str, floats: str = "") -> np.dtype[Any]:
    # Unsigned indices spare the kernels the test for counting from the end.
    return np.dtype(
        [(name, "f8") for name in floats.split()] + [(name, "u4") for name in indices.split()], align=True
    )


def table_of(dtype: np.dtype[Any], **columns: Any) -> Table:
    table = np.zeros(len(next(iter(columns.values()))), dtype)
    for name, values in columns.items():
        table[name] = values
    return table


def ranges(starts: Indices, sizes: Indices) -> Indices:
    """The concatenation of range(start, start + size)."""
    found: Indices = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    found += np.arange(len(found))
    return found


# terms[term:linear] are normsys and terms[linear:term_stop] plain factors; cells[cell:cell_stop].
GROUP = _record("term linear term_stop cell cell_stop")
# The slots of the group's terms in this bin start at term_slots[slot].
CELL = _record("bin histosys histosys_stop gamma gamma_stop slot", "nominal")
# A normsys is 1 + Σ cₖ αᵏ inside ±1 (code4), and exponential outside.
TERM = _record("parameter", "c1 c2 c3 c4 c5 c6 log_hi log_lo hi lo")
# odd is S and even is A; partner is the term of the same parameter and sample, or one past the last term.
HISTOSYS = _record("parameter slot partner", "odd even")
GAMMA = _record("parameter slot")
NORMAL = _record("parameter datum", "weight")  # weight = 1/σ², or 0 for a constant
POISSON = _record("parameter datum", "factor")  # the datum's mean is factor × parameter
ENTRY = _record("bin slot")  # one element ∂ν/∂θ of the Jacobian, and where it is stored
# The entries of one parameter are entries[entry:entry_stop].
COLUMN = _record("parameter entry entry_stop")


class Arrays(NamedTuple):
    """Everything about a model that does not change from one fit to the next."""

    n_bins: int
    n_data: int
    n_slots: int  # the size of the stored Jacobian
    n_shared: int  # parameters that move more than one bin; the others are local
    by_bins: bool  # whether the Newton step is solved in bins × bins, or in shared × shared parameters
    linear: bool  # whether every rate is linear in the parameters, and none can turn negative
    histosys_code: int
    normsys_edge: float  # 1 for code4; 0 for code1, which is exponential throughout
    cell_floor: float  # pyhf's clipping; −∞ without
    rate_floor: float
    groups: Table
    cells: Table
    terms: Table
    term_slots: Indices
    histosys: Table
    gammas: Table
    normals: Table
    poissons: Table
    pulls: Indices  # the parameters of normsys and histosys
    columns: Table  # one for each parameter, the shared ones first
    entries: Table
    panel_starts: Indices  # panels[panel_starts[k]:panel_starts[k + 1]] belong to rows PANEL·k onwards
    panels: Indices  # the index that is summed over; panel i fills slots PANEL·i onwards
    envelope: Indices  # for each row of the Newton matrix, the first column that is not 0
    row_starts: (
        Indices  # element (i, j) of that matrix is stored at row_starts[i] + j; the last is their number
    )
    guarded: Flags  # bins whose rate can turn negative inside the parameters' bounds
    exposure: Floats  # (bins) 1; or 0 for a bin that is not measured, whose datum must then be 0
    probe_factors: Floats  # (PROBES, terms): each normsys at each probe
