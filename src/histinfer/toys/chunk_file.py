"""The bytes of a stored chunk: a `.npy` file of one record, then a checksum that NumPy ignores."""

import functools
import hashlib
import io

import numpy as np

from histinfer.toys.job import Chunk

CHECKSUM_BYTES = 32


def _checksum(name: str, *parts: bytes | memoryview) -> bytes:
    """SHA-256 of the name and the content, so that a chunk is only believed under its own name."""
    checksum = hashlib.sha256(name.encode())
    for part in parts:
        checksum.update(part)
    return checksum.digest()


@functools.cache
def _header(fields: tuple[tuple[str, str, tuple[int, ...]], ...]) -> bytes:
    if np.dtype(list(fields)).hasobject:
        raise TypeError(f"a chunk holds numbers, not Python objects: {fields}")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": list(fields), "fortran_order": False, "shape": ()})
    return header.getvalue()


def encode(name: str, chunk: Chunk) -> bytes:
    """One field per array, so their bytes simply follow each other."""
    header = _header(tuple((field, array.dtype.str, array.shape) for field, array in chunk.items()))
    parts: list[bytes | memoryview] = [
        header,
        *(np.ascontiguousarray(array).data for array in chunk.values()),
    ]
    return b"".join([*parts, _checksum(name, *parts)])


def is_intact(name: str, content: bytes) -> bool:
    return _checksum(name, memoryview(content)[:-CHECKSUM_BYTES]) == content[-CHECKSUM_BYTES:]


def decode(content: bytes) -> Chunk:
    record = np.load(io.BytesIO(content), allow_pickle=False)
    return {field: record[field].copy() for field in record.dtype.names}
