"""The compiled model against pyhf's."""

import numpy as np
import pyhf
import pytest
from generated import CODES, TRAITS, modifier, pyhf_model, random_workspace, sample, workspace_of

import histinfer
from histinfer.model.from_pyhf import from_pyhf
from histinfer.model.modifiers import KINDS
from histinfer.model.pyhf_likelihood import PyhfLikelihood


def points(model, count, reach):
    """Parameters around the start, with the pulls up to `reach` from 0."""
    rng = np.random.default_rng(5)
    theta = rng.uniform(0.6, 1.5, (count, len(model.names)))
    pulls = model.likelihood.pulls
    theta[:, pulls] = rng.uniform(-reach, reach, (count, len(pulls)))
    return theta


def assert_same_likelihood(model, pdf, data, reach=2.5):
    assert not isinstance(model.likelihood, PyhfLikelihood)
    theta = points(model, 11, reach)
    rates = np.array([pdf.expected_actualdata(point) for point in theta])
    np.testing.assert_allclose(model.likelihood.rates(theta), rates, rtol=1e-9, atol=1e-13 * rates.max())
    nll, allowed = model.likelihood.nll(theta, model.data), (rates > 0).all(axis=1)
    assert allowed.any()
    assert np.isposinf(nll[(rates < 0).any(axis=1)]).all()
    expected = [-2 * pdf.logpdf(point, data)[0] for point in theta[allowed]]
    np.testing.assert_allclose([model.twice_nll(value) for value in nll[allowed]], expected, rtol=1e-9)


@pytest.mark.parametrize(("seed", "trait"), list(enumerate(TRAITS)))
def test_a_workspace_has_pyhfs_likelihood_and_order(seed, trait):
    workspace = random_workspace(seed, [trait, "shapefactor"], channels=3)
    reference = pyhf.Workspace(workspace)
    pdf, model = reference.model(), histinfer.load(workspace)
    config, box = pdf.config, model.likelihood.box
    assert {KINDS[kind] for kind in model.parameters.table["kind"]} >= {
        "lumi",
        "shapefactor",
        "shapesys",
        "staterror",
    }
    assert model.names == config.par_names
    assert model.likelihood.poi == config.poi_index
    assert model.channels == config.channel_slices
    assert box.init.tolist() == config.suggested_init()
    assert (~box.free).tolist() == config.suggested_fixed()
    widened = {(-5, 5): (-np.inf, np.inf), (0, 10): (0, np.inf), (1e-10, 10): (1e-10, np.inf)}
    bounds = [widened.get(tuple(pair), tuple(pair)) for pair in config.suggested_bounds()]
    assert list(zip(box.lower, box.upper, strict=True)) == bounds
    np.testing.assert_allclose(model.data, reference.data(pdf), rtol=1e-14)
    assert_same_likelihood(model, pdf, reference.data(pdf))

    theta = points(model, 1, 0.5)
    np.testing.assert_allclose(model.likelihood.expected(theta)[0], pdf.expected_data(theta[0]), rtol=1e-9)
    by_sample = pdf.main_model.expected_data(theta[0], return_by_sample=True)
    for channel, name, cells in model.samples:
        expected = by_sample[config.samples.index(name), config.channel_slices[channel]]
        np.testing.assert_allclose(model.likelihood.yields(theta)[0, cells], expected, rtol=1e-9)


@pytest.mark.parametrize(("normsys", "histosys"), CODES)
@pytest.mark.parametrize(
    "clipping", [{}, {"clip_sample_data": 0.0}, {"clip_sample_data": 0.7}, {"clip_bin_data": 9.0}], ids=str
)
def test_interpolation_and_clipping(normsys, histosys, clipping):
    workspace = random_workspace(3, ["negative_sample", "one_sided"], channels=4)
    assert len({len(channel["samples"]) for channel in workspace["channels"]}) > 1  # some lack a sample
    pdf, data = pyhf_model(workspace, normsys, histosys, **clipping)
    assert_same_likelihood(from_pyhf(pdf, data), pdf, data, reach=1 if histosys == "code2" else 2.5)


def test_code2_goes_on_along_its_tangent():
    shape = modifier("histosys", "a", {"hi_data": [14.0], "lo_data": [9.0]})
    workspace = workspace_of({"c": ([sample("s", [10], modifier("normfactor", "mu"), shape)], [10])})
    model = from_pyhf(*pyhf_model(workspace, histosys="code2"))
    alpha = np.array([-3, -1, 0.5, 1, 2])
    # The parabola is 10 + 2.5 α + 1.5 α², with the slopes −0.5 and 5.5 at ∓1.
    rates = model.likelihood.rates(np.column_stack([alpha, np.ones(5)]))[:, 0]
    np.testing.assert_allclose(rates, [10, 9, 11.625, 14, 19.5], rtol=1e-12)


def test_shared_names_stated_settings_and_bins_without_uncertainty():
    def background(channel, errors):
        shared = modifier("staterror", "stat", errors), modifier("shapefactor", "shape")
        return sample("b", [8, 5], *shared, modifier("shapesys", f"own_{channel}", errors[::-1]))

    signal = sample("s", [2, 0], modifier("normfactor", "mu"), modifier("normsys", "a", {"hi": 1, "lo": 1}))
    settings = [
        {"name": "a", "auxdata": [0.4], "inits": [0.2], "fixed": True},
        {"name": "own_y", "factors": [30.0, 4.0], "auxdata": [25.0, 0.0], "fixed": False},
        {"name": "mu", "bounds": [[-2, 30]], "inits": [3.0]},
    ]
    channels = {
        "z": ([signal, background("z", [0.0, 1.0])], [9, 4.5]),
        "y": ([background("y", [2.0, 0.0])], [7, 0]),
    }
    workspace = workspace_of(channels, settings)
    pdf, data = pyhf_model(workspace)
    for model in (histinfer.load(workspace), from_pyhf(pdf, data)):
        assert model.names == pdf.config.par_names
        assert model.likelihood.box.init.tolist() == pdf.config.suggested_init()
        assert (~model.likelihood.box.free).tolist() == pdf.config.suggested_fixed()
        assert model.likelihood.box.lower[model.likelihood.poi] == -2
        assert_same_likelihood(model, pdf, data)
