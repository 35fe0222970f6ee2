"""Bayesian limits, intervals and Bayes factors against closed forms, independent integrals and the papers."""

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from generated import modifier, sample, workspace_of
from scipy import integrate, optimize, stats

import histinfer
from histinfer.methods.analysis import Analysis, Tally
from histinfer.methods.bayes.band import _Band
from histinfer.methods.bayes.panels import POINTS
from histinfer.methods.bayes.sources import Sampled
from histinfer.methods.options import Options
from histinfer.toys.runner import Runner

MU = modifier("normfactor", "mu")
PUBLISHED = Path(__file__).parents[3] / "shared" / "data"


def counting(n: float, b: float, on_b: Any = (), on_s: Any = (), s: float = 1.0) -> dict[str, Any]:
    return workspace_of({"SR": ([sample("s", [s], MU, *on_s), sample("b", [b], *on_b)], [n])})


def normal(nominal: float, sigma: float, parts: int = 1, name: str = "a") -> list[dict[str, Any]]:
    """One normal uncertainty, split in quadrature. More than two parts call for chains."""
    step = sigma / parts**0.5
    data = {"hi_data": [nominal + step], "lo_data": [nominal - step]}
    return [modifier("histosys", f"{name}{i}", data) for i in range(parts)]


def limit(workspace: Any, **options: Any) -> Any:
    return histinfer.limit(workspace, **{"method": "bayes", "no_band": True, "threads": 1, **options})


def helene(n: float, b: float, cl: float = 0.95) -> float:
    return float(stats.gamma.isf((1 - cl) * stats.gamma.sf(b, n + 1), n + 1) - b)


def smeared(n: int, b: float, sigma: float, mu: float) -> float:
    """The marginal likelihood with a normal background, whose total rate may not be negative."""
    rate = np.linspace(0, b + mu + 10 * sigma, 4001)
    return float(integrate.simpson(stats.poisson.pmf(n, rate) * stats.norm.pdf(rate, b + mu, sigma), x=rate))


def smeared_limit(n: int, b: float, sigma: float) -> float:
    rate = np.linspace(0, n + 15 * n**0.5 + 40, 4001)

    def above(mu: float) -> float:
        return float(
            integrate.simpson(stats.poisson.pmf(n, rate) * stats.norm.cdf(rate, b + mu, sigma), x=rate)
        )

    return float(optimize.brentq(lambda mu: above(mu) - 0.05 * above(0), 0, rate[-1]))


@pytest.mark.parametrize(
    ("n", "b"), [(0, 3), (3, 3), (4, 0), (2, 80), (900, 100), (1e8 + 1e4, 1e8), (1e6, 10), (2.5, 0.01)]
)
def test_the_limit_of_a_known_background_is_helenes(n: float, b: float) -> None:
    result = limit(counting(n, b))
    assert result.limit_obs == pytest.approx(helene(n, b), rel=2e-4)
    assert (result.limit_error, result.toys, result.method, result.statistic) == (0, 0, "bayes", None)


@pytest.mark.parametrize("n", [0, 2, 7])
def test_the_flat_prior_limit_equals_cls(n: int) -> None:
    """Helene 1983 and Zech 1989. It holds with an uncertain background too, in the hybrid ensemble."""
    workspace = counting(n, 3, [modifier("shapesys", "g", [1.5])])
    cls = histinfer.limit(workspace, method="hybrid", statistic="lep", no_band=True)
    assert limit(workspace).limit_obs == pytest.approx(cls.limit_obs, rel=1e-3)


def many_events() -> dict[str, Any]:
    background = np.array([4000.0, 3000, 2000, 1000])
    samples = [
        sample("s", [30, 90, 120, 40], MU),
        sample("b", background, modifier("shapesys", "g", 0.01 * background)),
    ]
    return workspace_of({"SR": (samples, background)})


def test_on_asimov_data_the_limit_is_the_profile_likelihood_one_at_97_5_percent() -> None:
    """Gross and Vitells, eq. 1.25."""
    profiled = histinfer.limit(
        many_events(), data="asimov", method="asymptotic", rule="clsb", cl=0.975, no_band=True
    )
    assert limit(many_events(), data="asimov").limit_obs == pytest.approx(profiled.limit_obs, rel=0.01)


def test_the_bayes_factor_follows_the_significance() -> None:
    """Gross and Vitells, eq. 1.16 for the flat prior, and eq. 1.12 at one strength."""
    model = histinfer.load(many_events(), data="asimov:1")
    z = histinfer.significance(model, method="asymptotic").Z
    flat, point = histinfer.bayes_factor(model, prior="flat"), histinfer.bayes_factor(model)
    assert flat.ln_B10 == pytest.approx(z**2 / 2 + math.log(math.sqrt(2 * math.pi) / z), abs=0.02)
    assert flat.ln_B10 == pytest.approx(flat.ln_B10_saddle_point, abs=0.02)
    assert "unit" in flat.notes[0]
    assert point.ln_B10 == pytest.approx(z**2 / 2, abs=0.02)
    assert point.ln_B10_saddle_point == pytest.approx(z**2 / 2, abs=1e-6)


@pytest.mark.parametrize("parts", [1, 2, 6])
@pytest.mark.parametrize(("n", "b", "sigma"), [(0, 2, 2), (12, 8, 3), (1000, 1000, 200)])
def test_a_normal_background(n: int, b: float, sigma: float, parts: int) -> None:
    model = histinfer.load(counting(n, b, normal(b, sigma, parts)))
    result, factor = limit(model), histinfer.bayes_factor(model, test_poi=2 * sigma)
    truth = smeared_limit(n, b, sigma)
    assert result.limit_obs == pytest.approx(truth, abs=3e-4 * truth + 4 * result.limit_error)
    assert result.limit_error <= 0.01 * result.limit_obs
    assert (result.toys > 0) == (parts > 2)
    ratio = math.log(smeared(n, b, sigma, 2 * sigma) / smeared(n, b, sigma, 0))
    assert factor.ln_B10 == pytest.approx(ratio, abs=3e-4 + 4 * factor.ln_B10_error)
    assert factor.ln_B10_error <= 0.05


def test_sampling_errors_match_the_spread_over_seeds() -> None:
    model, truth = histinfer.load(counting(3, 4, normal(4, 2, 4))), smeared_limit(3, 4, 2)
    results = [limit(model, seed=seed) for seed in range(30)]
    pulls = np.array([(result.limit_obs - truth) / result.limit_error for result in results])
    assert abs(pulls.mean()) < 0.6
    assert 0.65 < pulls.std() < 1.45


def test_a_bayes_factor_far_into_the_tail() -> None:
    model = histinfer.load(counting(120, 20, normal(20, 4, 5)))
    truth = integrate.quad(lambda mu: smeared(120, 20, 4, mu), 0, 200, epsabs=0)[0] / 200
    result = histinfer.bayes_factor(model, prior="flat:200")
    assert result.ln_B10 == pytest.approx(
        math.log(truth / smeared(120, 20, 4, 0)), abs=4 * result.ln_B10_error
    )
    assert result.ln_B10_error <= 0.05


@pytest.mark.parametrize(
    ("prior", "truth"),
    [
        ("sqrt", stats.gamma.ppf(0.95, 2.5)),
        ("flat:4", stats.gamma.ppf(0.95 * stats.gamma.cdf(4, 3), 3)),
        (lambda mu: math.exp(-mu), stats.gamma.ppf(0.95, 3, scale=0.5)),
        (lambda mu: mu < 4.1, stats.gamma.ppf(0.95 * stats.gamma.cdf(4.1, 3), 3)),
        (lambda mu: mu > 50, stats.gamma.isf(0.05 * stats.gamma.sf(50, 3), 3)),
    ],
)
def test_priors(prior: Any, truth: float) -> None:
    assert limit(counting(2, 0), prior=prior).limit_obs == pytest.approx(truth, rel=2e-4)


def test_a_prior_that_is_infinite_at_zero() -> None:
    assert limit(counting(0, 3), prior="sqrt").limit_obs == pytest.approx(
        stats.gamma.ppf(0.95, 0.5), rel=2e-4
    )


@pytest.mark.parametrize("prior", ["jeffreys", "flat:-1", "flat:x", lambda mu: mu - 1, lambda mu: 0])
def test_unusable_priors_are_refused(prior: Any) -> None:
    with pytest.raises(histinfer.InputError, match="prior"):
        limit(counting(2, 1), prior=prior)


@pytest.mark.parametrize("parts", [1, 4])
def test_an_improper_posterior_is_refused(parts: int) -> None:
    workspace = counting(0, 0, on_s=normal(1, 0.4, parts))
    with pytest.raises(histinfer.InputError, match=r"improper.*--prior flat:MAX"):
        limit(workspace)
    mus, signal = np.linspace(0, 50, 2001), np.linspace(0, 4, 4001)
    marginal = integrate.simpson(np.exp(-np.outer(mus, signal)) * stats.norm.pdf(signal, 1, 0.4), x=signal)
    total = integrate.cumulative_trapezoid(marginal, mus, initial=0)
    result = limit(workspace, prior="flat:50")
    assert result.limit_obs == pytest.approx(
        np.interp(0.95 * total[-1], total, mus), abs=0.003 + 4 * result.limit_error
    )


def test_a_free_factor_on_the_signal_is_refused() -> None:
    with pytest.raises(histinfer.InputError, match="--fix efficiency"):
        limit(counting(2, 1, on_s=[modifier("normfactor", "efficiency")]))


def test_events_without_background_have_no_bayes_factor() -> None:
    with pytest.raises(histinfer.InputError, match="infinite"):
        histinfer.bayes_factor(counting(2, 0))


@pytest.mark.parametrize(("n", "cl"), [(1, 0.95), (3, 0.6827), (400, 0.9)])
def test_the_interval_is_the_shortest(n: int, cl: float) -> None:
    result, gamma = histinfer.interval(counting(n, 0), method="bayes", cl=cl), stats.gamma(n + 1)
    below = optimize.brentq(lambda p: np.diff(gamma.pdf(gamma.ppf([p, p + cl])))[0], 1e-12, 1 - cl - 1e-12)
    assert [result.lower, result.upper] == pytest.approx(
        gamma.ppf([below, below + cl]), abs=2e-4 * result.upper
    )
    assert result.best_fit == pytest.approx(n, rel=1e-3)
    assert result.posterior.density == pytest.approx(gamma.pdf(result.posterior.poi_values), abs=1e-4)
    assert result.posterior.saddle_point == pytest.approx(result.posterior.density, abs=1e-4)


def test_a_sampled_interval() -> None:
    exact, sampled = (histinfer.interval(counting(25, 8, normal(8, 3, k)), method="bayes") for k in (1, 5))
    assert sampled.lower == pytest.approx(exact.lower, abs=4 * sampled.lower_error)
    assert sampled.upper == pytest.approx(exact.upper, abs=4 * sampled.upper_error)
    assert max(sampled.lower_error, sampled.upper_error) <= 0.01 * sampled.upper


def test_an_interval_of_a_falling_posterior_starts_at_zero() -> None:
    result = histinfer.interval(counting(2, 3), method="bayes")
    assert (result.lower, result.best_fit) == (0, 0)
    assert result.upper == pytest.approx(helene(2, 3), rel=2e-4)


def test_the_band_of_a_counting_experiment_is_exact() -> None:
    result = limit(counting(1, 3), no_band=False)
    counts = stats.poisson.ppf(stats.norm.cdf([-2, -1, 0, 1, 2]), 3)
    assert result.limit_exp == pytest.approx([helene(n, 3) for n in counts], rel=2e-4)
    assert result.limit_exp_error == (0,) * 5
    assert result.limit_asimov == pytest.approx(helene(3, 3), rel=2e-4)


@pytest.mark.parametrize("parts", [1, 5])
def test_a_sampled_band(parts: int) -> None:
    result, rng = limit(counting(30, 30, normal(30, 4, parts)), no_band=False), np.random.default_rng(0)
    counts, measured = rng.poisson(30, 100_000), rng.normal(30, 4, 100_000)
    grid = np.linspace(10, 50, 7)
    limits = np.empty(len(counts))
    for n in np.unique(counts):
        curve = np.polynomial.Polynomial.fit(grid, np.log([smeared_limit(n, b, 4) for b in grid]), 4)
        limits[counts == n] = np.exp(curve(measured[counts == n]))
    truth, errors = np.quantile(limits, stats.norm.cdf([-2, -1, 0, 1, 2])), np.array(result.limit_exp_error)
    assert np.all(np.abs(result.limit_exp - truth) < 4 * errors)
    assert np.all(errors <= 0.03 * np.array(result.limit_exp))


def test_the_band_before_the_fit_ignores_the_data() -> None:
    first, second = (
        limit(counting(n, 3, [modifier("shapesys", "g", [1.0])]), no_band=False, expected="prefit")
        for n in (0, 9)
    )
    assert first.limit_exp == second.limit_exp
    assert first.limit_obs < second.limit_obs


def test_threads_and_a_store_change_nothing(tmp_path: Path) -> None:
    model = histinfer.load(counting(3, 4, normal(4, 2, 4)))
    plain = limit(model)
    assert limit(model, threads=3, store=tmp_path) == plain
    assert limit(model, store=tmp_path) == plain
    assert limit(model, store=tmp_path, seed=2).toys >= 0.9 * plain.toys
    assert limit(model, seed=2).limit_obs != plain.limit_obs


@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs the published models")
@pytest.mark.parametrize(("name", "truth", "error"), [("sbottomA", 0.863, 0.002), ("stau", 1.478, 0.007)])
def test_published_models(name: str, truth: float, error: float) -> None:
    """The values are from a separate Hamiltonian sampler."""
    result = limit(PUBLISHED / f"{name}.json")
    assert result.limit_obs == pytest.approx(truth, abs=4 * math.hypot(error, result.limit_error))


@pytest.mark.parametrize("parts", [0, 1, 3])
def test_both_peaks_of_a_one_sided_systematic_count(parts: int) -> None:
    """Many events fix the pull near −1.3 or 1.1, and the signal region's background differs between the two."""
    rise, tilt = (
        modifier("normsys", "pull", {"hi": 1.3, "lo": 1.25}),
        normal(10, 3, name="pull")[0] | {"name": "pull"},
    )
    signal_region = [
        sample("s", [1], MU),
        sample("b", [10], tilt, *(normal(10, 0.01, parts) if parts else ())),
    ]
    model = histinfer.load(
        workspace_of({"CR": ([sample("b", [1e5], rise)], [1.335e5]), "SR": (signal_region, [12])})
    )
    alpha, mus = np.linspace(1.001, 2, 20_001), np.linspace(0, 50, 2001)
    alpha, control = np.append(alpha, -alpha), 1e5 * np.append(1.3**alpha, 1.25**alpha)
    weights = stats.norm.pdf(alpha) * stats.poisson.pmf(133_500, control)
    alpha, weights = alpha[weights > 1e-12], weights[weights > 1e-12]
    total = integrate.cumulative_trapezoid(
        stats.poisson.pmf(12, mus[:, None] + 10 + 3 * alpha) @ weights, mus, initial=0
    )
    result = limit(model)
    assert result.limit_obs == pytest.approx(
        np.interp(0.95 * total[-1], total, mus), abs=0.003 + 4 * result.limit_error
    )


@pytest.mark.parametrize("parts", [1, 4])
def test_a_negative_signal_is_followed_as_far_as_the_background_allows(parts: int) -> None:
    """Without events the strength is the background, less an exponential variable."""
    step = math.exp(0.2 / parts**0.5)
    pulls = [modifier("normsys", f"a{i}", {"hi": step, "lo": 1 / step}) for i in range(parts)]
    background = stats.lognorm(0.2, scale=5).ppf((np.arange(20_000) + 0.5) / 20_000)

    def above(mu: float) -> float:
        return float(-np.expm1(-np.maximum(background - mu, 0)).mean())

    truth = optimize.brentq(lambda mu: above(mu) - 0.05 * above(0), 0, 20)
    result = limit(counting(0, 5, pulls, s=-1))
    assert result.limit_obs == pytest.approx(truth, abs=0.003 + 4 * result.limit_error)


def test_the_band_is_corrected_by_the_experiments_whose_chains_settle(monkeypatch):
    model, unsettled = counting(21, 20, normal(20, 3), s=4), (math.nan, Tally())
    whole, calls, limit = histinfer.limit(model, method="bayes"), itertools.count(), _Band._limit
    monkeypatch.setattr(_Band, "_limit", lambda *given: limit(*given) if next(calls) % 3 else unsettled)
    assert histinfer.limit(model, method="bayes").limit_exp == pytest.approx(whole.limit_exp, rel=0.01)
    monkeypatch.setattr(_Band, "_limit", lambda *given: unsettled)
    with pytest.raises(histinfer.HistinferError, match="--no-band"):
        histinfer.limit(model, method="bayes")


def test_a_ridge_where_one_factor_cancels_and_the_others_are_huge():
    """The side band pins the pull `a0` to 1, so the signal region has a known background of 14."""
    huge = [modifier("normsys", f"n{k}", {"hi": 3.0, "lo": 1 / 3}) for k in range(8)]
    vanishing = modifier("histosys", "a0", {"hi_data": [0.0], "lo_data": [2.0]})
    channels = {
        "SR": ([sample("s", [2], MU), sample("b", [10], *normal(10, 4))], [13]),
        "side": ([sample("flat", [20]), sample("tiny", [1], vanishing, *huge)], [25]),
    }
    result = limit(workspace_of(channels, [{"name": f"n{k}", "auxdata": [3.5]} for k in range(8)]))
    known = limit(counting(13, 14, s=2))
    assert result.limit_obs == pytest.approx(known.limit_obs, rel=0.01)
    assert result.toys < 10_000


@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs the published models")
@pytest.mark.parametrize("toy", [2, 6])
def test_draws_on_the_ridge_of_a_lever_survive_the_way_across_a_panel(toy):
    """The panel is under half a σ wide, so ln m is close to a straight line."""
    data = np.load(PUBLISHED / "hard" / "sleptons.npz")["datasets"][toy]
    analysis = Analysis(
        histinfer.load(PUBLISHED / "sleptons.json").with_data(data), Options(), Runner(seed=1)
    )
    (panel,) = Sampled(analysis, hasty=True).panels([(0.0, 0.25)])
    assert panel.bridged
    assert panel.logs == pytest.approx(POINTS * panel.logs[-1], abs=0.06)
