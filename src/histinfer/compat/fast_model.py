"""A `pyhf.Model` with a compiled `logpdf`, for libraries that bring their own minimiser."""

from typing import Any

import numpy as np
import pyhf

from histinfer.model.from_pyhf import from_pyhf
from histinfer.model.pyhf_likelihood import PyhfLikelihood


class FastModel(pyhf.Model):  # type: ignore[misc]
    """`FastModel(model)` stands in for `model`, and shares its configuration.

    cabinetry installs Minuit for every fit, so `Optimizer` never reaches it, but this model does.
    """

    def __init__(self, model: Any) -> None:
        self.__dict__.update(vars(model))
        self._compiled = from_pyhf(model, np.ones(model.config.nmaindata), literal=True)
        self._constant = b"", 0.0  # of the last dataset

    def logpdf(self, pars: Any, data: Any) -> Any:
        """pyhf's own serves where a rate is negative, for custom modifiers, batches and other backends."""
        likelihood = self._compiled.likelihood
        if pyhf.tensorlib.name != "numpy" or self.batch_size or isinstance(likelihood, PyhfLikelihood):
            return super().logpdf(pars, data)
        theta, values = np.asarray(pars, float), np.asarray(data, float)
        if theta.shape != likelihood.box.init.shape or values.shape != (likelihood.n_data,):
            return super().logpdf(pars, data)
        nll = likelihood.nll(theta, values)
        if not nll[0] < np.inf:
            return super().logpdf(pars, data)
        dataset, constant = self._constant
        if dataset != values.tobytes():
            constant = self._compiled.with_data(values).twice_nll(0) / 2
            self._constant = values.tobytes(), constant
        return -(nll + constant)
