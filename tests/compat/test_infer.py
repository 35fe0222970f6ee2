"""`hypotest`, `upper_limit` and the calculators, against pyhf's and against histinfer's verbs."""

import itertools
from dataclasses import astuple

import numpy as np
import pyhf
import pytest
from generated import custom_pair, modifier, pyhf_model, sample, workspace_of
from pyhf.infer.intervals.upper_limits import upper_limit
from scipy import stats

import histinfer
from histinfer import compat

FLAGS = ("return_tail_probs", "return_expected", "return_expected_set")
EVERYTHING = dict.fromkeys(FLAGS, True)


def counting(signal, background, count):
    samples = [sample("s", [signal], modifier("normfactor", "mu")), sample("b", [background])]
    return pyhf_model(workspace_of({"c": (samples, [count])}))[::-1]


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=3)), ids=str)
@pytest.mark.parametrize(("test_stat", "mu"), [("qtilde", 1.0), ("q0", 0.0)])
def test_every_layout(flags, test_stat, mu, assert_alike):
    arguments, options = (mu, *counting(8, 20, 24)), dict(zip(FLAGS, flags, strict=True), test_stat=test_stat)
    assert_alike(
        compat.hypotest(*arguments, **options), pyhf.infer.hypotest(*arguments, **options), rtol=1e-5
    )


@pytest.mark.parametrize(
    ("scale", "mu", "lowest", "options"),
    [
        (1, 1.0, 0, {}),
        (0.6, 2.0, 0, {}),  # μ̂ at its floor
        (2, 0.3, 0, {}),  # μ̂ above μ
        (0.8, 0.5, 0, {"calc_base_dist": "clipped_normal"}),
        (0.7, 1.0, -1, {"test_stat": "q"}),
        (2, 0.0, 0, {"test_stat": "q0"}),
    ],
    ids=str,
)
def test_the_asymptotic_calculator(pair, assert_alike, scale, mu, lowest, options):
    pdf, data = pair
    data = [n * scale for n in data[: pdf.config.nmaindata]] + pdf.config.auxdata
    init, bounds, fixed = (
        pdf.config.suggested_init(),
        pdf.config.suggested_bounds(),
        pdf.config.suggested_fixed(),
    )
    init[0], fixed[0], bounds[pdf.config.poi_index] = 0.4, True, (lowest, 50)
    arguments = mu, data, pdf, init, bounds, fixed
    (*ours, mine), (*theirs, reference) = (
        test(*arguments, **EVERYTHING, return_calculator=True, **options)
        for test in (compat.hypotest, pyhf.infer.hypotest)
    )
    assert_alike(ours, theirs, rtol=1e-4)
    assert_alike(mine.teststatistic(mu), reference.teststatistic(mu), atol=1e-5)
    assert_alike(astuple(mine.fitted_pars), astuple(reference.fitted_pars), atol=2e-4)
    bands = (calculator.expected_pvalues(*calculator.distributions(mu)) for calculator in (mine, reference))
    assert_alike(*bands, rtol=1e-4)
    x = np.array([-9, -0.2, 0, 1.5])
    for a, b in zip(mine.distributions(mu), reference.distributions(mu), strict=True):
        for method, value in (("pvalue", x), ("cdf", x), ("expected_value", 1.0), ("expected_value", -2)):
            np.testing.assert_allclose(
                getattr(a, method)(value), getattr(b, method)(value), rtol=1e-3, atol=1e-5
            )


def test_cls_is_a_number_where_both_tails_underflow():
    data, pdf = counting(10, 1e4, 0)
    cls, (clsb, clb) = compat.hypotest(1.0, data, pdf, return_tail_probs=True)
    assert clsb == clb == 0
    assert cls == pytest.approx(np.exp(-10), rel=0.01)


def test_arrays_for_lists(pair):
    pdf, data = pair
    suggested = pdf.config.suggested_init(), pdf.config.suggested_bounds(), pdf.config.suggested_fixed()
    assert compat.hypotest(1, np.array(data), pdf, *map(np.array, suggested)) == compat.hypotest(1, data, pdf)


@pytest.mark.parametrize(("test_stat", "mu", "count"), [("qtilde", 1.0, 3), ("q0", 0.0, 9)])
def test_toys_give_poisson_tails_and_fair_samples(test_stat, mu, count):
    data, pdf = counting(6, 3, count)
    options = {"calctype": "toybased", "ntoys": 20_000, "test_stat": test_stat, "seed": 3}
    value, tails, band, calculator = compat.hypotest(
        mu, data, pdf, return_tail_probs=True, return_expected_set=True, return_calculator=True, **options
    )
    if test_stat == "q0":
        expected = [stats.poisson.sf(count - 1, mean) for mean in (3, 9)]
        assert [value, *tails] == pytest.approx(expected, rel=0.05)
        assert band[2] == pytest.approx(stats.poisson.sf(9 - 1, 3), rel=0.05)
    else:
        expected = [stats.poisson.cdf(count, mean) for mean in (9, 3)]
        assert [value, *tails] == pytest.approx([expected[0] / expected[1], *expected], rel=0.05)
        assert band[2] == value  # the median count is the observed one
    observed = calculator.teststatistic(mu)
    statistic = pyhf.infer.utils.get_test_stat(test_stat)
    assert observed == pytest.approx(statistic(mu, data, pdf, [1.0], [(0, 10)], [False]), abs=1e-6)
    for distribution, tail in zip(calculator.distributions(mu), expected, strict=True):
        assert distribution.samples.shape == (20_000,)
        assert np.mean(distribution.samples > observed - 1e-3) == pytest.approx(tail, rel=0.1)


def test_numpys_seed_steers_the_toys(pair):
    pdf, data = pair
    calculator, runs = compat.ToyCalculator(data, pdf, ntoys=50), []
    for reseed in (True, False, True):
        if reseed:
            np.random.seed(1)  # noqa: NPY002
        runs.append(calculator.distributions(1.0)[0].samples.tolist())
    assert runs[0] == runs[2] != runs[1]


@pytest.mark.parametrize(
    ("statistic", "method"),
    [
        ("tev", "asymptotic"),
        ("lep", "asymptotic"),
        ("lep", "hybrid"),
        ("tev", "frequentist"),
        ("lhc", "auto"),
    ],
)
def test_other_statistics_and_methods_are_those_of_the_verbs(statistic, method):
    pdf = pyhf.simplemodels.uncorrelated_background([6.0], [4.0], [1.0])
    data, options = [6, *pdf.config.auxdata], {"statistic": statistic, "method": method, "seed": 2}
    cls, tails, _, band = compat.hypotest(1.0, data, pdf, **EVERYTHING, **options)
    result = histinfer.cls((pdf, data), **options)
    assert [cls, *tails, *band] == pytest.approx([result.CLs_obs, result.CLsb, result.CLb, *result.CLs_exp])
    p0 = compat.hypotest(0.0, data, pdf, test_stat="q0", **options)
    assert p0 == pytest.approx(histinfer.significance((pdf, data), **options).p0)


def test_a_limit_on_a_scan_is_pyhfs(assert_alike):
    arguments = *counting(8, 20, 24), np.linspace(0, 4, 9), 0.1
    ours, theirs = compat.upper_limit(*arguments, True), upper_limit(*arguments, True)
    assert_alike(ours, theirs, rtol=1e-5)


def test_a_limit_without_a_scan_is_pyhfs(assert_alike):
    data, pdf = counting(8, 20, 24)
    *ours, (points, results) = compat.upper_limit(data, pdf, return_results=True)
    assert_alike(tuple(ours), upper_limit(data, pdf), rtol=2e-4)
    assert_alike(results[1], pyhf.infer.hypotest(points[1], data, pdf, return_expected_set=True), rtol=1e-5)


@pytest.mark.parametrize("scan", [None, np.linspace(0, 5, 6), np.linspace(500, 600, 3)])
def test_a_limit_keeps_its_level_beyond_the_bound_and_the_scan(scan):
    data, pdf = counting(0.1, 20, 24)
    observed, band = compat.upper_limit(data, pdf, scan, level=0.1)
    bounds = {"par_bounds": [(0, 1000)], "return_expected_set": True}
    assert pyhf.infer.hypotest(float(observed), data, pdf, **bounds)[0] == pytest.approx(0.1, rel=1e-3)
    assert pyhf.infer.hypotest(float(band[3]), data, pdf, **bounds)[1][3] == pytest.approx(0.1, rel=1e-3)


def test_limits_in_an_ensemble():
    data, pdf = counting(1, 3, 0)  # with no events, CLs = exp(−s)
    assert compat.upper_limit(data, pdf, method="frequentist")[0] == pytest.approx(-np.log(0.05), rel=1e-3)
    by_toys = compat.upper_limit(data, pdf, np.arange(2, 14, 0.5), calctype="toybased", ntoys=20_000, seed=1)
    assert by_toys[0] == pytest.approx(-np.log(0.05), rel=0.03)


def test_custom_modifiers():
    pdf, data = custom_pair()[0]
    assert compat.hypotest(1.5, data, pdf) == pytest.approx(pyhf.infer.hypotest(1.5, data, pdf), rel=1e-3)


def test_refusals():
    data, pdf = counting(8, 20, 24)
    for error, options in [
        (pyhf.exceptions.InvalidModel, {"fixed_params": [True]}),
        (pyhf.exceptions.InvalidTestStatistic, {"test_stat": "t"}),
        (TypeError, {"rule": "pcl"}),
        (histinfer.InputError, {"calctype": "toys"}),
        (histinfer.InputError, {"method": "bayes"}),
        (histinfer.InputError, {"statistic": "cms"}),
        (histinfer.InputError, {"init_pars": [1.0, 1.0]}),
    ]:
        with pytest.raises(error):
            compat.hypotest(1.0, data, pdf, **options)
        with pytest.raises(error):
            compat.upper_limit(data, pdf, **options)
    pdf.config.set_poi(None)
    with pytest.raises(pyhf.exceptions.UnspecifiedPOI):
        compat.hypotest(1.0, data, pdf)
