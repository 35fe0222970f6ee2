import json
import runpy
from pathlib import Path

import numpy as np
import pyhf
import pytest
from click.testing import CliRunner
from scipy.optimize import minimize_scalar
from scipy.stats import poisson

import histinfer
from histinfer.cli.example import command
from histinfer.errors import InputError
from histinfer.inference.example import example
from histinfer.io.workspace import specify

SPECS = Path(__file__).parents[2] / "specs"


def test_the_files_are_current_and_pyhf_accepts_them(tmp_path):
    runpy.run_path(str(SPECS / "generate.py"))["generate"](tmp_path)
    for path in tmp_path.rglob("*.json"):
        kept = SPECS / path.relative_to(tmp_path)
        document = json.loads(kept.read_text())
        assert document == json.loads(path.read_text()), "run: python specs/generate.py"
        if kept.name == "patchset.json":
            document = pyhf.PatchSet(document).apply(
                json.loads(kept.with_name("background.json").read_text()), "m50"
            )
        if kept.name != "background.json":
            assert pyhf.Workspace(document).model().config.poi_name == specify(document).poi == "mu"


def root_q(background, strength, mass):
    """√q on Asimov data, between the true strength (1 for discovery, 0 for exclusion) and the other."""
    workspace = pyhf.Workspace(
        example(background=background, strength=strength, masses=[mass], true_mass=mass, asimov=True).at(
            mass
        ),
        validate=False,
    )
    model = workspace.model(validate=False)
    data, mu = np.array(workspace.data(model)), float(strength == "exclusion")

    def twice_nll(mu, nuisance):
        return -2 * model.logpdf(np.insert(nuisance, model.config.poi_index, mu), data)[0]

    if background == "shape":
        return np.sqrt(
            minimize_scalar(lambda alpha: twice_nll(mu, [alpha]), (-0.1, 0.1)).fun - twice_nll(1 - mu, [0.0])
        )
    s, b = (np.array(sample["data"]) for sample in workspace["channels"][0]["samples"])
    n, m = data.reshape(2, -1)
    c = n + m - 2 * mu * s
    fitted = (c + np.sqrt(c**2 + 8 * m * mu * s)) / 4  # the on-off problem at τ = 1
    return np.sqrt(twice_nll(mu, fitted / b) - twice_nll(1 - mu, np.ones_like(b)))


@pytest.mark.parametrize(
    ("background", "within", "strength", "level", "low", "high"),
    [
        ("per-bin", 2, "discovery", 5, 32, 52),
        ("per-bin", 2, "exclusion", 1.96, 28, 61),
        ("shape", 1, "discovery", 5, 32, 52),
    ],
)
def test_the_papers_landmarks(background, within, strength, level, low, high):
    masses = low - within, low + within, high - within, high + within
    assert [root_q(background, strength, mass) > level for mass in masses] == [True, False, False, True]


def test_the_papers_bayesian_landmarks():
    search = example(background="shape", strength="exclusion", masses=[27, 29, 60, 62], asimov=True)
    limits = histinfer.limit(search.workspace, patchset=search.patchset, method="bayes", no_band=True)
    assert [point.limit_obs > 1 for point in limits] == [False, True, True, False]


def test_a_shapesys_is_the_control_region():
    workspace = pyhf.Workspace(example(tau=3, bins=5, masses=[50]).at(50))
    twin = example(background="shape", tau=3, bins=5, scale=42, signal_yield=114.7).workspace
    n, m = (entry["data"] for entry in twin["observations"])
    s, b = (np.array(sample["data"]) for sample in workspace["channels"][0]["samples"])
    model, gamma = workspace.model(), np.linspace(0.9, 1.1, 5)
    expected = poisson.logpmf([n, m], [0.5 * s + gamma * b, 3 * gamma * b]).sum()
    assert model.logpdf([0.5, *gamma], workspace.data(model))[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "option", [{"tau": 0}, {"bins": 0}, {"seed": -1}, {"true_mass": 500}, {"masses": []}]
)
def test_bad_options(option):
    with pytest.raises(InputError, match="Give a value"):
        example(**option)


def test_the_command_keeps_existing_files(tmp_path):
    def run(*options):
        return CliRunner().invoke(
            command, [str(tmp_path), "--masses", "40,42.5", *options], catch_exceptions=False
        )

    paths = json.loads(run().stdout)
    assert [patch.name for patch in pyhf.PatchSet(json.loads(Path(paths["patchset"]).read_text()))] == [
        "m40",
        "m42p5",
    ]
    first = Path(paths["workspace"]).read_text()
    with pytest.raises(InputError, match="--force"):
        run("--seed", "2")
    assert Path(paths["workspace"]).read_text() == first
    run("--seed", "2", "--force")
    assert Path(paths["workspace"]).read_text() != first
