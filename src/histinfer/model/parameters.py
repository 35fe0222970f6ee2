"""The parameters of a specification in pyhf's order, with their constraints, starts and bounds."""

import math
from dataclasses import dataclass, field

import numpy as np

from histinfer.errors import InputError
from histinfer.model.spec import (
    Channel,
    HistoSys,
    Lumi,
    NormFactor,
    NormSys,
    Sample,
    Setting,
    ShapeFactor,
    ShapeSys,
    Specification,
    StatError,
)

_KINDS = {
    HistoSys: "histosys",
    Lumi: "lumi",
    NormFactor: "normfactor",
    NormSys: "normsys",
    ShapeFactor: "shapefactor",
    ShapeSys: "shapesys",
    StatError: "staterror",
}
_PULL = (0.0, (-5.0, 5.0), (-math.inf, math.inf))
_FACTOR = (1.0, (0.0, 10.0), (0.0, math.inf))
_GAMMA = (1.0, (1e-10, 10.0), (1e-10, math.inf))
# The start, the bounds that pyhf gives by default, and the bounds that are physics.
_DEFAULTS = {
    "histosys": _PULL,
    "normsys": _PULL,
    "lumi": _FACTOR,
    "normfactor": _FACTOR,
    "shapefactor": _FACTOR,
    "shapesys": _GAMMA,
    "staterror": _GAMMA,
}


@dataclass
class ParameterSet:
    """The parameters of one name. `sigmas` belong to a normal constraint and `factors` to a Poisson one."""

    name: str
    kind: str
    size: int = 1
    start: int = 0  # the place of its first parameter
    inits: list[float] = field(default_factory=list)
    bounds: list[tuple[float, float]] = field(default_factory=list)
    fixed: list[bool] = field(default_factory=list)
    auxdata: list[float] = field(default_factory=list)
    sigmas: list[float] = field(default_factory=list)
    factors: list[float] = field(default_factory=list)
    offsets: dict[str, int] = field(default_factory=dict)  # where each channel's bins start in a staterror

    @property
    def per_bin(self) -> bool:
        return self.kind in ("shapefactor", "shapesys", "staterror") or self.size > 1


def physical_bounds(kind: str, stated: tuple[float, float]) -> tuple[float, float]:
    """pyhf's default bounds are a numerical convenience even where a tool wrote them out."""
    _, default, physical = _DEFAULTS[kind]
    return physical if tuple(stated) in (default, (0.0, 10.0) if physical[0] >= 0 else default) else stated


def ordered_channels(spec: Specification) -> list[Channel]:
    """Channels, and the samples in each, sorted by name."""
    return [
        Channel(channel.name, sorted(channel.samples, key=lambda sample: sample.name))
        for channel in sorted(spec.channels, key=lambda channel: channel.name)
    ]


def parameter_sets(channels: list[Channel], settings: list[Setting]) -> dict[str, ParameterSet]:
    """By type, then by first appearance; a staterror goes by name alone."""
    found: dict[type, dict[str, ParameterSet]] = {modifier: {} for modifier in _KINDS}
    errors: dict[str, dict[str, list[tuple[Sample, list[float]]]]] = {}
    for channel in channels:
        for sample in channel.samples:
            new = [m for m in sample.modifiers if m.name not in found[type(m)] or type(m) is StatError]
            for modifier in sorted(new, key=lambda m: m.name):
                p = found[type(modifier)].setdefault(
                    modifier.name, ParameterSet(modifier.name, _KINDS[type(modifier)])
                )
                if isinstance(modifier, StatError):
                    errors.setdefault(p.name, {}).setdefault(channel.name, []).append((sample, modifier.data))
                elif isinstance(modifier, ShapeSys):
                    _constrain_shapesys(p, sample.data, modifier.data)
                elif isinstance(modifier, ShapeFactor):
                    p.size = len(sample.data)
                elif isinstance(modifier, HistoSys | NormSys):
                    p.auxdata, p.sigmas = [0.0], [1.0]
    found[StatError] = dict(sorted(found[StatError].items()))
    for name, by_channel in errors.items():
        _constrain_staterror(found[StatError][name], by_channel)

    stated = {setting.name: setting for setting in settings}
    sets: dict[str, ParameterSet] = {}
    start = 0
    for p in (p for by_name in found.values() for p in by_name.values()):
        if sets.setdefault(p.name, p) is p:
            p.start, start = start, start + p.size
            _apply(p, stated.get(p.name, Setting(p.name)))
    return sets


def _constrain_shapesys(p: ParameterSet, nominal: list[float], errors: list[float]) -> None:
    """τ = (yield/δ)². A bin without yield or uncertainty is fixed, and keeps its term with τ = 1."""
    p.size = len(nominal)
    p.fixed = [not (value > 0 and error > 0) for value, error in zip(nominal, errors, strict=True)]
    p.factors = [1.0 if fixed else v**2 / e**2 for fixed, v, e in zip(p.fixed, nominal, errors, strict=True)]
    p.auxdata = p.factors


def _constrain_staterror(p: ParameterSet, by_channel: dict[str, list[tuple[Sample, list[float]]]]) -> None:
    """σ = √Σδ² / |Σ yield|. A bin without yield or uncertainty is fixed, and keeps its term with σ = 1."""
    for channel, samples in by_channel.items():
        p.offsets[channel] = len(p.sigmas)
        yields = zip(*(sample.data for sample, _ in samples), strict=True)
        for values, errors in zip(yields, zip(*(errors for _, errors in samples), strict=True), strict=True):
            total, error = abs(sum(values)), math.hypot(*errors)
            p.fixed.append(total == 0 or error == 0)
            p.sigmas.append(1.0 if p.fixed[-1] else error / total)
    p.size = len(p.sigmas)
    p.auxdata = [1.0] * p.size


def _apply(p: ParameterSet, setting: Setting) -> None:
    init, default_bounds, _ = _DEFAULTS[p.kind]
    if p.kind == "lumi" and not (setting.sigmas and setting.auxdata):
        raise InputError(f"The parameter {p.name!r} needs 'auxdata' and 'sigmas' in the measurement.")
    p.auxdata = setting.auxdata or p.auxdata
    p.sigmas = setting.sigmas or p.sigmas
    p.factors = setting.factors or p.factors
    p.inits = setting.inits or (p.auxdata if p.kind == "lumi" else [init] * p.size)
    p.bounds = [physical_bounds(p.kind, bounds) for bounds in setting.bounds or [default_bounds] * p.size]
    if setting.fixed is not None or not p.fixed:
        p.fixed = [bool(setting.fixed)] * p.size
    hold_exact(p)


def hold_exact(p: ParameterSet) -> None:
    """A constraint of zero width makes its parameter a constant."""
    if 0 in p.sigmas:
        exact = np.equal(p.sigmas, 0)
        p.inits, p.fixed = np.where(exact, p.auxdata, p.inits).tolist(), (exact | p.fixed).tolist()
