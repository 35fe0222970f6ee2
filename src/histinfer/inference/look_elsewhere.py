"""`look-elsewhere`: the global significance of the largest excess among the points of a patchset."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from histinfer.errors import InputError
from histinfer.inference import frequentist
from histinfer.inference.frequentist import finite
from histinfer.inference.run import loading_options, provenance, runner_for
from histinfer.inference.scan import at_every_point, on_one_core
from histinfer.inference.significance import require_background
from histinfer.methods.analysis import Analysis, Tally
from histinfer.methods.calculator import Goal, calculator_for
from histinfer.methods.distribution import log_normal_tail, significance_of
from histinfer.methods.hypotest import Question
from histinfer.methods.look_elsewhere import counting, formulae
from histinfer.methods.look_elsewhere.ensemble import SharedEnsemble, common_control, generating_point
from histinfer.methods.look_elsewhere.field import Field, Tail, global_log_ps
from histinfer.methods.look_elsewhere.search import Search
from histinfer.methods.look_elsewhere.signals import Signal
from histinfer.methods.nuisance.prior import control_channels
from histinfer.methods.options import Options
from histinfer.model.model import Model
from histinfer.results.scan import LocalPoint, LookElsewhereResult
from histinfer.toys.runner import Runner
from histinfer.toys.threads import serial_blas

_OTHERS_PRECISION = 0.1  # of the local p0 of the points beside the best one
_CHUNK = 512  # toys, which is often all that a local p0 needs


def look_elsewhere(workspace: Any, **options: Any) -> LookElsewhereResult:
    """The global p0 and Z over the points of `patchset`, with each point's local and expected significance.

    The keywords are those of `load` and the command's options.
    """
    loading, settings = loading_options(options), Options.of(options)
    _require_search(loading, settings)
    with runner_for(settings) as runner, serial_blas():
        grid, outcomes = at_every_point(_signal, workspace, loading, settings, runner)
        pairs = list(zip(grid.points, outcomes, strict=True))
        usable = [(point, signal) for point, signal in pairs if isinstance(signal, Signal)]
        search = Search([point.name for point, _ in usable], [signal for _, signal in usable])
        analysis = Analysis(search.signals[search.best].model, settings, runner)
        analysis.tally.failed_fits += sum(signal.failed_fits for signal in search.signals)
        method, why = formulae.choose_method(search, analysis)
        by_formulae = None
        if method == "asymptotic" or why:
            form, by_formulae = formulae.global_tail(search, [point.values for point, _ in usable], analysis)
        control = None
        if by_formulae and method == "asymptotic":
            tails, tail = [Tail(log_normal_tail(math.sqrt(s.q_obs))) for s in search.signals], by_formulae
        else:
            form, (tails, tail, control) = "counting", _counted(search, analysis, method)
        numbers = dict(zip(search.names, _point_numbers(search, tails, analysis), strict=True))
    if len(usable) < len(pairs):
        analysis.tally.note(
            "The search leaves out the points that cannot be used, so its p0 may be too small."
        )
    local = tails[search.best]
    return LookElsewhereResult(
        best_point=search.names[search.best],
        q_obs=search.q_obs,
        **_stated("local", local),
        **_stated("global", tail),
        trial_factor=math.exp(tail.log_p - local.log_p),
        form=form,
        asymptotic_global_p0=math.exp(by_formulae.log_p) if by_formulae and form == "counting" else None,
        test_poi=float(settings.test_poi),
        labels=grid.labels,
        points=tuple(
            LocalPoint(
                name=point.name, values=point.values, **numbers.get(point.name, {"error": str(outcome)})
            )
            for point, outcome in pairs
        ),
        **provenance(analysis, method, why=why, control_channels=control, rule=None),
    )


def _require_search(loading: dict[str, Any], options: Options) -> None:
    if loading.get("patchset") is None or loading.get("point") is not None:
        raise InputError(
            "`look-elsewhere` covers all the points of a --patchset. Give one, without --point; "
            "for a single signal use `significance`."
        )
    if options.method == "bayes":
        raise InputError("`look-elsewhere` has no Bayesian form. Use `bayes-factor` with --patchset.")
    if options.statistic != "lhc":
        raise InputError(
            f"`look-elsewhere` takes the largest q(0), which is the statistic lhc, not {options.statistic}."
        )
    if options.form != "auto" and (options.method not in ("auto", "asymptotic") or options.toys):
        raise InputError(
            f"--form {options.form} is a formula. Use it with --method asymptotic, without --toys."
        )


def _signal(analysis: Analysis) -> Signal:
    analysis.require_testable()
    require_background(analysis)
    return Signal.of(analysis)


def _analysis(model: Model, options: Options, runner: Runner) -> Analysis:
    """Of a point, which may lack some of the control channels."""
    if options.control is not None:
        options = replace(options, control=[name for name in options.control if name in model.channels])
    return Analysis(model, options, runner)


def _local_tail(analysis: Analysis) -> Tail:
    options = analysis.options
    calculator = calculator_for(analysis, Question.DISCOVERY, options.method, band=False)
    calculator.largest_chunk = _CHUNK
    if calculator.observed(0.0) == 0:
        return Tail(0.0)
    goal = options.precision or frequentist.PRECISION
    log_p = frequentist.sharpened(
        calculator, 1.0, lambda test: [Goal(test.observed_log_p(), goal)]
    ).observed_log_p()
    return Tail(min(log_p.value, 0), log_p.error)


def _other_tail(shared: tuple[Options, Runner], model: Model) -> tuple[Tail, Tally]:
    analysis = _analysis(model, *shared)
    return _local_tail(analysis), analysis.tally


def _counted(
    search: Search, analysis: Analysis, method: str
) -> tuple[list[Tail], Tail, tuple[str, ...] | None]:
    """The local p0 of every point and the global one, in an ensemble; and its control channels."""
    options, runner, tally = replace(analysis.options, method=method), analysis.runner, analysis.tally
    models, control = [signal.model for signal in search.signals], None
    if method == "hybrid":
        generator = generating_point(search)
        control_channels(Analysis(models[generator], options, runner))  # refuses an unknown name
        control = common_control([_analysis(model, options, runner) for model in models])
        options = replace(options, control=control)
        ensemble = SharedEnsemble.hybrid(search, _analysis(models[generator], options, runner), generator)
    else:
        ensemble = SharedEnsemble.frequentist(search)
    best = _analysis(models[search.best], options, runner)
    best.tally = tally
    local, precision = _local_tail(best), options.precision or frequentist.PRECISION
    tail = counting.global_tail(search, ensemble, best, local, precision, [method, control])
    coarse = replace(on_one_core(options), toys=None, precision=max(precision, _OTHERS_PRECISION))
    others = runner.map(
        _other_tail, (coarse, runner.twin()), models[: search.best] + models[search.best + 1 :]
    )
    tally.toys += sum(work.toys for _, work in others)
    tally.failed_fits += sum(work.failed_fits for _, work in others)
    tails = [other for other, _ in others]
    tails.insert(search.best, local)
    return tails, tail, control


def _stated(scope: str, tail: Tail) -> dict[str, Any]:
    p0 = math.exp(tail.log_p)
    return {
        f"{scope}_p0": p0,
        f"{scope}_p0_error": p0 * tail.relative_error,
        f"{scope}_Z": finite(significance_of(tail.log_p)),
    }


def _point_numbers(search: Search, tails: Sequence[Tail], analysis: Analysis) -> list[dict[str, Any]]:
    """The fields of `LocalPoint`."""
    numbers = [
        {"q_obs": signal.q_obs, "best_fit": signal.best_fit, **_stated("local", tail)}
        for signal, tail in zip(search.signals, tails, strict=True)
    ]
    levels = {i: math.sqrt(s.q_asimov) for i, s in enumerate(search.signals) if s.q_asimov is not None}
    levels, process = {i: level for i, level in levels.items() if math.isfinite(level)}, Field.of(search)
    if levels and len(process.scores):
        log_ps = global_log_ps(process, np.array([*levels.values()]), analysis.runner, 2 * formulae.PRECISION)
        for (i, level), log_p in zip(levels.items(), log_ps, strict=True):
            numbers[i] |= {
                "expected_local_Z": level,
                "expected_global_Z": finite(significance_of(log_p)),
                "expected_trial_factor": math.exp(log_p - log_normal_tail(level)),
            }
    return numbers
