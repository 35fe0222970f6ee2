"""Seconds for each verb and method at default settings, as whole commands on all cores.

python benchmarks/paths.py specs/rayleigh.json … [--patience 60] [--only WORD …]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PATHS = [
    "fit",
    "limit --method asymptotic",
    "limit",
    "limit --method frequentist",
    "limit --method hybrid --statistic lep",
    "limit --method hybrid --statistic tev",
    "limit --method bayes",
    "cls --method frequentist",
    "cls --method hybrid --statistic marginal",
    "significance",
    "significance --method frequentist",
    "interval --method frequentist",
    "interval --method bayes",
    "bayes-factor",
    "coverage --method asymptotic",
    "compare --report report.html",
]


def seconds(path: str, workspace: Path, patience: float) -> str:
    verb, *options = path.split()
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-m", "histinfer", verb, workspace.resolve(), *options]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        try:
            done = subprocess.run(
                command, capture_output=True, cwd=folder, env=environment, timeout=patience, check=True
            )
        except subprocess.CalledProcessError as error:
            print(f"{path} on {workspace.stem}: {error.stderr.decode().strip()}", file=sys.stderr)
            return "refused" if error.returncode == 2 else "error"
        except subprocess.TimeoutExpired:
            return f"> {patience:g}"
    failed = json.loads(done.stdout)["failed_fits"]
    return f"{time.perf_counter() - start:.1f}" + f" ({failed} failed fits)" * bool(failed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workspaces", nargs="+", type=Path)
    parser.add_argument("--patience", type=float, default=60, help="seconds after which a command is stopped")
    parser.add_argument("--only", nargs="+", default=[""], help="the paths that hold one of these words")
    given = parser.parse_args()
    print("| command |", " | ".join(workspace.stem for workspace in given.workspaces), "|")
    print("|---" * (len(given.workspaces) + 1) + "|")
    for path in (path for path in PATHS if any(word in path for word in given.only)):
        times = (seconds(path, workspace, given.patience) for workspace in given.workspaces)
        print(f"| `{path}` |", " | ".join(times), "|", flush=True)
