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
from histinfer.model.flatten import Interpolation, constraints, flatten, pulls_of
from histinfer.model.model import Model, box_of
from histinfer.model.parameters import ParameterSet, hold_exact, parameter_sets, physical_bounds
from histinfer.model.pyhf_likelihood import PyhfLikelihood, call_pyhf, sample_names, trial_point
from histinfer.model.spec import Channel, Sample, Specification, StatError

_CUSTOM = "custom"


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
    values, sets = _data(model.config, data), _parameters(model, edits or Edits())
    poi = (model.config.poi_name or "") if poi is None else poi
    if poi and (poi not in sets or sets[poi].size > 1):
        factors = ", ".join(repr(p.name) for p in sets.values() if p.kind == "normfactor") or "(none)"
        raise InputError(f"{poi!r} is not a single parameter of the model. Its normfactors are {factors}.")
    if not literal:
        _keep_staterrors(model, sets)
        for p in (p for p in sets.values() if p.kind != _CUSTOM):
            p.bounds = [physical_bounds(p.kind, bounds) for bounds in p.bounds]
    converted = _remembered(model, sets)
    likelihood = converted.likelihood.within(box_of(sets))
    likelihood.poi = sets[poi].start if poi else _stand_in(sets)
    return replace(converted, likelihood=likelihood, data=values, poi=poi, parameters=sets)


def _stand_in(sets: dict[str, ParameterSet]) -> int:
    """Without a parameter of interest, the search for minima still holds one at 0: one that can be 0."""
    candidates = [
        p for kind in ("normfactor", "normsys", "histosys") for p in sets.values() if p.kind == kind
    ]
    return min(candidates, key=lambda p: p.bounds[0][1] < np.inf).start if candidates else 0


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


def _kinds(pdf: Any) -> dict[str, str]:
    """The type behind each modifier name. A custom modifier may have taken the name of a standard type."""
    standard = {
        kind
        for kind, (_, applier) in pyhf.modifiers.histfactory_set.items()
        if type(pdf.main_model.modifiers_appliers.get(kind)) is applier
    }
    kinds = {name: kind for name, kind in reversed(pdf.config.modifiers) if kind in standard}
    return kinds | {name: _CUSTOM for name, kind in pdf.config.modifiers if kind not in standard}


def _parameters(pdf: Any, edits: Edits) -> dict[str, ParameterSet]:
    """Read afresh on every call, since scripts edit starts, bounds and fixed flags in place."""
    config, kinds, sets = pdf.config, _kinds(pdf), {}
    for name, given in zip(edits._fields, edits, strict=True):
        if given is not None and len(given) != config.npars:
            raise InputError(f"{name} has {len(given)} entries. Give {config.npars}, one per parameter.")
    for name in config.par_order:
        source, place = config.param_set(name), config.par_slice(name)
        suggested = source.suggested_init, source.suggested_bounds, source.suggested_fixed
        inits, bounds, fixed = (s if e is None else e[place] for s, e in zip(suggested, edits, strict=True))
        p = sets[name] = ParameterSet(name, kinds.get(name, _CUSTOM), source.n_parameters, place.start)
        p.inits, p.fixed = list(map(float, inits)), list(map(bool, fixed))
        p.bounds = [
            (-np.inf if a is None else float(a), np.inf if b is None else float(b)) for a, b in bounds
        ]
        if source.constrained:
            p.auxdata = list(source.auxdata)
            if source.pdf_type == "normal":
                p.sigmas = list(source.width())
            else:
                p.factors = list(source.factors)
        hold_exact(p)
    return sets


def _channels(pdf: Any, kinds: tuple[str, ...] | None = None) -> list[Channel]:
    """In pyhf's order, with the modifiers of these types or with all."""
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
    return channels


def _staterrors(channels: list[Channel]) -> dict[str, ParameterSet]:
    """As the yields and their uncertainties give them."""

    def bare(sample: Sample) -> Sample:
        return Sample(sample.name, sample.data, [m for m in sample.modifiers if type(m) is StatError])

    return parameter_sets([Channel(c.name, list(map(bare, c.samples))) for c in channels], [])


def _keep_staterrors(pdf: Any, sets: dict[str, ParameterSet]) -> None:
    """Where the yields sum to less than 0, pyhf fixes γ and sets σ = 1. Undo that."""
    suspects = [p for p in sets.values() if p.kind == "staterror" and 1 in p.sigmas]
    if not suspects or not (np.asarray(pdf.nominal_rates) < 0).any():
        return
    natural = _staterrors(_channels(pdf, ("staterror",)))
    stated = {setting["name"]: setting for setting in pdf.spec.get("parameters", [])}
    for p in (p for p in suspects if "sigmas" not in stated.get(p.name, {})):
        own = natural[p.name]
        dropped = np.equal(p.sigmas, 1) & ~np.isclose(own.sigmas, 1)
        sound = np.array(p.fixed)[~dropped & ~np.array(own.fixed)]
        held = stated.get(p.name, {}).get("fixed") or (sound.size > 0 and sound.all())
        p.sigmas = np.where(dropped, own.sigmas, p.sigmas).tolist()
        p.fixed = np.where(dropped & (not held), False, p.fixed).tolist()


def _remembered(pdf: Any, sets: dict[str, ParameterSet]) -> Model:
    main = pdf.main_model
    state = (
        main.clip_sample_data,
        main.clip_bin_data,
        np.asarray(pdf.nominal_rates).tobytes(),
        [(p.sigmas, p.factors, [lower < 0 for lower, _ in p.bounds]) for p in sets.values()],
    )
    known, model = _compiled.get(pdf, (None, None))
    if model is None or known != state:
        model = _convert(pdf, sets)
        if not isinstance(model.likelihood, PyhfLikelihood):  # which would keep its model alive
            _compiled[pdf] = state, model
    return model


def _convert(pdf: Any, sets: dict[str, ParameterSet]) -> Model:
    """The compiled likelihood if it gives pyhf's rates, and otherwise one that calls pyhf."""
    box = box_of(sets)
    theta = trial_point(box)
    pulls = pulls_of(sets)
    theta[pulls] = 0.3 * np.cos(1.0 + pulls)  # within ±1, beyond which pyhf's code2 jumps
    rates = call_pyhf(pdf, pdf.main_model.expected_data, theta)
    likelihood: Likelihood | None = None
    if _CUSTOM not in _kinds(pdf).values():
        try:
            channels = _channels(pdf)
            for name, p in _staterrors(channels).items():
                sets[name].offsets = p.offsets
            kind = Likelihood if pdf.main_model.clip_bin_data is None else ClippedLikelihood
            likelihood = kind(flatten(channels, sets, _interpolation(pdf)), box, 0)
        except (ValueError, KeyError, msgspec.ValidationError):
            likelihood = None
        if likelihood is None or not _agree(likelihood.rates(theta)[0], rates):
            likelihood = None
            warnings.warn(
                "This pyhf.Model is not what its spec says, so it runs at pyhf's speed.", stacklevel=2
            )
    if likelihood is None:
        channels = _channels(pdf, ())
        likelihood = PyhfLikelihood(pdf, constraints(sets, pdf.config.nmaindata), pulls, box, 0)
    model = Model.assemble(Specification(channels, [], "", {}), sets, likelihood)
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
    literal = constraints(_parameters(pdf, Edits()), pdf.config.nmaindata)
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
