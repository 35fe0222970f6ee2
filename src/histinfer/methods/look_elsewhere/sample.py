"""Draw the chunks of a job until an estimate is precise enough."""

from collections.abc import Callable

from histinfer.toys.job import Chunk, Job, Keyed
from histinfer.toys.runner import Runner
from histinfer.toys.stock import Stock, grow


def gather(
    runner: Runner, model: Keyed, job: Job, shortfall: Callable[[Chunk], float], first: int, most: float
) -> Chunk:
    """All rows, drawn until `shortfall`, the error over the wanted one, is at most 1.

    There are at least `first` rows, and drawing stops at `most`. If the two are equal there are exactly so
    many, unless a merged store holds more.
    """
    stock, wanted = Stock(runner, model, job, first if first == most else None), float(first)
    while True:
        grow([(stock, wanted)])
        rows = {name: stock.column(name) for name in stock.chunks[0]}
        if len(stock) >= most or (factor := shortfall(rows)) <= 1:
            return rows
        wanted = min(1.05 * factor**2 * len(stock), 5 * len(stock), most)
