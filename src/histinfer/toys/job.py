"""What the methods ask of `Runner`: a kind of toy, drawn in chunks."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Chunk = dict[str, NDArray[Any]]  # named arrays, with one row per toy


class Job(Protocol):
    """One kind of toy. A job is small and picklable: the model is handed to it, not held by it."""

    @property
    def size(self) -> int:
        """The number of toys in a chunk."""

    def describe(self) -> dict[str, Any]:
        """All that shapes the toys, apart from the model and the seed, as JSON values."""

    def __call__(self, model: Any, rng: np.random.Generator) -> Chunk:
        """Draw and evaluate one chunk."""


class Keyed(Protocol):
    """A model, or a set of them, with a digest of its arrays and data."""

    @property
    def digest(self) -> str: ...
