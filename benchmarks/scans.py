"""Time scans against a pyhf loop, and hold the look-elsewhere forms against the counted global p0.

    python benchmarks/scans.py BkgOnly.json PATCHES --peer workspace.json --plane bkg.json patchset.json

histinfer's times are those of the whole command. The peers' leave out their imports.
"""

import argparse
import copy
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import histinfer
from histinfer.io.patchset import digest, read_points


def command(*arguments: object) -> tuple[dict, float, float, float]:
    """The result, the wall and CPU seconds, and the peak MB of one run."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "histinfer", *map(str, arguments)], stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        if status:
            sys.exit(f"histinfer {arguments[0]} failed")
        output.seek(0)
        return json.load(output), wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def scans(workspace: Path, patchset: Path, sampled: int) -> None:
    background = json.loads(workspace.read_text())
    points = read_points(patchset, background).points
    asked = ("cls", workspace, "--method", "asymptotic", "--patchset")
    command(*asked, patchset, "--point", points[0].name)  # compiles the kernels if need be
    result, *ours, _ = command(*asked, patchset)
    print("| points | wall s | CPU s | peak MB |\n|---|---|---|---|")
    for count in (250, 1000, 2000):
        with tempfile.TemporaryDirectory() as folder:
            for i, point in enumerate(islice(cycle(points), count)):
                Path(folder, f"patch.{i}.json").write_text(json.dumps(point.operations))
            print("| {} | {:.1f} | {:.1f} | {:.0f} |".format(count, *command(*asked, folder)[1:]), flush=True)

    import jsonpatch
    import pyhf

    chosen, start, gaps = np.linspace(0, len(points) - 1, sampled).astype(int), time.process_time(), []
    for i in chosen:
        patched = pyhf.Workspace(jsonpatch.apply_patch(background, points[i].operations))
        model = patched.model()
        cls, _ = pyhf.infer.hypotest(1.0, patched.data(model), model, return_expected_set=True)
        gaps.append(abs(float(cls) / result["points"][i]["CLs_obs"] - 1))
    theirs = (time.process_time() - start) * len(points) / sampled
    print(
        f"\n{len(points)} points: {ours[0]:.2f} s wall and {ours[1]:.2f} s CPU. pyhf, scaled from {sampled}: "
        f"{theirs:.0f} s CPU, which is {theirs / ours[0]:.0f} and {theirs / ours[1]:.0f} times as long. "
        f"CLs differs by {np.median(gaps):.1e} in the median."
    )


def with_excess(workspace: dict, patchset: dict, z: float) -> tuple[dict, dict]:
    """Asimov counts with the signal of the middle point, at the local significance `z`.

    Each channel is one background sample, and each patch adds one sample to the first channel.
    """
    workspace, patchset = copy.deepcopy(workspace), copy.deepcopy(patchset)
    middle, mu = patchset["patches"][len(patchset["patches"]) // 2]["patch"], 1.0
    for _ in range(5):
        for channel, observation in zip(workspace["channels"], workspace["observations"], strict=True):
            observation["data"] = channel["samples"][0]["data"]
        first = workspace["observations"][0]
        first["data"] = (first["data"] + mu * np.array(middle[0]["value"]["data"])).tolist()
        mu *= z / histinfer.significance(workspace, patches=[middle], method="asymptotic").Z
    patchset["metadata"]["digests"] = {"sha256": digest(workspace)}
    return workspace, patchset


def forms(name: str, workspace: dict, patchset: dict, bound: str) -> None:
    for z in (2.5, 3, 3.5, 4):
        base, points = with_excess(workspace, patchset, z)
        counted, *others = (
            histinfer.look_elsewhere(base, patchset=points, no_band=True, **options).global_p0
            for options in (
                {"method": "frequentist", "precision": 0.02},
                {"form": bound},
                {"form": "gaussian-process"},
                {"method": "hybrid"},
            )
        )
        ratios = " | ".join(f"{other / counted:.2f}" for other in others)
        print(f"| {name} | {z} | {counted:.3g} | {ratios} |", flush=True)


def five_sigma(search: tuple[dict, dict], peer: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("background.json", "patchset.json")]
        for path, document in zip(paths, with_excess(*search, 5), strict=True):
            path.write_text(json.dumps(document))
        options = ("--method", "frequentist", "--precision", 0.1, "--threads", 1)
        result, wall, cpu, _ = command("look-elsewhere", paths[0], "--patchset", paths[1], *options)
    print(
        f"\n5σ local on the example: global p0 = {result['global_p0']:.3g} ± {result['global_p0_error']:.1g} "
        f"in {wall:.1f} s wall and {cpu:.1f} s CPU on one thread."
    )
    if peer:
        import nextstat

        nextstat.set_threads(1)
        model, start = nextstat.from_pyhf(peer.read_text()), time.process_time()
        nextstat.hypotest_toys(1.0, model, n_toys=50)
        print(
            f"NextStat, 1000 toys of {peer.name}, scaled from 100: {10 * (time.process_time() - start):.0f} s."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("patchset", type=Path, help="a file or a folder")
    parser.add_argument("--pyhf-points", type=int, default=8, help="how many to time pyhf on")
    parser.add_argument("--peer", type=Path, help="a workspace on which to time NextStat's toys")
    parser.add_argument("--plane", type=Path, nargs=2, help="a workspace and its patchset over two values")
    arguments = parser.parse_args()
    scans(arguments.workspace, arguments.patchset, arguments.pyhf_points)
    example = histinfer.example(asimov=True)
    five_sigma((example.workspace, example.patchset), arguments.peer)
    print(
        "\n| search | local Z | counted p0 | bound | Gaussian process | hybrid |\n|---|---|---|---|---|---|"
    )
    forms("example", example.workspace, example.patchset, "upcrossings")
    if arguments.plane:
        forms("plane", *(json.loads(path.read_text()) for path in arguments.plane), "euler")


if __name__ == "__main__":
    main()
