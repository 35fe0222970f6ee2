"""What a `pyhf.Model` holds beyond its JSON, and models that the kernels cannot express."""

import gc
import pickle
import weakref

import numpy as np
import pyhf
import pytest
from generated import custom_pair, modifier, pyhf_model, random_workspace, sample, workspace_of

import histinfer
from histinfer import InputError
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.fitter import Profile
from histinfer.model.from_pyhf import from_pyhf
from histinfer.model.pyhf_likelihood import PyhfLikelihood


@pytest.fixture
def pair():
    return pyhf_model(random_workspace(1))


def twice_nll_at_start(model):
    return model.twice_nll(model.likelihood.nll(model.likelihood.box.init, model.data)[0])


def test_it_is_the_model_of_the_workspace(pair):
    pdf, data = pair
    expected = histinfer.load(random_workspace(1))
    for given in (data, np.array(data), data[: pdf.config.nmaindata]):
        model = histinfer.load((pdf, given))
        assert (model.names, model.samples, model.poi) == (expected.names, expected.samples, "mu")
        np.testing.assert_allclose(model.data, expected.data, rtol=1e-14)
        np.testing.assert_array_equal(model.likelihood.box, expected.likelihood.box)
        assert twice_nll_at_start(model) == pytest.approx(twice_nll_at_start(expected), rel=1e-12)


def test_later_edits_are_read_and_leave_earlier_models_alone(pair):
    pdf, data = pair
    before = from_pyhf(pdf, data)
    edited, place = pdf.config.param_set("top_norm"), pdf.config.par_slice("top_norm").start
    edited.suggested_init, edited.suggested_bounds, edited.suggested_fixed = [1.3], [(-1, 4)], True
    pdf.config.set_poi("lumi")
    after = from_pyhf(pdf, data)
    assert [values[place] for values in after.likelihood.box] == [1.3, -1, 4, False]
    assert [values[place] for values in before.likelihood.box] == [1, 0, np.inf, True]
    assert [model.names[model.likelihood.poi] for model in (before, after)] == ["mu", "lumi"]
    pdf.main_model.clip_bin_data = 1e3
    assert (from_pyhf(pdf, data).likelihood.rates(after.likelihood.box.init) == 1e3).all()


def test_the_conversion_is_kept_but_does_not_keep_the_model_alive():
    pdf, data = pyhf_model(random_workspace(1))
    assert from_pyhf(pdf, data).likelihood.arrays is from_pyhf(pdf, data).likelihood.arrays
    alive = weakref.ref(pdf)
    del pdf
    gc.collect()
    assert alive() is None


def test_batches_and_arrays_in_the_spec(pair):
    workspace = random_workspace(1)
    for entry in (s for channel in workspace["channels"] for s in channel["samples"]):
        entry["data"] = np.array(entry["data"])
    model = from_pyhf(*pyhf_model(workspace, batch_size=3))
    assert type(model.likelihood) is Likelihood
    assert twice_nll_at_start(model) == twice_nll_at_start(from_pyhf(*pair))


def test_a_staterror_on_a_negative_yield_is_kept_unless_literal():
    samples = [
        sample("s", [3, 3], modifier("normfactor", "mu")),
        sample("b", [20, 20]),
        sample("interference", [-4, 5], modifier("staterror", "stat", [1.0, 1.0])),
    ]
    pdf, data = pyhf_model(workspace_of({"c": (samples, [18, 27])}))
    kept, literal = (from_pyhf(pdf, data, literal=flag).parameters["stat"] for flag in (False, True))
    assert (kept["sigma"], kept["fixed"].tolist()) == (pytest.approx([0.25, 0.2]), [False, False])
    assert (literal["sigma"], literal["fixed"].tolist()) == (pytest.approx([1, 0.2]), [True, False])
    pdf.config.param_set("stat").suggested_fixed = True
    assert from_pyhf(pdf, data).parameters["stat"]["fixed"].all()


def test_without_a_parameter_of_interest_a_model_is_fitted_but_not_tested():
    workspace = random_workspace(1)
    pair = pyhf_model(workspace, poi_name=None)
    assert histinfer.fit(pair).twice_nll == pytest.approx(histinfer.fit(workspace).twice_nll, abs=1e-8)
    for verb in (histinfer.cls, histinfer.limit, histinfer.significance, histinfer.interval):
        with pytest.raises(InputError, match="no parameter of interest"):
            verb(pair)
    assert from_pyhf(*pair, poi="mu").likelihood.poi == pair[0].config.par_slice("mu").start


def test_refusals(pair):
    pdf, data = pair
    for source, poi, message in [
        ((pdf, data[:-1]), None, "auxiliary data"),
        ((pdf, [-1.0, *data[1:]]), None, "negative"),
        ((pdf, [np.nan, *data[1:]]), None, "finite"),
        ((pdf.spec, data), None, "pyhf.Model"),
        ((pdf, data), "nu", "'top_norm'"),
    ]:
        with pytest.raises(InputError, match=message):
            histinfer.load(source, poi=poi)


def test_a_logpdf_with_further_terms_is_refused(pair):
    class Penalised(pyhf.Model):
        def logpdf(self, pars, data):
            return super().logpdf(pars, data) - pars[0] ** 2

    with pytest.raises(InputError, match="logpdf"):
        from_pyhf(Penalised(pair[0].spec, validate=False), pair[1])


def test_a_model_that_left_its_spec_runs_through_pyhf(pair):
    pdf, data = pair
    from_pyhf(pdf, data)
    pdf.main_model.nominal_rates *= 1.1
    with pytest.warns(UserWarning, match="pyhf's speed"):
        model = from_pyhf(pdf, data)
    assert twice_nll_at_start(model) == pytest.approx(-2 * pdf.logpdf(pdf.config.suggested_init(), data)[0])


def test_a_custom_modifier_under_a_standard_name_gives_the_same_likelihood():
    class Applier(pyhf.modifiers.normsys_combined):
        pass

    workspace = random_workspace(2, ["zero_auxdata", "shapefactor"])
    modifiers = {**pyhf.modifiers.histfactory_set, "normsys": (pyhf.modifiers.normsys_builder, Applier)}
    model, compiled = from_pyhf(*pyhf_model(workspace, modifier_set=modifiers)), histinfer.load(workspace)
    slow, fast, data = model.likelihood, compiled.likelihood, compiled.data
    assert isinstance(slow, PyhfLikelihood)
    assert (model.names, model.samples) == (compiled.names, compiled.samples)
    theta = fast.box.init + np.random.default_rng(0).uniform(-0.4, 0.4, (3, len(model.names)))
    for method in ("rates", "yields", "expected"):
        np.testing.assert_allclose(getattr(slow, method)(theta), getattr(fast, method)(theta), rtol=1e-9)
    assert set(zip(*slow.pattern(), strict=True)) == set(zip(*fast.pattern(), strict=True))
    measured = np.arange(fast.n_bins) % 2 == 0
    partial = np.concatenate([data[: fast.n_bins] * measured, data[fast.n_bins :]])
    for ours, theirs, counts in (
        (slow, fast, data),
        (slow.measuring(measured), fast.measuring(measured), partial),
    ):
        (value, gradient), expected = (side.nll_and_gradient(theta, counts) for side in (ours, theirs))
        np.testing.assert_allclose(value, expected[0], rtol=1e-9)
        np.testing.assert_allclose(gradient, expected[1], rtol=1e-6, atol=1e-7)


def test_a_custom_model_is_fitted_pickled_and_told_from_others():
    pair, twin = custom_pair()
    model, compiled = from_pyhf(*pair), histinfer.load(twin)
    copied = pickle.loads(pickle.dumps(model))
    fit, expected = (Profile(m.likelihood, m.data).free for m in (copied, compiled))
    assert fit.nll == pytest.approx(expected.nll, abs=1e-6)
    k = fit.theta[0, model.names.index("k")]
    assert k**2 == pytest.approx(expected.theta[0, compiled.names.index("k")], rel=1e-3)
    assert model.digest == copied.digest != model.fixing(["k=2"]).digest


@pytest.mark.parametrize(
    ("verb", "key", "options"),
    [
        ("cls", "CLs_obs", {"method": "asymptotic"}),
        ("significance", "Z", {"method": "asymptotic"}),
        ("cls", "CLs_obs", {"method": "asymptotic", "statistic": "tev"}),
    ],
)
def test_a_custom_model_runs_under_the_verbs(verb, key, options):
    ours, expected = (getattr(histinfer, verb)(source, **options) for source in custom_pair())
    assert ours.failed_fits == 0
    assert getattr(ours, key) == pytest.approx(getattr(expected, key), rel=1e-3)


@pytest.mark.parametrize("method", ["hybrid", "bayes"])
def test_methods_that_need_the_kernels_refuse_a_custom_model(method):
    with pytest.raises(InputError, match="custom modifiers"):
        histinfer.limit(custom_pair()[0], method=method)


def test_a_custom_model_gives_the_statistic_of_each_toy():
    pair, twin = custom_pair()
    datasets = np.array([[95, 15, 25, 0], [70, 5, 20, 1], [80, 30, 25, -0.5], [90, 0, 0, 0.2]])
    ours, expected = (histinfer.q_values(histinfer.load(source), datasets, 1.0) for source in (pair, twin))
    np.testing.assert_allclose(ours, expected, atol=2e-3)
