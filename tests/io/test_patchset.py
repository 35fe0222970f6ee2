import json
import tracemalloc

import pyhf
import pytest

from histinfer.errors import InputError
from histinfer.io.patchset import pick_point, read_points
from histinfer.io.workspace import read_workspace, specify


def signal(size):
    return [{"op": "replace", "path": "/channels/0/samples/0/data", "value": [size, 1.5]}]


@pytest.fixture
def patchset(workspace):
    workspace["measurements"][1]["name"] = "tt̄"
    digests = {name: pyhf.utils.digest(workspace, name) for name in ("sha256", "md5")}
    return {
        "metadata": {
            "description": "",
            "digests": digests,
            "labels": ["m"],
            "references": {"hepdata": "ins0000000"},
        },
        "patches": [{"metadata": {"name": f"m{m}", "values": [m]}, "patch": signal(m)} for m in (10, 20)],
        "version": "1.0.0",
    }


@pytest.mark.parametrize("form", ["dict", "pyhf", "utf-8", "utf-8-sig"])
def test_points_are_pyhfs(workspace, patchset, tmp_path, form):
    source = {"dict": patchset, "pyhf": pyhf.PatchSet(patchset)}.get(form, tmp_path / "set.json")
    if form.startswith("utf"):
        source.write_text(json.dumps(patchset), encoding=form)
    labels, points = read_points(source, workspace)
    assert labels == ("m",)
    assert [(point.name, point.values) for point in points] == [("m10", (10,)), ("m20", (20,))]
    assert pick_point(points, "m20").apply(workspace) == dict(pyhf.PatchSet(patchset).apply(workspace, "m20"))
    with pytest.raises(InputError, match=r"'m30'.*'m10', 'm20'"):
        pick_point(points, "m30")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda p: p["metadata"]["digests"].update(md5="0" * 32), "md5 digest"),
        (lambda p: p["metadata"]["digests"].clear(), "no digests"),
        (lambda p: p["metadata"].update(digests={"crc": "0"}), "digests.*'crc'"),
        (lambda p: p["patches"][1]["metadata"].update(name="m10"), "'m10' appears 2"),
        (lambda p: p["patches"][1]["metadata"].update(values=[10]), "same values"),
        (lambda p: p["patches"][1]["metadata"].update(values=[1, 2]), "'m20' has the values"),
        (lambda p: p["patches"].clear(), "no patches"),
        (lambda p: p["patches"][1].pop("patch"), "patch at index 1"),
    ],
)
def test_faults(workspace, patchset, tmp_path, change, words):
    change(patchset)
    (tmp_path / "set.json").write_text(json.dumps(patchset))
    with pytest.raises(InputError, match=f"set.json: .*{words}"):
        read_points(tmp_path / "set.json", workspace)


def test_a_nan_spoils_only_its_point(workspace, patchset, tmp_path):
    patchset["patches"][0]["patch"] = signal(float("nan"))
    (tmp_path / "set.json").write_text(json.dumps(patchset))
    bad, good = read_points(tmp_path / "set.json", workspace).points
    assert [20, 1.5] in [sample.data for sample in specify(good.apply(workspace)).modifiers.samples]
    with pytest.raises(InputError, match=r"'signal'.*nan"):
        specify(bad.apply(workspace))


def test_folder(workspace, patchset, tmp_path):
    contents = {
        "BkgOnly.json": workspace,
        "patchset.json": patchset,
        "patch.stop_1000_12p5.json": signal(1),
        "stop_900_0.5.json": signal(2),
        "._stop_900_0.5.json": "",
        "README.md": "",
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(json.dumps(content))
    (tmp_path / "patch.stop_950_1.json").write_text('[{"op"')
    labels, (first, broken, last) = read_points(tmp_path, workspace)
    assert len(labels) == 2
    assert (first.name, first.values, first.operations) == ("stop_900_0.5", (900, 0.5), signal(2))
    assert (last.name, last.values, last.operations) == ("stop_1000_12p5", (1000, 12.5), signal(1))
    with pytest.raises(InputError, match=r"stop_950_1.*not valid JSON"):
        broken.apply(workspace)


def test_points_take_little_more_memory_than_their_text(workspace, patchset, tmp_path):
    patchset["patches"] = [
        {"metadata": {"name": f"m{m}", "values": [m]}, "patch": signal(m) * 20} for m in range(2000)
    ]
    size = (tmp_path / "set.json").write_text(json.dumps(patchset))
    tracemalloc.start()
    points = read_points(tmp_path / "set.json", workspace).points
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(points) == 2000
    assert peak < 3 * size


def test_published_points(shared):
    workspace = read_workspace(shared / "data/RegionA/BkgOnly.json")
    folder = read_points(shared / "data/RegionA", workspace).points
    plane = read_points(shared / "data/sbottomA.patchset.json", workspace).points
    assert (len(folder), len(plane)) == (217, 130)
    for point in plane:
        assert point.apply(workspace) == pick_point(folder, point.name).apply(workspace)
