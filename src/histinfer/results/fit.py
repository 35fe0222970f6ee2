"""The result of a fit, and what lies behind it."""

from histinfer.results.base import Record, Result


class Yield(Record, frozen=True, kw_only=True):
    """Expected events in each bin of a channel, and in all. An undetermined error is None."""

    bins: tuple[float, ...]
    sum: float
    errors: tuple[float | None, ...] | None = None  # only with `details`
    sum_error: float | None = None


class Prediction(Record, frozen=True, kw_only=True):
    total: Yield
    samples: dict[str, Yield]


class ChannelYields(Record, frozen=True, kw_only=True):
    observed: tuple[float, ...]  # the Asimov data of a blind result
    after: Prediction
    before: Prediction | None = None  # at the initial values; only with `details`


class Correlation(Record, frozen=True, kw_only=True):
    names: tuple[str, ...]
    matrix: tuple[tuple[float, ...], ...]


class LikelihoodScan(Record, frozen=True, kw_only=True):
    """−2 ln L above its minimum, with all other parameters profiled."""

    poi_values: tuple[float, ...]
    delta_twice_nll: tuple[float, ...]


class FitResult(Result, frozen=True, kw_only=True, tag="fit"):
    mle_parameters: dict[str, tuple[float, ...]]
    uncertainties: dict[str, tuple[float | None, ...]]  # 0 if fixed; None if the data do not constrain it
    twice_nll: float
    at_bound: tuple[str, ...] = ()
    # For each free parameter with a constraint term of centre θ₀ and width σ₀: (θ̂ − θ₀)/σ₀, and σ̂/σ₀.
    pulls: dict[str, float]
    constraints: dict[str, float | None]
    yields: dict[str, ChannelYields]
    correlation: Correlation | None = None  # only with `details`
    scan: LikelihoodScan | None = None
