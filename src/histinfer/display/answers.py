"""The answer of each verb for one signal: its numbers by name, and a headline."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from histinfer.display.formatting import measured, number, percent, shown
from histinfer.display.table import Band, Cell, Measured
from histinfer.results.base import Result
from histinfer.results.fit import FitResult
from histinfer.results.scan import LookElsewhereResult
from histinfer.results.verbs import (
    BayesFactorResult,
    ClsResult,
    IntervalResult,
    LimitResult,
    SignificanceResult,
)

RULES = {"cls": "CLs", "clsb": "CLs+b", "pcl": "power-constrained CLs+b"}


def seen(result: Result) -> str:
    """What the numbers of a blind result must not be called."""
    return "Asimov" if result.blind else "observed"


def label(result: Result) -> str:
    return result.method if result.method == "bayes" else f"{result.method} {result.statistic}"


def level(result: LimitResult | IntervalResult) -> str:
    return f"{percent(result.cl)} {'credibility' if result.method == 'bayes' else 'CL'}"


def z_value(z: float | None, p_error: float = 0.0) -> Measured:
    """Z with the error that follows from that of its p-value. None stands for p = 1."""
    if z is None:
        return Measured(-math.inf)
    return Measured(z, p_error and p_error / max(NormalDist().pdf(z), math.ulp(0)))


def observed_z(result: SignificanceResult) -> Measured:
    """Beyond about 38σ, p0 and its error underflow, so the error of the toys is unknown."""
    z = z_value(result.Z, result.p0_error)
    return Measured(z.value, None) if result.toys and not result.p0 else z


def p_value(p: float, error: float = 0.0) -> Cell:
    return Measured(p, error) if p else "< 1e-300"  # it has underflowed


def band(edges: Sequence[float | None] | None, errors: Sequence[float] | None = None) -> Band | None:
    if edges is None:
        return None
    pairs = zip(edges, errors or [0.0] * len(edges), strict=True)
    return Band([Measured(-math.inf if edge is None else edge, error) for edge, error in pairs])


def expected_z(result: SignificanceResult) -> Band | None:
    if result.Z_exp is None:
        return None
    return band([*result.Z_exp[: len(result.Z_exp) - result.Z_exp_open], *[math.inf] * result.Z_exp_open])


def best_fit(result: FitResult) -> Measured | None:
    if not result.poi:
        return None
    return Measured(result.mle_parameters[result.poi][0], result.uncertainties[result.poi][0])


def answer(result: Result) -> tuple[str, dict[str, Cell]]:
    """What is measured, and the numbers. The first is the answer itself."""
    observed, poi = seen(result), result.poi
    match result:
        case LimitResult():
            return f"Upper limit on {poi} at {level(result)}", {
                observed: Measured(result.limit_obs, result.limit_error),
                "expected": band(result.limit_exp, result.limit_exp_error),
                "on background Asimov data": result.limit_asimov,
                "by the formulae": result.asymptotic_limit_obs,
            }
        case ClsResult():
            return f"Test of {poi} = {result.test_poi:g}", {
                f"{observed} CLs": Measured(result.CLs_obs, result.CLs_error),
                "expected": band(result.CLs_exp),
                "CLs+b": result.CLsb,
                "CLb": result.CLb,
                "q": math.inf if result.q_obs is None else result.q_obs,
                f"excluded at {percent(result.cl)} CL": "yes" if result.excluded else "no",
                "CLs by pyhf's formulae": result.asymptotic_CLs_obs,
                "expected by pyhf's formulae": band(result.asymptotic_CLs_exp),
            }
        case SignificanceResult():
            return f"Significance (expected for {poi} = {result.test_poi:g})", {
                f"{observed} Z": observed_z(result),
                "p0": p_value(result.p0, result.p0_error),
                "expected Z": expected_z(result),
                "Z by the formulae": result.asymptotic_Z,
            }
        case IntervalResult():
            return f"Interval for {poi} at {level(result)}", {
                "best fit": Measured(result.best_fit),
                "lower": Measured(result.lower, result.lower_error),
                "upper": Measured(result.upper, result.upper_error),
            }
        case BayesFactorResult():
            signal = "over its prior" if result.test_poi is None else f"= {result.test_poi:g}"
            return f"Bayes factor of {poi} {signal} against background", {
                "ln B10": Measured(result.ln_B10, result.ln_B10_error),
                "saddle-point form": result.ln_B10_saddle_point,
            }
        case LookElsewhereResult():
            return f"Look-elsewhere effect over {len(result.points)} points", {
                "global Z": z_value(result.global_Z, result.global_p0_error),
                "global p0": p_value(result.global_p0, result.global_p0_error),
                "best point": result.best_point,
                "local Z": z_value(result.local_Z, result.local_p0_error),
                "local p0": p_value(result.local_p0, result.local_p0_error),
                "trial factor": result.trial_factor,
                "form": result.form,
                "global p0 by the formulae": result.asymptotic_global_p0,
            }
        case FitResult():
            return "Best fit", {poi: best_fit(result), "twice NLL": result.twice_nll}
    raise TypeError(f"{type(result).__name__} has no single answer")


def headline(result: Result) -> str:
    if isinstance(result, LimitResult):
        return f"{result.poi} < {measured(result.limit_obs, result.limit_error)} at {level(result)}"
    if isinstance(result, IntervalResult):
        return f"{number(result.lower)} ≤ {result.poi} ≤ {number(result.upper)} at {level(result)}"
    name, cell = next(item for item in answer(result)[1].items() if item[1] is not None)
    where = f" at {result.poi} = {result.test_poi:g}" if isinstance(result, ClsResult) else ""
    return f"{name} = {shown(cell)}{where}"
