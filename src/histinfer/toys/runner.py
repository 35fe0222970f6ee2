"""Run chunks of toys and signal points on threads or a cluster, with the same numbers everywhere."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

from histinfer.errors import InputError
from histinfer.toys import seeds
from histinfer.toys.heap import keep_freed_memory
from histinfer.toys.job import Chunk, Job, Keyed
from histinfer.toys.store import Shelf, Store
from histinfer.toys.threads import completed, serial_blas, usable_cores

if TYPE_CHECKING:
    from distributed import Client

    from histinfer.toys.cluster import Cluster

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


class _Order(NamedTuple):
    """One chunk to draw."""

    job: Job
    job_digest: str
    seed: int
    number: int


class _Gap(NamedTuple):
    """A chunk that the store lacks, and where it goes."""

    order: _Order
    shelf: Shelf | None
    chunks: dict[int, Chunk]

    def fill(self, chunk: Chunk) -> None:
        self.chunks[self.order.number] = chunk
        if self.shelf:
            self.shelf.save(self.order.seed, self.order.number, chunk)


def _draw(model: Keyed, order: _Order) -> Chunk:
    keep_freed_memory()
    return order.job(model, seeds.generator(order.seed, order.job_digest, order.number))


def _whole_number(name: str, value: int, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"--{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


class Runner:
    """Draws chunks of toys, and keeps them in `store` if one is given.

    `client` is a Dask client or a scheduler's address. `progress(done, asked)` is called on the calling
    thread: by `run` with the toys of all its calls so far, and by `map` with the items of that call.
    """

    def __init__(
        self,
        *,
        seed: int,
        threads: int | None = None,
        store: str | os.PathLike[str] | None = None,
        client: Client | str | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self.seed = _whole_number("seed", seed, 0)
        self.threads = usable_cores() if threads is None else _whole_number("threads", threads, 1)
        self._store = None if store is None else Store(store, create=True)
        self._client = client
        self._connection: Cluster | None = None
        self._progress = progress or _ignore
        self._done = self._asked = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Leave the cluster. A client that was passed in stays open."""
        if self._connection:
            self._connection.close()
            self._connection = None

    def _cluster(self) -> Cluster:
        from histinfer.toys.cluster import Cluster

        self._connection = self._connection or Cluster(self._client)
        return self._connection

    def twin(self) -> Runner:
        """A picklable one-thread runner with this seed and store, for the function that `map` calls.

        One twin serves all items at once, and needs no closing.
        """
        twin = Runner(seed=self.seed, threads=1)
        twin._store = self._store
        return twin

    def run(self, model: Keyed, requests: Sequence[tuple[Job, range]]) -> list[list[Chunk]]:
        """For each (job, indices), those chunks in order: from the store if it has them, else drawn."""
        self._asked += sum(job.size * len(indices) for job, indices in requests)
        chunks: list[dict[int, Chunk]] = [{} for _ in requests]
        gaps: list[_Gap] = []
        for (job, indices), found in zip(requests, chunks, strict=True):
            job_digest = seeds.digest(job.describe())
            shelf = self._store.shelf(model, job) if self._store else None
            for index in indices:
                if shelf and (chunk := shelf.load(self.seed, index)) is not None:
                    found[index] = chunk
                    self._done += job.size
                else:
                    gaps.append(_Gap(_Order(job, job_digest, self.seed, index), shelf, found))
        self._progress(self._done, self._asked)
        with serial_blas(), closing(self._fill(model, gaps)) as filled:
            for position, _ in filled:
                self._done += gaps[position].order.job.size
                self._progress(self._done, self._asked)
        return [[found[i] for i in indices] for (_, indices), found in zip(requests, chunks, strict=True)]

    def _fill(self, model: Keyed, gaps: list[_Gap]) -> Generator[tuple[int, None], None, None]:
        """Yield the position of each gap once it is filled. Workers send chunks back, and need no disk."""
        if self._client is None or not gaps:
            yield from completed(
                lambda model, gap: gap.fill(_draw(model, gap.order)), model, gaps, self.threads
            )
            return
        cluster = self._cluster()
        drawn = cluster.completed(_draw, cluster.send(model, model.digest), [gap.order for gap in gaps])
        with closing(drawn):
            for position, chunk in drawn:
                gaps[position].fill(chunk)
                yield position, None

    def others(self, model: Keyed, job: Job) -> list[Chunk]:
        """The stored chunks of this model and job that other seeds made, by seed and index."""
        if self._store is None:
            return []
        shelf = self._store.shelf(model, job)
        chunks = (shelf.load(seed, index) for seed, index in shelf.entries() if seed != self.seed)
        return [chunk for chunk in chunks if chunk is not None]

    def stored(self, model: Keyed, job: Job) -> int:
        """One more than the highest index that the store holds for this job and this seed."""
        entries = self._store.shelf(model, job).entries() if self._store else []
        return max((index + 1 for seed, index in entries if seed == self.seed), default=0)

    def map(
        self,
        function: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Iterable[Item],
        *,
        local: bool = False,
    ) -> list[Result]:
        """`[function(shared, item) for item in items]`, in parallel. Put a `twin` in `shared` for toys.

        `local` keeps the work on this machine's threads, so that nothing needs to be pickled.
        """
        items = list(items)
        results: dict[int, Result] = {}
        self._progress(0, len(items))
        if local or self._client is None:
            finished = completed(function, shared, items, self.threads)
        else:
            finished = self._cluster().mapped(function, shared, items)
        with serial_blas(), closing(finished):
            for position, result in finished:
                results[position] = result
                self._progress(len(results), len(items))
        return [results[position] for position in range(len(items))]


def _ignore(done: int, asked: int) -> None:
    pass
