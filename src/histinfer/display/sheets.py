"""Every result as a `Sheet`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from histinfer.display.answers import RULES, answer, headline, label, p_value, z_value
from histinfer.display.fit_tables import fit_remarks, fit_tables
from histinfer.display.formatting import listed, number, percent
from histinfer.display.table import Band, Cell, Measured, Sheet, Table
from histinfer.results.base import Result
from histinfer.results.compare import CompareResult, Difference
from histinfer.results.coverage import CoverageResult
from histinfer.results.fit import FitResult
from histinfer.results.scan import LocalPoint, LookElsewhereResult, ScanPoint, ScanResult


def sheet(result: Result) -> Sheet:
    own = _own(result)
    blind = " (blind: Asimov data)" if result.blind else ""
    tables = [table for table in own.tables if table.rows]
    return Sheet(own.headline + blind, tables, list(dict.fromkeys([*own.remarks, *_remarks(result)])))


def made_by(result: Result) -> str:
    parts = [
        f"method {result.method}" if result.statistic or result.method == "bayes" else None,
        result.statistic and result.method != "bayes" and f"statistic {result.statistic}",
        result.rule and result.method != "bayes" and f"rule {RULES[result.rule]}",
        f"{result.toys} toys",
        f"{result.failed_fits} failed fits",
        f"seed {result.seed}",
        f"histinfer {result.version}",
    ]
    return ", ".join(part for part in parts if part)


def _remarks(result: Result) -> list[str]:
    remarks = list(result.notes)
    if result.why:
        remarks.append(f"auto chose {result.method}: {result.why}.")
    if result.control_channels is not None:
        remarks.append(f"Control channels: {listed(result.control_channels, 20) or 'none'}.")
    if result.failed_fits:
        remarks.append(f"Fits that did not converge: {result.failed_fits}.")
    return remarks


def _own(result: Result) -> Sheet:
    match result:
        case FitResult():
            return Sheet(headline(result), fit_tables(result), fit_remarks(result))
        case CompareResult():
            return _comparison(result)
        case ScanResult():
            return _scan(result)
        case LookElsewhereResult():
            return Sheet(
                headline(result), [_single(result), _local_points(result)], _unusable(result.unusable)
            )
        case CoverageResult():
            return _coverage(result)
    return Sheet(headline(result), [_single(result)])


def _single(result: Result) -> Table:
    title, numbers = answer(result)
    return Table.of(str(result.__struct_config__.tag), title, [numbers], keys=0)


def _coverage(result: CoverageResult) -> Sheet:
    columns = zip(result.poi_values, result.coverage, result.coverage_error, strict=True)
    rows: list[list[Cell]] = [[float(mu), Measured(share, error)] for mu, share, error in columns]
    title = f"Coverage of the {result.of} at a nominal {percent(result.cl)}"
    return Sheet(
        f"{title}: from {number(min(result.coverage))} to {number(max(result.coverage))}",
        [Table("coverage", title, [f"true {result.poi}", "coverage"], rows)],
    )


def _unusable(points: Sequence[ScanPoint | LocalPoint]) -> list[str]:
    remarks = [f"The point {point.name} cannot be used: {point.error}" for point in points[:5]]
    return remarks + [f"Nor can {listed(point.name for point in points[5:])}."] * (len(points) > 5)


def _by_point(
    name: str, title: str, result: ScanResult | LookElsewhereResult, records: Sequence[Mapping[str, Cell]]
) -> Table:
    """The labels of a patchset are the user's, so they may repeat our own columns."""
    table, labels = Table.of(name, title, records), result.labels
    points: Sequence[ScanPoint | LocalPoint] = result.points
    rows = [
        [point.name, *(*point.values, *[None] * len(labels))[: len(labels)], *row]
        for point, row in zip(points, table.rows, strict=True)
    ]
    return replace(table, columns=["point", *labels, *table.columns], rows=rows, keys=1 + len(labels))


def _scan(result: ScanResult) -> Sheet:
    usable = [point.result for point in result.points if point.result is not None]
    notes = [*_unusable(result.unusable), *(note for one in usable for note in one.notes)]
    if isinstance(first := usable[0], CoverageResult):
        parts = [
            (point.name, _coverage(point.result).tables[0])
            for point in result.points
            if isinstance(point.result, CoverageResult)
        ]
        rows = [[name, *row] for name, part in parts for row in part.rows]
        table = replace(parts[0][1], columns=["point", *parts[0][1].columns], rows=rows, keys=2)
    else:
        records = [
            {}
            if point.result is None
            else answer(point.result)[1]
            | {"method": point.result.method if result.method == "mixed" else None}
            for point in result.points
        ]
        table = _by_point("scan", answer(first)[0], result, records)
    return Sheet(f"{table.title}: {len(result.points)} signal points", [table], notes)


def _local_points(result: LookElsewhereResult) -> Table:
    records: list[dict[str, Cell]] = [
        {}
        if point.local_p0 is None
        else {
            "local Z": z_value(point.local_Z, point.local_p0_error or 0.0),
            "local p0": p_value(point.local_p0, point.local_p0_error or 0.0),
            "best fit": point.best_fit,
            "expected local Z": point.expected_local_Z,
            "expected global Z": point.expected_global_Z,
        }
        for point in result.points
    ]
    return replace(_by_point("points", "Local significances", result, records), brief=0)


def _side_by_side(name: str, results: Sequence[Result]) -> list[Table]:
    records = [
        {"method": label(one)}
        | {key: cell for key, cell in answer(one)[1].items() if isinstance(cell, Band | Measured | str)}
        | {"toys": one.toys, "seconds": one.seconds and Measured(one.seconds, digits=2)}
        for one in results
    ]
    return [Table.of(name, answer(results[0])[0], records)] if results else []


def _difference(found: Difference) -> dict[str, Cell]:
    shift = "infinite"
    if found.shift is not None:
        shift = f"{found.shift:+.1%}" if found.verb == "limit" else f"{found.shift:+.2f} in Z"
    return {
        "of": found.verb,
        "method": found.label,
        "against": found.reference,
        "shift": shift,
        "errors": None if found.sigmas is None else round(found.sigmas),
        "likely reason": ", ".join(found.reasons) or "none found",
    }


def _comparison(result: CompareResult) -> Sheet:
    differences = map(_difference, result.differences)
    tables = [
        *_side_by_side("limits", result.limits),
        *_side_by_side("significances", result.significances),
        *_side_by_side("bayes-factor", [result.bayes_factor] if result.bayes_factor else []),
        Table.of("differences", "Answers that differ beyond their errors", differences, keys=3, brief=8),
    ]
    remarks = [f"{name}: {finding}" for name, finding in result.findings.items()]
    remarks += [f"No {f.verb}{f.label and ' by '}{f.label}: {f.cause}" for f in result.failures]
    if result.point is not None:
        remarks.insert(0, f"The methods are compared at the point {result.point}.")
    if result.look_elsewhere:
        tables += _own(result.look_elsewhere).tables
    for part in (result.scan, result.fit):
        if part is not None:
            own = _own(part)
            tables += [replace(table, brief=0) for table in own.tables]
            remarks += own.remarks if part is result.scan else []
    return Sheet(result.verdict, tables, remarks)
