"""The chunks of one job so far."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from histinfer.toys.job import Job, Keyed
from histinfer.toys.runner import Runner


class Stock:
    """Those that a merged store holds from other seeds come first, and this seed's stored ones then all follow.

    Without any from other seeds, `exactly` cuts the last chunk short.
    """

    def __init__(self, runner: Runner, model: Keyed, job: Job, exactly: int | None = None) -> None:
        self.runner, self.model, self.job = runner, model, job
        self.chunks = runner.others(model, job)
        self._borrowed = len(self.chunks)
        self._least = runner.stored(model, job) if self._borrowed else 0
        self._exactly = None if self._borrowed else exactly

    def __len__(self) -> int:
        """The number of toys."""
        size = len(self.chunks) * self.job.size
        return min(size, self._exactly or size)

    def column(self, name: str) -> Any:
        """One value for each toy. It is 0 in a chunk that lacks it, as `log_weight` is without tilts."""
        zeros = np.zeros(self.job.size)
        joined = np.concatenate([chunk.get(name, zeros) for chunk in self.chunks])
        return np.ascontiguousarray(joined[: len(self)])  # as from a store, so that sums round alike

    def lacking(self, count: float) -> range:
        """The indices of the chunks that would bring it up to `count` toys."""
        stop = math.ceil(count / self.job.size) - self._borrowed
        return range(len(self.chunks) - self._borrowed, max(stop, self._least))


def grow(wanted: Sequence[tuple[Stock, float]]) -> None:
    """Bring each stock of one model up to at least its number of toys, all in one parallel run."""
    if short := [(stock, indices) for stock, count in wanted if (indices := stock.lacking(count))]:
        first = short[0][0]
        drawn = first.runner.run(first.model, [(stock.job, indices) for stock, indices in short])
        for (stock, _), chunks in zip(short, drawn, strict=True):
            stock.chunks += chunks
