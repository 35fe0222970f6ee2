"""Where a result goes: a table for a terminal, JSON for a pipe or a file."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import click

from histinfer.errors import InputError


@dataclass(frozen=True)
class Output:
    """The options that name files to write."""

    output_file: str | None = None

    @classmethod
    def taken_from(cls, given: dict[str, Any]) -> Self:
        """Remove these options from `given`, and refuse a file that cannot be written before any work is done."""
        files = {field.name: given.pop(field.name, None) for field in fields(cls)}
        for name in filter(None, files.values()):
            if Path(name).is_dir() or not Path(name).parent.is_dir():
                raise InputError(f"Cannot write {name}: name a file in a folder that exists.")
        return cls(**files)

    @contextmanager
    def progress(self) -> Iterator[Callable[[int, int], None] | None]:
        """A bar on a terminal, from the first toy on."""
        if not sys.stderr.isatty():
            yield None
            return
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

        with Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
        ) as bar:
            task = bar.add_task("", visible=False)
            yield lambda done, asked: bar.update(task, completed=done, total=asked, visible=asked > 0)

    def deliver(self, result: Any) -> None:
        from histinfer.io.files import to_json, write_bytes

        if self.output_file:
            write_bytes(self.output_file, to_json(result.to_dict()))
        elif sys.stdout.isatty():
            click.echo(str(result))
        else:
            click.echo(to_json(result.to_dict()), nl=False)
