"""The options of the verbs, in groups. One that is not given is left to the defaults of the Python function."""

import click

from histinfer.methods.options import CHOICES, DEFAULT_SEED

Parameters = list[click.Parameter]


def option(*names: str, help: str, metavar: str | None = None, **more: object) -> click.Parameter:
    return click.Option(names, help=help, metavar=metavar, **more)  # type: ignore[arg-type]


def choice(name: str, help: str) -> click.Parameter:
    values = CHOICES[name]
    return option(
        f"--{name.replace('_', '-')}", type=click.Choice(values), help=f"{help}  [default: {values[0]}]"
    )


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


INPUT: Parameters = [
    click.Argument(["workspace"], default="-"),
    option("-p", "--patch", "patches", multiple=True, metavar="FILE", help="Apply a JSON patch (repeats)."),
    option("--measurement", metavar="NAME", help="The measurement to use.  [default: the first]"),
    option("--poi", metavar="NAME", help="Test this parameter, not the measurement's."),
    option(
        "--fix",
        multiple=True,
        metavar="NAME[=VALUE]",
        help="Hold parameters constant; NAME may be a glob (repeats).",
    ),
    option("--data", metavar="asimov[:MU]", help="Blind: replace the observations by Asimov data."),
    option(
        "--patchset",
        metavar="FILE_OR_FOLDER",
        help="Answer for each signal point of a patchset, or folder of patches.",
    ),
    option("--point", metavar="NAME", help="Pick one point of the patchset."),
]
METHOD: Parameters = [
    choice("method", "The formulae, toys (frequentist, or hybrid after Cousins and Highland), or Bayes."),
    choice("statistic", "The test statistic."),
    option(
        "--control",
        multiple=True,
        metavar="CHANNEL",
        help="A control channel of the hybrid ensemble (repeats).",
    ),
]
RULE = choice("rule", "What excludes a strength: CLs, CLs+b, or CLs+b with a power constraint.")
FORM = choice("form", "The asymptotic form: a bound on a line or a plane, or one for any grid.")
TEST_POI = option("--test-poi", type=float, metavar="MU", help="The strength of the signal.  [default: 1]")
TEST_STAT = choice("test_stat", "qtilde stops the fitted strength at 0, and q at its stated bound.")
LEVEL = option(
    "--cl", type=float, metavar="LEVEL", help="The confidence or credibility level.  [default: 0.95]"
)
PRIOR = option("--prior", metavar="flat|flat:MAX|sqrt", help="The Bayesian prior on the strength.")
BAND: Parameters = [
    choice("expected", "The background that the expected band assumes."),
    option("--no-band", is_flag=True, help="Skip the expected band."),
]
COVERAGE: Parameters = [
    option("--poi-values", type=numbers, metavar="A,B,…", help="The true strengths.  [default: a grid]"),
    option("--interval", is_flag=True, help="Check the two-sided interval, not the limit."),
]
SAMPLING: Parameters = [
    option(
        "--precision",
        type=float,
        help="The relative sampling error to reach.  [default: 0.01 on a limit, 0.05 on a p-value]",
    ),
    option("--toys", type=int, metavar="N", help="Draw exactly N toys for each hypothesis."),
    option("--store", metavar="FOLDER", help="Keep the toys here, so that a run can resume and merge."),
]
RUNNING: Parameters = [
    option("--seed", type=int, help=f"Of the random numbers.  [default: {DEFAULT_SEED}]"),
    option("--threads", type=int, help="The result does not depend on it.  [default: all cores]"),
    option("--scheduler", "client", metavar="ADDRESS", help="Run on this Dask cluster."),
]
OUTPUT: Parameters = [
    option("--output-file", metavar="FILE", help="Write the result here, as JSON."),
    option("--plot", metavar="FILE", help="Draw the result: .pdf, .png or .svg."),
    option("--plot-kind", metavar="NAME", help="Draw this plot of the result, not its main one."),
    option(
        "--export",
        multiple=True,
        metavar="FILE",
        help="Write the tables: .csv, .tex, or .yaml for HEPData (repeats).",
    ),
    option("--report", metavar="FILE.html", help="Write one page with all tables and plots."),
]
DETAILS = option(
    "--details",
    is_flag=True,
    help="Add the uncertainties of the yields, the correlations and the likelihood scan. A plot, export or "
    "report implies it.",
)

CALCTYPES = {"asymptotics": "asymptotic", "toybased": "frequentist"}
CALCTYPE = option("--calctype", type=click.Choice(list(CALCTYPES)), help="pyhf's name for --method.")
_WITHOUT_EFFECT = {"help": "Accepted for pyhf's command lines; it has no effect.", "expose_value": False}
PYHF: Parameters = [
    click.Option(["--backend"], metavar="NAME", **_WITHOUT_EFFECT),  # type: ignore[arg-type]
    click.Option(["--optimizer"], metavar="NAME", **_WITHOUT_EFFECT),  # type: ignore[arg-type]
    click.Option(["--optconf"], metavar="KEY=VALUE", multiple=True, **_WITHOUT_EFFECT),  # type: ignore[arg-type]
]
VALUE = option("--value", is_flag=True, expose_value=False, help="As in pyhf; twice_nll is always given.")
