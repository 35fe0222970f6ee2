"""Reported errors are the spread over seeds, and the mean is the exact value."""

import numpy as np
import pytest
from counting import counting, normsys, on_off

import histinfer
from histinfer.methods.calculator import EnsembleCalculator

SEEDS = 60
FREQUENTIST, HYBRID = {"method": "frequentist"}, {"method": "hybrid"}
LIMIT, CLS = (histinfer.limit, "limit_obs", "limit_error"), (histinfer.cls, "CLs_obs", "CLs_error")
P0 = (histinfer.significance, "p0", "p0_error")
CASES = {
    "limit": (*LIMIT, on_off(7, 12, 2), FREQUENTIST),
    "hybrid limit": (*LIMIT, counting(6, 5, normsys(1.3, 0.8)), HYBRID | {"statistic": "lep"}),
    "CLs": (*CLS, on_off(7, 12, 2, s=6), HYBRID | {"statistic": "tev"}),
    "p0 at 5 sigma": (*P0, on_off(32, 20, 3), FREQUENTIST),
    "hybrid p0 at 5 sigma": (*P0, on_off(32, 20, 3, control=True), HYBRID),
    "interval": (histinfer.interval, "upper", "upper_error", counting(130, 100), FREQUENTIST),
}


@pytest.mark.parametrize("case", CASES)
def test_errors_are_honest(case, monkeypatch):
    verb, key, error_key, source, options = CASES[case]
    model = histinfer.load(source)
    exact = verb(model, no_band=True, **options)
    assert getattr(exact, error_key) == 0
    monkeypatch.setattr(EnsembleCalculator, "_summed", lambda *_: None)
    results = [verb(model, no_band=True, seed=seed, threads=1, **options) for seed in range(SEEDS)]
    values, errors = (np.array([getattr(result, name) for result in results]) for name in (key, error_key))
    assert 0.8 < values.std(ddof=1) / np.sqrt(np.mean(errors**2)) < 1.25
    assert abs(values.mean() - getattr(exact, key)) < 4 * values.std() / np.sqrt(SEEDS)
    assert errors.max() < (0.011 if verb in (histinfer.limit, histinfer.interval) else 0.051) * values.max()


def test_a_toy_band_agrees_with_the_exact_one(monkeypatch):
    model = on_off(60, 110, 2)
    exact = histinfer.limit(model, method="hybrid")
    monkeypatch.setattr(EnsembleCalculator, "_summed", lambda *_: None)
    toys = histinfer.limit(model, method="hybrid")
    assert exact.toys == 0 < toys.toys
    assert toys.limit_exp == pytest.approx(exact.limit_exp, rel=0.09)
    assert max(np.divide(toys.limit_exp_error, toys.limit_exp)) < 0.031


def test_the_result_depends_on_the_seed_and_not_on_the_threads():
    model = counting([9, 4], [7, 5], normsys(1.3, 0.8), s=[2, 3])
    one, two, other = (
        histinfer.limit(model, method="frequentist", threads=t, seed=s) for t, s in ((1, 3), (2, 3), (2, 4))
    )
    assert one.to_dict() == two.to_dict()
    assert one.limit_obs != other.limit_obs


def test_the_error_of_a_limit_stays_honest_with_few_toys():
    model = histinfer.load(on_off(7, 12, 2))
    exact = histinfer.limit(model, method="frequentist", no_band=True).limit_obs
    results = [
        histinfer.limit(model, method="frequentist", no_band=True, toys=200, seed=s, threads=1)
        for s in range(SEEDS)
    ]
    pulls = np.array([(result.limit_obs - exact) / result.limit_error for result in results])
    assert 0.7 < pulls.std() < 1.5
    assert abs(pulls.mean()) < 0.7


def test_a_prior_that_no_data_resemble_is_refused():
    one_sided = [normsys(9, 9, f"n{k}") for k in range(12)]
    with pytest.raises(histinfer.InputError, match=r"channel 'SR'.*multiply"):
        histinfer.limit(counting(5, 5, *one_sided), method="hybrid")
