"""The independent factors of a density: sets of bins that no nuisance parameter links."""

from typing import NamedTuple

import numpy as np

from histinfer.engine.arrays import Flags, Indices
from histinfer.engine.likelihood import Likelihood


class Groups(NamedTuple):
    """All the factors that have the same number of parameters."""

    parameters: Indices  # (groups, dimensions)
    bins: Indices  # group by group
    starts: Indices  # (groups) where each group's bins begin

    def bins_of(self, group: int) -> Indices:
        return self.bins[
            self.starts[group] : self.starts[group + 1] if group + 1 < len(self.starts) else None
        ]

    def only(self, group: int) -> "Groups":
        return Groups(self.parameters[group : group + 1], self.bins_of(group), np.zeros(1, np.intp))


def split(likelihood: Likelihood, moving: Flags, wanted: Flags) -> dict[int, Groups]:
    """The factors that the `wanted` bins fall into, by their number of `moving` parameters."""
    bins, parameters = likelihood.pattern()
    linked = wanted[bins] & moving[parameters]
    bins, parameters = bins[linked], parameters[linked]
    label = np.arange(likelihood.n_bins)
    while True:  # each bin takes the lowest label that it can reach
        lowest, before = np.full(len(moving), len(label)), label.copy()
        np.minimum.at(lowest, parameters, label[bins])
        np.minimum.at(label, bins, lowest[parameters])
        label = label[label]
        if np.array_equal(label, before):
            break
    used, bins = np.unique(parameters), np.flatnonzero(wanted)
    used, bins = used[np.argsort(lowest[used], kind="stable")], bins[np.argsort(label[bins], kind="stable")]
    dimensions = np.bincount(lowest[used], minlength=len(label))
    found = {}
    for size in np.unique(dimensions[label[bins]]).tolist():
        members = bins[dimensions[label[bins]] == size]
        starts = np.flatnonzero(np.diff(label[members], prepend=-1))
        found[size] = Groups(
            used[dimensions[lowest[used]] == size].reshape(len(starts), size), members, starts
        )
    return found
