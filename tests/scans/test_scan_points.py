import json
import pickle

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner
from scans.searches import bumps, patchset, signal, workspace
from scipy.stats import poisson

import histinfer
from histinfer.cli import histinfer as command
from histinfer.results.scan import ScanResult


@pytest.fixture(scope="module")
def search():
    return bumps(50, 2, bins=6)


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("fit", {"fix": "control[0]=1.1"}),
        ("cls", {"method": "frequentist", "toys": 200}),
        ("significance", {"method": "hybrid", "toys": 200, "statistic": "tev"}),
        ("limit", {"method": "asymptotic", "data": "asimov"}),
        ("limit", {"method": "bayes", "no_band": True}),
        ("interval", {"method": "asymptotic"}),
        ("bayes_factor", {}),
    ],
)
def test_each_point_is_what_its_patch_gives_alone(search, verb, options):
    base, points = search
    answer = getattr(histinfer, verb)
    scan = answer(base, patchset=points, threads=2, **options)
    assert [point.name for point in scan] == ["p0", "p1", "p2", "p3"]
    alone = answer(base, patches=[points["patches"][2]["patch"]], **options)
    assert answer(base, patchset=points, point="p2", **options) == alone
    lean = {k: v for k, v in alone.to_dict().items() if k not in ("distributions", "curve", "posterior")}
    assert scan.to_dict()["points"][2] == {"name": "p2", "values": [3.0, 1.0], **lean}
    assert scan.toys == sum(point.toys for point in scan)
    assert msgspec.convert(scan.to_dict(), ScanResult) == pickle.loads(pickle.dumps(scan)) == scan


def test_details_are_kept_on_request(search):
    base, points = search
    assert histinfer.limit(base, patchset=points, method="asymptotic", details=True)["p1"].curve


def test_a_patch_that_changes_the_background_changes_only_its_own_point():
    base = workspace(region=([4], [3]))
    more = {"op": "replace", "path": "/channels/0/samples/0/data", "value": [6.0]}
    points = patchset(base, [[signal([5])], [signal([5]), more], [signal([5])]])
    scan = histinfer.cls(base, patchset=points, method="frequentist")
    b = np.array([3, 6, 3])
    assert [point.CLs_obs for point in scan] == pytest.approx(poisson.cdf(4, b + 5) / poisson.cdf(4, b))


def test_patches_follow_the_point():
    base = workspace(region=([4], [3]))
    double = [{"op": "replace", "path": "/channels/0/samples/1/data", "value": [10.0]}]
    model = histinfer.load(base, patchset=patchset(base, [[signal([5])]]), point="p0", patches=[double])
    assert model.digest == histinfer.load(base, patches=[[signal([10])]]).digest


@pytest.mark.parametrize("verb", ["cls", "look-elsewhere"])
def test_unusable_points_are_named_and_the_others_kept(tmp_path, verb):
    (tmp_path / "base.json").write_text(json.dumps(workspace(region=([9, 2], [3, 2]))))
    for name, text in {
        "good_1": json.dumps([signal([5, 1])]),
        "short_2": json.dumps([signal([5])]),
        "empty_3": json.dumps([signal([0, 0])]),
        "torn_4": "[{",
    }.items():
        (tmp_path / f"patch.{name}.json").write_text(text)
    ran = CliRunner().invoke(command, [verb, str(tmp_path / "base.json"), "--patchset", str(tmp_path)])
    assert ran.exit_code == 2
    good, short, empty, torn = json.loads(ran.stdout)["points"]
    assert good["q_obs"] >= 0
    assert "error" not in good
    assert "has 1 bins" in short["error"]
    assert "changes no expected count" in empty["error"]
    assert "patch.torn_4.json" in torn["error"]
    assert all(name in ran.stderr for name in ("3 of 4", "short_2", "empty_3", "torn_4"))


def test_refusals(search):
    base, points = search
    for options, message in [
        ({"point": "p0"}, "both --patchset"),
        ({"patchset": points, "point": "p9"}, "no signal point 'p9'"),
        ({"patchset": points, "method": "bayes"}, "No signal point can be used.*no Bayesian form"),
    ]:
        with pytest.raises(histinfer.InputError, match=message):
            histinfer.cls(base, **options)
    with pytest.raises(histinfer.InputError, match="already built"):
        histinfer.cls(histinfer.load(base, patchset=points, point="p0"), patchset=points)


def test_a_cluster_gives_what_threads_give(search):
    distributed = pytest.importorskip("distributed")
    base, points = search
    with distributed.Client(
        processes=False, n_workers=1, host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0"
    ) as client:
        for verb, method in [("cls", "frequentist"), ("look_elsewhere", "hybrid")]:
            answer, options = getattr(histinfer, verb), {"patchset": points, "method": method, "toys": 300}
            assert answer(base, client=client, **options) == answer(base, threads=2, **options)
