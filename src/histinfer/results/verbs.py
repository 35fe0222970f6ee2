"""The results of the verbs that answer for one signal."""

import math
from typing import Annotated

from msgspec import Meta

from histinfer.results.base import Record, Result

Band = tuple[float, ...]  # five rising numbers: −2σ, −1σ, the median, +1σ, +2σ
OpenBand = tuple[Annotated[float, Meta(extra={"null": math.inf})], ...]


class Histograms(Record, frozen=True, kw_only=True):
    """The probability of each bin of q: in the ensemble if there was one, and by the formulae."""

    edges: tuple[float, ...]
    signal: tuple[float, ...] | None = None
    background: tuple[float, ...] | None = None
    formula_signal: tuple[float, ...] | None = None
    formula_background: tuple[float, ...] | None = None


class Curve(Record, frozen=True, kw_only=True):
    """The strengths that a search tested, with CLs, CLs+b or the p-value of t̃ at each."""

    poi_values: tuple[float, ...]
    observed: tuple[float, ...]
    observed_error: tuple[float, ...]
    expected: tuple[Band, ...] | None = None  # for each strength
    q_obs: tuple[float | None, ...] | None = None  # intervals: t̃, and the value up to which μ is accepted
    q_critical: tuple[float, ...] | None = None


class Posterior(Record, frozen=True, kw_only=True):
    """The density of the strength on a grid, and its saddle-point form (Gross and Vitells, eq. 1.23)."""

    poi_values: tuple[float, ...]
    density: tuple[float, ...]
    saddle_point: tuple[float, ...]
    prior: str


class ClsResult(Result, frozen=True, kw_only=True, tag="cls"):
    CLs_obs: float
    CLs_error: float
    CLs_exp: Band | None = None
    CLsb: float
    CLb: float
    q_obs: float | None  # None if infinite
    test_poi: float
    cl: float
    excluded: bool  # by the rule, at that level
    asymptotic_CLs_obs: float | None = None  # where `auto` left the formulae
    asymptotic_CLs_exp: Band | None = None
    distributions: Histograms | None = None


class SignificanceResult(Result, frozen=True, kw_only=True, tag="significance"):
    p0: float
    p0_error: float
    Z: float | None  # None if p0 is 1
    Z_exp: tuple[float | None, ...] | None = None
    Z_exp_open: int = 0  # how many of the upper edges are +∞; any other None is −∞
    q_obs: float
    test_poi: float
    asymptotic_Z: float | None = None
    distributions: Histograms | None = None


class LimitResult(Result, frozen=True, kw_only=True, tag="limit"):
    limit_obs: float
    limit_error: float
    limit_exp: OpenBand | None = None
    limit_exp_error: Band | None = None
    cl: float
    asymptotic_limit_obs: float | None = None
    limit_asimov: float | None = None  # Bayes: the limit on the Asimov data of background alone
    curve: Curve | None = None
    posterior: Posterior | None = None


class IntervalResult(Result, frozen=True, kw_only=True, tag="interval"):
    lower: float
    upper: float
    lower_error: float
    upper_error: float
    best_fit: float
    cl: float
    curve: Curve | None = None
    posterior: Posterior | None = None


class BayesFactorResult(Result, frozen=True, kw_only=True, tag="bayes-factor"):
    ln_B10: float
    ln_B10_error: float
    ln_B10_saddle_point: float | None = None
    test_poi: float | None = None  # None if the strength was integrated over a prior
    posterior: Posterior | None = None
