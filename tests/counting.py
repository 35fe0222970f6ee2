"""Small workspaces whose answers are known in closed form."""

from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
needs_published = pytest.mark.skipif(
    not (SHARED / "data").is_dir(), reason="the published workspaces are absent"
)


def listed(values):
    return np.atleast_1d(values).astype(float).tolist()


def modifier(kind, name, data=None):
    return {"name": name, "type": kind, "data": data}


def normsys(hi, lo, name="norm"):
    return modifier("normsys", name, {"hi": hi, "lo": lo})


def histosys(hi, lo, name="shape"):
    return modifier("histosys", name, {"hi_data": listed(hi), "lo_data": listed(lo)})


def shapesys(errors, name="gamma"):
    return modifier("shapesys", name, listed(errors))


def sample(name, data, *modifiers):
    return {"name": name, "data": listed(data), "modifiers": list(modifiers)}


def signal(data, *modifiers):
    return sample("signal", data, modifier("normfactor", "mu"), *modifiers)


def workspace(channels, settings=()):
    """`channels` maps each name to its observed counts and its samples."""
    return {
        "channels": [{"name": name, "samples": samples} for name, (_, samples) in channels.items()],
        "observations": [{"name": name, "data": listed(counts)} for name, (counts, _) in channels.items()],
        "measurements": [{"name": "main", "config": {"poi": "mu", "parameters": list(settings)}}],
        "version": "1.0.0",
    }


def counting(n, b, *modifiers, s=1.0, settings=()):
    """One channel, with `modifiers` on its background."""
    return workspace(
        {"SR": (n, [signal(np.broadcast_to(s, np.shape(b))), sample("background", b, *modifiers)])}, settings
    )


def on_off(n_on, n_off, tau, s=1.0, control=False):
    """The background is measured by `n_off` events in a region that holds `tau` times as much."""
    b = n_off / tau
    if not control:
        return counting(n_on, b, shapesys(b / np.sqrt(n_off)), s=s)
    free = modifier("normfactor", "k")
    return workspace(
        {"SR": (n_on, [signal(s), sample("b", b, free)]), "CR": (n_off, [sample("b", n_off, free)])}
    )


def every_modifier(counts=(11, 4)):
    """A small analysis with each type of modifier. Stored fixtures belong to it, so it must never change."""
    lumi = {"name": "lumi", "auxdata": [1.0], "sigmas": [0.02], "inits": [1.0], "bounds": [[0.8, 1.2]]}
    shape = modifier("shapefactor", "fakes")
    top = sample(
        "top",
        [6, 3],
        normsys(1.15, 0.9),
        histosys([6.5, 3.5], [5.6, 2.4]),
        modifier("staterror", "mc", [0.5, 0.4]),
    )
    return workspace(
        {
            "SR": (counts, [signal([2, 3], modifier("lumi", "lumi")), top, sample("fakes", [2, 1], shape)]),
            "CR": ([44, 19], [sample("fakes", [40, 20], shape), sample("other", [3, 2], shapesys([1, 0.5]))]),
        },
        [lumi],
    )
