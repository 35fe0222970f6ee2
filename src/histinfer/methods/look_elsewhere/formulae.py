"""The global p0 by the formulae: which form to take, and whether any of them holds."""

import math
from collections.abc import Sequence

import numpy as np

from histinfer.errors import InputError
from histinfer.methods.analysis import Analysis
from histinfer.methods.auto import MANY, Choice, choose
from histinfer.methods.hypotest import Question
from histinfer.methods.look_elsewhere import bounds, field
from histinfer.methods.look_elsewhere.field import Field, Tail
from histinfer.methods.look_elsewhere.search import Search
from histinfer.toys.runner import Runner

GAUSSIAN_PROCESS = "gaussian-process"
PRECISION = 0.01  # of the Gaussian process, whose draws cost next to nothing
_LOOSEST = 1.2  # a bound is taken unasked while it is within this factor of the Gaussian process


def choose_method(search: Search, best: Analysis) -> Choice:
    """For `auto`. With N effective events, skewness and steps move a tail at Z by up to about 0.7 Z/√N."""
    options = best.options
    if options.method != "auto" or options.toys:
        return choose(best, Question.DISCOVERY)
    if options.form != "auto":
        return Choice("asymptotic", "a form was asked for")
    events = min(signal.events for signal in search.signals)
    if events < max(MANY, 100 * search.q_obs):
        return Choice(
            "frequentist",
            f"the sensitivity of one point rests on about {events:.3g} events, too few for the formulae",
        )
    method, why = choose(best, Question.DISCOVERY)
    return Choice(method, f"every point rests on {events:.0f} events or more; at the best one, {why}")


def global_tail(
    search: Search, values: Sequence[Sequence[float | str]], analysis: Analysis
) -> tuple[str, Tail]:
    """The form that ran, and its result. `values` place the points on their grid."""
    asked, grid, process = analysis.options.form, bounds.lattice(values), Field.of(search)
    regular = grid is not None and len(process.scores) == len(values)
    bound = bounds.FORMS.get(grid.ndim) if grid is not None and regular else None
    if asked not in ("auto", GAUSSIAN_PROCESS, bound):
        shape = "on one line" if asked == "upcrossings" else "that fill a rectangle in two values"
        raise InputError(f"--form {asked} needs usable points {shape}. Use --form {GAUSSIAN_PROCESS}.")
    if search.q_obs == 0 or not len(process.scores):  # every experiment reaches 0
        return GAUSSIAN_PROCESS if asked == "auto" else asked, Tail(0.0)
    if grid is not None and bound and asked != GAUSSIAN_PROCESS:
        log_p = bounds.log_bound(search.scores[grid], search.level)
        # With a seed of its own, so that the user's cannot change the form.
        reference = field.global_tail(process, search.level, Runner(seed=0, threads=1), 2 * PRECISION)
        excess = log_p - reference.log_p
        tight = -0.1 < excess < math.log(_LOOSEST) and reference.log_p < math.log(0.3)
        if asked == bound and not tight:
            analysis.tally.note(
                f"On this grid and at this significance the bound is {np.exp(excess):.2f} times the "
                f"value of --form {GAUSSIAN_PROCESS}."
            )
        if asked == bound or tight:
            return bound, Tail(min(log_p, 0.0))
    precision = analysis.options.precision or PRECISION
    return GAUSSIAN_PROCESS, field.global_tail(process, search.level, analysis.runner, precision)
