"""HistFactory XML with its ROOT files to a pyhf workspace, with the meaning of ROOT's hist2workspace."""

import logging
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from histinfer.errors import InputError
from histinfer.io.files import FilePath, describe, read_bytes
from histinfer.io.histfactory.channels import Converter
from histinfer.io.histfactory.elements import Element, parse
from histinfer.io.histfactory.measurements import read_measurement, read_terms
from histinfer.io.patches import measurement_index
from histinfer.io.root import RootFiles, local_path

_FOLDERS_UP = 4


def read_xml(
    content: bytes, path: FilePath, *, measurement: str | None = None, basedir: FilePath | None = None
) -> dict[str, Any]:
    """The workspace of the top-level file at `path`, whose bytes are `content`.

    It holds `measurement` (by default the first) and every other one that needs the same channels.
    """
    top = parse(content, describe(path), "Combination")
    for function in top.all("Function"):
        raise function.fault("a formula of parameters has no form in pyhf JSON. Express it with NormFactors.")
    entries = top.all("Measurement")
    names = [entry.name for entry in entries]
    try:
        chosen = entries[measurement_index(names, measurement)]
    except InputError as error:
        raise InputError(f"{describe(path)}: {error}") from None

    # ROOT starts every path from where it was run, which the files do not record.
    folder = Path(os.path.abspath(path)).parent
    bases = [Path(basedir)] if basedir else [folder, *folder.parents[:_FOLDERS_UP], Path.cwd()]
    bases = _best(bases, [entry.text.strip() for entry in top.all("Input")])
    channels = [_read_channel(entry, bases[0]) for entry in top.all("Input")]
    bases = _best(bases, {name for channel in channels for name in _root_files(channel)})

    scales = not all(s.flag("NormalizeByTheory", True) for channel in channels for s in channel.all("Sample"))
    terms = read_terms(chosen, scales_samples=scales)
    with RootFiles(bases[0]) as files:
        converted = Converter(channels, files, terms)
    measurements = []
    for entry in entries:
        try:
            if read_terms(entry, scales_samples=scales) != terms:
                raise entry.fault(
                    f"it needs other channels than {chosen.name!r}. Choose it with --measurement."
                )
            measurements.append(read_measurement(entry, converted.parameters, terms))
        except InputError as error:
            if entry is chosen:
                raise
            if measurement is None:
                logging.getLogger("histinfer").warning("Left out of the workspace: %s", error)
    return {
        "channels": converted.channels,
        "observations": converted.observations,
        "measurements": measurements,
        "version": "1.0.0",
    }


def _best(bases: list[Path], names: Collection[str]) -> list[Path]:
    """The folders from which the most of these files are found."""
    found = [sum(os.path.isfile(base / name) for name in names) for base in bases]
    return [base for base, count in zip(bases, found, strict=True) if count == max(found)]


def _read_channel(entry: Element, base: Path) -> Element:
    try:
        path = local_path(base, entry.text.strip())
        content = read_bytes(path)
    except InputError as error:
        raise entry.fault(error) from None
    return parse(content, str(path), "Channel")


def _root_files(element: Element) -> set[str]:
    own = {element.attributes.get(key, "") for key in ("InputFile", "HistoFileLow", "HistoFileHigh")}
    return own.union(*map(_root_files, element.children))
