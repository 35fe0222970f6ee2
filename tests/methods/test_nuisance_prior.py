"""The Cousins–Highland prior against closed forms and plain importance sampling."""

import pickle
import tracemalloc
from typing import Any

import numpy as np
import pytest
from generated import modifier, sample, workspace_of
from scipy import integrate, stats

import histinfer
from histinfer.methods.analysis import Analysis
from histinfer.methods.nuisance.chains import Chains
from histinfer.methods.nuisance.density import Density
from histinfer.methods.nuisance.prior import control_channels, hybrid_prior
from histinfer.methods.nuisance.solved import Solved
from histinfer.methods.options import Options
from histinfer.toys.runner import Runner

MU, NORM, OTHER = (modifier("normfactor", name) for name in ("mu", "norm", "other"))


def analysis_of(channels: dict[str, Any], settings: Any = (), **options: Any) -> Analysis:
    model = histinfer.load(workspace_of(channels, settings))
    return Analysis(model, Options(**options), Runner(seed=1, threads=1))


def histosys(name: str, hi: float, lo: float) -> dict[str, Any]:
    return modifier("histosys", name, {"hi_data": [hi], "lo_data": [lo]})


def normsys(name: str, hi: float, lo: float) -> dict[str, Any]:
    return modifier("normsys", name, {"hi": hi, "lo": lo})


def counting(*modifiers: Any, b: float = 4.0) -> Analysis:
    return analysis_of({"SR": ([sample("s", [1], MU), sample("b", [b], *modifiers)], [3])})


def on_off(form: str, off: float, tau: float) -> Analysis:
    if form == "shapesys":
        return counting(modifier("shapesys", "g", [off**0.5 / tau]), b=off / tau)
    signal_region = ([sample("s", [1], MU), sample("b", [1], NORM)], [3])
    return analysis_of({"SR": signal_region, "CR": ([sample("b", [tau], NORM)], [off])})


def tail(analysis: Analysis, count: int) -> float:
    prior = hybrid_prior(analysis, 0)
    ((_, rates, log_weights),) = prior.quadrature(analysis.likelihood, ~prior.control)
    return float(np.exp(log_weights) @ stats.poisson.sf(count - 1, rates[:, 0]))


def drawn_rates(analysis: Analysis, size: int, mu: float = 0.0) -> np.ndarray:
    likelihood = analysis.likelihood
    return likelihood.rates(hybrid_prior(analysis, mu).draw(likelihood, np.random.default_rng(1), size))


@pytest.mark.parametrize(
    ("form", "off", "tau"),
    [
        ("control", 0, 2.0),
        ("control", 5, 0.01),
        ("control", 2327, 6.0),
        ("shapesys", 5, 0.01),
        ("shapesys", 4.5, 3.0),
    ],
)
def test_on_off_is_a_gamma_density(form: str, off: float, tau: float) -> None:
    analysis = on_off(form, off, tau)
    prior, gamma, counts = (
        hybrid_prior(analysis, 0),
        stats.gamma(off + 1, scale=1 / tau),
        stats.nbinom(off + 1, tau / (1 + tau)),
    )
    assert stats.kstest(drawn_rates(analysis, 4000)[:, -1], gamma.cdf).pvalue > 1e-3
    assert prior.mean_rates()[-1] == pytest.approx(gamma.mean(), rel=1e-5)
    assert prior.variance(1.0 * ~prior.control) == pytest.approx(gamma.var(), rel=1e-4)
    for count in counts.isf([0.5, 1e-3, 1e-12]).astype(int) + 1:
        assert tail(analysis, count) == pytest.approx(counts.sf(count - 1), rel=1e-4, abs=0)


def test_a_normal_prior_ends_where_the_rate_does() -> None:
    analysis, truth = counting(histosys("a", 8, 0)), stats.truncnorm(-1, np.inf, 4, 4)
    assert stats.kstest(drawn_rates(analysis, 4000)[:, 0], truth.cdf).pvalue > 1e-3
    for count in (1, 10, 50):
        expected = integrate.quad(lambda b: truth.pdf(b) * stats.poisson.sf(count - 1, b), 0, 60, epsabs=0)[0]  # noqa: B023
        assert tail(analysis, count) == pytest.approx(expected, rel=1e-4, abs=0)


def test_quadrature_follows_an_oblique_edge() -> None:
    both = counting(histosys("a", 7, 1), histosys("c", 8, 0))
    for count in (1, 10, 50):
        assert tail(both, count) == pytest.approx(
            tail(counting(histosys("a", 9, -1)), count), rel=1e-4, abs=0
        )


def test_quadrature_splits_into_groups_or_declines() -> None:
    separate = [sample("s", [1, 2], MU), sample("b", [4, 5], modifier("shapesys", "g", [1, 0]))]
    analysis = analysis_of({"SR": (separate, [3, 3])})
    first, second = hybrid_prior(analysis, 1).quadrature(analysis.likelihood, np.ones(2, bool))
    assert (first[0].tolist(), second[0].tolist(), second[1].tolist()) == ([0], [1], [[7.0]])
    three = counting(*(normsys(name, 1.1, 0.9) for name in "acd"))
    assert hybrid_prior(three, 1).quadrature(three.likelihood, np.ones(1, bool)) is None


def linked() -> Analysis:
    """A one-sided systematic and a free factor share the control channel, and the signal region can go negative."""
    control = [sample("b", [30], NORM, normsys("a", 1.3, 1.2), histosys("c", 33, 27))]
    signal_region = [
        sample("s", [1], MU),
        sample("b", [4], NORM, histosys("c", 1, 7), normsys("d", 1.4, 0.8)),
    ]
    return analysis_of({"CR": (control, [25]), "SR": (signal_region, [3])})


@pytest.mark.parametrize("sampler", [Solved.of, Chains.for_prior, Chains.tuned])
def test_samplers_agree_with_importance_sampling(sampler: Any) -> None:
    analysis, rng = linked(), np.random.default_rng(2)
    likelihood, norm = analysis.likelihood, analysis.model.names.index("norm")
    theta = likelihood.at(rng.standard_normal((200_000, len(likelihood.box.init))), 0)
    theta[:, norm] = 1
    control, signal_region = likelihood.rates(theta).T
    # With the control rate drawn from its gamma density, the flat prior on the factor leaves 1/yield.
    rates, weights = signal_region / control * rng.gamma(26, size=len(theta)), (signal_region >= 0) / control
    moving, fit = likelihood.nuisances, analysis.profile.theta(0)
    density = Density.of(likelihood, analysis.model.data, np.array([True, False]), moving, fit)
    drawn = likelihood.rates(sampler(likelihood, density).draw(likelihood, rng, 8000))[:, 1]
    for level in (0.5, 2, 4, 8):
        p = np.average(rates < level, weights=weights)
        assert np.mean(drawn < level) == pytest.approx(p, abs=4 * (p * (1 - p) / len(drawn)) ** 0.5)
    assert drawn.min() >= 0
    assert max(abs(np.corrcoef(drawn[lag:], drawn[:-lag])[0, 1]) for lag in (1, 8)) < 0.06


def shaped(bins: int, *on_shape: Any) -> dict[str, Any]:
    """A free shape in a control region, beside a background that one pull scales."""
    shape = sample("shape", [10] * bins, modifier("shapefactor", "free"), *on_shape)
    known = sample("known", [50] * bins, normsys("n", 1.02, 0.98))
    signal = sample("s", [3] * bins, modifier("normfactor", "mu"))
    return {"CR": ([shape, known], [60] * bins), "SR": ([signal, shape, known], [60] * bins)}


def test_a_shapefactor_in_many_control_bins_takes_little_memory() -> None:
    analysis = analysis_of(shaped(150))
    prior = hybrid_prior(analysis, 0)
    tracemalloc.start()
    prior.draw(analysis.likelihood, np.random.default_rng(0), 8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6  # a dense system for each proposal would take 370 MB


def test_flat_priors_that_drag_a_sample_to_nothing_are_refused() -> None:
    """The prior of the pull is e^(−α²/2) (1 − α/8)^−30, which has no peak short of α = 8."""
    fading = modifier("histosys", "h", {"hi_data": [8.75] * 30, "lo_data": [11.25] * 30})
    model = workspace_of(shaped(30, fading))
    for method in ("hybrid", "bayes"):
        with pytest.raises(histinfer.InputError, match=r"'free\[\d+\]' has no finite integral"):
            histinfer.limit(model, method=method, no_band=True)


def test_a_pickled_prior_draws_the_same() -> None:
    analysis = linked()
    prior, likelihood = hybrid_prior(analysis, 1), analysis.likelihood
    copy = pickle.loads(pickle.dumps(prior))
    first, second = (each.draw(likelihood, np.random.default_rng(3), 70) for each in (prior, copy))
    assert first.shape == (70, len(prior.centre))
    assert np.array_equal(first, second)
    assert np.array_equal(prior.response(np.ones(2)), copy.response(np.ones(2)))


def test_a_shift_is_undone_by_the_ratio_of_densities() -> None:
    analysis = on_off("control", 5, 2.0)
    prior, likelihood = hybrid_prior(analysis, 0), analysis.likelihood
    shift = prior.response(np.array([0, 1.5]))
    assert shift[analysis.model.names.index("norm")] == pytest.approx(1.5 / 2, rel=1e-4)  # Cov(ln ν, ν) = 1/τ
    theta = prior.draw(likelihood, np.random.default_rng(4), 40_000)
    moved = prior.shifted(theta, shift)
    weights = np.exp(prior.log_density(likelihood, moved) - prior.log_density(likelihood, theta))
    far = np.mean(weights * (likelihood.rates(moved)[:, 1] > 9))
    assert far == pytest.approx(stats.gamma.sf(9, 6, scale=0.5), rel=0.05)


def test_stated_bounds_cut_the_prior() -> None:
    channels = {"SR": ([sample("s", [1], MU), sample("b", [4], histosys("a", 5, 3))], [3])}
    analysis = analysis_of(channels, [{"name": "a", "bounds": [[-0.5, 1]]}])
    assert stats.kstest(drawn_rates(analysis, 4000)[:, 0], stats.truncnorm(-0.5, 1, 4).cdf).pvalue > 1e-3


def test_a_one_sided_systematic_has_a_mean_and_a_variance() -> None:
    analysis = counting(histosys("a", 5, 5))
    prior, drawn = hybrid_prior(analysis, 0), drawn_rates(analysis, 20_000)
    assert prior.mean_rates()[0] == pytest.approx(drawn.mean(), rel=0.05)
    assert prior.variance(np.ones(1)) ** 0.5 == pytest.approx(drawn.std(), rel=0.3)


def test_a_factor_that_no_control_channel_measures_stays_at_its_fit() -> None:
    analysis = analysis_of({"SR": ([sample("s", [1, 0], MU), sample("b", [4, 4], NORM)], [3, 9])})
    assert drawn_rates(analysis, 5) == pytest.approx(np.full((5, 2), 6.0))


def test_of_two_factors_on_one_sample_only_one_moves() -> None:
    signal_region = ([sample("s", [1], MU), sample("b", [1], NORM, OTHER)], [3])
    analysis = analysis_of({"SR": signal_region, "CR": ([sample("b", [2], NORM, OTHER)], [5])})
    assert tail(analysis, 8) == pytest.approx(stats.nbinom.sf(7, 6, 2 / 3), rel=1e-4)
    assert "stays at its fit" in analysis.tally.notes[0]


def test_two_factors_whose_sum_is_measured_both_move() -> None:
    signal_region = ([sample("s", [1], MU), sample("b", [1], NORM)], [3])
    analysis = analysis_of(
        {"SR": signal_region, "CR": ([sample("b", [1], NORM), sample("c", [1], OTHER)], [5])}
    )
    control, rate = drawn_rates(analysis, 3000).T
    assert stats.kstest(control, stats.gamma(7).cdf).pvalue > 1e-3
    assert stats.kstest(rate / control, "uniform").pvalue > 1e-3


def test_control_channels() -> None:
    channels = {
        "empty": ([sample("b", [50], NORM)], [50]),
        "faint": ([sample("s", [0.5], MU), sample("b", [50], NORM)], [50]),
        "faint_known": ([sample("s", [0.1], MU), sample("b", [50])], [50]),
        "strong": ([sample("s", [5], MU), sample("b", [5], NORM)], [5]),
    }
    assert control_channels(analysis_of(channels)) == ("empty", "faint")
    assert control_channels(analysis_of(channels, control=["faint_known"])) == ("faint_known",)
    with pytest.raises(histinfer.InputError, match="empty, faint, faint_known, strong"):
        control_channels(analysis_of(channels, control=["typo"]))
    with pytest.raises(histinfer.InputError, match="nothing is left"):
        control_channels(analysis_of(channels, control=list(channels)))


def test_chains_cross_between_the_sides_of_a_huge_normsys() -> None:
    """The second bin is explained only far out on either side of the pull."""
    channels = {
        "A": ([sample("b", [200], NORM, normsys("a", 1.2, 0.8))], [150]),
        "B": ([sample("s", [1], MU), sample("b", [0.5], normsys("a", 20, 12))], [30]),
    }
    analysis = analysis_of(channels, [{"name": "norm", "bounds": [[-5, 5]]}])
    likelihood, pull = analysis.likelihood, analysis.model.names.index("a")
    density = Density.of(
        likelihood, analysis.model.data, np.ones(2, bool), likelihood.nuisances, analysis.profile.theta(0)
    )
    drawn = Chains.tuned(likelihood, density).draw(likelihood, np.random.default_rng(5), 2000)
    theta = np.tile(likelihood.at(likelihood.box.init, 0), (4000, 1))
    alpha = theta[:, pull] = np.linspace(-3, 3, len(theta))
    first, second = likelihood.rates(theta).T
    weights = stats.norm.pdf(alpha) * stats.poisson.pmf(30, np.maximum(second, 0)) / first
    assert np.mean(drawn[:, pull] > 0) == pytest.approx(np.average(alpha > 0, weights=weights), abs=0.045)
    assert stats.kstest(likelihood.rates(drawn)[:, 0], stats.gamma(151).cdf).pvalue > 1e-3
