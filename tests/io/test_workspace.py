import copy
import io
import json
import subprocess
import sys
from math import inf, nan

import jsonpatch
import numpy as np
import pyhf
import pytest

from histinfer import load
from histinfer.errors import InputError
from histinfer.io import checks, files
from histinfer.io.workspace import apply_patches, read_specification, read_workspace, specify

SIGNAL, TOP, FAKES = (f"/channels/0/samples/{i}" for i in range(3))
CONTROL = "/channels/1/samples/0"
SETTINGS = "/measurements/0/config/parameters"


def put(path, value):
    return {"op": "replace", "path": path, "value": value}


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def drop(path):
    return {"op": "remove", "path": path}


def repeat(path):
    return {"op": "copy", "from": path, "path": path}


def modifier(sample, name, kind, data=None):
    return add(f"{sample}/modifiers/-", {"name": name, "type": kind, "data": data})


def setting(name, **values):
    return add(f"{SETTINGS}/-", {"name": name, **values})


FAULTS = {
    "repeated channel": (repeat("/channels/1"), "channel 'CR' appears 2"),
    "repeated sample": (repeat(TOP), "'SR'.*sample 'top' appears 2"),
    "repeated modifier": (repeat(f"{TOP}/modifiers/2"), "'top'.*normsys 'jes' appears more"),
    "repeated observation": (repeat("/observations/0"), "observation of channel 'CR' appears 2"),
    "repeated setting": (repeat(f"{SETTINGS}/0"), "parameter 'lumi' appears 2"),
    "sample bins": (put(f"{FAKES}/data", [1]), "'fakes'.*1 bins.*'signal' has 2"),
    "histosys bins": (put(f"{TOP}/modifiers/1/data/lo_data", [1]), "lo_data of histosys 'jes' has 1"),
    "staterror bins": (put(f"{TOP}/modifiers/3/data", [1, 1, 1]), "staterror 'stat' has 3"),
    "observation bins": (put("/observations/1/data", [1]), "channel 'SR' has 1 bins"),
    "no bins": (put(f"{CONTROL}/data", []), "'CR'.*no bins"),
    "no samples": (put("/channels/1/samples", []), "'CR' has no samples"),
    "no channels": (put("/channels", []), "no channels"),
    "no measurements": (put("/measurements", []), "no measurements"),
    "nan yield": (put(f"{TOP}/data/1", nan), "'top'.*nan in bin 1"),
    "infinite template": (put(f"{TOP}/modifiers/1/data/hi_data/0", inf), "'jes' is inf in bin 0"),
    "nan count": (put("/observations/0/data/0", nan), "'CR' is nan"),
    "negative count": (put("/observations/1/data/1", -1), "'SR' is negative in bin 1"),
    "negative shapesys": (put(f"{FAKES}/modifiers/0/data/0", -1), "'fake_stat' is negative"),
    "zero normsys": (put(f"{TOP}/modifiers/2/data/lo", 0), "'jes' has lo = 0"),
    "nan normsys": (put(f"{TOP}/modifiers/2/data/hi", nan), "'jes' has hi = nan"),
    "shared shapesys": (modifier(TOP, "fake_stat", "shapesys", [1, 1]), "'fake_stat' is also used"),
    "mixed types": (
        modifier(FAKES, "mu", "normsys", {"hi": 2, "lo": 1}),
        "normfactor 'mu' is a normsys on sample 'fakes'",
    ),
    "mixed types, reversed": (modifier(FAKES, "jes", "normfactor"), "histosys 'jes' is a normfactor"),
    "shapefactor bins": (modifier(CONTROL, "fake_shape", "shapefactor"), "'fake_shape' has 1 bins, not 2"),
    "lumi name": (put(f"{SIGNAL}/modifiers/1/name", "L"), "'L' must be named 'lumi'"),
    "lumi without settings": (drop(f"{SETTINGS}/0"), "lumi modifier has no auxdata"),
    "lumi without width": (drop(f"{SETTINGS}/0/sigmas"), "lumi modifier has no sigmas"),
    "negative width": (put(f"{SETTINGS}/0/sigmas", [-1]), "'lumi'.*negative sigmas"),
    "setting length": (setting("stat", inits=[1, 1]), "'stat'.*2 inits. Give 3"),
    "setting kind": (setting("mu", sigmas=[1]), "'mu'.*takes no sigmas"),
    "padded setting": (setting("mu ", fixed=True), "'mu '.*white space"),
    "misnamed observation": (put("/observations/0/name", "cr"), "'CR' is missing.*'cr'"),
    "nan init": (setting("mu", inits=[nan]), "'mu'.*not finite"),
    "inverted bounds": (setting("mu", bounds=[[2, 0]]), "'mu'.*lower one first"),
    "three bounds": (setting("mu", bounds=[[0, 1, 2]]), r"parameter 'mu', bounds\[0\]"),
    "init outside": (setting("jes", bounds=[[1, 2]]), "'jes'.*starts at 0.0"),
    "unknown poi": (put("/measurements/0/config/poi", "xs"), "'xs'.*'k_top', 'mu'"),
    "per-bin poi": (put("/measurements/0/config/poi", "stat"), "'stat' is a staterror of 3"),
    "missing observation": (drop("/observations/0"), "'CR' is missing"),
    "text for a number": (put(f"{TOP}/data/1", "5"), r"channel 'SR', sample 'top', data\[1\]"),
    "boolean for a number": (put("/observations/0/data/0", True), "channel 'CR'.*'bool'"),
    "unknown type": (put(f"{TOP}/modifiers/0/type", "scale"), "modifier 'k_top'.*'scale'"),
    "misspelt key": (setting("mu", fix=True), "parameter 'mu'.*'fix'"),
    "no name": (drop(f"{TOP}/name"), "sample at index 1.*'name'"),
    "version": (put("/version", "2.0.0"), "version.*2.0.0"),
}


@pytest.mark.parametrize(("operation", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_refused_by_name(workspace, tmp_path, operation, words):
    path = tmp_path / "w.json"
    path.write_text(json.dumps(jsonpatch.apply_patch(workspace, [operation])))
    with pytest.raises(InputError, match=f"w.json: .*{words}"):
        read_specification(path)


@pytest.mark.parametrize(
    "operation",
    [
        put(f"{TOP}/data/0", -1),
        put("/observations/1/data/0", 13.4),
        put(f"{SETTINGS}/0/sigmas", [0]),
        setting("k_top", bounds=[[1, 1]]),
        setting("k_top", inits=[25]),
        setting("absent", inits=[1, 2, 3]),
        drop("/channels/1"),
    ],
)
def test_the_unusual_but_valid_is_accepted(workspace, operation):
    spec = read_specification(workspace, patches=[[operation]])
    assert set(spec.observations) == {channel.name for channel in spec.modifiers.channels}
    assert "absent" not in [entry.name for entry in spec.settings]


def test_measurement_poi_and_blinding(workspace):
    assert specify(workspace).observations == {"SR": [14, 7], "CR": [95]}
    assert specify(workspace, measurement="top_rate").poi == "k_top"
    assert specify(workspace, poi="jes").poi == "jes"
    with pytest.raises(InputError, match=r"'blinded'.*'nominal', 'top_rate'"):
        specify(workspace, measurement="blinded")
    del workspace["observations"]
    assert specify(workspace, blind=True).observations == {}


def test_objects_in_memory_are_copied(workspace):
    expected = load(workspace).digest
    assert load(pyhf.Workspace(workspace)).digest == expected
    workspace["channels"][0]["samples"][0]["data"] = np.array([2.0, 4.0])
    workspace["observations"][0]["data"] = [np.int64(95)]
    assert load(workspace).digest == expected
    assert read_workspace(workspace)["channels"] is not workspace["channels"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(workspace, tmp_path, monkeypatch, encoding):
    workspace["channels"][0]["samples"][1]["name"] = 'tt̄ "[0, 1)": ' * 70 + "\\"
    content = json.dumps(workspace, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
    (tmp_path / "w.json").write_bytes(content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert read_workspace(tmp_path / "w.json") == read_workspace("-") == workspace


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b'{"channels": [\n{"name"', "not valid JSON.*line 2"),
        (b'{"name": "top", "data": [1], "data": [2]}', "'data' appears twice in the entry named 'top'"),
        (b'{"name": "\xe9"}', "UTF-8"),
        (b"[" * 65 + b"]" * 65, "limit of 64"),
        (b'{"a": [[], ' * 5000, "limit of 64"),
        (b"[]", "not a workspace"),
    ],
    ids=range(7),
)
def test_a_broken_file_is_refused(tmp_path, content, words):
    (tmp_path / "w.json").write_bytes(content)
    with pytest.raises(InputError, match=f"w.json: .*{words}"):
        read_workspace(tmp_path / "w.json")


def test_limits(workspace, tmp_path, monkeypatch):
    with open(tmp_path / "huge.json", "wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(InputError, match="512 MiB"):
        read_workspace(tmp_path / "huge.json")
    monkeypatch.setattr(checks, "MAX_PARAMETERS", 10)
    with pytest.raises(InputError, match="11 parameters"):
        specify(workspace)
    monkeypatch.setattr(checks, "MAX_BINS", 2)
    with pytest.raises(InputError, match="3 bins"):
        specify(workspace)


def test_a_patch_copies_only_its_path(workspace):
    before = copy.deepcopy(workspace)
    result = apply_patches(workspace, [[put(f"{SIGNAL}/data/0", 9)]])
    assert workspace == before
    assert result["channels"][0]["samples"][0]["data"] == [9, 4]
    assert result["channels"][0]["samples"][1] is workspace["channels"][0]["samples"][1]
    assert result["channels"][1] is workspace["channels"][1]


def test_parameters_are_those_of_the_measurement(workspace):
    patch = jsonpatch.JsonPatch([add("/parameters/0/fixed", True)])
    first, second = apply_patches(workspace, [patch], measurement="top_rate")["measurements"]
    assert "fixed" not in first["config"]["parameters"][0]
    assert second["config"]["parameters"][0]["fixed"]


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        ([drop("/channels/0"), drop("/channels/1")], "operation 2.*1 entries has no index 1"),
        ([{"op": "add", "path": "/channels/0"}], "needs 'value'"),
        ([drop("channels")], "not a path"),
        ([{"op": "test", "path": "/version", "value": 2}], "does not apply"),
        ({"patches": []}, "--patchset"),
    ],
)
def test_a_patch_that_does_not_apply(workspace, tmp_path, patch, words):
    (tmp_path / "p.json").write_text(json.dumps(patch))
    with pytest.raises(InputError, match=f"p.json: .*{words}"):
        apply_patches(workspace, [tmp_path / "p.json"])


def test_written_json_reads_back(workspace):
    workspace["channels"][0]["samples"][0]["modifiers"][0]["name"] = "a  b\n [\n1,\n ] {"
    assert json.loads(files.to_json(workspace)) == workspace


def test_a_sound_file_is_parsed_once(workspace, tmp_path, monkeypatch):
    (tmp_path / "w.json").write_text(json.dumps(workspace, indent=2))
    monkeypatch.delattr("histinfer.io.workspace.parse_json")
    assert read_specification(tmp_path / "w.json").poi == "mu"


def test_json_needs_no_heavy_library(workspace):
    script = (
        "import sys, histinfer.io.patchset, histinfer.io.workspace as w; w.read_specification('-');"
        "print(*{'pyhf', 'uproot', 'jsonschema', 'yaml', 'xml.parsers'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=json.dumps(workspace), text=True, capture_output=True
    )
    assert (done.returncode, done.stdout.strip()) == (0, "")
