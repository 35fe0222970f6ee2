"""Channels and parameters as the tables of `engine.arrays`, without the entries that change nothing."""

import math
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from histinfer.engine import arrays
from histinfer.engine.arrays import Arrays, Floats, Indices, Table
from histinfer.engine.layout import Pattern, lay_out
from histinfer.model.parameters import ParameterSet
from histinfer.model.spec import Channel, HistoSys, Lumi, NormFactor, NormSys, Sample

_HISTOSYS_CODES = {"code0": arrays.CODE0, "code2": arrays.CODE2, "code4p": arrays.CODE4P}


@dataclass(frozen=True)
class Interpolation:
    """The settings of a `pyhf.Model` that its JSON does not hold."""

    normsys: str = "code4"
    histosys: str = "code4p"
    clip_sample_data: float | None = None
    clip_bin_data: float | None = None


def _table(dtype: np.dtype[Any], **columns: Any) -> Table:
    table = np.zeros(len(next(iter(columns.values()))), dtype)
    for name, values in columns.items():
        table[name] = values
    return table


class _Collector:
    """Plain lists, filled sample by sample, that become tables in a few array operations."""

    def __init__(self, sets: dict[str, ParameterSet]) -> None:
        self.sets = sets
        self.groups: list[tuple[int, int, int, int, int]] = []
        self.nominal: list[float] = []
        self.bins: list[int] = []
        self.terms: list[tuple[int, float, float]] = []  # parameter, hi, lo
        self.templates: list[tuple[int, int, int, int]] = []  # parameter, partner, first cell, cells
        self.hi: list[list[float]] = []
        self.lo: list[list[float]] = []
        self.gammas: list[tuple[int, int]] = []  # cell, parameter

    def add(self, channel: str, first_bin: int, sample: Sample) -> None:
        first_term, first_cell, size = len(self.terms), len(self.nominal), len(sample.data)
        partners, factors, templates = {}, [], []
        for modifier in sample.modifiers:
            p = self.sets[modifier.name]
            if type(modifier) is NormSys:
                if modifier.data.hi != 1 or modifier.data.lo != 1:
                    partners[p.start] = len(self.terms)
                    self.terms.append((p.start, modifier.data.hi, modifier.data.lo))
            elif type(modifier) is HistoSys:
                templates.append(p.start)
                self.hi.append(modifier.data.hi_data)
                self.lo.append(modifier.data.lo_data)
            elif isinstance(modifier, NormFactor | Lumi):
                factors.append((p.start, 1.0, 1.0))
            else:
                first = p.start + p.offsets.get(channel, 0)
                self.gammas += [(first_cell + b, first + b) for b in range(size)]
        linear = len(self.terms)
        self.terms += factors
        self.templates += [(j, partners.get(j, -1), first_cell, size) for j in templates]
        self.groups.append((first_term, linear, len(self.terms), first_cell, first_cell + size))
        self.nominal += sample.data
        self.bins += range(first_bin, first_bin + size)


def _columns(rows: list[Any], width: int, dtype: type = np.intp) -> Any:
    return np.fromiter(chain.from_iterable(rows), dtype).reshape(-1, width).T


def _ranges(starts: Any, sizes: Any) -> Any:
    """The concatenation of range(start, start + size)."""
    return np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)


def _normsys_terms(terms: list[tuple[int, float, float]], edge: float) -> tuple[Table, Floats]:
    """code4: the polynomial of degree 6 that meets hi^α and lo^−α at ±1, with two derivatives."""
    parameter, hi, lo = _columns(terms, 3, np.float64)
    log_hi, log_lo = np.log(hi), np.log(lo)
    up = np.array([hi - 1, hi * log_hi, hi * log_hi**2])
    down = np.array([lo - 1, lo * log_lo, lo * log_lo**2])
    coefficients = np.zeros((6, len(hi)))
    if edge:  # the odd and the even powers each match half the difference, or the sum, of the two sides
        coefficients[0::2] = np.array([[15, -7, 1], [-10, 10, -2], [3, -3, 1]]) @ (up - down) / 16
        coefficients[1::2] = np.array([[24, -9, 1], [-24, 14, -2], [8, -5, 1]]) @ (up + down) / 16
    probes = np.array(arrays.PROBES)
    inside = np.clip(probes, -edge, edge)
    exponent = np.outer(log_hi, np.maximum(probes - inside, 0)) + np.outer(
        log_lo, np.maximum(inside - probes, 0)
    )
    at_probes = (1 + coefficients.T @ inside ** np.arange(1, 7)[:, None]) * np.exp(exponent)
    named = {f"c{k + 1}": row for k, row in enumerate(coefficients)}
    return _table(
        arrays.TERM, parameter=parameter, log_hi=log_hi, log_lo=log_lo, hi=hi, lo=lo, **named
    ), at_probes


def constraints(sets: dict[str, ParameterSet], n_bins: int) -> tuple[Table, Table]:
    normals: list[tuple[float, int, int]] = []
    poissons: list[tuple[float, int, int]] = []
    datum = n_bins
    for p in sets.values():
        normals += [(sigma**-2 if sigma else 0.0, p.start + i, datum + i) for i, sigma in enumerate(p.sigmas)]
        poissons += [(factor, p.start + i, datum + i) for i, factor in enumerate(p.factors)]
        datum += len(p.auxdata)
    return np.array(normals, arrays.NORMAL), np.array(poissons, arrays.POISSON)


def pulls_of(sets: dict[str, ParameterSet]) -> Indices:
    return np.array([p.start for p in sets.values() if p.kind in ("histosys", "normsys")], np.uint32)


def flatten(channels: list[Channel], sets: dict[str, ParameterSet], interpolation: Interpolation) -> Arrays:
    """The cells come in the order of the channels, their samples and their bins."""
    found, n_bins = _Collector(sets), 0
    for channel in channels:
        for sample in channel.samples:
            found.add(channel.name, n_bins, sample)
        n_bins += len(channel.samples[0].data)
    nominal, bins = np.array(found.nominal, float), np.array(found.bins)
    edge = float(interpolation.normsys == "code4")
    terms, probe_factors = _normsys_terms(found.terms, edge)
    groups = np.array(found.groups, arrays.GROUP)

    parameter, partner, first_cell, size = _columns(found.templates, 4)
    cell = _ranges(first_cell, size)
    up, down = (_columns(side, 1, np.float64)[0] - nominal[cell] for side in (found.hi, found.lo))
    keep = np.flatnonzero((up != 0) | (down != 0))
    keep = keep[np.argsort(cell[keep], kind="stable")]
    histosys_cell = cell[keep]
    histosys = _table(
        arrays.HISTOSYS,
        parameter=np.repeat(parameter, size)[keep],
        partner=np.repeat(partner % (len(terms) + 1), size)[keep],
        odd=(up - down)[keep] / 2,
        even=(up + down)[keep] / 2,
    )
    gamma_cell, gamma_parameter = _columns(sorted(found.gammas), 2)
    gammas = _table(arrays.GAMMA, parameter=gamma_parameter)

    group = np.repeat(np.arange(len(groups)), groups["cell_stop"] - groups["cell"])
    n_terms = (groups["term_stop"] - groups["term"]).astype(np.intp)[group]
    term = _ranges(groups["term"].astype(np.intp)[group], n_terms)
    term_cell = np.repeat(np.arange(len(bins)), n_terms)
    histosys_edges, gamma_edges = (
        np.searchsorted(c, np.arange(len(bins) + 1)) for c in (histosys_cell, gamma_cell)
    )
    cells = _table(
        arrays.CELL,
        bin=bins,
        nominal=nominal,
        histosys=histosys_edges[:-1],
        histosys_stop=histosys_edges[1:],
        gamma=gamma_edges[:-1],
        gamma_stop=gamma_edges[1:],
        slot=np.cumsum(n_terms) - n_terms,
    )

    n_parameters = sum(p.size for p in sets.values())
    owner = np.concatenate([term_cell, histosys_cell, gamma_cell])
    moved = np.concatenate([terms["parameter"][term], histosys["parameter"], gamma_parameter]).astype(np.intp)
    slots, layout = lay_out(Pattern(n_bins, n_parameters, bins[owner], moved))
    term_slots, histosys["slot"], gammas["slot"] = np.split(slots, np.cumsum([len(term), len(histosys)]))

    pulls = pulls_of(sets)
    signed = np.array([lower < 0 for p in sets.values() for lower, _ in p.bounds])
    signed[pulls] = False
    guarded = np.full(n_bins, (interpolation.clip_bin_data or 0) > 0)
    guarded[bins[np.concatenate([np.flatnonzero(nominal < 0), histosys_cell, owner[signed[moved]]])]] = True
    guarded[bins[term_cell[(probe_factors.min(axis=1, initial=1) < 0)[term]]]] = True

    normals, poissons = constraints(sets, n_bins)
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
        probe_factors=np.ascontiguousarray(probe_factors),
        **layout,
    )
