import hist
import numpy as np
import pytest
import uproot

from histinfer.errors import InputError
from histinfer.io import root
from histinfer.io.histograms import from_uhi
from histinfer.io.root import RootFiles


@pytest.mark.parametrize("dimensions", [1, 2, 3])
@pytest.mark.parametrize("kind", ["i1", "i2", "i4", "f4", "f8", "weighted"])
def test_the_fast_reader_agrees_with_uproot(tmp_path, monkeypatch, dimensions, kind):
    edges = [np.array([0, 1, 3.5]), np.linspace(-1, 1, 4), np.array([0.0, 1, 10, 20, 30])][:dimensions]
    rng = np.random.default_rng(1)
    with uproot.recreate(tmp_path / "h.root") as file:
        if kind == "weighted":
            filled = hist.Hist(*map(hist.axis.Variable, edges), storage="Weight", label="a long title " * 30)
            file["h"] = filled.fill(*rng.normal(1, 5, (dimensions, 900)), weight=rng.normal(1, 1, 900))
        else:
            file["h"] = rng.integers(-9, 99, [len(axis) - 1 for axis in edges]).astype(kind), *edges
    with RootFiles(tmp_path) as files, uproot.open(tmp_path / "h.root") as file:
        monkeypatch.setattr(root, "from_uhi", None)
        ours, theirs = files.read("h.root", "h"), from_uhi(file["h"])
    assert ours.values.tolist() == theirs.values.tolist()
    assert ours.variances.tolist() == theirs.variances.tolist()
    for one, other in zip(ours.edges, theirs.edges, strict=True):
        assert one == pytest.approx(other)


def test_an_unknown_layout_is_left_to_uproot(tmp_path, root_bytes, monkeypatch):
    (tmp_path / "h.root").write_bytes(root_bytes)
    monkeypatch.setattr(root, "_decode", lambda *_: None)
    with RootFiles(tmp_path) as files:
        assert files.read("h.root", "top").variances == pytest.approx([0.36, 1.44, 0.64])


def test_cycles_and_more_files_than_stay_open(tmp_path, monkeypatch):
    monkeypatch.setattr(root, "_OPEN_FILES", 2)
    for number in range(3):
        with uproot.recreate(tmp_path / f"{number}.root") as file:
            for value in (-1.0, number):
                file["h"] = np.array([value]), np.arange(2.0)
    with RootFiles(tmp_path) as files:
        assert [files.read(f"{n % 3}.root", "h").values[0] for n in range(6)] == [0, 1, 2] * 2


@pytest.mark.parametrize(
    ("file", "path", "words"),
    [
        ("h.root", "tpo", "no histogram 'tpo'.*'top'"),
        ("h.root", "nowhere/top", "no histogram 'nowhere/top'"),
        ("h.root", "top/top", "not a directory"),
        ("h.root", "note", "is a TObjString"),
        ("absent.root", "top", "no ROOT file.*absent.root"),
        ("cut.root", "top", "cut.root cannot be read"),
        ("empty.root", "top", "empty.root cannot be read"),
    ],
)
def test_faults(tmp_path, root_bytes, file, path, words):
    for name, size in (("h.root", None), ("cut.root", 400), ("empty.root", 0)):
        (tmp_path / name).write_bytes(root_bytes[:size])
    with RootFiles(tmp_path) as files, pytest.raises(InputError, match=words):
        files.read(file, path)


@pytest.mark.parametrize("scheme", ["root", "http", "https"])
def test_remote_names_are_refused(tmp_path, scheme):
    with pytest.raises(InputError, match="nothing is fetched"):
        root.local_path(tmp_path, f"{scheme}:///h.root")
