"""What a workspace must satisfy beyond its schema."""

from math import inf, isfinite
from typing import NamedTuple

from histinfer.errors import InputError
from histinfer.io.schema import Observation, choices, require_unique
from histinfer.model.spec import (
    AnyModifier,
    Channel,
    HistoSys,
    Lumi,
    NormFactor,
    NormSys,
    Sample,
    Setting,
    ShapeFactor,
    ShapeSys,
    StatError,
)

MAX_BINS = 200_000
MAX_PARAMETERS = 200_000

# The settings of its constraint that each type of modifier has; all have inits and bounds.
_CONSTRAINT_SETTINGS: dict[type[AnyModifier], tuple[str, ...]] = {
    NormFactor: (),
    ShapeFactor: (),
    NormSys: ("auxdata",),
    HistoSys: ("auxdata",),
    Lumi: ("auxdata", "sigmas"),
    StatError: ("auxdata", "sigmas"),
    ShapeSys: ("auxdata", "factors"),
}
_PULLS = (NormSys, HistoSys)
_PER_BIN = (ShapeSys, StatError, ShapeFactor)


class ParameterSet(NamedTuple):
    """The parameters behind one modifier name."""

    kind: type[AnyModifier]
    size: int
    channel: str  # where it was last extended
    sample: str


def _tag(kind: type[AnyModifier]) -> str:
    return str(kind.__struct_config__.tag)


def check_channels(channels: list[Channel]) -> dict[str, ParameterSet]:
    """Check every channel, sample and modifier, and return the parameters that they define."""
    if not channels:
        raise InputError("there are no channels. Add one.")
    require_unique((channel.name for channel in channels), "channel")
    _check_limit(sum(len(c.samples[0].data) for c in channels if c.samples), MAX_BINS, "bins")
    sets: dict[str, ParameterSet] = {}
    for channel in channels:
        if not channel.samples:
            raise InputError(f"channel {channel.name!r} has no samples. Add one, or remove the channel.")
        require_unique((sample.name for sample in channel.samples), "sample", f"channel {channel.name!r}: ")
        for sample in channel.samples:
            try:
                _check_sample(channel, sample, sets)
            except InputError as error:
                raise InputError(f"channel {channel.name!r}, sample {sample.name!r}: {error}") from None
    _check_limit(sum(entry.size for entry in sets.values()), MAX_PARAMETERS, "parameters")
    return sets


def _check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{count} {what} are more than the limit of {limit}. Merge bins or prune the model.")


def _check_bins(values: list[float], channel: Channel, what: str) -> None:
    first = channel.samples[0]
    if len(values) != len(first.data):
        raise InputError(
            f"{what} has {len(values)} bins, but sample {first.name!r} has {len(first.data)}. "
            "Use one binning throughout the channel."
        )
    if not isfinite(sum(values)):
        index = next(i for i, value in enumerate(values) if not abs(value) < 1e300)
        raise InputError(f"{what} is {values[index]} in bin {index}. Replace it with a finite number.")


def _check_sample(channel: Channel, sample: Sample, sets: dict[str, ParameterSet]) -> None:
    bins = len(sample.data)
    if not bins:
        raise InputError("the yield has no bins. Give at least one.")
    _check_bins(sample.data, channel, "the yield")
    if len({(type(modifier), modifier.name) for modifier in sample.modifiers}) < len(sample.modifiers):
        require_unique((f"{_tag(type(m))}/{m.name}" for m in sample.modifiers), "modifier")
    for modifier in sample.modifiers:
        # Nearly all modifiers are pulls, so a sound one that is already known costs one test.
        if type(modifier) is NormSys:
            sound = 0 < modifier.data.hi < inf and 0 < modifier.data.lo < inf
        elif type(modifier) is HistoSys:
            hi, lo = modifier.data.hi_data, modifier.data.lo_data
            sound = len(hi) == len(lo) == bins and isfinite(sum(hi) + sum(lo))
        else:
            sound = False
        known = sets.get(modifier.name)
        if not (sound and known and known.kind in _PULLS):
            _check_modifier(modifier, channel, sample)
            size = bins if isinstance(modifier, _PER_BIN) else 1
            new = ParameterSet(type(modifier), size, channel.name, sample.name)
            sets[modifier.name] = _shared(modifier.name, known, new) if known else new


def _check_modifier(modifier: AnyModifier, channel: Channel, sample: Sample) -> None:
    what = f"{_tag(type(modifier))} {modifier.name!r}"
    if isinstance(modifier, NormSys):
        for side, factor in (("hi", modifier.data.hi), ("lo", modifier.data.lo)):
            if not 0 < factor < inf:
                raise InputError(
                    f"{what} has {side} = {factor}. Its factors are interpolated as logarithms: "
                    "give a positive finite one, or use a histosys."
                )
    elif isinstance(modifier, HistoSys):
        _check_bins(modifier.data.hi_data, channel, f"hi_data of {what}")
        _check_bins(modifier.data.lo_data, channel, f"lo_data of {what}")
    elif isinstance(modifier, ShapeSys | StatError):
        _check_bins(modifier.data, channel, what)
        if isinstance(
            modifier, ShapeSys
        ):  # pyhf would drop such an uncertainty; that of a staterror is squared
            for index, (error, value) in enumerate(zip(modifier.data, sample.data, strict=True)):
                if error < 0 < value:
                    raise InputError(f"{what} is negative in bin {index}. Give the size of the uncertainty.")
    elif isinstance(modifier, Lumi) and modifier.name != "lumi":
        raise InputError(f"{what} must be named 'lumi'. Rename it, or use a normsys.")


def _shared(name: str, known: ParameterSet, new: ParameterSet) -> ParameterSet:
    """The parameters of a name after one more use of it."""
    if new.kind is not known.kind:
        fault = f"is a {_tag(known.kind)}", "Only a normsys and a histosys can share a name"
    elif new.kind is ShapeSys:
        fault = "is also used", "A shapesys belongs to one sample"
    elif new.kind is ShapeFactor and new.size != known.size:
        fault = f"has {known.size} bins, not {new.size},", "Channels that share one need the same binning"
    elif new.kind is StatError and new.channel != known.channel:
        return new._replace(size=known.size + new.size)
    else:
        return known
    raise InputError(
        f"{_tag(new.kind)} {name!r} {fault[0]} on sample {known.sample!r} of channel {known.channel!r}. "
        f"{fault[1]}: rename one of the two."
    )


def check_observations(
    channels: list[Channel], observations: list[Observation], *, optional: set[str]
) -> dict[str, list[float]]:
    """The counts by channel. Those of absent channels are left out: published patches remove channels."""
    require_unique((entry.name for entry in observations), "the observation of channel")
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


def check_settings(settings: list[Setting], sets: dict[str, ParameterSet]) -> list[Setting]:
    """The settings that apply. As in pyhf, those of a parameter that no sample has are ignored."""
    used = [setting for setting in settings if setting.name in sets]
    for name in (setting.name for setting in settings):
        if name not in sets and name.strip() in sets:
            raise InputError(
                f"the settings of parameter {name!r} have white space around the name. Remove it."
            )
    require_unique((setting.name for setting in used), "parameter")
    for setting in used:
        _check_setting(setting, sets[setting.name])
    if "lumi" in sets and sets["lumi"].kind is Lumi:
        lumi = next((setting for setting in used if setting.name == "lumi"), Setting("lumi"))
        if missing := [key for key in ("auxdata", "sigmas", "inits", "bounds") if getattr(lumi, key) is None]:
            raise InputError(
                f"the lumi modifier has no {', '.join(missing)}. Add to the measurement's parameters: "
                '{"name": "lumi", "auxdata": [1], "sigmas": [0.02], "inits": [1], "bounds": [[0.9, 1.1]]}.'
            )
    return used


def _check_setting(setting: Setting, parameters: ParameterSet) -> None:
    what = f"parameter {setting.name!r} (a {_tag(parameters.kind)})"
    for key in ("inits", "bounds", "auxdata", "sigmas", "factors"):
        values = getattr(setting, key)
        if values is None:
            continue
        if key not in ("inits", "bounds", *_CONSTRAINT_SETTINGS[parameters.kind]):
            raise InputError(f"{what} takes no {key}. Remove that setting.")
        if len(values) != parameters.size:
            raise InputError(f"{what} has {len(values)} {key}. Give {parameters.size}, one per parameter.")
        if key != "bounds" and not all(map(isfinite, values)):
            raise InputError(f"{what} has {key} that are not finite. Replace them with numbers.")
        if (key == "sigmas" or (parameters.kind is ShapeSys and key in ("auxdata", "factors"))) and min(
            values
        ) < 0:
            raise InputError(f"{what} has negative {key}. Give values of at least 0.")
    default = 0.0 if parameters.kind in _PULLS else 1.0
    for index, (low, high) in enumerate(setting.bounds or ()):
        if not low <= high:
            raise InputError(f"{what} has the bounds [{low}, {high}]. Give two numbers, the lower one first.")
        start = setting.inits[index] if setting.inits else default
        if not low <= start <= high:
            raise InputError(
                f"{what} starts at {start}, outside its bounds [{low}, {high}]. Set its inits inside them."
            )


def check_poi(poi: str, sets: dict[str, ParameterSet]) -> None:
    if poi not in sets:
        factors = [name for name, entry in sets.items() if entry.kind is NormFactor]
        raise InputError(
            f"no sample has the parameter of interest {poi!r}. If this is a background-only workspace, "
            "add its signal with --patch or --patchset. "
            f"Otherwise choose with --poi from the normfactors {choices(poi, factors)}."
        )
    if sets[poi].size > 1:
        raise InputError(
            f"the parameter of interest {poi!r} is a {_tag(sets[poi].kind)} of {sets[poi].size} bins. "
            "Choose a single parameter with --poi."
        )
