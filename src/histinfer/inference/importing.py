"""The `import` verb: HistFactory XML, or histograms and their description, as a pyhf JSON workspace."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from histinfer.io.description import build_workspace, parse_yaml
from histinfer.io.files import FilePath, describe, is_xml, parse_json, read_bytes
from histinfer.io.histfactory import read_xml
from histinfer.io.workspace import Patch, Source, apply_patches, specify


def import_workspace(
    source: Source,
    *,
    patches: Iterable[Patch] = (),
    measurement: str | None = None,
    poi: str | None = None,
    data: str | None = None,
    basedir: FilePath | None = None,
) -> dict[str, Any]:
    """Build a checked workspace that pyhf accepts.

    `source` is a top-level XML file, or a description of channels and samples: a YAML or JSON file, or a
    dict, in which UHI histograms may stand in place of names. Its paths start from `basedir` if given.

    A `measurement` or `poi` leaves that one measurement. `data="asimov[:MU]"` writes the expected counts at
    the initial values and that strength (default 0) in place of the observations, which need not exist.
    """
    origin = describe(source, "description")
    workspace = apply_patches(
        _convert(source, origin, measurement, basedir), patches, measurement=measurement
    )
    spec = specify(workspace, measurement=measurement, poi=poi, blind=data is not None, origin=origin)
    if measurement is not None or poi is not None:
        chosen = next(entry for entry in workspace["measurements"] if measurement in (None, entry["name"]))
        workspace["measurements"] = [{**chosen, "config": {**chosen["config"], "poi": spec.poi}}]
    if data is not None:
        from histinfer.inference.load import load  # only this path needs numba

        model = load(workspace, data=data)
        workspace["observations"] = [
            {"name": name, "data": model.data[bins].tolist()} for name, bins in model.channels.items()
        ]
    return workspace


def _convert(
    source: Source, origin: str, measurement: str | None, basedir: FilePath | None
) -> dict[str, Any]:
    if not isinstance(source, str | os.PathLike):
        return build_workspace(source, Path(basedir or "."), origin)
    content = read_bytes(source)
    if is_xml(content):
        return read_xml(content, source, measurement=measurement, basedir=basedir)
    parse = parse_json if Path(source).suffix.lower() == ".json" else parse_yaml
    return build_workspace(parse(content, origin), Path(basedir or Path(source).parent), origin)
