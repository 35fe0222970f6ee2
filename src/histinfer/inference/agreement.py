"""Which answers of a comparison differ, and the likely reason."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations

from histinfer.display.answers import label, observed_z
from histinfer.display.formatting import number
from histinfer.display.table import Measured
from histinfer.methods import diagnosis
from histinfer.methods.analysis import Analysis
from histinfer.methods.hypotest import Question
from histinfer.methods.limits import resolution
from histinfer.results.compare import Difference
from histinfer.results.verbs import LimitResult, SignificanceResult

Answer = LimitResult | SignificanceResult

ERRORS = 3  # two answers differ if they lie more than this many of their combined errors apart
_SMALLEST = {"limit": 0.002, "significance": 0.01}  # a smaller shift would not show in a paper


def _value(result: Answer) -> Measured:
    if isinstance(result, LimitResult):
        return Measured(result.limit_obs, result.limit_error)
    return observed_z(result)


def _no_excess(result: Answer) -> bool:
    """q(0) = 0, to which the formula gives p0 = 0.5 and an ensemble p0 = 1."""
    return isinstance(result, SignificanceResult) and result.statistic == "lhc" and result.q_obs == 0


def _measurements(analysis: Analysis, limits: Sequence[LimitResult]) -> dict[str, Callable[[], str | None]]:
    poi, tested, best = analysis.model.poi, float(analysis.options.test_poi), analysis.profile.mu_hat
    mu = 2 * resolution(analysis) + max(best, 0)

    def q_tilde() -> str | None:
        limit = next(one for one in limits if one.method == "frequentist")
        near = min(limit.curve.poi_values if limit.curve else [mu], key=lambda x: abs(x - limit.limit_obs))
        return diagnosis.off_formula(analysis, Question.EXCLUSION, near or mu)

    return {
        "few events": lambda: diagnosis.few_events(analysis, mu),
        "q̃ off its formula": q_tilde,
        "q(0) off its formula": lambda: diagnosis.off_formula(analysis, Question.DISCOVERY, tested),
        "a parameter at a bound": lambda: diagnosis.at_bound(analysis, mu),
        "two minima": lambda: diagnosis.two_minima(analysis),
        "systematics": lambda: diagnosis.systematics(analysis, mu),
        "another question": lambda: (
            "a Bayesian limit bounds the posterior, and a frequentist one the rate of false exclusions. They "
            "coincide for CLs with a flat prior and one count or a Gaussian measurement, but not in general."
        ),
        "another signal": lambda: (
            f"lep and tev test the signal {poi} = {tested:g}, while lhc fits it and finds {best:.3g}."
            + (
                " Without an excess q(0) is 0, whereas lep and tev also measure a deficit."
                if best <= 0
                else ""
            )
        ),
        "another statistic": lambda: (
            f"lhc compares with the best fit, {poi} = {best:.3g}, and lep and tev with background alone, so "
            "they order the outcomes differently."
        ),
    }


def _suspects(one: Answer, other: Answer) -> list[str]:
    """What could part these two methods, the most likely first."""
    methods, limit = {one.method, other.method}, isinstance(one, LimitResult)
    suspects = []
    if "bayes" in methods:
        suspects.append("another question")
    elif not limit and (one.statistic == "lhc") != (other.statistic == "lhc"):
        suspects.append("another signal")
    if "asymptotic" in methods:
        suspects.append("few events")
        if "frequentist" in methods:
            suspects.append("q̃ off its formula" if limit else "q(0) off its formula")
        suspects += ["a parameter at a bound", "two minima"]
    if methods & {"hybrid", "bayes"}:
        suspects += ["systematics", "two minima", "a parameter at a bound"]
    if limit and "bayes" not in methods and (one.statistic == "lhc") != (other.statistic == "lhc"):
        suspects.append("another statistic")
    return list(dict.fromkeys(suspects))


def _differing(verb: str, results: Sequence[Answer]) -> Iterator[tuple[Answer, Answer, float, float | None]]:
    """Each pair that differs, with its shift, also in errors. The first reference is the frequentist."""
    for reference, one in combinations(sorted(results, key=lambda one: one.method != "frequentist"), 2):
        a, b = _value(one), _value(reference)
        if a.error is None or b.error is None or a.value == b.value:
            continue
        if _no_excess(one) and _no_excess(reference):
            continue
        gap, error = a.value - b.value, math.hypot(a.error, b.error)
        shift = gap if verb == "significance" else gap / b.value if b.value else math.inf
        if abs(gap) > ERRORS * error and abs(shift) > _SMALLEST[verb]:
            yield one, reference, shift, abs(gap) / error if error and math.isfinite(gap) else None


def differences(
    analysis: Analysis, limits: Sequence[LimitResult], significances: Sequence[SignificanceResult]
) -> tuple[tuple[Difference, ...], dict[str, str]]:
    """The pairs that differ, and what was measured for each reason that they give."""
    measurements = _measurements(analysis, limits)
    finding = cache(lambda name: measurements[name]())
    found = tuple(
        Difference(
            verb=verb,
            label=label(one),
            reference=label(reference),
            shift=shift if math.isfinite(shift) else None,
            sigmas=sigmas,
            reasons=tuple(name for name in _suspects(one, reference) if finding(name)),
        )
        for verb, results in (("limit", limits), ("significance", significances))
        for one, reference, shift, sigmas in _differing(verb, results)
    )
    ordered = tuple(sorted(found, key=lambda one: not one.reference.startswith("frequentist")))
    return ordered, {name: finding(name) or "" for one in ordered for name in one.reasons}


def verdict(verb: str, results: Sequence[Answer], found: Sequence[Difference]) -> str:
    values = sorted(_value(one).value for one in results)
    if len(values) < 2:
        return f"{'Only one' if values else 'No'} {verb} could be computed."
    pairs, differing = math.comb(len(values), 2), sum(one.verb == verb for one in found)
    span = f"The {len(values)} {verb}s lie between {number(values[0], 3)} and {number(values[-1], 3)}"
    if verb == "significance" and values[-1] <= 0:
        span = f"None of the {len(values)} {verb}s shows an excess"
    if not differing:
        return f"{span}, and they agree within their errors."
    return (
        f"{span}; {differing} of {pairs} pairs {'differ' if differing > 1 else 'differs'} beyond the errors."
    )
