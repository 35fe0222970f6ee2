"""The Measurement elements: what they change in the channels, and their settings."""

import copy
import logging
import re
from typing import Any, NamedTuple

import numpy as np

from histinfer.io.histfactory.elements import Element
from histinfer.io.histfactory.gammas import DEFAULT_BOUNDS
from histinfer.io.histfactory.parameters import Parameters, Setting

_BIN = re.compile(r"(.+)_bin((?:_[0-9]+)+)")


class Terms(NamedTuple):
    """What of a measurement pyhf JSON can only state in the channels."""

    scale: float  # of the samples that are not NormalizeByTheory
    uniform: frozenset[str]  # OverallSys that are free
    dropped: frozenset[str]  # OverallSys that are left out


def read_terms(measurement: Element, *, scales_samples: bool) -> Terms:
    named: dict[str, set[str]] = {"Uniform": set(), "NoConstraint": set()}
    for term in measurement.all("ConstraintTerm"):
        kind = term.choice("Type", ("Uniform", "NoConstraint", "Gamma", "LogNormal"), "")
        if kind not in named:
            raise term.fault(
                f"the {kind} constraint on {' '.join(term.text.split())} has no form in pyhf JSON. "
                "Remove the term to have the usual Gaussian."
            )
        if kind == "NoConstraint" and term.number("RelativeUncertainty", 0):
            raise term.fault(
                "ROOT ignores NoConstraint that has a RelativeUncertainty. Remove one of the two."
            )
        named[kind].update(term.text.split())
    # The constraint on a constant does not matter.
    constant = {
        name for entry in measurement.all("ParamSetting") if _holds(entry) for name in entry.text.split()
    }
    uniform = frozenset(name for name in named["Uniform"] if f"alpha_{name}" not in constant)
    return Terms(_lumi(measurement) if scales_samples else 1.0, uniform, frozenset(named["NoConstraint"]))


def _holds(entry: Element) -> bool:
    if entry.attributes.get("Const") == "true":
        raise entry.fault('ROOT lets a parameter with Const="true" float. Write "True" or "False".')
    return entry.flag("Const", False)


def _lumi(measurement: Element) -> float:
    if (lumi := measurement.number("Lumi", 1.0)) <= 0:
        raise measurement.fault(f"Lumi is {lumi:g}. Give a positive luminosity.")
    return lumi


def _lumi_setting(measurement: Element) -> Setting:
    lumi, error = _lumi(measurement), measurement.number("LumiRelErr", 0.1)
    if error < 0:
        raise measurement.fault(f"LumiRelErr is {error:g}. Give the size of the uncertainty.")
    # pyhf cannot evaluate a width of 0, even on a constant.
    setting: Setting = {
        "auxdata": [lumi],
        "sigmas": [lumi * (error or 1)],
        "inits": [lumi],
        "bounds": [[0.0, 10 * lumi]],
    }
    return setting if error else {**setting, "fixed": True}


def read_measurement(measurement: Element, parameters: Parameters, terms: Terms) -> dict[str, Any]:
    settings = {"lumi": _lumi_setting(measurement), **copy.deepcopy(parameters.settings)}
    uniform = {f"alpha_{name}" for name in terms.uniform}
    values: dict[str, float] = {}
    constant: dict[str, bool] = {}
    for entry in measurement.all("ParamSetting"):
        for name in entry.text.split():
            constant[name] = _holds(entry) or constant.get(name, False)
            if "Val" in entry.attributes and name not in uniform:
                values[name] = entry.number("Val")
    for name, holds in constant.items():
        if not _apply(settings, parameters, name, values.get(name), holds):
            logging.getLogger("histinfer").warning(
                measurement.fault(
                    f"a ParamSetting names {name!r}, which is no parameter. It is ignored, as in ROOT."
                )
            )
    pois = [name for entry in measurement.all("POI") for name in entry.text.split()]
    if not pois:
        raise measurement.fault("it has no POI. Name the parameter of interest in a POI element.")
    if pois[0] in uniform:
        raise measurement.fault(f"the POI {pois[0]} has a Uniform constraint. Use a NormFactor for it.")
    config = {
        "poi": parameters.names.get(pois[0], pois[0]),
        "parameters": [{"name": name, **setting} for name, setting in settings.items() if setting],
    }
    return {"name": measurement.name, "config": config}


def _apply(
    settings: dict[str, Setting], parameters: Parameters, name: str, value: float | None, holds: bool
) -> bool:
    """Set the parameter of ROOT's `name`. Returns whether there is one."""
    if name in parameters.names and name not in parameters.shapes:
        setting = settings.setdefault(parameters.names[name], {})
        if value is not None:
            setting["inits"] = [value]
        if holds:
            setting["fixed"] = True
        return True
    match = _BIN.fullmatch(name)
    if not match or match[1] not in parameters.shapes:
        return False
    shape = parameters.shapes[match[1]]
    try:
        index = int(np.ravel_multi_index(tuple(map(int, match[2].split("_")[1:])), shape, order="F"))
    except (TypeError, ValueError):
        return False
    bins = int(np.prod(shape))
    setting = settings.setdefault(parameters.names[match[1]], {})
    if "inits" not in setting:
        setting["inits"] = [1.0] * bins
    if "bounds" not in setting:
        setting["bounds"] = [list(DEFAULT_BOUNDS) for _ in range(bins)]
    if value is not None:
        setting["inits"][index] = value
    low, high = setting["bounds"][index]
    if holds or low == high:  # pyhf's "fixed" is for all bins at once
        setting["bounds"][index] = [setting["inits"][index]] * 2
    return True
