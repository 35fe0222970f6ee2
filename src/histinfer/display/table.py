"""The one description of a result that the terminal, HTML, CSV, LaTeX and HEPData all render."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

EDGES = ("−2σ", "−1σ", "median", "+1σ", "+2σ")


@dataclass(frozen=True)
class Measured:
    """A number with one standard deviation: 0 if it is exact, and None if there is none to give."""

    value: float
    error: float | None = 0.0
    digits: int = 4  # that are shown if there is no error to round to


@dataclass(frozen=True)
class Band:
    edges: Sequence[Measured]  # five


Cell: TypeAlias = str | int | float | Measured | Band | None


@dataclass(frozen=True)
class Table:
    name: str  # ours, never a user's: it becomes part of a file's name
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    keys: int = 1  # the leading columns that name a row
    brief: int = 40  # the rows that a terminal or a notebook shows

    @classmethod
    def of(
        cls, name: str, title: str, records: Iterable[Mapping[str, Cell]], keys: int = 1, brief: int = 40
    ) -> Self:
        """From one mapping for each row. A column that is None throughout is left out."""
        records = list(records)
        every = dict.fromkeys(key for record in records for key in record)
        columns = [key for key in every if any(record.get(key) is not None for record in records)]
        return cls(name, title, columns, [[r.get(key) for key in columns] for r in records], keys, brief)

    def named_columns(self) -> list[tuple[str, list[Cell]]]:
        return [(name, [row[i] for row in self.rows]) for i, name in enumerate(self.columns)]

    def unbanded(self, edges: Sequence[str] = EDGES, short: bool = False) -> Self:
        """With five columns for each band. `short` leaves out their errors, and names the band only once."""
        columns: list[tuple[str, Sequence[Cell]]] = []
        for name, cells in self.named_columns():
            if not any(isinstance(cell, Band) for cell in cells):
                columns.append((name, cells))
                continue
            for k, edge in enumerate(edges):
                found = [cell.edges[k] if isinstance(cell, Band) else None for cell in cells]
                values = [one and Measured(one.value, digits=3) for one in found] if short else found
                columns.append((edge if short and k else f"{name} {edge}", values))
        rows = list(zip(*(cells for _, cells in columns), strict=True))
        return replace(self, columns=[name for name, _ in columns], rows=rows)


@dataclass(frozen=True)
class Sheet:
    headline: str  # the answer in one line
    tables: Sequence[Table]
    remarks: Sequence[str] = field(default=())
