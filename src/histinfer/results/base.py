"""What every result holds and can do."""

import os
from typing import TYPE_CHECKING, Any

import msgspec

from histinfer.version import __version__

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMAT = 1  # of a result file


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A part of a result. A field that keeps its default is left out of the JSON."""


class Result(Record, frozen=True, kw_only=True, tag_field="verb"):
    """The answer of a verb, with how it was made. Each subclass is tagged with its verb."""

    method: str  # the one that ran, never "auto"
    statistic: str | None
    rule: str | None
    toys: int
    failed_fits: int
    seed: int
    version: str
    format: int
    poi: str
    why: str | None = None  # why `auto` took this method
    control_channels: tuple[str, ...] | None = None  # of the hybrid ensemble
    blind: bool = False  # whether Asimov data stood in for the observations
    notes: tuple[str, ...] = ()
    seconds: float | None = None  # only in `compare`; fits and toys that methods share count for the first

    # The display is imported on use, so that a command that prints JSON starts without it.
    def __str__(self) -> str:
        from histinfer.display.text import as_text

        return as_text(self)

    def __repr__(self) -> str:
        from histinfer.display.text import as_line

        return as_line(self)

    def _repr_html_(self) -> str:
        from histinfer.display.html import as_fragment

        return as_fragment(self)

    def plot(self, ax: "Axes | None" = None, kind: str | None = None) -> "Axes":
        """Draw the plot that belongs to the result, or the one named `kind`, in `ax` or a new figure."""
        from histinfer.display.plots import plot

        return plot(self, ax, kind)

    def save(self, path: str | os.PathLike[str], kind: str | None = None) -> None:
        """Write .json, the tables (.csv, .tex, .yaml), a report (.html) or a plot (.pdf, .png, .svg)."""
        from histinfer.display.saving import save

        save(self, path, kind)

    def to_dict(self) -> dict[str, Any]:
        """What the command prints: strict JSON values, with null for what is infinite."""
        values: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self, enc_hook=_plain))
        return values


def _plain(value: Any) -> Any:
    """The point of a scan, or NumPy's arrays and numbers."""
    return value.to_dict() if hasattr(value, "to_dict") else value.tolist()


def release() -> dict[str, Any]:
    return {"version": __version__, "format": FORMAT}
