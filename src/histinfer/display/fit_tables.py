"""The tables of a fit."""

from collections.abc import Iterator
from dataclasses import replace

from histinfer.display.answers import seen
from histinfer.display.formatting import listed
from histinfer.display.table import Cell, Measured, Table
from histinfer.results.fit import FitResult, Prediction, Yield

_BRIEF = 15


def by_interest(result: FitResult) -> list[str]:
    """The constrained parameters: first those that the data pull or constrain most."""

    def interest(name: str) -> float:
        return abs(result.pulls[name]) + abs(1 - (result.constraints[name] or 0))

    return sorted(result.pulls, key=interest, reverse=True)


def _parameters(result: FitResult) -> Table:
    """The strength, the free parameters, the constrained ones, and last the fixed ones."""
    found = {}
    for owner, values in result.mle_parameters.items():
        indexed = len(values) > 1 or (f"{owner}[0]" in result.pulls or f"{owner}[0]" in result.at_bound)
        for i, (value, error) in enumerate(zip(values, result.uncertainties[owner], strict=True)):
            found[f"{owner}[{i}]" if indexed else owner] = Measured(value, error)
    rank = {name: i for i, name in enumerate(by_interest(result))}
    order = sorted(found, key=lambda name: (name != result.poi, found[name].error == 0, rank.get(name, -1)))
    records: list[dict[str, Cell]] = [
        {
            "parameter": name,
            "value": found[name],
            "pull": Measured(result.pulls[name], result.constraints[name]) if name in rank else None,
            "state": "at a bound" if name in result.at_bound else "fixed" if found[name].error == 0 else None,
        }
        for name in order
    ]
    return Table.of("parameters", f"Parameters at −2 ln L = {result.twice_nll:.4f}", records, brief=_BRIEF)


def _events(prediction: Prediction | None, sample: str | None, index: int | None) -> Cell:
    """In one bin, or with `index` None in the whole channel. `sample` None is the total."""
    if prediction is None:
        return None
    part: Yield = prediction.total if sample is None else prediction.samples[sample]
    value = part.sum if index is None else part.bins[index]
    if part.errors is None:
        return value
    return Measured(value, part.sum_error if index is None else part.errors[index])


def _yields(result: FitResult, by_bin: bool) -> Iterator[dict[str, Cell]]:
    for name, channel in result.yields.items():
        for index in range(len(channel.observed)) if by_bin else [None]:
            count = sum(channel.observed) if index is None else channel.observed[index]
            for sample in [*channel.after.samples, None]:
                yield {
                    "channel": name,
                    "bin": index,
                    "sample": "(total)" if sample is None else sample,
                    "before the fit": _events(channel.before, sample, index),
                    "after the fit": _events(channel.after, sample, index),
                    seen(result): None if sample is not None else int(count) if count % 1 == 0 else count,
                }


def fit_tables(result: FitResult) -> list[Table]:
    yields = Table.of("yields", "Yields by channel and sample", _yields(result, False), keys=2)
    tables = [_parameters(result), replace(yields, brief=_BRIEF if len(yields.rows) <= _BRIEF else 0)]
    if any(len(channel.observed) > 1 for channel in result.yields.values()):
        tables.append(Table.of("bins", "Yields by bin", _yields(result, True), keys=3, brief=0))
    if (found := result.correlation) and found.names:
        rows: list[list[Cell]] = [[name, *row] for name, row in zip(found.names, found.matrix, strict=True)]
        tables.append(Table("correlation", "Correlations", ["parameter", *found.names], rows, brief=0))
    if scan := result.scan:
        points = list(zip(scan.poi_values, scan.delta_twice_nll, strict=True))
        tables.append(
            Table(
                "likelihood", "Likelihood scan", [result.poi, "twice NLL above its minimum"], points, brief=0
            )
        )
    return tables


def fit_remarks(result: FitResult) -> list[str]:
    remarks = []
    if result.at_bound:
        remarks.append(
            f"At a bound: {listed(result.at_bound)}. Such an uncertainty is one-sided, and the others hold a "
            "parameter constant if the fit presses it against its bound."
        )
    if loose := [name for name, errors in result.uncertainties.items() if None in errors]:
        remarks.append(f"The data do not determine {listed(loose)}.")
    if result.correlation is None:
        remarks.append("--details adds the uncertainties of the yields, the correlations and the scan.")
    return remarks
