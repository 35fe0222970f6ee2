"""What all verbs share: loading, options, the runner of toys, and the record of how a result was made."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from histinfer.inference.load import LOAD_OPTIONS, load
from histinfer.inference.scan import scan
from histinfer.methods.analysis import Analysis
from histinfer.methods.options import Options
from histinfer.results.base import Result, release
from histinfer.toys.runner import Runner

Answer = TypeVar("Answer", bound=Result)


def runner_for(options: Options) -> Runner:
    return Runner(
        seed=options.seed,
        threads=options.threads,
        store=options.store,
        client=options.client,
        progress=options.progress,
    )


def loading_options(keywords: dict[str, Any]) -> dict[str, Any]:
    """Take the keywords of `load` out of those of a verb."""
    return {name: keywords.pop(name) for name in LOAD_OPTIONS if name in keywords}


def run(answer: Callable[[Analysis], Answer], source: Any, keywords: dict[str, Any]) -> Answer:
    """Call `answer` on the analysis that a verb's arguments describe.

    A patchset without a point gives a `ScanResult` of the answers instead.
    """
    loading = loading_options(keywords)
    if loading.get("patchset") is not None and loading.get("point") is None:
        options = Options.of({"details": False} | keywords)
        with runner_for(options) as runner:
            return cast("Answer", scan(answer, source, loading, options, runner))
    options = Options.of(keywords)
    model = load(source, **loading)
    with runner_for(options) as runner:
        return answer(Analysis(model, options, runner))


def provenance(analysis: Analysis, method: str, **more: Any) -> dict[str, Any]:
    """The fields of `Result`. Call it last, when the tally is complete."""
    options = analysis.options
    return {
        "method": method,
        "statistic": options.statistic,
        "rule": options.rule,
        "toys": analysis.tally.toys,
        "failed_fits": analysis.failed_fits,
        "seed": analysis.runner.seed,
        "poi": analysis.model.poi,
        "blind": analysis.model.blind,
        "notes": tuple(analysis.tally.notes),
        **release(),
        **more,
    }
