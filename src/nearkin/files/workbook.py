"""Excel workbooks: values are read, and values are written. Nothing is ever a formula."""

import logging
import math
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from typing import IO, Any

import numpy as np
import polars as pl

from nearkin.files import layout, limits
from nearkin.files.cells import flattened, unnamed, whole_as_integers
from nearkin.files.errors import FileError
from nearkin.files.names import match_name, suggest
from nearkin.files.source import Source, blaming
from nearkin.files.table import Table
from nearkin.messages import option, quote, warn

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_DIGITS = 15  # a spreadsheet shows and keeps no more
_PLAIN_NUMBER = re.compile(r"0|-?(?:[1-9][0-9]*|0(?=\.))(?:\.[0-9]*[1-9])?")
_FILLED_CELL = rb'<(?:\w+:)?c r="([A-Z]{1,3})([0-9]{1,7})"[^>/]*>'


def _check_extent(source: Source) -> None:
    """One value in a far corner would make the reader allocate the whole rectangle up to it."""
    with zipfile.ZipFile(source.path) as archive:
        for member in archive.namelist():
            if not member.startswith("xl/worksheets/"):
                continue
            rows = columns = 0
            with archive.open(member) as stream:
                while block := stream.read(1 << 22):
                    # Up to column Z, even the last row is within the limit.
                    for letters in set(re.findall(rb' r="([A-Z]{2,3})[0-9]+"[^>/]*>', block)):
                        digits = (26**i * (code - 64) for i, code in enumerate(letters[::-1]))
                        columns = max(columns, sum(digits))
                    end = max(block.rfind(b"v></"), block.rfind(b"is></"))
                    for _, row in re.findall(_FILLED_CELL, block[max(end - 65536, 0) : end + 1]):
                        rows = max(rows, int(row))
            if rows * columns > limits.MAX_SHEET_CELLS:
                raise FileError(
                    f"{source.name} has a sheet of {rows:,} rows by {columns:,} columns, over the "
                    f"limit of {limits.MAX_SHEET_CELLS:,} cells: delete cells far from the table"
                )


def _choose_sheet(book: Any, name: str, wanted: str | None) -> tuple[str, pl.DataFrame]:
    """The sheet that was asked for, or else the visible one with most in it, as text."""
    titles = book.sheet_names
    if not titles:
        raise FileError(f"{name} has no sheets: save it again")
    if wanted is not None:
        if (title := match_name(wanted, titles)) is None:
            raise FileError(f"{name} has no sheet {quote(wanted)}: {suggest(wanted, titles)}")
        titles = [title]
    sheets = (book.load_sheet(t, header_row=None, skip_rows=0, dtypes="string") for t in titles)
    best = max(
        ((sheet, pl.DataFrame(sheet) if sheet.width else pl.DataFrame()) for sheet in sheets),
        key=lambda found: (found[0].visible == "visible", sum(c.count() for c in found[1])),
    )
    return best[0].name, best[1]


def _typed(stored: pl.Series, text: pl.Series) -> pl.Series | None:
    """A column in its stored type, unless that would lose a cell such as `n/a`."""
    if stored.dtype == pl.String or not 0 < stored.count() == text.count():
        return None
    if stored.dtype.is_numeric():
        is_all_numbers = text.cast(pl.Float64, strict=False).count() == text.count()
        return whole_as_integers(stored) if is_all_numbers else None
    if stored.dtype == pl.Datetime:
        if (stored.dt.date() == date(1899, 12, 31)).all():
            return stored.dt.time()
        if (stored == stored.dt.truncate("1d")).all():
            return stored.dt.date()
    return stored


def _unrounded(text: pl.Series, floats: pl.Series) -> pl.Series:
    """The reader spells numbers with nine decimals at most; put the lost digits back."""
    differs = text.cast(pl.Float64, strict=False) != floats
    return floats.cast(pl.String).zip_with(differs.fill_null(False), text)


def read_workbook(source: Source, wanted: str | None) -> Table:
    import fastexcel

    # It warns of empty columns and odd themes, which are nothing for a user to act on.
    logging.getLogger("fastexcel").setLevel(logging.ERROR)
    name = source.name
    damage = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
    with blaming(name, "a workbook", *damage):
        _check_extent(source)
        book = fastexcel.read_excel(source.path.read_bytes())
        title, grid = _choose_sheet(book, name, wanted)
        has_others = len(book.sheet_names) > 1
        if has_others and wanted is None:
            warn(f"{name}: read sheet {quote(title)}; {option('sheet')} picks another")
        header, skipped = layout.find_layout(grid.head(layout.HEAD_ROWS).rows(), name)
        grid.columns = list(header)
        table = Table(
            grid[skipped:],
            np.arange(skipped, grid.height) + 1,
            name,
            header,
            workbook=source.path if has_others else None,
        )
        table = layout.without_totals(layout.without_empty_rows(table))

        def load(**options: Any) -> pl.DataFrame:
            rows = table.rows - table.rows[0]
            options.update(skip_rows=int(table.rows[0]) - 1, n_rows=int(rows[-1]) + 1)
            return pl.DataFrame(book.load_sheet(title, header_row=None, **options))[rows]

        columns = table.frame.to_dict()
        if len(table):
            floats = None
            stored = load(schema_sample_rows=None)
            for number, (column, text) in enumerate(columns.items()):
                text = unnamed(text)
                if (typed := _typed(stored.to_series(number), text)) is not None:
                    columns[column] = typed
                elif text.str.contains(r"^-?(?:0|[0-9]+\.[0-9]+)$").any():
                    floats = load(dtypes="float") if floats is None else floats
                    columns[column] = _unrounded(text, floats.to_series(number))
    return replace(table, frame=pl.DataFrame(columns).drop(layout.unused_columns(table)))


def _cell_writer(book: Any, sheet: Any, cells: pl.Series) -> Callable[[int, int, Any], object]:
    def number(row: int, column: int, value: Any) -> None:
        # A long id as a number would lose its last digits.
        if isinstance(value, int) and abs(value) >= 10**_DIGITS:
            sheet.write_string(row, column, str(value))
        elif math.isfinite(value):
            sheet.write_number(row, column, value)
        elif not math.isnan(value):
            sheet.write_string(row, column, str(value))

    def text(row: int, column: int, value: str) -> None:
        # Only where the number shows as the same text: 12.5, but not 007 or 1.50.
        if len(value) <= _DIGITS and _PLAIN_NUMBER.fullmatch(value):
            sheet.write_number(row, column, float(value))
        elif value.startswith("<r>") and value.endswith("</r>"):
            sheet.write_rich_string(row, column, "<", "r", value[2:])  # or it is copied in as XML
        else:
            sheet.write_string(row, column, value)

    if cells.dtype == pl.Boolean:
        return sheet.write_boolean
    if cells.dtype.is_temporal():
        shown = {"Date": "yyyy-mm-dd", "Time": "hh:mm:ss"}.get(str(cells.dtype))
        style = book.add_format({"num_format": shown or "yyyy-mm-dd hh:mm:ss"})
        return lambda row, column, value: sheet.write_datetime(row, column, value, style)
    return number if cells.dtype.is_numeric() else text


def _storable(cells: pl.Series, name: str) -> pl.Series:
    column, cells = cells.name, flattened(cells)
    if cells.dtype == pl.Float32:
        return cells.cast(pl.String).cast(pl.Float64)  # 0.1, not 0.10000000149
    is_date = cells.dtype in (pl.Date, pl.Datetime)
    if is_date and (getattr(cells.dtype, "time_zone", None) or (cells.dt.year() < 1900).any()):
        return cells.cast(pl.String)  # a sheet has no time zones, and no days before 1900
    is_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum)
    if is_text and (cells.cast(pl.String).str.len_chars() > _CELL_CHARACTERS).any():
        raise FileError(
            f"column {quote(column)} has a cell of over {_CELL_CHARACTERS:,} characters, "
            f"which {name} cannot hold: write .csv or .parquet"
        )
    return cells


@contextmanager
def workbook_writer(
    stream: IO[bytes], name: str, header: dict[str, str]
) -> Iterator[Callable[[pl.DataFrame], None]]:
    import xlsxwriter

    with tempfile.TemporaryDirectory(prefix="nearkin-") as scratch:
        book = xlsxwriter.Workbook(stream, {"constant_memory": True, "tmpdir": scratch})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        written = 0

        def write(frame: pl.DataFrame) -> None:
            nonlocal written
            if max(written, 1) + frame.height > _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
                raise FileError(
                    f"{name} can hold {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns, which "
                    "is too few: write .csv or .parquet"
                )
            if not written:
                names = [header.get(column, column) for column in frame.columns]
                put = _cell_writer(book, sheet, pl.Series(names))
                for column, text in enumerate(names):
                    put(0, column, text)
                    sheet.set_column(column, column, min(max(len(text) + 2, 12), 40))
                written = 1
            frame = pl.DataFrame({cells.name: _storable(cells, name) for cells in frame})
            writers = [_cell_writer(book, sheet, cells) for cells in frame]
            for row, values in enumerate(frame.iter_rows(), written):
                for column, value in enumerate(values):
                    if value is not None:
                        writers[column](row, column, value)
            written += frame.height

        try:
            yield write
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        except xlsxwriter.exceptions.FileSizeError as error:
            raise FileError(f"{name} would be over 4 GiB: write .csv or .parquet") from error
        finally:
            sheet.row_data_fh.close()
