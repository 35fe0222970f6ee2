"""Work on a Dask cluster. Scheduling, retries and transport are Dask's."""

import asyncio
import concurrent.futures
import logging
import math
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from histinfer.errors import HistinferError, InputError
from histinfer.version import __version__

try:
    import cloudpickle  # type: ignore[import-untyped]
    import distributed
except ImportError as error:
    raise InputError("Running on a cluster needs Dask: pip install distributed") from error

from histinfer.toys import parcel

cloudpickle.register_pickle_by_value(parcel)

PATIENCE = 8.0  # seconds for a scheduler to answer, and for one that starts no workers to be given one
FAREWELL = 0.4  # seconds for each step of leaving, which Ctrl-C waits for
WATCH_EVERY = 1.0  # seconds between looks at the scheduler
TASK_SECONDS = 0.5  # a task's length, against the few milliseconds that Dask spends on it
TASKS_PER_SECOND = 100  # on a large cluster tasks grow longer, to keep the scheduler to this rate
SHORTEST_CHUNK = 0.002  # seconds; says how many chunks a task can hope to finish


class _Client(distributed.Client):
    """Dask's timeout covers the connection but not the greeting, which a frozen scheduler never returns."""

    def start(self, **options: Any) -> None:
        try:
            super().start(callback_timeout=PATIENCE, **options)  # type: ignore[no-untyped-call]
        except BaseException:
            self.leave()  # or the garbage collector closes it later, and blocks whichever thread it runs on
            raise

    def leave(self) -> None:
        # Closing while it tries to reconnect makes Dask log a traceback.
        with suppress(OSError), distributed.utils.silence_logging_cmgr(logging.CRITICAL):
            self.close(timeout=FAREWELL)  # type: ignore[no-untyped-call]


class Cluster:
    """A connection to a scheduler: a client that stays its owner's, or an address."""

    def __init__(self, client: Any) -> None:
        self._owned = isinstance(client, str)
        if not self._owned and not (isinstance(client, distributed.Client) and client.scheduler):
            raise InputError(f"client= takes an open distributed.Client or an address, not {client!r}.")
        self._address = client if self._owned else client.scheduler.address
        self._client: Any = self._connect() if self._owned else client
        self._prefix = f"histinfer-{uuid.uuid4().hex}"  # other runs may share the cluster
        self._parcels: set[str] = set()
        self._slots = 0
        self._watched = -math.inf
        self._unstaffed_since: float | None = None
        self._said_waiting = False

    def _connect(self) -> distributed.Client:
        try:
            return _Client(self._address, timeout=PATIENCE, set_as_default=False)  # type: ignore[no-untyped-call]
        except ValueError as error:
            raise InputError(
                f"{self._address!r} is not a scheduler's address, such as tcp://HOST:8786: {error}"
            ) from error
        except OSError as error:
            raise self._silence() from error

    def _silence(self) -> HistinferError:
        return HistinferError(
            f"The Dask scheduler at {self._address} does not answer. "
            "Check the address, and that the scheduler is running."
        )

    def close(self) -> None:
        self.withdraw(*self._parcels)
        if self._owned:
            self._client.leave()

    def send(self, shared: Any, label: str) -> str:
        """Give `shared` to each present and future worker, once for each label. Returns its name."""
        name = f"{self._prefix}-{label}"
        if name not in self._parcels:
            plugin = parcel.Parcel(cloudpickle.dumps(shared), __version__)
            self._watch()
            self._parcels.add(name)
            for attempts_left in (2, 1, 0):
                try:
                    self._client.register_plugin(plugin, name=name)
                    break
                except OSError as error:  # Dask does not retry a broadcast during which a worker dies
                    if not attempts_left:
                        raise HistinferError(
                            f"Cannot send the model to the workers of {self._address}: {error}"
                        ) from error
        return name

    def withdraw(self, *names: str) -> None:
        """Free the workers' copies of parcels, and stop the toys that are still drawn from them."""

        async def unregister() -> None:
            calls = [self._client.scheduler.unregister_worker_plugin(name=name) for name in names]
            await asyncio.gather(*calls, return_exceptions=True)

        self._parcels.difference_update(names)
        if self._client.status == "running":
            with suppress(OSError):  # the scheduler finishes the job if we do not wait
                self._client.sync(unregister, callback_timeout=FAREWELL)

    def mapped(
        self, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]
    ) -> Generator[tuple[int, Any], None, None]:
        """As `completed`, for long items: each is a task, and `shared` is held only meanwhile."""
        name = self.send(shared, uuid.uuid4().hex)
        try:
            yield from self.completed(function, name, items, shortest=math.inf)
        finally:
            self.withdraw(name)

    def completed(
        self,
        function: Callable[[Any, Any], Any],
        name: str,
        items: Sequence[Any],
        shortest: float = SHORTEST_CHUNK,
    ) -> Generator[tuple[int, Any], None, None]:
        """Yield (position, `function(shared, item)`) as each finishes, where `name` is what `send` returned.

        A task takes a batch and hands back what it had no time for, so no item's cost need be known.
        """

        def task(batch: bytes, seconds: float) -> Any:  # local, so it travels by value like the parcel
            held: Any = distributed.get_worker().plugins[name]
            return held.work(batch, seconds)

        executor = self._client.get_executor(pure=False)
        waiting = deque(range(len(items)))
        running: dict[concurrent.futures.Future[bytes], list[int]] = {}
        try:
            while waiting or running:
                self._watch()
                window = 2 * max(self._slots, 1)  # one task at work and one ready, on each thread
                seconds = max(TASK_SECONDS, self._slots / TASKS_PER_SECOND)
                size = max(1, math.ceil(min(len(waiting) / window, seconds / shortest)))
                while waiting and len(running) < window:
                    positions = [waiting.popleft() for _ in range(min(size, len(waiting)))]
                    batch = cloudpickle.dumps((function, [items[position] for position in positions]))
                    with self._explained():
                        running[executor.submit(task, batch, seconds)] = positions
                finished, _ = concurrent.futures.wait(
                    running, WATCH_EVERY, concurrent.futures.FIRST_COMPLETED
                )
                for future in finished:
                    positions = running.pop(future)
                    with self._explained():
                        results = pickle.loads(future.result())
                    waiting.extendleft(reversed(positions[len(results) :]))
                    yield from zip(positions, results, strict=False)
        finally:
            if running and self._client.status == "running":
                executor.shutdown(wait=False)  # cancels them

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn the ways in which a cluster fails into messages. A task's own error passes unchanged."""
        try:
            yield
        except ImportError as error:
            raise HistinferError(
                f"The workers of {self._address} cannot run this: {error}. "
                f"Start them from the same environment, with histinfer {__version__}."
            ) from error
        except distributed.KilledWorker as error:
            raise HistinferError(
                f"Several workers of {self._address} died on the same task. "
                "Look in their logs, and give them more memory or wall time."
            ) from error
        except (concurrent.futures.CancelledError, distributed.client.ClosedClientError) as error:
            raise self._silence() from error

    def _watch(self) -> None:
        """Count the workers' threads, and give up on a scheduler that is silent or will get no workers."""
        now = time.monotonic()
        if now < self._watched + WATCH_EVERY:
            return
        self._watched = now
        self._slots = sum(self._ask("ncores").values())
        if self._slots:
            self._unstaffed_since = None
        elif self._unstaffed_since is None:
            self._unstaffed_since, self._said_waiting = now, False
        # dask-jobqueue and the other cluster managers leave this mark on their scheduler.
        elif not self._ask("get_metadata", keys=["cluster-manager-info"], default=None):
            if now > self._unstaffed_since + PATIENCE:
                raise HistinferError(
                    f"The Dask scheduler at {self._address} has no workers. "
                    f"Start some with `dask worker {self._address}`, and run the same command again."
                )
        elif not self._said_waiting:
            logging.getLogger("histinfer").warning("Waiting for the workers of %s to start.", self._address)
            self._said_waiting = True

    def _ask(self, question: str, **arguments: Any) -> Any:
        if self._client.status != "running":
            raise self._silence()
        try:
            handler = getattr(self._client.scheduler, question)
            return self._client.sync(handler, callback_timeout=PATIENCE, **arguments)
        except OSError as error:
            raise self._silence() from error
