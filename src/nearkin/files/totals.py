"""Rows that sum up others. One is left out only if it holds the statistic that it names."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from nearkin.files.cells import as_text, by_position
from nearkin.files.numerals import parse_numbers
from nearkin.files.shapes import filled, shape
from nearkin.files.source import Source
from nearkin.files.table import Table

_TOTAL = r"(?i)^(.+ total|(sub-?)?totals?|sum|(zwischen)?summe|gesamt|totale|totaal):?$"
_STATISTICS: dict[str, Callable[..., Any]] = {
    _TOTAL: np.nansum,
    r"(?i)^(mean|average|avg|mittelwert|moyenne):?$": np.nanmean,
    r"(?i)^median:?$": np.nanmedian,
}
_MAYBE_THOUSANDS = r"^-?[1-9]\d?\d?\.\d{3}$"
_MOST_CHECKED = 10_000  # rows, among which subtotals and totals without a word are looked for


def _named(row: tuple[object, ...]) -> Callable[..., Any] | None:
    """The statistic that a row says it holds, if it has no other word."""
    words = [cell for cell in filled(row).values() if shape(cell) == "word" and cell[0].isalpha()]
    found = (each for name, each in _STATISTICS.items() if re.match(name, "\n".join(words)))
    return next(found, None)


def without_totals(table: Table, source: Source) -> Table:
    grid, count = by_position(table.frame), len(table)
    suspects = set(range(max(count - len(_STATISTICS), 2), count))
    if count <= _MOST_CHECKED:
        for cells in grid[:, :3].select(pl.col(pl.String)):
            suspects.update(cells.str.contains(_TOTAL).arg_true())
    named = {row: statistic for row in sorted(suspects) if (statistic := _named(grid.row(row)))}
    is_data = np.ones(count, bool)

    @cache
    def numbers(column: int, mark: str) -> Any:
        text = as_text(grid.to_series(column))
        values = text.cast(pl.Float64, strict=False)
        if values.count() < text.count() or text.str.contains(_MAYBE_THOUSANDS).any():
            values = parse_numbers(text, mark).values.cast(pl.Float64)
        return values.to_numpy()

    def holds(row: int, column: int, statistic: Callable[..., Any], first: int = 0) -> bool:
        for values in (numbers(column, mark) for mark in ".,"):
            above = values[first:row][is_data[first:row]]
            is_due = values[row] and np.count_nonzero(np.nan_to_num(above)) > (first == 0)
            if is_due and np.isclose(values[row], statistic(above), rtol=2e-3):
                return True
        return False

    section = 0
    for row, statistic in named.items():
        columns = filled(grid.row(row))
        if any(holds(row, at, statistic, first) for at in columns for first in {0, section}):
            is_data[row], section = False, row + 1
    if 4 < count <= _MOST_CHECKED and 1 < len(last := filled(grid.row(-1))) < grid.width:
        # From the right, since ids on the left are slow to rule out as numbers.
        is_data[-1] &= not all(holds(count - 1, at, np.nansum) for at in reversed(last))
    if not is_data.all():
        place = table.where(int(is_data.argmin()))
        source.leave_out("its totals", f"{place}: left out as totals, as is any other such row")
    return table.without(np.flatnonzero(~is_data))
