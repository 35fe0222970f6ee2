"""Where a result goes: a table for a terminal, JSON for a pipe or a file; plots, exports and the report."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import click

from histinfer.display.extensions import PICTURES, REPORTS, TABLES, extension_of
from histinfer.errors import HistinferError, InputError


@dataclass(frozen=True)
class Output:
    """The options that name files to write, and the files that are read."""

    inputs: tuple[str, ...] = ()
    output_file: str | None = None
    export: tuple[str, ...] = ()
    plot: str | None = None
    plot_kind: str | None = None
    report: str | None = None

    @classmethod
    def taken_from(cls, workspace: str, given: dict[str, Any]) -> Self:
        """Take these options out of `given`, and refuse an unwritable file before any work is done."""
        read = [workspace, *given.get("patches", ())]
        if patchset := given.get("patchset"):
            read += map(str, sorted(Path(patchset).glob("*.json"))) if os.path.isdir(patchset) else [patchset]
        output = cls(tuple(read), **{field.name: given.pop(field.name) for field in fields(cls)[1:]})
        output._check()
        return output

    @property
    def extras(self) -> list[str]:
        """The files besides the result itself."""
        return [name for name in (*self.export, self.plot, self.report) if name is not None]

    def _check(self) -> None:
        if self.plot_kind and not self.plot:
            raise InputError("--plot-kind chooses what --plot draws. Add --plot FILE.")
        kinds = [(self.plot, PICTURES), (self.report, REPORTS), *((name, TABLES) for name in self.export)]
        for path, allowed in kinds:
            if path is not None:
                extension_of(path, allowed)
        names = self.extras + ([] if self.output_file is None else [self.output_file])
        targets = [os.path.realpath(name) for name in names]
        for name, target in zip(names, targets, strict=True):
            if os.path.isdir(target) or not os.path.isdir(os.path.dirname(target)) or name.endswith(os.sep):
                raise InputError(f"Cannot write {name}: name a file in a folder that exists.")
            if not os.access(name if os.path.exists(name) else os.path.dirname(target), os.W_OK):
                raise InputError(f"Cannot write {name}: permission is denied. Choose another path.")
            if targets.count(target) > 1:
                raise InputError(f"Cannot write {name} twice. Give each output its own file.")
            if os.path.isfile(name) and self._is_input(name):
                raise InputError(f"Cannot write {name}: it would replace an input. Choose another name.")

    def _is_input(self, name: str) -> bool:
        """An XML file names further XML and ROOT files, so all of these count."""
        for source in self.inputs:
            with suppress(OSError):  # reading will say so
                if os.path.samestat(os.stat(name), os.stat(0 if source == "-" else source)):
                    return True
        return name.lower().endswith((".xml", ".root"))

    @contextmanager
    def progress(self) -> Iterator[Callable[[int, int], None] | None]:
        """A bar on a terminal, from the first toy on."""
        if not sys.stderr.isatty():
            yield None
            return
        from rich.console import Console
        from rich.progress import (
            BarColumn,
            MofNCompleteColumn,
            Progress,
            TimeElapsedColumn,
            TimeRemainingColumn,
        )

        with Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
        ) as bar:
            task = bar.add_task("", visible=False)
            yield lambda done, asked: bar.update(task, completed=done, total=asked, visible=asked > 0)

    def deliver(self, result: Any) -> None:
        """The result goes out first, and each file is tried whatever became of the others."""
        from histinfer.io.files import to_json, write_bytes

        problems = []
        if self.output_file:
            try:
                write_bytes(self.output_file, to_json(result.to_dict()))
            except InputError as error:
                problems.append(str(error))
        if problems or not self.output_file:
            click.echo(f"{result}\n" if sys.stdout.isatty() else to_json(result.to_dict()), nl=False)
        for name in self.extras:
            from histinfer.display.saving import save

            try:
                save(result, name, self.plot_kind, self._origin() if name == self.report else ())
            except (
                Exception
            ) as error:  # matplotlib runs the user's style, fonts and TeX, and may raise anything
                problems.append(f"{name} was not written: {error}")
        if problems:
            raise HistinferError("\n".join([*problems, "The result itself is complete."]))

    def _origin(self) -> list[tuple[str, str]]:
        """The command, and the digest of each input as `sha256sum` gives it."""
        import hashlib

        files = [name for name in self.inputs if os.path.isfile(name)]
        digests = [
            (f"SHA-256 of {name}", hashlib.sha256(Path(name).read_bytes()).hexdigest()) for name in files
        ]
        return [("command", shlex.join(["histinfer", *sys.argv[1:]])), *digests]
