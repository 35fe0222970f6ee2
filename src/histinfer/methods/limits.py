"""Upper limits with their bands, and two-sided intervals, from any calculator."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import NormalDist

from histinfer.errors import InputError
from histinfer.methods.analysis import Analysis
from histinfer.methods.calculator import MANY_TESTS, calculator_for
from histinfer.methods.distribution import SIGMAS, Estimate
from histinfer.methods.edges import Edge, EdgeFinder
from histinfer.methods.hypotest import POWER, HypoTest, Question
from histinfer.methods.statistics import statistic_named

PRECISION = 0.01
OBSERVED = None  # in place of a number of σ


@dataclass(frozen=True)
class Limits:
    edges: dict[int | None, Estimate]  # by their number of σ, and OBSERVED
    tests: list[HypoTest]


def resolution(analysis: Analysis) -> float:
    """About σ(μ̂) near the limit: q = 4 on the Asimov data of background alone at μ = 2σ."""

    def make() -> float:
        sigma = analysis.scale
        for _ in range(6):
            change = 2 / math.sqrt(min(max(2 * analysis.asimov(0).at(2 * sigma).nll[0], 1e-4), 400))
            sigma *= change
            if abs(change - 1) < 0.25:
                break
        return min(sigma, 1e6 * analysis.scale)

    return analysis.remember("resolution", make)


def _precision(analysis: Analysis) -> float:
    """A set number of toys reaches about 1/√N, and the tested strengths must lie far enough apart for that."""
    options = analysis.options
    return max(PRECISION, 1.5 / math.sqrt(options.toys)) if options.toys else options.precision or PRECISION


def _guesses(analysis: Analysis, method: str, wanted: list[int | None]) -> dict[int | None, float]:
    """For an ensemble, the asymptotic limits. For those, the limits of a Gaussian μ̂."""
    sigma, normal = resolution(analysis), NormalDist()
    if method != "asymptotic":
        try:
            found = upper_limits(analysis.with_options(), "asymptotic", wanted).edges
            if all(edge.value < math.inf for edge in found.values()):
                return {key: max(found[key].value, 0.05 * sigma) for key in wanted}
        except InputError:  # the formulae exclude nothing, yet the ensemble may
            pass
    shifts = {key: analysis.profile.mu_hat / sigma if key is OBSERVED else key for key in wanted}
    tail = 1 - analysis.options.cl
    return {key: sigma * max(n - normal.inv_cdf(tail * normal.cdf(n)), 0.1) for key, n in shifts.items()}


def upper_limits(analysis: Analysis, method: str, wanted: list[int | None]) -> Limits:
    """The observed limit, and the edges of the band, by the analysis's rule and level."""
    options = analysis.options
    rule, precision = options.rule, _precision(analysis)
    keys = list(dict.fromkeys([*wanted, *[POWER] * (rule == "pcl")]))
    guesses = _guesses(analysis, method, keys)
    edges = [
        Edge(
            partial(HypoTest.observed_log_p, rule=rule)
            if key is None
            else partial(HypoTest.expected_log_p, sigmas=key, rule=rule),
            math.log1p(-options.cl),
            guesses[key],
            precision if key is OBSERVED or (rule == "pcl" and key == POWER) else 3 * precision,
            expected=key is not OBSERVED,
            unit=0 if rule == "cls" else 0.5 * resolution(analysis),  # a CLs+b limit can be 0
        )
        for key in keys
    ]
    band = rule == "cls" or keys != [OBSERVED]
    finder = EdgeFinder(
        calculator_for(analysis, Question.EXCLUSION, method, band=band, budget=MANY_TESTS),
        resolution(analysis),
    )
    found = dict(zip(keys, finder.find(edges), strict=True))
    if any(edge.value == math.inf for edge in found.values()):
        analysis.tally.note(
            f"The band is open: some experiments exclude no strength up to {finder.tests[-1].mu:.3g}."
        )
    if rule == "pcl":
        found = {key: max(edge, found[POWER], key=lambda limit: limit.value) for key, edge in found.items()}
    return Limits({key: found[key] for key in wanted}, finder.tests)


def limit_with_band(analysis: Analysis, method: str) -> tuple[Limits, Limits | None]:
    """The observed limit and the band. Both come from the same toys, unless the band is the one before the fit."""
    if analysis.options.no_band:
        return upper_limits(analysis, method, [OBSERVED]), None
    if (other := analysis.for_band()) is not analysis:
        return upper_limits(analysis, method, [OBSERVED]), upper_limits(other, method, [*SIGMAS])
    both = upper_limits(analysis, method, [OBSERVED, *SIGMAS])
    return both, both


def two_sided(analysis: Analysis, method: str) -> tuple[Estimate, Estimate, list[HypoTest]]:
    """The hull of the strengths that t̃ accepts."""
    options, sigma, best = analysis.options, resolution(analysis), analysis.profile.mu_hat
    if method == "asymptotic" or not statistic_named(options.statistic).profiles:
        half = sigma * NormalDist().inv_cdf((1 + options.cl) / 2)
        guesses = max(best - half, 0), best + half
    else:
        lower, upper, _ = two_sided(analysis, "asymptotic")
        guesses = lower.value, upper.value
    edges = [
        Edge(
            HypoTest.observed_log_p,
            math.log1p(-options.cl),
            guess,
            _precision(analysis),
            is_upper,
            guesses[1],
        )
        for guess, is_upper in zip(guesses, (False, True), strict=True)
    ]
    finder = EdgeFinder(calculator_for(analysis, Question.INTERVAL, method, budget=MANY_TESTS), sigma)
    finder.add([best])  # always accepted
    finder.find(edges)
    while not finder.calculator.smooth and _look_beyond(
        finder, edges, max(sigma, (guesses[1] - guesses[0]) / 4)
    ):
        pass
    return edges[0].result, edges[1].result, finder.tests


def _hiding_places(finder: EdgeFinder, edges: list[Edge], sigma: float) -> list[float]:
    """The middles of the rejected gaps in which ln p, at a slope of up to 8/σ, could reach the level before a jump."""
    lower, upper = (edge.result.value for edge in edges)
    margins = [(test.mu, edges[0].margin(test).value) for test in finder.tests]
    return [
        (a + b) / 2
        for (a, at_a), (b, at_b) in pairwise(margins)
        if (a > upper or b < lower) and -8 * (b - a) / sigma < max(at_a, at_b) < 0
    ]


def _look_beyond(finder: EdgeFinder, edges: list[Edge], sigma: float) -> bool:
    """Discrete outcomes make p jump, so strengths past the first rejection can be accepted. True if any were."""
    before = [edge.result.value for edge in edges]
    exact = not any(edge.result.shares for edge in edges)
    beyond = []
    for edge, side in zip(edges, (-1, 1), strict=True):
        step = sigma / 100 if exact else edge.spacing(edge.result.value)
        first = round(edge.result.value / step)
        beyond += [step * (first + side * k) for k in range(1, round(0.6 * sigma / step) + 1)]
    finder.add([mu for mu in beyond if mu >= 0])
    for _ in range(9 if exact else 0):
        finder.add(_hiding_places(finder, edges, sigma))
    after = finder.settle(edges)
    return any(
        abs(new.value - old) > 0.05 * sigma + 3 * new.error for new, old in zip(after, before, strict=True)
    )
