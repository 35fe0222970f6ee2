"""The plots of the verbs that answer for one signal."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from histinfer.display.answers import label, level, seen
from histinfer.display.formatting import measured, number, percent
from histinfer.display.plots.style import (
    GREEN,
    SMALL,
    Plot,
    bands,
    headroom,
    ink,
    legend,
    name_ticks,
    probability_axis,
    text,
    threshold,
)
from histinfer.results.base import Result
from histinfer.results.coverage import CoverageResult
from histinfer.results.verbs import (
    BayesFactorResult,
    ClsResult,
    Curve,
    Histograms,
    IntervalResult,
    LimitResult,
    Posterior,
    SignificanceResult,
)

# The usual words for a Bayes factor, by the ln B at which each begins (Kass and Raftery, 1995).
_EVIDENCE = {"weak": 0, "positive": 1, "strong": 3, "very strong": 5}


def plots(result: Result) -> dict[str, Plot]:
    found = {}
    if isinstance(result, ClsResult | SignificanceResult) and result.distributions:
        caption = "The distributions of q under both hypotheses."
        found["distributions"] = Plot(caption, partial(_distributions, result, result.distributions))
    if isinstance(result, LimitResult) and result.curve:
        found["curve"] = Plot("The test at each strength.", partial(_curve, result, result.curve))
    if isinstance(result, IntervalResult) and result.curve:
        found["belt"] = Plot(
            "The belt of accepted values of the statistic.", partial(_belt, result, result.curve)
        )
    if isinstance(result, BayesFactorResult):
        found["evidence"] = Plot("The Bayes factor on the usual scale.", partial(_evidence, result))
    if isinstance(result, LimitResult | IntervalResult | BayesFactorResult) and result.posterior:
        draw = partial(_posterior, result, result.posterior)
        found["posterior"] = Plot("The posterior of the strength.", draw, main=True)
    return found


def _distributions(result: ClsResult | SignificanceResult, found: Histograms, ax: Axes) -> None:
    hypotheses = (
        ("C0", "background", found.background, found.formula_background),
        ("C1", f"{text(result.poi, 20)} = {result.test_poi:g}", found.signal, found.formula_signal),
    )
    for colour, name, ensemble, formula in hypotheses:
        if ensemble:
            ax.stairs(ensemble, found.edges, fill=True, color=colour, alpha=0.4, linewidth=0, label=name)
        if formula:
            ax.stairs(
                formula, found.edges, baseline=None, color=colour, linewidth=1.5, label=f"{name}, formula"
            )
    ax.set(xlabel=f"q ({result.statistic})", ylabel="probability per bin")
    near = np.clip(np.searchsorted(found.edges, result.q_obs or 0) - 1, 0, len(found.edges) - 2)
    there = [shares[near] for _, _, *both in hypotheses for shares in both if shares and shares[near] > 0]
    probability_axis(ax, max(min(1e-4, 0.1 * min(there, default=1)), 1e-12), 0.27)
    if result.q_obs is not None:
        ax.axvline(result.q_obs, ymax=0.73, color=ink(), label=seen(result))
    legend(ax, label(result), loc="upper center", ncols=2)


def _curve(result: LimitResult, curve: Curve, ax: Axes) -> None:
    if curve.expected:
        bands(ax, curve.poi_values, curve.expected)
    errors = curve.observed_error if any(curve.observed_error) else None
    ax.errorbar(curve.poi_values, curve.observed, errors, fmt=".-", color=ink(), label=seen(result))
    threshold(ax, 1 - result.cl, text(f"{level(result)}: {number(result.limit_obs, 3)}"))
    name = r"$\mathrm{CL_s}$" if result.rule == "cls" else r"$\mathrm{CL_{s+b}}$"
    ax.set(xlabel=text(result.poi), ylabel=name)
    probability_axis(ax, (1 - result.cl) / 50, 0.27)
    legend(ax, label(result), loc="upper center", ncols=2)


def _belt(result: IntervalResult, curve: Curve, ax: Axes) -> None:
    observed, critical = np.array(curve.q_obs, float), np.array(curve.q_critical, float)
    ax.fill_between(curve.poi_values, critical, color=GREEN, alpha=0.6, linewidth=0, label="accepted values")
    top = 1.8 * np.max(critical, where=np.isfinite(critical), initial=0.5)
    ax.plot(curve.poi_values, np.where(observed < top, observed, np.nan), color=ink(), label=seen(result))
    edges = f"{level(result)}: [{number(result.lower, 3)}, {number(result.upper, 3)}]"
    ax.vlines([result.lower, result.upper], 0, top, color="tab:red", linewidth=1, label=text(edges, 60))
    ax.set(xlabel=text(result.poi), ylabel=r"$\tilde{t}_\mu$", ylim=(0, top))
    headroom(ax, 0.27)
    legend(ax, label(result), loc="upper center", ncols=2)


def _posterior(result: LimitResult | IntervalResult | BayesFactorResult, found: Posterior, ax: Axes) -> None:
    mu, density = np.array(found.poi_values), np.array(found.density)
    ax.plot(mu, density, color="C0", label="Asimov posterior" if result.blind else "posterior")
    ax.plot(mu, found.saddle_point, color="C1", linestyle="--", label="saddle-point form")
    if not isinstance(result, BayesFactorResult):
        low, high = (0, result.limit_obs) if isinstance(result, LimitResult) else (result.lower, result.upper)
        inside = np.concatenate([[low], mu[(low < mu) & (mu < high)], [high]])
        name = text(f"{level(result)}: [{number(low, 3)}, {number(high, 3)}]", 60)
        ax.fill_between(
            inside, np.interp(inside, mu, density), color="C0", alpha=0.3, linewidth=0, label=name
        )
        ax.set_xlim(max(0, low - (high - low)), min(mu[-1], high + (high - low)))
    ax.set(xlabel=text(result.poi), ylabel="density")
    ax.set_ylim(bottom=0)
    headroom(ax, 0.25)
    legend(ax, f"prior {found.prior}", loc="upper right")


def _evidence(result: BayesFactorResult, ax: Axes) -> None:
    reach = max(8, 1.2 * abs(result.ln_B10)) if math.isfinite(result.ln_B10) else 8
    for side, colour in ((1, "C1"), (-1, "C0")):
        for start in _EVIDENCE.values():
            ax.axhspan(side * start, side * reach, color=colour, alpha=0.12, linewidth=0)
    value = rf"$\ln B_{{10}}$ = {text(measured(result.ln_B10, result.ln_B10_error))}"
    ax.errorbar(0, result.ln_B10, result.ln_B10_error, fmt="o", color=ink())
    ax.annotate(value, (0, result.ln_B10), (1, 0), textcoords="offset fontsize", va="center", fontsize=SMALL)
    for y, winner, va in ((0.97, "signal", "top"), (0.03, "background", "bottom")):
        ax.text(0.97, y, f"favours {winner}", transform=ax.transAxes, ha="right", va=va, fontsize=SMALL)
    if reach < 12:
        for (word, start), stop in zip(_EVIDENCE.items(), (1, 3, 5, reach), strict=True):
            for side in (1, -1):
                ax.text(-0.95, side * (start + stop) / 2, word, va="center", fontsize="x-small")
    signal = "over its prior" if result.test_poi is None else f"= {result.test_poi:g}"
    name_ticks(ax.xaxis, [0], [f"{result.poi} {signal}"])
    ax.set(xlim=(-1, 1.4), ylim=(-reach, reach), ylabel=r"$\ln B_{10}$")


def coverage_plots(result: CoverageResult) -> dict[str, Plot]:
    def draw(ax: Axes) -> None:
        errors = result.coverage_error if any(result.coverage_error) else None
        ax.errorbar(result.poi_values, result.coverage, errors, fmt="o-", color="C0", label="coverage")
        threshold(ax, result.cl, text(f"nominal {percent(result.cl)}"))
        ax.set(xlabel=f"true {text(result.poi)}", ylabel="coverage")
        headroom(ax, 0.2)
        legend(ax, label(result), loc="upper center", ncols=2)

    return {"coverage": Plot("How often the answer holds the true strength.", draw)}
