"""The test of one hypothesis: an observed value between two distributions, and the rules that read it."""

import math
from dataclasses import dataclass
from enum import StrEnum
from statistics import NormalDist

from histinfer.methods.distribution import Distribution, Estimate

POWER = -1  # the edge of the band that `pcl` raises a limit to


class Question(StrEnum):
    EXCLUSION = "exclusion"  # is the strength μ too large?
    DISCOVERY = "discovery"  # is background alone too little? μ is the signal to compare with
    INTERVAL = "interval"  # is μ too large or too small?


@dataclass(frozen=True)
class HypoTest:
    question: Question
    mu: float
    observed: float
    signal: Distribution  # under μ
    background: Distribution  # under 0

    def log_p(self, x: float, rule: str) -> Estimate:
        """ln CLs, ln CLs+b or ln p0 of an experiment that finds x."""
        if self.question is Question.DISCOVERY:
            return self.background.log_tail(x)
        tail = self.signal.log_tail(x)
        if rule != "cls" or self.question is Question.INTERVAL or tail.value == -math.inf:
            return tail
        background = self.background.log_tail(x)
        # What background alone cannot give at all is an excess, and CLb = 1 there.
        return tail if background.value == -math.inf else tail - background

    def observed_log_p(self, rule: str = "cls") -> Estimate:
        return self.log_p(self.observed, rule)

    def margin(self, rule: str, cl: float) -> Estimate:
        """Negative if the rule excludes this strength. `pcl` excludes only where the search has the power to."""
        log_ps = [self.observed_log_p(rule), *([self.expected_log_p(POWER, rule)] if rule == "pcl" else [])]
        return max(log_ps, key=lambda log_p: log_p.value) - math.log1p(-cl)

    def expected_log_p(self, sigmas: int, rule: str = "cls") -> Estimate:
        """The edge of the band over experiments of the other hypothesis. It rises with `sigmas`."""
        other = self.signal if self.question is Question.DISCOVERY else self.background
        p = NormalDist().cdf(sigmas)
        central, error = self.log_p(other.quantile(p), rule), other.quantile_error(p)
        if error == 0:
            return central
        # With the other hypothesis's tail one error lower, the quantile moves, and CLs divides by that lower tail.
        divides = rule == "cls" and self.question is Question.EXCLUSION
        ends = []
        for side in (-1, 1):
            x = other.quantile(min(max(p + side * error, 1e-9), 1))
            ends.append(self.log_p(x, rule).value + side * divides * other.log_tail(x).error)
        owner = next(iter(other.log_tail(self.observed).shares))
        return Estimate(central.value, central.shares | {owner: 0.5 * abs(ends[1] - ends[0])})
