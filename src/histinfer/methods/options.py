"""The options of the verbs. Each is a keyword in Python, and a flag of the command."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

from histinfer.errors import InputError

DEFAULT_SEED = 1
CHOICES = {
    "statistic": ("lhc", "lep", "tev", "marginal"),
    "method": ("auto", "asymptotic", "frequentist", "hybrid", "bayes"),
    "rule": ("cls", "clsb", "pcl"),
    "expected": ("postfit", "prefit"),
    "test_stat": ("qtilde", "q"),
    "form": ("auto", "upcrossings", "euler", "gaussian-process"),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    statistic: str = "lhc"
    method: str = "auto"
    rule: str = "cls"
    test_poi: float = 1.0
    test_stat: str = "qtilde"
    cl: float = 0.95
    precision: float | None = None  # the default depends on the verb
    toys: int | None = None
    expected: str = "postfit"
    no_band: bool = False
    details: bool = True  # whether to keep what only a plot needs; the points of a scan default to False
    form: str = "auto"  # of the asymptotic look-elsewhere effect
    control: Sequence[str] | None = None
    prior: str | Callable[[Any], Any] | None = None
    interval: bool = False  # `coverage`: of the interval, not of the limit
    poi_values: Sequence[float] | None = None
    seed: int = DEFAULT_SEED
    threads: int | None = None
    store: str | os.PathLike[str] | None = None
    client: Any = None  # a Dask client, or the address of a scheduler
    progress: Callable[[int, int], None] | None = None  # called with the toys done, and asked for so far

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> Self:
        known = [option.name for option in fields(cls)]
        if unknown := sorted(keywords.keys() - known):
            raise InputError(f"There is no option {unknown[0]!r}. The options are {', '.join(known)}.")
        return cls(**keywords)

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            self._require(name, getattr(self, name) in choices, f"one of {', '.join(choices)}")
        self._require("cl", _between(self.cl, 0, 1), "between 0 and 1, such as 0.95")
        self._require(
            "precision", self.precision is None or _between(self.precision, 0, 1), "between 0 and 1"
        )
        self._require(
            "toys", self.toys is None or (isinstance(self.toys, Integral) and self.toys > 1), "2 or more"
        )
        self._require(
            "test_poi", _between(self.test_poi, -math.inf, math.inf) and self.test_poi >= 0, "0 or more"
        )
        if isinstance(self.control, str):
            object.__setattr__(self, "control", (self.control,))

    def _require(self, name: str, holds: bool, what: str) -> None:
        if not holds:
            raise InputError(f"--{name.replace('_', '-')} must be {what}, not {getattr(self, name)!r}.")


def _between(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and low < float(value) < high
