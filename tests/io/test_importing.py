import json

import hist
import pyhf
import pytest
import yaml
from click.testing import CliRunner

from histinfer.cli.importing import command
from histinfer.errors import InputError
from histinfer.inference.importing import import_workspace

DESCRIPTION = """
poi: mu
file: h.root
parameters:
  - {name: mu, bounds: [[0, 50]]}
channels:
  - name: SR
    data: data
    samples:
      - {name: signal, histogram: signal, normfactors: [mu]}
      - name: top
        histogram: top
        staterror: true
        normsys: {xsec: {lo: 9e-1, hi: 1.1}}
        histosys: {jes: {lo: down, hi: "h.root:deep/dir/up"}}
      - {name: wjets, histogram: wjets, shapesys: {model: relative}, shapefactors: [free]}
"""


@pytest.fixture
def description(tmp_path, root_bytes):
    (tmp_path / "h.root").write_bytes(root_bytes)
    (tmp_path / "d.yaml").write_text(DESCRIPTION)
    return tmp_path / "d.yaml"


def test_description(description):
    workspace = import_workspace(description)
    assert pyhf.Workspace(workspace).model().config.suggested_bounds()[1] == [0, 50]
    _, top, wjets = workspace["channels"][0]["samples"]
    assert top["data"] == [20, 12, 4]
    assert [(m["name"], m["data"]) for m in top["modifiers"]] == [
        ("xsec", {"lo": 0.9, "hi": 1.1}),
        ("jes", {"lo_data": [17, 11, 3], "hi_data": [23, 14, 6]}),
        ("staterror_SR", pytest.approx([0.6, 1.2, 0.8])),
    ]
    assert [(m["type"], m["data"]) for m in wjets["modifiers"]] == [
        ("shapefactor", None),
        ("shapesys", [0.1, 0, 0.25]),
    ]
    assert workspace["observations"] == [{"name": "SR", "data": [30, 20, 9]}]


def test_json_and_histograms_in_memory(description, weighted):
    expected = import_workspace(description)
    plain = yaml.safe_load(DESCRIPTION.replace("9e-1", "0.9"))
    description.with_suffix(".json").write_text(json.dumps(plain, indent="\t"))
    assert import_workspace(description.with_suffix(".json")) == expected
    top = plain["channels"][0]["samples"][1]
    top["histogram"] = weighted([20, 12, 4], [0.6, 1.2, 0.8])
    assert import_workspace(plain, basedir=description.parent) == expected
    top["histogram"] = hist.Hist.new.Reg(3, 0, 3).Double().fill([0.5], weight=[2])
    with pytest.raises(InputError, match=r"'top'.*no variances"):
        import_workspace(plain, basedir=description.parent)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("staterror", "stat_error", "sample 'top'.*'stat_error'"),
        ("lo: down", "lo: short", "'top', histosys 'jes'.*2 bins"),
        ("histogram: top", "histogram: top\n        histogram: up", "'histogram' appears 2"),
        ("histogram: top", "histogram: 2018", "'top'.*in quotes"),
        ("file: h.root", "", "in no file"),
        ("    data: data\n", "", "'SR' is missing"),
        ("[mu]", "[mu", "not valid YAML"),
    ],
)
def test_faults(description, old, new, words):
    description.write_text(DESCRIPTION.replace(old, new))
    with pytest.raises(InputError, match=f"d.yaml: .*{words}"):
        import_workspace(description)


def test_a_blind_import_writes_asimov_data(description):
    description.write_text(DESCRIPTION.replace("    data: data\n", ""))
    for data, counts in (("asimov", [30, 16, 4]), ("asimov:2", [32, 24, 10])):
        assert import_workspace(description, data=data)["observations"] == [
            {"name": "SR", "data": pytest.approx(counts)}
        ]


def test_command(analysis, tmp_path):
    expected = analysis("", more='<Measurement Name="other"><POI>mu</POI></Measurement>')
    top, output = str(tmp_path / "config/top.xml"), tmp_path / "out.json"
    assert json.loads(CliRunner().invoke(command, [top]).stdout) == expected
    assert (
        CliRunner().invoke(command, [top, "--output-file", str(output), "--measurement", "other"]).stdout
        == ""
    )
    assert pyhf.Workspace(json.loads(output.read_text())).measurement_names == ["other"]
