"""CPU time and peak memory against the size of a model.

    python benchmarks/scaling.py [WORKSPACE ...] [--cases NAME ...]

Each step runs on one thread, twice: once for its time, and once for the most memory that it allocates.
"""

import argparse
import json
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import histinfer
from histinfer.methods.fitter import Profile

ROOT = Path(__file__).parents[1]
# "base" has about the size of the largest published likelihoods. The others are for `generated.large_workspace`.
CASES: dict[str, dict[str, Any]] = {
    "base": {"channels": 11, "bins": 3, "pulls": 294},
    "10x-bins": {"channels": 11, "bins": 30, "pulls": 294},
    "10x-parameters": {"channels": 11, "bins": 3, "pulls": 3246},
    "200-bins": {"channels": 4, "bins": 50, "pulls": 20},
    "2000-bins": {"channels": 4, "bins": 500, "pulls": 20},
    "2000-parameters": {"channels": 4, "bins": 5, "pulls": 1979},
    "200-empty": {"channels": 4, "bins": 50, "pulls": 20, "empty": True},
    "2000-empty": {"channels": 4, "bins": 500, "pulls": 20, "empty": True},
    "100-shapefactors": {"channels": 2, "bins": 100, "pulls": 20, "shapefactors": True},
    "1000-shapefactors": {"channels": 2, "bins": 1000, "pulls": 20, "shapefactors": True},
    "5-channels": {"channels": 5, "bins": 5, "pulls": 100},
    "50-channels": {"channels": 50, "bins": 5, "pulls": 100},
}
TOYS = 64  # for each hypothesis


def measured(step: Callable[[], Any]) -> tuple[Any, str]:
    start = time.process_time()
    result = step()
    seconds = time.process_time() - start
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, f"{seconds:.3f} s, {peak / 2**20:.0f} MB"


def row(name: str, path: Path) -> str:
    model, loading = measured(lambda: histinfer.load(path))
    steps = [
        measured(lambda: Profile(model.likelihood, model.data).free),
        measured(lambda: histinfer.fit(model, threads=1)),
        measured(lambda: histinfer.limit(model, method="asymptotic", threads=1)),
        measured(lambda: histinfer.cls(model, method="frequentist", toys=TOYS, threads=1)),
    ]
    sizes = model.likelihood.n_bins, len(model.names), f"{path.stat().st_size / 2**20:.1f}"
    failed = sum(result.failed_fits for result, _ in steps[1:])
    return f"| {' | '.join(map(str, [name, *sizes, loading, *(cost for _, cost in steps), failed]))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspaces", nargs="*", type=Path, help="measured before the generated cases")
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES), metavar="NAME")
    arguments = parser.parse_args()
    sys.path.insert(0, str(ROOT / "tests"))
    from generated import large_workspace

    steps = ["load", "lowest minimum", "`fit`, with errors", "asymptotic limit", f"{2 * TOYS} toys"]
    print(f"| model | bins | parameters | JSON, MB | {' | '.join(steps)} | failed fits |")
    print("|---" * 10 + "|")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        path = Path(folder, "workspace.json")
        path.write_text(json.dumps(large_workspace(channels=1, bins=2, pulls=3)))
        row("loads the kernels", path)
        for given in arguments.workspaces:
            print(row(given.stem, given), flush=True)
        for name in arguments.cases:
            path.write_text(json.dumps(large_workspace(**CASES[name])))
            print(row(name, path), flush=True)


if __name__ == "__main__":
    main()
