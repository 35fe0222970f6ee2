"""Background-only experiments that all the points of a search share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from histinfer.engine.arrays import Floats, Indices
from histinfer.engine.likelihood import Likelihood
from histinfer.errors import InputError
from histinfer.methods.analysis import Analysis
from histinfer.methods.ensembles.experiments import Experiments, Frequentist, experiments
from histinfer.methods.look_elsewhere.search import Search
from histinfer.methods.look_elsewhere.signals import widths
from histinfer.methods.nuisance.prior import control_channels


class View(NamedTuple):
    """One point's data in a shared experiment: offset + scale × its columns.

    That is exact, except for the Poisson terms in `recounted`, whose mean is not the shared one.
    """

    columns: Indices
    offset: Floats
    scale: Floats
    recounted: Indices
    shared_means: Floats
    own_means: Floats

    def data(self, shared: Floats, uniform: Floats) -> Floats:
        """`uniform` places each count within its step of the cumulative distribution."""
        own = shared[:, self.columns]
        data = self.offset + self.scale * own
        if len(self.recounted):
            from scipy.stats import poisson

            counts, mean = own[:, self.recounted], self.shared_means
            tail = poisson.sf(counts, mean) + uniform[:, self.columns[self.recounted]] * poisson.pmf(
                counts, mean
            )
            data[:, self.recounted] = poisson.isf(np.clip(tail, 1e-15, 1 - 1e-15), self.own_means)
        return data


@dataclass(frozen=True)
class SharedEnsemble:
    experiments: Experiments
    likelihood: Likelihood  # that generates, where `experiments` need one
    observed: Floats  # in the columns of a shared experiment
    typical: Frequentist  # the same data at the fitted parameters
    views: list[View]

    @classmethod
    def frequentist(cls, search: Search) -> Self:
        """At the best point's θ̂(0). All see the same counts, and the same pull of each auxiliary datum."""
        signals = search.signals
        owns = [Frequentist.at(signal.likelihood, signal.background) for signal in signals]
        factors = [np.ones(signal.likelihood.n_data) for signal in signals]
        for signal, factor in zip(signals, factors, strict=True):
            factor[signal.likelihood.poissons["datum"]] = signal.likelihood.poissons["factor"]
        joined = Frequentist(
            search.joined([own.means for own in owns]), search.joined([own.sigmas for own in owns])
        )
        joined_factors, joined_widths, views = search.joined(factors), widths(joined), []
        for own, factor, columns in zip(owns, factors, search.columns, strict=True):
            shared = joined.means[columns]
            means = shared * _ratio(factor, joined_factors[columns])
            scale = _ratio(widths(Frequentist(means, own.sigmas)), joined_widths[columns])
            other = np.flatnonzero(means != shared)
            views.append(View(columns, means - scale * shared, scale, other, shared[other], means[other]))
        observed = search.joined([signal.model.data for signal in signals])
        return cls(joined, signals[search.best].likelihood, observed, joined, views)

    @classmethod
    def hybrid(cls, search: Search, analysis: Analysis, generator: int) -> Self:
        """From the prior of `analysis`, which is that of the point `generator`. Only counts are shared."""
        source, views = experiments(analysis, "hybrid", 0.0), []
        place = np.zeros(search.n_data, np.intp)
        place[search.columns[generator]] = np.arange(len(source.drawn))
        drawn = np.zeros(search.n_data, bool)
        drawn[search.columns[generator]] = source.drawn
        for signal, columns in zip(search.signals, search.columns, strict=True):
            offset, none = np.where(drawn[columns], 0, signal.model.data), np.empty(0)
            views.append(View(place[columns], offset, drawn[columns] * 1.0, none.astype(np.intp), none, none))
        typical = Frequentist.at(analysis.likelihood, search.signals[generator].background)
        return cls(source, analysis.likelihood, analysis.model.data, typical, views)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.ones(len(top)), where=bottom > 0))


def generating_point(search: Search) -> int:
    """The point whose prior the hybrid ensemble draws from: the most significant one that has every bin."""
    counts = [
        set(c[: s.likelihood.n_bins].tolist()) for s, c in zip(search.signals, search.columns, strict=True)
    ]
    everything = set().union(*counts)
    for i in search.order:
        if counts[i] == everything:
            return i
    raise InputError(
        "No signal point has all the channels of the others, so no prior covers the search. "
        "Use --method frequentist."
    )


def common_control(analyses: Sequence[Analysis]) -> tuple[str, ...]:
    """The channels that are control channels in every point that has them."""
    chosen = [set(control_channels(analysis)) for analysis in analyses]
    tested = set().union(*(a.model.channels.keys() - own for a, own in zip(analyses, chosen, strict=True)))
    return tuple(sorted(set().union(*chosen) - tested))
