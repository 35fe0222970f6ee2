"""Channels that only stand for a Poisson constraint, which pyhf JSON cannot share between samples."""

from typing import Any

from histinfer.model.records import Channel

PREFIX = "constraint__"


def constraint_channel(name: str, counts: list[float]) -> dict[str, Any]:
    """The channel whose likelihood is Π Poisson(τ | γτ), for the shapefactor γ of this name and counts τ."""
    modifier = {"name": name, "type": "shapefactor", "data": None}
    return {
        "name": PREFIX + name,
        "samples": [{"name": PREFIX + name, "data": counts, "modifiers": [modifier]}],
    }


def is_auxiliary(channel: Channel) -> bool:
    return channel.name.startswith(PREFIX) and [
        [(modifier.type, PREFIX + modifier.name) for modifier in sample.modifiers]
        for sample in channel.samples
    ] == [[("shapefactor", channel.name)]]
