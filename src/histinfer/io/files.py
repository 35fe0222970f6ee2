"""Files and JSON text to Python objects, within the stated limits."""

import json
import os
import re
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from histinfer.errors import InputError

MAX_BYTES = 512 * 2**20
MAX_DEPTH = 64

FilePath = str | os.PathLike[str]

_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_INNERMOST = re.compile(rb"[\[{]\n[^\[\]{}]*\n *[\]}]")


def describe(source: object, kind: str = "workspace") -> str:
    """What messages call a source: its path, or its kind if it is an object in memory."""
    if isinstance(source, str | os.PathLike):
        return "standard input" if source == "-" else str(source)
    return f"the {kind}"


def read_bytes(path: FilePath) -> bytes:
    """The content of a file, or of standard input for "-"."""
    try:
        if path == "-":
            content = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with open(path, "rb") as file:
                size = os.fstat(file.fileno()).st_size  # 0 for a pipe
                _check_size(size, path)
                content = file.read(size or MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{describe(path)}: cannot be read ({error.strerror}). Check the path.") from None
    _check_size(len(content), path)
    if not content:
        raise InputError(f"{describe(path)}: it is empty. Check the step that wrote it.")
    return content


def _check_size(size: int, path: FilePath) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{describe(path)}: larger than the limit of {MAX_BYTES >> 20} MiB. Split the file.")


def is_xml(content: bytes) -> bool:
    return re.match(rb"[^\w{\[]*<", content) is not None  # after any byte-order mark and white space


def count_bytes(text: bytes, character: str) -> int:
    """Four times as fast as `bytes.count`, in pieces that stay in the cache."""
    codes, size = np.frombuffer(text, np.uint8), 2**16
    return sum(
        int(np.count_nonzero(codes[i : i + size] == ord(character))) for i in range(0, len(text), size)
    )


def read_json(source: object, kind: str = "workspace") -> Any:
    """The content of a JSON file, or a copy in plain Python types of an object that stands for one."""
    if isinstance(source, str | os.PathLike):
        return parse_json(read_bytes(source), describe(source))
    try:
        return msgspec.to_builtins(source, enc_hook=lambda array: array.tolist())
    except (AttributeError, TypeError, RecursionError) as error:
        raise InputError(
            f"the {kind} is not JSON data ({error}). Use dicts, lists, arrays, numbers and strings."
        ) from None


def parse_json(text: bytes, origin: str) -> Any:
    try:
        document, compact = _decode(text)
    except RecursionError:
        compact = None
    except ValueError as error:
        raise InputError(
            f"{origin}: not valid JSON ({error}). Check that it is complete, uncompressed and in UTF-8."
        ) from None
    if compact is None or _too_deep(compact):
        raise InputError(
            f"{origin}: JSON nested deeper than the limit of {MAX_DEPTH} levels. Check the file."
        )
    return document


def _decode(text: bytes) -> tuple[Any, bytes | None]:
    """The document, and its text without white space."""
    with suppress(ValueError, msgspec.DecodeError):
        document = msgspec.json.decode(text)
        compact = msgspec.json.encode(document)
        if count_bytes(compact, ":") == count_bytes(text, ":"):  # no repeated key was dropped
            return document, compact
    # Several times slower, but it gives the line of a fault, and lets NaN through to be refused by name.
    document = json.loads(text, object_pairs_hook=_unique_keys)
    return document, msgspec.json.encode(document)


def to_json(document: Any) -> bytes:
    """Indented JSON, with each innermost list or object on one line."""

    def one_line(found: re.Match[bytes]) -> bytes:
        opening, *items, closing = (line.lstrip() for line in found[0].split(b"\n"))
        return opening + b" ".join(items) + closing

    return _INNERMOST.sub(one_line, msgspec.json.format(msgspec.json.encode(document), indent=2)) + b"\n"


def write_bytes(path: FilePath, content: bytes) -> None:
    """A reader finds the old file or the whole new one, also after a crash or on a full disk."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        if os.path.exists(path) and not target.is_file():  # a pipe or a device cannot be replaced
            Path(path).write_bytes(content)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}). Choose another path.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entry = dict(pairs)
    if len(entry) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        place = f"the entry named {entry['name']!r}" if "name" in entry else "one object"
        raise ValueError(f"the key {key!r} appears twice in {place}")
    return entry


def _too_deep(text: bytes) -> bool:
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = text.translate(_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])  # those outside strings
    for _ in range(MAX_DEPTH):
        brackets = brackets.replace(b"[]", b"")  # strips the innermost level
    return b"[]" in brackets
