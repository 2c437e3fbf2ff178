"""Excel workbooks: values are read, and values are written. Nothing is ever a formula."""

import logging
import re
import zipfile
import zlib
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from nearkin.files import layout, limits
from nearkin.files.cells import unnamed, whole_as_integers
from nearkin.files.errors import FileError
from nearkin.files.names import match_name, suggest
from nearkin.files.source import Source, blaming
from nearkin.files.table import Table
from nearkin.messages import option, quote, warn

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
        source.provenance.sheet = title
        source.provenance.beyond.append("its other sheets" if has_others else "its formatting")
        if has_others and wanted is None:
            warn(f"{name}: read sheet {quote(title)}; {option('sheet')} picks another")
        header, skipped = layout.find_layout(grid.head(layout.HEAD_ROWS).rows(), name)
        grid.columns = list(header)
        table = Table(
            grid[skipped:],
            np.arange(skipped, grid.height) + 1,
            name,
            header,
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
