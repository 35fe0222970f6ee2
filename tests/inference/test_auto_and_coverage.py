"""The default method is right at any number of events, and `coverage` shows why it matters."""

import math

import numpy as np
import pytest
from counting import counting, normsys, on_off, shapesys
from scipy.stats import poisson

import histinfer


@pytest.mark.parametrize("nuisance", ["none", "normsys", "shapesys"])
@pytest.mark.parametrize("shift", [-1.5, 0, 2])
@pytest.mark.parametrize("b", [0, 0.5, 3, 12, 40, 150, 1000])
def test_the_default_limit_is_within_five_percent_of_the_frequentist_one(b, shift, nuisance):
    modifiers = {"none": [], "normsys": [normsys(1.3, 0.75)], "shapesys": [shapesys(0.4 * b)]}[nuisance]
    model = histinfer.load(counting(max(round(b + shift * math.sqrt(b)), 0), b, *modifiers))
    default = histinfer.limit(model, no_band=True)
    reference = histinfer.limit(model, method="frequentist", no_band=True, seed=2, precision=0.005)
    assert default.limit_obs == pytest.approx(reference.limit_obs, rel=0.05)
    assert default.why


def test_the_default_takes_the_formulae_for_many_events_and_never_for_none():
    assert histinfer.limit(counting(5000, 5000, normsys(1.02, 0.98))).method == "asymptotic"
    for verb in (histinfer.limit, histinfer.cls, histinfer.interval, histinfer.significance):
        assert verb(counting(0, 400)).method == "frequentist"
        assert verb(counting(0, 1.2), statistic="tev").method == "hybrid"


def test_where_the_default_leaves_the_formulae_it_gives_their_value_too():
    default, formula = (
        histinfer.cls(counting(0, 1.2), test_poi=2.5, method=m) for m in ("auto", "asymptotic")
    )
    assert (default.asymptotic_CLs_obs, default.asymptotic_CLs_exp) == (formula.CLs_obs, formula.CLs_exp)


@pytest.mark.parametrize("method", ["asymptotic", "frequentist", "bayes"])
def test_coverage_is_the_poisson_sum_over_limits(method):
    b, strengths, counts = 1.5, [2.2, 3.0, 4.5], np.arange(30)
    limits = np.array(
        [histinfer.limit(counting(n, b), method=method, no_band=True).limit_obs for n in counts]
    )
    result = histinfer.coverage(counting(1, b), method=method, poi_values=strengths)
    assert result.coverage == pytest.approx(
        [poisson.pmf(counts, b + s) @ (limits >= s) for s in strengths], abs=1e-6
    )
    assert result.coverage_error == (0, 0, 0)


@pytest.mark.parametrize("interval", [False, True])
def test_cls_and_feldman_cousins_cover_where_the_formulae_do_not(interval):
    options = {"interval": interval, "cl": 0.9, "poi_values": np.arange(0.25, 8, 0.25)}
    assert min(histinfer.coverage(counting(0, 0.5), method="frequentist", **options).coverage) >= 0.9
    assert min(histinfer.coverage(counting(0, 0.5), method="asymptotic", **options).coverage) < 0.87


def test_sampled_coverage_agrees_with_the_sum():
    options = {"method": "asymptotic", "poi_values": [6]}
    exact, sampled = (histinfer.coverage(on_off(4, 6, 2), toys=toys, **options) for toys in (None, 4000))
    assert exact.coverage_error[0] == 0
    assert abs(sampled.coverage[0] - exact.coverage[0]) < 4 * sampled.coverage_error[0] < 0.02


def test_the_default_grid_ends_at_the_band():
    model = counting(3, 3)
    assert histinfer.coverage(model).poi_values[-1] == pytest.approx(
        histinfer.limit(model).limit_exp[4], rel=0.01
    )


def test_an_empty_bin_without_background_beside_a_full_one_rules_out_the_formulae():
    assert histinfer.limit(counting([0, 1e4], [0, 1e4], s=[1, 20]), no_band=True).limit_obs == pytest.approx(
        2.513, rel=2e-3
    )


def test_the_default_checks_the_median_too():
    default, exact = (
        histinfer.limit(counting(40, 15, s=3), method=method) for method in ("auto", "frequentist")
    )
    assert default.limit_exp[2] == pytest.approx(exact.limit_exp[2], rel=0.04)
