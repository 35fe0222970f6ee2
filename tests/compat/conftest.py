import logging

import numpy as np
import pyhf
import pytest
from generated import pyhf_model, random_workspace


@pytest.fixture(autouse=True)
def precise_pyhf():
    """pyhf's backend is global, so every test starts from the same one and leaves the default behind."""
    logging.getLogger("pyhf").setLevel(logging.ERROR)
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-12))
    yield
    pyhf.set_backend("numpy", "scipy")


@pytest.fixture
def pair():
    """A model with every modifier but shapefactor, and its data."""
    return pyhf_model(random_workspace(9, channels=1, pulls=2))


@pytest.fixture
def assert_alike():
    """Compare nested tuples and lists of arrays: their types and shapes, and their values."""

    def compare(ours, theirs, **tolerances):
        assert type(ours) is type(theirs)
        if isinstance(theirs, tuple | list):
            assert len(ours) == len(theirs)
            for both in zip(ours, theirs, strict=True):
                compare(*both, **tolerances)
        else:
            np.testing.assert_allclose(ours, theirs, strict=True, **tolerances)

    return compare
