"""Numbers and tables as strings, for people to read."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from histinfer.display.table import Cell, Measured, Table


def printable(text: str) -> str:
    """Control characters are spelled out, so that a name cannot steer a terminal or break a line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def listed(names: Iterable[str], most: int = 6) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def number(value: float, digits: int = 4) -> str:
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else "∞" if value > 0 else "−∞"
    if 10**digits - 1 <= abs(value) < 1e7:
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".rstrip(".") if value else "0"


def measured(value: float, error: float | None, digits: int = 4) -> str:
    """The error to two significant digits, and the value to the same decimal place."""
    if error is None or not math.isfinite(error):
        return f"{number(value)} ± n/a"
    if not math.isfinite(value) or error <= 1e-9 * abs(value) or error < 1e-300:
        return number(value, digits)
    place = int(f"{error:.1e}".partition("e")[2]) - 1
    size = int(f"{max(abs(value), error):.1e}".partition("e")[2])
    power = 0 if -4 < size < 7 else size
    value, error = (round(x / 10.0**power, power - place) + 0.0 for x in (value, error))
    decimals = max(power - place, 0)
    both = f"{value:.{decimals}f} ± {error:.{decimals}f}"
    return f"({both})e{power:+03d}" if power else both


def shown(cell: Cell) -> str:
    if isinstance(cell, Measured):
        return measured(cell.value, cell.error, cell.digits)
    if isinstance(cell, float):
        return number(cell)
    return "" if cell is None else printable(str(cell))


@dataclass(frozen=True)
class Grid:
    """A table ready to typeset. One without keys has a single row, and reads downwards without a header."""

    title: str
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    left_out: int

    @classmethod
    def of(cls, table: Table, brief: bool = False) -> "Grid":
        title, flat = printable(table.title), table.unbanded(short=table.keys > 0)
        header = [printable(name) for name in flat.columns]
        rows = flat.rows[: table.brief] if brief else flat.rows
        # A key such as a mass names its row, so it keeps its digits.
        texts = [
            [f"{c:.10g}" if i < table.keys and isinstance(c, float) else shown(c) for i, c in enumerate(row)]
            for row in rows
        ]
        if not table.keys:
            return cls(title, [], [list(pair) for pair in zip(header, *texts, strict=True)], [False] * 2, 0)
        numeric = [
            any(isinstance(row[i], Measured | float | int) for row in rows) for i in range(len(header))
        ]
        return cls(title, header, texts, numeric, len(flat.rows) - len(rows))
