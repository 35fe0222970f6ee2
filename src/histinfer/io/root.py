"""Histograms from local ROOT files."""

import re
import struct
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import uproot

from histinfer.errors import InputError
from histinfer.io.histograms import Histogram, from_uhi
from histinfer.io.schema import choices

_OPEN_FILES = 100  # well below the usual limit on file descriptors
_CONTENT_TYPES = {"C": ">i1", "S": ">i2", "I": ">i4", "L": ">i8", "F": ">f4", "D": ">f8"}
_CLASSES = {
    f"TH{n}{letter}": (n, np.dtype(code)) for n in (1, 2, 3) for letter, code in _CONTENT_TYPES.items()
}
_HEADER = struct.Struct(">IH")  # byte count, class version
_AXIS = struct.Struct(">iddi")  # fNbins, fXmin, fXmax, length of fXbins
_INT = struct.Struct(">i")


def local_path(base: Path, name: str) -> Path:
    if re.match(r"\w+://", name):
        raise InputError(f"{name} is remote, and nothing is fetched from the network. Use a local copy.")
    return base / name


class RootFiles:
    """Reads histograms from the ROOT files under a base folder, and keeps them open until it is closed."""

    def __init__(self, base: Path) -> None:
        self.base = base
        self._open: dict[str, dict[str, Any]] = {}  # by file, its directories by path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for directories in self._open.values():
            directories[""].close()

    def read(self, file: str, path: str) -> Histogram:
        """The histogram at `path`, as in "dir/name", in its latest cycle."""
        folder, _, name = "/".join(filter(None, path.split("/"))).rpartition("/")
        try:
            key = self._directory(file, folder).key(name)
            if key.fClassName not in _CLASSES:
                raise InputError(f"{path!r} in {file} is a {key.fClassName}. Name a TH1, TH2 or TH3.")
            record = key.get_uncompressed_chunk_cursor()[0].raw_data.tobytes()
            return _decode(record, *_CLASSES[key.fClassName]) or from_uhi(key.get())
        except InputError:
            raise
        except uproot.KeyInFileError:
            offered = choices(path, self._open[file][""].keys(cycle=False, filter_classname="TH*"), most=4)
            raise InputError(f"{file} has no histogram {path.lstrip('/')!r}. It has {offered}.") from None
        except Exception as error:  # uproot and its decompressors raise many types on a damaged file
            raise InputError(
                f"{self.base / file} cannot be read as a ROOT file ({' '.join(str(error).split()[:25])}). "
                "Check that it is complete."
            ) from None

    def _directory(self, file: str, folder: str) -> Any:
        if file not in self._open:
            path = local_path(self.base, file)
            if not path.is_file():
                raise InputError(f"there is no ROOT file {path}. Check the path.")
            if len(self._open) == _OPEN_FILES:
                self._open.pop(next(iter(self._open)))[""].close()
            self._open[file] = {"": uproot.open(path, handler=uproot.MemmapSource)}
        directories = self._open[file]
        if folder not in directories:
            directory = directories[""][folder]
            if not isinstance(directory, uproot.ReadOnlyDirectory):
                raise InputError(f"{folder!r} in {file} is not a directory. Check the path of the histogram.")
            directories[folder] = directory
        return directories[folder]


def _decode(record: bytes, dimensions: int, content: np.dtype[Any]) -> Histogram | None:
    """Read the axes, contents and fSumw2 of a streamed histogram; None for a layout that is not known.

    Stepping over the other members by their byte counts is many times faster than building uproot's objects.
    """
    at = _HEADER.size * (1 if dimensions == 1 else 2)  # TH1D holds TH1; TH2D holds TH2, which holds TH1
    if not 7 <= _HEADER.unpack_from(record, at)[1] <= 8:
        return None
    at = _skip(record, at + _HEADER.size, 4)  # TNamed, TAttLine, TAttFill, TAttMarker
    [cells] = _INT.unpack_from(record, at)
    at += _INT.size
    edges = []
    for _ in range(dimensions):
        if not 9 <= _HEADER.unpack_from(record, at)[1] <= 10:
            return None
        start = _skip(record, at + _HEADER.size, 2)  # TNamed, TAttAxis
        stated = _AXIS.unpack_from(record, start)[3]
        edges.append(_edges(record[start : start + _AXIS.size + 8 * stated]))
        at = _skip(record, at, 1)
    at = _skip(record, at, 3 - dimensions) + 2 * 2 + 8 * 8  # unused axes, fBarOffset to fNormFactor
    at += _INT.size + 8 * _INT.unpack_from(record, at)[0]  # fContour

    shape = [len(axis) + 1 for axis in reversed(edges)]
    inner = (slice(1, -1),) * dimensions

    def without_flow(dtype: Any, offset: int) -> Any:
        return np.frombuffer(record, dtype, cells, offset).reshape(shape)[inner].astype(float).ravel()

    values = without_flow(content, len(record) - cells * content.itemsize)
    has_sumw2 = _INT.unpack_from(record, at)[0]
    return Histogram(values, without_flow(">f8", at + _INT.size) if has_sumw2 else abs(values), tuple(edges))


def _skip(record: bytes, at: int, objects: int) -> int:
    for _ in range(objects):
        at += _INT.size + (_INT.unpack_from(record, at)[0] & 0x3FFFFFFF)
    return at


@lru_cache(maxsize=16)
def _edges(axis: bytes) -> tuple[float, ...]:
    bins, low, high, stated = _AXIS.unpack_from(axis)
    edges = np.frombuffer(axis, ">f8", offset=_AXIS.size) if stated else np.linspace(low, high, bins + 1)
    return tuple(edges.tolist())
