"""The files that the command writes."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from display.examples import plain

import histinfer
from histinfer.cli import histinfer as command
from histinfer.io.files import write_bytes


@pytest.fixture(autouse=True)
def _workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("w.json").write_text(json.dumps(plain()))
    Path("patch.json").write_text("[]")


def run(line):
    return CliRunner().invoke(command, line.split())


def test_all_outputs_at_once():
    done = run("fit w.json --output-file r.json --plot p.pdf --export t.tex --export t.yaml --report r.html")
    assert (done.exit_code, done.stdout) == (0, "")
    assert histinfer.load_result("r.json") == histinfer.fit(plain(), details=True)
    assert Path("p.pdf").read_bytes().startswith(b"%PDF")
    assert hashlib.sha256(Path("w.json").read_bytes()).hexdigest() in Path("r.html").read_text()
    assert set(os.listdir()) == {"w.json", "patch.json", "r.json", "p.pdf", "t.tex", "t.yaml", "r.html"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--plot p.bmp", "must end in one of .pdf"),
        ("--export t.xlsx", "must end in one of .csv"),
        ("--report r", "must end in one of .html"),
        ("--plot nowhere/p.png", "a folder that exists"),
        ("--output-file .", "a folder that exists"),
        ("--output-file ./w.json", "replace an input"),
        ("--output-file link.json", "replace an input"),
        ("-p patch.json --output-file patch.json", "replace an input"),
        ("--output-file t.csv --export t.csv", "twice"),
        ("--plot-kind pulls", "Add --plot"),
    ],
)
def test_a_bad_output_is_refused_before_any_work(options, message, monkeypatch):
    os.symlink("w.json", "link.json")
    monkeypatch.setattr(histinfer, "limit", lambda *_, **__: pytest.fail("the verb ran"), raising=False)
    done = run(f"limit w.json {options}")
    assert done.exit_code == 2
    assert message in done.stderr


def test_a_failed_plot_loses_neither_the_result_nor_the_other_files():
    done = run("limit w.json --method asymptotic --plot p.png --plot-kind pie --report r.html")
    assert done.exit_code == 1
    assert "p.png was not written" in done.stderr
    assert json.loads(done.stdout)["limit_obs"] > 0
    assert Path("r.html").exists()
    assert not Path("p.png").exists()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_result_that_cannot_be_written_is_printed():
    done = run("fit w.json --output-file /dev/full")
    assert done.exit_code == 1
    assert "twice_nll" in json.loads(done.stdout)


def test_an_interrupted_write_leaves_the_old_file(monkeypatch):
    def half(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises(histinfer.InputError, match="No space left"):
        write_bytes("patch.json", b"new")
    assert Path("patch.json").read_text() == "[]"
    assert set(os.listdir()) == {"w.json", "patch.json"}


@pytest.mark.parametrize(("line", "also"), [("--help", {"numba", "numpy"}), ("fit w.json", set())])
def test_json_and_help_import_nothing_for_display(line, also):
    script = (
        "import atexit, sys, histinfer.cli\natexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    )
    script += "\nhistinfer.cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *line.split()], capture_output=True, text=True, check=True
    )
    assert not ({"matplotlib", "rich", "jinja2", "pyhf"} | also) & set(done.stderr.split())
