"""Toys reach the lowest minimum, on made-up models with several and on published ones."""

import numpy as np
import pytest
from counting import SHARED, counting, histosys, needs_published, normsys, sample, signal, workspace
from scipy.special import gammaln, kl_div, xlogy

import histinfer
from histinfer.engine.search import scatter
from histinfer.methods.fitter import ToyFitter


def test_a_one_sided_systematic_has_two_minima_and_toys_find_the_lower():
    model = histinfer.load(counting([30, 20], [25, 20], histosys([31, 21], [34, 17]), s=[3, 6]))
    rng, likelihood = np.random.default_rng(1), model.likelihood
    data = np.column_stack([rng.poisson([38, 20], (300, 2)), rng.normal(size=300)])
    alpha = np.linspace(-6, 6, 6001)
    theta = np.zeros((len(alpha), 2))
    theta[:, model.parameters.places["shape"].start] = alpha

    def on_grid(mu):
        return np.array([likelihood.nll(likelihood.at(theta, mu), row).min() for row in data])

    assert histinfer.q_values(model, data, 1, "tev") == pytest.approx(2 * (on_grid(1) - on_grid(0)), abs=0.04)


@pytest.mark.parametrize("mu", [3.0, 10.0, 100.0])
def test_a_fit_that_removes_the_signal_by_its_uncertainty_does_not_hide_the_best_fit(mu):
    model = histinfer.load(workspace({"SR": (8, [signal(5, histosys(6.5, 3.5)), sample("background", 10)])}))
    n, aux = np.meshgrid([4.0, 8.0, 10.0, 13.0], [-1.0, 0.0, 1.0])
    n, aux, alpha = n.ravel(), aux.ravel(), np.linspace(-4, 4, 400_001)[:, None]

    def deviance(rate):
        return 2 * kl_div(n, np.maximum(rate, 1e-9))

    held = (deviance(10 + mu * (5 + 1.5 * alpha)) + (alpha - aux) ** 2).min(axis=0)
    wanted = held - deviance(np.maximum(n, 10))
    assert histinfer.q_values(model, np.column_stack([n, aux]), mu) == pytest.approx(wanted, abs=0.01)


def test_toys_find_the_valley_in_which_several_histosys_turn_a_tiny_sample_negative():
    """Its normsys then blow it up to cancel the signal. The truth is the lowest of 400 starts."""
    pulls = [normsys(0.2, 1.8, f"n{k}") for k in range(10)] + [histosys(0, 0.05, f"h{k}") for k in range(4)]
    samples = [signal(9), sample("background", 6), sample("tiny", 0.05, *pulls)]
    model, rng = histinfer.load(workspace({"SR": (6, samples)})), np.random.default_rng(3)
    data = np.column_stack([rng.poisson(4, 150), rng.normal(size=(150, 14))])
    held = model.likelihood.conditional()
    starts = np.tile(held.at(held.box.init + 1.5 * scatter(held, 400), 1), (150, 1))
    lowest = (
        held.descend(data, np.repeat(np.arange(150), 400), starts, 1e-4, 200).nll.reshape(150, -1).min(axis=1)
    )
    nearest = held.descend(data, np.arange(150), held.at(np.tile(held.box.init, (150, 1)), 1), 1e-4, 200).nll
    assert np.mean(nearest > lowest + 0.1) > 0.15
    assert np.mean(ToyFitter(model.likelihood, data).at(1).nll > lowest + 0.1) < 0.04


def test_q_values_are_the_observed_statistic():
    model = histinfer.load(counting([30, 14], [25, 20], normsys(1.2, 0.9), s=[3, 6]))
    for statistic in ("lhc", "lep", "tev"):
        observed = histinfer.cls(model, statistic=statistic, method="asymptotic", test_poi=0.8).q_obs
        assert histinfer.q_values(model, [model.data], 0.8, statistic) == pytest.approx([observed], abs=1e-3)


@pytest.mark.parametrize(
    ("datasets", "words"), [([[1, 2]], "auxiliary"), ([[1, -2, 0]], "negative"), ([[1, np.nan, 0]], "number")]
)
def test_unusable_datasets_are_refused(datasets, words):
    with pytest.raises(histinfer.InputError, match=words):
        histinfer.q_values(counting([3, 1], [2, 2], normsys(1.2, 0.9)), datasets, 1)


@needs_published
@pytest.mark.parametrize("name", ["sbottomA", "stau", "tHu", "offshell", "sleptons"])
def test_hard_toys_reach_the_best_known_minima_or_lower_ones(name):
    model, known = (
        histinfer.load(SHARED / "data" / f"{name}.json"),
        np.load(SHARED / "data" / "hard" / f"{name}.npz"),
    )
    data, likelihood = known["datasets"], model.likelihood.floored(0)
    q = histinfer.q_values(model, data, 1)
    counts = data[:, likelihood.counted]
    constant = (counts - xlogy(counts, counts) + gammaln(counts + 1)).sum(axis=1)
    constant += 0.5 * np.log(2 * np.pi / likelihood.normals["weight"]).sum()
    fits = ToyFitter(likelihood, data)
    free = fits.best(1.0, np.arange(len(data))).nll + constant - known["nll_free"]
    lower = np.maximum(free, fits.at(1.0).nll + constant - known["nll_fixed"]) < 0.005
    assert np.mean((np.abs(q - known["q"]) < 0.05) | lower) >= (0.9 if name == "sleptons" else 0.97)
