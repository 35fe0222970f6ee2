"""One verb at every signal point of a patchset."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import msgspec

from histinfer.errors import HistinferError
from histinfer.inference.grid import Background
from histinfer.inference.load import adjusted
from histinfer.io.patchset import Point, Points
from histinfer.methods.analysis import Analysis
from histinfer.methods.options import Options
from histinfer.results.base import Result, release
from histinfer.results.scan import ScanPoint, ScanResult
from histinfer.toys.runner import Runner

Answer = TypeVar("Answer")

_DETAILS = ("distributions", "curve", "posterior")


@dataclass(frozen=True)
class _Task(Generic[Answer]):
    answer: Callable[[Analysis], Answer]
    background: Background
    fix: Any
    data: str | None
    options: Options
    runner: Runner


def _at_point(task: _Task[Answer], point: Point) -> Answer | HistinferError:
    try:
        model = adjusted(task.background.model(point), task.fix, task.data)
        return task.answer(Analysis(model, task.options, task.runner))
    except HistinferError as error:
        return type(error)(str(error))  # without the traceback, which would keep the model alive


def on_one_core(options: Options) -> Options:
    """The options of one point, which can travel to a worker."""
    return replace(options, client=None, progress=None, threads=1)


def at_every_point(
    answer: Callable[[Analysis], Answer],
    source: Any,
    loading: dict[str, Any],
    options: Options,
    runner: Runner,
) -> tuple[Points, list[Answer | HistinferError]]:
    """`answer` for each point, or what stopped it. `loading` holds the keywords of `load`."""
    loading = dict(loading)
    fix, data = loading.pop("fix", ()), loading.pop("data", None)
    loading.pop("point", None)
    background, grid = Background.with_points(source, **loading, blind=data is not None)
    alone = on_one_core(options)
    task = _Task(
        answer, background, fix if isinstance(fix, dict | str) else list(fix), data, alone, runner.twin()
    )
    outcomes = runner.map(_at_point, task, grid.points)
    if isinstance(first := outcomes[0], HistinferError) and all(
        isinstance(o, HistinferError) for o in outcomes
    ):
        raise type(first)(f"No signal point can be used. The first is {grid.points[0].name!r}: {first}")
    return grid, outcomes


def _lean(result: Result) -> Result:
    return msgspec.structs.replace(result, **{name: None for name in _DETAILS if hasattr(result, name)})


def scan(
    answer: Callable[[Analysis], Result],
    source: Any,
    loading: dict[str, Any],
    options: Options,
    runner: Runner,
) -> ScanResult:
    grid, outcomes = at_every_point(answer, source, loading, options, runner)
    results = [outcome for outcome in outcomes if isinstance(outcome, Result)]
    methods = {result.method for result in results}
    points = [
        ScanPoint(point.name, point.values, outcome if options.details else _lean(outcome))
        if isinstance(outcome, Result)
        else ScanPoint(point.name, point.values, error=str(outcome))
        for point, outcome in zip(grid.points, outcomes, strict=True)
    ]
    return ScanResult(
        labels=grid.labels,
        points=tuple(points),
        method=methods.pop() if len(methods) == 1 else "mixed",
        toys=sum(result.toys for result in results),
        failed_fits=sum(result.failed_fits for result in results),
        **{name: getattr(results[0], name) for name in ("statistic", "rule", "seed", "poi", "blind")},
        **release(),
    )
