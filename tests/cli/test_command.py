"""The command as users and their scripts meet it."""

import json
import os
import pty
import subprocess
import sys

import pytest
from click.testing import CliRunner
from counting import ROOT, SHARED, counting, every_modifier, needs_published

import histinfer
from histinfer.cli import histinfer as command

PROGRAM = [sys.executable, "-m", "histinfer"]


def run(line, source=None):
    return CliRunner().invoke(command, line.split(), input=json.dumps(source or every_modifier()))


def not_json(word):
    raise AssertionError(f"{word} is not JSON")


@pytest.mark.parametrize(
    ("verb", "keys"),
    [
        ("fit", "mle_parameters twice_nll uncertainties"),
        ("cls", "CLs_obs CLs_exp CLsb CLb CLs_error q_obs"),
        ("significance", "p0 Z p0_error Z_exp q_obs"),
        ("limit", "limit_obs limit_exp limit_error"),
        ("interval", "lower upper lower_error upper_error"),
        ("bayes-factor", "ln_B10 ln_B10_error"),
        ("coverage", "poi_values coverage coverage_error"),
    ],
)
def test_a_pipe_gets_the_strict_json_of_the_python_result(verb, keys):
    source = counting(1, 3)
    printed = json.loads(run(verb, source).stdout, parse_constant=not_json)
    assert printed == getattr(histinfer, verb.replace("-", "_"))(source).to_dict()
    assert {
        *keys.split(),
        "method",
        "statistic",
        "rule",
        "toys",
        "failed_fits",
        "seed",
        "version",
    } <= printed.keys()
    assert printed["method"] != "auto"


def test_no_band_leaves_its_key_out():
    assert "limit_exp" not in json.loads(run("limit --no-band --method asymptotic").stdout)


def test_pyhfs_command_lines_run():
    pyhfs = (
        "--backend jax --optimizer minuit --optconf maxiter=100 --optconf tolerance=0.1 --measurement main"
    )
    assert (
        run(f"cls - --test-poi 2 --test-stat qtilde --calctype asymptotics {pyhfs}").stdout
        == run("cls --test-poi 2 --method asymptotic").stdout
    )
    assert json.loads(run("cls --calctype toybased").stdout)["method"] == "frequentist"
    assert json.loads(run(f"fit --value {pyhfs}").stdout)["mle_parameters"]["fakes"]


def test_blinding_neither_needs_nor_shows_the_observations():
    hidden = every_modifier()
    hidden["observations"] = hidden["observations"][1:]
    line = "significance --data asimov:2 --method asymptotic"
    assert run(line, hidden).stdout == run(line, every_modifier((77, 1))).stdout
    assert json.loads(run("fit --data asimov:2", hidden).stdout)["mle_parameters"]["mu"] == pytest.approx(
        [2], abs=1e-5
    )


def test_fix_and_poi():
    fitted = json.loads(run("fit --fix norm=0.5 --fix g* --fix fakes[1]=2").stdout)
    values, errors = fitted["mle_parameters"], fitted["uncertainties"]
    assert (values["norm"], values["gamma"], values["fakes"][1], errors["norm"]) == ([0.5], [1, 1], 2, [0])
    assert errors["fakes"][0] > 0
    assert json.loads(run("limit --poi norm --fix mu=0 --method asymptotic").stdout)["poi"] == "norm"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("cls --method bayes", "limit"),
        ("significance --method bayes", "bayes-factor"),
        ("cls --fix mu", "'mu' is fixed"),
        ("cls --fix nothing", "nothing"),
        ("cls --fix norm=x", "not a number"),
        ("cls --data real", "asimov"),
        ("cls --test-poi -1", "--test-poi"),
        ("cls --test-poi nan", "--test-poi"),
        ("limit --cl 95", "0.95"),
        ("limit --precision 0", "--precision"),
        ("limit --toys 0", "--toys"),
        ("limit --threads 0", "--threads"),
        ("limit --seed -1", "--seed"),
        ("limit --method hybrid --control nowhere", "nowhere"),
        ("cls --calctype toybased --method asymptotic", "contradicts"),
        ("coverage --poi-values 1,-2", "--poi-values"),
        ("coverage --poi-values 1;2", "--poi-values"),
        ("limit absent.json", "absent.json"),
    ],
)
def test_unusable_input_exits_with_status_2_and_names_the_cause(line, words):
    done = run(line)
    assert (done.exit_code, done.stdout) == (2, "")
    assert words in done.stderr


def test_events_that_no_sample_expects_are_refused_by_channel():
    done = run("cls", counting([3, 2], [3, 0], s=[1, 0]))
    assert done.exit_code == 2
    assert "bin 1 of the channel 'SR'" in done.stderr


def test_a_terminal_gets_a_table_and_a_progress_bar():
    ours, theirs = pty.openpty()
    words = [*PROGRAM, "cls", ROOT / "specs" / "rayleigh.json", "--method", "frequentist", "--toys", "30000"]
    process = subprocess.Popen(words, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError, match="Input/output"):  # noqa: PT012
        while True:
            shown += terminal.read(4096)
    assert process.wait() == 0
    assert "━" in shown.decode()
    assert "CLs" in shown.decode()
    assert '"CLs_obs"' not in shown.decode()


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [
        (["--help"], {"numba", "numpy", "pyhf", "matplotlib"}),
        (
            ["cls", str(ROOT / "specs" / "rayleigh.json"), "--method", "asymptotic"],
            {"pyhf", "matplotlib", "rich", "scipy.special", "iminuit"},
        ),
    ],
)
def test_a_short_command_imports_nothing_that_it_does_not_need(arguments, heavy):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    assert not heavy & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@needs_published
def test_the_published_sbottom_result():
    folder = SHARED / "data" / "RegionA"
    result = histinfer.cls(
        folder / "BkgOnly.json", patches=[folder / "patch.sbottom_1300_205_60.json"], method="asymptotic"
    )
    assert result.CLs_obs == pytest.approx(0.24444, rel=1e-3)  # as in pyhf's regression tests
