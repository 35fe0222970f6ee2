"""pyhf's own functions with histinfer's optimizer, against the same with pyhf's."""

import itertools
import json
from pathlib import Path

import numpy as np
import pyhf
import pytest
from generated import CODES, custom_pair, modifier, pyhf_model, random_workspace, sample, workspace_of
from pyhf.infer import hypotest, mle
from pyhf.infer.intervals.upper_limits import upper_limit

from histinfer.compat import Optimizer

DATA = Path(__file__).parents[3] / "shared" / "data"
FLAGS = ("return_fitted_val", "return_uncertainties", "return_correlations")


def both(call, reference=None):
    """The result with histinfer's optimizer, and with pyhf's."""
    if reference:
        pyhf.set_backend("numpy", reference)
    theirs = call()
    pyhf.set_backend("numpy", Optimizer())
    return call(), theirs


def minuit():
    return pyhf.optimize.minuit_optimizer(tolerance=1e-5, strategy=2)


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=3)), ids=str)
def test_a_fit_has_minuits_shapes_and_errors(flags, assert_alike):
    pdf = pyhf.simplemodels.uncorrelated_background([12.0, 5.0], [50.0, 52.0], [3.0, 7.0])
    data, options = [61, 58, *pdf.config.auxdata], dict(zip(FLAGS, flags, strict=True))
    options["par_bounds"] = [(-20, 20), (0.1, 1.9), (0.1, 1.9)]  # a near bound would bend Minuit's errors
    assert_alike(*both(lambda: mle.fit(data, pdf, **options), minuit()), atol=3e-3)
    assert_alike(*both(lambda: mle.fixed_poi_fit(0.5, data, pdf, **options), minuit()), atol=3e-3)


def test_the_result_object_comes_last(pair):
    pdf, data = pair
    pyhf.set_backend("numpy", Optimizer(maxiter=10))
    theta, value, result = mle.fit(data, pdf, return_fitted_val=True, return_result_obj=True, strategy=1)
    assert result.success
    assert (result.x is theta, result.fun is value) == (True, True)
    with pytest.raises(pyhf.exceptions.Unsupported):
        mle.fit(data, pdf, patience=3)


@pytest.mark.parametrize(("normsys", "histosys"), CODES)
def test_bounds_starts_and_fixed_flags_are_kept_as_given(normsys, histosys):
    pdf, data = pyhf_model(random_workspace(5, pulls=2), normsys, histosys)
    config = pdf.config
    init, bounds, fixed = config.suggested_init(), config.suggested_bounds(), config.suggested_fixed()
    norm = config.par_slice("top_norm").start
    init[0], fixed[0], init[norm], bounds[norm], bounds[config.poi_index] = 0.5, True, 1.6, (1.5, 2), (-3, 10)
    (theta, value), (_, theirs) = both(
        lambda: mle.fit(data, pdf, init, bounds, fixed, return_fitted_val=True)
    )
    assert (theta[0], theta[norm]) == (0.5, pytest.approx(1.5, abs=1e-9))
    assert value == pytest.approx(mle.twice_nll(theta, data, pdf)[0], abs=1e-8)
    assert value <= theirs + 1e-7


def test_default_bounds_hold_and_later_edits_are_seen():
    pdf = pyhf.simplemodels.uncorrelated_background([1.0], [10.0], [1.0])
    data = [40, *pdf.config.auxdata]
    pyhf.set_backend("numpy", Optimizer())
    assert mle.fit(data, pdf)[0] == pytest.approx(10)
    pdf.config.param_set("mu").suggested_bounds = [(0, 100)]
    assert mle.fit(data, pdf)[0] == pytest.approx(30)
    data[0] = 25
    assert mle.fit(data, pdf)[0] == pytest.approx(15)
    mle.fit(data, pdf)[:] = 0  # the caller owns what is returned
    assert mle.fit(data, pdf)[0] == pytest.approx(15)


def test_it_finds_the_lower_of_two_minima():
    one_sided = modifier("normsys", "a", {"hi": 1.1, "lo": 1.5})
    samples = [sample("s", [1], modifier("normfactor", "mu")), sample("b", [100], one_sided)]
    pdf, data = pyhf_model(workspace_of({"c": (samples, [150])}, [{"name": "a", "inits": [1.5]}]))
    (theta, value), (nearest, theirs) = both(lambda: mle.fixed_poi_fit(1, data, pdf, return_fitted_val=True))
    scan = min(mle.twice_nll([1, alpha], data, pdf)[0] for alpha in np.linspace(-1.2, -0.7, 101))
    assert theta[1] < 0 < nearest[1]
    assert scan - 1e-3 < value <= scan < theirs - 1


def test_tests_and_limits(pair, assert_alike):
    pdf, data = pair
    options = {"return_tail_probs": True, "return_expected_set": True}
    assert_alike(*both(lambda: hypotest(1.0, data, pdf, **options)), rtol=1e-4)
    assert_alike(*both(lambda: upper_limit(data, pdf, np.linspace(0.5, 6, 4)), minuit()), rtol=1e-3)


def test_models_without_a_poi_with_nothing_free_and_with_custom_modifiers():
    alone = workspace_of({"c": ([sample("s", [4], modifier("normfactor", "mu")), sample("b", [3])], [5])})
    for (pdf, data), fit in [
        (pyhf_model(random_workspace(9), poi_name=None), mle.fit),
        (pyhf_model(alone), lambda *arguments, **flags: mle.fixed_poi_fit(1, *arguments, **flags)),
        (custom_pair()[0], mle.fit),
    ]:
        reference = pyhf.optimize.scipy_optimizer(tolerance=1e-12)
        (_, value), (_, theirs) = both(lambda: fit(data, pdf, return_fitted_val=True), reference)  # noqa: B023
        assert value == pytest.approx(theirs, abs=1e-6)


def test_another_objective_is_the_one_that_is_minimised(pair):
    pdf, data = pair

    def objective(pars, data, pdf):
        return mle.twice_nll(pars, data, pdf) + 1e6 * (pars[pdf.config.poi_index] - 2) ** 2

    pyhf.set_backend("numpy", optimizer := Optimizer())
    arguments = data, pdf, pdf.config.suggested_init(), pdf.config.suggested_bounds()
    theta, value = optimizer.minimize(objective, *arguments, return_fitted_val=True)
    assert theta[pdf.config.poi_index] == pytest.approx(2, abs=1e-4)
    assert value == pytest.approx(mle.fixed_poi_fit(2, data, pdf, return_fitted_val=True)[1], abs=1e-3)


def test_impossible_data_fail():
    pdf, data = pyhf_model(workspace_of({"c": ([sample("s", [4], modifier("normfactor", "mu"))], [5])}))
    pyhf.set_backend("numpy", Optimizer())
    with pytest.raises(pyhf.exceptions.FailedMinimization, match="likelihood of these data is 0"):
        mle.fixed_poi_fit(0, data, pdf)
    assert mle.fixed_poi_fit(0, data, pdf, return_fitted_val=True)[1] == np.inf


def test_a_limit_from_a_bound_that_makes_a_rate_negative():
    pdf = pyhf.simplemodels.uncorrelated_background([5.0], [50.0], [3.0])
    data = [52, *pdf.config.auxdata]
    pdf.config.param_set("mu").suggested_bounds = [(-1000, 100)]
    pyhf.set_backend("numpy", Optimizer())
    limit = float(upper_limit(data, pdf)[0])
    pyhf.set_backend("numpy", minuit())
    assert hypotest(limit, data, pdf, par_bounds=[(-5, 100), (0.1, 10)]) == pytest.approx(0.05, rel=1e-3)


@pytest.mark.skipif(not DATA.exists(), reason="needs the published workspaces")
@pytest.mark.parametrize("name", ["sbottomA", "stau"])
def test_published_models(name):
    pdf, data = pyhf_model(json.loads((DATA / f"{name}.json").read_text()))
    reference = pyhf.optimize.scipy_optimizer()
    (theta, value), (_, theirs) = both(
        lambda: mle.fixed_poi_fit(1, data, pdf, return_fitted_val=True), reference
    )
    assert value == pytest.approx(mle.twice_nll(theta, data, pdf)[0], abs=1e-8)
    assert value <= theirs
