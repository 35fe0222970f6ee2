"""Large models take a Cholesky factor in place of eigenvectors, and must get the same uncertainties."""

import numpy as np
import pytest
from generated import large_workspace

import histinfer
from histinfer.methods import covariance


def test_both_factorisations_agree(monkeypatch):
    model = histinfer.load(large_workspace(channels=2, bins=3, pulls=covariance._LARGE + 30))
    quick = histinfer.fit(model).uncertainties
    monkeypatch.setattr(covariance, "_inverse_factor", lambda _: None)
    by_eigenvectors = histinfer.fit(model).uncertainties
    assert np.concatenate([*quick.values()]) == pytest.approx(
        np.concatenate([*by_eigenvectors.values()]), rel=1e-6
    )
