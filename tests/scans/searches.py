"""Small workspaces with their patchsets."""

from pathlib import Path

import numpy as np
import pytest

from histinfer.io.patchset import digest

SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="no ../shared")


def sample(name, yields, *modifiers):
    return {"name": name, "data": [float(value) for value in yields], "modifiers": list(modifiers)}


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def workspace(**channels):
    """Each channel is (counts, background, its modifiers...)."""
    return {
        "channels": [
            {"name": name, "samples": [sample("background", *parts[1:])]} for name, parts in channels.items()
        ],
        "observations": [
            {"name": name, "data": list(map(float, parts[0]))} for name, parts in channels.items()
        ],
        "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }


def signal(yields, *modifiers, channel=0):
    value = sample("signal", yields, modifier("mu", "normfactor"), *modifiers)
    return {"op": "add", "path": f"/channels/{channel}/samples/-", "value": value}


def patchset(background, patches, values=None):
    values = values or [[i] for i in range(len(patches))]
    return {
        "metadata": {"labels": list("xyz"[: len(values[0])]), "digests": {"sha256": digest(background)}},
        "patches": [
            {"metadata": {"name": f"p{i}", "values": list(place)}, "patch": patch}
            for i, (patch, place) in enumerate(zip(patches, values, strict=True))
        ],
        "version": "1.0.0",
    }


def one_bin_each(counts, background):
    """Independent bins of known background, with one point in each."""
    base = workspace(spectrum=(counts, background))
    return base, patchset(base, [[signal(row)] for row in np.eye(len(counts))])


def peak(bins, centre, width):
    return np.exp(-0.5 * ((np.arange(bins) - centre) / width) ** 2)


def bumps(level, z, *, bins=12, widths=(1.0,), step=1.0, tau=2):
    """Overlapping peaks on a flat background that a control region measures, and an excess of about `z`."""
    shape = peak(bins, bins // 2, widths[0])
    counts = np.round(level + z * np.sqrt(level * (1 + 1 / tau)) * shape / np.linalg.norm(shape))
    control = modifier("control", "shapesys", [(level / tau) ** 0.5] * bins)
    base = workspace(spectrum=(counts, [level] * bins, control))
    places = [(float(centre), width) for centre in np.arange(1, bins - 1, step) for width in widths]
    return base, patchset(base, [[signal(level**0.5 * peak(bins, *place))] for place in places], places)
