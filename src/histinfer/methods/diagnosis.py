"""Measurements of why methods disagree. Each gives a sentence, or None where it finds nothing."""

import math

import numpy as np

from histinfer.engine import search
from histinfer.methods.analysis import Analysis
from histinfer.methods.auto import effective_events
from histinfer.methods.calculator import MANY_TESTS, Calculator, calculator_for
from histinfer.methods.hypotest import Question

_FEW = 50  # effective events; discreteness and skew still move a limit by a percent or more below this
_TAILS = (0.3, 0.15, 0.05, 0.02)


def few_events(analysis: Analysis, mu: float) -> str | None:
    events = effective_events(analysis, mu)
    if events >= _FEW:
        return None
    return (
        f"the sensitivity rests on about {events:.2g} events. Counts this small are discrete and skewed, "
        "and the formulae assume that they are not."
    )


def off_formula(analysis: Analysis, question: Question, mu: float) -> str | None:
    """The tail of q, under the hypothesis that is tested, that strays most from its formula."""
    band = question is Question.EXCLUSION or not analysis.options.no_band  # as the verbs, whose toys it takes
    ensemble = calculator_for(analysis, question, "frequentist", band=band, budget=MANY_TESTS).test(mu)
    formula = Calculator(analysis, question).test(mu)
    side = "background" if question is Question.DISCOVERY else "signal"
    tails = {p: getattr(ensemble, side).log_tail(getattr(formula, side).quantile(p)) for p in _TAILS}
    excess = {p: abs(tail.value - math.log(p)) - 3 * tail.error for p, tail in tails.items()}
    worst = max(excess, key=lambda p: excess[p])
    if excess[worst] < 0.03:
        return None
    where = "background alone" if question is Question.DISCOVERY else f"{analysis.model.poi} = {mu:.3g}"
    return (
        f"under {where}, {math.exp(tails[worst].value):.1%} of frequentist experiments lie in the tail in "
        f"which the formula puts {worst:.0%}."
    )


def at_bound(analysis: Analysis, mu: float) -> str | None:
    """Nuisance parameters only: the formulae allow for the floor of the strength."""
    likelihood, profile = analysis.likelihood, analysis.profile
    points = np.vstack([profile.free.theta, profile.theta(0), profile.theta(mu)])
    distance = np.minimum(points - likelihood.box.lower, likelihood.box.upper - points).min(axis=0)
    names = [analysis.model.names[j] for j in np.flatnonzero(likelihood.nuisances & (distance < 1e-7))]
    if not names:
        return None
    more = f" (and {len(names) - 1} more)" if names[1:] else ""
    return f"a fit puts {names[0]}{more} at its bound, where the formulae do not hold."


def two_minima(analysis: Analysis) -> str | None:
    likelihood, starts = analysis.likelihood, analysis.profile.minima
    data = np.tile(analysis.model.data, (len(starts), 1))
    for fitted, first in ((likelihood, starts), (likelihood.conditional(), likelihood.at(starts, 0))):
        fits = search.nearest(fitted, data, first, 1e-9)
        fits = fits[np.argsort(fits.nll)]
        shifts = np.zeros_like(fits.theta)
        shifts[:, likelihood.pulls] = np.abs(fits.theta - fits.theta[0])[:, likelihood.pulls]
        for i in np.flatnonzero((shifts.max(axis=1) > 0.3) & ~fits.failed):
            j = int(shifts[i].argmax())
            return (
                f"a second minimum lies {2 * (fits.nll[i] - fits.nll[0]):.2g} higher in −2 ln L, with "
                f"{analysis.model.names[j]} at {fits.theta[i, j]:.2f} instead of {fits.theta[0, j]:.2f}. "
                "Profiling takes the lower one, and integrating takes both."
            )
    return None


def systematics(analysis: Analysis, mu: float) -> str | None:
    """How much the nuisance parameters widen σ(μ̂), on the Asimov data of background alone."""
    likelihood, asimov = analysis.likelihood, analysis.asimov(0)
    frozen = likelihood.nll(likelihood.at(analysis.profile.theta(0), mu), asimov.data)[0]
    widening = math.sqrt(frozen / max(asimov.at(mu).nll[0], 1e-300)) - 1
    if not 0.005 < widening < math.inf:
        return None
    return (
        f"nuisance parameters widen the uncertainty of {analysis.model.poi} by {widening:.1%}. "
        "lhc and tev fit them, lep holds them and Bayes integrates over them; frequentist toys are drawn at "
        "their fit, and hybrid ones from their prior."
    )
