"""The snippets of the page on coming from pyhf."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_snippets_run_in_order(monkeypatch):
    pytest.importorskip("cabinetry")
    monkeypatch.chdir(ROOT)
    names = {}
    for snippet in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "from-pyhf.md").read_text(), re.DOTALL
    ):
        exec(snippet, names)
    assert names["cls_by_toys"] == pytest.approx(names["by_toys"], rel=0.15)
    assert names["fit_results"].best_twice_nll == pytest.approx(names["twice_nll"], abs=1e-4)
