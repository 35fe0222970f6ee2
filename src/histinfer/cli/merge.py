"""The `merge` command."""

from typing import IO

import click


@click.command("merge")
@click.argument("stores", nargs=-1, required=True, type=click.Path())
@click.option("--store", required=True, metavar="FOLDER", help="The store to add to. It may be new.")
@click.option("--output-file", type=click.File("w"), metavar="FILE", help="Write the summary here, as JSON.")
def command(stores: tuple[str, ...], store: str, output_file: IO[str] | None) -> None:
    """Join the toy stores of runs that had different seeds.

    No chunk counts twice, and STORES are left untouched. A verb that is given the joined --store answers
    from all their toys.
    """
    import json
    import sys

    from histinfer.inference.merge import merge

    result = merge(stores, store=store)
    if output_file is None and sys.stdout.isatty():
        click.echo(str(result))
    else:
        click.echo(json.dumps(result.to_dict(), indent=2), file=output_file)
