"""Derivatives against finite differences, and the Newton step against a dense solve."""

import numpy as np
import pytest
from engine.kernels import exp_and_log, inspect
from generated import CODES, large_workspace, pyhf_model, random_workspace

import histinfer


def point(likelihood, seed):
    """With pulls on both sides of 0 and of ±1, and away from those joints."""
    rng = np.random.default_rng(seed)
    theta = rng.uniform(0.8, 1.3, len(likelihood.box.init))
    theta[likelihood.pulls] = np.resize(rng.permutation([-1.4, -0.6, 0.3, 1.2]), len(likelihood.pulls))
    return theta


def differences(function, theta, step):
    """The first and second derivative in each parameter, to fourth order in the step."""
    far_down, down, up, far_up = (function(theta + k * step * np.eye(len(theta))) for k in (-2, -1, 1, 2))
    first = (8 * (up - down) - (far_up - far_down)) / (12 * step)
    return first, (16 * (up + down) - (far_up + far_down) - 30 * function(theta)) / (12 * step**2)


@pytest.mark.parametrize(("normsys", "histosys"), CODES)
@pytest.mark.parametrize("clipping", [{}, {"clip_sample_data": 0.6}, {"clip_bin_data": 9.0}], ids=str)
def test_derivatives(normsys, histosys, clipping):
    workspace = random_workspace(
        3, ["shapefactor", "negative_sample", "one_sided", "zero_auxdata"], channels=4
    )
    model = histinfer.load(pyhf_model(workspace, normsys, histosys, **clipping))
    likelihood, data = model.likelihood, model.data
    for theta in (point(likelihood, seed) for seed in range(3)):
        ones = np.ones(len(theta)), np.ones(likelihood.n_bins)
        jacobian, gradient, curvature, _ = inspect(likelihood, theta, data, *ones)
        slope, bend = differences(lambda points: likelihood.nll(points, data), theta, 3e-4)
        np.testing.assert_allclose(
            jacobian.T, differences(likelihood.rates, theta, 3e-4)[0], rtol=1e-7, atol=1e-8
        )
        np.testing.assert_allclose(gradient, slope, rtol=1e-7, atol=1e-8)
        np.testing.assert_allclose(
            likelihood.nll_and_gradient(theta, data)[1][0], slope, rtol=1e-7, atol=1e-8
        )
        weights = data[: likelihood.n_bins] / likelihood.rates(theta)[0] ** 2
        np.testing.assert_allclose(curvature + weights @ jacobian**2, bend, rtol=1e-5, atol=1e-5)


def test_a_factor_of_zero_keeps_its_derivative():
    model = histinfer.load(random_workspace(4))
    likelihood, theta = model.likelihood, model.likelihood.at(point(model.likelihood, 0), 0)
    gradient = likelihood.nll_and_gradient(theta, model.data)[1][0]
    slope = differences(lambda points: likelihood.nll(points, model.data), theta, 3e-4)[0]
    np.testing.assert_allclose(gradient, slope, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    ("shape", "by_bins"),
    [
        ({"channels": 1, "bins": 1, "pulls": 3}, False),  # every parameter is local
        ({"channels": 2, "bins": 3, "pulls": 30}, True),
        ({"channels": 7, "bins": 2, "pulls": 90, "share": 0.03}, True),
        ({"channels": 3, "bins": 9, "pulls": 6}, False),
        ({"channels": 6, "bins": 7, "pulls": 5, "shapefactors": True}, False),
    ],
    ids=str,
)
def test_the_newton_step(shape, by_bins):
    model = histinfer.load(large_workspace(**shape))
    likelihood, rng = model.likelihood, np.random.default_rng(1)
    assert likelihood.arrays.by_bins == by_bins
    theta = point(likelihood, 0)
    stiffness, variance = 10 ** rng.uniform(-1, 2, len(theta)), 10 ** rng.uniform(0, 2, likelihood.n_bins)
    stiffness[1] = 1e200  # a fixed parameter
    jacobian, gradient, _, step = inspect(likelihood, theta, model.data, stiffness, variance)
    expected = np.linalg.solve(np.diag(stiffness) + jacobian.T / variance @ jacobian, -gradient)
    np.testing.assert_allclose(step, expected, rtol=1e-8, atol=1e-10)


def test_exp_and_log():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-700, 700, 5000), rng.normal(0, 1, 5000), [0, 1e-300, -700, 700]])
    np.testing.assert_allclose(exp_and_log(x)[0], np.exp(x), rtol=1e-15)
    near_one = 1 + rng.normal(0, 1, 5000) * 10 ** rng.uniform(-15, -1, 5000)
    x = np.concatenate([10 ** rng.uniform(-300, 300, 5000), near_one, [1, 2, 0.5, np.sqrt(2)]])
    np.testing.assert_allclose(exp_and_log(x)[1], np.log(x), rtol=1e-15)
