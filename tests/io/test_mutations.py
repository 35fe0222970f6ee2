"""Changed workspaces and patches get a result or a refusal, and the result is never a misreading."""

import copy
import json
import re
from contextlib import nullcontext, suppress
from itertools import product
from operator import itemgetter

import jsonpatch
import jsonpointer
import msgspec
import pyhf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import histinfer
from histinfer.errors import InputError
from histinfer.io.workspace import apply_patches, read_specification

WORDS = [
    "name",
    "data",
    "type",
    "mu",
    "lumi",
    "jes",
    "stat",
    "SR",
    "top",
    "normsys",
    "shapesys",
    "inits",
    "fixed",
    "",
]
NUMBERS = st.integers(-2, 3) | st.floats() | st.just(10**400)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2),
    max_leaves=4,
)
QUICK = settings(max_examples=400, derandomize=True, deadline=None, database=None)


def pointers(node, path=""):
    items = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    return [path, *(found for key, child in items for found in pointers(child, f"{path}/{key}"))]


def patches(workspace):
    existing = st.sampled_from(pointers(workspace)[1:])
    paths = existing | st.builds("{}/{}".format, existing, st.sampled_from([*WORDS, "-", "0", "01", "7"]))
    ops = st.sampled_from(["replace", "remove", "add", "copy", "move"])
    operation = st.fixed_dictionaries({"op": ops, "path": paths, "from": existing, "value": NUMBERS | VALUES})
    return st.lists(operation, min_size=1, max_size=2)


def test_what_is_accepted_is_what_pyhf_reads(make_workspace):
    workspace, outcomes = make_workspace(), set()

    @QUICK
    @given(patches(workspace))
    def check(patch):
        try:
            spec = read_specification(workspace, patches=[patch])
        except InputError as error:
            outcomes.add(str(error).partition(":")[0])
            return
        outcomes.add("accepted")
        changed = apply_patches(workspace, [patch])
        by_name = itemgetter("name")
        assert json.loads(msgspec.json.encode(spec.modifiers.channels)) == [
            {**channel, "samples": sorted(channel["samples"], key=by_name)}
            for channel in sorted(changed["channels"], key=by_name)
        ]
        config = changed["measurements"][0]["config"]
        stated = [
            {key: value for key, value in entry.items() if value is not None}
            for entry in config["parameters"]
        ]
        used = [entry for entry in stated if entry["name"] in {setting.name for setting in spec.settings}]
        pyhf.schema.validate({"channels": changed["channels"], "parameters": used}, "model.json")
        counts = {entry["name"]: entry["data"] for entry in changed["observations"]}
        assert spec.observations == {
            channel["name"]: counts[channel["name"]] for channel in changed["channels"]
        }
        assert spec.poi == config["poi"]

    check()
    assert outcomes == {"accepted", "the patch", "the workspace with the patch"}
    assert workspace == make_workspace()


def test_a_file_is_read_as_its_dict(make_workspace, tmp_path):
    """A file without patches has a reader of its own."""
    workspace, path = make_workspace(), tmp_path / "w.json"

    def outcome(source):
        try:
            return histinfer.load(source).digest
        except InputError as error:
            return str(error).partition(": ")[2]

    @QUICK
    @given(patches(workspace))
    def check(patch):
        with suppress(InputError):
            changed = apply_patches(workspace, [patch])
            path.write_text(json.dumps(changed))
            assert outcome(path) == outcome(changed)

    check()


def test_data_that_do_not_suit_their_modifier_are_refused(make_workspace, tmp_path):
    factors, templates = {"hi": 1.1, "lo": 0.9}, {"hi_data": [3, 3], "lo_data": [1, 1]}
    suits = {"normsys": factors, "histosys": templates, "shapesys": [1, 1], "staterror": [1, 1]}
    forms = [None, [], [1, 1], {}, factors, templates, factors | templates, {"hi": 1.1, "lo_data": [1, 1]}]
    for kind, data in product([*suits, "normfactor", "shapefactor", "lumi", "scale"], forms):
        workspace, path = make_workspace(), tmp_path / "w.json"
        new = {"name": "lumi" if kind == "lumi" else "new", "type": kind, "data": data}
        workspace["channels"][0]["samples"][2]["modifiers"].append(new)
        path.write_text(json.dumps(workspace))
        sound = kind != "scale" and data == suits.get(kind)
        with nullcontext() if sound else pytest.raises(InputError, match=f"sample 'fakes'.*'{new['name']}'"):
            read_specification(path)


def test_any_repeated_key_is_refused(make_workspace, tmp_path):
    text, path = json.dumps(make_workspace()), tmp_path / "w.json"
    keys = list(re.finditer(r'"(\w+)": ', text))
    assert len(keys) > 50
    for key in keys:
        _, end = json.JSONDecoder().raw_decode(text, key.end())
        path.write_text(f"{text[:end]}, {text[key.start() :]}")
        with pytest.raises(InputError, match=f"'{key[1]}' appears twice"):
            read_specification(path)


def test_patches_apply_as_in_jsonpatch(make_workspace):
    workspace = make_workspace()

    @QUICK
    @given(patches(workspace))
    def check(patch):
        try:
            ours = apply_patches(workspace, [patch])
        except InputError:
            ours = None
        try:
            theirs = jsonpatch.apply_patch(workspace, copy.deepcopy(patch))
        except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError):
            theirs = None
        assert json.dumps(ours, sort_keys=True) == json.dumps(theirs, sort_keys=True)

    check()


def test_malformed_patches_are_refused(make_workspace):
    workspace = make_workspace()
    keys = st.sampled_from(["op", "path", "from", "value"])
    words = st.sampled_from(["add", "move", "test", "remove", "/parameters/0", "/measurements", "/"])

    @settings(QUICK, max_examples=200)
    @given(st.lists(st.dictionaries(keys, words | VALUES) | VALUES, max_size=2))
    def check(patch):
        try:
            outcome = read_specification(workspace, patches=[patch]).poi
        except InputError as error:
            outcome = str(error)
        assert outcome == "mu" or "the patch" in outcome

    check()
