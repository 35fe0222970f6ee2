"""Random workspaces for tests and benchmarks. The same arguments always give the same workspace."""

import logging
from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np
import pyhf

# What makes a fit hard. `random_workspace` takes any of them.
TRAITS = (
    "empty_bins",
    "zero_auxdata",
    "shapefactor",
    "negative_sample",
    "tight_bounds",
    "huge",
    "tiny",
    "one_sided",
)
CODES = [(normsys, histosys) for normsys in ("code1", "code4") for histosys in ("code0", "code2", "code4p")]


def modifier(kind: str, name: str, data: Any = None) -> dict[str, Any]:
    return {"name": name, "type": kind, "data": data.tolist() if isinstance(data, np.ndarray) else data}


def sample(name: str, yields: Any, *modifiers: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "data": np.asarray(yields, float).tolist(), "modifiers": list(modifiers)}


def workspace_of(channels: dict[str, tuple[list[Any], Any]], settings: Any = ()) -> dict[str, Any]:
    """From the samples and the observed counts of each channel. The parameter of interest is `mu`."""
    return {
        "channels": [{"name": name, "samples": samples} for name, (samples, _) in channels.items()],
        "observations": [
            {"name": name, "data": np.asarray(counts, float).tolist()}
            for name, (_, counts) in channels.items()
        ],
        "measurements": [{"name": "measurement", "config": {"poi": "mu", "parameters": list(settings)}}],
        "version": "1.0.0",
    }


def _pulls(rng: np.random.Generator, yields: Any, names: Any, size: float, one_sided: bool) -> list[Any]:
    """A normsys, a histosys or both for each name."""
    modifiers = []
    for name in names:
        kind, side = rng.integers(3), 1 if one_sided and rng.random() < 0.5 else -1
        if kind != 0:
            up = size * rng.normal()
            factors = {"hi": float(np.exp(up)), "lo": float(np.exp(side * up * rng.uniform(0.5, 1.5)))}
            modifiers.append(modifier("normsys", name, factors))
        if kind != 1:
            up = size * rng.uniform(-1.5, 1.5, len(yields)) * yields
            down = side * up * rng.uniform(0.5, 1.5, len(yields))
            templates = {"hi_data": (yields + up).tolist(), "lo_data": (yields + down).tolist()}
            modifiers.append(modifier("histosys", name, templates))
    return modifiers


def random_workspace(
    seed: int, traits: Collection[str] = (), *, channels: int = 2, bins: int = 3, pulls: int = 4
) -> dict[str, Any]:
    """A small analysis with every type of modifier, in no sorted order. Each channel has up to `bins` bins."""
    rng = np.random.default_rng(seed)
    scale = 1e6 if "huge" in traits else 0.02 if "tiny" in traits else 10 ** rng.uniform(0, 1.7)
    names = [f"sys{k}" for k in rng.permutation(pulls)]
    settings = [{"name": "lumi", "auxdata": [1.0], "sigmas": [0.03], "inits": [1.0], "bounds": [[0.5, 1.5]]}]
    built = {}
    for c in rng.permutation(channels):
        size = int(rng.integers(1, bins + 1))
        signal, top, fakes, rare = scale * rng.uniform(0.2, 1, (4, size)) * [[0.4], [1], [0.5], [0.2]]
        if "negative_sample" in traits:
            rare = -rng.uniform(0.1, 0.7, size) * top

        def some_pulls(yields: Any) -> list[Any]:
            chosen = [name for name in names if rng.random() < 0.6]
            return _pulls(rng, yields, chosen, 0.15, "one_sided" in traits)

        errors = fakes * rng.uniform(0.1, 0.9, size)
        shape = [modifier("shapefactor", f"shape{c}")] if "shapefactor" in traits and c == 0 else []
        samples = [
            sample("signal", signal, modifier("normfactor", "mu"), modifier("lumi", "lumi"), *some_pulls(signal)),
            sample(
                "top", top, *some_pulls(top), modifier("staterror", f"stat{c}", 0.1 * top),
                *(shape or [modifier("normfactor", "top_norm")] * (channels > 1)),
            ),
            sample("fakes", fakes, modifier("shapesys", f"fakes{c}", errors)),
        ]  # fmt: skip
        total = top + fakes + rng.uniform(0, 1) * signal
        if c == 0 or rng.random() < 0.5:
            stat = modifier("staterror", f"stat{c}", 0.3 * np.abs(rare))
            samples.append(sample("rare", rare, modifier("lumi", "lumi"), stat, *some_pulls(rare)))
            total += rare
        counts = rng.poisson(total * rng.uniform(0.8, 1.2, size))
        if "empty_bins" in traits:
            counts[rng.random(size) < 0.6] = 0
        if "zero_auxdata" in traits:
            auxdata = np.where(rng.random(size) < 0.6, 0, (fakes / errors) ** 2)
            settings.append({"name": f"fakes{c}", "auxdata": auxdata.tolist()})
        built[f"region{c}"] = samples, counts
    if "tight_bounds" in traits:
        settings += [{"name": name, "bounds": [[-0.1, 0.2]]} for name in names[::2]]
        settings.append({"name": "top_norm", "bounds": [[0.97, 1.02]]})
    used = {m["name"] for samples, _ in built.values() for s in samples for m in s["modifiers"]}
    return workspace_of(built, [setting for setting in settings if setting["name"] in used])


def large_workspace(
    *, channels: int, bins: int, pulls: int, samples: int = 6, share: float = 0.3, empty: bool = False,
    shapefactors: bool = False,
) -> dict[str, Any]:  # fmt: skip
    """`bins` bins in each channel, with a staterror on each. A pull moves a `share` of the samples.

    With `empty` most bins have no event. With `shapefactors` pairs of channels share a free shape.
    """
    rng = np.random.default_rng(0)
    size = 0.2 / np.sqrt(max(1.0, pulls * share))  # the pulls of a sample add up to about 25%
    built = {}
    for c in range(channels):
        yields = (0.3 if empty else 60) / samples * rng.uniform(0.3, 1.7, (samples, bins))
        total = yields.sum(axis=0)
        signal = np.sqrt(total / (channels * bins)) * rng.uniform(0, 4, bins) * (c % 2 == 0)
        members = [sample("signal", signal, modifier("normfactor", "mu"))]
        for k, values in enumerate(yields):
            names = [f"sys{j}" for j in np.flatnonzero(rng.random(pulls) < share)]
            modifiers = [
                modifier("staterror", f"stat{c}", 0.1 * values),
                *_pulls(rng, values, names, size, False),
            ]
            if shapefactors and k == 0:
                modifiers.append(modifier("shapefactor", f"shape{c // 2}"))
            members.append(sample(f"background{k}", values, *modifiers))
        built[f"region{c}"] = members, rng.poisson(total)
    return workspace_of(built)


def pyhf_model(
    workspace: dict[str, Any], normsys: str = "code4", histosys: str = "code4p", **options: Any
) -> tuple[Any, list[float]]:
    """pyhf's model of a workspace, and its data. `options` are those of `pyhf.Model`."""
    logging.getLogger("pyhf.pdf").setLevel(logging.ERROR)  # it announces every clipping
    config = workspace["measurements"][0]["config"]
    codes = {"normsys": {"interpcode": normsys}, "histosys": {"interpcode": histosys}}
    pdf = pyhf.Model(
        {"channels": workspace["channels"], "parameters": config["parameters"]},
        **{"poi_name": config["poi"], "validate": False, "modifier_settings": codes, **options},
    )
    counts = {observation["name"]: observation["data"] for observation in workspace["observations"]}
    return pdf, [n for channel in pdf.config.channels for n in counts[channel]] + pdf.config.auxdata


class _Squared(pyhf.modifiers.normfactor_combined):
    """A normfactor that scales its samples by its square."""

    name: ClassVar[str] = "squared"

    def apply(self, pars: Any) -> Any:
        factors = super().apply(pars)
        return None if factors is None else factors**2


CUSTOM_MODIFIERS = {
    **pyhf.modifiers.histfactory_set,
    "squared": (pyhf.modifiers.normfactor_builder, _Squared),
}


def custom_pair() -> tuple[tuple[Any, list[float]], dict[str, Any]]:
    """A model whose background scales with k² by a custom modifier, and the workspace where it scales with k.

    Both have the same profile likelihood in μ.
    """

    def build(kind: str) -> dict[str, Any]:
        factor, jes = modifier(kind, "k"), modifier("normsys", "jes", {"hi": 1.1, "lo": 0.92})
        signal = sample("signal", [6, 3], modifier("normfactor", "mu"))
        return workspace_of(
            {
                "signal": ([signal, sample("background", [10, 20], factor, jes)], [15, 25]),
                "control": ([sample("background", [80], factor)], [95]),
            }
        )

    return pyhf_model(build("squared"), modifier_set=CUSTOM_MODIFIERS), build("normfactor")
