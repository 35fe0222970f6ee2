"""Drawn data against SciPy's distributions."""

import numpy as np
import pytest
from scipy import stats

from histinfer.engine.sampling import draw_data

MEANS = np.array([1e-3, 0.4, 3.0, 17.5, 93.0, 95.0, 2500.0, 5.5e4])


def test_tabled_counts_are_the_quantiles_of_their_random_numbers():
    counts = draw_data(np.random.default_rng(3), 2000, MEANS, np.full(len(MEANS), np.nan))
    uniform = np.random.default_rng(3).random(counts.shape)
    np.testing.assert_array_equal(counts, stats.poisson.ppf(uniform, MEANS))


@pytest.mark.parametrize("mean", [30.0, 6e4, 1e9])
def test_counts_and_normal_data_follow_their_distributions_independently(mean):
    means, sigmas = np.array([mean, -0.5, 0.0, mean]), np.array([np.nan, 0.2, np.nan, np.nan])
    data = draw_data(np.random.default_rng(4), 20_000, means, sigmas)
    edges = stats.poisson.ppf(np.linspace(0.1, 0.9, 9), mean)
    expected = len(data) * np.diff(stats.poisson.cdf(edges, mean), prepend=0, append=1)
    assert stats.chisquare(np.bincount(np.searchsorted(edges, data[:, 0])), expected).pvalue > 1e-3
    assert stats.kstest(data[:, 1], stats.norm(-0.5, 0.2).cdf).pvalue > 1e-3
    assert not data[:, 2].any()
    assert np.abs(np.corrcoef(data[:, [0, 1, 3]].T) - np.eye(3)).max() < 4 / np.sqrt(len(data))
