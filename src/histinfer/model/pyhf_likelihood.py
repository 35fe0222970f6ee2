"""The likelihood of a `pyhf.Model` that the kernels cannot express: pyhf gives the rates and iminuit fits."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pyhf
from scipy.special import kl_div

from histinfer.engine.arrays import Flags, Floats, Indices, Table
from histinfer.engine.levers import Lever
from histinfer.engine.likelihood import Box, Fits, Likelihood
from histinfer.engine.rates import TINY
from histinfer.errors import InputError

_STEP = 1e-6  # of a numerical derivative, relative
_OFF_BOUND = 1e-3  # Minuit's mapping of a bounded parameter has no slope on the bound itself


def call_pyhf(pdf: Any, function: Callable[..., Any], *rows: Floats, **options: Any) -> Floats:
    """A function of the model at one point, whatever its backend and batch size."""
    size = pdf.batch_size
    tensors = (pyhf.tensorlib.astensor(np.tile(row, (size, 1)) if size else row) for row in rows)
    values = np.asarray(pyhf.tensorlib.to_numpy(function(*tensors, **options)), float)
    return np.asarray(values[0]) if size else values


def trial_point(box: Box, seed: int = 0) -> Floats:
    """A point near the start at which every modifier acts. A pull that starts at 0 stays within ±1."""
    offsets = np.random.default_rng(seed).uniform(-0.3, 0.3, len(box.init))
    return np.clip(box.init + offsets, box.lower, box.upper)


class PyhfLikelihood(Likelihood):
    """As `Likelihood`, for custom modifiers. Toys are fitted to their nearest minimum."""

    def __init__(
        self, pdf: Any, constraints: tuple[Table, Table], pulls: Indices, box: Box, poi: int
    ) -> None:
        config = pdf.config
        self.pdf, self.box, self.poi, self.pulls = pdf, box, poi, pulls
        self.normals, self.poissons = constraints
        self.n_bins, self.n_data = config.nmaindata, config.nmaindata + config.nauxdata
        self._exposure = np.ones(self.n_bins)
        bins = np.arange(self.n_bins)
        self._cells = np.concatenate(
            [
                config.samples.index(sample) * self.n_bins + bins[config.channel_slices[channel]]
                for channel, samples in sorted(sample_names(pdf).items())
                for sample in samples
            ]
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    @property
    def arrays(self) -> Any:  # type: ignore[override]
        raise InputError(
            "This method needs histinfer's compiled likelihood, which a model with custom modifiers does not "
            "have. Use method='asymptotic' or 'frequentist', or express the model in pyhf's own modifiers."
        )

    def measuring(self, bins: Flags) -> Self:
        other = copy.copy(self)
        other._exposure = bins.astype(float)
        return other

    @property
    def levers(self) -> list[Lever]:
        return []

    def probe(self, theta: Floats, data: Floats) -> tuple[Floats, Floats]:
        """The kernel's bound on what a restart can gain needs the form of each modifier, so none is proposed."""
        return np.zeros((len(theta), len(self.pulls))), theta[:, self.pulls]

    @property
    def work(self) -> int:
        return 100_000 * len(self.box.init)  # a step takes two calls of pyhf for each parameter

    def fingerprint(self) -> list[bytes]:
        """Custom code has no bytes of its own, so its rates at a few points stand for it."""
        rates = self.rates(np.array([trial_point(self.box, seed) for seed in range(4)]))
        tables = [table[name] for table in (self.normals, self.poissons) for name in table.dtype.names]
        return [np.asarray(part).tobytes() for part in (rates, *tables, *self.box, self.poi, self._exposure)]

    def pattern(self) -> tuple[Indices, Indices]:
        moved = np.any([self._jacobian(trial_point(self.box, seed)) for seed in range(2)], axis=0)
        parameters, bins = np.nonzero(moved)
        return bins, parameters

    def _rates(self, theta: Floats, **options: Any) -> Floats:
        return call_pyhf(self.pdf, self.pdf.main_model.expected_data, theta, **options)

    def _jacobian(self, theta: Floats) -> Floats:
        """∂ν/∂θ, (parameters, bins), by differences that do not leave the bounds."""
        jacobian = np.zeros((len(theta), self.n_bins))
        for j, value in enumerate(theta):
            step, up, down = _STEP * max(1, abs(value)), theta.copy(), theta.copy()
            up[j] = min(value + step, max(value, self.box.upper[j]))
            down[j] = max(value - step, min(value, self.box.lower[j]))
            if up[j] > down[j]:
                jacobian[j] = (self._rates(up) - self._rates(down)) / (up[j] - down[j])
        return jacobian

    def _nll(self, theta: Floats, data: Floats, rates: Floats) -> float:
        normals, poissons = self.normals, self.poissons
        means = np.maximum(poissons["factor"] * theta[poissons["parameter"]], TINY)
        total = (
            kl_div(data[: self.n_bins], rates + TINY) @ self._exposure
            + 0.5 * normals["weight"] @ (theta[normals["parameter"]] - data[normals["datum"]]) ** 2
            + kl_div(data[poissons["datum"]], means).sum()
            if (rates >= 0).all()
            else np.inf
        )
        return float(total) if total < np.inf else np.inf

    def _gradient(self, theta: Floats, data: Floats, rates: Floats) -> Floats:
        gradient = self._jacobian(theta) @ (self._exposure - data[: self.n_bins] / (rates + TINY))
        j = self.normals["parameter"]
        gradient[j] += self.normals["weight"] * (theta[j] - data[self.normals["datum"]])
        j = self.poissons["parameter"]
        gradient[j] += self.poissons["factor"] - data[self.poissons["datum"]] / np.maximum(theta[j], TINY)
        return gradient

    def _evaluate(self, theta: Floats, data: Floats | None, want: str = "") -> tuple[Floats, Floats]:
        theta, data = np.atleast_2d(theta), np.atleast_2d(np.zeros(self.n_data) if data is None else data)
        size = max(len(theta), len(data)) if len(theta) and len(data) else 0
        width = {"cell": len(self._cells), "gradient": len(self.box.init)}.get(want, self.n_bins)
        values, outputs = np.empty(size), np.empty((size, width))
        for i in range(size):
            point, dataset = theta[min(i, len(theta) - 1)].astype(float), data[min(i, len(data) - 1)]
            if i < len(theta):
                rates = self._rates(point)
            values[i] = self._nll(point, dataset, rates)
            if want == "cell":
                outputs[i] = self._rates(point, return_by_sample=True).ravel()[self._cells]
            else:
                outputs[i] = self._gradient(point, dataset, rates) if want == "gradient" else rates
        return values, outputs

    def _callables(self, data: Floats) -> tuple[Callable[[Floats], float], None]:
        return (lambda theta: self._nll(theta, data, self._rates(theta))), None

    def descend(
        self,
        data: Floats,
        rows: Indices,
        starts: Floats,
        tolerance: float,
        patience: int,
        rivals: Floats | None = None,
    ) -> Fits:
        _, lower, upper, free = self.box
        margin = _OFF_BOUND * np.minimum(upper - lower, 1)
        return self.minuit(
            data, rows, np.where(free, np.clip(starts, lower + margin, upper - margin), starts), tolerance
        )


def sample_names(pdf: Any) -> dict[str, list[str]]:
    """The samples of each channel. pyhf fills in absent ones with 0, which a positive floor then lifts."""
    lifted = (pdf.main_model.clip_sample_data or 0) > 0
    return {
        channel["name"]: pdf.config.samples if lifted else sorted(s["name"] for s in channel["samples"])
        for channel in pdf.spec["channels"]
    }
