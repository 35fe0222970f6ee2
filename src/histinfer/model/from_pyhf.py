"""A `pyhf.Model` as a `Model`, with the settings that its JSON does not hold."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
import pyhf

from histinfer.engine.arrays import Floats
from histinfer.engine.clipped import ClippedLikelihood
from histinfer.engine.likelihood import Likelihood
from histinfer.errors import InputError
from histinfer.model.flatten import Interpolation, flatten
from histinfer.model.model import Model
from histinfer.model.modifiers import HISTOSYS, KINDS, NORMFACTOR, NORMSYS, STATERROR, Modifiers
from histinfer.model.parameters import CUSTOM, PARAMETER, Parameters
from histinfer.model.pyhf_likelihood import PyhfLikelihood, call_pyhf, sample_names, trial_point
from histinfer.model.records import Channel, Sample
from histinfer.model.spec import Specification


class Edits(NamedTuple):
    """The arguments of pyhf's fits that stand in for the model's suggestions."""

    init_pars: Any = None
    par_bounds: Any = None
    fixed_params: Any = None


# The last compiled form of each living model, with all that could have changed since.
_compiled: WeakKeyDictionary[Any, tuple[Any, Model]] = WeakKeyDictionary()


def from_pyhf(
    model: Any, data: Any, *, poi: str | None = None, edits: Edits | None = None, literal: bool = False
) -> Model:
    """`data` are the counts, with or without the auxiliary data.

    As for a workspace, pyhf's default bounds are widened and a staterror on a negative yield is kept,
    unless `literal` asks for exactly pyhf's likelihood and bounds.
    """
    if not isinstance(model, pyhf.Model):
        raise InputError(f"Give the pair (pyhf.Model, data). The first is a {type(model).__name__}.")
    values, parameters = _data(model.config, data), _parameters(model, edits or Edits())
    poi = (model.config.poi_name or "") if poi is None else poi
    if poi and (poi not in parameters.places or len(parameters[poi]) > 1):
        factors = (
            ", ".join(repr(name) for name, kind in _kinds(model).items() if kind == NORMFACTOR) or "(none)"
        )
        raise InputError(f"{poi!r} is not a single parameter of the model. Its normfactors are {factors}.")
    if not literal:
        _keep_staterrors(model, parameters)
        parameters.widen()
    converted = _remembered(model, parameters)
    likelihood = converted.likelihood.within(parameters.box())
    likelihood.poi = parameters.places[poi].start if poi else _stand_in(parameters)
    return replace(converted, likelihood=likelihood, data=values, poi=poi, parameters=parameters)


def _stand_in(parameters: Parameters) -> int:
    """Without a parameter of interest, the search for minima still holds one at 0: one that can be 0."""
    kinds, upper = parameters.table["kind"], parameters.table["upper"]
    candidates = [int(j) for kind in (NORMFACTOR, NORMSYS, HISTOSYS) for j in np.flatnonzero(kinds == kind)]
    return min(candidates, key=lambda j: upper[j] < np.inf, default=0)


def _data(config: Any, data: Any) -> Floats:
    values = np.array(data, float)
    if values.shape == (config.nmaindata,):
        values = np.concatenate([values, config.auxdata])
    if values.shape != (config.nmaindata + config.nauxdata,):
        raise InputError(
            f"The data have the shape {values.shape}. Give the model's {config.nmaindata} counts, "
            f"alone or followed by its {config.nauxdata} auxiliary data."
        )
    if not np.isfinite(values).all() or (values[: config.nmaindata] < 0).any():
        raise InputError("The data must be finite, and no count may be negative.")
    return values


def _kinds(pdf: Any) -> dict[str, int]:
    """The type behind each modifier name. A custom modifier may have taken the name of a standard type."""
    standard = {
        kind
        for kind, (_, applier) in pyhf.modifiers.histfactory_set.items()
        if type(pdf.main_model.modifiers_appliers.get(kind)) is applier
    }
    kinds = {name: KINDS.index(kind) for name, kind in reversed(pdf.config.modifiers) if kind in standard}
    return kinds | {name: CUSTOM for name, kind in pdf.config.modifiers if kind not in standard}


def _parameters(pdf: Any, edits: Edits) -> Parameters:
    """Read afresh on every call, since scripts edit starts, bounds and fixed flags in place."""
    config, kinds, places, rows = pdf.config, _kinds(pdf), {}, []
    for name, given in zip(edits._fields, edits, strict=True):
        if given is not None and len(given) != config.npars:
            raise InputError(f"{name} has {len(given)} entries. Give {config.npars}, one per parameter.")
    for name in config.par_order:
        source = config.param_set(name)
        place = places[name] = config.par_slice(name)
        suggested = source.suggested_init, source.suggested_bounds, source.suggested_fixed
        inits, bounds, fixed = (s if e is None else e[place] for s, e in zip(suggested, edits, strict=True))
        auxdata = sigmas = factors = [np.nan] * source.n_parameters
        if source.constrained and source.pdf_type == "normal":
            auxdata, sigmas = source.auxdata, source.width()
        elif source.constrained:
            auxdata, factors = source.auxdata, source.factors
        for init, (low, high), *rest in zip(inits, bounds, auxdata, sigmas, factors, fixed, strict=True):
            low, high = -np.inf if low is None else low, np.inf if high is None else high
            rows.append((init, low, high, *rest, kinds.get(name, CUSTOM)))
    parameters = Parameters(places, np.array(rows, PARAMETER))
    parameters.hold_exact()
    return parameters


def _modifiers(pdf: Any, kinds: tuple[str, ...] | None = None) -> Modifiers:
    """Those of these types, or all."""
    channels, names = [], sample_names(pdf)
    for channel in sorted(pdf.spec["channels"], key=lambda channel: channel["name"]):
        given = {sample["name"]: sample for sample in channel["samples"]}
        absent = {"data": [0.0] * pdf.config.channel_nbins[channel["name"]], "modifiers": []}
        samples = [{**given.get(name, absent), "name": name} for name in names[channel["name"]]]
        for sample in samples if kinds is not None else ():
            sample["modifiers"] = [m for m in sample["modifiers"] if m["type"] in (kinds or ())]
        try:
            typed = msgspec.convert(samples, list[Sample])
        except msgspec.ValidationError:  # pyhf also takes arrays for lists
            typed = msgspec.convert(msgspec.to_builtins(samples, enc_hook=lambda a: a.tolist()), list[Sample])
        channels.append(Channel(channel["name"], typed))
    return Modifiers(channels)


def _keep_staterrors(pdf: Any, parameters: Parameters) -> None:
    """Where the yields sum to less than 0, pyhf fixes γ and sets σ = 1. Undo that."""
    suspect = (parameters.table["kind"] == STATERROR) & (parameters.table["sigma"] == 1)
    if not suspect.any() or not (np.asarray(pdf.nominal_rates) < 0).any():
        return
    natural = Parameters.of(_modifiers(pdf, ("staterror",)), [])
    stated = {setting["name"]: setting for setting in pdf.spec.get("parameters", [])}
    for name in natural.places:
        if suspect[parameters.places[name]].any() and "sigmas" not in stated.get(name, {}):
            rows, own = parameters[name], natural[name]
            dropped = (rows["sigma"] == 1) & ~np.isclose(own["sigma"], 1)
            sound = rows["fixed"][~dropped & ~own["fixed"]]
            held = stated.get(name, {}).get("fixed") or (sound.size > 0 and sound.all())
            rows["sigma"][dropped] = own["sigma"][dropped]
            rows["fixed"][dropped & (not held)] = False


def _remembered(pdf: Any, parameters: Parameters) -> Model:
    main, table = pdf.main_model, parameters.table
    arrays = np.asarray(pdf.nominal_rates), table["sigma"], table["factor"], table["lower"] < 0
    state = main.clip_sample_data, main.clip_bin_data, [array.tobytes() for array in arrays]
    known, model = _compiled.get(pdf, (None, None))
    if model is None or known != state:
        model = _convert(pdf, parameters)
        if not isinstance(model.likelihood, PyhfLikelihood):  # which would keep its model alive
            _compiled[pdf] = state, model
    return model


def _convert(pdf: Any, parameters: Parameters) -> Model:
    """The compiled likelihood if it gives pyhf's rates, and otherwise one that calls pyhf."""
    box = parameters.box()
    theta = trial_point(box)
    pulls = parameters.pulls()
    theta[pulls] = 0.3 * np.cos(1.0 + pulls)  # within ±1, beyond which pyhf's code2 jumps
    rates = call_pyhf(pdf, pdf.main_model.expected_data, theta)
    likelihood: Likelihood | None = None
    if CUSTOM not in _kinds(pdf).values():
        try:
            modifiers = _modifiers(pdf)
            kind = Likelihood if pdf.main_model.clip_bin_data is None else ClippedLikelihood
            likelihood = kind(flatten(modifiers, parameters, _interpolation(pdf)), box, 0)
        except (ValueError, KeyError, msgspec.ValidationError):
            likelihood = None
        if likelihood is None or not _agree(likelihood.rates(theta)[0], rates):
            likelihood = None
            warnings.warn(
                "This pyhf.Model is not what its spec says, so it runs at pyhf's speed.", stacklevel=2
            )
    if likelihood is None:
        modifiers = _modifiers(pdf, ())
        likelihood = PyhfLikelihood(pdf, parameters.constraints(pdf.config.nmaindata), pulls, box, 0)
    model = Model.assemble(Specification(modifiers, [], "", {}), parameters, likelihood)
    _require_histfactory(pdf, model, theta)
    return model


def _interpolation(pdf: Any) -> Interpolation:
    main = pdf.main_model
    codes = {
        kind: main.modifiers_appliers[kind].interpcode
        for kind in {"normsys", "histosys"} & {kind for _, kind in pdf.config.modifiers}
    }
    return Interpolation(**codes, clip_sample_data=main.clip_sample_data, clip_bin_data=main.clip_bin_data)


def _agree(ours: Any, theirs: Any) -> bool:
    tolerance = 1e-8 if pyhf.tensorlib.precision == "64b" else 1e-3
    return bool(np.allclose(ours, theirs, rtol=tolerance, atol=1e-4 * tolerance * np.abs(theirs).max()))


def _require_histfactory(pdf: Any, model: Model, theta: Floats) -> None:
    """A subclass may have added terms to `logpdf`, which no toy could vary and no kernel would see."""
    literal = _parameters(pdf, Edits()).constraints(pdf.config.nmaindata)
    likelihood = PyhfLikelihood(pdf, literal, model.likelihood.pulls, model.likelihood.box, 0)
    data = 1.1 * model.likelihood.expected(theta)[0]
    with np.errstate(all="ignore"):
        ours = replace(model, likelihood=likelihood, data=data).twice_nll(likelihood.nll(theta, data)[0])
        theirs = -2 * call_pyhf(pdf, pdf.logpdf, theta, data)
    # pyhf's sum loses digits to the terms n ln n.
    if np.isfinite(ours + theirs).all() and not _agree(
        ours + np.abs(data).sum(), theirs + np.abs(data).sum()
    ):
        raise InputError(
            "The logpdf of this model is not Poisson counts times the constraints of its parameters. "
            "Express what it adds as a modifier, or fit it with pyhf."
        )
