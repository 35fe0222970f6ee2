"""The snippets of the README and the manual run, in a folder that holds `specs/`."""

import re
import shlex
import shutil

import matplotlib as mpl
import pytest
from click.testing import CliRunner
from counting import ROOT

from histinfer.cli import histinfer as command

# These pages use the reader's own files or batch system. Their examples have tests of their own.
ELSEWHERE = {"long-runs.md", "xml.md", "from-pyhf.md"}
PAGES = [
    ROOT / "README.md",
    *(page for page in sorted((ROOT / "docs").glob("*.md")) if page.name not in ELSEWHERE),
]


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(snippets(page, "sh")).replace("\\\n", "").splitlines()
    found = (re.search(r"(?:^|bin/)histinfer (.*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if commands(p) or snippets(p, "python")], ids=lambda page: page.name
)
def test_snippets_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "specs", tmp_path / "specs")
    monkeypatch.chdir(tmp_path)
    for words in commands(page):
        done = CliRunner().invoke(command, words, catch_exceptions=False)
        assert done.exit_code == 0, (words, done.stderr)
    names = {}
    with mpl.rc_context():
        for snippet in snippets(page, "python"):
            exec(snippet, names)


def test_the_manual_names_every_verb_and_option():
    text = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for name, verb in command.commands.items():
        assert f"`{name}`" in text
        options = [option.opts[-1] for option in verb.params if option.opts[-1].startswith("--")]
        assert name in ("example", "import") or [option for option in options if option not in text] == []
