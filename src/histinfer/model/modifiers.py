"""The modifiers of a workspace as columns. A published model has thousands, too many for loops in Python."""

import struct
from collections import defaultdict
from functools import reduce
from itertools import compress, count
from operator import iadd
from typing import Any, NamedTuple, get_args

import numpy as np

from histinfer.engine.arrays import Flags, Floats, Indices
from histinfer.model.records import AnyModifier, Channel, Sample

KINDS = tuple(kind.type for kind in get_args(AnyModifier))  # in pyhf's order
HISTOSYS, LUMI, NORMFACTOR, NORMSYS, SHAPEFACTOR, SHAPESYS, STATERROR = range(len(KINDS))
_CODES = {kind: code for code, kind in enumerate(KINDS)}


def _array(values: list[Any], code: str) -> Any:
    """Of floats ("d") or indices ("q"). `struct` unboxes them twice as fast as NumPy."""
    return np.frombuffer(struct.Struct(f"{len(values)}{code}").pack(*values), code)


def _joined(lists: list[list[Any]]) -> list[Any]:
    return reduce(iadd, lists, [])


class Binned(NamedTuple):
    """Lists of numbers, end to end."""

    rows: Indices  # the owner of each list
    sizes: Indices
    values: Floats

    @classmethod
    def of(cls, rows: Indices, lists: list[list[float]]) -> "Binned":
        return cls(rows, np.fromiter(map(len, lists), np.intp, len(lists)), _array(_joined(lists), "d"))

    def locate(self, index: int) -> tuple[int, int]:
        """The owner and the bin of a value."""
        stops = np.cumsum(self.sizes)
        which = np.searchsorted(stops, index, side="right")
        return self.rows[which], index - stops[which] + self.sizes[which]


def in_order(channels: list[Channel]) -> list[Channel]:
    """Channels, and the samples in each, sorted by name as in pyhf."""
    return [
        Channel(channel.name, sorted(channel.samples, key=lambda sample: sample.name))
        for channel in sorted(channels, key=lambda channel: channel.name)
    ]


class Modifiers:
    """One row for each modifier of each sample, in the order of the channels given."""

    def __init__(self, channels: list[Channel]) -> None:
        self.channels = channels
        self.samples: list[Sample] = _joined([channel.samples for channel in channels])
        self.records = records = _joined([sample.modifiers for sample in self.samples])

        # Of each sample.
        self.channel = np.repeat(np.arange(len(channels)), [len(channel.samples) for channel in channels])
        _, self.bins, self.nominal = Binned.of(self.channel, [sample.data for sample in self.samples])
        self.first_cell = np.cumsum(self.bins) - self.bins  # in `nominal`

        # Of each row. Names are numbered as they appear.
        index: dict[str, int] = defaultdict(count().__next__)
        self.name = _array([index[record.name] for record in records], "q")
        self.kind = np.frombuffer(bytes([_CODES[record.type] for record in records]), np.uint8)
        self.sample = np.repeat(np.arange(len(self.samples)), [len(s.modifiers) for s in self.samples])
        self.twin = self._twins(len(index))

        # Of each name.
        self.names, self.index = list(index), dict(index)
        self.first = np.searchsorted(np.maximum.accumulate(self.name), np.arange(len(index)))
        self.size, self.offset = self._sizes()

        # Of the rows of one type.
        self.normsys, factors = self.data_of(self.kind == NORMSYS)
        self.hi, self.lo = _array([f.hi for f in factors], "d"), _array([f.lo for f in factors], "d")
        rows, templates = self.data_of(self.kind == HISTOSYS)
        self.hi_data = Binned.of(rows, [template.hi_data for template in templates])
        self.lo_data = Binned.of(rows, [template.lo_data for template in templates])
        self.errors = Binned.of(*self.data_of(self.kind >= SHAPESYS))

    def kind_and_size(self, name: str) -> tuple[str, int]:
        index = self.index[name]
        return KINDS[self.kind[self.first[index]]], int(self.size[index])

    def data_of(self, chosen: Flags) -> tuple[Indices, list[Any]]:
        return np.flatnonzero(chosen), [record.data for record in compress(self.records, chosen.tobytes())]

    def _twins(self, n_names: int) -> Indices:
        """The row of the same sample and name with the next type, as a normsys is to a histosys; else itself."""
        pairs = self.sample * n_names + self.name
        order = np.argsort(pairs * len(KINDS) + self.kind)
        same = np.flatnonzero(np.diff(pairs[order]) == 0)
        twins = np.arange(len(pairs))
        twins[order[same]] = order[same + 1]
        return twins

    def _sizes(self) -> tuple[Indices, Indices]:
        """The number of parameters of each name, and where among them each row's own begin.

        A staterror has parameters for the bins of every channel that it is in.
        """
        sizes = np.where(self.kind[self.first] >= SHAPEFACTOR, self.bins[self.sample[self.first]], 1)
        rows = np.flatnonzero(self.kind == STATERROR)
        names, samples = self.name[rows], self.sample[rows]
        _, one, pair = np.unique(
            names * len(self.channels) + self.channel[samples], return_index=True, return_inverse=True
        )
        names, bins = names[one], self.bins[samples[one]]
        before = np.cumsum(bins) - bins
        before -= before[np.searchsorted(names, names)]
        sizes[names] = 0
        np.add.at(sizes, names, bins)
        offsets = np.zeros(len(self.records), np.intp)
        offsets[rows] = before[pair]
        return sizes, offsets
