import io
import json
import sys

import pytest
from display.examples import line, plain, result_of
from generated import modifier, sample, workspace_of

import histinfer

MU = modifier("normfactor", "mu")


def _counting(signal, background, count, *modifiers, settings=()):
    samples = [sample("s", [signal], MU), sample("b", [background], *modifiers)]
    return workspace_of({"A": (samples, [count])}, settings)


def _reasons(result, label):
    return next(one.reasons for one in result.differences if (one.verb, one.label) == ("limit", label))


def test_each_answer_is_that_of_the_single_verb():
    options = {"precision": 0.2, "seed": 5, "cl": 0.9}
    result = histinfer.compare(plain(), **options)
    methods = [
        ("asymptotic", "lhc"),
        ("frequentist", "lhc"),
        ("hybrid", "lep"),
        ("hybrid", "tev"),
        ("bayes", "lhc"),
    ]
    for (method, statistic), limit in zip(methods, result.limits, strict=True):
        single = histinfer.limit(plain(), method=method, statistic=statistic, **options)
        assert (limit.method, len(limit.limit_exp), limit.seconds > 0) == (method, 5, True)
        assert limit.limit_obs == pytest.approx(single.limit_obs, rel=1e-4)
    for (method, statistic), found in zip(methods[:4], result.significances, strict=True):
        single = histinfer.significance(plain(), method=method, statistic=statistic, **options)
        assert found.p0 == pytest.approx(single.p0, rel=1e-4)
    factor = histinfer.bayes_factor(plain(), **options)
    assert result.bayes_factor.ln_B10 == pytest.approx(factor.ln_B10, abs=1e-4)
    assert result.toys == sum(
        one.toys for one in (*result.limits, *result.significances, result.bayes_factor)
    )
    assert (result.options, result.seed, result.failures) == ({"precision": 0.2, "cl": 0.9}, 5, ())


def test_at_zero_events_only_the_formulae_stray():
    result = histinfer.compare(_counting(1, 3, 0), no_band=True)
    assert [one.limit_obs for one in result.limits[1:]] == pytest.approx([2.9957] * 4, rel=1e-3)
    pairs = [(one.label, one.reference) for one in result.differences if one.verb == "limit"]
    assert len(pairs) == 4
    assert all("asymptotic lhc" in pair for pair in pairs)
    assert _reasons(result, "asymptotic lhc") == ("few events", "q̃ off its formula")
    assert "4 of 10 pairs differ" in result.verdict


def test_with_many_events_the_limits_agree():
    result = histinfer.compare(_counting(2000, 1e6, 1e6 + 500), no_band=True, toys=4000)
    assert "agree within their errors. The 4 significances" in result.verdict
    assert "few events" not in result.findings


def test_a_parameter_at_its_bound_is_named():
    bounded = [{"name": "scale", "bounds": [[1, 1.2]]}]
    workspace = _counting(2, 3, 1, modifier("normfactor", "scale"), settings=bounded)
    result = histinfer.compare(workspace, no_band=True)
    assert "a parameter at a bound" in _reasons(result, "asymptotic lhc")
    assert "scale" in result.findings["a parameter at a bound"]


def test_a_second_minimum_is_named():
    one_sided = modifier("normsys", "generator", {"hi": 0.5, "lo": 0.6})
    result = histinfer.compare(_counting(10, 40, 22, one_sided), no_band=True, precision=0.03)
    assert "generator" in result.findings["two minima"]


def test_a_method_that_cannot_run_is_listed_and_the_rest_report():
    result = histinfer.compare(_counting(1, 0, 2), no_band=True)
    assert len(result.limits) == 5
    assert [one.verb for one in result.failures].count("significance") == 4
    assert "has no background" in result.failures[0].cause
    assert "No significance by hybrid lep" in str(result)


def test_a_patchset_adds_the_scan_and_the_global_significance(monkeypatch):
    result = result_of("compare")
    assert result.point == result.look_elsewhere.best_point == "m0"
    assert result.look_elsewhere.global_p0 == result_of("look-elsewhere").global_p0
    assert result.limits[0].limit_obs == pytest.approx(result.scan["m0"].limit_obs)
    background, patchset = line()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(background).encode())))
    piped = histinfer.compare("-", patchset=patchset, no_band=True, precision=0.3)
    assert piped.scan == result.scan


def test_a_method_cannot_be_chosen():
    with pytest.raises(histinfer.InputError, match="Leave out --method"):
        histinfer.compare(plain(), method="bayes")
