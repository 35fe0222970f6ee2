"""The stand-in for a `pyhf.Model`, alone and under cabinetry."""

import numpy as np
import pyhf
import pytest
from generated import custom_pair, pyhf_model, random_workspace

from histinfer.compat import FastModel, hypotest


def test_it_has_the_models_logpdf():
    for pdf, data in (
        pyhf_model(random_workspace(1, ["negative_sample"]), "code1", "code0"),
        custom_pair()[0],
    ):
        fast, rng = FastModel(pdf), np.random.default_rng(0)
        for spread in (0.1, 0.3, 3):  # the last makes rates negative
            theta = pdf.config.suggested_init() + spread * rng.standard_normal(pdf.config.npars)
            with np.errstate(invalid="ignore"):
                for dataset in (data, np.multiply(data, 2)):
                    expected = pdf.logpdf(theta, dataset)
                    np.testing.assert_allclose(fast.logpdf(theta, dataset), expected, rtol=1e-9, strict=True)


def test_data_of_another_length_are_refused(pair):
    pdf, data = pair
    with pytest.raises(pyhf.exceptions.InvalidPdfData):
        FastModel(pdf).logpdf(pdf.config.suggested_init(), data[1:])


def test_cabinetry_gets_the_same_results_without_pyhfs_logpdf(pair, monkeypatch):
    cabinetry = pytest.importorskip("cabinetry")
    pdf, data = pair
    fast, expected = FastModel(pdf), cabinetry.fit.fit(pdf, data)
    assert hypotest(1.0, data, fast) == hypotest(1.0, data, pdf)
    monkeypatch.delattr(pyhf.Model, "logpdf")
    found = cabinetry.fit.fit(fast, data)
    assert found.best_twice_nll == pytest.approx(expected.best_twice_nll, abs=1e-6)
    np.testing.assert_allclose(found.bestfit, expected.bestfit, atol=1e-4)
    np.testing.assert_allclose(found.uncertainty, expected.uncertainty, rtol=1e-3)
