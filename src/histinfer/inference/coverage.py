"""`coverage`: how often a method's limit or interval holds the true strength."""

import math
import zlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from histinfer.engine.arrays import Flags, Floats
from histinfer.errors import InputError
from histinfer.inference import frequentist
from histinfer.inference.interval import interval_of
from histinfer.inference.limit import limit_of
from histinfer.inference.run import run
from histinfer.methods.analysis import Analysis
from histinfer.methods.auto import choose
from histinfer.methods.calculator import BAND_EFFORT, MANY_TESTS, Goal, calculator_for
from histinfer.methods.coverage import coverage_at
from histinfer.methods.distribution import Estimate
from histinfer.methods.hypotest import HypoTest, Question
from histinfer.methods.limits import upper_limits
from histinfer.methods.options import Options
from histinfer.model.model import Model
from histinfer.results.coverage import CoverageResult
from histinfer.toys.runner import Runner

_GRID = 10


def coverage(model: Any, **options: Any) -> CoverageResult:
    """The coverage of the limit, or with `interval=True` of the interval, at each of `poi_values`.

    `model` is what `load` takes or returns. The keywords are those of `load` and the command's options.
    """
    return run(coverage_of, model, options)


class _Trial(NamedTuple):
    model: Model
    options: Options
    question: Question
    mu: float


def _analyse(trial: _Trial, data: Floats) -> tuple[bool, int, int]:
    """Whether this dataset's answer holds the true strength, with the toys and the failed fits behind that."""
    options, mu = trial.options, trial.mu
    # Each dataset gets toys of its own: shared ones would move every verdict the same way.
    runner = Runner(seed=options.seed << 32 | zlib.crc32(data.tobytes()), threads=1)
    analysis = Analysis(trial.model.with_data(data), options, runner)
    if options.method == "bayes" and trial.question is Question.INTERVAL:
        found = interval_of(analysis)
        holds = found.lower <= mu <= found.upper
    elif options.method == "bayes":
        holds = mu <= limit_of(analysis).limit_obs
    else:

        def until_clear(test: HypoTest) -> list[Goal]:
            margin = test.margin(options.rule, options.cl)
            return [Goal(margin, max(abs(margin.value) / 3, 0.1), BAND_EFFORT)]

        calculator = calculator_for(
            analysis, trial.question, options.method, band=options.rule != "clsb", budget=MANY_TESTS
        )
        holds = frequentist.sharpened(calculator, mu, until_clear).margin(options.rule, options.cl).value >= 0
    return holds, analysis.tally.toys, analysis.failed_fits


def _true_strengths(analysis: Analysis, method: str) -> list[float]:
    given = analysis.options.poi_values
    if given is not None:
        if not len(given) or not all(0 <= mu < math.inf for mu in given):
            raise InputError(f"--poi-values must be strengths of 0 or more, not {given!r}.")
        return [float(mu) for mu in given]
    coarse = analysis.with_options(rule="cls", precision=None, toys=None)
    top = upper_limits(coarse, "asymptotic" if method == "bayes" else method, [2]).edges[2].value
    return [float(f"{top * (k + 1) / _GRID:.3g}") for k in range(_GRID)]


def coverage_of(analysis: Analysis) -> CoverageResult:
    analysis.require_testable()
    options = analysis.options
    question = Question.INTERVAL if options.interval else Question.EXCLUSION
    choice = choose(analysis.with_options(precision=None), question)
    rule = "clsb" if options.interval else options.rule
    inner = replace(
        options,
        method=choice.method,
        rule=rule,
        no_band=True,
        precision=0.03,
        toys=None,
        store=None,
        client=None,
        progress=None,
    )

    def at(mu: float) -> Estimate:
        def verdicts(data: Floats) -> Flags:
            answers = analysis.runner.map(_analyse, _Trial(analysis.model, inner, question, mu), data)
            holds, toys, failed = np.array(answers, int).reshape(-1, 3).T
            analysis.tally.toys += int(toys.sum())
            analysis.tally.failed_fits += int(failed.sum())
            return np.asarray(holds == 1)

        return (
            Estimate(1.0)
            if mu == 0 and not options.interval
            else coverage_at(analysis, question, mu, verdicts)
        )

    strengths = _true_strengths(analysis, choice.method)
    shares = [at(mu) for mu in strengths]
    bayes = choice.method == "bayes"
    return CoverageResult(
        poi_values=tuple(strengths),
        coverage=tuple(share.value for share in shares),
        coverage_error=tuple(share.error for share in shares),
        cl=options.cl,
        of="interval" if options.interval else "limit",
        **frequentist.made_by(
            analysis,
            choice,
            statistic=None if bayes else options.statistic,
            rule=None if bayes or options.interval else rule,
        ),
    )
