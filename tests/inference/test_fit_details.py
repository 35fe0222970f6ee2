"""Uncertainties, pulls, yields, correlations and the scan, against pyhf and closed forms."""

import numpy as np
import pyhf
import pytest
from generated import modifier, sample, workspace_of

import histinfer

MU = modifier("normfactor", "mu")


def _mixed(settings=()):
    """Shared parameters, and up to two local ones in a bin."""
    shape = modifier("histosys", "shape", {"hi_data": [55, 31, 9], "lo_data": [46, 30, 12]})
    rate = modifier("normsys", "rate", {"hi": 1.15, "lo": 0.9})
    first = [
        sample("s", [2, 8, 12], MU),
        sample("b", [50, 30, 10], shape, modifier("staterror", "stat", [4, 3, 2])),
        sample("c", [20, 9, 5], rate, modifier("shapesys", "own", [5, 2, 2])),
    ]
    second = [sample("c", [80], rate, modifier("shapesys", "other", [6]))]
    return workspace_of({"A": (first, [75, 52, 30]), "B": (second, [90])}, settings)


def _jacobian(function, x, step=1e-4):
    return np.array([(function(x + step * e) - function(x - step * e)) / (2 * step) for e in np.eye(len(x))])


def _flat(by_name):
    return np.array([value for values in by_name.values() for value in values], float)


def test_all_follows_from_the_dense_hessian_of_pyhf():
    workspace = pyhf.Workspace(_mixed())
    pdf, result = workspace.model(), histinfer.fit(_mixed(), details=True)
    data, theta = workspace.data(pdf), _flat(result.mle_parameters)
    covariance = np.linalg.inv(_jacobian(lambda x: _jacobian(lambda y: -pdf.logpdf(y, data)[0], x), theta))
    errors = np.sqrt(np.diag(covariance))
    assert _flat(result.uncertainties) == pytest.approx(errors, rel=1e-4)
    assert list(result.correlation.names) == pdf.config.par_names
    assert np.array(result.correlation.matrix) == pytest.approx(
        covariance / np.outer(errors, errors), abs=2e-4
    )

    slopes = _jacobian(lambda x: pdf.main_model.expected_data(x, return_by_sample=True), theta)[:, :, :3]
    after = result.yields["A"].after
    for found, slope in ((after.total, slopes.sum(axis=1)), (after.samples["c"], slopes[:, 1])):
        bins = slope.T @ covariance @ slope
        assert found.errors == pytest.approx(np.sqrt(np.diag(bins)), rel=1e-4)
        assert found.sum_error == pytest.approx(np.sqrt(bins.sum()), rel=1e-4)
    assert after.total.bins == pytest.approx(pdf.expected_actualdata(theta)[:3])

    for mu, rise in list(zip(result.scan.poi_values, result.scan.delta_twice_nll, strict=True))[4::12]:
        held = pyhf.infer.mle.fixed_poi_fit(mu, data, pdf, return_fitted_val=True)[1]
        assert rise == pytest.approx(held - result.twice_nll, abs=1e-3)
    assert result.scan.delta_twice_nll[-1] > 9


def test_pulls_and_yields_before_the_fit_follow_the_constraint_terms():
    result = histinfer.fit(_mixed([{"name": "rate", "fixed": True}]), details=True)
    assert "rate" not in result.pulls
    assert result.pulls["own[0]"] == pytest.approx((result.mle_parameters["own"][0] - 1) / 0.25)
    assert result.constraints["stat[2]"] == pytest.approx(result.uncertainties["stat"][2] / 0.2)
    before = result.yields["A"].before.samples
    assert (before["c"].bins, before["s"].sum_error) == ((20, 9, 5), 0)
    assert (*before["c"].errors, before["c"].sum_error) == pytest.approx([5, 2, 2, np.sqrt(33)])
    assert before["b"].errors == pytest.approx(np.hypot([4.5, 0.5, 1.5], [4, 3, 2]), rel=1e-5)


def test_without_events_the_uncertainty_is_where_the_likelihood_has_risen_by_one():
    background = sample("b", [3], modifier("shapesys", "gamma", [1]))
    result = histinfer.fit(workspace_of({"A": ([sample("s", [4], MU), background], [0])}))
    assert result.at_bound == ("mu",)
    assert result.uncertainties["mu"][0] == pytest.approx(1 / 8)
    assert result.uncertainties["gamma"][0] == pytest.approx(3 / 12, rel=1e-6)  # √τ/(τ + b)


def test_at_a_bound_the_uncertainty_follows_the_profile():
    workspace = _mixed()
    workspace["observations"][0]["data"] = [75, 36, 11]
    result = histinfer.fit(workspace, details=True)
    rise = np.interp(result.uncertainties["mu"][0], result.scan.poi_values, result.scan.delta_twice_nll)
    assert (result.at_bound, rise) == (("mu",), pytest.approx(1, abs=0.05))


@pytest.mark.parametrize("bins", [1, 2])
def test_what_a_flat_direction_moves_has_no_uncertainty(bins):
    twins = [sample(name, [10] * bins, modifier("normfactor", name)) for name in "ab"]
    channels = {"A": (twins, [25] * bins), "B": ([sample("s", [4], MU)], [9])}
    result = histinfer.fit(workspace_of(channels), details=True)
    assert result.uncertainties == {"a": (None,), "b": (None,), "mu": (pytest.approx(0.75),)}
    after = result.yields["A"].after
    assert after.samples["a"].sum_error is None
    assert after.total.sum_error == pytest.approx(np.sqrt(25 * bins))
    assert result.correlation.names == ("mu",)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_unit_of_the_strength_does_not_matter(unit):
    workspace = workspace_of({"A": ([sample("s", [unit], MU), sample("b", [100])], [100])})
    assert histinfer.fit(workspace).uncertainties["mu"][0] == pytest.approx(10 / unit, rel=1e-3)


def test_thousands_of_parameters_give_a_short_table_and_a_capped_matrix():
    ones = np.ones(3000)
    background = sample("b", 100 * ones, modifier("shapesys", "gamma", 10 * ones))
    workspace = workspace_of({"A": ([sample("s", ones, MU), background], 101 * ones)})
    result = histinfer.fit(workspace, details=True)
    assert result.uncertainties["mu"][0] == pytest.approx(np.sqrt(201 / 3000), rel=1e-4)
    assert (len(result.correlation.names), "mu" in result.correlation.names) == (500, True)
    assert len(str(result).splitlines()) < 40
    assert histinfer.fit(workspace).correlation is None
