"""Draw the chunks of a job until an estimate is precise enough."""

import math
from collections.abc import Callable

import numpy as np

from histinfer.toys.job import Chunk, Job, Keyed
from histinfer.toys.runner import Runner


def gather(
    runner: Runner, model: Keyed, job: Job, shortfall: Callable[[Chunk], float], first: int, most: float
) -> Chunk:
    """All rows, drawn until `shortfall`, the error over the wanted one, is at most 1.

    There are at least `first` rows, and drawing stops at `most`. If the two are equal there are exactly so
    many, unless a merged store holds those of other seeds: these are always used, and this seed's with them.
    """
    borrowed = runner.others(model, job)
    own: list[Chunk] = []
    wanted = max(first, (len(borrowed) + runner.stored(model, job)) * job.size if borrowed else 0)
    while True:
        own += runner.run(model, [(job, range(len(own), math.ceil(wanted / job.size) - len(borrowed)))])[0]
        chunks = borrowed + own
        size = first if first == most and not borrowed else len(chunks) * job.size
        rows = {name: np.concatenate([chunk[name] for chunk in chunks])[:size] for name in chunks[0]}
        if size >= most or (factor := shortfall(rows)) <= 1:
            return rows
        wanted = math.ceil(min(1.05 * factor**2 * size, 5 * size, most))
