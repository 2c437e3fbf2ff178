"""Finding the table in a grid of cells: below its title, and without its empty rows and totals.

Delimited files and sheets share this. Only the first rows of a file are looked at in Python.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.files import limits
from nearkin.files.cells import MISSING, PADDING, by_position, unnamed
from nearkin.files.errors import FileError
from nearkin.files.numerals import parse_numbers
from nearkin.files.table import Table
from nearkin.messages import option, quote, warn

HEAD_ROWS = 100
_FENCE = "```"  # around a table that was copied from Markdown
_NUMBER = re.compile(r"[-+(\u2212]?[.,]?\d[-+\d.,eE)\s]*")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)

Row = Sequence[str | None]


class Heading(NamedTuple):
    header: dict[str, str]  # for every column of the grid: our name, and the text that was saved
    skipped: int  # rows before the first row of data


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return not _is_number(cell) and cell.lower() not in MISSING


def _numeric_columns(rows: list[dict[int, str]]) -> set[int]:
    balance: dict[int, int] = {}
    for row in rows[:10]:
        for column, cell in row.items():
            balance[column] = balance.get(column, 0) + _is_number(cell) - _is_word(cell)
    return {column for column, lead in balance.items() if lead > 0}


def _header_row(rows: list[dict[int, str]]) -> int:
    """The first row that spans the table, unless a fuller row of words follows it."""
    widest = max(map(len, rows))
    fullest = next(number for number, row in enumerate(rows) if len(row) == widest)
    first = next(
        number
        for number, row in enumerate(rows)
        if len(row) == widest or (2 * len(row) > widest and not row.get(0, "").startswith("# "))
    )
    if first < fullest and all(map(_is_word, rows[fullest].values())):
        numeric = _numeric_columns(rows[fullest + 1 :])
        above = rows[first + 1 : fullest]
        has_data = any(len(row) > 2 and any(map(_is_number, row.values())) for row in above)
        if numeric and not has_data:
            return fullest
    return first


def _is_units(rows: list[dict[int, str]]) -> bool:
    """Whether the first row has nothing but words such as `kg`, each above a column of numbers."""
    return (
        bool(rows and rows[0])
        and all(cell == "-" or (_is_word(cell) and cell.isprintable()) for cell in rows[0].values())
        and not any(character.isdigit() for cell in rows[0].values() for character in cell[:1])
        and rows[0].keys() <= _numeric_columns(rows[1:])
    )


def _distinct_names(header: Row) -> dict[str, str]:
    names: dict[str, str] = {}
    for number, text in enumerate(header, 1):
        name = (text or "").strip(PADDING) or f"column {number}"
        while name in names:
            name += f" ({number})"
        names[name] = text or ""
    return names


def find_layout(head: Sequence[Row], name: str, first_row: int = 1) -> Heading:
    limits.check_columns(name, max(map(len, head), default=0))
    rows = [
        {column: text for column, cell in enumerate(row) if (text := (cell or "").strip(PADDING))}
        for row in head
    ]
    if not any(rows):
        raise FileError(f"{name} has nothing in its first {HEAD_ROWS} rows: put the table there")
    header = _header_row(rows)
    inner = (cell for row in rows for cell in row.values())
    if any("\0" in cell for cell in itertools.chain(filter(None, head[header]), inner)):
        raise FileError(
            f"{name} is not text, or is UTF-16: save it as UTF-8, or give {option('encoding')}"
        )
    if title := next((cell for row in rows[:header] for cell in row.values()), None):
        warn(
            f"{name}: the column names are in row {first_row + header}, "
            f"so what is above them ({quote(title)}) was left out"
        )
    has_units = _is_units(rows[header + 1 :])
    if has_units:
        warn(f"{name}, row {first_row + header + 1}: left out as a row of units")
    return Heading(_distinct_names(head[header]), header + 1 + has_units)


def _all_blank(text: pl.DataFrame) -> pl.Series:
    is_blank = pl.all().str.strip_chars(PADDING).is_in(["", _FENCE]).fill_null(True)
    return text.select(pl.all_horizontal(is_blank)).to_series()


def without_empty_rows(table: Table) -> Table:
    grid = by_position(table.frame)
    few = grid.select(grid.columns[:3] + grid.columns[3:][-1:])
    # A few columns rule out nearly every row, which spares a pass over all the cells.
    suspects = _all_blank(few).arg_true()
    if suspects.is_empty():
        return table
    keep = np.ones(len(table), bool)
    keep[suspects.filter(_all_blank(grid[suspects]))] = False
    return table.take(np.flatnonzero(keep))


def is_filled(cells: pl.Series) -> pl.Series:
    return ~_all_blank(unnamed(cells).to_frame())


def unused_columns(table: Table) -> list[str]:
    """Columns with neither a name nor a cell, as a separator at the end of each line leaves."""
    return [
        name
        for name, text in table.header.items()
        if not text.strip(PADDING) and not is_filled(table.frame[name]).any()
    ]


def _ends_in_sum(cells: pl.Series) -> bool:
    text = unnamed(cells).str.strip_chars(PADDING)
    for mark in ".,":
        values = parse_numbers(text, mark).values.cast(pl.Float64).to_numpy()
        if values[-1] and np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-3):
            return True
    return False


def without_totals(table: Table) -> Table:
    """Drop a last row that both says it is a total and holds the sum of some column."""
    if len(table) < 3:
        return table
    last = table.frame.row(-1, named=True)
    words = [cell.strip(PADDING) for cell in last.values() if isinstance(cell, str)]
    words = [word for word in words if any(map(str.isalpha, word)) and not _is_number(word)]
    if len(words) != 1 or not _TOTAL.fullmatch(words[0]):
        return table
    if not any(_ends_in_sum(table.frame[name]) for name, cell in last.items() if cell is not None):
        return table
    table.warn(f"{table.where(len(table) - 1)}: left out as a row of totals")
    return replace(table, frame=table.frame[:-1], rows=table.rows[:-1])
