"""Fits of random models: they converge, and go at least as low as SciPy and Minuit do."""

import numpy as np
import pyhf
import pytest
from counting import counting, histosys, normsys
from engine.references import slsqp, toys
from generated import CODES, TRAITS, modifier, pyhf_model, random_workspace, sample, workspace_of
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import histinfer
from histinfer.engine import search
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.fitter import TOY_TOLERANCE, Profile, ToyFitter
from histinfer.model.from_pyhf import from_pyhf

CLIPPINGS = [{}, {}, {"clip_sample_data": 0.0}, {"clip_bin_data": 0.0}, {"clip_bin_data": 1e-4}]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=25)


@st.composite
def models(draw, codes=CODES, clippings=CLIPPINGS):
    traits = draw(st.sets(st.sampled_from(TRAITS), max_size=4))
    assume(not traits >= {"huge", "empty_bins"})  # no event where a million are expected
    sizes = {name: draw(st.integers(1, most)) for name, most in (("channels", 3), ("bins", 3), ("pulls", 6))}
    workspace = random_workspace(draw(st.integers(0, 10**6)), traits, **sizes)
    return pyhf_model(workspace, *draw(st.sampled_from(codes)), **draw(st.sampled_from(clippings)))


@seeded
@given(models())
def test_observed_fits_are_as_low_as_scipys(pair):
    model = from_pyhf(*pair)
    likelihood, data = model.likelihood, model.data
    profile = Profile(likelihood, data)
    for fit, fitted in ((profile.free, likelihood), (profile.at(1), likelihood.conditional())):
        theta, (_, lower, upper, _) = fit.theta[0], fitted.box
        assert not fit.failed[0]
        assert ((lower <= theta) & (theta <= upper)).all()
        assert fit.nll == pytest.approx(likelihood.nll(theta, data), abs=1e-7)
        for start in (theta, likelihood.box.init):
            assert fit.nll <= likelihood.nll(slsqp(fitted, data, start), data) + 1e-5


@settings(seeded, max_examples=8)
@given(models(codes=[codes for codes in CODES if codes[1] != "code2"], clippings=[{"clip_bin_data": 1e-9}]))
def test_observed_fits_are_as_low_as_minuits_on_pyhfs_likelihood(pair):
    """The floor denies pyhf the negative rates that it would otherwise put in empty bins."""
    pdf, data = pair
    model = from_pyhf(pdf, data, literal=True)
    fit = Profile(model.likelihood, model.data).free
    rounding = 1e-13 * sum(data)  # of pyhf's n ln ν − ν − ln n!
    ours = model.twice_nll(fit.nll[0])
    assert ours == pytest.approx(-2 * pdf.logpdf(fit.theta[0], data)[0], abs=1e-7 + rounding)
    config = pdf.config
    try:
        theirs = pyhf.optimize.minuit_optimizer(strategy=0, maxiter=1500).minimize(
            pyhf.infer.mle.twice_nll, data, pdf, config.suggested_init(), config.suggested_bounds(),
            return_fitted_val=True,
        )[1]  # fmt: skip
    except pyhf.exceptions.FailedMinimization as failure:
        theirs = failure.result.fun
    assert ours <= theirs + 1e-6 + rounding


@seeded
@given(models(), st.sampled_from([0.0, 1.0]))
def test_toy_fits_converge(pair, true):
    model = from_pyhf(*pair)
    likelihood = model.likelihood
    data = toys(likelihood, Profile(likelihood, model.data).theta(true), 40)
    fitter = ToyFitter(likelihood, data)
    best, held = fitter.best(1.0, np.arange(len(data))), fitter.at(1.0)
    assert not fitter.failed.any()
    assert (best.nll <= held.nll + 2 * TOY_TOLERANCE).all()
    for fits, fitted in ((best, likelihood), (held, likelihood.conditional())):
        shortfall = fits.nll - search.nearest(fitted, data, fits.theta, 1e-10).nll
        assert np.quantile(shortfall, 0.9) < 10 * TOY_TOLERANCE  # the odd one stops on a flat saddle


@pytest.mark.parametrize("traits", [(), ("empty_bins", "negative_sample"), ("huge", "zero_auxdata")], ids=str)
def test_a_fit_does_not_depend_on_its_neighbours(traits):
    model = histinfer.load(random_workspace(7, [*traits, "shapefactor", "one_sided"]))
    likelihood, start = model.likelihood, model.likelihood.box.init
    data = toys(likelihood, Profile(likelihood, model.data).theta(0), 37)
    together = search.minimise(likelihood, data, start, TOY_TOLERANCE)
    order = np.random.default_rng(0).permutation(len(data))
    for rows in (order, order[:1], order[3:6]):
        apart = search.minimise(likelihood, data[rows], start, TOY_TOLERANCE)
        for name, values in vars(apart).items():
            np.testing.assert_array_equal(values, getattr(together, name)[rows])


def test_the_slope_is_that_of_the_profile_even_with_a_million_events():
    """A toy's q is taken as 0 on the sign of this slope alone."""
    model = histinfer.load(random_workspace(3, ["huge"]))
    held, init = model.likelihood.conditional(), model.likelihood.box.init
    data = toys(held, Profile(model.likelihood, model.data).theta(1), 64)
    fits = search.minimise(held, data, init, TOY_TOLERANCE)
    below, above = (search.minimise(held, data, held.at(fits.theta, mu), 1e-12).nll for mu in (0.999, 1.001))
    expected = (above - below) / 0.002
    assert np.quantile(np.abs(fits.slope - expected), 0.9) < 0.02 * expected.std()


def test_a_parameter_that_others_push_through_its_bound_does_not_stall_the_descent():
    model = histinfer.load(random_workspace(1, ["huge", "zero_auxdata"]))
    likelihood = model.likelihood
    data = toys(likelihood, Profile(likelihood, model.data).theta(1), 64)
    assert not search.nearest(likelihood, data, likelihood.box.init, TOY_TOLERANCE).failed.any()


@pytest.mark.parametrize("floor", [0.0, 1e-6, 0.01])
@pytest.mark.parametrize(("count", "on_floor"), [(20, True), (50, False)])
def test_an_empty_bin_comes_to_rest_on_its_floor_or_beyond_it(floor, count, on_floor):
    """ν = max(1 − 2α, floor) in the empty bin. With more events, the other bin's 20 + 5α draws α past the kink."""
    shape = modifier("histosys", "a", {"hi_data": [-1.0, 25.0], "lo_data": [3.0, 15.0]})
    samples = [sample("s", [0, 1], modifier("normfactor", "mu")), sample("b", [1, 20], shape)]
    model = from_pyhf(*pyhf_model(workspace_of({"c": (samples, [0, count])}), clip_bin_data=floor))
    held = model.likelihood.conditional()
    fit = search.nearest(held, model.data[None], np.zeros(2), 1e-10)
    # Beyond the kink, α + 5 − 5n/(20 + 5α) = 0.
    expected = (1 - floor) / 2 if on_floor else np.roots([1, 9, 20 - count]).max()
    assert not fit.failed[0]
    assert fit.theta[0, 0] == pytest.approx(expected, abs=1e-4)


class Stumbling(Likelihood):
    """Its first descents take a single step, and so fail."""

    def descend(self, data, rows, starts, tolerance, patience, rivals=None):
        self.descents += 1
        return super().descend(
            data, rows, starts, tolerance, 1 if self.descents <= self.stumbles else patience, rivals
        )

    def minuit(self, *arguments):
        self.reached_minuit = True
        return super().minuit(*arguments)


@pytest.mark.parametrize("stumbles", [1, 2, 3, 99])
def test_the_retry_ladder_ends_in_minuit(stumbles):
    model = histinfer.load(random_workspace(2), fix=["sys*"])
    likelihood, init = model.likelihood, model.likelihood.box.init
    data = toys(likelihood, init, 3)
    stumbling = Stumbling(likelihood.arrays, likelihood.box, likelihood.poi)
    stumbling.descents, stumbling.stumbles, stumbling.reached_minuit = 0, stumbles, False
    fits = search.minimise(stumbling, data, init, 1e-6)
    assert stumbling.reached_minuit == (stumbles == 99)
    assert not fits.failed.any()
    np.testing.assert_allclose(fits.nll, search.minimise(likelihood, data, init, 1e-10).nll, atol=1e-4)


def test_a_fit_that_no_rung_can_mend_is_reported():
    model = histinfer.load(
        random_workspace(2), fix={"mu": -1e3, "sys*": 0, "top_norm": 1, "stat*": 1, "fakes*": 1}
    )
    fits = search.minimise(model.likelihood, model.data[None], model.likelihood.box.init, 1e-6)
    assert fits.failed[0]
    assert fits.nll[0] == np.inf


def test_the_trace_of_events_that_a_fit_leaves_in_an_emptied_bin_is_no_obstacle():
    rng, b = np.random.default_rng(4), np.array([0.3, 4, 9])
    shifts = [(rng.normal(size=3) * [0.6, 1, 1], rng.uniform(0.2, 1.2)) for _ in range(3)]
    shapes = [histosys(b + up, b - down * up, f"shape{i}") for i, (up, down) in enumerate(shifts)]
    model = histinfer.load(counting([0, 7, 7], b, *shapes, normsys(1.3, 0.8), s=[0.05, 2, 1]))
    likelihood = model.likelihood
    asimov = likelihood.expected(Profile(likelihood, model.data).theta(0))[0]
    assert 0 < asimov[0] < 1e-8
    traced, empty = Profile(likelihood, asimov), Profile(likelihood, np.append(0, asimov[1:]))
    for mu in (1.0, 2.7, 5.0):
        assert traced.at(mu).nll == pytest.approx(empty.at(mu).nll, abs=1e-7)
    assert not traced.failed[0]


def test_following_the_valleys_of_two_strengths_finds_where_the_lowest_one_changes():
    model = histinfer.load(counting([36, 24], [25, 20], histosys([31, 21], [34, 17]), s=[1, 6]))
    likelihood, pull = model.likelihood, model.parameters.places["shape"].start
    profile, mus = Profile(likelihood, model.data), np.linspace(0.3, 1.1, 41)
    profile.prepare(np.geomspace(0.29, 1.11, 6))
    profile.prepare(mus, follow=True)
    grid = np.zeros((12001, 2))
    grid[:, pull] = np.linspace(-6, 6, len(grid))
    lowest = [likelihood.nll(likelihood.at(grid, mu), model.data).min() for mu in mus]
    assert [profile.at(mu).nll[0] for mu in mus] == pytest.approx(lowest, abs=1e-5)
    assert profile.theta(mus[0])[pull] > 0 > profile.theta(mus[-1])[pull]
