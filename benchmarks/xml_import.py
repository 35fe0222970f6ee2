"""Time `histinfer import` against `pyhf xml2json` on generated HistFactory XML.

Both run as whole processes. Times are CPU seconds, and memory is the peak resident set.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLES, SYSTEMATICS, BINS = 9, 55, 20
PER_CHANNEL = 1 + SAMPLES * (1 + 2 * SYSTEMATICS)  # 1000 histograms

IMPORT = [sys.executable, "-c", "from histinfer.cli.importing import command; command()"]
XML2JSON = [sys.executable, "-c", "from pyhf.cli import cli; cli()", "xml2json", "--hide-progress"]


def write_channel(folder: Path, name: str, seed: int) -> None:
    import numpy as np
    import uproot

    rng = np.random.default_rng(seed)
    contents = {"observed": rng.poisson(50 * SAMPLES, BINS).astype(float)}
    lines = [
        f'<Channel Name="{name}" InputFile="{name}.root"><Data HistoName="observed"/>',
        '<StatErrorConfig RelErrorThreshold="0" ConstraintType="Gaussian"/>',
    ]
    for sample in (f"sample{i}" for i in range(SAMPLES)):
        contents[sample] = rng.uniform(20, 80, BINS)
        lines.append(f'<Sample Name="{sample}" HistoName="{sample}" NormalizeByTheory="True">')
        lines.append(
            f'<StatError Activate="True"/><NormFactor Name="mu_{sample}" Val="1" Low="0" High="10"/>'
        )
        for systematic in (f"sys{i}" for i in range(SYSTEMATICS)):
            low, high = f"{sample}_{systematic}_down", f"{sample}_{systematic}_up"
            contents[low], contents[high] = contents[sample] * rng.normal(1, 0.03, (2, BINS))
            lines.append(f'<HistoSys Name="{systematic}" HistoNameLow="{low}" HistoNameHigh="{high}"/>')
        lines.append("</Sample>")
    (folder / f"{name}.xml").write_text("\n".join([*lines, "</Channel>"]))
    with uproot.recreate(folder / f"{name}.root") as file:
        file.update({key: (values, np.arange(BINS + 1.0)) for key, values in contents.items()})


def write_top(folder: Path, channels: int) -> None:
    inputs = "".join(f"<Input>channel{i}.xml</Input>" for i in range(channels))
    measurement = '<Measurement Name="fit" Lumi="1" LumiRelErr="0.02"><POI>mu_sample0</POI></Measurement>'
    (folder / "top.xml").write_text(
        f'<Combination OutputFilePrefix="fit">{inputs}{measurement}</Combination>'
    )


def run(command: list[str], folder: Path, output: str) -> tuple[float, float]:
    """CPU seconds and peak MB of one conversion."""
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}  # idle threads would count as CPU time
    process = subprocess.Popen([*command, "top.xml", "--output-file", output], cwd=folder, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def templates(path: Path) -> list[object]:
    return [
        (sample["data"], [modifier for modifier in sample["modifiers"] if modifier["type"] == "histosys"])
        for channel in json.loads(path.read_text())["channels"]
        for sample in channel["samples"]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histograms", type=int, default=10_000)
    channels = max(parser.parse_args().histograms // PER_CHANNEL, 1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with multiprocessing.Pool(1) as pool:  # a child's peak memory starts from this process's
            pool.starmap(write_channel, [(folder, f"channel{i}", i) for i in range(channels)])
        for count in sorted({max(channels // 4, 1), max(channels // 2, 1), channels}):
            write_top(folder, count)
            seconds, memory = run(IMPORT, folder, "ours.json")
            print(f"histinfer import  {count * PER_CHANNEL:7} histograms {seconds:7.2f} s {memory:6.0f} MB")
        theirs, memory = run(XML2JSON, folder, "theirs.json")
        print(f"pyhf xml2json     {channels * PER_CHANNEL:7} histograms {theirs:7.2f} s {memory:6.0f} MB")
        if templates(folder / "ours.json") != templates(folder / "theirs.json"):
            sys.exit("the two programs read different histograms")
        print(f"ratio {theirs / seconds:.1f}")


if __name__ == "__main__":
    main()
