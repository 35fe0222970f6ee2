"""`compare`: every method on one workspace."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import msgspec

from histinfer.errors import HistinferError, InputError
from histinfer.inference import agreement
from histinfer.inference.bayes_factor import bayes_factor_of
from histinfer.inference.fit import fit_of
from histinfer.inference.limit import limit, limit_of
from histinfer.inference.look_elsewhere import look_elsewhere
from histinfer.inference.run import provenance, run
from histinfer.inference.significance import significance_of_excess
from histinfer.methods.analysis import Analysis
from histinfer.methods.options import Options
from histinfer.results.base import Result
from histinfer.results.compare import CompareResult, Failure
from histinfer.results.scan import ScanResult

Answer = TypeVar("Answer", bound=Result)

TESTS = (("asymptotic", "lhc"), ("frequentist", "lhc"), ("hybrid", "lep"), ("hybrid", "tev"))
_CORRELATED = 30
_SHAPING = (
    "rule",
    "test_poi",
    "test_stat",
    "cl",
    "precision",
    "toys",
    "expected",
    "no_band",
    "control",
    "prior",
)


def compare(model: Any, **options: Any) -> CompareResult:
    """Limits and significances by every method, the Bayes factor, the fit, and which answers differ and why.

    `model` is what `load` takes or returns. The keywords are those of `load` and the command's options.
    With a `patchset` the result adds the limit of every point and the global significance, and the methods
    are compared at `point`, by default the one with the largest excess.
    """
    if chosen := sorted(options.keys() & {"method", "statistic"}):
        raise InputError(f"`compare` runs every method and statistic. Leave out --{chosen[0]}.")
    if options.get("patchset") is None or options.get("point") is not None:
        return run(compare_of, model, options)
    return _over_patchset(model, options)


@dataclass
class _Attempts:
    """Runs and times one method after another, and keeps what stopped those that cannot run."""

    failures: list[Failure] = field(default_factory=list)

    def __call__(self, verb: str, label: str, answer: Callable[[], Answer]) -> Answer | None:
        start = time.perf_counter()
        try:
            return msgspec.structs.replace(answer(), seconds=time.perf_counter() - start)
        except HistinferError as error:
            self.failures.append(Failure(verb=verb, label=label, cause=str(error)))
            return None


def compare_of(analysis: Analysis) -> CompareResult:
    analysis.require_testable()
    attempt, options = _Attempts(), analysis.options

    def by_each(verb: str, answer: Callable[[Analysis], Answer], ways: dict[str, Any]) -> list[Answer]:
        found = []
        for label, way in ways.items():
            own = analysis.with_options(**way)
            if (result := attempt(verb, label, partial(answer, own))) is not None:
                found.append(result)
                analysis.tally.add(own.tally)  # without the shared fits, which count once
        return found

    tests = {
        f"{method} {statistic}": {"method": method, "statistic": statistic} for method, statistic in TESTS
    }
    bayes = {"method": "bayes"}
    fits = by_each("fit", partial(fit_of, correlated=_CORRELATED), {"": {}})
    limits = by_each("limit", limit_of, tests | {"bayes": bayes})
    significances = by_each("significance", significance_of_excess, tests)
    factors = by_each("Bayes factor", bayes_factor_of, {"": bayes})
    differences, findings = agreement.differences(analysis.with_options(), limits, significances)
    control = next((one.control_channels for one in limits if one.method == "hybrid"), None)
    shaping = {
        name: getattr(options, name) for name in _SHAPING if getattr(options, name) != getattr(Options, name)
    }
    return CompareResult(
        verdict=f"{agreement.verdict('limit', limits, differences)} "
        f"{agreement.verdict('significance', significances, differences)}",
        limits=tuple(limits),
        significances=tuple(significances),
        bayes_factor=factors[0] if factors else None,
        differences=differences,
        findings=findings,
        failures=tuple(attempt.failures),
        fit=fits[0] if fits else None,
        model_digest=analysis.model.digest,
        options={name: _plain(value) for name, value in shaping.items()},
        **provenance(analysis, "all", statistic=None, control_channels=control),
    )


def _plain(value: Any) -> Any:
    if callable(value):
        return "a function"
    return list(value) if isinstance(value, tuple) else value


def _totals(parts: list[Result]) -> dict[str, Any]:
    return {
        "toys": sum(part.toys for part in parts),
        "failed_fits": sum(part.failed_fits for part in parts),
        "notes": tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    }


def _over_patchset(workspace: Any, options: dict[str, Any]) -> CompareResult:
    """The grid goes by the formulae: toys at hundreds of points are for `limit --patchset` to draw."""
    if workspace == "-":  # it is read three times
        from histinfer.io.workspace import read_workspace

        workspace = read_workspace(workspace, measurement=options.get("measurement"))
    attempt, by_formulae = _Attempts(), options | {"method": "asymptotic", "toys": None}
    scan: Any = limit(workspace, **by_formulae)
    assert isinstance(scan, ScanResult)
    search = attempt("global significance", "", partial(look_elsewhere, workspace, **by_formulae))
    point = search.best_point if search else next(point.name for point in scan if not point.error)
    result = run(compare_of, workspace, options | {"point": point})
    return msgspec.structs.replace(
        result,
        point=point,
        scan=scan,
        look_elsewhere=search,
        failures=(*result.failures, *attempt.failures),
        **_totals([result, scan, *([search] if search else [])]),
    )
