"""Work on the threads of this process."""

import functools
import os
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

GRACE = 0.5  # seconds for which an interrupted run waits for the work in hand

_this_thread = threading.local()
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


def usable_cores() -> int:
    """The cores that this process may use: fewer than the machine's in a batch slot."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (numba loads SciPy's BLAS on first use, too late to be limited)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its own would fight the pool and change the order of its sums."""
    # The limit is process-wide, so overlapping users undo it in reverse order, whoever leaves first.
    with _blas_lock:
        _blas_limits.append(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()


@contextmanager
def stopping_with(event: threading.Event) -> Iterator[None]:
    """Once `event` is set, what this thread runs inline (a signal point's toys) stops at its next item."""
    _this_thread.stopped = event
    try:
        yield
    finally:
        del _this_thread.stopped


def completed(
    function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any], threads: int
) -> Generator[tuple[int, Any], None, None]:
    """Yield (position, `function(shared, item)`) as each finishes. Closing it drops what has not begun.

    The threads are daemons, unlike an executor's, so that Ctrl-C never waits for a compilation or a long fit.
    """
    waiting = list(enumerate(items))[::-1]
    finished: queue.SimpleQueue[tuple[int, Any] | BaseException] = queue.SimpleQueue()
    stopped = threading.Event()

    @stopping_with(stopped)
    def work() -> None:
        while not stopped.is_set():
            try:
                position, item = waiting.pop()
            except IndexError:
                return
            try:
                finished.put((position, function(shared, item)))
            except BaseException as error:
                finished.put(error)
                stopped.set()

    if min(threads, len(items)) <= 1:
        outer = getattr(_this_thread, "stopped", stopped)
        for position, item in enumerate(items):
            if outer.is_set():
                raise InterruptedError
            yield position, function(shared, item)
        return
    pool = [threading.Thread(target=work, daemon=True) for _ in range(min(threads, len(items)))]
    try:
        for thread in pool:
            thread.start()
        for _ in items:
            outcome = finished.get()
            if isinstance(outcome, BaseException):
                raise outcome
            yield outcome
    finally:
        stopped.set()
        deadline = time.monotonic() + GRACE
        for thread in filter(threading.Thread.is_alive, pool):
            thread.join(max(0.0, deadline - time.monotonic()))
