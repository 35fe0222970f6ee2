"""The signal points of a search, with the data that they have in common."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from histinfer.engine.arrays import Floats, Indices
from histinfer.errors import InputError
from histinfer.methods.look_elsewhere.signals import Signal
from histinfer.model.model import Model
from histinfer.toys import seeds

Datum = tuple[str, str, int]  # the kind, the channel or parameter, and the bin


def _data_names(model: Model) -> list[Datum]:
    counts = [
        ("count", name, i) for name, bins in model.channels.items() for i in range(bins.stop - bins.start)
    ]
    constrained = set(model.parameters.constrained().tolist())
    poisson = set(model.likelihood.poissons["parameter"].tolist())
    return counts + [
        ("poisson" if j in poisson else "normal", name, j - place.start)
        for name, place in model.parameters.places.items()
        for j in range(place.start, place.stop)
        if j in constrained
    ]


class Search:
    """Patches may add and remove channels and parameters, so the data of all points are joined by name."""

    def __init__(self, names: Sequence[str], signals: Sequence[Signal]) -> None:
        self.names, self.signals = names, signals
        # Of points that tie within the fits' accuracy, the first is the best on every machine.
        q = np.array([signal.q_obs for signal in signals])
        self.best = int(np.argmax(q >= q.max() * (1 - 1e-9)))
        self.q_obs = float(q[self.best])
        self.level = math.sqrt(self.q_obs)
        # A datum belongs to the first point in this order that has it.
        self.order = [self.best, *(int(i) for i in np.argsort(-q, kind="stable") if i != self.best)]
        places: dict[Datum, int] = {}
        found = {
            i: np.array([places.setdefault(name, len(places)) for name in _data_names(signals[i].model)])
            for i in self.order
        }
        self.columns: list[Indices] = [found[i] for i in range(len(signals))]  # in the joined data
        self.n_data = len(places)
        self._require_same_counts()

    def joined(self, values: Sequence[Floats]) -> Floats:
        """One value for each joined datum, from one for each datum of each point."""
        joined = np.empty(self.n_data)
        for i in reversed(self.order):
            joined[self.columns[i]] = values[i]
        return joined

    def _require_same_counts(self) -> None:
        observed = self.joined([signal.model.data for signal in self.signals])
        for name, signal, columns in zip(self.names, self.signals, self.columns, strict=True):
            model, bins = signal.model, slice(signal.model.likelihood.n_bins)
            differing = np.flatnonzero(~np.isclose(model.data[bins], observed[columns[bins]], rtol=1e-6))
            if len(differing):
                way_out = (
                    "Blind it with --data asimov, without a strength, and keep the background the same."
                    if model.blind
                    else "Give channels with different selections different names, if they share no events."
                )
                raise InputError(
                    f"Point {name!r} has other data than the other points in "
                    f"{model.describe_bin(differing[0])}, so they are not one search. {way_out}"
                )

    @cached_property
    def scores(self) -> Floats:
        """(points, joined data). The product of two rows is the correlation of their signed √q(0)."""
        scores = np.zeros((len(self.signals), self.n_data))
        for row, signal, columns in zip(scores, self.signals, self.columns, strict=True):
            row[columns] = signal.score
        return scores

    @cached_property
    def digest(self) -> str:
        return seeds.digest([[s.model.digest for s in self.signals], [c.tolist() for c in self.columns]])
