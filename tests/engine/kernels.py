"""Kernels that hand the engine's inner quantities to the tests."""

import numpy as np

from histinfer.engine.elementary import exp, log
from histinfer.engine.jit import kernel
from histinfer.engine.lanes import WIDTH
from histinfer.engine.objective import derivatives, nll, set_residuals
from histinfer.engine.scratch import load_rows, new_buffer, new_point, save_rows, take
from histinfer.engine.solve import new_system, newton_step


@kernel
def _exp_and_log(buffer, x, result):
    lanes = take(buffer, 2)
    for first in range(0, len(x), WIDTH):
        load_rows(lanes, x, first)
        lanes[0], lanes[1] = exp(lanes[0]), log(lanes[0])
        save_rows(lanes, result, first)


def exp_and_log(x):
    result = np.empty((len(x), 2))
    _exp_and_log(np.ones(10 * WIDTH), x[:, None].copy(), result)
    return result.T


@kernel
def _inspect(m, buffer, given, found):
    theta, data, stiffness, variance = given
    jacobian, gradient, curvature, step = found
    w, s = new_point(m, buffer), new_system(m, buffer)
    load_rows(w.theta, theta, 0)
    load_rows(w.data, data, 0)
    load_rows(s.stiffness, stiffness, 0)
    load_rows(s.variance, variance, 0)
    for j in range(len(m.columns)):
        s.softness[j] = 1.0 / s.stiffness[j]
    nll(m, w)
    set_residuals(m, w)
    derivatives(m, w)
    newton_step(m, w, s)
    save_rows(w.jacobian, jacobian, 0)
    save_rows(w.gradient, gradient, 0)
    save_rows(w.curvature, curvature, 0)
    save_rows(s.step, step, 0)


def inspect(likelihood, theta, data, stiffness, variance):
    """The dense Jacobian, the gradient and the curvature at a point, and the Newton step for D and 1/W."""
    m = likelihood.arrays
    found = np.empty((1, m.n_slots)), *np.empty((3, 1, len(theta)))
    given = tuple(np.array([row], float) for row in (theta, data, stiffness, variance))
    _inspect(m, new_buffer(m), given, found)
    jacobian = np.zeros((m.n_bins, len(theta)))
    jacobian[likelihood.pattern()] = found[0][0, m.entries["slot"]]
    return jacobian, *(values[0] for values in found[1:])
