"""What the plots share. Sizes follow the user's font, and colours the user's cycle."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from histinfer.display.formatting import printable
from histinfer.display.latex import escaped

GREEN, YELLOW = "#4cb84c", "#ffd92e"  # of the ±1σ and ±2σ bands, by the field's custom
SMALL = "small"
_LONGEST = 48  # letters of a name


@dataclass(frozen=True)
class Plot:
    caption: str
    draw: Callable[[Axes], Axes | None]  # returns the main panel if it divides the axes
    height: float = 0.0  # the least, in units of the font's size
    width: float = 0.0
    main: bool = False  # whether it is drawn when no kind is named


def text(name: str, most: int = _LONGEST) -> str:
    """A user's name as a label: never a formula, and not so long that it crowds out the plot."""
    name = printable(name)
    if len(name) > most:
        name = f"{name[: most // 2 - 1]}...{name[-(most // 2 - 2) :]}"
    return escaped(name) if mpl.rcParams["text.usetex"] else name.replace("$", r"\$")


def longest_label(names: Iterable[str]) -> int:
    return min(max(map(len, names)), _LONGEST)


def dot() -> float:
    return 0.4 * float(mpl.rcParams["font.size"])


def ink() -> Any:
    return mpl.rcParams["text.color"]


def legend(ax: Axes, title: str | None = None, **placement: Any) -> None:
    ax.legend(title=title and text(title, 60), fontsize=SMALL, title_fontsize=SMALL, **placement)


def name_ticks(axis: Any, places: Sequence[float], names: Sequence[str], **style: Any) -> None:
    axis.set_ticks(places, [text(name) for name in names], fontsize=SMALL, **style)
    axis.set_minor_locator(NullLocator())


def headroom(ax: Axes, share: float) -> None:
    """Keep the top `share` of the axes clear, for a legend."""
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(np.array(ax.get_ylim()))
    ax.set_ylim(top=scale.inverted().transform(np.array([low + (high - low) / (1 - share)]))[0])


def probability_axis(ax: Axes, lowest: float, share: float) -> None:
    """Logarithmic, with room for a legend above 1, where there are no ticks."""
    ax.set(yscale="log", ylim=(lowest, 1))
    headroom(ax, share)
    for minor in (False, True):
        ax.set_yticks([tick for tick in ax.get_yticks(minor=minor) if lowest <= tick <= 1], minor=minor)


def bands(ax: Axes, x: Any, edges: Any) -> None:
    """`edges` is (points, 5)."""
    edges = np.array(edges, float).T
    ax.fill_between(x, edges[0], edges[4], color=YELLOW, linewidth=0, label=r"expected $\pm2\sigma$")
    ax.fill_between(x, edges[1], edges[3], color=GREEN, linewidth=0, label=r"expected $\pm1\sigma$")
    ax.plot(x, edges[2], color=ink(), linestyle="--", label="expected")


def threshold(ax: Axes, y: float, label: str | None = None) -> None:
    ax.axhline(y, color="tab:red", linewidth=1, label=label)
