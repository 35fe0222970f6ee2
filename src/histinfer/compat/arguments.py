"""From the arguments of pyhf's tests to an `Analysis`."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import pyhf
from scipy.optimize import OptimizeResult

from histinfer.errors import InputError
from histinfer.inference.run import runner_for
from histinfer.methods.analysis import Analysis
from histinfer.methods.hypotest import Question
from histinfer.methods.options import Options
from histinfer.model.from_pyhf import Edits, from_pyhf

Value = TypeVar("Value")

# The options of histinfer's verbs that make sense beside pyhf's arguments.
OPTIONS = ("statistic", "method", "precision", "control", "seed", "threads", "store", "client")


def tensor(value: Any) -> Any:
    """In the backend that is set."""
    return pyhf.tensorlib.astensor(value)


def outcome(success: bool, message: str, **fields: Any) -> Any:
    """SciPy's record of a fit, which pyhf returns and raises."""
    result: Any = OptimizeResult()
    result.update(fields, success=success, message=message)
    return result


def edits_of(init_pars: Any, par_bounds: Any, fixed_params: Any) -> Edits:
    """pyhf takes an empty list for none."""
    return Edits(*(None if e is None or not len(e) else e for e in (init_pars, par_bounds, fixed_params)))


def question_of(test_stat: str) -> Question:
    if test_stat not in ("qtilde", "q", "q0"):
        raise pyhf.exceptions.InvalidTestStatistic(f"test_stat must be qtilde, q or q0, not {test_stat!r}.")
    return Question.DISCOVERY if test_stat == "q0" else Question.EXCLUSION


def strength(question: Question, poi_test: Any) -> float:
    """The signal of a test. As in pyhf, a discovery is compared with μ = 1."""
    mu = 1.0 if question is Question.DISCOVERY else float(poi_test)
    if not 0 <= mu < np.inf:
        raise InputError(f"poi_test must be 0 or more, not {mu}.")
    return mu


def checked(options: dict[str, Any]) -> dict[str, Any]:
    if unknown := sorted(options.keys() - OPTIONS):
        raise TypeError(
            f"There is no argument {unknown[0]!r}. Beside pyhf's, there are {', '.join(OPTIONS)}."
        )
    return options


@contextmanager
def _progress(shown: bool) -> Iterator[Callable[[int, int], None] | None]:
    if not shown:
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Toys", total=None)
        yield lambda done, asked: bar.update(task, completed=done, total=asked)


def analysed(
    answer: Callable[[Analysis], Value],
    data: Any,
    pdf: Any,
    edits: Edits,
    test_stat: str,
    options: dict[str, Any],
    track_progress: bool = False,
) -> Value:
    """`answer` of the analysis that these arguments describe. What pyhf refuses raises pyhf's exceptions."""
    model = from_pyhf(pdf, data, edits=edits)
    if not model.poi:
        raise pyhf.exceptions.UnspecifiedPOI("A test needs a parameter of interest, and the model has none.")
    if not model.likelihood.box.free[model.likelihood.poi]:
        raise pyhf.exceptions.InvalidModel(f"The parameter of interest {model.poi!r} is fixed. Free it.")

    keywords = {"test_stat": "q" if test_stat == "q" else "qtilde", **options}
    if keywords.get("seed") is None and keywords["method"] != "asymptotic":
        # Scripts seed pyhf's toys with np.random.seed, and expect new toys from each call.
        keywords["seed"] = int(np.random.randint(2**31 - 1))  # noqa: NPY002
    with _progress(track_progress and keywords["method"] != "asymptotic") as progress:
        given = Options(progress=progress, **{name: v for name, v in keywords.items() if v is not None})
        with runner_for(given) as runner:
            analysis = Analysis(model, given, runner)
            analysis.require_testable()
            value = answer(analysis)
    _report(analysis)
    return value


def _report(analysis: Analysis) -> None:
    """pyhf's shapes have no room for failures and notes."""
    if analysis.failed_fits > analysis.tally.failed_fits:
        message = "A fit to the observed or the Asimov data did not converge."
        raise pyhf.exceptions.FailedMinimization(outcome(False, message))
    failures = [f"The fits of {analysis.failed_fits} toys did not converge."] * bool(analysis.failed_fits)
    for note in analysis.tally.notes + failures:
        warnings.warn(note, stacklevel=2)
