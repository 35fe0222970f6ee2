"""The results that cover the signal points of a patchset."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import msgspec

from histinfer.results.base import Record, Result
from histinfer.results.files import load_result

Values = tuple[int | float | str, ...]  # of a point, one for each label


class ScanPoint:
    """One signal point with its own `result`, whose fields read as the point's, or with an `error`."""

    __slots__ = ("error", "name", "result", "values")
    name: str
    values: Values
    result: Result | None
    error: str | None

    def __init__(
        self, name: str, values: Values, result: Result | None = None, error: str | None = None
    ) -> None:
        for slot, value in (("name", name), ("values", tuple(values)), ("result", result), ("error", error)):
            object.__setattr__(self, slot, value)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A result cannot be changed.")

    def __getattr__(self, name: str) -> Any:
        if self.result is None:
            raise AttributeError(f"The point {self.name!r} has no {name}: {self.error}")
        return getattr(self.result, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return ScanPoint, (self.name, self.values, self.result, self.error)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ScanPoint) and self.__reduce__() == other.__reduce__()

    def __hash__(self) -> int:
        return hash((self.name, self.values))

    def __repr__(self) -> str:
        return f"ScanPoint({self.name!r}, {self.values}, {self.error or self.result!r})"

    def to_dict(self) -> dict[str, Any]:
        own = {"error": self.error} if self.result is None else self.result.to_dict()
        return {"name": self.name, "values": list(self.values), **own}

    @classmethod
    def from_dict(cls, item: Any) -> Self:
        head = msgspec.convert(item, _Head)
        return cls(head.name, head.values, None if head.error else load_result(item), head.error)


class _Head(Record, frozen=True, kw_only=True):
    name: str
    values: Values
    error: str | None = None


# A point is flat in JSON, which msgspec cannot declare: it reads anything, and `__post_init__` converts it.
if TYPE_CHECKING:
    _Point = ScanPoint
else:
    _Point = Any


class ScanResult(Result, frozen=True, kw_only=True, tag="scan"):
    """One verb at every point. The counts are totals, and `method` is "mixed" if `auto` took several."""

    labels: tuple[str, ...]
    points: tuple[_Point, ...]

    def __post_init__(self) -> None:
        points = (p if isinstance(p, ScanPoint) else ScanPoint.from_dict(p) for p in self.points)
        msgspec.structs.force_setattr(self, "points", tuple(points))

    def __iter__(self) -> Iterator[ScanPoint]:
        return iter(self.points)

    def __getitem__(self, name: str) -> ScanPoint:
        return {point.name: point for point in self.points}[name]

    @property
    def unusable(self) -> tuple[ScanPoint, ...]:
        return tuple(point for point in self.points if point.error)


class LocalPoint(Record, frozen=True, kw_only=True):
    """One point of a look-elsewhere search. With an `error` it took no part, and has no numbers."""

    name: str
    values: Values
    q_obs: float | None = None  # q(0)
    best_fit: float | None = None  # μ̂
    local_Z: float | None = None  # None if p0 is 1
    local_p0: float | None = None
    local_p0_error: float | None = None
    # The median for this point's signal at `test_poi`, by the formulae (Gross and Vitells, figure 9).
    expected_local_Z: float | None = None  # fixed mass
    expected_global_Z: float | None = None  # floating mass
    expected_trial_factor: float | None = None
    error: str | None = None


class LookElsewhereResult(Result, frozen=True, kw_only=True, tag="look-elsewhere"):
    best_point: str
    q_obs: float
    local_p0: float
    local_p0_error: float
    local_Z: float | None  # None if p0 is 1
    global_p0: float
    global_p0_error: float
    global_Z: float | None
    trial_factor: float
    form: str  # "upcrossings", "euler", "gaussian-process" or "counting"
    asymptotic_global_p0: float | None = None  # where `auto` left the formulae
    test_poi: float
    labels: tuple[str, ...]
    points: tuple[LocalPoint, ...]

    @property
    def unusable(self) -> tuple[LocalPoint, ...]:
        return tuple(point for point in self.points if point.error)
