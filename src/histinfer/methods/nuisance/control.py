"""Which channels are control measurements, and which free parameters some bins can measure."""

import numpy as np

from histinfer.engine.arrays import Flags, Floats, Indices
from histinfer.engine.likelihood import Likelihood
from histinfer.errors import InputError
from histinfer.methods.analysis import Analysis
from histinfer.methods.nuisance.density import constrained, jacobian

_SHARE = 0.02  # of the sensitivity, which the default control channels together stay under


def control_channels(analysis: Analysis) -> tuple[str, ...]:
    """The channels that the hybrid ensemble treats as auxiliary measurements, in the model's order."""
    model, named = analysis.model, analysis.options.control
    if unknown := [name for name in named or () if name not in model.channels]:
        raise InputError(
            f"--control {unknown[0]}: there is no such channel. The channels are {', '.join(model.channels)}."
        )
    chosen = analysis.remember("control", lambda: _least_sensitive(analysis)) if named is None else set(named)
    names = tuple(name for name in model.channels if name in chosen | model.auxiliary_channels)
    if model.signal_bins.any() and not (model.signal_bins & ~bins_of(analysis, names)).any():
        raise InputError(
            f"The control channels ({', '.join(names)}) hold all of the signal, so nothing is left to test. "
            "Leave a signal region out of --control."
        )
    return names


def bins_of(analysis: Analysis, channels: tuple[str, ...]) -> Flags:
    flags = np.zeros(analysis.likelihood.n_bins, bool)
    for name in channels:
        flags[analysis.model.channels[name]] = True
    return flags


def _least_sensitive(analysis: Analysis) -> set[str]:
    """Those without signal and, by rising Σ s²/b, those with a free background that stay under the share."""
    model, likelihood = analysis.model, analysis.likelihood
    init = likelihood.box.init
    background, total = likelihood.rates(likelihood.at(np.tile(init, (2, 1)), np.array([0, 1])))
    signal = total - background
    # Without background the signal's own fluctuation sets the scale, and s²/s is left.
    terms = signal**2 / np.where(background > 0, background, np.maximum(np.abs(signal), 1e-300))
    sensitivity = {name: terms[bins].sum() for name, bins in model.channels.items()}
    free = np.flatnonzero(likelihood.nuisances & ~constrained(likelihood))
    slopes = jacobian(likelihood, _generic(likelihood, likelihood.at(init, 0), free), free)
    chosen = {name for name, bins in model.channels.items() if not model.signal_bins[bins].any()}
    carried = 0.0
    for name in sorted(sensitivity, key=sensitivity.__getitem__):
        if slopes[model.channels[name]].any():
            carried += sensitivity[name]
            if carried < _SHARE * terms.sum():
                chosen.add(name)
    return chosen


class RunawayError(InputError):
    """A flat prior on free factors has no finite integral."""


def require_finite_peak(analysis: Analysis, fit: Floats, peak: Floats) -> None:
    """A free factor's flat prior weighs a sample by 1/yield. Many such can drag a pull to where the yield is 0."""
    likelihood = analysis.likelihood
    huge = np.flatnonzero(likelihood.nuisances & ~constrained(likelihood) & (peak > 1e4 * (np.abs(fit) + 1)))
    if not len(huge):
        return
    at_fit, at_peak = (np.abs(jacobian(likelihood, theta, huge)).max(axis=0) for theta in (fit, peak))
    for j in huge[at_peak < 1e-4 * at_fit]:
        raise RunawayError(
            f"The flat prior of the free parameter {analysis.model.names[j]!r} has no finite integral: a systematic "
            "takes its sample to 0, where any value fits. Give it bounds, take the histosys off that sample, "
            "or use --method frequentist."
        )


def _generic(likelihood: Likelihood, theta: Floats, free: Indices) -> Floats:
    """`theta` with the free parameters off 0, where one would hide another that multiplies it."""
    point = theta.copy()
    point[free] = np.where(np.abs(theta[free]) < 1e-3, 1.0, theta[free])
    return point


def unmeasured(likelihood: Likelihood, theta: Floats, bins: Flags) -> tuple[Flags, Flags, bool]:
    """The free parameters that move none of `bins`, those whose integral diverges, and whether any are alike.

    Two factors on one sample have no finite integral unless both are bounded. Factors on different samples
    that the bins cannot tell apart do have one if they are bounded below, since their sum is measured.
    """
    _, lower, upper, _ = likelihood.box
    free = np.flatnonzero(likelihood.nuisances & ~constrained(likelihood))
    idle, divergent, alike = np.zeros(len(theta), bool), np.zeros(len(theta), bool), False
    if not len(free):
        return idle, divergent, alike
    point = _generic(likelihood, theta, free)
    rates = likelihood.rates(point)[0][bins]
    slopes = jacobian(likelihood, point, free)[bins] / (np.abs(rates) + 1)[:, None]
    sizes = np.linalg.norm(slopes, axis=0)
    idle[free] = sizes == 0
    free, slopes, sizes = free[sizes > 0], slopes[:, sizes > 0] / sizes[sizes > 0], sizes[sizes > 0]
    if not len(free) or np.linalg.matrix_rank(slopes, 1e-7) == len(free):
        return idle, divergent, alike
    kept: list[int] = []
    for i, j in enumerate(free):
        shares = np.linalg.lstsq(slopes[:, kept], slopes[:, i])[0]
        if np.linalg.norm(slopes[:, kept] @ shares - slopes[:, i]) > 1e-7:
            kept.append(i)
            continue
        direction = np.zeros(len(theta))
        direction[j], direction[free[kept]] = 1 / sizes[i], -shares * (np.abs(shares) > 1e-6) / sizes[kept]
        straight = np.allclose(likelihood.rates(point + direction)[0][bins], rates, rtol=1e-4, atol=1e-4)
        ends = np.isfinite([np.where(direction > 0, upper, lower), np.where(direction > 0, lower, upper)])
        ends = ends[:, direction != 0]
        divergent[j] = not (ends.any(axis=1).all() if straight else ends.all())
        alike |= not divergent[j]
    return idle, divergent, alike
