"""`hypotest` and `upper_limit`, with pyhf's arguments and pyhf's tuples."""

from typing import Any

import numpy as np

from histinfer.compat.arguments import analysed, checked, edits_of, question_of, strength, tensor
from histinfer.compat.calculators import AsymptoticCalculator, ToyCalculator, ensemble_test
from histinfer.errors import InputError
from histinfer.inference.frequentist import expected_band, probability, refuse_bayes
from histinfer.methods.analysis import Analysis
from histinfer.methods.auto import choose
from histinfer.methods.calculator import calculator_for
from histinfer.methods.distribution import SIGMAS
from histinfer.methods.hypotest import HypoTest, Question
from histinfer.methods.limits import OBSERVED, upper_limits

_METHODS = {"asymptotics": "asymptotic", "toybased": "frequentist"}
_EDGES = (OBSERVED, *SIGMAS)


def _with_method(calctype: str, kwargs: dict[str, Any]) -> dict[str, Any]:
    """`method` overrides `calctype`. Only pyhf's own "toybased" implies a number of toys."""
    if calctype not in _METHODS:
        raise InputError(f"calctype must be asymptotics or toybased, not {calctype!r}.")
    ntoys = 2000 if calctype == "toybased" and "precision" not in kwargs else None
    return {
        "method": _METHODS[calctype],
        "ntoys": ntoys,
        "track_progress": True,
        "test_stat": "qtilde",
    } | kwargs


def hypotest(
    poi_test: Any,
    data: Any,
    pdf: Any,
    init_pars: Any = None,
    par_bounds: Any = None,
    fixed_params: Any = None,
    calctype: str = "asymptotics",
    return_tail_probs: bool = False,
    return_expected: bool = False,
    return_expected_set: bool = False,
    return_calculator: bool = False,
    **kwargs: Any,
) -> Any:
    """As `pyhf.infer.hypotest`: CLs, or p0 for `test_stat="q0"`, and then what the flags ask for.

    It also takes `statistic`, `method`, `precision`, `control`, `seed`, `threads`, `store` and `client`.
    """
    options = _with_method(calctype, kwargs)
    test_stat, base = options.pop("test_stat"), options.pop("calc_base_dist", "normal")
    ntoys, progress = options.pop("ntoys"), options.pop("track_progress")
    edits, question = edits_of(init_pars, par_bounds, fixed_params), question_of(test_stat)
    if checked(options)["method"] == "auto":
        options["method"] = analysed(
            lambda analysis: choose(analysis, question).method,
            data,
            pdf,
            edits,
            test_stat,
            options | {"toys": ntoys},
        )
    calculator: AsymptoticCalculator | ToyCalculator
    if options["method"] == "asymptotic":
        calculator = AsymptoticCalculator(data, pdf, *edits, test_stat, base, **options)
    else:
        calculator = ToyCalculator(data, pdf, *edits, test_stat, ntoys, progress, **options)

    observed, both = calculator.teststatistic(poi_test), calculator.distributions(poi_test)
    tested, other, ratio = calculator.pvalues(observed, *both)
    discovery = question is Question.DISCOVERY
    band = calculator.expected_pvalues(*both)[0 if discovery else 2]
    extras = [
        (return_tail_probs, [other] if discovery else [tested, other]),
        (return_expected, band[2]),
        (return_expected_set, band),
        (return_calculator, calculator),
    ]
    values = (tested if discovery else ratio, *(value for wanted, value in extras if wanted))
    return values if len(values) > 1 else values[0]


def _cls_values(test: HypoTest) -> list[float]:
    return [probability(test.observed_log_p()), *expected_band(test, "cls")]


def _crossings(tests: list[HypoTest], level: float) -> dict[int | None, float]:
    """Where the straight lines between the tests last fall through `level`, for the limits that they bracket."""
    tests = sorted(tests, key=lambda test: test.mu)
    found = {}
    for edge, values in zip(_EDGES, np.transpose([_cls_values(test) for test in tests]), strict=False):
        allowed = np.flatnonzero(values >= level)
        if len(allowed) and (i := allowed[-1]) + 1 < len(tests):
            found[edge] = float(np.interp(level, values[[i + 1, i]], [tests[i + 1].mu, tests[i].mu]))
    return found


def upper_limit(
    data: Any,
    model: Any,
    scan: Any = None,
    level: float = 0.05,
    return_results: bool = False,
    **hypotest_kwargs: Any,
) -> tuple[Any, ...]:
    """As `pyhf.infer.intervals.upper_limits.upper_limit`: the observed limit and the five expected ones.

    A limit that `scan` does not bracket is searched for. The keywords are those of `hypotest`.
    """
    options = _with_method(hypotest_kwargs.pop("calctype", "asymptotics"), hypotest_kwargs)
    edits = edits_of(*(options.pop(name, None) for name in ("init_pars", "par_bounds", "fixed_params")))
    test_stat, ntoys, progress = (options.pop(name) for name in ("test_stat", "ntoys", "track_progress"))
    options.pop("calc_base_dist", None)  # clipping only changes a CLs that is above ½
    if question_of(test_stat) is not Question.EXCLUSION:
        raise InputError("An upper limit needs test_stat='qtilde' or 'q'.")
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.05, not {level!r}.")
    mus = [] if scan is None else [strength(Question.EXCLUSION, mu) for mu in scan]

    def answer(analysis: Analysis) -> tuple[dict[int | None, float], list[HypoTest]]:
        refuse_bayes(analysis, "compat.upper_limit", "histinfer.limit")
        method = choose(analysis, Question.EXCLUSION).method
        calculator = calculator_for(analysis, Question.EXCLUSION, method)
        calculator.tests(mus)  # all fits, and the first toys, at once
        tests = [ensemble_test(calculator, mu) for mu in mus]
        limits = _crossings(tests, level)
        if missing := [edge for edge in _EDGES if edge not in limits]:
            found = upper_limits(analysis, method, missing)
            limits |= {edge: estimate.value for edge, estimate in found.edges.items()}
            tests = tests or found.tests
        return limits, tests

    keywords = checked(options) | {"toys": ntoys, "cl": 1 - level}
    limits, tests = analysed(answer, data, model, edits, test_stat, keywords, progress)
    found = tensor(limits[OBSERVED]), [tensor(value) for value in sorted(limits[edge] for edge in SIGMAS)]
    if not return_results:
        return found
    results = [(tensor(cls), [tensor(value) for value in band]) for cls, *band in map(_cls_values, tests)]
    return *found, (scan if mus else [test.mu for test in tests], results)
