"""The digests that name toys, and the random stream of each chunk."""

import hashlib
import json
from typing import Any

import numpy as np


def digest(description: Any) -> str:
    """The SHA-256 of JSON values, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()


def generator(seed: int, job_digest: str, index: int) -> "np.random.Generator":
    """The stream of one chunk. Nothing else enters it, so it is the same wherever the chunk runs."""
    entropy = hashlib.sha256(f"{seed}/{job_digest}/{index}".encode()).digest()
    return np.random.Generator(np.random.PCG64(np.frombuffer(entropy, "<u4").astype(np.uint32)))
