"""Let one chunk's arrays reuse the memory of the last."""

import ctypes
import functools
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's names for the options of mallopt


@functools.cache
def keep_freed_memory() -> None:
    """Set glibc's thresholds to the values that it adapts up to by itself, unless Dask has pinned them.

    With lower ones each array is fresh pages from the kernel, which costs up to a quarter of a toy's time.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 64 << 20)
