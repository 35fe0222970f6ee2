"""What a store and a Dask cluster cost, beside plain threads in the same run.

python benchmarks/long_runs.py specs/rayleigh.json
"""

import operator
import statistics
import sys
import tempfile
import time

from distributed import Client, LocalCluster

import histinfer
from histinfer.toys.cluster import TASK_SECONDS, TASKS_PER_SECOND
from histinfer.toys.runner import Runner

SECONDS, REPEATS = 4.0, 5
TASKS, CORES = 500, 1000


def seconds(model, toys, **options):
    start = time.perf_counter()
    histinfer.cls(model, method="frequentist", toys=toys, no_band=True, **options)
    return time.perf_counter() - start


def cpu_seconds(call, idle=0.0):
    """Of this process, less what it would have used at rest."""
    start, before = time.perf_counter(), time.process_time()
    call()
    return time.process_time() - before - idle * (time.perf_counter() - start)


def client_seconds(model, toys, folder):
    seconds(model, toys, store=folder)
    return min(cpu_seconds(lambda: seconds(model, toys, store=folder)) for _ in range(REPEATS))


def stored(model, toys):
    with tempfile.TemporaryDirectory() as folder:
        return seconds(model, toys, store=folder, threads=2)


def main(path):
    model = histinfer.load(path)
    seconds(model, 100)
    toys = int(8192 * SECONDS / seconds(model, 8192, threads=2))
    pairs = [(seconds(model, toys, threads=2), stored(model, toys)) for _ in range(REPEATS)]
    print(f"store: {statistics.median(b / a for a, b in pairs) - 1:+.1%} of the time of {2 * toys:,} toys")

    # The scheduler runs in this process, so its CPU time is counted with the client's.
    layout = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**layout) as cluster, Client(cluster) as client:
        seconds(model, toys, client=client)
        idle = cpu_seconds(lambda: time.sleep(SECONDS)) / SECONDS  # heartbeats
        with Runner(seed=1, client=client) as runner:
            per_task = cpu_seconds(lambda: runner.map(operator.add, 0, range(TASKS)), idle) / TASKS
        pairs = [
            (seconds(model, toys, threads=2), seconds(model, toys, client=client)) for _ in range(REPEATS)
        ]
    ratios = [local / remote for local, remote in pairs]
    work = statistics.median(local for local, _ in pairs) / toys  # seconds of one core for one toy
    with tempfile.TemporaryDirectory() as folder:  # from a full store, only the client's work is left
        whole, half = (client_seconds(model, count, folder) for count in (toys, toys // 2))
    cost = (whole - half) / toys
    print(f"two one-thread workers: {statistics.median(ratios):.1%} of the rate of two threads")
    print(
        f"the client and the scheduler spend {1e3 * per_task:.1f} ms on a task and {1e6 * cost:.2f} µs on a toy"
    )
    print(f"a worker spends {1e6 * work:.0f} µs on a toy")
    load = CORES * (per_task / max(TASK_SECONDS, CORES / TASKS_PER_SECOND) + cost / work)
    print(f"so one run keeps {CORES / max(load, 1):.0f} of {CORES} cores busy")


if __name__ == "__main__":
    main(sys.argv[1])
