"""The `example` command."""

import json
import shlex
import sys
from typing import Any

import click


def _masses(_: click.Context, __: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter("give numbers with commas between them, as in 30,40,50.") from None


@click.command("example")
@click.argument("folder", default=".", type=click.Path(file_okay=False))
@click.option(
    "--background",
    type=click.Choice(["per-bin", "shape"]),
    help="Free in each bin, or a shape that follows the Rayleigh scale.  [default: per-bin]",
)
@click.option(
    "--strength",
    type=click.Choice(["discovery", "exclusion"]),
    help="A signal near 5σ that is in the data, or one near the limit that is not.  [default: discovery]",
)
@click.option("--tau", type=float, help="Control region's background over the signal region's.  [default: 1]")
@click.option(
    "--background-yield", type=float, help="Events under the whole Rayleigh curve.  [default: 2000]"
)
@click.option("--signal-yield", type=float, help="Signal events at μ = 1.  [default: set by --strength]")
@click.option("--scale", type=float, help="Of the Rayleigh curve.  [default: 42; 44 for a shape]")
@click.option("--width", type=float, help="Standard deviation of the peak.  [default: 2]")
@click.option("--bins", type=int, help="Bins between the masses 0 and 120.  [default: 60]")
@click.option("--masses", callback=_masses, metavar="A,B,…", help="Signal points.  [default: 20,21,…,80]")
@click.option("--true-mass", type=float, help="Mass of the signal in the data.  [default: 50]")
@click.option("--true-strength", type=float, help="Its strength.  [default: set by --strength]")
@click.option("--asimov", is_flag=True, help="Write the expected counts as the observations.")
@click.option("--seed", type=int, help="Seed of the observations.  [default: 1]")
@click.option("--force", is_flag=True, help="Replace existing files.")
def command(folder: str, force: bool, **options: Any) -> None:
    """Write an example search: a Gaussian peak on a Rayleigh background.

    FOLDER (by default the current one) gets the workspace background.json, and patchset.json with one signal
    point per mass.
    """
    from histinfer.inference.example import example

    search = example(**{name: value for name, value in options.items() if value is not None})
    paths = search.write(folder, force=force)
    if sys.stdout.isatty():
        workspace, patchset = map(shlex.quote, paths.values())
        click.echo(f"Wrote {workspace} and {patchset}. Try:")
        click.echo(f"  histinfer look-elsewhere {workspace} --patchset {patchset}")
    else:
        click.echo(json.dumps(paths))
