"""Small workspaces, and one result of every kind."""

from functools import cache

import numpy as np
from generated import modifier, sample, workspace_of

import histinfer

NAMES = ["<script>", "$x_{", "=1+1", "a/b", "a&b_c", "[red]$x$", "\x1b[2J", "_under", "1-2", "-@~^\\%#"]


def plain(counts=(6, 3)):
    signal = sample("signal", [3, 2], modifier("normfactor", "mu"))
    background = sample("background", [4, 2], modifier("normsys", "rate", {"hi": 1.2, "lo": 0.85}))
    return workspace_of({"region": ([signal, background], counts)})


def hostile():
    """Each awkward name is a channel, a sample and a parameter, and one is the strength."""
    channels = {}
    for name in NAMES:
        signal = sample("s", [4], modifier("normfactor", "<script>$x_{"))
        background = sample(name, [50], modifier("normsys", name, {"hi": 1.05, "lo": 0.95}))
        channels[name] = [signal, background], [53]
    workspace = workspace_of(channels)
    workspace["measurements"][0]["config"]["poi"] = "<script>$x_{"
    return workspace


def grid(points, labels):
    """A background and a patchset, from the values and the signal yields of each named point."""
    import pyhf

    background = workspace_of({"region": ([sample("background", [40, 30, 20])], [52, 29, 18])})
    patches = [
        {
            "metadata": {"name": name, "values": list(values)},
            "patch": [
                {
                    "op": "add",
                    "path": "/channels/0/samples/0",
                    "value": sample("signal", yields, modifier("normfactor", "mu")),
                }
            ],
        }
        for name, (values, yields) in points.items()
    ]
    metadata = {
        "description": "",
        "digests": {"sha256": pyhf.utils.digest(background)},
        "labels": labels,
        "references": {"hepdata": "ins0000000"},
    }
    return background, {"metadata": metadata, "patches": patches, "version": "1.0.0"}


def line():
    bump = {m: 12 * np.exp(-((np.arange(3) - m / 2) ** 2)) for m in range(4)}
    return grid({f"m{m}": ([100 + m], yields) for m, yields in bump.items()}, ["=$m_{"])


def plane():
    """The yield falls exponentially with x alone, so ln of the limit is linear in x."""
    points = {f"p{x}_{y}": ([x, y], 40 * np.exp(-x) * np.ones(3)) for x in range(4) for y in (10, 20)}
    return grid(points, ["x", "y"])


def _over(verb, points, **options):
    return verb(points[0], patchset=points[1], **options)


_QUICK = {"precision": 0.3}
_MAKERS = {
    "fit": lambda: histinfer.fit(plain(), details=True),
    "cls": lambda: histinfer.cls(plain(), toys=500),
    "significance": lambda: histinfer.significance(plain((1, 0)), toys=500),
    "limit": lambda: histinfer.limit(plain(), **_QUICK),
    "limit-bayes": lambda: histinfer.limit(plain(), method="bayes", no_band=True),
    "interval": lambda: histinfer.interval(plain(), method="asymptotic"),
    "bayes-factor": lambda: histinfer.bayes_factor(plain()),
    "coverage": lambda: histinfer.coverage(plain(), method="asymptotic", poi_values=[1, 2], precision=0.02),
    "scan": lambda: _over(histinfer.limit, line(), method="asymptotic"),
    "scan-plane": lambda: _over(histinfer.limit, plane(), method="asymptotic"),
    "look-elsewhere": lambda: _over(histinfer.look_elsewhere, line(), method="asymptotic"),
    "compare": lambda: _over(histinfer.compare, line(), no_band=True, **_QUICK),
    "hostile": lambda: histinfer.compare(hostile(), **_QUICK),
}
KINDS = list(_MAKERS)


@cache
def result_of(kind):
    return _MAKERS[kind]()
