"""Join the toy stores of runs that had different seeds."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from histinfer.errors import InputError
from histinfer.toys.store import Shelf, Store
from histinfer.version import __version__

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class MergeResult:
    """What became of the chunks of the inputs."""

    store: str
    added: int  # copied
    duplicates: int  # already in the store, or in an earlier input
    damaged: int  # left out: truncated, altered or unreadable
    seeds: tuple[int, ...]  # of the intact chunks in the inputs
    version: str = __version__

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"seeds": list(self.seeds)}

    def __str__(self) -> str:
        return (
            f"{self.store}: {self.added} chunks added, {self.duplicates} already there, "
            f"{self.damaged} damaged and left out. Seeds: {', '.join(map(str, self.seeds)) or 'none'}."
        )


def merge(stores: Folder | Iterable[Folder], *, store: Folder) -> MergeResult:
    """Copy each intact chunk of `stores` into `store`, which may be new. The inputs are only read."""
    sources = [Store(folder) for folder in ([stores] if isinstance(stores, str | os.PathLike) else stores)]
    if not sources:
        raise InputError("There is nothing to merge: name at least one toy store.")
    for source in sources:
        if Path(store).expanduser().resolve().is_relative_to(source.folder.resolve()):
            raise InputError(
                f"Merging into {store} would change the input {source.folder}. "
                "Name another --store, or leave that input out: a store keeps the toys that it has."
            )
    target = Store(store, create=True)
    added = duplicates = damaged = 0
    seeds = set()
    for shelf in (shelf for source in sources for shelf in source.shelves()):
        joined = Shelf(target, shelf.key, shelf.description)
        for seed, index in shelf.entries():
            content = shelf.read(seed, index)
            if content is None:
                damaged += 1
                continue
            seeds.add(seed)
            if joined.read(seed, index):
                duplicates += 1
            else:
                joined.write(seed, index, content)
                added += 1
    return MergeResult(str(target.folder), added, duplicates, damaged, tuple(sorted(seeds)))
