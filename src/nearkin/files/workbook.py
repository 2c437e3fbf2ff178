"""Reading the values that a sheet shows, from .xlsx, .xls and .ods files."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
import polars as pl
import python_calamine as calamine

from nearkin.files import limits, trimming
from nearkin.files.cells import EXACT_INTEGERS, flattened, whole_as_integers
from nearkin.files.errors import FileError, reading_as
from nearkin.files.layout import HEAD_ROWS, TableLayout, find_layout
from nearkin.files.names import match_name, suggest
from nearkin.files.sheets import METHOD_SHEET, Place, SavedSheet, SheetScan, scan
from nearkin.files.source import Source
from nearkin.files.table import Table
from nearkin.files.totals import without_totals
from nearkin.messages import option, quote, warn

_DAMAGE = (
    calamine.CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    ValueError,
)
_TYPES: dict[frozenset[type], Any] = {
    frozenset(kinds): dtype
    for kinds, dtype in [
        ((), pl.String),
        ((str,), pl.String),
        ((bool,), pl.Boolean),
        ((float,), pl.Float64),
        ((int,), pl.Int64),
        ((int, float), pl.Float64),
        ((date,), pl.Date),
        ((datetime,), pl.Datetime("us")),
        ((date, datetime), pl.Datetime("us")),
        ((time,), pl.Time),
        ((timedelta,), pl.Duration("us")),
    ]
}


def _cell_name(row: int, column: int) -> str:
    letters = ""
    while column >= 0:
        letters, column = chr(65 + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def _check_reach(name: str, found: SheetScan) -> None:
    if found.rows * found.columns > max(limits.SMALL_SHEET_CELLS, limits.MAX_SPREAD * found.cells):
        raise FileError(
            f"{name} has a nearly empty sheet of {found.rows:,} rows by {found.columns:,} columns, "
            f"out to {_cell_name(found.rows - 1, found.columns - 1)}: delete the cells that are "
            "far from the table"
        )


def _worksheets(book: Any) -> list[Any]:
    return [each for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]


def _choose_sheet(book: Any, source: Source, scans: dict[Any, SheetScan]) -> str:
    """The sheet that was asked for, or else the visible one with most in it."""
    name, wanted = source.name, source.options.sheet
    sheets = _worksheets(book)
    titles = [sheet.name for sheet in sheets]
    if not titles:
        raise FileError(f"{name} has no sheets: save it again")
    if wanted is not None:
        if (title := match_name(wanted, titles)) is None:
            raise FileError(f"{name} has no sheet {quote(wanted)}: {suggest(wanted, titles)}")
        return title

    def size(sheet: Any) -> tuple[bool, bool, int]:
        if sheet.name in scans:
            cells = scans[sheet.name].cells
        else:
            rows = book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python()
            cells = sum(len(row) - row.count("") for row in rows)
        is_result = is_ours and sheet is sheets[0]  # however much the second sheet has to say
        return sheet.visible == calamine.SheetVisibleEnum.Visible, is_result, cells

    if len(sheets) == 1:
        return titles[0]
    is_ours = len(titles) == 2 and titles[1] == METHOD_SHEET
    title = max(sheets, key=size).name
    if not is_ours:
        warn(f"{name}: read sheet {quote(title)}; {option('sheet')} picks another")
    return title


def _load(
    source: Source, content: bytes
) -> tuple[list[list[Any]], list[tuple[Place, Place]], SheetScan]:
    """A sheet's rows, its merged ranges, and its scan."""
    with reading_as(source.name, "a workbook", *_DAMAGE):
        scans = scan(source.path)
        for found in scans.values():
            if found.is_always_read:
                _check_reach(source.name, found)
        try:
            book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        except calamine.PasswordError as error:
            raise FileError(f"{source.name} has a password: save it without one") from error
        title = source.provenance.sheet = _choose_sheet(book, source, scans)
        number = [sheet.name for sheet in _worksheets(book)].index(title)
        _check_reach(source.name, found := scans.get(title) or scans.get(number, SheetScan()))
        sheet = book.get_sheet_by_name(title, load_merged_cells=found.merged is None)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        return rows, sheet.merged_cell_ranges if found.merged is None else found.merged, found


def _as_text(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer() and abs(value) < EXACT_INTEGERS:
        return str(int(value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, calamine.CellError):
        return value.value
    return None if value is None or value == "" else str(value)


def _series(values: Sequence[Any]) -> tuple[pl.Series, bool]:
    """A column in its stored type, or else as text, with whether it had several types."""
    kinds = frozenset(map(type, values)) - {type(None)}
    if str in kinds and "" in values:  # what a formula leaves to look blank
        return _series([None if value == "" else value for value in values])
    if kinds == {str, calamine.CellError}:  # as text, an error would pass for a category
        return pl.Series([v if isinstance(v, str) else None for v in values], dtype=pl.String), True
    if kinds not in _TYPES:
        text = pl.Series(list(map(_as_text, values)), dtype=pl.String)
        if timedelta in kinds:
            durations = pl.Series([v if isinstance(v, timedelta) else None for v in values])
            text = flattened(durations).fill_null(text)
        return text, True
    if kinds == {date, datetime}:
        values = [datetime.combine(v, time()) if type(v) is date else v for v in values]
    cells = pl.Series("", values, _TYPES[kinds], strict=False)
    return whole_as_integers(cells) if cells.dtype == pl.Float64 else cells, False


def _check_formulas(name: str, layout: TableLayout, unsaved: list[Place], left: int) -> None:
    columns = list(layout.header.items())
    for row, column in unsaved:
        if row >= layout.skipped - 1 and 0 <= column - left < len(columns):
            ours, saved = columns[column - left]
            if (saved or not layout.has_names) and ours not in layout.beside:
                raise FileError(
                    f"{name}, cell {_cell_name(row, column)}: a formula was saved without its "
                    "value: open the file in a spreadsheet to recalculate it, and save it"
                )


def read_workbook(source: Source) -> Table:
    content = source.path.read_bytes()
    rows, merged, found = _load(source, content)
    grid = [list(column) for column in zip(*rows, strict=True)]
    height = len(rows)
    del rows
    merged = [
        (a, (min(b[0], height - 1), b[1])) for a, b in merged if a[0] < height and a[1] < len(grid)
    ]
    for (top, column), (bottom, _) in merged:
        grid[column][top : bottom + 1] = [grid[column][top]] * (bottom + 1 - top)
    left = next((at for at, column in enumerate(grid) if column.count(None) < height), 0)
    head = zip(*(map(_as_text, column[:HEAD_ROWS]) for column in grid[left:]), strict=True)
    layout = find_layout(list(head), source)
    _check_formulas(source.name, layout, found.unsaved, left)

    columns = dict(zip(layout.header, grid[left:], strict=True))
    typed = {name: _series(values[layout.skipped :]) for name, values in columns.items()}
    frame = pl.DataFrame({name: cells for name, (cells, _) in typed.items()})
    table = Table(frame, np.arange(layout.skipped, height) + 1, source.name, layout.header)
    table = trimming.trimmed(table, layout, source, trimming.unused_columns(table, layout, source))
    table = without_totals(table, source)

    # Only now can a value be spread sideways, since a note is known by its being alone in its row.
    kept = set(table.rows.tolist())
    again = {name for name, (_, is_mixed) in typed.items() if is_mixed}
    for (top, first), (bottom, last) in merged:
        for name in list(columns)[max(first + 1 - left, 0) : max(last + 1 - left, 0)]:
            for row in kept.intersection(range(top + 1, bottom + 2)):
                columns[name][row - 1] = grid[first][top]
                again.add(name)
    result, mixed = table.frame.to_dict(), {}
    for name in again & result.keys():
        result[name], is_mixed = _series([columns[name][row - 1] for row in table.rows.tolist()])
        if is_mixed:
            values = (
                _as_text(v) if isinstance(v, calamine.CellError) else v for v in columns[name]
            )
            mixed[name] = list(values)
    places = {name: at for at, name in enumerate(layout.header, left)}
    names_row = layout.start if layout.has_names else None
    source.provenance.saved = SavedSheet(content, places, names_row, mixed)
    return replace(table, frame=pl.DataFrame(result))
