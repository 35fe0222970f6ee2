"""The `import` command."""

import sys
from typing import Any

import click


@click.command("import")
@click.argument("source", default="-")
@click.option("--output-file", metavar="FILE", help="Write the workspace here.  [default: standard output]")
@click.option(
    "--basedir", metavar="FOLDER", help="Where the paths in SOURCE start.  [default: found from SOURCE]"
)
@click.option("-p", "--patch", "patches", multiple=True, metavar="FILE", help="Apply a JSON patch (repeats).")
@click.option("--measurement", metavar="NAME", help="Write this measurement alone.")
@click.option("--poi", metavar="NAME", help="Make this the parameter of interest.")
@click.option("--data", metavar="asimov[:MU]", help="Blind: write Asimov data in place of the observations.")
def command(source: str, output_file: str | None, **options: Any) -> None:
    """Convert HistFactory XML, or histograms in ROOT files, to a pyhf JSON workspace.

    SOURCE is the top-level XML file, or a description in YAML or JSON such as:

    \b
      poi: mu
      file: histograms.root
      channels:
        - name: SR
          data: observed
          samples:
            - {name: signal, histogram: signal, normfactors: [mu]}
            - name: top
              histogram: top
              staterror: true
              normsys: {xsec: {lo: 0.9, hi: 1.1}}
              histosys: {jes: {lo: top_jes_down, hi: top_jes_up}}
    """
    if source == "-" and sys.stdin.isatty():
        raise click.UsageError("Name the top-level XML file, or a description.")

    from histinfer.inference.importing import import_workspace
    from histinfer.io.files import to_json, write_bytes

    content = to_json(import_workspace(source, **options))
    if output_file is None:
        click.echo(content, nl=False)
    else:
        write_bytes(output_file, content)
