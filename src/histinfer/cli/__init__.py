"""The `histinfer` command. Nothing heavy is imported until a verb runs."""

import gc
import logging
import sys
from typing import Any

import click

from histinfer.cli import example, importing, merge, verbs
from histinfer.errors import HistinferError, InputError
from histinfer.version import __version__


class _Verbs(click.Group):
    """Turns the errors that users can meet into a message and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HistinferError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            kept = any(word.startswith("--store") for word in sys.argv)
            way_on = (
                "Run the same command to go on from the stored toys."
                if kept
                else "With --store FOLDER a run can resume."
            )
            click.echo(f"\nInterrupted. {way_on}", err=True)
            ctx.exit(130)


@click.group(
    cls=_Verbs,
    commands=[*verbs.COMMANDS, example.command, importing.command, merge.command],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def histinfer() -> None:
    """Limits and significances for HistFactory workspaces, by every method of the field.

    \b
    Examples:
      histinfer compare workspace.json --report report.html
      histinfer limit BkgOnly.json -p signal.json --method frequentist
      histinfer significance workspace.json --statistic tev --method hybrid

    A terminal gets a table. A pipe, or --output-file, gets JSON.
    """


def main() -> None:
    logging.basicConfig(format="%(message)s")
    # Importing numba makes a quarter of a million objects that live to the end. Not sweeping them again and
    # again, on the way in and on the way out, saves a fifth of a short command's time.
    gc.set_threshold(200_000)
    try:
        histinfer()
    finally:
        gc.freeze()
