import copy
from pathlib import Path

import hist
import numpy as np
import pytest
import uproot

from histinfer.io.workspace import read_workspace


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[3] / "shared"
    if not folder.is_dir():
        pytest.skip("no ../shared")
    return folder


@pytest.fixture(scope="session")
def make_workspace():
    """Builds a sound workspace with every type of modifier."""

    def modifier(name, kind, data=None):
        return {"name": name, "type": kind, "data": data}

    def make():
        top = [
            modifier("k_top", "normfactor"),
            modifier("jes", "histosys", {"hi_data": [11.0, 5.5], "lo_data": [9.0, 4.0]}),
            modifier("jes", "normsys", {"hi": 1.1, "lo": 0.9}),
            modifier("stat", "staterror", [1.0, 0.5]),
        ]
        fakes = [modifier("fake_stat", "shapesys", [1.0, 0.5]), modifier("fake_shape", "shapefactor")]
        signal = [modifier("mu", "normfactor"), modifier("lumi", "lumi")]
        control = [modifier("k_top", "normfactor"), modifier("stat", "staterror", [3.0])]
        lumi = {"name": "lumi", "auxdata": [1], "sigmas": [0.02], "inits": [1], "bounds": [[0.9, 1.1]]}
        return {
            "channels": [
                {
                    "name": "SR",
                    "samples": [
                        {"name": "signal", "data": [2.0, 4.0], "modifiers": signal},
                        {"name": "top", "data": [10.0, 5.0], "modifiers": top},
                        {"name": "fakes", "data": [3.0, 1.0], "modifiers": fakes},
                    ],
                },
                {"name": "CR", "samples": [{"name": "top", "data": [90.0], "modifiers": control}]},
            ],
            "observations": [{"name": "CR", "data": [95]}, {"name": "SR", "data": [14, 7]}],
            "measurements": [
                {"name": "nominal", "config": {"poi": "mu", "parameters": [lumi]}},
                {"name": "top_rate", "config": {"poi": "k_top", "parameters": [copy.deepcopy(lumi)]}},
            ],
            "version": "1.0.0",
        }

    return make


@pytest.fixture
def workspace(make_workspace):
    return make_workspace()


@pytest.fixture(scope="session")
def weighted():
    """Builds a histogram of unit bins with these contents and errors."""

    def make(values, errors):
        histogram = hist.Hist.new.Reg(len(values), 0, len(values)).Weight()
        histogram[...] = np.column_stack([values, np.square(errors)])
        return histogram

    return make


@pytest.fixture(scope="session")
def root_bytes(tmp_path_factory, weighted):
    path = tmp_path_factory.mktemp("root") / "h.root"
    contents = {
        "data": [30, 20, 9],
        "signal": [1, 4, 3],
        "up": [22, 13, 5],
        "down": [17, 11, 3],
        "relative": [0.1, 0, 0.25],
        "negative": [-2, -1, -1],
        "short": [1, 2],
        "nan": [1, np.nan, 1],
        "deep/dir/up": [23, 14, 6],
        "deep/dir/top": [21, 12, 4],
    }
    with uproot.recreate(path) as file:
        for name, values in contents.items():
            file[name] = np.array(values, dtype=float), np.arange(len(values) + 1.0)
        file["top"] = weighted([20, 12, 4], [0.6, 1.2, 0.8])
        file["wjets"] = weighted([10, 4, 0], [0.8, 1.6, 0.6])
        file["shifted"] = np.ones(3), np.array([0, 1.5, 2, 3])
        file["note"] = "no histogram"
    return path.read_bytes()


@pytest.fixture
def analysis(tmp_path, root_bytes):
    """Writes an XML analysis with a signal and the given further content, and reads it."""
    (tmp_path / "config").mkdir()
    (tmp_path / "h.root").write_bytes(root_bytes)

    def read(samples, settings="", *, lumi='Lumi="1" LumiRelErr="0.02"', more="", measurement=None):
        (tmp_path / "config/sr.xml").write_text(
            '<!DOCTYPE Channel SYSTEM "HistFactorySchema.dtd">\n'
            '<Channel Name="sr" InputFile="h.root">\n<Data HistoName="data"/>\n'
            '<Sample Name="signal" HistoName="signal">'
            '<NormFactor Name="mu" Val="1" Low="0" High="20"/></Sample>\n'
            f"{samples}</Channel>"
        )
        (tmp_path / "config/top.xml").write_text(
            '<Combination OutputFilePrefix="out"><Input> ./config/sr.xml </Input>'
            f'<Measurement Name="fit" {lumi}><POI>mu</POI>{settings}</Measurement>{more}</Combination>'
        )
        return read_workspace(tmp_path / "config/top.xml", measurement=measurement)

    return read
