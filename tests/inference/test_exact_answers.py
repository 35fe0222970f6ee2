"""Few events, ties and far tails, against Poisson sums and published tables."""

import math

import numpy as np
import pytest
from counting import counting, histosys, normsys, on_off, sample, shapesys, signal, workspace
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import betainc
from scipy.stats import norm, poisson

import histinfer


def zech(n, b, cl=0.95):
    return brentq(lambda s: poisson.cdf(n, s + b) / poisson.cdf(n, b) - (1 - cl), 0, 1000)


def classical(n, b):
    return 0 if poisson.cdf(n, b) < 0.05 else brentq(lambda s: poisson.cdf(n, s + b) - 0.05, 0, 1000)


def band_counts(b):
    return poisson.ppf(norm.cdf([-2, -1, 0, 1, 2]), b)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    n=st.integers(0, 30),
    b=st.floats(0.05, 20),
    s=st.floats(0.01, 100),
    statistic=st.sampled_from(["lhc", "lep", "tev"]),
    method=st.sampled_from(["frequentist", "hybrid"]),
)
def test_with_a_known_background_every_method_gives_zechs_limit(n, b, s, statistic, method):
    result = histinfer.limit(counting(n, b, s=s), statistic=statistic, method=method)
    assert result.limit_obs * s == pytest.approx(zech(n, b), rel=1e-4)
    assert np.multiply(result.limit_exp, s) == pytest.approx([zech(k, b) for k in band_counts(b)], rel=1e-4)
    assert (result.limit_error, result.toys, result.failed_fits) == (0, 0, 0)


@pytest.mark.parametrize("n", [1, 4, 9])
def test_the_rules_differ_on_a_deficit(n):
    model, band = counting(n, 7.7), [classical(k, 7.7) for k in band_counts(7.7)]
    plain = histinfer.limit(model, method="frequentist", rule="clsb")
    assert [plain.limit_obs, *plain.limit_exp] == pytest.approx([classical(n, 7.7), *band], rel=1e-4)
    constrained = histinfer.limit(model, method="frequentist", rule="pcl", no_band=True)
    assert constrained.limit_obs == pytest.approx(max(classical(n, 7.7), band[1]), rel=1e-4)
    for rule, result in (("clsb", plain), ("pcl", constrained)):
        tests = [
            histinfer.cls(model, method="frequentist", rule=rule, test_poi=result.limit_obs * f)
            for f in (0.99, 1.01)
        ]
        assert [test.excluded for test in tests] == [False, result.limit_obs > 0]


def test_ties_count_whole_in_sums_and_in_toys():
    model = counting([2, 0], [1.2, 1.8], s=[0.8, 1.2])  # the same s/b: only the total count matters
    expected = poisson.cdf(2, 3 + 2 * 1.5) / poisson.cdf(2, 3)
    assert histinfer.cls(model, method="frequentist", test_poi=1.5).CLs_obs == pytest.approx(
        expected, rel=1e-6
    )
    toys = histinfer.cls(model, method="frequentist", test_poi=1.5, toys=20_000, seed=7)
    assert abs(toys.CLs_obs - expected) < 4 * toys.CLs_error < 0.1 * expected
    assert (toys.toys, toys.seed) == (40_000, 7)


@pytest.mark.parametrize("toys", [None, 5000])
def test_cls_where_clb_is_tiny(toys):
    result = histinfer.cls(counting(1, 20, s=2), method="frequentist", toys=toys)
    assert result.CLb == pytest.approx(21 * math.exp(-20), rel=0.2 if toys else 1e-6)
    assert abs(result.CLs_obs - 23 / 21 * math.exp(-2)) < 4 * result.CLs_error + 1e-7 < 0.04


@pytest.mark.parametrize(("n", "b"), [(6, 2.5), (30, 4), (60, 2)])
def test_p0_holds_the_observed_count_at_any_depth(n, b):
    result = histinfer.significance(counting(n, b), method="frequentist", test_poi=8)
    assert result.p0 == pytest.approx(poisson.sf(n - 1, b), rel=1e-6)
    assert result.Z_exp[2] == pytest.approx(norm.isf(poisson.sf(poisson.median(b + 8) - 1, b)), rel=1e-6)


def test_a_deficit_has_p0_of_one_and_no_z():
    values = histinfer.significance(counting(2, 5), method="frequentist").to_dict()
    assert (values["p0"], values["Z"], values["q_obs"]) == (1, None, 0)


def test_without_background_the_limit_is_the_textbook_one_and_a_significance_is_refused():
    assert histinfer.limit(counting(2, 0)).limit_obs == pytest.approx(classical(2, 0), rel=1e-4)
    with pytest.raises(histinfer.InputError, match="no background"):
        histinfer.significance(counting(2, 0))


def test_no_events_tie_whatever_the_auxiliary_data():
    model = counting(0, 2.0, normsys(1.2, 0.8))
    result = histinfer.limit(model, method="frequentist", no_band=True)
    assert abs(result.limit_obs - math.log(20)) < 4 * result.limit_error < 0.13
    assert histinfer.cls(counting(0, 2.0, shapesys(0.7)), test_poi=2.5).CLs_obs == pytest.approx(
        math.exp(-2.5), rel=1e-3
    )


@pytest.mark.parametrize("control", [False, True])
@pytest.mark.parametrize(("n_on", "n_off", "tau"), [(6, 18, 14.44), (200, 10, 0.1), (498, 493, 1.5)])
def test_the_hybrid_p0_of_the_on_off_problem_is_the_binomial_one(n_on, n_off, tau, control):
    result = histinfer.significance(on_off(n_on, n_off, tau, control=control), method="hybrid", no_band=True)
    assert result.p0 == pytest.approx(
        betainc(n_on, n_off + 1, 1 / (1 + tau)), rel=1e-3, abs=4 * result.p0_error
    )
    assert result.control_channels == (("CR",) if control else ())


def test_frequentist_toys_are_drawn_at_the_fitted_background():
    tau, mu = 2.0, 6.0
    n, m = np.meshgrid(np.arange(70.0), np.arange(70.0))

    def fitted(n, m, s):
        linear = n + m - (1 + tau) * s
        return (linear + np.sqrt(linear**2 + 4 * (1 + tau) * m * s)) / (2 * (1 + tau))

    def log_l(n, m, s):
        return poisson.logpmf(n, s + fitted(n, m, s)) + poisson.logpmf(m, tau * fitted(n, m, s))

    def q(n, m):
        return 2 * (log_l(n, m, np.clip(n - m / tau, 0, mu)) - log_l(n, m, mu))

    tail = q(n, m) >= q(5, 11) - 1e-9
    signal_tail, background_tail = (
        (poisson.pmf(n, s + fitted(5, 11, s)) * poisson.pmf(m, tau * fitted(5, 11, s)))[tail].sum()
        for s in (mu, 0)
    )
    model = on_off(5, 11, tau, control=True)
    for channel in model["channels"]:  # initial values far from the fit
        channel["samples"][-1]["data"][0] /= 7
    result = histinfer.cls(model, method="frequentist", test_poi=mu)
    assert (result.CLsb, result.CLb) == pytest.approx((signal_tail, background_tail), rel=1e-5)


def test_cousins_and_highlands_limit_with_an_uncertain_signal():
    model = workspace({"SR": (0, [signal(1, histosys(1.25, 0.75)), sample("b", 0)])})

    def no_events(s):
        return quad(lambda a: norm.pdf(a) * math.exp(-s * (1 + a / 4)), -4, 9)[0] / norm.cdf(4)

    result = histinfer.limit(model, method="hybrid", cl=0.9)
    assert result.limit_obs == pytest.approx(brentq(lambda s: no_events(s) - 0.1, 1, 5), rel=1e-3)


# Feldman and Cousins, Phys. Rev. D 57 (1998) 3873, tables IV and VI.
@pytest.mark.parametrize(
    ("n", "b", "cl", "edges"),
    [
        (0, 0, 0.9, (0, 2.44)),
        (4, 0, 0.9, (1.47, 8.60)),
        (6, 3, 0.9, (0.15, 8.47)),
        (10, 3, 0.95, (2.25, 14.82)),
    ],
)
def test_feldman_cousins_tables(n, b, cl, edges):
    result = histinfer.interval(counting(n, b), method="frequentist", cl=cl)
    assert (result.lower, result.upper) == pytest.approx(edges, abs=0.011)


@pytest.mark.parametrize(("n", "b"), [(0, 2.0), (0, 3.0), (1, 4.5), (0, 5.0), (0, 4.4), (1, 4.6), (1, 5.7)])
def test_a_feldman_cousins_interval_is_the_hull_of_the_accepted_strengths(n, b):
    k, s = np.arange(60), np.arange(0, 4, 0.001)[:, None]
    ratio = poisson.logpmf(k, s + b) - poisson.logpmf(k, np.maximum(k, b))
    p = (poisson.pmf(k, s + b) * (ratio <= ratio[:, [n]] + 1e-12)).sum(axis=1)
    result = histinfer.interval(counting(n, b), method="frequentist", cl=0.9)
    assert result.upper == pytest.approx(s[p >= 0.1].max(), abs=0.002)


def test_far_hybrid_tails_are_reached_where_a_rate_of_zero_ends_the_prior():
    model = counting([24, 1], [40, 1], histosys([46, 2.5], [34, -0.5]), s=[6, 0])
    exact, toys = (
        histinfer.cls(model, method="hybrid", statistic="lep", test_poi=8, toys=n) for n in (None, 20_000)
    )
    assert exact.CLs_error == 0
    assert abs(toys.CLs_obs - exact.CLs_obs) < 4 * toys.CLs_error < 0.5 * exact.CLs_obs < 1e-10


@pytest.mark.parametrize("statistic", ["lhc", "lep", "tev"])
@pytest.mark.parametrize("method", ["frequentist", "hybrid"])
def test_a_negative_signal_is_excluded_where_its_rate_ends(statistic, method):
    model = counting(9, 10, s=-2)
    wanted = brentq(lambda mu: poisson.sf(8, 10 - 2 * mu) / poisson.sf(8, 10) - 0.05, 0, 4.9)
    result = histinfer.limit(model, statistic=statistic, method=method)
    assert result.limit_obs == pytest.approx(wanted, rel=1e-4)
    assert result.limit_exp[4] < 5
    beyond = histinfer.cls(model, statistic=statistic, method=method, test_poi=6)
    assert (beyond.CLs_obs, *beyond.CLs_exp) == pytest.approx([0] * 6, abs=1e-12)


def test_a_signal_that_cancels_the_background_at_strength_one_is_usable():
    assert 0 < histinfer.limit(counting([4, 1], [5, 2], s=[3, -2])).limit_obs < 1


@pytest.mark.parametrize("toys", [None, 2000])
def test_expected_z_is_infinite_where_an_event_without_background_is_likely(toys):
    result = histinfer.significance(counting([9, 0], [8, 0], s=[14, 0.3]), toys=toys)
    assert [z is None for z in result.Z_exp] == [
        False,
        False,
        False,
        True,
        True,
    ]  # e^−0.3 = 74% see none there
    assert result.notes
    assert result.Z_exp_open == 2
    assert "∞" in str(result)
    assert "−∞" not in str(result)


def test_the_formulae_give_no_finite_expected_z_without_background():
    result = histinfer.significance(counting(0, 0), method="asymptotic")
    assert (result.Z_exp, result.Z_exp_open) == ((None,) * 5, 5)
