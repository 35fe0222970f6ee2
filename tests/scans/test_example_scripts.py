import runpy
import sys
from pathlib import Path

import matplotlib as mpl
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def quick(tmp_path, monkeypatch, capsys):
    """Runs a script, checks that it draws the figures of the manual, and returns its numbers by quantity."""

    def run(script, prefix):
        monkeypatch.syspath_prepend(ROOT / "examples")
        monkeypatch.setattr(sys, "argv", [script, str(tmp_path), "--quick"])
        with mpl.rc_context():
            runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
        kept = {path.name for path in (ROOT / "docs/figures").glob(f"{prefix}*.png")}
        assert {path.name for path in tmp_path.iterdir()} == kept
        rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
        return {quantity: ours for quantity, _, ours in rows}

    return run


def test_gross_vitells(quick):
    numbers = quick("gross_vitells.py", "gv")
    assert float(numbers["expected Z at the mass 50"]) == pytest.approx(5, abs=0.1)
    crossings = numbers["masses at which the Bayesian limit is 1"].split(" and ")
    assert list(map(float, crossings)) == pytest.approx([28, 61], abs=1)


def test_read(quick):
    numbers = quick("read.py", "read-")
    assert numbers["CLs limit at 0 events"] == "2.996"
    assert float(numbers["largest gap of fitted q(0) from the closed form"]) < 1e-4
