"""A `Distribution` with the methods of pyhf's."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from histinfer.compat.arguments import tensor
from histinfer.inference.frequentist import probability
from histinfer.methods.distribution import Distribution, Gaussian, Weighted


class Adapter:
    def __init__(self, distribution: Distribution, cutoff: float = -math.inf) -> None:
        self.distribution, self.cutoff = distribution, cutoff

    def pvalue(self, value: Any) -> Any:
        """The probability of a statistic of at least `value`, which may be an array."""
        values = np.asarray(value, float)
        tails = [probability(self.distribution.log_tail(x)) for x in values.ravel().tolist()]
        return tensor(np.where(values >= self.cutoff, np.reshape(tails, values.shape), np.nan))

    def expected_value(self, nsigma: float) -> Any:
        """The value that lies `nsigma` above the median, in probability."""
        return tensor(max(self.distribution.quantile(NormalDist().cdf(-float(nsigma))), self.cutoff))


class AsymptoticDistribution(Adapter):
    def __init__(self, distribution: Gaussian, cutoff: float = -math.inf) -> None:
        super().__init__(distribution, cutoff)
        self.shift, self._mirrored = (
            distribution.mean,
            Adapter(Gaussian(-distribution.mean, distribution.width)),
        )

    def cdf(self, value: Any) -> Any:
        return self._mirrored.pvalue(-np.asarray(value, float))


class EmpiricalDistribution(Adapter):
    """`values` and `weights` are the toys as drawn, or the outcomes of an exact sum.

    `samples` are as many values of equal weight, for code that histograms them. They are the toys
    themselves where those have equal weights, and a systematic resample otherwise.
    """

    def __init__(self, distribution: Distribution, size: int | None) -> None:
        super().__init__(distribution)
        if isinstance(distribution, Weighted):
            self.values, self.weights = distribution.x, distribution.weight
        else:  # every experiment gives the same value
            self.values, self.weights = np.array([distribution.quantile(0.5)]), np.ones(1)
        size = size or max(len(self.values), 2000)
        # Resampled in rising order, every tail keeps its weight to within one sample.
        order = np.argsort(self.values) if np.ptp(self.weights) else np.arange(len(self.values))
        places = np.searchsorted(np.cumsum(self.weights[order]), (np.arange(size) + 0.5) / size)
        self.samples = tensor(self.values[order[np.minimum(places, len(self.values) - 1)]])
