"""The errors of a band's p-values, and the place of a crossing, on samples whose truth is known."""

import numpy as np
import pytest
from scipy.stats import norm

from histinfer.methods.crossing import crossing
from histinfer.methods.distribution import Estimate, Weighted
from histinfer.methods.hypotest import HypoTest, Question


@pytest.mark.parametrize("rule", ["cls", "clsb"])
@pytest.mark.parametrize("sigmas", [-2, -1, 0, 1])
def test_the_error_of_an_expected_p_value_is_its_spread(rule, sigmas):
    """The signal has many toys, so the noise is that of the background's quantile."""
    rng = np.random.default_rng(4)

    def pile(values, name):
        return Weighted(values, np.zeros(len(values)), np.zeros(len(values), bool), 0, name)

    signal = pile(norm.ppf((np.arange(10**6) + 0.5) / 10**6), "signal")
    tests = [
        HypoTest(Question.EXCLUSION, 1, 0, signal, pile(rng.normal(1, 1, 4000), "b")) for _ in range(300)
    ]
    edges = [test.expected_log_p(sigmas, rule) for test in tests]
    values, errors = np.array([(edge.value, edge.error) for edge in edges]).T
    assert values.std() == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.15)
    truth = norm.logsf(1 - sigmas) - (rule == "cls") * norm.logcdf(sigmas)
    assert values.mean() == pytest.approx(truth, abs=0.3 * values.std())


def noisy(curve, offsets, error, rng):
    return [
        (x, Estimate(curve(x) + error * rng.normal(), {range(i, i + 1000): error}))
        for i, x in enumerate(offsets)
    ]


def test_a_crossing_has_an_honest_error_and_a_far_smaller_bias():
    def log_cls(x):  # the median of a normal μ̂ with σ = 1, whose limit is 1.96
        return np.log(2 * norm.sf(1.9 + x) / 0.05)

    rng, offsets = np.random.default_rng(1), [0.05, -0.1, 0.2, -0.25, 0.35, -0.4]
    found = [crossing(noisy(log_cls, offsets, 0.08, rng), 0.5, 0.018, False)[0] for _ in range(500)]
    values, errors = np.array([(estimate.value, estimate.error) for estimate in found]).T
    assert values.mean() == pytest.approx(0.06, abs=0.25 * errors.mean())
    assert values.std() == pytest.approx(errors.mean(), rel=0.15)


def test_strengths_beyond_a_jump_do_not_move_a_crossing():
    points = noisy(lambda x: -2 * x + (x > 0.15), [0.05, -0.1, 0.2, -0.25], 0.02, np.random.default_rng(2))
    found, slope = crossing(points, 0.5, 1e-6, False)
    assert found.value == pytest.approx(0, abs=0.03)
    assert slope.value == pytest.approx(2, abs=0.6)
