"""The fits that statistics are made of: quick ones for a chunk of toys, thorough ones for one dataset."""

from collections.abc import Iterable
from functools import cached_property
from typing import Protocol

import numpy as np

from histinfer.engine import search
from histinfer.engine.arrays import Flags, Floats, Indices
from histinfer.engine.likelihood import Fits, Likelihood

TOY_TOLERANCE = 1e-4  # on nll
_FINEST = 1e-13
_FIRST_STARTS, _MORE_STARTS = 32, 160


class Fitter(Protocol):
    likelihood: Likelihood
    data: Floats  # (datasets, data)
    failed: Flags  # (datasets) whether any fit so far has failed
    thorough: bool  # whether to forgo short cuts that assume a single minimum

    def at(self, mu: float) -> Fits:
        """The minimum of each dataset with the strength held at `mu`."""

    def best(self, mu: float, rows: Indices) -> Fits:
        """The minimum of these datasets with the strength free. Never above `at(mu)`, which it may lower."""


class ToyFitter:
    """Every fit starts from the initial values, so that q depends on the dataset alone."""

    thorough = False

    def __init__(self, likelihood: Likelihood, data: Floats, tolerance: float = TOY_TOLERANCE) -> None:
        self.likelihood, self.data, self.tolerance = likelihood, data, tolerance
        self.failed = np.zeros(len(data), bool)
        self._held = likelihood.conditional()
        self._fits: dict[float, Fits] = {}

    def at(self, mu: float) -> Fits:
        if mu not in self._fits:
            start = self.likelihood.at(self.likelihood.box.init, mu)
            fits = search.minimise(self._held, self.data, start, self.tolerance)
            for other, known in self._fits.items() if self.likelihood.levers else ():
                self._try_valley(np.arange(len(fits)), known.theta, fits, mu)
                self._try_valley(np.arange(len(fits)), fits.theta, known, other)
            self._fits[mu] = fits
            self.failed |= fits.failed & np.isfinite(fits.nll)
        return self._fits[mu]

    def _try_valley(self, rows: Indices, theta: Floats, held: Fits, mu: float) -> None:
        """Where another fit of the same data has found a valley, the one at `mu` may belong there too."""
        search.restart(self._held, self.data, held, rows, self.likelihood.at(theta, mu), self.tolerance)

    def best(self, mu: float, rows: Indices) -> Fits:
        held = self.at(mu)
        fits = search.nearest(self.likelihood, self.data, held.theta[rows], self.tolerance, rows)
        before = fits.nll.copy()
        if (
            len(self.likelihood.pulls) or fits.failed.any()
        ):  # otherwise the copy of the data is the whole cost
            search.deepen(self.likelihood, self.data[rows], fits, self.tolerance)
        moved = np.flatnonzero((fits.nll < before - 0.01) | bool(self.likelihood.levers))
        self._try_valley(rows[moved], fits.theta[moved], held, mu)
        self.failed[rows] |= fits.failed
        return fits


class Profile:
    """The lowest minima of one observed or Asimov dataset, from many starts.

    `hints` are minima that are known already. With them the wide search for such minima is skipped.
    """

    thorough = True

    def __init__(self, likelihood: Likelihood, data: Floats, hints: Floats | None = None) -> None:
        self.likelihood, self.data = likelihood, data[None]
        self.failed = np.zeros(1, bool)
        self._held = likelihood.conditional()
        self._rough = bool(self._held.box.free[likelihood.pulls].any())  # only pulls make second minima
        self._fits: dict[float, Fits] = {}
        self._hints = hints

    def _descend(self, likelihood: Likelihood, starts: Floats) -> Fits:
        return likelihood.descend(self.data, np.zeros(len(starts), np.intp), starts, search.ROUGH, 300)

    @cached_property
    def minima(self) -> Floats:
        """The lowest few local minima with the strength free or 0, which seed every later fit."""
        likelihood, init = self.likelihood, self.likelihood.box.init
        if self._hints is not None or not self._rough:
            return init[None] if self._hints is None else self._hints
        found = []
        for fit, start in ((likelihood, init), (self._held, likelihood.at(init, 0))):
            for count in (_FIRST_STARTS // 2, _MORE_STARTS):
                fits = self._descend(
                    fit, start + search.scatter(fit, count) * np.linspace(0, 1.5, count)[:, None]
                )
                order = np.argsort(fits.nll)
                distinct = order[~(np.diff(fits.nll[order], prepend=-np.inf) < 5 * search.ROUGH)]
                distinct = distinct[fits.nll[distinct] <= fits.nll[order[0]] + 3]
                if len(distinct) <= 1:
                    break
            found.append(fits.theta[distinct[:4]])
        return np.concatenate(found)

    def _lowest(self, likelihood: Likelihood, mus: Floats | None, more: Floats | None = None) -> Fits:
        """One fit for each of `mus`, or one with the strength free."""
        starts = self.minima if more is None else np.concatenate([self.minima, more])
        if self._rough:
            count = max(1, 8 - len(starts)) if len(self.minima) <= 3 else 24
            scattered = starts[0] + 0.8 * search.scatter(likelihood, count - 1)
            starts = np.concatenate([starts, [likelihood.box.init], scattered])
        size = 1 if mus is None else len(mus)
        rows, starts = np.repeat(np.arange(size), len(starts)), np.tile(starts, (size, 1))
        trials = self._descend(likelihood, starts if mus is None else likelihood.at(starts, mus[rows]))
        winners = trials.theta.reshape(size, -1, starts.shape[1])[
            np.arange(size), trials.nll.reshape(size, -1).argmin(axis=1)
        ]
        fits = search.minimise(likelihood, np.repeat(self.data, size, axis=0), winners, _FINEST)
        self.failed |= (fits.failed & np.isfinite(fits.nll)).any()
        return fits

    def prepare(self, mus: Iterable[float]) -> None:
        """Fit at several strengths at once, which costs little more than at one."""
        new = sorted({float(mu) for mu in mus} - self._fits.keys())
        if new:
            fits = self._lowest(self._held, np.array(new))
            self._fits |= {mu: fits[i : i + 1] for i, mu in enumerate(new)}

    def at(self, mu: float) -> Fits:
        self.prepare([mu])
        return self._fits[mu]

    def theta(self, mu: float) -> Floats:
        """θ̂(μ), with μ in its place."""
        return np.asarray(self.at(mu).theta[0])

    @cached_property
    def free(self) -> Fits:
        """The best fit, with the strength free unless the likelihood fixes it."""
        init, _, _, free = self.likelihood.box
        poi = self.likelihood.poi
        return self._lowest(self.likelihood, None) if free[poi] else self.at(float(init[poi]))

    @property
    def mu_hat(self) -> float:
        return float(self.free.theta[0, self.likelihood.poi])

    def best(self, mu: float, rows: Indices) -> Fits:
        if self.at(mu).nll[0] < self.free.nll[0] - 1e-6:
            self.free = self._lowest(self.likelihood, None, self.at(mu).theta)
        return self.free[rows]
