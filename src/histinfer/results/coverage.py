"""The result of `coverage`."""

from histinfer.results.base import Result


class CoverageResult(Result, frozen=True, kw_only=True, tag="coverage"):
    poi_values: tuple[float, ...]
    coverage: tuple[float, ...]
    coverage_error: tuple[float, ...]
    cl: float
    of: str  # "limit" or "interval"
