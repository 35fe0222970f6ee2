"""Tables for programs, with every digit: CSV, and HEPData's YAML."""

import csv
import io
import math
import re
from typing import Any

from histinfer.display.formatting import printable
from histinfer.display.sheets import made_by, sheet
from histinfer.display.table import Band, Cell, Measured, Table
from histinfer.results.base import Result

_EDGES = ("-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma")  # column names that are easy to type
_RANGE = re.compile(r"[-+\d.eE]+\s*-\s*[-+\d.eE]+")


def _plain(cell: Cell) -> str | float | None:
    """None for what is missing or not finite."""
    value = cell.value if isinstance(cell, Measured) else cell
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value if isinstance(value, int) else None


def _inert(value: str | float | None) -> str | float | None:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value


def as_csv(table: Table) -> str:
    columns: list[list[str | float | None]] = []
    for name, cells in table.unbanded(_EDGES).named_columns():
        columns.append([printable(name), *map(_plain, cells)])
        if any(isinstance(cell, Measured) for cell in cells):
            errors = (_plain(cell.error) if isinstance(cell, Measured) else None for cell in cells)
            columns.append([f"{printable(name)} error", *errors])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in zip(*columns, strict=True))
    return text.getvalue()


def _key(cell: Cell) -> dict[str, Any]:
    value = _plain(cell)
    # HEPData refuses a name that reads like a range of numbers.
    return {"value": f"({value})" if isinstance(value, str) and _RANGE.fullmatch(value) else _or_dash(value)}


def _or_dash(value: str | float | None) -> str | float:
    return "-" if value is None else value


def _entry(cell: Cell, error_label: str) -> dict[str, Any]:
    if isinstance(cell, Band):
        edges = [float(edge.value) for edge in cell.edges]
        entry: dict[str, Any] = {"value": _or_dash(_plain(edges[2]))}
        if all(map(math.isfinite, edges)) and edges[0] < edges[4]:
            entry["errors"] = [
                {
                    "label": f"{n} sigma",
                    "asymerror": {"minus": edges[2 - n] - edges[2], "plus": edges[2 + n] - edges[2]},
                }
                for n in (1, 2)
            ]
        return entry
    entry = {"value": _or_dash(_plain(cell))}
    if isinstance(cell, Measured) and _plain(cell) is not None and (error := _plain(cell.error)):
        entry["errors"] = [{"label": error_label, "symerror": error}]
    return entry


def _long(matrix: Table) -> Table:
    """HEPData draws a matrix from one row for each element."""
    rows = [[row[0], name, row[i]] for row in matrix.rows for i, name in enumerate(matrix.columns) if i]
    return Table(matrix.name, matrix.title, ["parameter", "other parameter", "correlation"], rows, keys=2)


def as_hepdata(result: Result) -> str:
    """A whole submission in one file."""
    import yaml

    found = sheet(result)
    documents: list[dict[str, Any]] = [
        {"comment": printable(" ".join([f"{found.headline.rstrip('.')}.", *found.remarks, made_by(result)]))}
    ]
    for table in found.tables:
        columns = (table := _long(table) if table.name == "correlation" else table).named_columns()
        fitted = table.name in ("parameters", "yields", "bins") or table.title == "Best fit"
        label = "total" if fitted else "sampling"
        documents.append(
            {
                "name": table.name,
                "description": printable(table.title),
                "keywords": [{"name": "phrases", "values": [table.name]}],
                "independent_variables": [
                    {"header": {"name": printable(name)}, "values": [_key(cell) for cell in cells]}
                    for name, cells in columns[: table.keys]
                ],
                "dependent_variables": [
                    {"header": {"name": printable(name)}, "values": [_entry(cell, label) for cell in cells]}
                    for name, cells in columns[table.keys :]
                ],
            }
        )
    return yaml.safe_dump_all(documents, sort_keys=False, default_flow_style=None, explicit_start=True)
