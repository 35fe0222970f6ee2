"""pyhf's JSON format as typed records."""

from typing import ClassVar

from msgspec import Struct


class Record(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A part of a workspace."""


class Modifier(Record, frozen=True, tag_field="type", tag=str.lower):
    name: str
    type: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.type = cls.__name__.lower()


class Factors(Record, frozen=True):
    hi: float
    lo: float


class Templates(Record, frozen=True):
    hi_data: tuple[float, ...]
    lo_data: tuple[float, ...]


class NormSys(Modifier, frozen=True):
    data: Factors


class HistoSys(Modifier, frozen=True):
    data: Templates


class ShapeSys(Modifier, frozen=True):
    data: list[float]


class StatError(Modifier, frozen=True):
    data: list[float]


class NormFactor(Modifier, frozen=True):
    data: None


class ShapeFactor(Modifier, frozen=True):
    data: None


class Lumi(Modifier, frozen=True):
    data: None


AnyModifier = HistoSys | Lumi | NormFactor | NormSys | ShapeFactor | ShapeSys | StatError


class Sample(Record, frozen=True):
    name: str
    data: list[float]
    modifiers: list[AnyModifier]


class Channel(Record, frozen=True):
    name: str
    samples: list[Sample]


class Setting(Record, frozen=True):
    """What a measurement says about one named set of parameters."""

    name: str
    inits: list[float] | None = None
    bounds: list[tuple[float, float]] | None = None
    auxdata: list[float] | None = None
    factors: list[float] | None = None
    sigmas: list[float] | None = None
    fixed: bool | None = None
