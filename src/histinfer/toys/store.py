"""A folder of finished chunks. `docs/long-runs.md` gives its format.

There are no locks. A file appears whole, by a rename, and two writers of one name write the same toys.
"""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from histinfer.errors import HistinferError, InputError
from histinfer.toys import chunk_file
from histinfer.toys.job import Chunk, Job, Keyed
from histinfer.toys.seeds import digest
from histinfer.version import __version__

FORMAT = 1
MARKER = "histinfer-store.json"
DESCRIPTION = "job.json"
UNFINISHED = ".unfinished-"
_KEY = re.compile(r"[0-9a-f]{64}")
_CHUNK = re.compile(r"seed(0|[1-9][0-9]*)-(0|[1-9][0-9]*)\.npy")


def _json(values: dict[str, Any]) -> bytes:
    return json.dumps(values, indent=2, sort_keys=True).encode() + b"\n"


class Store:
    """An existing store, or with `create` a new one in a folder that is absent or empty."""

    def __init__(self, folder: str | os.PathLike[str], *, create: bool = False) -> None:
        self.folder = Path(folder).expanduser().absolute()
        marker = self.folder / MARKER
        try:
            if create:
                self.folder.mkdir(parents=True, exist_ok=True)
                if all(name.startswith(UNFINISHED) for name in os.listdir(self.folder)):
                    self.write(MARKER, _json({"format": FORMAT}))
            version = json.loads(marker.read_bytes())["format"]
        except FileNotFoundError:
            way_out = "Name a new or empty folder, or" if create else "Name"
            raise InputError(
                f"{self.folder} is not a toy store: it has no {MARKER}. {way_out} one that --store has made."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot use {self.folder} as a toy store: {error.strerror}. Name another folder."
            ) from error
        except (ValueError, LookupError, TypeError):
            raise InputError(
                f'{marker} is damaged. In a store of this release it reads {{"format": {FORMAT}}}.'
            ) from None
        if version != FORMAT:
            raise InputError(
                f"The toy store {self.folder} has format {version!r}, and histinfer {__version__} reads "
                f"format {FORMAT}. Upgrade histinfer, or name another folder."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (self.folder,)

    def shelf(self, model: Keyed, job: Job) -> "Shelf":
        """The chunks of this model and job."""
        description = {"model": model.digest, "job": job.describe(), "toys_per_chunk": int(job.size)}
        return Shelf(self, digest(description), _json(description))

    def shelves(self) -> list["Shelf"]:
        """The chunks of every model and job."""
        keys = [name for name in self.names() if _KEY.fullmatch(name)]
        return [Shelf(self, key, self.read(f"{key}/{DESCRIPTION}")) for key in keys]

    def names(self, subfolder: str = "") -> list[str]:
        try:
            return sorted(os.listdir(self.folder / subfolder))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise InputError(f"Cannot read {error.filename} in the toy store: {error.strerror}.") from error

    def read(self, name: str) -> bytes:
        """The content of a file; empty if it cannot be read, which no checksum accepts."""
        try:
            with open(f"{self.folder}/{name}", "rb", buffering=0) as file:
                return file.read()
        except OSError:
            return b""

    def write(self, name: str, content: bytes) -> None:
        """Write a file atomically. No fsync: what a power cut tears fails its checksum and is drawn again."""
        path = f"{self.folder}/{name}"
        parent = os.path.dirname(path)
        unfinished = f"{parent}/{UNFINISHED}{os.urandom(8).hex()}"
        try:
            if not os.path.isdir(parent):
                Path(parent).mkdir(exist_ok=True)
            with open(unfinished, "xb") as file:
                file.write(content)
            os.replace(unfinished, path)
        except OSError as error:
            with suppress(OSError):
                os.remove(unfinished)
            raise HistinferError(
                f"Cannot write to the toy store {self.folder}: {error.strerror}. The toys already in it are "
                "kept: make room or allow writing, and run the same command again."
            ) from error


def _on_worker(folder: Path) -> Store:
    """Open a store that came in a pickle. A new one on a worker's own disk would hide and lose toys."""
    if not os.path.exists(folder / MARKER):
        raise InputError(
            f"A worker cannot see the toy store {folder}. Signal points keep their toys from the workers: "
            "name a folder on a disk that they share, or run one --point at a time, which needs no such disk."
        )
    return Store(folder)


class Shelf:
    """The chunks of one model and job, of any seed: one subfolder of a store."""

    def __init__(self, store: Store, key: str, description: bytes) -> None:
        self.store = store
        self.key = key
        self.description = description
        self._described = not description

    def _name(self, seed: int, index: int) -> str:
        return f"{self.key}/seed{seed}-{index}.npy"

    def entries(self) -> list[tuple[int, int]]:
        """The (seed, index) of each file, intact or not, in rising order."""
        matches = map(_CHUNK.fullmatch, self.store.names(self.key))
        return sorted((int(match[1]), int(match[2])) for match in matches if match)

    def read(self, seed: int, index: int) -> bytes | None:
        """The file of a chunk, if it is present and intact."""
        name = self._name(seed, index)
        content = self.store.read(name)
        return content if chunk_file.is_intact(name, content) else None

    def write(self, seed: int, index: int, content: bytes) -> None:
        if not self._described:
            name = f"{self.key}/{DESCRIPTION}"
            if self.store.read(name) != self.description:
                self.store.write(name, self.description)
            self._described = True
        self.store.write(self._name(seed, index), content)

    def load(self, seed: int, index: int) -> Chunk | None:
        content = self.read(seed, index)
        return None if content is None else chunk_file.decode(content)

    def save(self, seed: int, index: int, chunk: Chunk) -> None:
        self.write(seed, index, chunk_file.encode(self._name(seed, index), chunk))
