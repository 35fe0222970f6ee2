"""Time Bayesian limits against NextStat's NUTS, and check their errors against the spread over seeds.

Times are CPU seconds on one core, after the model is loaded. NUTS runs one short chain. Its time for 1% on
the limit is its warm-up, plus its sampling scaled by the variance that the chain's effective size implies.
A chain that outlasts --patience is stopped, which gives a lower bound.
"""

import argparse
import json
import math
import multiprocessing
import resource
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import histinfer

PRECISION, CL = 0.01, 0.95


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def bayesian_limit(model: Any, **options: Any) -> Any:
    return histinfer.limit(model, method="bayes", threads=1, **options)


def correlation_time(values: np.ndarray) -> float:
    """1 + 2 Σρ, summed while pairs of lags stay positive."""
    centred = values - values.mean()
    correlation = np.correlate(centred, centred, "full")[len(values) - 1 :] / (centred @ centred)
    pairs = correlation[: len(values) // 2 * 2].reshape(-1, 2).sum(axis=1)
    return float(2 * pairs[: np.argmax(np.append(pairs, 0) <= 0)].sum() - 1)


def run_nuts(path: Path, poi: str, options: argparse.Namespace, pipe: Any) -> None:
    """Send the chain of the strength, and the seconds of its warm-up and of its draws."""
    import nextstat

    nextstat.set_threads(1)
    model = nextstat.from_pyhf(path.read_text())
    limit = math.ceil(time.process_time() + options.patience)
    resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))
    chain, seconds = timed(
        nextstat.sample, model, n_chains=1, n_warmup=options.warmup, n_samples=options.draws, seed=1
    )
    leaps = np.array(
        [np.sum(chain["sample_stats"][key]) for key in ("n_leapfrog_warmup_total", "n_leapfrog")]
    )
    pipe.send((np.ravel(chain["posterior"][poi]), *(seconds * leaps / leaps.sum())))


def against_nuts(path: Path, options: argparse.Namespace) -> dict[str, Any]:
    model = histinfer.load(path)
    bayesian_limit(model, no_band=True)  # loads the kernels
    result, seconds = timed(bayesian_limit, model, no_band=True)
    ours = {"limit": result.limit_obs, "error": result.limit_error, "seconds": seconds}
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe()
    peer = context.Process(target=run_nuts, args=(path, result.poi, options, sender))
    peer.start()
    sender.close()
    try:
        mus, warming, sampling = receiver.recv()
    except EOFError:
        peer.join()
        if peer.exitcode not in (-signal.SIGKILL, -signal.SIGXCPU):
            raise
        return ours | {"nuts_seconds_above": options.patience, "speed_up_above": options.patience / seconds}
    # Var(quantile) = p (1 − p) τ / (N density²), with the τ of μ's upper quarter, which a short chain measures.
    density = np.interp(result.limit_obs, result.posterior.poi_values, result.posterior.density)
    memory = correlation_time(1.0 * (mus > np.quantile(mus, 0.75)))
    needed = CL * (1 - CL) * memory / (density * PRECISION * result.limit_obs) ** 2
    peer_seconds = warming + sampling * needed / len(mus)
    return ours | {
        "nuts_draws_needed": round(needed),
        "nuts_seconds": peer_seconds,
        "speed_up": peer_seconds / seconds,
    }


def with_band(path: Path) -> dict[str, Any]:
    model = histinfer.load(path)
    result, seconds = timed(bayesian_limit, model)
    toys, toy_seconds = timed(histinfer.limit, model, method="frequentist", threads=1)
    return {
        "band": result.limit_exp,
        "seconds": seconds,
        "toy_band": toys.limit_exp,
        "toy_seconds": toy_seconds,
    }


def over_seeds(path: Path, seeds: int) -> dict[str, Any]:
    model = histinfer.load(path)
    limits = [bayesian_limit(model, no_band=True, seed=seed) for seed in range(seeds)]
    factors = [histinfer.bayes_factor(model, threads=1, seed=seed) for seed in range(seeds)]
    pairs = {
        "limit": [(result.limit_obs, result.limit_error) for result in limits],
        "ln_B10": [(result.ln_B10, result.ln_B10_error) for result in factors],
    }
    found = {}
    for name, rows in pairs.items():
        values, errors = np.transpose(rows)
        found |= {
            name: values.mean(),
            f"{name}_spread_over_error": values.std(ddof=1) / np.sqrt(np.mean(errors**2)),
        }
    return found


def report(title: str, values: dict[str, Any]) -> None:
    print(
        title, json.dumps({name: np.round(value, 4).tolist() for name, value in values.items()}), flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspaces", nargs="+", type=Path, help="the first also gets the band and the seeds")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--warmup", type=int, default=150, help="of NUTS; 0 leaves NUTS out")
    parser.add_argument("--draws", type=int, default=250, help="of NUTS")
    parser.add_argument("--patience", type=int, default=40, help="CPU seconds for each run of NUTS")
    options = parser.parse_args()
    for path in options.workspaces if options.warmup else ():
        report(f"{path.stem} against NUTS:", against_nuts(path, options))
    first = options.workspaces[0]
    report(f"{first.stem} with its band:", with_band(first))
    if options.seeds:
        report(f"{first.stem} over {options.seeds} seeds:", over_seeds(first, options.seeds))


if __name__ == "__main__":
    main()
