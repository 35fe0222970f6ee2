"""Results for a terminal: plain text, in which no name can be taken for markup."""

import textwrap

from histinfer.display.formatting import Grid, printable
from histinfer.display.sheets import made_by, sheet
from histinfer.results.base import Result

_WIDTH = 100


def _lines(grid: Grid) -> list[str]:
    rows = [grid.header, *grid.rows] if grid.header else grid.rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if grid.header:
        rows.insert(1, ["─" * width for width in widths])
    lines = [
        "  ".join(
            text.rjust(width) if numeric else text.ljust(width)
            for text, width, numeric in zip(row, widths, grid.numeric, strict=True)
        )
        for row in rows
    ]
    if grid.left_out:
        lines.append(f"… and {grid.left_out} more, in the JSON and the exports")
    return [grid.title, *(f"  {line}".rstrip() for line in lines)]


def _wrapped(text: str, bullet: str = "") -> str:
    return textwrap.fill(printable(text), _WIDTH, initial_indent=bullet, subsequent_indent=" " * len(bullet))


def as_text(result: Result) -> str:
    found = sheet(result)
    blocks = [
        _wrapped(found.headline),
        *("\n".join(_lines(Grid.of(table, brief=True))) for table in found.tables if table.brief),
        "\n".join(_wrapped(remark, "• ") for remark in found.remarks),
        _wrapped(made_by(result)),
    ]
    return "\n\n".join(filter(None, blocks))


def as_line(result: Result) -> str:
    method = f" ({result.method})" if result.statistic else ""
    return f"<{type(result).__name__}: {printable(sheet(result).headline)}{method}>"
