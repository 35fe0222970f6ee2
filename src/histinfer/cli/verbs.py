"""The commands that take a workspace. Each calls the Python function of its name."""

import sys
from functools import partial
from typing import Any

import click

import histinfer
from histinfer.cli import options as o
from histinfer.cli.output import Output
from histinfer.errors import InputError


def _answer(verb: str, workspace: str, calctype: str | None = None, **given: Any) -> None:
    if workspace == "-" and sys.stdin.isatty():
        raise click.UsageError("Name a workspace, or pipe one in.")
    if extra := click.get_current_context().args:
        raise click.UsageError(f"Name one workspace. If {extra[0]} is a patch, put -p before it.")
    output = Output.taken_from(workspace, given)
    if verb == "fit" and output.extras:
        given["details"] = True
    keywords = {
        name: value
        for name, value in given.items()
        if value is not None and value != () and value is not False
    }
    if calctype and keywords.setdefault("method", o.CALCTYPES[calctype]) not in (
        o.CALCTYPES[calctype],
        "hybrid",
    ):
        raise InputError(
            f"--calctype {calctype} contradicts --method {keywords['method']}. Give one of them."
        )
    with output.progress() as progress:
        result = getattr(histinfer, verb.replace("-", "_"))(workspace, progress=progress, **keywords)
    output.deliver(result)
    if unusable := getattr(result, "unusable", ()):
        causes = "".join(f"\n  {point.name}: {point.error}" for point in unusable)
        raise InputError(f"{len(unusable)} of {len(result.points)} signal points cannot be used.{causes}")


def _command(verb: str, summary: str, example: str, *parameters: click.Parameter) -> click.Command:
    return click.Command(
        verb,
        callback=partial(_answer, verb),
        context_settings={"allow_extra_args": True},
        params=[*o.INPUT, *parameters, *o.RUNNING, *o.OUTPUT],
        help=f"{summary}\n\nWORKSPACE is a pyhf JSON file (- or none: standard input), or the top-level HistFactory "
        f"XML file.\n\n\b\nExample:\n  histinfer {verb} {example}",
    )


COMMANDS = [
    _command(
        "compare",
        "Every method side by side, and whether they agree.",
        "workspace.json --report report.html",
        *[o.TEST_POI, o.METHOD[-1], o.RULE, o.LEVEL, o.PRIOR, *o.BAND, *o.SAMPLING],
    ),
    _command(
        "limit",
        "The upper limit on the signal strength, with its expected band.",
        "workspace.json --method frequentist --cl 0.9",
        *[*o.METHOD, o.RULE, o.LEVEL, o.PRIOR, o.TEST_STAT, *o.BAND, *o.SAMPLING],
    ),
    _command(
        "cls",
        "The test of one signal strength.",
        "BkgOnly.json -p signal.json --test-poi 1",
        *[o.TEST_POI, *o.METHOD, o.RULE, o.LEVEL, o.TEST_STAT, *o.BAND, *o.SAMPLING, o.CALCTYPE, *o.PYHF],
    ),
    _command(
        "significance",
        "The test of background alone.",
        "workspace.json --method hybrid --statistic tev",
        *[o.TEST_POI, *o.METHOD, *o.BAND, *o.SAMPLING],
    ),
    _command(
        "interval",
        "A two-sided interval: profile likelihood, Feldman–Cousins or Bayesian.",
        "workspace.json --method frequentist --cl 0.68",
        *[*o.METHOD, o.LEVEL, o.PRIOR, *o.BAND, *o.SAMPLING],
    ),
    _command(
        "bayes-factor",
        "The Bayes factor of signal against background.",
        "workspace.json --prior flat:5",
        *[o.TEST_POI, o.PRIOR, *o.METHOD, *o.BAND, *o.SAMPLING],
    ),
    _command(
        "look-elsewhere",
        "The global significance of the largest excess among the points of a patchset.",
        "background.json --patchset patchset.json",
        *[o.TEST_POI, *o.METHOD, o.FORM, *o.BAND, *o.SAMPLING],
    ),
    _command(
        "coverage",
        "How often a method's limit, or interval, holds the true strength.",
        "workspace.json --method asymptotic --poi-values 1,2,3",
        *[*o.METHOD, o.RULE, o.LEVEL, o.PRIOR, *o.COVERAGE, *o.SAMPLING],
    ),
    _command("fit", "The best fit.", "workspace.json --fix 'jes_*'", o.DETAILS, o.VALUE, *o.PYHF),
]
