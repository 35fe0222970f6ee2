"""A sound workspace straight from its JSON text, without the detour through dicts.

It words no fault. Whatever is unusual is left to the reader that does.
"""

import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from histinfer.io.files import count_bytes
from histinfer.io.schema import Workspace
from histinfer.model.modifiers import LUMI, NORMFACTOR, SHAPEFACTOR, Modifiers
from histinfer.model.records import Channel, Record, Sample
from histinfer.model.spec import Specification

_ABSENT: Any = None


class _Variation(Record, frozen=True):
    hi: float = _ABSENT
    lo: float = _ABSENT
    hi_data: tuple[float, ...] = _ABSENT
    lo_data: tuple[float, ...] = _ABSENT


class _Modifier(Record, frozen=True):
    """One record for all types. To choose among several, the decoder would read each modifier twice."""

    name: str
    type: str
    data: _Variation | list[float] | None


class _Sample(Sample, frozen=True):
    modifiers: list[_Modifier]  # type: ignore[assignment]


class _Channel(Channel, frozen=True):
    samples: list[_Sample]  # type: ignore[assignment]


class _Workspace(Workspace, frozen=True):
    channels: list[_Channel]  # type: ignore[assignment]


def _nothing_else(text: bytes, workspace: Workspace, m: Modifiers) -> bool:
    """Whether the text holds only what was used. A repeated or a stray key is a string too many."""
    keys = (
        2 * len(m.channels) + 3 * len(m.samples) + 3 * len(m.records) + 2 * (len(m.hi) + len(m.hi_data.rows))
    )
    values = len(m.channels) + len(m.samples) + 2 * len(m.records)
    rest = msgspec.json.encode(msgspec.structs.replace(workspace, channels=[]))
    factors = m.data_of((m.kind == LUMI) | (m.kind == NORMFACTOR) | (m.kind == SHAPEFACTOR))[1]
    return factors.count(None) == len(factors) and count_bytes(text, '"') == 2 * (keys + values) + rest.count(
        b'"'
    )


def specify_quickly(text: bytes, specify: Callable[[Workspace], Specification]) -> Specification | None:
    """None unless the text is a sound workspace."""
    # Data that do not suit their type fail as `Modifiers` takes them apart.
    with suppress(ValueError, RecursionError, AttributeError, KeyError, TypeError, struct.error):
        workspace = msgspec.json.decode(text, type=_Workspace)
        spec = specify(workspace)
        if _nothing_else(text, workspace, spec.modifiers):
            return spec
    return None
