import msgspec
import numpy as np
import pytest
from scans.searches import bumps, modifier, one_bin_each, patchset, peak, signal, workspace
from scipy.special import owens_t
from scipy.stats import norm

import histinfer
from histinfer.methods.look_elsewhere import bounds
from histinfer.results.scan import LookElsewhereResult

MANY = 1e6


def asymptotic(base, points, **options):
    return histinfer.look_elsewhere(base, patchset=points, method="asymptotic", **options)


def global_of_independent(z, count):
    return -np.expm1(count * norm.logcdf(z))


@pytest.mark.parametrize("z", [0.5, 2, 4, 9])
def test_independent_points_take_the_gaussian_process(z):
    result = asymptotic(
        *one_bin_each([MANY + z * MANY**0.5, *[MANY] * 9], [MANY] * 10), test_poi=3 * MANY**0.5
    )
    assert result.form == "gaussian-process"
    assert result.local_Z == pytest.approx(z, rel=2e-3)
    truth = global_of_independent(result.local_Z, 10)
    assert result.global_p0 == pytest.approx(truth, abs=3.5 * result.global_p0_error + 1e-3 * truth)
    point = result.points[4]
    assert point.expected_local_Z == pytest.approx(3, rel=1e-3)
    assert point.expected_global_Z == pytest.approx(norm.isf(global_of_independent(3, 10)), abs=0.01)
    assert point.expected_trial_factor == pytest.approx(global_of_independent(3, 10) / norm.sf(3), rel=0.01)
    assert msgspec.convert(result.to_dict(), LookElsewhereResult) == result


def test_the_correlation_of_two_points_includes_the_nuisance_parameters():
    """A free normalisation of three equal bins gives two of them the correlation −1/2."""
    base = workspace(spectrum=([MANY + 1500, MANY, MANY], [MANY] * 3, modifier("k", "normfactor")))
    points = patchset(base, [[signal([1000, 0, 0])], [signal([0, 1000, 0])]])
    result = asymptotic(base, points, form="gaussian-process", precision=0.002)
    z, angle = result.local_Z, np.arccos(-0.5)
    either = norm.sf(z) + 2 * owens_t(z, np.tan(angle / 2))
    assert result.global_p0 == pytest.approx(either, abs=3.5 * result.global_p0_error)
    bound = asymptotic(base, points, form="upcrossings")
    assert bound.global_p0 == pytest.approx(norm.sf(z) + np.exp(-(z**2) / 2) / 3, rel=1e-3)
    assert bound.global_p0_error == 0


def test_the_upcrossings_are_those_that_toys_count():
    base, points = bumps(1e4, 3.5, widths=(1.5,), step=0.5)
    result = asymptotic(base, points)
    assert result.form == "upcrossings"
    data = np.random.default_rng(1).poisson(np.repeat([1e4, 2e4], 12), (6000, 24))
    models = [histinfer.load(base, patchset=points, point=point.name) for point in result.points]
    above = np.array([histinfer.q_values(model, data, 0) > 0.5 for model in models])
    upcrossings = (above[1:] & ~above[:-1]).sum(axis=0).mean()
    paper = result.local_p0 + upcrossings * np.exp(-(result.q_obs - 0.5) / 2)
    assert result.global_p0 == pytest.approx(paper, rel=0.04)


def test_the_coefficients_of_a_patch_of_the_sphere():
    longitude, latitude = np.meshgrid(np.linspace(0, 2, 60), np.linspace(0, 1, 50), indexing="ij")
    radius = np.cos(latitude)
    scores = np.stack([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)], axis=-1)
    perimeter, area = 2 + 2 * np.cos(1) + 2, 2 * np.sin(1)
    assert bounds.coefficients(scores) == pytest.approx(
        [perimeter / 4 / np.pi, area / (2 * np.pi) ** 1.5], 1e-3
    )


@pytest.mark.parametrize("z", [2.5, 4])
@pytest.mark.parametrize(("widths", "bound"), [((1.5,), "upcrossings"), ((1.5, 2, 2.5), "euler")])
def test_every_form_is_close_to_the_count(z, widths, bound):
    base, points = bumps(1e4, z, bins=16, widths=widths)
    counted = histinfer.look_elsewhere(
        base, patchset=points, method="frequentist", precision=0.02, no_band=True
    )
    process, upper = (asymptotic(base, points, form=form) for form in ("gaussian-process", bound))
    error = np.hypot(process.global_p0_error, counted.global_p0_error)
    assert process.global_p0 == pytest.approx(counted.global_p0, abs=3.5 * error)
    assert 1 < upper.global_p0 / process.global_p0 < 1.3


def test_the_lattice_does_not_depend_on_the_order_of_the_points():
    assert bounds.lattice([(2, 7, 1), (1, 7, 5), (1, 7, 1), (2, 7, 5)]).tolist() == [[2, 1], [0, 3]]
    for values in ([(1, 1), (1, 2), (2, 1)], [("a",), ("b",)], [(1,), (2, 3)], [(1,)], [(1,), (1,)]):
        assert bounds.lattice(values) is None


def test_an_irregular_grid_takes_the_gaussian_process():
    base, points = bumps(1e4, 3.5, widths=(1.5, 2))
    del points["patches"][3]
    assert asymptotic(base, points).form == "gaussian-process"
    with pytest.raises(histinfer.InputError, match="fill a rectangle"):
        asymptotic(base, points, form="euler")


def test_a_loose_bound_says_so():
    result = asymptotic(*one_bin_each([MANY + 4000, *[MANY] * 9], [MANY] * 10), form="upcrossings")
    assert "times the value of --form gaussian-process" in result.notes[0]


def test_a_signal_that_the_background_imitates_is_no_trial():
    base = workspace(spectrum=(1000 + 90 * peak(4, 1, 0.1), [1000] * 4, modifier("k", "normfactor")))
    points = patchset(base, [[signal([9, 9, 9, 9])], [signal([0, 9, 0, 0])]])
    for method in ("asymptotic", "frequentist"):
        assert histinfer.look_elsewhere(base, patchset=points, method=method).trial_factor == pytest.approx(1)


@pytest.mark.parametrize(("level", "method"), [(5, "frequentist"), (1e5, "asymptotic")])
def test_auto_follows_the_counts(level, method):
    base, points = bumps(level, 3.5)
    result = histinfer.look_elsewhere(base, patchset=points)
    assert result.method == method
    assert (result.asymptotic_global_p0 is None) == (method == "asymptotic")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "bayes"}, "no Bayesian form"),
        ({"statistic": "tev"}, "not tev"),
        ({"point": "p0"}, "without --point"),
        ({"form": "euler", "method": "hybrid"}, "is a formula"),
        ({"method": "hybrid", "control": "nowhere"}, "no such channel"),
    ],
)
def test_refusals(options, message):
    base, points = one_bin_each([9, 2], [3, 2])
    with pytest.raises(histinfer.InputError, match=message):
        histinfer.look_elsewhere(base, patchset=points, **options)
