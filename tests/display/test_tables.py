"""Terminal, notebook, CSV, LaTeX and HEPData."""

import csv
import html
import math
import shutil
import subprocess

import pytest
import yaml
from display.examples import KINDS, NAMES, plain, result_of
from hepdata_validator.full_submission_validator import FullSubmissionValidator

import histinfer
from histinfer.display.formatting import measured, printable


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.87723, 0.00934, "0.8772 ± 0.0093"),
        (1.23456, 0.0996, "1.23 ± 0.10"),
        (12345.6, 234.0, "12350 ± 230"),
        (2.8665e-7, 1.34e-8, "(2.87 ± 0.13)e-07"),
        (3.21e9, 4.4e7, "(3.210 ± 0.044)e+09"),
        (-1e-12, 0.5, "0.00 ± 0.50"),
        (0.793912, 0, "0.7939"),
        (1234.5678, 0, "1235"),
        (-math.inf, 0, "−∞"),
        (2.0, None, "2.000 ± n/a"),
    ],
)
def test_the_error_sets_the_rounding(value, error, text):
    assert measured(value, error) == text


@pytest.mark.parametrize("kind", KINDS)
def test_every_result_prints_briefly(kind):
    result = result_of(kind)
    assert repr(result).startswith(f"<{type(result).__name__}: ")
    assert len(repr(result)) < 200
    assert 3 < len(str(result).splitlines()) < 90
    assert all(line.isprintable() for line in str(result).splitlines())
    assert "<table>" in result._repr_html_()
    assert "<script>" not in result._repr_html_()


def test_the_table_says_why_auto_left_the_formulae_and_what_they_give():
    result = result_of("limit")
    for shown in (str(result), result._repr_html_()):
        assert measured(result.limit_obs, result.limit_error) in shown
        assert f"{result.asymptotic_limit_obs:#.4g}" in shown
        assert "too few for the formulae" in " ".join(shown.split())


def test_notes_control_channels_and_failed_fits_are_shown():
    changes = {"notes": ["Mind this."], "control_channels": ["CR_top"], "failed_fits": 7}
    text = str(histinfer.load_result(result_of("limit").to_dict() | changes))
    assert all(part in text for part in ("Mind this.", "CR_top", "7 failed fits"))


def test_a_blind_result_does_not_depend_on_the_observations(tmp_path):
    results = [histinfer.fit(plain(counts), data="asimov", details=True) for counts in ((6, 3), (17, 0))]
    assert results[0] == results[1]
    results[0].save(tmp_path / "fit.html")
    for shown in (str(results[0]), (tmp_path / "fit.html").read_text()):
        assert "Asimov" in shown
        assert "observed" not in shown


def test_names_stay_text():
    fit = result_of("hostile").fit
    for name in NAMES:
        assert printable(name) in str(fit)
        assert html.escape(printable(name)) in fit._repr_html_()


def _rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_csv_keeps_every_digit(tmp_path):
    result = result_of("hostile")
    result.save(tmp_path / "all.csv")
    rows = _rows(tmp_path / "all.csv")
    assert [float(row["observed"]) for row in rows] == [one.limit_obs for one in result.limits]
    assert [float(row["observed error"]) for row in rows] == [one.limit_error for one in result.limits]
    assert [float(row["expected -1 sigma"]) for row in rows] == [one.limit_exp[1] for one in result.limits]
    assert [float(row["p0"]) for row in _rows(tmp_path / "all.significances.csv")] == [
        one.p0 for one in result.significances
    ]


def test_csv_holds_no_formula_and_names_make_no_files(tmp_path):
    result_of("hostile").fit.save(tmp_path / "fit.csv")
    written = {path.name for path in tmp_path.iterdir()}
    assert written == {"fit.csv", "fit.yields.csv", "fit.correlation.csv", "fit.likelihood.csv"}
    assert {"'=1+1", "'-@~^\\%#", "a/b"} <= {row["parameter"] for row in _rows(tmp_path / "fit.csv")}
    assert "'=1+1" in _rows(tmp_path / "fit.correlation.csv")[0]


@pytest.mark.parametrize("kind", KINDS)
def test_hepdata_accepts_the_export(kind, tmp_path):
    result_of(kind).save(tmp_path / "tables.yaml")
    validator = FullSubmissionValidator()
    assert validator.validate(file=str(tmp_path / "tables.yaml")), [
        message.message for messages in validator.get_messages().values() for message in messages
    ]


def test_hepdata_gives_a_band_as_errors_of_the_median(tmp_path):
    result = result_of("scan")
    result.save(tmp_path / "scan.yaml")
    _, table = yaml.safe_load_all((tmp_path / "scan.yaml").read_text())
    observed, expected = (variable["values"][2] for variable in table["dependent_variables"])
    band = result["m2"].limit_exp
    assert table["independent_variables"][1]["values"][2] == {"value": 102}
    assert (observed, expected["value"]) == ({"value": result["m2"].limit_obs}, band[2])
    assert expected["errors"][1]["asymerror"] == {"minus": band[0] - band[2], "plus": band[4] - band[2]}


def test_latex_escapes_names(tmp_path):
    result_of("hostile").save(tmp_path / "all.tex")
    text = (tmp_path / "all.tex").read_text()
    assert all(part in text for part in (r"a\&b\_c", r"\$x\_\{", "$<$script$>$", r"{[}red{]}\$x\$", r" \pm "))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    for kind in KINDS:
        result_of(kind).save(tmp_path / f"{kind}.tex")
    body = "".join(rf"\input{{{kind}}}\clearpage" for kind in KINDS)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{graphicx}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout[-2000:]
    assert b"Overfull" not in done.stdout
