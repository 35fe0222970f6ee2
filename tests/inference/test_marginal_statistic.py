"""The marginal statistic against independent integrals, and in the ensembles."""

from typing import Any

import numpy as np
import pytest
from generated import modifier, sample, workspace_of
from scipy import integrate, stats

import histinfer
from histinfer.methods.hypotest import Question
from histinfer.methods.statistics import statistic_named

B, SIGMA = 9.0, 2.0


def model_of(n: int, parts: int) -> Any:
    """A normal background in `parts` pieces: up to two are integrated by quadrature, and more by draws."""
    step = SIGMA / parts**0.5
    pieces = [
        modifier("histosys", f"a{i}", {"hi_data": [B + step], "lo_data": [B - step]}) for i in range(parts)
    ]
    signal = sample("s", [1], modifier("normfactor", "mu"))
    return histinfer.load(workspace_of({"SR": ([signal, sample("b", [B], *pieces)], [n])}))


def log_marginal(n: float, mean: Any) -> Any:
    rate = np.linspace(0, 80, 2001)
    return np.log(
        integrate.simpson(stats.poisson.pmf(n, rate) * stats.norm.pdf(rate, np.c_[mean], SIGMA), x=rate)
    )


def datasets(parts: int) -> tuple[np.ndarray, np.ndarray]:
    """With the background that the auxiliary data of each measure."""
    rng = np.random.default_rng(1)
    data = np.column_stack([rng.poisson(B + 3, 24), rng.standard_normal((24, parts))])
    return data, B + SIGMA * data[:, 1:].sum(axis=1) / parts**0.5


@pytest.mark.parametrize(("parts", "accuracy"), [(1, 1e-4), (2, 1e-4), (6, 0.1)])
def test_q_is_the_ratio_of_integrals(parts: int, accuracy: float) -> None:
    model, (data, measured) = model_of(7, parts), datasets(parts)
    q = histinfer.q_values(model, data, 5.0, statistic="marginal")
    truth = [
        2 * (log_marginal(n, b) - log_marginal(n, b + 5))[0]
        for n, b in zip(data[:, 0], measured, strict=True)
    ]
    assert q == pytest.approx(truth, abs=accuracy)
    assert histinfer.q_values(model, data[7:4:-1], 5.0, statistic="marginal") == pytest.approx(
        q[7:4:-1], abs=1e-12
    )


@pytest.mark.parametrize(("parts", "accuracy"), [(1, 1e-3), (6, 0.1)])
def test_an_interval_compares_with_the_peak_of_the_marginal(parts: int, accuracy: float) -> None:
    statistic, (data, measured) = statistic_named("marginal"), datasets(parts)
    fits = statistic.fitter(model_of(7, parts).likelihood.floored(0), data, 1e-4)
    curves = [log_marginal(n, b + np.arange(0, 20, 0.05)) for n, b in zip(data[:, 0], measured, strict=True)]
    truth = [2 * (curve.max() - curve[100]) for curve in curves]
    assert statistic.values(fits, Question.INTERVAL, 5.0) == pytest.approx(truth, abs=accuracy)


@pytest.mark.parametrize("parts", [1, 6])
def test_the_observed_count_ties_with_itself(parts: int) -> None:
    result = histinfer.cls(
        model_of(7, parts), statistic="marginal", method="hybrid", test_poi=5, no_band=True
    )
    signal, background = (sum(np.exp(log_marginal(n, B + mu))[0] for n in range(8)) for mu in (5, 0))
    assert result.CLs_obs == pytest.approx(signal / background, abs=1e-4 + 4 * result.CLs_error)


@pytest.mark.parametrize("method", ["asymptotic", "frequentist"])
def test_it_follows_tev_where_the_saddle_point_holds(method: str) -> None:
    options = {"method": method, "test_poi": 5, "no_band": True}
    marginal, tev = (histinfer.cls(model_of(7, 1), statistic=name, **options) for name in ("marginal", "tev"))
    assert marginal.CLs_obs == pytest.approx(
        tev.CLs_obs, abs=0.01 + 4 * np.hypot(marginal.CLs_error, tev.CLs_error)
    )
