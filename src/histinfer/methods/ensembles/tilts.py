"""Where to send importance-sampled toys.

Near its observed value, q is a function of T = d · data, where d = ∂/∂data of the log-likelihood ratio of
the two hypotheses. A tilt along d that puts the mean of T on a threshold is the cheapest way to reach it.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from histinfer.engine.arrays import Flags, Floats
from histinfer.engine.likelihood import Likelihood
from histinfer.methods.analysis import Analysis
from histinfer.methods.distribution import significance_of
from histinfer.methods.ensembles.experiments import Experiments, Frequentist
from histinfer.methods.fitter import ToyFitter
from histinfer.methods.hypotest import Question
from histinfer.methods.statistics.base import Statistic

_NEAR = 1.0  # in σ: a tilt this close to another adds nothing
_BAND = (-2, 0, 2)  # the edges that get a tilt
_WEAK = 1.6  # in σ: up to this distance between the hypotheses, the lowest edge of a limit's band is near
_PILOT = 32  # toys


def tilts_for(
    analysis: Analysis,
    statistic: Statistic,
    question: Question,
    mu: float,
    sources: list[Experiments],
    i: int,
) -> list[Floats]:
    """For `sources[i]`: towards the observed value, and towards the band if there are two hypotheses."""
    likelihood, source, data = analysis.likelihood, sources[i], analysis.model.data
    discovery = question is Question.DISCOVERY
    tested = len(sources) == 1 or i == discovery
    if discovery and not tested:
        return []
    if (
        question is Question.EXCLUSION
        and likelihood.levers
        and statistic.profiles
        and isinstance(source, Frequentist)
    ):
        return _piloted(analysis, statistic, mu, source, tested, len(sources) > 1)
    signal, background = statistic.contrast(analysis, mu)
    d = direction(likelihood, *((signal, background) if discovery else (background, signal)), source.drawn)
    band = []
    if len(sources) > 1 and d.any():
        (mean, _), (other, width) = (_spread(likelihood, sources[k], d) for k in (discovery, not discovery))
        band = [other + sigmas * width for sigmas in _BAND]
        band = band if tested else band[-1:] * (other - mean < _WEAK * width)
    if not statistic.compares_with_best(question):
        return tilts_towards(likelihood, source, d, [float(d @ data), *band])
    best = statistic.contrast(analysis, analysis.profile.mu_hat)[0]
    to_best = direction(likelihood, best, background if discovery else signal, source.drawn)
    found = tilts_towards(likelihood, source, to_best, [float(to_best @ data)])
    mirrored = [-tilt for tilt in found] if question is Question.INTERVAL else []
    return found + mirrored + tilts_towards(likelihood, source, d, band)


def _piloted(
    analysis: Analysis, statistic: Statistic, mu: float, source: Frequentist, tested: bool, band: bool
) -> list[Floats]:
    """With levers, toys are fitted in other valleys than the data are. So d is the mean over a few toys,
    always the same, and the formulae say how far to go.
    """
    likelihood = analysis.likelihood
    signal, background = statistic.formulae(analysis, Question.EXCLUSION, mu)
    edges = [background.quantile(NormalDist().cdf(-sigmas)) for sigmas in _BAND] if band else []
    if not tested:
        edges = edges[-1:] * (significance_of(signal.log_tail(edges[1]).value) < _WEAK)
    own, observed = signal if tested else background, statistic.observed(analysis, Question.EXCLUSION, mu)
    # Tails are heavier than the formulae say, since a toy may lack the valley that the others have.
    reach, *edges = (0.85 * significance_of(own.log_tail(x).value) for x in (observed, *edges))
    distances = [z for z in (reach, *(min(z, max(3, reach)) for z in edges)) if _NEAR < z < np.inf]
    if not distances:
        return []
    fits = ToyFitter(
        likelihood, source.draw(likelihood, np.random.default_rng(0), _PILOT, np.zeros((1, 0)))[0]
    )
    best = fits.best(mu, np.arange(_PILOT)).theta
    below = best[:, likelihood.poi] < mu
    if not below.any():
        return []
    d = direction(likelihood, best[below], fits.at(mu).theta[below], source.drawn)
    mean, width = _spread(likelihood, source, d)
    return tilts_towards(likelihood, source, d, [mean + z * width for z in distances])


def direction(likelihood: Likelihood, towards: Floats, away: Floats, drawn: Flags) -> Floats:
    """d for the ratio L(towards)/L(away), or its mean over rows of both.

    A bin that is empty under one of them gets a large, finite value.
    """
    high, low = likelihood.expected(towards), likelihood.expected(away)
    floor = 1e-4 * np.maximum(np.abs(high), np.abs(low)) + 1e-300
    d = np.log(np.maximum(high, floor) / np.maximum(low, floor))
    normal = likelihood.normals["datum"]
    d[:, normal] = (high - low)[:, normal] * likelihood.normals["weight"]
    return np.where(drawn, d.mean(axis=0), 0)


def _spread(likelihood: Likelihood, source: Experiments, d: Floats) -> tuple[float, float]:
    """The mean and the width of T."""
    means, widths = source.moments(likelihood, d, np.zeros(1))
    return float(means[0]), float(widths[0])


def tilts_towards(
    likelihood: Likelihood, source: Experiments, d: Floats, thresholds: Sequence[float]
) -> list[Floats]:
    """Tilts that reach those thresholds of T that lie well above its mean."""
    if not d.any():
        return []
    mean, width = _spread(likelihood, source, d)
    if width == 0:
        return []

    def reach(strengths: Floats) -> Floats:
        """The margin of 0.3σ makes a threshold at the edge of what is possible, such as no events, reachable."""
        means, widths = source.moments(likelihood, d, strengths)
        return np.maximum.accumulate(np.nan_to_num(means + 0.3 * widths, nan=-np.inf))

    coarse = np.concatenate([[0], np.geomspace(0.1, 1e5, 21) / width])
    reached, tilts, last = reach(coarse), [], 0.0
    for threshold in sorted(thresholds):
        if not reached[0] < threshold <= reached[-1]:
            continue
        grid, values = coarse, reached
        while (
            grid[(above := np.clip(np.searchsorted(values, threshold), 1, len(grid) - 1))] - grid[above - 1]
        ) * width > 0.5:
            grid = np.linspace(grid[above - 1], grid[above], 9)
            values = reach(grid)
        strength = float(np.interp(threshold, values, grid))
        distance = np.sqrt(strength * max(threshold - mean, 0))
        if distance > last + _NEAR:
            # T only resembles q, so far out some of the tail lies well short of the threshold.
            tilts += [share * strength * d for share in ((0.8, 1) if distance > max(4, last + 3) else (1,))]
            last = distance
    return tilts
