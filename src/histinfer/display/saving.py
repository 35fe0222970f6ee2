"""The files that a result can be written to, told apart by their extension."""

from collections.abc import Sequence
from pathlib import Path

from histinfer.display.extensions import PICTURES, REPORTS, TABLES, extension_of
from histinfer.io.files import FilePath, to_json, write_bytes
from histinfer.results.base import Result


def save(
    result: Result, path: FilePath, kind: str | None = None, origin: Sequence[tuple[str, str]] = ()
) -> None:
    """`kind` names the plot of a picture, and `origin` goes into a report."""
    extension = extension_of(path, (".json", *TABLES, *REPORTS, *PICTURES))
    if extension == ".json":
        write_bytes(path, to_json(result.to_dict()))
    elif extension in PICTURES:
        from histinfer.display import plots

        write_bytes(path, plots.image(plots.chosen(result, kind), extension[1:]))
    else:
        for name, text in _texts(result, Path(path), extension, origin).items():
            write_bytes(name, text.encode())


def _texts(result: Result, path: Path, extension: str, origin: Sequence[tuple[str, str]]) -> dict[Path, str]:
    from histinfer.display import exports, html, latex, sheets

    if extension == ".csv":  # it holds one table, so the others go beside it
        first, *others = sheets.sheet(result).tables
        tables = {path: first} | {path.with_suffix(f".{table.name}{path.suffix}"): table for table in others}
        return {name: exports.as_csv(table) for name, table in tables.items()}
    if extension in REPORTS:
        return {path: html.as_report(result, origin)}
    return {path: latex.as_latex(result) if extension == ".tex" else exports.as_hepdata(result)}
