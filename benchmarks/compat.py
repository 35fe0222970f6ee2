"""pyhf's `hypotest` with its default optimizer and with histinfer's, and `histinfer.compat.hypotest`.

    python benchmarks/compat.py WORKSPACE [WORKSPACE ...] [--patience SECONDS]

Times are CPU seconds on one thread. Each call of histinfer converts the model afresh. pyhf is stopped after
`--patience` seconds, and the ratios are then lower limits.
"""

import argparse
import copy
import json
import logging
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyhf
from threadpoolctl import threadpool_limits

from histinfer import compat


class Recorder:
    """An optimizer that notes the value of each minimum."""

    name = "recorder"

    def __init__(self, optimizer: Any) -> None:
        self.optimizer = optimizer
        self.values: list[float] = []

    def minimize(self, *arguments: Any, **options: Any) -> Any:
        result = self.optimizer.minimize(*arguments, **options)
        if options.get("return_fitted_val"):
            self.values.append(float(result[1]))
        return result


def give_up(*_: object) -> None:
    raise TimeoutError


def timed(test: Callable[..., Any], optimizer: Any, data: Any, model: Any) -> tuple[float, Any, list[float]]:
    """The time, CLs or why there is none, and the two minima on the observed data."""
    pyhf.set_backend("numpy", recorder := Recorder(optimizer))
    unseen, start = copy.copy(model), time.process_time()
    try:
        outcome = f"{test(1.0, data, unseen, return_expected_set=True)[0]:.4g}"
    except TimeoutError:
        outcome = "stopped"
    except pyhf.exceptions.FailedMinimization:
        outcome = "failed"
    return time.process_time() - start, outcome, recorder.values[:2]


def compare(path: Path, patience: float) -> None:
    workspace = pyhf.Workspace(json.loads(path.read_text()), validate=False)
    model = workspace.model(validate=False)
    data = workspace.data(model)
    plugged, native = (
        min(timed(test, compat.Optimizer(), data, model) for _ in range(4))  # the first loads the kernels
        for test in (pyhf.infer.hypotest, compat.hypotest)
    )
    signal.setitimer(signal.ITIMER_VIRTUAL, patience)
    default = timed(pyhf.infer.hypotest, pyhf.optimize.scipy_optimizer(), data, model)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    more = ">" if default[1] in ("stopped", "failed") else ""
    ours = " | ".join(f"{t:.4f} s, {more}{default[0] / t:.0f}×, {cls}" for t, cls, _ in (plugged, native))
    gains = ", ".join(f"{theirs - mine:.2g}" for theirs, mine in zip(default[2], plugged[2], strict=False))
    print(f"| {path.stem} | {more}{default[0]:.2f} s, {default[1]} | {ours} | {gains} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspaces", nargs="+", type=Path)
    parser.add_argument("--patience", type=float, default=18)
    arguments = parser.parse_args()
    logging.disable(logging.ERROR)
    signal.signal(signal.SIGVTALRM, give_up)
    print(
        "| model | pyhf: time, CLs | with `Optimizer` | `compat.hypotest` | −2 ln L lower by: fixed, free |"
    )
    print("|---" * 5 + "|")
    with threadpool_limits(1):
        for path in arguments.workspaces:
            compare(path, arguments.patience)


if __name__ == "__main__":
    main()
