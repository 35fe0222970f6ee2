"""The `example` verb: the search of Gross and Vitells (2009) for a Gaussian peak on a Rayleigh background."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy.special import ndtr

from histinfer.errors import InputError
from histinfer.io.checks import MAX_BINS
from histinfer.io.files import FilePath, to_json, write_bytes
from histinfer.io.histograms import Array
from histinfer.io.patchset import digest, pick_point, read_points

Json = dict[str, Any]

# A fitted shape absorbs more of a heavy signal, so it needs a higher scale for the same landmarks.
_SCALES = {"per-bin": 42.0, "shape": 44.0}
MASS_RANGE = (0.0, 120.0)
_SCALE_STEP = 0.1  # the relative change of the scale at α = ±1, nine times what the default data allow

# With the other defaults, these put the paper's landmarks in place: the expected significance is below 5σ for
# masses of about 32 to 52, and the expected Bayesian limit is above 1 for about 28 to 61.
_SIGNAL_YIELDS = {
    ("per-bin", "discovery"): 114.7,
    ("per-bin", "exclusion"): 37.4,
    ("shape", "discovery"): 75.1,
    ("shape", "exclusion"): 28.3,
}


@dataclass(frozen=True)
class Example:
    """A background-only workspace and the patchset of its signal masses."""

    workspace: Json = field(repr=False)
    patchset: Json = field(repr=False)
    edges: tuple[float, ...] = field(repr=False)  # of the mass bins
    signal_yield: float

    def at(self, mass: float) -> Json:
        """The workspace with the signal of one of the masses."""
        return pick_point(read_points(self.patchset, self.workspace).points, _point_name(mass)).apply(
            self.workspace
        )

    def write(self, folder: FilePath, *, force: bool = False) -> dict[str, str]:
        """Write background.json and patchset.json, and return their paths. Only `force` replaces files."""
        paths = {"workspace": Path(folder, "background.json"), "patchset": Path(folder, "patchset.json")}
        contents = {key: to_json(getattr(self, key)) for key in paths}
        for key, path in paths.items():
            if not force and path.is_file() and path.read_bytes() != contents[key]:
                raise InputError(f"{path} exists. Choose another folder, or replace it with --force.")
        for key, path in paths.items():
            write_bytes(path, contents[key])
        return {key: str(path) for key, path in paths.items()}


def example(
    *,
    background: Literal["per-bin", "shape"] = "per-bin",
    strength: Literal["discovery", "exclusion"] = "discovery",
    tau: float = 1.0,
    background_yield: float = 2000.0,
    signal_yield: float | None = None,
    scale: float | None = None,
    width: float = 2.0,
    bins: int = 60,
    masses: Sequence[float] = range(20, 81),
    true_mass: float = 50.0,
    true_strength: float | None = None,
    asimov: bool = False,
    seed: int = 1,
) -> Example:
    """Build the search: n ~ Poisson(μs + b) in a signal region, and m ~ Poisson(τb) in a control region.

    A "per-bin" `background` is free in each bin, and m is the auxiliary data of its shapesys.
    A "shape" one has the control region as a channel, and one parameter that moves the Rayleigh scale.

    `strength` sets the defaults of `signal_yield` and `true_strength` (1 for discovery, 0 for exclusion).
    The observations hold the signal of `true_strength` at `true_mass`; with `asimov` they do not fluctuate.
    """
    if (background, strength) not in _SIGNAL_YIELDS:
        raise InputError(f"there is no example {(background, strength)}. Choose from {list(_SIGNAL_YIELDS)}.")
    signal_yield = _SIGNAL_YIELDS[background, strength] if signal_yield is None else signal_yield
    scale = _SCALES[background] if scale is None else scale
    true_strength = float(strength == "discovery") if true_strength is None else true_strength
    _require(1e-6, 1e6, tau=tau, scale=scale, width=width)
    _require(1e-6, 1e9, background_yield=background_yield, signal_yield=signal_yield)
    _require(0, 1e6, true_strength=true_strength)
    _require(0, 2**32 - 1, seed=seed)
    _require(1, MAX_BINS // 2, bins=bins)
    _require(1, inf, the_number_of_masses=len(masses))
    for mass in (true_mass, *masses):
        _require(*MASS_RANGE, mass=mass)

    edges = np.linspace(*MASS_RANGE, bins + 1)

    def rayleigh(factor: float, shift: float = 0) -> list[float]:
        survival = np.exp(-0.5 * (edges / (scale * (1 + shift))) ** 2)
        return _rounded(-factor * background_yield * np.diff(survival))

    def peak(mass: float) -> list[float]:
        shares = np.diff(ndtr((edges - mass) / width))
        return _rounded(signal_yield * np.where(shares > 1e-9, shares, 0))

    b, control = rayleigh(1), rayleigh(tau)
    n, m = _rounded(np.add(b, true_strength * np.array(peak(true_mass)))), control
    if not asimov:
        n, m = np.random.RandomState(seed).poisson([n, m]).tolist()  # a stream that NumPy keeps the same

    settings = []
    if background == "per-bin":  # a shapesys of error √(b/τ) has the constraint Poisson(m | γτb)
        errors = _rounded(np.sqrt(np.divide(b, tau)))
        channels = [_channel("signal_region", b, {"name": "background", "type": "shapesys", "data": errors})]
        settings.append({"name": "background", "auxdata": m, "factors": control})
    else:
        channels = []
        for name, factor in (("signal_region", 1), ("control_region", tau)):
            shapes = {"lo_data": rayleigh(factor, -_SCALE_STEP), "hi_data": rayleigh(factor, _SCALE_STEP)}
            stretch = {"name": "rayleigh_scale", "type": "histosys", "data": shapes}
            channels.append(_channel(name, rayleigh(factor), stretch))
    workspace = {
        "channels": channels,
        "observations": [
            {"name": c["name"], "data": counts} for c, counts in zip(channels, (n, m), strict=False)
        ],
        "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": settings}}],
        "version": "1.0.0",
    }
    patchset = _patchset(workspace, {mass: peak(mass) for mass in masses})
    return Example(workspace, patchset, tuple(edges.tolist()), signal_yield)


def _require(low: float, high: float, **options: float) -> None:
    for name, value in options.items():
        if not low <= value <= high:
            raise InputError(
                f"{name.replace('_', ' ')} is {value}. Give a value from {low:g} to {high:.10g}."
            )


def _rounded(values: Array) -> list[float]:
    """Six digits keep the files short, and the same on every machine."""
    return [float(f"{value:.6g}") or 0 for value in values]


def _channel(name: str, yields: list[float], modifier: Json) -> Json:
    return {"name": name, "samples": [{"name": "background", "data": yields, "modifiers": [modifier]}]}


def _point_name(mass: float) -> str:
    return "m" + np.format_float_positional(mass, precision=9, trim="-").replace(".", "p")


def _patchset(workspace: Json, signals: dict[float, list[float]]) -> Json:
    patches = []
    for mass, yields in signals.items():
        sample = {
            "name": "signal",
            "data": yields,
            "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
        }
        patches.append(
            {
                "metadata": {"name": _point_name(mass), "values": [float(mass)]},
                "patch": [{"op": "add", "path": "/channels/0/samples/0", "value": sample}],
            }
        )
    metadata = {
        "description": "A Gaussian signal on a Rayleigh background, after Gross and Vitells (2009)",
        "digests": {"sha256": digest(workspace)},
        "labels": ["mass"],
        "references": {"hepdata": "ins0000000"},  # pyhf requires one; the example has no record
    }
    return {"metadata": metadata, "patches": patches, "version": "1.0.0"}
