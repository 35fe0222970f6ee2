"""Channels and parameters as the tables of `engine.arrays`, without the entries that change nothing."""

import math
from dataclasses import dataclass

import numpy as np

from histinfer.engine import arrays
from histinfer.engine.arrays import Arrays, Floats, Indices, Table, ranges, table_of
from histinfer.engine.layout import Pattern, lay_out
from histinfer.model.modifiers import LUMI, NORMFACTOR, NORMSYS, SHAPEFACTOR, Modifiers
from histinfer.model.parameters import Parameters

_HISTOSYS_CODES = {"code0": arrays.CODE0, "code2": arrays.CODE2, "code4p": arrays.CODE4P}


@dataclass(frozen=True)
class Interpolation:
    """The settings of a `pyhf.Model` that its JSON does not hold."""

    normsys: str = "code4"
    histosys: str = "code4p"
    clip_sample_data: float | None = None
    clip_bin_data: float | None = None


def _terms(m: Modifiers, parameter: Indices, edge: float) -> tuple[Indices, Table, Floats]:
    """The rows that scale a whole sample, with its normsys first; their table; and their values at the probes.

    code4 is the polynomial of degree 6 that meets hi^α and lo^−α at ±1, with two derivatives.
    """
    moving = (m.hi != 1) | (m.lo != 1)
    factors = np.flatnonzero((m.kind == NORMFACTOR) | (m.kind == LUMI))
    rows = np.concatenate([m.normsys[moving], factors])
    order = np.argsort(m.sample[rows], kind="stable")
    rows = rows[order]
    hi, lo = (np.concatenate([side[moving], np.ones(len(factors))])[order] for side in (m.hi, m.lo))
    log_hi, log_lo = np.log(hi), np.log(lo)
    up = np.array([hi - 1, hi * log_hi, hi * log_hi**2])
    down = np.array([lo - 1, lo * log_lo, lo * log_lo**2])
    coefficients = np.zeros((6, len(hi)))
    if edge:  # the odd and the even powers each match half the difference, or the sum, of the two sides
        coefficients[0::2] = np.array([[15, -7, 1], [-10, 10, -2], [3, -3, 1]]) @ (up - down) / 16
        coefficients[1::2] = np.array([[24, -9, 1], [-24, 14, -2], [8, -5, 1]]) @ (up + down) / 16
    probes = np.array(arrays.PROBES)
    below, above = np.searchsorted(probes, [-edge, edge + 1e-9])
    at_probes = np.empty((len(probes), len(hi)))
    np.exp(np.outer(-probes[:below], log_lo), out=at_probes[:below])
    np.exp(np.outer(probes[above:], log_hi), out=at_probes[above:])
    np.matmul(probes[below:above, None] ** np.arange(1, 7), coefficients, out=at_probes[below:above])
    at_probes[below:above] += 1
    named = {f"c{k + 1}": row for k, row in enumerate(coefficients)}
    table = table_of(
        arrays.TERM, parameter=parameter[rows], log_hi=log_hi, log_lo=log_lo, hi=hi, lo=lo, **named
    )
    return rows, table, at_probes


def _histosys(m: Modifiers, parameter: Indices, terms: Indices) -> tuple[Indices, Table]:
    """The cell of each entry, in order, and the entries. `terms` are the rows of `_terms`."""
    rows = np.repeat(m.hi_data.rows, m.hi_data.sizes)
    cell = ranges(m.first_cell[m.sample[m.hi_data.rows]], m.hi_data.sizes)
    up, down = m.hi_data.values - m.nominal[cell], m.lo_data.values - m.nominal[cell]
    keep = np.flatnonzero((up != 0) | (down != 0))
    keep = keep[np.argsort(cell[keep], kind="stable")]
    rows, up, down = rows[keep], up[keep], down[keep]
    partner = np.full(len(m.records), len(terms))
    partner[terms] = np.arange(len(terms))
    return cell[keep], table_of(
        arrays.HISTOSYS,
        parameter=parameter[rows],
        partner=partner[m.twin[rows]],
        odd=(up - down) / 2,
        even=(up + down) / 2,
    )


def _gammas(m: Modifiers, parameter: Indices) -> tuple[Indices, Table]:
    """The cell of each factor that has a parameter for every bin, in order, and the factors."""
    rows = np.flatnonzero(m.kind >= SHAPEFACTOR)
    sizes = m.bins[m.sample[rows]]
    cell, parameters = ranges(m.first_cell[m.sample[rows]], sizes), ranges(parameter[rows], sizes)
    order = np.lexsort((parameters, cell))
    return cell[order], table_of(arrays.GAMMA, parameter=parameters[order])


def flatten(m: Modifiers, parameters: Parameters, interpolation: Interpolation) -> Arrays:
    """The cells come in the order of the channels, their samples and their bins."""
    first_bin = np.cumsum([0, *(len(channel.samples[0].data) for channel in m.channels)])
    nominal, bins, n_bins = m.nominal, ranges(first_bin[m.channel], m.bins), int(first_bin[-1])
    parameter = parameters.of_rows(m)
    edge = float(interpolation.normsys == "code4")
    rows, terms, probe_factors = _terms(m, parameter, edge)
    histosys_cell, histosys = _histosys(m, parameter, rows)
    gamma_cell, gammas = _gammas(m, parameter)
    place = 2 * m.sample[rows] + (m.kind[rows] != NORMSYS)
    term_edges = np.searchsorted(place, np.arange(2 * len(m.samples) + 1))
    groups = table_of(
        arrays.GROUP,
        term=term_edges[:-1:2],
        linear=term_edges[1::2],
        term_stop=term_edges[2::2],
        cell=m.first_cell,
        cell_stop=m.first_cell + m.bins,
    )

    group = np.repeat(np.arange(len(groups)), m.bins)
    n_terms = (groups["term_stop"] - groups["term"]).astype(np.intp)[group]
    term = ranges(groups["term"].astype(np.intp)[group], n_terms)
    term_cell = np.repeat(np.arange(len(bins)), n_terms)
    histosys_edges, gamma_edges = (
        np.searchsorted(c, np.arange(len(bins) + 1)) for c in (histosys_cell, gamma_cell)
    )
    cells = table_of(
        arrays.CELL,
        bin=bins,
        nominal=nominal,
        histosys=histosys_edges[:-1],
        histosys_stop=histosys_edges[1:],
        gamma=gamma_edges[:-1],
        gamma_stop=gamma_edges[1:],
        slot=np.cumsum(n_terms) - n_terms,
    )

    owner = np.concatenate([term_cell, histosys_cell, gamma_cell])
    moved = np.concatenate([terms["parameter"][term], histosys["parameter"], gammas["parameter"]]).astype(
        np.intp
    )
    slots, layout = lay_out(Pattern(n_bins, len(parameters.table), bins[owner], moved))
    term_slots, histosys["slot"], gammas["slot"] = np.split(slots, np.cumsum([len(term), len(histosys)]))

    pulls = parameters.pulls()
    signed = parameters.table["lower"] < 0
    signed[pulls] = False
    guarded = np.full(n_bins, (interpolation.clip_bin_data or 0) > 0)
    guarded[bins[np.concatenate([np.flatnonzero(nominal < 0), histosys_cell, owner[signed[moved]]])]] = True
    guarded[bins[term_cell[(probe_factors.min(axis=0) < 0)[term]]]] = True

    normals, poissons = parameters.constraints(n_bins)
    return Arrays(
        n_bins=n_bins,
        n_data=n_bins + len(normals) + len(poissons),
        histosys_code=_HISTOSYS_CODES[interpolation.histosys],
        normsys_edge=edge,
        cell_floor=-math.inf
        if interpolation.clip_sample_data is None
        else float(interpolation.clip_sample_data),
        rate_floor=-math.inf if interpolation.clip_bin_data is None else float(interpolation.clip_bin_data),
        groups=groups,
        cells=cells,
        terms=terms,
        term_slots=term_slots,
        histosys=histosys,
        gammas=gammas,
        normals=normals,
        poissons=poissons,
        pulls=pulls,
        guarded=guarded,
        linear=bool(not len(pulls) and not guarded.any() and np.bincount(owner, minlength=1).max() <= 1)
        and interpolation.clip_bin_data is None
        and interpolation.clip_sample_data is None,
        exposure=np.ones(n_bins),
        probe_factors=probe_factors,
        **layout,
    )
