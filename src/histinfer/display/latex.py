"""Tables for LaTeX. They need graphicx, which shrinks one that is wider than the text."""

import re

from histinfer.display.formatting import Grid, printable
from histinfer.display.sheets import made_by, sheet
from histinfer.results.base import Result

_SPECIAL = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[]*"}  # after \\ these would be its arguments
    | {c: f"${c}$" for c in "<>|"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        '"': r"\texttt{\char34}",
    }
    | {"−": "$-$", "±": r"$\pm$", "σ": r"$\sigma$", "μ": r"$\mu$", "Δ": r"$\Delta$", "∞": r"$\infty$"}
)
_NUMBER = re.compile(r"(\(?[-\d.]+(?: ± [\d.]+)?\)?)(?:e([-+]\d+))?")
_MOST_COLUMNS, _MOST_ROWS = 16, 45  # that fit on a page


def escaped(text: str) -> str:
    """What pdfLaTeX has no glyph for is written as its code point."""
    text = printable(text).translate(_SPECIAL).replace("--", "-{}-")
    return re.sub(r"[^\x00-\x7fÀ-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]", lambda found: f"U+{ord(found[0]):04X}", text)


def _cell(text: str, numeric: bool) -> str:
    if not (numeric and (found := _NUMBER.fullmatch(text))):
        return escaped(text)
    power = rf" \times 10^{{{int(found[2])}}}" if found[2] else ""
    return "$" + found[1].replace("±", r"\pm") + power + "$"


def _tables(grid: Grid) -> list[str]:
    numeric = grid.numeric if grid.header else [False, True]
    header = [" & ".join(map(escaped, grid.header)) + r" \\ \hline"] if grid.header else []
    rows = [" & ".join(map(_cell, row, numeric)) + r" \\" for row in grid.rows]
    return [
        line
        for first in range(0, len(rows), _MOST_ROWS)
        for line in (
            r"\begin{table}[htbp]",
            r"\centering\small",
            rf"\caption{{{escaped(grid.title)}{' (continued)' if first else ''}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join('r' if right else 'l' for right in numeric)}}}",
            r"\hline",
            *header,
            *rows[first : first + _MOST_ROWS],
            r"\hline",
            r"\end{tabular}}",
            r"\end{table}" + (r"\clearpage" if len(rows) > _MOST_ROWS else ""),
        )
    ]


def as_latex(result: Result) -> str:
    found = sheet(result)
    lines = [f"% {printable(text)}" for text in (found.headline, made_by(result), *found.remarks)]
    lines.append(r"% The preamble needs \usepackage{graphicx}.")
    for table in found.tables:
        if table.name != "correlation" or len(table.columns) <= _MOST_COLUMNS:
            lines += ["", *_tables(Grid.of(table))]
    return "\n".join(lines) + "\n"
