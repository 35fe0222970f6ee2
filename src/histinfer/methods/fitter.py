"""The fits that statistics are made of: quick ones for a chunk of toys, thorough ones for one dataset."""

from bisect import bisect
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np

from histinfer.engine import search
from histinfer.engine.arrays import Flags, Floats, Indices
from histinfer.engine.likelihood import Fits, Likelihood

TOY_TOLERANCE, EXACT_TOLERANCE = 1e-4, 1e-10  # on nll, of a toy and of an outcome of an exact sum
_FINEST, _FOLLOWED = 1e-13, 1e-8  # tolerances of a searched fit, and of one that only narrows a bracket
_FIRST_STARTS, _MORE_STARTS = 32, 160
_TRACE = 1e-6  # events
_NEIGHBOURS = 1.35  # the largest ratio of two strengths between which no new valley is looked for


class Fitter(Protocol):
    likelihood: Likelihood
    data: Floats  # (datasets, data)
    failed: Flags  # (datasets) whether any fit so far has failed

    def at(self, mu: float) -> Fits:
        """The minimum of each dataset with the strength held at `mu`."""

    def best(self, mu: float, rows: Indices) -> Fits:
        """The minimum of these datasets with the strength free. Never above `at(mu)`, which it may lower."""

    def guide(self, mu: float) -> Floats:
        """∂nll/∂μ at `mu` where its sign tells on which side μ̂ lies, and NaN where only `best` can."""
        return np.full(len(self.data), np.nan)


def _signal_has_faded(likelihood: Likelihood, theta: Floats, mu: float) -> Flags:
    """Where a fit has used the signal's own uncertainties to remove most of it.

    The likelihood is then flat in μ, or falls towards μ = ∞, and its slope says nothing of μ̂.
    """

    def signal(points: Floats) -> Floats:
        return likelihood.rates(points) - likelihood.rates(likelihood.at(points, 0))

    points = likelihood.at(likelihood.box.init + np.outer([0, 0.3], likelihood.nuisances), mu)
    nominal, moved = signal(points)
    if np.allclose(moved, nominal, rtol=1e-6, atol=0):  # the signal has no uncertainties
        return np.zeros(len(theta), bool)
    weight = nominal / (np.abs(likelihood.rates(points[0])[0]) + 1)
    return np.asarray(signal(theta) @ weight < 0.4 * nominal @ weight)


class ToyFitter(Fitter):
    """Every fit starts from the initial values, so that q depends on the dataset alone."""

    def __init__(self, likelihood: Likelihood, data: Floats, tolerance: float = TOY_TOLERANCE) -> None:
        self.likelihood, self.data, self.tolerance = likelihood, data, tolerance
        self.failed = np.zeros(len(data), bool)
        self._held = likelihood.conditional()
        self._fits: dict[float, Fits] = {}
        self._fading: dict[float, Flags] = {}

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

    def _faded(self, mu: float) -> Flags:
        if mu not in self._fading:
            self._fading[mu] = _signal_has_faded(self.likelihood, self.at(mu).theta, mu)
        return self._fading[mu]

    def guide(self, mu: float) -> Floats:
        held = self.at(mu)
        return np.where(self._faded(mu) | np.isinf(held.nll), np.nan, held.slope)

    def _try_valley(self, rows: Indices, theta: Floats, held: Fits, mu: float) -> None:
        """Where another fit of the same data has found a valley, the one at `mu` may belong there too."""
        search.restart(self._held, self.data, held, rows, self.likelihood.at(theta, mu), self.tolerance)

    def best(self, mu: float, rows: Indices) -> Fits:
        held = self.at(mu)
        fits = search.nearest(self.likelihood, self.data, held.theta[rows], self.tolerance, rows)
        before, faded = fits.nll.copy(), np.flatnonzero(self._faded(mu)[rows])
        if len(faded):
            start = self.likelihood.at(self.likelihood.box.init, 0)
            search.keep_lower(
                fits, faded, search.nearest(self.likelihood, self.data, start, self.tolerance, rows[faded])
            )
        if len(self.likelihood.pulls) or fits.failed.any():  # else copying the data is the whole cost
            search.deepen(self.likelihood, self.data[rows], fits, self.tolerance)
        moved = np.flatnonzero((fits.nll < before - 0.01) | bool(self.likelihood.levers))
        self._try_valley(rows[moved], fits.theta[moved], held, mu)
        self.failed[rows] |= fits.failed
        return fits


def _lowest_valleys(theta: Floats, nll: Floats) -> Floats:
    """Up to four distinct minima, none of them far above the lowest."""
    order = np.argsort(nll)
    with np.errstate(invalid="ignore"):  # ∞ − ∞
        distinct = order[~(np.diff(nll[order], prepend=-np.inf) < 5 * search.ROUGH)]
    return np.asarray(theta[distinct[nll[distinct] <= nll[order[0]] + 3][:4]])


def _without_traces(likelihood: Likelihood, data: Floats) -> Floats:
    """A fit that empties a bin leaves 1e-11 events in its Asimov data. Only a count of 0 gets the barrier."""
    counts = data[: likelihood.n_bins]
    if not (traces := np.flatnonzero((counts > 0) & (counts < _TRACE))).size:
        return data
    data = data.copy()
    data[traces[counts[traces] < _TRACE * likelihood.rates(likelihood.box.init)[0, traces]]] = 0
    return data


class Profile(Fitter):
    """The lowest minima of one observed or Asimov dataset, from many starts.

    `hints` are minima that are known already. With them the wide search for such minima is skipped.
    """

    def __init__(self, likelihood: Likelihood, data: Floats, hints: Floats | None = None) -> None:
        self.likelihood, self.data = likelihood, _without_traces(likelihood, data)[None]
        self.failed = np.zeros(1, bool)
        self._held = likelihood.conditional()
        self._rough = bool(self._held.box.free[likelihood.pulls].any())  # only pulls make second minima
        self._fits: dict[float, Fits] = {}
        self._valleys: dict[float, Floats] = {}  # the lowest few minima at each strength that was searched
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
                if len(valleys := _lowest_valleys(fits.theta, fits.nll)) <= 1:
                    break
            found.append(valleys)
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
        theta, nll = trials.theta.reshape(size, -1, starts.shape[1]), trials.nll.reshape(size, -1)
        winners = theta[np.arange(size), nll.argmin(axis=1)]
        fits = search.minimise(
            likelihood, np.repeat(self.data, size, axis=0), winners, _FINEST, thorough=True
        )
        self.failed |= (fits.failed & np.isfinite(fits.nll)).any()
        for i, mu in enumerate(() if mus is None else mus.tolist()):
            self._valleys[mu] = _lowest_valleys(
                np.vstack([fits.theta[i], theta[i]]), np.append(fits.nll[i] - search.ROUGH, nll[i])
            )
        return fits

    def _search(self, mus: list[float]) -> None:
        if mus:
            fits = self._lowest(self._held, np.array(mus))
            self._fits |= {mu: fits[i : i + 1] for i, mu in enumerate(mus)}

    def _follow(self, mus: list[float]) -> None:
        """Fit at those of `mus` that lie between two close searched strengths, from the valleys of both."""
        searched = sorted(self._valleys)
        starts = {
            mu: self.likelihood.at(np.vstack([self._valleys[end] for end in searched[k - 1 : k + 1]]), mu)
            for mu in mus
            if 0 < (k := bisect(searched, mu)) < len(searched) and searched[k] < _NEIGHBOURS * searched[k - 1]
        }
        if not starts:
            return
        trials = self._descend(self._held, np.vstack([*starts.values()]))
        bounds = pairwise(accumulate(map(len, starts.values()), initial=0))
        winners = trials.theta[[first + trials.nll[first:stop].argmin() for first, stop in bounds]]
        fits = search.nearest(self._held, self.data, winners, _FOLLOWED, np.zeros(len(winners), np.intp))
        self._fits |= {mu: fits[i : i + 1] for i, mu in enumerate(starts) if not fits.failed[i]}

    def prepare(self, mus: Iterable[float], follow: bool = False) -> None:
        """Fit at several strengths at once, which costs little more than at one.

        `follow` spares most of the search, but lets the last digits of a fit depend on the fits before it.
        """
        new = sorted({float(mu) for mu in mus} - self._fits.keys())
        if follow:
            self._follow(new)
        self._search([mu for mu in new if mu not in self._fits])

    def at(self, mu: float) -> Fits:
        if mu not in self._fits:
            self._search([float(mu)])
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
