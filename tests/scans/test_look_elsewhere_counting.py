import json

import numpy as np
import pytest
from scans.searches import SHARED, bumps, modifier, needs_shared, one_bin_each, patchset, signal, workspace
from scipy.special import xlogy
from scipy.stats import norm, poisson

import histinfer
from histinfer.methods.look_elsewhere import counting

BACKGROUND = 8 * 0.8 ** np.arange(12)


def counted(base, points, method="frequentist", **options):
    return histinfer.look_elsewhere(base, patchset=points, method=method, no_band=True, **options)


def q_zero(n, b):
    return np.where(n > b, 2 * (xlogy(n, n / b) - n + b), 0)


def poisson_sum(counts, background):
    """1 − Π P(this bin stays below the observed maximum)."""
    n, level = np.arange(200)[:, None], q_zero(counts, background).max()
    tails = (poisson.pmf(n, background) * (q_zero(n, background) >= level - 1e-9)).sum(axis=0)
    return -np.expm1(np.log1p(-tails).sum())


def excess(events):
    counts = np.floor(BACKGROUND)
    counts[7] = events
    return counts


def assert_agrees(result, reached):
    """With the share of plain toys that `reached` the level."""
    error = np.hypot(result.global_p0_error, reached.std() / np.sqrt(len(reached)))
    assert error < 0.06 * reached.mean()
    assert result.global_p0 == pytest.approx(reached.mean(), abs=3.5 * error)


def reaching(result, base, points, datasets):
    """`datasets(model)` gives each point its own view of the same toys."""
    models = [histinfer.load(base, patchset=points, point=point.name) for point in result.points]
    return np.max([histinfer.q_values(m, datasets(m), 0) for m in models], axis=0) >= result.q_obs - 1e-3


@pytest.mark.parametrize("events", [3, 6, 13, 30])
@pytest.mark.parametrize("method", ["frequentist", "hybrid"])
def test_independent_bins_from_one_to_eleven_sigma(events, method):
    result = counted(*one_bin_each(excess(events), BACKGROUND), method)
    assert result.best_point == "p7"
    assert result.local_p0 == pytest.approx(poisson.sf(events - 1, BACKGROUND[7]), rel=1e-5)
    assert result.global_p0_error < 0.05 * result.global_p0
    truth = poisson_sum(excess(events), BACKGROUND)
    assert result.global_p0 == pytest.approx(truth, abs=3.5 * result.global_p0_error)
    assert result.trial_factor == pytest.approx(result.global_p0 / result.local_p0)
    assert result.global_Z == pytest.approx(norm.isf(result.global_p0))


def test_errors_are_the_spread_over_seeds_even_with_a_poor_screen(monkeypatch):
    monkeypatch.setattr(counting, "_MARGIN", -1.0)
    search, truth = one_bin_each(excess(10), BACKGROUND), poisson_sum(excess(10), BACKGROUND)
    results = [counted(*search, toys=3000, seed=seed) for seed in range(25)]
    pulls = np.array([(result.global_p0 - truth) / result.global_p0_error for result in results])
    assert abs(pulls.mean()) < 0.6
    assert 0.65 < pulls.std() < 1.4


def test_few_bins_are_summed_and_every_point_has_its_own_tail():
    counts, background = np.array([9, 4, 0]), np.array([2.5, 1.5, 0.7])
    result = counted(*one_bin_each(counts, background), "auto")
    assert (result.method, result.form, result.toys, result.global_p0_error) == (
        "frequentist",
        "counting",
        0,
        0,
    )
    assert result.global_p0 == pytest.approx(poisson_sum(counts, background), rel=1e-5)
    assert [p.local_p0 for p in result.points] == pytest.approx(poisson.sf(counts - 1, background), rel=1e-5)
    assert result.points[2].local_Z is None


def test_points_that_differ_only_in_size_are_one_trial():
    base = workspace(region=([14, 2], [5.5, 3.1]))
    result = counted(base, patchset(base, [[signal([size, 0])] for size in (1, 3, 100)]), toys=2000)
    assert (result.best_point, result.trial_factor) == ("p0", 1)


@pytest.mark.parametrize("method", ["frequentist", "hybrid", "asymptotic"])
def test_no_excess_anywhere(method):
    result = counted(*one_bin_each([1, 2], [4, 4]), method)
    assert (result.global_p0, result.global_Z) == (1, None)


@pytest.mark.parametrize("method", ["frequentist", "hybrid"])
def test_overlapping_peaks_against_plain_toys(method):
    base, points = bumps(8, 3.2)
    result, rng, size = counted(base, points, method, precision=0.02), np.random.default_rng(1), (30_000, 12)
    n, m = np.array(base["observations"][0]["data"]), np.full(size, 16.0)
    if method == "frequentist":
        b = (n + 16) / 3
        data = np.hstack([rng.poisson(b, size), rng.poisson(2 * b, size)])
    else:
        data = np.hstack([rng.poisson(rng.gamma(17, 1 / 2, size)), m])
    assert_agrees(result, reaching(result, base, points, lambda _: data))


def test_points_with_other_channels_and_other_constraints():
    base = workspace(
        a=([34], [20], modifier("stat", "staterror", [2.0])),
        b=([12], [12], modifier("side", "shapesys", [2.0])),
    )
    without_b = {"op": "remove", "path": "/channels/1"}
    wider = {"op": "replace", "path": "/channels/1/samples/0/modifiers/0/data", "value": [4.0]}
    points = patchset(
        base,
        [
            [signal([5]), without_b],
            [signal([5], modifier("stat", "staterror", [7.0]))],
            [signal([5], channel=1)],
            [signal([5], channel=1), wider],
        ],
    )
    result = counted(base, points, precision=0.02)
    assert result.best_point == "p0"
    gamma = np.roots([100, 20 - 100, -34]).max()  # θ̂(0) in channel a
    rng, size = np.random.default_rng(2), 60_000
    counts, pull, uniform = rng.poisson([20 * gamma, 12], (size, 2)), rng.normal(size=size), rng.random(size)

    def datasets(model):
        stat = gamma + model.parameters["stat"]["sigma"][0] * pull
        if "b" not in model.channels:
            return np.column_stack([counts[:, 0], stat])
        return np.column_stack([counts, poisson.ppf(uniform, model.parameters["side"]["factor"][0]), stat])

    assert_agrees(result, reaching(result, base, points, datasets))


def test_a_channel_that_any_point_tests_is_no_control_channel():
    k = modifier("k", "normfactor")
    base = workspace(a=([15], [6], k), b=([5], [6], k), side=([100], [100], k))
    points = patchset(base, [[signal([3], channel=i)] for i in (0, 1)])
    result = counted(base, points, "hybrid")
    assert result.control_channels == ("side",)
    rng, size = np.random.default_rng(3), 100_000
    data = np.column_stack([rng.poisson(6 * rng.gamma(101, 0.01, (size, 1)), (size, 2)), np.full(size, 100)])
    assert_agrees(result, reaching(result, base, points, lambda _: data))


def test_points_with_different_observations_are_refused():
    base = workspace(region=([9], [3]))
    other = {"op": "replace", "path": "/observations/0/data", "value": [4]}
    with pytest.raises(histinfer.InputError, match=r"'p1' has other data.*channel 'region'"):
        counted(base, patchset(base, [[signal([2])], [signal([2]), other]]))


def test_failed_fits_are_counted_and_widen_the_error(monkeypatch):
    search, evaluate = one_bin_each(excess(10), BACKGROUND), counting.evaluate
    sound = counted(*search, toys=1000)

    def failing(*arguments):
        values = evaluate(*arguments)
        return values | {"failed": np.arange(len(values["x"])) % 20 == 0}

    monkeypatch.setattr(counting, "evaluate", failing)
    doubtful = counted(*search, toys=1000)
    assert doubtful.failed_fits > sound.failed_fits == 0
    assert doubtful.global_p0_error > sound.global_p0_error


def test_stores_resume_and_merge(tmp_path, monkeypatch):
    search = bumps(30, 3, bins=8)
    parts = [counted(*search, toys=4096, seed=seed, store=tmp_path / str(seed)) for seed in (1, 2, 3, 4)]
    assert parts[0] == counted(*search, toys=4096, threads=1)
    histinfer.merge([tmp_path / str(seed) for seed in (1, 2, 3, 4)], store=tmp_path / "all")
    monkeypatch.setattr(counting._CountJob, "__call__", None)
    assert counted(*search, toys=4096, store=tmp_path / "1") == parts[0]
    merged = counted(*search, toys=4096, store=tmp_path / "all")
    assert merged.global_p0_error == pytest.approx(parts[0].global_p0_error / 2, rel=0.15)


@needs_shared
def test_published_points_against_plain_toys(tmp_path):
    folder = SHARED / "data/RegionA"
    base = json.loads((folder / "BkgOnly.json").read_text())
    base["observations"][0]["data"] = [14, 7, 5]
    for path in sorted(folder.glob("patch.*"))[::40]:
        (tmp_path / path.name).symlink_to(path)
    result = counted(base, tmp_path, precision=0.03)
    best = histinfer.load(base, patchset=tmp_path, point=result.best_point)
    fit = histinfer.fit(best, fix={best.poi: 0}).mle_parameters
    rates = best.likelihood.rates(np.concatenate(list(fit.values())))[0]
    rng, size = np.random.default_rng(4), 8000
    counts = {name: rng.poisson(rates[bins], (size, 3)) for name, bins in best.channels.items()}
    pulls = {}

    def datasets(model):
        columns = [counts[name] for name in model.channels]
        for name in model.parameters.places:
            if np.isfinite((rows := model.parameters[name])["auxdata"][0]):
                pull = pulls.setdefault(name, rng.normal(size=(size, len(rows))))
                columns.append(fit.get(name, rows["auxdata"]) + rows["sigma"] * pull)
        return np.hstack(columns)

    assert_agrees(result, reaching(result, base, tmp_path, datasets))


def test_signal_in_a_bin_without_background():
    base = workspace(region=([12, 4, 0], [4, 4, 0]))
    points = patchset(base, [[signal(row)] for row in ([3, 0, 0], [0, 3, 0.3], [0, 0, 3])])
    sampled, summed = counted(base, points, toys=8000), histinfer.look_elsewhere(base, patchset=points)
    assert summed.toys == 0
    assert sampled.global_p0_error < 0.04 * sampled.global_p0
    assert sampled.global_p0 == pytest.approx(summed.global_p0, abs=3.5 * sampled.global_p0_error)
    assert [point.expected_local_Z is None for point in summed.points] == [False, True, True]


def test_an_empty_bin_whose_background_is_fitted_to_zero_does_not_hide_an_excess():
    base = workspace(region=([14, 0], [4, 1], modifier("side", "shapesys", [1.0, 1.0])))
    model, data = histinfer.load(base, patches=[[signal([3, 0.3])]]), [14, 0, 16, 0]
    observed = histinfer.significance(model.with_data(data), method="asymptotic").q_obs
    assert observed > 8
    assert histinfer.q_values(model, [data], 0) == pytest.approx([observed], abs=1e-3)
