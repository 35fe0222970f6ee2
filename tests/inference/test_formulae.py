"""The asymptotic formulae against pyhf and closed forms, and the defaults that keep bounds out of results."""

import math

import numpy as np
import pyhf
import pytest
from counting import counting, histosys, modifier, normsys, on_off, sample, shapesys, signal, workspace
from scipy.optimize import brentq, minimize_scalar
from scipy.special import log_ndtr, xlogy
from scipy.stats import norm

import histinfer

TWO_BINS = counting([53, 44], [48.0, 51.0], shapesys([4, 6]), normsys(1.1, 0.93), s=[10, 13])


def deviance(n, mean):
    return 2 * np.sum(xlogy(n, np.divide(n, mean)) - np.subtract(n, mean))


def log_cls(n, b, s, sigmas=None):
    """arXiv:1007.1727 for one bin with a known background."""
    q_asimov = deviance(b, b + s)
    q = deviance(n, b + s) - deviance(n, np.clip(n, b, b + s))
    root = math.sqrt(q) if q <= q_asimov else (q + q_asimov) / (2 * math.sqrt(q_asimov))
    root = root if sigmas is None else math.sqrt(q_asimov) - sigmas
    return log_ndtr(-root) - log_ndtr(math.sqrt(q_asimov) - root)


def formula_limit(n, b, cl=0.95, sigmas=None):
    return brentq(lambda s: log_cls(n, b, s, sigmas) - math.log(1 - cl), 1e-3, 1e5)


def asymptotic(verb, model, **options):
    return getattr(histinfer, verb)(model, method="asymptotic", **options)


@pytest.mark.parametrize("test_stat", ["qtilde", "q"])
def test_cls_equals_pyhfs(test_stat):
    spec = pyhf.Workspace(counting([40, 44], [48.0, 51.0], shapesys([4, 6]), s=[10, 13], settings=[
        {"name": "mu", "bounds": [[-2 if test_stat == "q" else 0, 10]]}
    ]))  # fmt: skip
    model = spec.model()
    observed, band = pyhf.infer.hypotest(
        0.7, spec.data(model), model, test_stat=test_stat, return_expected_set=True
    )
    result = asymptotic("cls", spec, test_poi=0.7, test_stat=test_stat)
    assert [result.CLs_obs, *result.CLs_exp] == pytest.approx(np.array([observed, *band]), rel=1e-3)


def test_significance_and_its_band_equal_pyhfs():
    spec = pyhf.Workspace(on_off(30, 40, 2, s=12))
    model = spec.model()
    p0, band = pyhf.infer.hypotest(0, spec.data(model), model, test_stat="q0", return_expected_set=True)
    result = asymptotic("significance", spec)
    assert [result.Z, *result.Z_exp] == pytest.approx(norm.isf([p0, *band[::-1]]), abs=1e-3)


@pytest.mark.parametrize("cl", [0.68, 0.9, 0.95, 0.9999])
@pytest.mark.parametrize("s", [1e-4, 1, 3e4])
def test_a_limit_needs_no_range(s, cl):
    bounded = counting(14, 11, s=s, settings=[{"name": "mu", "bounds": [[0, 2]]}])
    result = asymptotic("limit", bounded, cl=cl)
    wanted = [formula_limit(14, 11, cl, sigmas) / s for sigmas in (None, -2, -1, 0, 1, 2)]
    assert [result.limit_obs, *result.limit_exp] == pytest.approx(wanted, rel=2e-5)


def test_a_limit_on_a_large_excess():
    assert asymptotic("limit", counting(1e6, 10)).limit_obs == pytest.approx(1e6 - 10 + 1645.8, abs=20)


@pytest.mark.parametrize(("n", "b", "s"), [(900, 4000, 2), (43, 45, 1e-3), (9, 3, 50)])
def test_cls_survives_underflow_and_faint_signals(n, b, s):
    assert math.log(asymptotic("cls", counting(n, b, s=s)).CLs_obs) == pytest.approx(
        log_cls(n, b, s), rel=1e-4
    )


@pytest.mark.parametrize("method", ["asymptotic", "frequentist", "hybrid"])
def test_at_strength_zero_nothing_is_excluded(method):
    result = histinfer.cls(TWO_BINS, method=method, test_poi=0)
    assert (result.CLs_obs, *result.CLs_exp) == pytest.approx([1] * 6)


def test_z_does_not_come_from_an_underflowing_p0_nor_stop_at_a_default_bound():
    result = asymptotic("significance", counting(2000, 100))
    assert (result.p0, result.Z) == (0, pytest.approx(math.sqrt(deviance(2000, 100))))


def test_huge_yields_keep_their_digits():
    b, relative = 3e8, 0.15
    result = asymptotic("significance", counting(1.3 * b, b, shapesys(relative * b), s=1e7))
    tau = relative**-2
    gamma = (1.3 * b + tau) / (b + tau)
    assert result.q_obs == pytest.approx(deviance([1.3 * b, tau], [gamma * b, gamma * tau]), rel=1e-6)


def test_q_tilde_floors_the_strength_at_zero_but_a_fit_keeps_the_stated_range():
    model = counting(4, 10, s=3, settings=[{"name": "mu", "bounds": [[-20, 20]]}])
    assert asymptotic("cls", model).q_obs == pytest.approx(deviance(4, 13) - deviance(4, 10))
    assert histinfer.fit(model).mle_parameters["mu"] == pytest.approx([-2], abs=1e-5)


@pytest.mark.parametrize("written_out", [False, True])
def test_a_default_bound_shapes_nothing(written_out):
    model = on_off(70, 100, 2, control=True)
    reference = asymptotic("significance", model).Z
    for channel in model["channels"]:
        channel["samples"][-1]["data"][0] /= 50  # the normalisation must now fit to about 50
    model["measurements"][0]["config"]["parameters"] = [{"name": "k", "bounds": [[0, 10]]}] * written_out
    assert pytest.approx(reference) == asymptotic("significance", model).Z
    model["measurements"][0]["config"]["parameters"] = [{"name": "k", "bounds": [[0, 30]]}]
    assert asymptotic("significance", model).q_obs == pytest.approx(deviance(70, 30))


def test_a_pull_may_pass_five():
    pulled = normsys(1.1, 1 / 1.1)
    model = workspace(
        {"SR": (20, [signal(5), sample("b", 10, pulled)]), "CR": (2e4, [sample("b", 1e4, pulled)])}
    )
    assert histinfer.fit(model).mle_parameters["norm"] == pytest.approx(
        [math.log(2) / math.log(1.1)], rel=0.01
    )


@pytest.mark.parametrize("last_count", [0, 1])
def test_a_fit_stops_where_a_rate_reaches_zero(last_count):
    n, b, slope = np.array([20, last_count]), np.array([40, 1]), np.array([8, 2])
    model = counting(n, b, histosys(b + slope, b - slope), s=[5, 0])
    lowest = [
        minimize_scalar(
            lambda a, s=s: deviance(n, b + slope * a + [s, 0]) + a**2,
            bounds=(-0.5, 1),
            options={"xatol": 1e-10},
        )
        for s in (5, 0)
    ]
    assert asymptotic("cls", model).q_obs == pytest.approx(lowest[0].fun - lowest[1].fun, abs=1e-5)
    assert histinfer.fit(model).mle_parameters["shape"] == pytest.approx([lowest[1].x], abs=1e-5)


def test_a_negative_sample_keeps_its_staterror():
    negative = sample("interference", -30, modifier("staterror", "mc", [6.0]))
    model = workspace({"SR": (95, [signal(20), sample("top", 120), negative])})
    same = counting(95, 90, histosys(96, 84), s=20)
    assert asymptotic("cls", model).CLs_obs == pytest.approx(asymptotic("cls", same).CLs_obs)


def test_what_has_no_uncertainty_is_constant_and_an_empty_bin_adds_nothing():
    settings = [
        {"name": "lumi", "auxdata": [1.0], "sigmas": [0.0], "inits": [1.0], "bounds": [[0.5, 1.5]]},
        {"name": "norm", "inits": [1.0], "fixed": True},
    ]
    modifiers = modifier("lumi", "lumi"), shapesys([0, 0]), normsys(1.2, 0.8)
    result = asymptotic("limit", counting([14, 0], [10, 0], *modifiers, s=[1, 0], settings=settings))
    assert result.limit_obs == pytest.approx(formula_limit(14, 12), rel=1e-4)


@pytest.mark.parametrize("method", ["asymptotic", "hybrid"])
def test_the_prefit_band_ignores_the_observation_and_moves_nothing_observed(method):
    models = [on_off(n, 10, 1) for n in (5, 22)]
    low, high = (histinfer.limit(model, method=method, expected="prefit") for model in models)
    blind = histinfer.limit(models[1], method=method, data="asimov")
    assert low.limit_exp == high.limit_exp == pytest.approx(blind.limit_exp, rel=1e-4)
    assert high.limit_obs == pytest.approx(histinfer.limit(models[1], method=method).limit_obs, rel=1e-4)


def test_the_profile_likelihood_interval_ends_at_the_chi_square_quantile():
    result = asymptotic("interval", counting(20, 6), cl=0.6827)
    assert [deviance(20, 6 + edge) for edge in (result.lower, result.upper)] == pytest.approx(
        [1, 1], abs=1e-3
    )


@pytest.mark.parametrize("statistic", ["lep", "tev"])
def test_the_gaussian_formulae_agree_with_their_ensemble_at_large_counts(statistic):
    model = counting(
        [2020, 1490, 830], [2000, 1500, 800], shapesys([30, 20, 25]), normsys(1.02, 0.98), s=[20, 50, 80]
    )
    toys = histinfer.cls(model, statistic=statistic, method="hybrid", precision=0.01, no_band=True)
    formula = asymptotic("cls", model, statistic=statistic)
    assert (formula.CLsb, formula.CLb) == pytest.approx((toys.CLsb, toys.CLb), rel=0.04)


def test_a_signal_whose_uncertainty_reaches_zero_has_no_limit():
    model = workspace({"SR": (10, [signal(1, histosys(1.7, 0.3)), sample("background", 10)])})
    with pytest.raises(histinfer.InputError, match="No value of 'mu' is excluded"):
        asymptotic("limit", model)


@pytest.mark.parametrize("modifiers", [[], [shapesys([1e-3, 0])], [histosys([10.001, 0], [9.999, 0])]])
def test_an_empty_bin_without_background_does_not_hold_the_strength_at_zero(modifiers):
    model = counting([20, 0], [10, 0], *modifiers, s=[4, 1])
    assert asymptotic("significance", model).q_obs == pytest.approx(2 * (20 * math.log(1.6) - 7.5), rel=1e-4)
    loaded = histinfer.load(model)
    assert histinfer.q_values(loaded, [loaded.data], 0) == pytest.approx(
        [2 * (20 * math.log(1.6) - 7.5)], abs=1e-3
    )


def test_a_fit_keeps_a_fixed_strength():
    assert histinfer.fit(TWO_BINS, fix=["mu=3"]).mle_parameters["mu"] == (3,)


@pytest.mark.parametrize("mu", [4, 7, 20])
def test_a_negative_signal_is_fitted_where_the_initial_values_give_a_negative_rate(mu):
    slopes = np.log([1.05, 1.1, 1.08, 1.03])
    model = counting(1, 5, *(normsys(math.exp(k), math.exp(-k), f"n{k}") for k in slopes), s=-1)
    width = np.linalg.norm(slopes)

    def lowest(mu):
        edge = math.log(max(mu, 1e-9) / 5) / width
        return minimize_scalar(
            lambda t: deviance(1, 5 * math.exp(width * t) - mu) + t**2, bounds=(max(edge, -9), 30)
        ).fun

    wanted = pytest.approx(lowest(mu) - lowest(0), abs=2e-3)
    assert asymptotic("cls", model, statistic="tev", test_poi=mu).q_obs == wanted
    assert histinfer.q_values(model, [[1, 0, 0, 0, 0]], mu, "tev")[0] == wanted
