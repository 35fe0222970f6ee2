"""What a store and a Dask cluster cost, beside plain threads in the same run.

python benchmarks/long_runs.py specs/rayleigh.json
"""

import statistics
import sys
import tempfile
import time

import psutil
from distributed import Client, LocalCluster

import histinfer

SECONDS, REPEATS = 4.0, 5


def seconds(model, toys, **options):
    start = time.perf_counter()
    histinfer.cls(model, method="frequentist", toys=toys, no_band=True, **options)
    return time.perf_counter() - start


def stored(model, toys):
    with tempfile.TemporaryDirectory() as folder:
        return seconds(model, toys, store=folder, threads=2)


def main(path):
    model = histinfer.load(path)
    seconds(model, 100)
    toys = int(20_000 * SECONDS / seconds(model, 20_000, threads=2))
    pairs = [(seconds(model, toys, threads=2), stored(model, toys)) for _ in range(REPEATS)]
    print(f"store: {statistics.median(b / a for a, b in pairs) - 1:+.1%} of the time of {2 * toys:,} toys")

    # The scheduler runs in this process, so its CPU time is counted with the client's.
    layout = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**layout) as cluster, Client(cluster) as client:
        seconds(model, 20_000, client=client)
        ratios, costs, lengths = [], [], []
        for _ in range(REPEATS):
            local, tasks = seconds(model, toys, threads=2), cluster.scheduler.n_tasks
            before = sum(psutil.Process().cpu_times()[:2])
            remote = seconds(model, toys, client=client)
            tasks = cluster.scheduler.n_tasks - tasks
            ratios.append(local / remote)
            costs.append((sum(psutil.Process().cpu_times()[:2]) - before) / tasks)
            lengths.append(2 * remote / tasks)
    cost, length = statistics.median(costs), statistics.median(lengths)
    print(f"two one-thread workers: {statistics.median(ratios):.1%} of the rate of two threads")
    print(
        f"a task works for {1000 * length:.0f} ms, and costs the client and the scheduler {1000 * cost:.1f} ms"
    )
    print(f"so one run keeps at most {length / cost:.0f} cores busy")


if __name__ == "__main__":
    main(sys.argv[1])
