"""A workbook to hand to a colleague: a filter, the filled cells marked, and how it was made.

Only values are written, in the styles that they had. Nothing is ever a formula or a link.
"""

import math
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from typing import IO, Any

import numpy as np
import polars as pl
import xlsxwriter

from nearkin.files.batch import About, OutputBatch, Write
from nearkin.files.cells import EXACT_INTEGERS, flattened, unnamed
from nearkin.files.errors import FileError, reason
from nearkin.files.sheet_styles import Look, Styles, read_styles
from nearkin.files.sheets import MAKER, METHOD_SHEET
from nearkin.files.table import Table, saved_by
from nearkin.messages import quote

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_DIGITS = 15  # a spreadsheet shows no more
_PLAIN_NUMBER = re.compile(r"0|-?(?:[1-9][0-9]*|0(?=\.))(?:\.[0-9]*[1-9])?")
_FIRST_DAY = date(1900, 3, 1)  # spreadsheets disagree about the days before
_DIGIT_PIXELS = 7
_FILLED_COLOUR = "#FFF2CC"
_NUMBER_FORMATS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


class _AllDigits(float):
    """XlsxWriter would keep 16 digits, one fewer than a float can need."""

    def __format__(self, _: str) -> str:
        return repr(float(self)).removesuffix(".0")


class _Sheet:
    def __init__(self, book: Any, title: str, name: str) -> None:
        self.sheet = book.add_worksheet(title)
        self.style = cache(lambda **look: book.add_format(look) if look else None)
        self.name = name

    def put(self, row: int, column: int, value: Any, **look: Any) -> None:
        """A value in its own type, or as text where a sheet's type for it would change it."""
        sheet, kind = self.sheet, type(value)
        if kind is bool:
            sheet.write_boolean(row, column, value, self.style(**look))
        elif value is None or (kind is float and math.isnan(value)):
            sheet.write_blank(row, column, None, self.style(**look))
        elif (kind is float and math.isfinite(value)) or (
            kind in (int, Decimal) and len(Decimal(value).as_tuple().digits) <= _DIGITS
        ):
            sheet.write_number(row, column, _AllDigits(value), self.style(**look))
        elif kind in _NUMBER_FORMATS and _fits_a_sheet(value):
            style = self.style(**{"num_format": _NUMBER_FORMATS[kind]} | look)
            sheet.write_number(row, column, _AllDigits(_days(value)), style)
        else:
            self._put_text(row, column, str(value), self.style(**look))

    def _put_text(self, row: int, column: int, text: str, style: Any) -> None:
        if len(text) > _CELL_CHARACTERS:
            raise FileError(
                f"{self.name} cannot hold {quote(text)}, which has over {_CELL_CHARACTERS:,} "
                "characters: write .csv or .parquet"
            )
        if text.startswith("<r>") and text.endswith("</r>"):  # or it is copied in as XML
            self.sheet.write_rich_string(row, column, "<", "r", text[2:], *filter(None, [style]))
        else:
            self.sheet.write_string(row, column, text, style)


def _fits_a_sheet(value: date | time | timedelta) -> bool:
    """A sheet has no time zones, no early days, and nothing finer than a millisecond."""
    if getattr(value, "microsecond", getattr(value, "microseconds", 0)) % 1000:
        return False
    if isinstance(value, date) and value.toordinal() < _FIRST_DAY.toordinal():
        return False
    return getattr(value, "tzinfo", None) is None


def _days(value: date | time | timedelta) -> float:
    origin = datetime(1899, 12, 30)
    if isinstance(value, time):
        value = datetime.combine(origin, value)
    elif type(value) is date:
        value = datetime.combine(value, time())
    return (value - origin if isinstance(value, date) else value) / timedelta(1)


def _as_number(text: str | None) -> Any:
    """Only where the number shows as the same text: 12.5, but not 007 or 1.50."""
    if text is not None and len(text) <= _DIGITS and _PLAIN_NUMBER.fullmatch(text):
        return float(text)
    return text


def _values(batch: OutputBatch, column: str, text_is_typed: bool) -> list[Any]:
    cells = unnamed(batch.frame.get_column(column))
    if cells.dtype != pl.Duration:
        cells = flattened(cells)
    if cells.dtype == pl.Float32:
        cells = cells.cast(pl.String).cast(pl.Float64)  # 0.1, not 0.10000000149
    elif cells.dtype == pl.Datetime("ns") and (cells.dt.nanosecond() % 1000).any():
        cells = cells.cast(pl.String)
    sheet = saved_by(batch.like, "workbook")
    if sheet is not None and cells.dtype.is_integer() and not (cells.abs() >= EXACT_INTEGERS).any():
        cells = cells.cast(pl.Float64)  # however long, they were numbers in a sheet
    values, saved = cells.to_list(), sheet and sheet.mixed.get(column)
    if cells.dtype == pl.String and (saved is not None or not text_is_typed):
        values = list(map(_as_number, values))
    if saved is not None and batch.like is not None:
        for position in np.flatnonzero(batch.untouched(column)).tolist():
            values[position] = saved[batch.like.rows[position] - 1]
    return values


def _put_names(
    sheet: _Sheet, names: list[str], places: list[int | None], row: int | None, styles: Styles
) -> None:
    """`places` and `row` say where they were in the input. A new one looks like the one before."""
    look: Look = {"bold": True}
    for column, (name, place) in enumerate(zip(names, places, strict=True)):
        look = styles.looks.get((row, place), look)
        sheet.put(0, column, _as_number(name), **look | {"num_format": "General"})
        if width := next((width for span, width in styles.widths if place in span), None):
            sheet.sheet.set_column_pixels(column, column, round(width * _DIGIT_PIXELS))
        else:
            sheet.sheet.set_column(column, column, min(max(len(name) + 5, 12), 40))


def _describe(sheet: _Sheet, about: About, is_marked: bool) -> None:
    sheet.sheet.set_column(0, 0, 24)
    sheet.sheet.set_column(1, 1, 100)
    for row, (heading, text) in enumerate(about):
        sheet.put(row, 0, heading, bold=True, valign="top")
        sheet.put(row, 1, text, text_wrap=True, valign="top", align="left")
    if is_marked:
        sheet.put(len(about), 0, "Shaded cells", bold=True, bg_color=_FILLED_COLOUR)
        sheet.put(len(about), 1, "were blank, and have been filled in")


@contextmanager
def workbook_writer(
    stream: IO[bytes], name: str, like: Table | None, about: About
) -> Iterator[Write]:
    header = like.header if like is not None else {}
    read = like.provenance if like is not None else None
    title = "Rows"
    if read and read.sheet and re.fullmatch(r"(?!')[^][:*?/\\]{1,31}(?<!')", read.sheet):
        title = read.sheet if read.sheet.lower() != METHOD_SHEET.lower() else title
    saved, styles = saved_by(like, "workbook"), Styles({}, [])
    if saved and like and read and read.sheet:
        try:
            styles = read_styles(saved, read.sheet, int(like.rows[-1]))
        except (KeyError, IndexError, TypeError, ValueError, SyntaxError) as error:
            like.warn(
                f"{like.name}: its styles cannot be read ({reason(error)}), so are not copied"
            )
    text_is_typed = like is not None and not (read and read.format in ("delimited", "arff"))
    with tempfile.TemporaryDirectory(prefix="nearkin-") as scratch:
        book = xlsxwriter.Workbook(stream, {"constant_memory": True, "tmpdir": scratch})
        book.set_properties({"category": MAKER})
        rows = _Sheet(book, title, name)
        rows.sheet.freeze_panes(1, 0)
        written, width, is_marked = 0, 0, False

        def write(batch: OutputBatch) -> None:
            nonlocal written, width, is_marked
            frame = batch.frame
            if max(written, 1) + frame.height > _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
                raise FileError(
                    f"{name} can hold {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns, which "
                    "is too few: write .csv or .parquet"
                )
            places = [saved.columns.get(each) if saved else None for each in frame.columns]
            if not written:
                names = [header.get(each, each) for each in frame.columns]
                _put_names(rows, names, places, saved and saved.names_row, styles)
                written, width = 1, frame.width
            for part in batch.slices():
                columns = [_values(part, column, text_is_typed) for column in frame.columns]
                marked = {
                    (position, frame.get_column_index(column))
                    for column, mask in part.filled.items()
                    for position in np.flatnonzero(mask).tolist()
                }
                is_marked |= bool(marked)
                for position, values in enumerate(zip(*columns, strict=True)):
                    row = part.like.rows[position] - 1 if styles.looks and part.like else None
                    for column, value in enumerate(values):
                        look = styles.looks.get((row, places[column]), {})
                        if (position, column) in marked:
                            look = look | {"bg_color": _FILLED_COLOUR}
                        if value is not None or look:
                            rows.put(written + position, column, value, **look)
                written += part.frame.height

        try:
            yield write
            if width:
                rows.sheet.autofilter(0, 0, written - 1, width - 1)
            if about:
                _describe(_Sheet(book, METHOD_SHEET, name), about, is_marked)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        except xlsxwriter.exceptions.FileSizeError as error:
            raise FileError(f"{name} would be over 4 GiB: write .csv or .parquet") from error
        finally:
            for sheet in book.worksheets():
                with suppress(OSError):  # a full disk has been reported already
                    sheet.row_data_fh.close()
