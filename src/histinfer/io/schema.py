"""The shape of a workspace, and schema faults worded with the names of the parts at fault."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import Any, Literal, TypeVar

import msgspec

from histinfer.errors import InputError
from histinfer.model.records import Channel, Record, Setting

T = TypeVar("T")

_SINGULAR = {
    "channels": "channel",
    "samples": "sample",
    "modifiers": "modifier",
    "observations": "the observation of channel",
    "measurements": "measurement",
    "parameters": "parameter",
    "patches": "patch",
}


class Observation(Record, frozen=True):
    name: str
    data: list[float]


class Config(Record, frozen=True):
    poi: str
    parameters: list[Setting]


class Measurement(Record, frozen=True):
    name: str
    config: Config


class Workspace(Record, frozen=True):
    channels: list[Channel]
    measurements: list[Measurement]
    version: Literal["1.0.0"]
    observations: list[Observation] = []  # noqa: RUF012 (msgspec copies the default)


def convert(document: Any, shape: type[T], kind: str) -> T:
    """The document as typed records of this shape. `kind` names the format in the refusal."""
    try:
        return msgspec.convert(document, shape)
    except msgspec.ValidationError as error:
        fault, _, path = str(error).partition(" - at ")
        fault = fault[0].lower() + fault[1:].replace("`", "'")
        place = _place(document, path)
        raise InputError(f"{place}{': ' if place else ''}{fault}. Follow the format of {kind}.") from None


def _place(node: Any, path: str) -> str:
    """Turn msgspec's `$.channels[0].samples[2].data[1]` into "channel 'SR', sample 'top', data[1]"."""
    parts: list[str] = []
    for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", path.partition("[...]")[0]):
        node = node[key or int(index)]
        if key:
            parts.append(key)
        elif parts and parts[-1] in _SINGULAR:
            name = node.get("name") if isinstance(node, dict) else None
            parts[-1] = (
                f"{_SINGULAR[parts[-1]]} {repr(name) if isinstance(name, str) else f'at index {index}'}"
            )
        else:
            parts[-1:] = [f"{''.join(parts[-1:])}[{index}]"]
    return ", ".join(part for part in parts if part != "config")


def plain_settings(settings: Iterable[Setting]) -> list[dict[str, Any]]:
    """Settings as pyhf's JSON has them: lists for tuples, and no key for what is not stated."""
    entries = [
        {key: value for key, value in msgspec.structs.asdict(s).items() if value is not None}
        for s in settings
    ]
    return [{**e, "bounds": list(map(list, e["bounds"]))} if "bounds" in e else e for e in entries]


def require_unique(names: list[str], kind: str, place: str = "") -> None:
    if len(set(names)) < len(names):
        [(name, count)] = Counter(names).most_common(1)
        raise InputError(
            f"{place}{kind} {name!r} appears {count} times. Rename, merge or remove the repeats."
        )


def choices(wanted: str, names: Collection[str], most: int = 8) -> str:
    """The names to offer in place of an unknown one: all of a few, or the nearest of many."""
    if len(names) <= most:
        return ", ".join(map(repr, names)) or "(none)"
    nearest = get_close_matches(wanted, names, n=most, cutoff=0)
    return f"{', '.join(map(repr, nearest))} and {len(names) - most} more"
