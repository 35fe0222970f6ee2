"""How kernels are compiled and cached."""

import hashlib
import logging
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so they need no reference counts, which cost more than a small model's fit.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Notice(event.Listener):  # type: ignore[misc]
    """Says once why the first run is slow."""

    said = False

    def on_start(self, compiling: Any) -> None:
        if not self.said and compiling.data["dispatcher"].py_func.__module__.startswith(f"{__package__}."):
            self.said = True
            logging.getLogger("histinfer").warning(
                "Compiling histinfer's kernels for this machine. Later runs skip this."
            )

    def on_end(self, compiled: Any) -> None:
        pass


event.register("numba:compile", _Notice())


def helper(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


def inlined(function: Function) -> Function:
    """Compile a few lines of arithmetic into their callers."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, without the GIL, and cache it on disk."""
    # numba notices a change only in the kernel's own file, so the name also carries the files it builds on.
    function.__qualname__ += "_" + _source_digest(function.__module__)
    return cast(Function, numba.njit(function, cache=True, nogil=True, **_OPTIONS))


@cache
def _source_digest(name: str) -> str:
    module = sys.modules[name]
    imported = {getattr(value, "__module__", None) or "" for value in vars(module).values()}
    digest = hashlib.sha256(Path(module.__file__ or "").read_bytes())
    for other in sorted(imported - {name}):
        if other.startswith(f"{__package__}."):
            digest.update(_source_digest(other).encode())
    return digest.hexdigest()[:12]
