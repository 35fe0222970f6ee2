"""The checked specification of one measurement."""

from dataclasses import dataclass

from histinfer.model.modifiers import Modifiers
from histinfer.model.records import Setting


@dataclass(frozen=True)
class Specification:
    """One measurement of a workspace, after its patches."""

    modifiers: Modifiers
    settings: list[Setting]
    poi: str
    observations: dict[str, list[float]]  # by channel; a channel may be missing if the analysis is blind
    auxiliary_channels: frozenset[str] = frozenset()  # channels that only stand for a constraint term
