"""What a Dask worker is sent once: the model, as a worker plugin.

This module travels by value and imports histinfer late, so that a worker with another version, or with
none, can still read it and say what is wrong.
"""

import pickle
import threading
import time
from typing import Any

from distributed import Worker, WorkerPlugin


class Parcel(WorkerPlugin):
    """A pickled value, unpacked on first use, and the batches of work on it."""

    def __init__(self, content: bytes, version: str) -> None:
        self.content = content
        self.version = version
        self.unpacked: list[Any] = []

    def setup(self, worker: Worker) -> None:
        self.address = worker.address
        self.lock = threading.Lock()
        self.withdrawn = threading.Event()

    def teardown(self, worker: Worker) -> None:
        self.withdrawn.set()

    def work(self, batch: bytes, seconds: float) -> bytes:
        """The pickled results of the first items of a batch: at least one, and as many as begin in time."""
        from histinfer.version import __version__

        if __version__ != self.version:
            raise ImportError(f"the worker {self.address} has histinfer {__version__}")
        from histinfer.toys.threads import serial_blas, stopping_with

        with self.lock:
            if not self.unpacked:
                self.unpacked.append(pickle.loads(self.content))
        function, items = pickle.loads(batch)
        results = []
        deadline = time.monotonic() + seconds
        with serial_blas(), stopping_with(self.withdrawn):
            for item in items:
                results.append(function(self.unpacked[0], item))
                if time.monotonic() > deadline:
                    break
        return pickle.dumps(results)  # as one frame, which spares Dask a walk through every small array
