"""The strengths at which tests turn from accepted to excluded: limits, their bands, and the ends of intervals.

All edges share one set of tested strengths. An edge lies between the outermost accepted one and its
neighbour, where ln p is interpolated. Without sampling errors that bracket shrinks to nothing. With them
it stops at about eight times the wanted error, toys are added at its two ends, and the edge is read off
a line through the nearest strengths. They lie on a grid of powers of two, so that other seeds, levels and
precisions can use the same toys.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from histinfer.errors import InputError
from histinfer.methods.calculator import BAND_EFFORT, FULL_EFFORT, Calculator, Goal
from histinfer.methods.crossing import ROUGHEST_SLOPE, crossing
from histinfer.methods.distribution import Estimate
from histinfer.methods.hypotest import HypoTest, Question

_STEEP = 1.6  # a bracket over which ln p changes by more than this is too wide to interpolate
_REACH = 0.25  # of the strengths that help to place an edge, relative to it
_SLOPE_ERROR = 0.2  # relative


@dataclass
class Edge:
    """One crossing of `log_p` through `log_level`."""

    log_p: Callable[[HypoTest], Estimate]
    log_level: float
    guess: float
    precision: float
    upper: bool = True  # whether the accepted strengths lie below it
    unit: float = 0.0  # the precision is relative to the edge, or to this if that is larger
    expected: bool = False  # an edge of a band, which gets less effort and may be infinite
    result: Estimate = Estimate(math.nan)  # noqa: RUF009
    _leaps: int = 0
    _width: float = math.inf
    _exact: dict[float, Estimate] = field(default_factory=dict)  # the margins that no more toys will change

    def margin(self, test: HypoTest) -> Estimate:
        """Positive or 0 where the strength is accepted."""
        margin = self._exact.get(test.mu) or self.log_p(test) - self.log_level
        if not margin.shares:
            self._exact[test.mu] = margin
        return margin if margin.value > -50 else Estimate(-50)

    @property
    def slope_precision(self) -> float:
        return min(max(_SLOPE_ERROR, 3 * self.precision), ROUGHEST_SLOPE)

    def spacing(self, mu: float) -> float:
        return float(
            2.0
            ** round(
                math.log2(min(8 * self.precision, max(0.18, 3 * self.precision), 0.36) * max(mu, self.unit))
            )
        )

    def around(self, mu: float) -> list[float]:
        """The two points of the grid next to `mu`."""
        step = self.spacing(mu)
        return [step * math.floor(mu / step), step * (math.floor(mu / step) + 1)]


class EdgeFinder:
    def __init__(self, calculator: Calculator, scale: float) -> None:
        """`scale` is about σ(μ̂)."""
        self.calculator, self.scale = calculator, scale
        self.tests: list[HypoTest] = []
        self._goals: list[Goal] = []

    def add(self, mus: Sequence[float]) -> None:
        """Test these strengths too, and bring the others up to date."""
        if self.calculator.question is Question.EXCLUSION:  # 0 is never excluded, even if all above it is
            mus = [mu for mu in mus if mu > 0]
        self.tests = self.calculator.tests(sorted({*mus, *(test.mu for test in self.tests)}))

    def find(self, edges: Sequence[Edge]) -> list[Estimate]:
        if self.calculator.smooth:
            self.add(
                [edge.guess * factor for edge in edges for factor in ((0.93, 1.07) if edge.guess else (1,))]
            )
        else:
            self.add([mu for edge in edges for mu in edge.around(edge.guess)])
        return self.settle(edges)

    def settle(self, edges: Sequence[Edge]) -> list[Estimate]:
        while True:
            self._goals = []
            new = {mu for edge in edges for mu in self._step(edge)} - {test.mu for test in self.tests}
            if not (self.calculator.sharpen(self._goals) or new):
                return [edge.result for edge in edges]
            self.add(list(new))

    def _step(self, edge: Edge) -> list[float]:
        """Set the edge's result so far. Returns the strengths to test next, and notes the toys to add."""
        outward = self.tests if edge.upper else self.tests[::-1]
        outer = edge.margin(outward[-1])
        if outer.value >= 0:
            return self._leap(edge, outward[-1].mu, outer, up=edge.upper)
        for far, near in pairwise(reversed(outward)):
            inner = edge.margin(near)
            if inner.value >= 0:
                return self._narrow(edge, near.mu, inner, far.mu, outer)
            outer = inner
        return self._leap(edge, outward[0].mu, outer, up=not edge.upper)

    def _leap(self, edge: Edge, mu: float, margin: Estimate, up: bool) -> list[float]:
        """The edge lies beyond all tested strengths: go on in growing steps."""
        if up and mu > (30 if margin.shares and edge.expected else 1e3) * (self.scale + edge.guess):
            if edge.expected:
                edge.result = Estimate(math.inf)
                return []
            raise InputError(
                f"No value of {self.calculator.analysis.model.poi!r} is excluded, up to {mu:.3g}. A free parameter "
                "can mimic the signal, or its uncertainty reaches 0. Constrain that parameter, or hold it with --fix."
            )
        if not up and mu <= (0.02 if margin.shares else 1e-4) * self.scale and (edge.upper or mu == 0):
            edge.result = Estimate(0.0)
            return []
        edge._leaps += 1
        factor = 1.15 ** (2 ** min(edge._leaps - 1, 4))
        if up:
            return [edge.around(max(mu * factor, 0.01 * self.scale))[1]]
        return [edge.around(mu / factor)[0] or (mu / 4 if edge.upper else 0.0)]

    def _narrow(self, edge: Edge, near: float, inner: Estimate, far: float, outer: Estimate) -> list[float]:
        drop = inner - outer
        share = inner.value / drop.value
        mu, width = near + share * (far - near), abs(far - near)
        size = max(mu, edge.unit, 1e-4 * self.scale)
        margin = inner * (1 - share) + outer * share
        edge.result = Estimate(mu, (margin * (width / drop.value)).shares)
        low, high = sorted((near, far))
        if not (inner.shares or outer.shares):
            if width < (8e-3 if self.calculator.smooth and drop.value < 0.1 else 2e-5) * size:
                return []
            # The secant is good to about width²/μ on a smooth curve. Halving copes with a jump.
            reach = min(0.15 * width, max(0.2 * width**2 / size * max(1, drop.value), 4e-6 * size))
            slow, edge._width = bool(width > 0.4 * edge._width), width
            return [x for x in (mu - reach, mu + reach, *[(low + high) / 2] * slow) if low < x < high]
        if new := [x for x in edge.around(max(mu, 1e-3 * self.scale)) if low < x < high]:
            return new
        # Interpolating ln p errs by about drop²/40, which must stay well below its sampling error.
        slope, error = drop * (1 / width), edge.result.error
        if drop.value - 3 * drop.error > min(_STEEP, math.sqrt(10 * margin.error)):
            if width > 0.7 * edge.precision * size:
                return [(low + high) / 2]
            edge.result += Estimate(0, {"a jump, anywhere in the bracket": width / math.sqrt(12)})
        elif line := self._line(edge, mu, size):
            edge.result, slope = line
            error = edge.result.error
        # What the other strengths add to the fit, the two ends need not.
        wanted, own = edge.precision * size, margin.error / slope.value
        lacking = wanted**-2 - error**-2 + own**-2 if own else 0.0
        effort = 4 * BAND_EFFORT if edge.expected else FULL_EFFORT
        if lacking > 0:
            self._goals.append(Goal(margin, slope.value / math.sqrt(lacking), effort))
        self._goals.append(Goal(slope * width, edge.slope_precision * slope.value * width, BAND_EFFORT))
        return []

    def _line(self, edge: Edge, mu: float, size: float) -> tuple[Estimate, Estimate] | None:
        tested = sorted(self.tests, key=lambda test: abs(test.mu - mu))
        nearest = [(test.mu - mu, margin) for test in tested if (margin := edge.margin(test)).error > 0]
        outwards, trusting = 1 if edge.upper else -1, bool(self.calculator.analysis.options.toys)
        found = crossing(
            [(outwards * offset, margin) for offset, margin in nearest],
            _REACH * size,
            edge.precision * size,
            trusting,
        )
        if found is None:
            return None
        shift, slope = found
        return Estimate(max(mu + outwards * shift.value, 0), shift.shares), slope
