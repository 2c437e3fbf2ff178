"""Holding a large delimited file's numbers as numbers.

As text a cell takes 16 bytes or more, and typing adds 8. So a column of plain numbers is converted
block by block, and its text is read from the file again when the table is written.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.files.cells import EXACT_INTEGERS, MISSING, by_position
from nearkin.files.delimited import read_delimited
from nearkin.files.errors import FileError
from nearkin.files.numerals import file_mark
from nearkin.files.portion import Portion
from nearkin.files.source import Source, stamp
from nearkin.files.table import Table, joined

SMALLEST_BYTES = 16 << 20


def _numbers(text: pl.DataFrame, whole: set[str]) -> dict[str, pl.Series]:
    """The columns in which every cell is missing, or is a number that is no code such as 007."""
    types: dict[Any, Any] = {n: pl.Int32 if n in whole else pl.Float64 for n in text.columns}
    found = {}
    for cells, values in zip(text, text.cast(types, strict=False), strict=True):
        if values.null_count() > cells.null_count():
            others = cells.filter(values.is_null()).drop_nulls().str.to_lowercase()
            if not others.is_in(MISSING).all():
                values = cells.cast(pl.Float64, strict=False)
                if values.null_count() > cells.null_count() + others.is_in(MISSING).sum():
                    continue
        if values.dtype == pl.Float64:
            if not (np.abs(values.to_numpy()) >= EXACT_INTEGERS).any():
                found[cells.name] = values
        elif not cells.str.contains(r"^(?:\+|0.)").any():
            found[cells.name] = values.shrink_dtype()
    return found


def _again(source: Source) -> Iterator[Table]:
    if source.provenance.piped is None and stamp(source.provenance.path) != source.provenance.stamp:
        raise FileError(f"{source.name} has changed since it was read: run this again")
    batches = read_delimited(source)
    with warnings.catch_warnings(action="ignore"):  # its notes were given the first time
        first = next(batches)
    yield first
    yield from batches


def read_compact(source: Source) -> Table:
    batches: list[Table] = []
    for batch in read_delimited(source):
        grid = by_position(batch.frame)
        if not batches:
            names = batch.frame.columns
            # Elsewhere 1.234 may be thousands, which is for typing to settle.
            is_comma = batch.dialect is not None and batch.dialect.separator == ","
            mark = source.options.decimal or ("." if is_comma else file_mark(batch))
            whole = {
                c.name
                for c in grid.head(100).cast(pl.Int32, strict=False)
                if c.count() == grid[c.name].head(100).count()
            }
            kept = grid.columns if mark == "." else sorted(whole)
            converted: set[str] = set()
        numbers = _numbers(grid.select(kept), whole)
        if mark != ".":
            numbers = {
                name: values for name, values in numbers.items() if values.dtype.is_integer()
            }
        kept = list(numbers)
        converted |= numbers.keys()
        frame = pl.DataFrame({names[int(c.name)]: numbers.get(c.name, c) for c in grid})
        batches.append(replace(batch, frame=frame))
    if lapsed := [names[int(place)] for place in converted.difference(kept)]:
        for number, text in enumerate(_again(source)):
            columns = batches[number].frame.to_dict() | {n: text.frame[n] for n in lapsed}
            batches[number] = replace(text, frame=pl.DataFrame(columns))
    source.provenance.respell = lambda portion: _respelt(portion, source)
    return joined(batches)


def _respelt(portion: Portion, source: Source) -> Iterator[Portion]:
    """The rows in batches, with the file's own text in each cell that was left as it was."""
    assert portion.like is not None
    rows = portion.like.rows
    for text in _again(source):
        if not len(text):
            continue
        first, last = np.searchsorted(rows, [text.rows[0], text.rows[-1] + 1])
        part = portion.take(slice(first, last))
        assert part.like is not None
        if len(part.like) < len(text):
            text = text.take(np.searchsorted(text.rows, part.like.rows))
        columns = part.frame.to_dict()
        for cells in text.frame:
            if cells.name in columns:
                columns[cells.name] = _merged(part, cells)
        yield Portion(pl.DataFrame(columns), part.filled, None)


def _merged(part: Portion, saved: pl.Series) -> pl.Series:
    untouched = part.untouched(saved.name)
    if untouched.all():
        return saved
    now = part.frame.get_column(saved.name).alias("cell").cast(pl.String)
    return saved.alias("cell").zip_with(pl.Series(untouched), now)
