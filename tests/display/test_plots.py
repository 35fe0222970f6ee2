from itertools import combinations

import matplotlib as mpl
import mplhep
import numpy as np
import pytest
from display.examples import KINDS, NAMES, grid, line, plain, plane, result_of
from matplotlib import pyplot as plt
from matplotlib.contour import ContourSet

import histinfer
from histinfer.display.formatting import printable
from histinfer.display.plots import plots_of


@pytest.fixture(autouse=True)
def _no_window():
    mpl.use("agg")
    yield
    plt.close("all")


def _assert_legible(ax):
    """Nothing is cut off, and no two labels of an axis overlap."""
    figure = ax.get_figure(root=True)
    figure.draw_without_rendering()
    page, used = figure.bbox_inches.padded(0.02), figure.get_tightbbox()
    assert page.contains(*used.min)
    assert page.contains(*used.max)
    for axis in (ax.xaxis, ax.yaxis):
        boxes = [label.get_window_extent() for label in axis.get_ticklabels() if label.get_text()]
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    plt.close(figure)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("compare", "fit")])
def test_every_plot_is_legible(kind):
    result = result_of(kind)
    names = [name for name in plots_of(result) if "hybrid" not in name]
    assert names
    for name in names:
        _assert_legible(result.plot(kind=name))


@pytest.mark.parametrize("verb", ["cls", "significance", "interval", "fit", "bayes_factor"])
def test_every_verb_has_a_plot_on_a_plane(verb):
    background, patchset = plane()
    options = {} if verb in ("fit", "bayes_factor") else {"method": "asymptotic"}
    _assert_legible(getattr(histinfer, verb)(background, patchset=patchset, **options).plot())


def test_points_without_numbers_are_plotted_by_name():
    background, patchset = grid({"a": (["light"], [9, 1, 0]), "b": (["heavy"], [0, 1, 9])}, ["model"])
    ax = histinfer.limit(background, patchset=patchset, method="asymptotic").plot()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b"]


def test_a_plot_takes_the_axes_and_the_style_of_the_user():
    with plt.style.context(mplhep.style.CMS):
        before = dict(mpl.rcParams)
        _, ax = plt.subplots()
        assert result_of("limit").plot(ax=ax) is ax
        assert ax.xaxis.label.get_fontsize() >= before["font.size"] > 20
        _assert_legible(result_of("fit").plot())
        assert dict(mpl.rcParams) == before


def test_names_are_not_read_as_formulae():
    labels = result_of("hostile").plot(kind="pulls").get_yticklabels()
    assert {label.get_text().replace(r"\$", "$") for label in labels} == {printable(name) for name in NAMES}
    assert not any(mpl.cbook.is_math_text(label.get_text()) for label in labels)


def test_limits_are_drawn_in_the_order_of_the_masses():
    background, patchset = line()
    patchset["patches"].reverse()
    result = histinfer.limit(background, patchset=patchset, method="asymptotic")
    drawn = result.plot().containers[0].lines[0].get_xydata()
    assert drawn.tolist() == [[100 + m, result[f"m{m}"].limit_obs] for m in range(4)]


def test_the_contour_lies_where_the_limit_is_one():
    result = result_of("scan-plane")
    lines = [c for c in result.plot().collections if isinstance(c, ContourSet) and not c.filled]
    first = result["p0_10"]
    for contour, limit in zip(lines, (first.limit_obs, first.limit_exp[2]), strict=True):
        assert contour.get_paths()[0].vertices[:, 0] == pytest.approx(-np.log(limit), abs=1e-3)


def test_a_plain_fit_and_a_fit_to_no_events_have_plots():
    _assert_legible(histinfer.fit(plain((0, 0))).plot())


def test_an_unknown_kind_lists_the_known_ones():
    with pytest.raises(histinfer.InputError, match="It has yields, prefit, pulls"):
        result_of("fit").plot(kind="pie")
