"""What the example scripts share: their command line, their figures and their table of numbers."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

GREEN, YELLOW = "#4cb84c", "#ffd92e"


class Study:
    """One run of a script."""

    def __init__(self, description: str | None) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("folder", nargs="?", default="figures", type=Path, help="for the PNG files")
        parser.add_argument("--quick", action="store_true", help="few toys and few points")
        arguments = parser.parse_args()
        self.folder, self.quick = arguments.folder, arguments.quick
        self.folder.mkdir(parents=True, exist_ok=True)
        mpl.rcParams.update({"font.size": 9, "legend.fontsize": 8, "legend.framealpha": 0.9})
        print("| quantity | paper | histinfer |\n|---|---|---|")

    @contextmanager
    def figure(self, name: str, title: str, panels: int = 1, **labels: str) -> Iterator[Any]:
        """Yields the axes, or an array of them, and then writes NAME.png."""
        figure = Figure(figsize=(1.4 + 3.4 * panels, 3.3), dpi=90, layout="constrained")
        yield figure.subplots(1, panels, subplot_kw=labels)
        figure.suptitle(title, fontsize="medium")
        for ax in figure.axes:
            if ax.get_legend_handles_labels()[0] and not ax.get_legend():
                ax.legend()
        path = self.folder / f"{name}.png"
        figure.savefig(path)
        with Image.open(path) as image:  # a palette makes the file a third of the size
            image.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)

    def compare(self, quantity: str, paper: str, ours: str) -> None:
        """Print a row of the table."""
        print(f"| {quantity} | {paper} | {ours} |", flush=True)


def bands(ax: Axes, x: Any, edges: Any) -> None:
    """`edges` has five numbers for each x."""
    edges = np.array(edges, float).T
    ax.fill_between(x, edges[0], edges[4], color=YELLOW, linewidth=0, label="±2σ")
    ax.fill_between(x, edges[1], edges[3], color=GREEN, linewidth=0, label="±1σ")


def level(ax: Axes, y: float) -> None:
    ax.axhline(y, color="black", linewidth=0.8, linestyle=":")
