"""histinfer beside NextStat and pyhf, in one run, on the workspaces that it is given.

    python benchmarks/peers.py toys specs/rayleigh.json …

Each measurement runs in a process of its own, warm and on one core unless it says otherwise. Times of the
peers that would be long are taken on a short run. Needs `pip install nextstat`; pyhf uses JAX if it is there.
"""

import argparse
import importlib.util
import json
import logging
import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

SECONDS = 4.0  # that a rate is measured for, at least
PYHF_PATIENCE = 60  # seconds
BARE_KERNEL = "import numba\n@numba.njit(cache=True)\ndef double(x):\n    return 2 * x\ndouble(1.0)\n"


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def warm_time(call):
    """The median of a few calls after the first; or the first alone, if it is slow."""
    first = timed(call)
    return (
        first if first > SECONDS else statistics.median(timed(call) for _ in range(3 if first > 0.2 else 11))
    )


def rate(run, smallest):
    """Toys per second, where run(n) makes n toys under each of two hypotheses."""
    count = smallest
    while (seconds := timed(lambda: run(count))) < SECONDS:  # noqa: B023
        count = max(2 * count, int(1.2 * count * min(SECONDS / seconds, 100)))
    return 2 * count / seconds


def gain(one, two):
    """Of two threads over one. The runs take turns, because a shared machine's speed drifts."""
    two(2)
    count = max(2048, int(rate(two, 1024) * SECONDS / 4))
    return statistics.median(timed(lambda: one(count)) / timed(lambda: two(count)) for _ in range(3))


def histinfer_calls(path, threads=1):
    import histinfer

    model = histinfer.load(path)
    formulae = {"method": "asymptotic", "threads": threads}
    return {
        "load": lambda: histinfer.load(path),
        "fit": lambda: histinfer.fit(model, threads=threads),
        "cls": lambda: histinfer.cls(model, **formulae),
        "limit": lambda: histinfer.limit(model, **formulae),
        "toys": lambda n: histinfer.cls(model, method="frequentist", toys=n, threads=threads),
        "one thread": lambda n: histinfer.cls(model, method="frequentist", toys=n, threads=1),
        "toy limit": lambda: histinfer.limit(model, method="frequentist", threads=threads),
    }


def nextstat_calls(path):
    import nextstat

    nextstat.set_threads(1)
    model = nextstat.from_pyhf(Path(path).read_text())
    return {
        "load": lambda: nextstat.from_pyhf(Path(path).read_text()),
        "fit": lambda: nextstat.fit(model),
        "cls": lambda: nextstat.hypotest(1.0, model),
        "limit": lambda: nextstat.upper_limit(model, method="root", lo=0.1),  # it can fail from nearer 0
        "toys": lambda n: nextstat.hypotest_toys(1.0, model, n_toys=n),
    }


def pyhf_calls(path):
    import pyhf

    logging.disable(logging.WARNING)
    pyhf.set_backend("jax" if importlib.util.find_spec("jax") else "numpy")
    workspace = pyhf.Workspace(json.loads(Path(path).read_text()))
    model = workspace.model()
    data = workspace.data(model)
    return {
        "load": lambda: pyhf.Workspace(json.loads(Path(path).read_text())).model(),
        "fit": lambda: pyhf.infer.mle.fit(data, model),
        "cls": lambda: pyhf.infer.hypotest(1.0, data, model, return_expected_set=True),
        "toys": lambda n: pyhf.infer.calculators.ToyCalculator(
            data, model, ntoys=n, track_progress=False
        ).distributions(1.0),
    }


PROGRAMS = {"histinfer": histinfer_calls, "NextStat": nextstat_calls, "pyhf": pyhf_calls}


def _give_up(*_):
    raise TimeoutError


def _measure(program, path, tasks, cores):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    calls = PROGRAMS[program](path, *([cores] if cores > 1 else []))
    found = {}
    signal.signal(signal.SIGALRM, _give_up)
    for task in tasks:
        signal.alarm(PYHF_PATIENCE if program == "pyhf" else 0)
        try:
            if task == "toys":
                if program != "NextStat":
                    calls[task](2)  # compiles
                found[task] = rate(calls[task], {"histinfer": 1024, "NextStat": 1, "pyhf": 2}[program])
            elif task == "gain":
                found[task] = gain(calls["one thread"], calls["toys"])
            elif task == "million":
                found[task] = timed(lambda: calls["toys"](500_000))
            elif task in calls:
                found[task] = warm_time(calls[task])
        except Exception as error:
            if program == "histinfer":
                raise
            print(f"{program}, {task} on {path}: {type(error).__name__}", file=sys.stderr)
    signal.alarm(0)
    return found | {"MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def measure(program, path, *tasks, cores=1):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_measure, program, path, tasks, cores).result()


def in_turns(peer, path, task, rounds):
    """histinfer and the peer in the round with the median ratio, because a shared machine's speed drifts."""
    pairs = [[measure(program, path, task) for program in ("histinfer", peer)] for _ in range(rounds)]
    return sorted(pairs, key=lambda pair: pair[0][task] / pair[1][task])[rounds // 2]


def row(*cells):
    print(
        "| "
        + " | ".join(
            f"{c:,.0f}" if isinstance(c, float) and c >= 100 else f"{c:.3g}" if isinstance(c, float) else c
            for c in cells
        )
        + " |",
        flush=True,
    )


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def toys(paths, peers):
    """Toys per second, each with both fits of q̃, half under each hypothesis: the median of three rounds."""
    header(
        "model",
        "histinfer",
        *peers,
        "× fastest peer",
        "two threads ÷ one",
        "MB",
        *(f"{peer} MB" for peer in peers),
    )
    ratios = []
    for path in paths:
        ours, first = in_turns(peers[0], path, "toys", 3)
        theirs = [first, *(measure(peer, path, "toys") for peer in peers[1:])]
        ratios.append(ours["toys"] / max(peer.get("toys", 0) for peer in theirs))
        rates, memory = ([peer.get(key, "–") for peer in theirs] for key in ("toys", "MB"))
        row(
            Path(path).stem,
            ours["toys"],
            *rates,
            ratios[-1],
            measure("histinfer", path, "gain", cores=2)["gain"],
            ours["MB"],
            *memory,
        )
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):,.0f}")


def load(paths, peers):
    """Milliseconds from the file to a model, in a warm process: the median of seven rounds."""
    header("model", "kB", "histinfer", peers[0], f"{peers[0]} ÷ histinfer")
    for path in paths:
        ours, theirs = (1000 * side["load"] for side in in_turns(peers[0], path, "load", 7))
        row(Path(path).stem, Path(path).stat().st_size / 1000, ours, theirs, theirs / ours)


def formulae(paths, peers):
    """Milliseconds in a warm process, and in brackets how many times faster that is than the fastest peer."""
    tasks = ("fit", "cls", "limit")
    header("model", *tasks)
    for path in paths:
        ours, theirs = measure("histinfer", path, *tasks), [measure(peer, path, *tasks) for peer in peers]
        cells = []
        for task in tasks:
            ratio = min((peer[task] for peer in theirs if task in peer), default=0) / ours[task]
            beside = f"{ratio:.{0 if ratio > 10 else 2}f}×" if ratio else "the peers fail"
            cells.append(f"{1000 * ours[task]:.3g} ({beside})")
        row(Path(path).stem, *cells)


def toy_limit(paths, peers):
    """A frequentist limit to 1% with its band, on two cores, and the toys that NextStat makes meanwhile."""
    header("model", "seconds", "NextStat's toys in that time", "MB")
    for path in paths:
        ours = measure("histinfer", path, "toy limit", cores=2)
        row(
            Path(path).stem,
            ours["toy limit"],
            ours["toy limit"] * measure("NextStat", path, "toys")["toys"],
            ours["MB"],
        )


def million(paths, peers):
    """A million toys on two cores."""
    header("model", "seconds", "MB")
    for path in paths:
        row(Path(path).stem, *measure("histinfer", path, "million", cores=2).values())


def command(paths, peers):
    """Seconds for the whole process `cls`, by the formulae, beside a script that only calls a cached kernel."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    programs = Path(sys.executable).parent

    def process(*words):
        return warm_time(lambda: subprocess.run(words, check=True, capture_output=True, env=environment))

    header("model", "histinfer", "bare kernel", "÷ bare", "pyhf", "÷ pyhf")
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "bare.py")).write_text(BARE_KERNEL)
        for path in paths:
            ours = process(programs / "histinfer", "cls", path, "--method", "asymptotic")
            bare, theirs = process(sys.executable, script), process(programs / "pyhf", "cls", path)
            row(Path(path).stem, ours, bare, ours / bare, theirs, ours / theirs)


if __name__ == "__main__":
    tables = {
        table.__name__.replace("_", "-"): table
        for table in (toys, load, formulae, toy_limit, million, command)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", choices=tables)
    parser.add_argument("workspaces", nargs="+")
    parser.add_argument("--without-pyhf", action="store_true", help="pyhf takes minutes on large models")
    given = parser.parse_args()
    print(tables[given.table].__doc__, end="\n\n")
    tables[given.table](given.workspaces, ["NextStat"] if given.without_pyhf else ["NextStat", "pyhf"])
