import json
import shlex

import numpy as np
import pyhf
import pytest
import uproot
from scipy.stats import norm, poisson

from histinfer.errors import InputError
from histinfer.io.workspace import read_specification, read_workspace, specify

STAT = '<StatError Activate="True"/>'
XSEC = '<OverallSys Name="xsec" Low="0.9" High="1.2"/>'
JES = '<HistoSys Name="jes" HistoNameLow="down" HistoNameHigh="up"/>'
GAUSSIAN = '<StatErrorConfig ConstraintType="Gaussian"/>'


def sample(name, content="", attributes=""):
    return f'<Sample Name="{name}" HistoName="{name}" {attributes}>{content}</Sample>'


def shapesys(kind, histogram="relative"):
    return f'<ShapeSys Name="g" HistoName="{histogram}" ConstraintType="{kind}"/>'


def modifiers(workspace, index=1):
    return {
        (m["type"], m["name"]): m["data"] for m in workspace["channels"][0]["samples"][index]["modifiers"]
    }


def settings(workspace):
    return {entry.name: entry for entry in specify(workspace).settings}


NOT_THEORY = 'NormalizeByTheory="False"'
# The XML; whether the constraint is Poisson; the yields that γ scales; its relative widths.
GAMMAS = {
    "default": (sample("top", STAT), True, [20, 12, 4], [0, 0.1, 0.2]),
    "shared": (sample("top", STAT) + sample("wjets", STAT), True, [30, 16, 4], [0, 2 / 16, 1 / 4]),
    "mixed lumi": (
        GAUSSIAN + sample("top", STAT) + sample("wjets", STAT, NOT_THEORY),
        False,
        [30, 16, 4],
        [0, 2 / 16, 1 / 4],
    ),
    "empty bin": (sample("wjets", STAT), True, [10, 4, 0], [0.08, 0.4, 0]),
    "from a histogram": (
        GAUSSIAN + sample("top", '<StatError Activate="true" HistoName="relative"/>'),
        False,
        [20, 12, 4],
        [0.1, 0, 0.25],
    ),
    "shapesys": (
        sample("top", '<ShapeSys Name="g" HistoName="relative"/>'),
        False,
        [20, 12, 4],
        [0.1, 0, 0.25],
    ),
    **{
        f"{case} {kind} shapesys": (xml, kind == "Poisson", scaled, [0.1, 0, 0.25])
        for kind in ("Poisson", "Gaussian")
        for case, xml, scaled in [
            ("shared", sample("top", shapesys(kind)) + sample("wjets", shapesys(kind)), [30, 16, 4]),
            ("negative", sample("top") + sample("negative", shapesys(kind)), [-2, -1, -1]),
        ]
    },
}


@pytest.mark.parametrize(("xml", "is_poisson", "scaled", "widths"), GAMMAS.values(), ids=GAMMAS)
def test_gammas_have_roots_likelihood(analysis, xml, is_poisson, scaled, widths):
    workspace = pyhf.Workspace(json.loads(json.dumps(analysis(xml, lumi='Lumi="2" LumiRelErr="0.1"'))))
    model = workspace.model()
    [name] = set(model.config.parameters) - {"mu", "lumi"}
    place, start = model.config.par_slice(name), np.array(model.config.suggested_init())
    low, high = np.transpose(model.config.suggested_bounds()[place])
    free = np.array(widths) > 0
    assert ((low < high) & ~np.array(model.config.suggested_fixed()[place])).tolist() == free.tolist()

    gamma = np.where(free, [1.1, 0.8, 1.3], 1)
    moved = start.copy()
    moved[place] = gamma
    rates = model.expected_actualdata(start)[model.config.channel_slices["sr"]]
    r = np.array(widths)[free]
    constraint = (
        (np.log(gamma[free]) - gamma[free] + 1) / r**2
        if is_poisson
        else norm.logpdf(gamma[free], 1, r) - norm.logpdf(1, 1, r)
    )
    counts = poisson.logpmf([30, 20, 9], [rates + 2 * (gamma - 1) * scaled, rates]).sum(axis=1)
    data = workspace.data(model)
    assert model.logpdf(moved, data) - model.logpdf(start, data) == pytest.approx(
        [counts[0] - counts[1] + constraint.sum()]
    )
    assert specify(workspace).auxiliary_channels == set(workspace.channels) - {"sr"}


def test_paths_are_inherited(analysis):
    content = '<HistoSys Name="jes" HistoNameLow="down" HistoPathLow="" HistoNameHigh="up"/>'
    workspace = analysis(sample("top", content, 'HistoPath="h.root:/deep/dir/"'))
    assert workspace["channels"][0]["samples"][1]["data"] == [21, 12, 4]
    assert modifiers(workspace)["histosys", "jes"] == {"lo_data": [17, 11, 3], "hi_data": [23, 14, 6]}


def test_luminosity(analysis):
    workspace = analysis(sample("top", JES, NOT_THEORY), lumi='Lumi="2" LumiRelErr="0.1"')
    assert modifiers(workspace) == {("histosys", "jes"): {"lo_data": [34, 22, 6], "hi_data": [44, 26, 10]}}
    assert workspace["channels"][0]["samples"][1]["data"] == [40, 24, 8]
    lumi = settings(workspace)["lumi"]
    assert (lumi.inits, lumi.auxdata, lumi.sigmas, lumi.fixed) == ([2], [2], [0.2], None)
    assert settings(analysis("", lumi='LumiRelErr="0"'))["lumi"].fixed


def test_param_settings(analysis, caplog):
    found = settings(
        analysis(
            GAUSSIAN + sample("top", XSEC + JES + STAT),
            '<ParamSetting Const="True">\n Lumi  gamma_stat_sr_bin_1 alpha_typo</ParamSetting>'
            '<ParamSetting Val="-0.5" Const="True">alpha_jes</ParamSetting>'
            '<ParamSetting Val="0.5">alpha_xsec</ParamSetting>',
        )
    )
    assert found["lumi"].fixed
    assert (found["jes"].inits, found["jes"].fixed) == ([-0.5], True)
    assert (found["xsec"].inits, found["xsec"].fixed) == ([0.5], None)
    assert found["staterror_sr"].bounds == [(1e-10, 10), (1, 1), (1e-10, 10)]
    assert "alpha_typo" in caplog.text


def test_parameters_that_root_keeps_apart_stay_apart(analysis):
    pulls = "".join(f'<OverallSys Name="{name}" Low="0.9" High="1.1"/>' for name in ("lumi", "mu", "g"))
    workspace = analysis(
        sample("top", pulls + shapesys("Poisson")), '<ParamSetting Const="True">alpha_mu</ParamSetting>'
    )
    assert [name for _, name in modifiers(workspace)] == ["lumi", "alpha_lumi", "alpha_mu", "g", "gamma_g"]
    assert [name for name, entry in settings(workspace).items() if entry.fixed] == ["alpha_mu"]


def test_shapefactor_with_a_shape(analysis):
    found = settings(analysis(sample("top", '<ShapeFactor Name="f" HistoName="up" Const="True"/>')))["f"]
    assert (found.inits, found.fixed) == ([22, 13, 5], True)


def test_constraint_terms_and_measurements(analysis, caplog):
    more = (
        '<Measurement Name="free"><POI>mu</POI>'
        '<ConstraintTerm Type="Uniform">xsec</ConstraintTerm></Measurement>'
        '<Measurement Name="none"><POI>mu</POI>'
        '<ConstraintTerm Type="NoConstraint">xsec</ConstraintTerm></Measurement>'
        '<Measurement Name="pull"><POI>alpha_xsec</POI></Measurement>'
    )
    default, free, none = (
        analysis(sample("top", XSEC), more=more, measurement=m) for m in (None, "free", "none")
    )
    assert [(m["name"], m["config"]["poi"]) for m in default["measurements"]] == [
        ("fit", "mu"),
        ("pull", "xsec"),
    ]
    assert "'free'" in caplog.text
    assert ("normfactor", "xsec") in modifiers(free)
    assert settings(free)["xsec"].bounds == [(0.9**5, 1.2**5)]
    assert list(modifiers(none)) == [("lumi", "lumi")]


def test_two_dimensions(analysis, tmp_path):
    with uproot.recreate(tmp_path / "h.root") as file:
        for name in ("data", "signal", "top"):
            file[name] = np.array([[1.0, 2, 3], [4, 5, 6]]), np.arange(3.0), np.arange(4.0)
    workspace = analysis(
        sample("top", STAT), '<ParamSetting Const="True">gamma_stat_sr_bin_0_1</ParamSetting>'
    )
    assert workspace["observations"][0]["data"] == [1, 4, 2, 5, 3, 6]
    assert settings(workspace)["staterror_sr"].bounds.index((1, 1)) == 2


def test_a_windows_file_and_no_data(analysis, tmp_path):
    expected = analysis(sample("top", XSEC))
    top, channel = tmp_path / "config/top.xml", tmp_path / "config/sr.xml"
    for path in (top, channel):
        path.write_text(f"{path.read_text()}\n<!-- µ &co; -->", encoding="utf-8-sig", newline="\r\n")
    assert read_workspace(top) == expected
    channel.write_bytes(channel.read_bytes().replace(b'<Data HistoName="data"/>', b""))
    assert read_specification(top, blind=True).observations == {}
    with pytest.raises(InputError, match=r"'sr' is missing.*Data"):
        read_specification(top)


def term(kind, name):
    return f'<ConstraintTerm Type="{kind}" RelativeUncertainty="0.1">{name}</ConstraintTerm>'


@pytest.mark.parametrize(
    ("xml", "measurement", "words"),
    [
        (sample("top", XSEC), term("Gamma", "xsec"), "Gamma constraint on xsec"),
        (sample("top", XSEC), term("LogNormal", "xsec"), "LogNormal constraint on xsec"),
        (sample("top", XSEC), term("NoConstraint", "xsec"), "RelativeUncertainty"),
        (sample("top", JES), term("Uniform", "jes"), "'jes'.*Uniform"),
        (
            sample("top", XSEC) + sample("wjets", XSEC.replace("0.9", "0.8")),
            term("Uniform", "xsec"),
            "Uniform",
        ),
        (
            sample("top", '<NormFactor Name="k" Val="1" Low="0" High="2" Const="True"/>'),
            "",
            "'k'.*ParamSetting",
        ),
        ("", '<ParamSetting Const="true">Lumi</ParamSetting>', 'Const="true"'),
        (sample("top", XSEC.replace("Overall", "Overal")), "", "sr.xml, line 5.*OveralSys"),
        (sample("top", XSEC.replace("Low", "low")), "", "no attribute low"),
        (sample("top", XSEC.replace("0.9", "0,9")), "", 'Low="0,9"'),
        (sample("top", XSEC.replace("xsec", "&name;")), "", "entity &name;"),
        (sample("top", '<StatError Activate="yes"/>'), "", 'Activate="yes"'),
        (sample("top", JES.replace('"up"', '"upp"')), "", "'jes'.*no histogram 'upp'"),
        (sample("top", shapesys("Poisson", "nan")), "", "'g'.*NaN"),
        (
            sample("top", shapesys("Poisson")) + sample("wjets", shapesys("Gaussian")),
            "",
            "'g'.*ConstraintType",
        ),
        (sample("short"), "", "'short'.*2 bins"),
        (sample("shifted"), "", "'shifted'.*edge at 1.5"),
        ("<Sample>", "", "sr.xml: not well-formed"),
    ],
    ids=range(18),
)
def test_faults(analysis, xml, measurement, words):
    with pytest.raises(InputError, match=words):
        analysis(xml, measurement)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('<!DOCTYPE Combination [<!ENTITY a "b">]><Combination/>', "entity a is not expanded"),
        ('<Channel Name="sr"/>', "must hold a Combination"),
        ('<Combination><Function Name="f"/></Combination>', "Function 'f'"),
        ('<Combination><Input>cr.xml</Input><Measurement Name="m"/></Combination>', "cr.xml: cannot be read"),
    ],
)
def test_faults_of_the_top_file(tmp_path, content, words):
    (tmp_path / "top.xml").write_text(content)
    with pytest.raises(InputError, match=words):
        read_workspace(tmp_path / "top.xml")


def test_agreement_with_hist2workspace(shared):
    for case in json.loads((shared / "cases/xml.json").read_text()):
        arguments = shlex.split(case["run"])
        name = dict(zip(arguments[2::2], arguments[3::2], strict=True)).get("--measurement")
        if "refuse" in case:
            with pytest.raises(InputError) as refusal:
                read_specification(shared / "cases" / arguments[1], measurement=name)
            assert all(word in str(refusal.value) for word in case["refuse"])
            continue
        workspace = pyhf.Workspace(read_workspace(shared / "cases" / arguments[1], measurement=name))
        model = workspace.model(measurement_name=name)
        fits = [
            pyhf.infer.mle.fixed_poi_fit(mu, workspace.data(model), model, return_fitted_val=True)
            for mu in (2, 0)
        ]
        wanted = case["expect"]["q_obs"]
        assert fits[0][1] - fits[1][1] == pytest.approx(wanted["value"], abs=wanted["abs"]), case["name"]
