"""An optimizer for `pyhf.set_backend`, which fits pyhf's models with the compiled likelihood."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyhf

from histinfer.compat.arguments import outcome, tensor
from histinfer.engine.arrays import Floats
from histinfer.engine.likelihood import Box, Fits
from histinfer.errors import InputError
from histinfer.methods.covariance import covariance
from histinfer.methods.fitter import Profile
from histinfer.model.from_pyhf import Edits, from_pyhf
from histinfer.model.model import Model

_SETTINGS = ("maxiter", "tolerance", "strategy", "verbose", "solver_options", "errordef", "steps", "method")
_MINUIT_SETTINGS = _SETTINGS[:3]
_DATASETS = 4  # whose minima are kept


def _known(settings: dict[str, Any]) -> dict[str, Any]:
    if unknown := sorted(settings.keys() - _SETTINGS):
        raise pyhf.exceptions.Unsupported(f"The optimizer has no setting {unknown[0]!r}.")
    return {name: value for name, value in settings.items() if name in _MINUIT_SETTINGS and value is not None}


class Optimizer:
    """`pyhf.set_backend("numpy", Optimizer())` makes every fit of pyhf find the lowest minimum, and quickly.

    Bounds are kept as given. An objective other than `twice_nll` goes to pyhf's Minuit optimizer, and only
    then do `maxiter`, `tolerance` and `strategy` matter.
    """

    name = "histinfer"

    def __init__(self, **settings: Any) -> None:
        self.settings = _known(settings)
        self._profiles: dict[str, tuple[Profile, float | None]] = {}  # each with its last fixed strength

    def __repr__(self) -> str:
        return "histinfer.compat.Optimizer()"

    def minimize(
        self,
        objective: Any,
        data: Any,
        pdf: Any,
        init_pars: Any,
        par_bounds: Any,
        fixed_vals: Any = None,
        return_fitted_val: bool = False,
        return_result_obj: bool = False,
        return_uncertainties: bool = False,
        return_correlations: bool = False,
        do_grad: bool | None = None,
        do_stitch: bool = False,
        **kwargs: Any,
    ) -> Any:
        """The parameters, and then those of the correlations, the value and the result that are asked for."""
        settings = self.settings | _known(kwargs)
        model = (
            _model(data, pdf, init_pars, par_bounds, fixed_vals or ()) if _is_likelihood(objective) else None
        )
        if model is None:
            return pyhf.optimize.minuit_optimizer(tolerance=0.01).minimize(
                objective, data, pdf, init_pars, par_bounds, fixed_vals, return_fitted_val, return_result_obj,
                return_uncertainties, return_correlations, do_grad, do_stitch, **settings,
            )  # fmt: skip
        with_errors = return_uncertainties or return_correlations
        result = _result(model, self._fit(model, pdf), with_errors)
        # pyhf's search for a limit starts on the bounds of μ. Where the data rule one out, ∞ is the answer.
        ruled_out = not model.likelihood.box.free[model.likelihood.poi] and np.isinf(float(result.fun))
        if not (result.success or (ruled_out and return_fitted_val and not with_errors)):
            raise pyhf.exceptions.FailedMinimization(result)
        if return_uncertainties:
            result.x = pyhf.tensorlib.stack([result.x, result.unc], axis=1)
        extras = (
            (return_correlations, result.corr),
            (return_fitted_val, result.fun),
            (return_result_obj, result),
        )
        values = (result.x, *(value for wanted, value in extras if wanted))
        return values if len(values) > 1 else values[0]

    def _fit(self, model: Model, pdf: Any) -> Fits:
        """A test fits each dataset with the strength free and fixed. One search for minima serves them all."""
        likelihood, poi = model.likelihood, model.likelihood.poi
        init, lower, upper, free = likelihood.box
        mu, held = float(init[poi]), not free[poi]
        if held:
            suggested = pdf.config.param_set(model.poi).suggested_init[0] if model.poi else mu
            start = likelihood.at(init, np.clip(suggested, lower[poi], upper[poi]))
            likelihood = likelihood.within(Box(start, lower, upper, free | (np.arange(len(free)) == poi)))
        key = replace(model, likelihood=likelihood).digest
        profile, last = self._profiles.pop(key, (Profile(likelihood, model.data), None))
        self._profiles = dict([*self._profiles.items(), (key, (profile, mu if held else last))][-_DATASETS:])
        if held:
            return profile.at(mu)
        if last is not None and lower[poi] <= last <= upper[poi]:
            return profile.best(last, np.zeros(1, np.intp))  # which is never above that fit
        return profile.free


def _is_likelihood(objective: Any) -> bool:
    return objective is pyhf.infer.mle.twice_nll


def _model(data: Any, pdf: Any, init_pars: Any, par_bounds: Any, fixed_vals: Any) -> Model | None:
    """None for what is not a HistFactory likelihood of these data."""
    init, fixed = np.array(init_pars, float), np.zeros(len(init_pars), bool)
    for index, value in fixed_vals:
        init[index], fixed[index] = value, True
    try:
        return from_pyhf(pdf, data, edits=Edits(init.tolist(), par_bounds, fixed.tolist()), literal=True)
    except InputError:
        return None


def _result(model: Model, fit: Fits, with_errors: bool) -> Any:
    likelihood, theta = model.likelihood, np.array(fit.theta[0])
    # The kernels give an event without any rate a large finite cost.
    impossible = ((likelihood.rates(theta)[0] == 0) & (model.data[: likelihood.n_bins] > 0)).any()
    value = np.inf if impossible else model.twice_nll(fit.nll[0])
    success = bool(np.isfinite(value) and not fit.failed[0])
    failure = "The fit did not converge." if np.isfinite(value) else "The likelihood of these data is 0."
    errors, correlations = _errors(model, theta) if with_errors and success else (None, None)
    message = "The fit converged." if success else failure
    return outcome(success, message, x=tensor(theta), fun=tensor(value), unc=errors, corr=correlations)


def _errors(model: Model, theta: Floats) -> tuple[Any, Any]:
    """Both are 0 for a fixed parameter. One that the data do not constrain has an infinite uncertainty."""
    spread = covariance(model.likelihood, model.data, theta)
    matrix, errors = spread.among(np.arange(len(theta))), spread.errors
    widths = np.sqrt(np.diag(matrix))
    inverse = np.divide(1, widths, out=np.zeros(len(theta)), where=(widths > 0) & np.isfinite(errors))
    correlations = matrix * np.outer(inverse, inverse)
    np.fill_diagonal(correlations, errors > 0)
    return tensor(errors), tensor(correlations)
