"""The extensions of output files. The command checks them before it imports anything heavy."""

import os
from collections.abc import Sequence

from histinfer.errors import InputError

TABLES = (".csv", ".tex", ".yaml", ".yml")
REPORTS = (".html", ".htm")
PICTURES = (".pdf", ".png", ".svg", ".eps", ".jpg")


def extension_of(path: str | os.PathLike[str], allowed: Sequence[str]) -> str:
    extension = os.path.splitext(path)[1].lower()
    if extension not in allowed:
        raise InputError(f"Cannot write {path}: its name must end in one of {', '.join(allowed)}.")
    return extension
