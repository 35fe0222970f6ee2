"""Results as HTML: a fragment for a notebook, and a report that needs no other file and no network."""

import base64
from collections.abc import Sequence
from functools import cache

import jinja2

from histinfer.display.formatting import Grid, printable
from histinfer.display.sheets import made_by, sheet
from histinfer.results.base import Result
from histinfer.results.compare import CompareResult

_WIDE = 58  # a plot of this width takes a whole row
_MOST_CELLS = 30_000  # a larger table is for the exports


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("histinfer.display"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _render(template: str, result: Result, folding: bool, **more: object) -> str:
    found = sheet(result)
    folded = [
        t
        for t in found.tables
        if folding and len(t.rows) > t.brief and len(t.rows) * len(t.columns) < _MOST_CELLS
    ]
    return (
        _templates()
        .get_template(template)
        .render(
            headline=printable(found.headline),
            grids=[Grid.of(table, brief=True) for table in found.tables if table.brief],
            folded=[Grid.of(table) for table in folded],
            remarks=[printable(remark) for remark in found.remarks],
            made_by=made_by(result),
            **more,
        )
    )


def as_fragment(result: Result) -> str:
    return _render("fragment.html", result, folding=False)


def as_report(result: Result, origin: Sequence[tuple[str, str]] = ()) -> str:
    """`origin` adds to what is needed to reproduce the result: the command, and the digests of its files."""
    from histinfer.display import plots

    figures = [
        (printable(plot.caption), base64.b64encode(plots.image([plot], "svg")).decode(), plot.width > _WIDE)
        for plot in plots.plots_of(result).values()
    ]
    facts = [*origin, ("seed", str(result.seed)), ("version", f"histinfer {result.version}")]
    if isinstance(result, CompareResult):
        options = ", ".join(f"{name}={value!r}" for name, value in result.options.items())
        facts += [("options", options or "the defaults"), ("SHA-256 of the model", result.model_digest)]
    return _render(
        "report.html",
        result,
        folding=True,
        title=f"histinfer {result.__struct_config__.tag}",
        figures=figures,
        facts=[(printable(name), printable(value)) for name, value in facts],
    )
