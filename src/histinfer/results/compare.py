"""The result of `compare`."""

from typing import Any

from histinfer.results.base import Record, Result
from histinfer.results.fit import FitResult
from histinfer.results.scan import LookElsewhereResult, ScanResult
from histinfer.results.verbs import BayesFactorResult, LimitResult, SignificanceResult


class Failure(Record, frozen=True, kw_only=True):
    """A method that could not run."""

    verb: str
    label: str
    cause: str


class Difference(Record, frozen=True, kw_only=True):
    """Two answers that differ beyond their sampling errors."""

    verb: str
    label: str
    reference: str
    shift: float | None  # of a limit as a share of the reference's, or in Z; None if infinite
    sigmas: float | None  # None if neither has a sampling error
    reasons: tuple[str, ...]  # keys of `findings`, the most likely one first


class CompareResult(Result, frozen=True, kw_only=True, tag="compare"):
    verdict: str
    limits: tuple[LimitResult, ...]
    significances: tuple[SignificanceResult, ...]
    bayes_factor: BayesFactorResult | None
    differences: tuple[Difference, ...]
    findings: dict[str, str]  # what was measured, by the name of the reason
    failures: tuple[Failure, ...]
    fit: FitResult | None
    model_digest: str  # SHA-256 of the compiled likelihood and its data
    options: dict[str, Any]  # those that shape the numbers and are not at their default
    # With a patchset: where the methods are compared, each point's limit, and the global significance.
    point: str | None = None
    scan: ScanResult | None = None
    look_elsewhere: LookElsewhereResult | None = None
