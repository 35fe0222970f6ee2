"""Signal points, from a pyhf patchset or a folder of patches."""

import hashlib
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import msgspec

from histinfer.errors import InputError
from histinfer.io import schema
from histinfer.io.files import describe, parse_json, read_bytes, read_json
from histinfer.io.patches import patched

Value = int | float | str
P = TypeVar("P")

_NUMBER = re.compile(r"[0-9]+(?:[.p][0-9]+)?")  # 12, 12.5, or 12p5 as in names that allow no point


@dataclass(frozen=True)
class Point:
    """One signal point. Its patch is parsed on use, so that thousands of points take little memory."""

    name: str
    values: tuple[Value, ...]
    origin: str  # what messages call it
    patch: Path | bytes | list[Any] = field(repr=False)

    @property
    def operations(self) -> Any:
        """The JSON Patch. Raises this point's InputError if it cannot be read."""
        if isinstance(self.patch, bytes):
            return parse_json(self.patch, self.origin)
        return read_json(self.patch) if isinstance(self.patch, Path) else self.patch

    def apply(self, workspace: dict[str, Any], *, measurement: str | None = None) -> dict[str, Any]:
        """The workspace with this signal, sharing the untouched parts with the original."""
        return patched(workspace, self.operations, measurement, self.origin)


class Points(NamedTuple):
    labels: tuple[str, ...]  # what the values of a point mean
    points: list[Point]


class _PointMetadata(msgspec.Struct):
    name: str
    values: tuple[Value, ...]


class _Entry(msgspec.Struct, Generic[P], forbid_unknown_fields=True):
    metadata: _PointMetadata
    patch: P


class _Metadata(msgspec.Struct):
    labels: tuple[str, ...]
    digests: dict[Literal["sha256", "md5"], str]


class _PatchSet(msgspec.Struct, Generic[P], forbid_unknown_fields=True):
    metadata: _Metadata
    patches: list[_Entry[P]]
    version: Literal["1.0.0"]


def read_points(source: Any, workspace: dict[str, Any]) -> Points:
    """The points of a patchset (file, dict or pyhf.PatchSet) or folder, for the workspace as it was read."""
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        return _folder_points(Path(source))
    origin = describe(source, "patchset")
    document = _read_patchset(source)
    try:
        if not isinstance(document, _PatchSet):
            document = schema.convert(document, _PatchSet[list[Any]], "a pyhf patchset")
        _check_digests(document.metadata, workspace)
        _check_points(document)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    points = [
        Point(
            entry.metadata.name,
            entry.metadata.values,
            f"point {entry.metadata.name!r} of {origin}",
            bytes(entry.patch) if isinstance(entry.patch, msgspec.Raw) else entry.patch,
        )
        for entry in document.patches
    ]
    return Points(document.metadata.labels, points)


def pick_point(points: list[Point], name: str) -> Point:
    for point in points:
        if point.name == name:
            return point
    names = [point.name for point in points]
    raise InputError(f"there is no signal point {name!r}. Choose from {schema.choices(name, names)}.")


def _read_patchset(source: Any) -> Any:
    """A patchset whose patches are still text, if the file is sound; otherwise the plain document."""
    if isinstance(source, str | os.PathLike):
        text = read_bytes(source)
        try:
            return msgspec.json.decode(text, type=_PatchSet[msgspec.Raw])
        except (ValueError, RecursionError, msgspec.DecodeError):
            return parse_json(text, describe(source))
    if hasattr(source, "patches"):  # a pyhf.PatchSet
        entries = [{"metadata": patch.metadata, "patch": patch.patch} for patch in source.patches]
        source = {"metadata": source.metadata, "patches": entries, "version": source.version}
    return read_json(source, "patchset")


def digest(workspace: dict[str, Any], algorithm: str = "sha256") -> str:
    """The digest of a workspace, as pyhf defines it."""
    text = json.dumps(workspace, sort_keys=True, ensure_ascii=False).encode(errors="replace")
    return hashlib.new(algorithm, text, usedforsecurity=False).hexdigest()


def _check_digests(metadata: _Metadata, workspace: dict[str, Any]) -> None:
    if not metadata.digests:
        raise InputError(f"it has no digests. That of this workspace is sha256 {digest(workspace)}.")
    for algorithm, stated in metadata.digests.items():
        if (found := digest(workspace, algorithm)) != stated.lower():
            raise InputError(
                f"it was made for another workspace: its {algorithm} digest is {stated}, and that of this "
                f"workspace is {found}. Use the workspace that it came with, or update the digest."
            )


def _check_points(patchset: _PatchSet[Any]) -> None:
    if not patchset.patches:
        raise InputError("it has no patches. Add one for each signal point.")
    schema.require_unique([entry.metadata.name for entry in patchset.patches], "point")
    labels = patchset.metadata.labels
    seen: dict[tuple[Value, ...], str] = {}
    for entry in patchset.patches:
        name, values = entry.metadata.name, entry.metadata.values
        if len(values) != len(labels) or not all(isinstance(v, str) or abs(v) < 1e300 for v in values):
            raise InputError(
                f"point {name!r} has the values {list(values)}. Give a finite one for each of {list(labels)}."
            )
        if seen.setdefault(values, name) != name:
            raise InputError(
                f"points {seen[values]!r} and {name!r} have the same values. Change or remove one."
            )


def _folder_points(folder: Path) -> Points:
    points = []
    for path in folder.glob("[!.]*.[jJ][sS][oO][nN]"):
        if _is_point(path):
            name = path.stem.removeprefix("patch.")
            values = tuple(
                int(text) if text.isdigit() else float(text.replace("p", "."))
                for text in _NUMBER.findall(name)
            )
            points.append(Point(name, values, str(path), path))
    if not points:
        raise InputError(
            f"{folder}: no patches in this folder. Put one patch.NAME.json there for each point."
        )
    schema.require_unique([point.name for point in points], "point", f"{folder}: ")
    points.sort(key=lambda point: (point.values, point.name))
    most = max(len(point.values) for point in points)
    return Points(tuple(f"value_{i + 1}" for i in range(most)), points)


def _is_point(path: Path) -> bool:
    """All but workspaces and patchsets are. A broken file is too, so that it is reported under its name."""
    try:
        document = read_json(path)
    except InputError:
        return True
    return not (isinstance(document, dict) and document.keys() & {"channels", "patches"})
