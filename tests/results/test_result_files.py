import json
import math
import pickle
from pathlib import Path

import msgspec
import pytest
from display.examples import KINDS, result_of

import histinfer
from histinfer.results.base import Result

# Written by the first release. Never regenerate them: every later release must open them.
FORMAT_1 = sorted((Path(__file__).parent / "format_1").glob("*.json"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_loads_as_the_result_that_wrote_it(kind, tmp_path):
    result = result_of(kind)
    result.save(tmp_path / "result.json")
    assert histinfer.load_result(tmp_path / "result.json") == result
    assert histinfer.load_result(result.to_dict()) == result
    assert pickle.loads(pickle.dumps(result)) == result


def _holds(new, old):
    """Whether `new` has all that `old` has. A later release may add keys."""
    if isinstance(old, dict):
        return all(_holds(new[key], value) for key, value in old.items())
    return all(_holds(*pair) for pair in zip(new, old, strict=True)) if isinstance(old, list) else new == old


@pytest.mark.parametrize("path", FORMAT_1, ids=lambda path: path.stem)
def test_format_1_still_opens(path):
    result = histinfer.load_result(path)
    assert _holds(result.to_dict(), json.loads(path.read_text()))
    assert "seed 1" in str(result)


def test_every_verb_has_a_file_of_format_1():
    assert {type(histinfer.load_result(path)) for path in FORMAT_1} == set(Result.__subclasses__())


def test_an_open_band_loads_as_infinite():
    result = msgspec.structs.replace(result_of("limit"), limit_exp=(0.5, 1.0, 2.0, 4.0, math.inf))
    assert histinfer.load_result(result.to_dict()) == result


def test_what_is_not_finite_survives_as_null():
    assert result_of("significance").to_dict()["Z"] is None
    scan = result_of("scan").to_dict()
    scan["points"][0]["limit_error"] = None
    assert histinfer.load_result(scan).to_dict() == scan
    document = msgspec.structs.replace(result_of("bayes-factor"), ln_B10=math.inf).to_dict()
    assert math.isnan(histinfer.load_result(document).ln_B10)
    assert histinfer.load_result(document).to_dict() == document


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2, "version": "9.0"}, "format 2, written by histinfer 9.0"),
        ({"format": None}, "not a result of histinfer"),
        ({"verb": "guess"}, "the verb 'guess'"),
        ({"limit_obs": "big"}, r"damaged result .*\$.limit_obs"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(changes, message):
    with pytest.raises(histinfer.InputError, match=message):
        histinfer.load_result(result_of("limit").to_dict() | changes)
