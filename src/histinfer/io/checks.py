"""What a workspace must satisfy beyond its schema."""

from math import isfinite
from typing import NoReturn

import numpy as np

from histinfer.engine.arrays import Flags
from histinfer.errors import InputError
from histinfer.io.schema import Observation, choices, require_unique
from histinfer.model.modifiers import (
    HISTOSYS,
    KINDS,
    LUMI,
    NORMSYS,
    SHAPEFACTOR,
    SHAPESYS,
    Modifiers,
    in_order,
)
from histinfer.model.records import Channel, Setting

MAX_BINS = 200_000
MAX_PARAMETERS = 200_000
_ONE_BINNING = "Use one binning throughout the channel."
_FINITE = "Replace it with a finite number."

# The settings of its constraint that each type of modifier has; all have inits and bounds.
_CONSTRAINT_SETTINGS = {
    "normsys": ("auxdata",),
    "histosys": ("auxdata",),
    "lumi": ("auxdata", "sigmas"),
    "staterror": ("auxdata", "sigmas"),
    "shapesys": ("auxdata", "factors"),
}


def check_channels(channels: list[Channel]) -> Modifiers:
    """Check every channel, sample and modifier."""
    if not channels:
        raise InputError("there are no channels. Add one.")
    require_unique([channel.name for channel in channels], "channel")
    _check_limit(sum(len(c.samples[0].data) for c in channels if c.samples), MAX_BINS, "bins")
    for channel in channels:
        if not channel.samples:
            raise InputError(f"channel {channel.name!r} has no samples. Add one, or remove the channel.")
        require_unique([sample.name for sample in channel.samples], "sample", f"channel {channel.name!r}: ")
        for sample in channel.samples:
            if not (0 < len(sample.data) == len(channel.samples[0].data) and isfinite(sum(sample.data))):
                what = f"channel {channel.name!r}, sample {sample.name!r}: the yield"
                if not sample.data:
                    raise InputError(f"{what} has no bins. Give at least one.")
                _check_bins(sample.data, channel, what)
    modifiers = Modifiers(in_order(channels))
    _check_values(modifiers)
    _check_names(modifiers)
    _check_limit(modifiers.size.sum(), MAX_PARAMETERS, "parameters")
    return modifiers


def _check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{count} {what} are more than the limit of {limit}. Merge bins or prune the model.")


def _check_bins(values: list[float], channel: Channel, what: str) -> None:
    first = channel.samples[0]
    if len(values) != len(first.data):
        raise InputError(
            f"{what} has {len(values)} bins, but sample {first.name!r} has {len(first.data)}. {_ONE_BINNING}"
        )
    if not isfinite(sum(values)):
        index = next(i for i, value in enumerate(values) if not abs(value) < 1e300)
        raise InputError(f"{what} is {values[index]} in bin {index}. {_FINITE}")


def _where(flags: Flags) -> list[int]:
    return list(np.flatnonzero(flags).tolist())


def _owner(m: Modifiers, row: int) -> tuple[str, str]:
    """The channel and the sample of a row."""
    return m.channels[m.channel[m.sample[row]]].name, m.samples[m.sample[row]].name


def _refuse(m: Modifiers, row: int, fault: str, part: str = "") -> NoReturn:
    channel, sample = _owner(m, row)
    raise InputError(
        f"channel {channel!r}, sample {sample!r}: {part}{KINDS[m.kind[row]]} {m.records[row].name!r} {fault}"
    )


def _check_values(m: Modifiers) -> None:
    for side, factors in (("hi", m.hi), ("lo", m.lo)):
        for i in _where(~((factors > 0) & (factors < np.inf))):
            _refuse(
                m,
                m.normsys[i],
                f"has {side} = {factors[i]}. Its factors are interpolated as logarithms: "
                "give a positive finite one, or use a histosys.",
            )
    for part, lists in (("hi_data of ", m.hi_data), ("lo_data of ", m.lo_data), ("", m.errors)):
        bins = m.bins[m.sample[lists.rows]]
        for i in _where(lists.sizes != bins):
            fault = f"has {lists.sizes[i]} bins, but the sample has {bins[i]}. {_ONE_BINNING}"
            _refuse(m, lists.rows[i], fault, part)
        for i in _where(~(np.abs(lists.values) < 1e300)):
            row, index = lists.locate(i)
            _refuse(m, row, f"is {lists.values[i]} in bin {index}. {_FINITE}", part)
    # pyhf would drop a negative shapesys; the uncertainty of a staterror is squared.
    for i in _where(m.errors.values < 0):
        row, index = m.errors.locate(i)
        if m.kind[row] == SHAPESYS and m.samples[m.sample[row]].data[index] > 0:
            _refuse(m, row, f"is negative in bin {index}. Give the size of the uncertainty.")


def _check_names(m: Modifiers) -> None:
    rows = np.arange(len(m.records))
    for row in _where((m.twin != rows) & (m.kind[m.twin] == m.kind)):
        _refuse(m, row, "appears more than once. Rename, merge or remove the repeats.")
    for row in _where((m.kind == LUMI) & (m.name != m.index.get("lumi", -1))):
        _refuse(m, row, "must be named 'lumi'. Rename it, or use a normsys.")

    first, family, bins = m.first[m.name], np.where(m.kind == NORMSYS, HISTOSYS, m.kind), m.bins[m.sample]

    def clash(row: int, fault: str, rule: str) -> NoReturn:
        channel, sample = _owner(m, first[row])
        _refuse(
            m, row, f"{fault} on sample {sample!r} of channel {channel!r}. {rule}: rename one of the two."
        )

    for row in _where(family != family[first]):
        clash(row, f"is a {KINDS[m.kind[first[row]]]}", "Only a normsys and a histosys can share a name")
    for row in _where((m.kind == SHAPESYS) & (first != rows)):
        clash(row, "is also used", "A shapesys belongs to one sample")
    for row in _where((m.kind == SHAPEFACTOR) & (bins != bins[first])):
        clash(
            row,
            f"has {bins[first[row]]} bins, not {bins[row]},",
            "Channels that share one need the same binning",
        )


def check_observations(
    channels: list[Channel], observations: list[Observation], *, optional: set[str]
) -> dict[str, list[float]]:
    """The counts by channel. Those of absent channels are left out: published patches remove channels."""
    require_unique([entry.name for entry in observations], "the observation of channel")
    given = {entry.name: entry.data for entry in observations}
    counts = {}
    for channel in channels:
        what = f"the observation of channel {channel.name!r}"
        if channel.name in given:
            counts[channel.name] = data = given[channel.name]
            _check_bins(data, channel, what)
            if min(data) < 0:
                raise InputError(
                    f"{what} is negative in bin {data.index(min(data))}. "
                    "Give the raw count, and model what was subtracted as a sample."
                )
        elif channel.name not in optional:
            spare = sorted(given.keys() - {other.name for other in channels})
            hint = f" (no channel matches {choices(channel.name, spare)})" if spare else ""
            raise InputError(
                f"{what} is missing{hint}. Add it (in XML, a Data element), or use --data asimov."
            )
    return counts


def check_settings(settings: list[Setting], m: Modifiers) -> list[Setting]:
    """The settings that apply. As in pyhf, those of a parameter that no sample has are ignored."""
    used = [setting for setting in settings if setting.name in m.index]
    for name in (setting.name for setting in settings):
        if name not in m.index and name.strip() in m.index:
            raise InputError(
                f"the settings of parameter {name!r} have white space around the name. Remove it."
            )
    require_unique([setting.name for setting in used], "parameter")
    for setting in used:
        _check_setting(setting, *m.kind_and_size(setting.name))
    if (m.kind == LUMI).any():
        lumi = next((setting for setting in used if setting.name == "lumi"), Setting("lumi"))
        if missing := [key for key in ("auxdata", "sigmas", "inits", "bounds") if getattr(lumi, key) is None]:
            raise InputError(
                f"the lumi modifier has no {', '.join(missing)}. Add to the measurement's parameters: "
                '{"name": "lumi", "auxdata": [1], "sigmas": [0.02], "inits": [1], "bounds": [[0.9, 1.1]]}.'
            )
    return used


def _check_setting(setting: Setting, kind: str, size: int) -> None:
    what = f"parameter {setting.name!r} (a {kind})"
    for key in ("inits", "bounds", "auxdata", "sigmas", "factors"):
        values = getattr(setting, key)
        if values is None:
            continue
        if key not in ("inits", "bounds", *_CONSTRAINT_SETTINGS.get(kind, ())):
            raise InputError(f"{what} takes no {key}. Remove that setting.")
        if len(values) != size:
            raise InputError(f"{what} has {len(values)} {key}. Give {size}, one per parameter.")
        if key != "bounds" and not all(map(isfinite, values)):
            raise InputError(f"{what} has {key} that are not finite. Replace them with numbers.")
        if (key == "sigmas" or (kind == "shapesys" and key in ("auxdata", "factors"))) and min(values) < 0:
            raise InputError(f"{what} has negative {key}. Give values of at least 0.")
    default = 0.0 if kind in ("normsys", "histosys") else 1.0
    for index, (low, high) in enumerate(setting.bounds or ()):
        if not low <= high:
            raise InputError(f"{what} has the bounds [{low}, {high}]. Give two numbers, the lower one first.")
        start = setting.inits[index] if setting.inits else default
        if not low <= start <= high:
            raise InputError(
                f"{what} starts at {start}, outside its bounds [{low}, {high}]. Set its inits inside them."
            )


def check_poi(poi: str, m: Modifiers) -> None:
    if poi not in m.index:
        factors = [name for name in m.names if m.kind_and_size(name)[0] == "normfactor"]
        raise InputError(
            f"no sample has the parameter of interest {poi!r}. If this is a background-only workspace, "
            "add its signal with --patch or --patchset. "
            f"Otherwise choose with --poi from the normfactors {choices(poi, factors)}."
        )
    kind, size = m.kind_and_size(poi)
    if size > 1:
        raise InputError(
            f"the parameter of interest {poi!r} is a {kind} of {size} bins. Choose a single parameter with --poi."
        )
