"""Holding a large delimited file's numbers as numbers.

As text a cell takes 16 bytes or more, and typing adds 8. So the columns that are plain numbers in
the first block are parsed as numbers from then on, and their text is read from the file again when
the table is written. Decimals of up to about seven digits are held as float32, from which typing
recovers them exactly.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from nearkin.files.batch import Mask, OutputBatch
from nearkin.files.cells import (
    EXACT_INTEGERS,
    MISSING,
    by_position,
    decimal_scale,
    short_decimals,
    unnamed,
    widened,
)
from nearkin.files.delimited import read_delimited
from nearkin.files.errors import FileError
from nearkin.files.numerals import file_mark
from nearkin.files.source import Source, stamp
from nearkin.files.table import Table, joined
from nearkin.messages import hushed

SMALLEST_BYTES = 16 << 20  # below this, the text is too small to matter
# A block takes some 15 times its size while it is handled. Set with benchmarks/files.py.
_READING_BLOCKS, _WRITING_BLOCKS = 36, 100


def _castable(grid: pl.DataFrame, dtype: Any) -> tuple[dict[str, pl.Series], bool]:
    """The columns in which every cell is such a number or missing, and whether any says `NA`."""
    found, has_words = {}, False
    for cells, values in zip(grid, grid.cast(dtype, strict=False), strict=True):
        if values.null_count() > cells.null_count():
            others = cells.filter(values.is_null()).drop_nulls()
            if (
                others[0].lower() not in MISSING
                or not others.str.to_lowercase().is_in(MISSING).all()
            ):
                continue
            has_words = True
        found[cells.name] = values
    return found, has_words


def _as_numbers(table: Table, names: list[str], has_points: bool) -> tuple[dict[str, Any], bool]:
    """Those of some columns of text that are plain numbers, and whether Polars can parse them."""
    grid = by_position(pl.DataFrame([table.frame.get_column(name) for name in names]))
    floats, has_words = _castable(grid, pl.Float64)
    likely = _castable(grid.head(4), pl.Int32)[0].keys() & floats
    whole, _ = _castable(grid.select(likely), pl.Int32)
    found = {names[int(place)]: values for place, values in floats.items() if has_points}
    if whole:
        text, integers = grid.select(list(whole)), pl.DataFrame(whole)
        are_codes = text.head(1000).select(pl.all().str.contains(r"^(?:\+|0.)").any()).row(0)
        are_small = integers.select(pl.all().is_between(-(2**14), 2**14).all()).row(0)
        for values, is_code, is_small in zip(integers, are_codes, are_small, strict=True):
            found[names[int(values.name)]] = values.cast(pl.Int16) if is_small else values
            if is_code:  # such as 007
                del found[names[int(values.name)]]
    return found, not has_words


def _narrowed(table: Table, names: list[str], scales: dict[str, set[float]]) -> Table:
    """With float32 in those columns where it can stand for the floats. Others have the scale 0."""
    columns = table.frame.to_dict()
    floats = [name for name in names if columns[name].dtype == pl.Float64]
    for name in set(names).difference(floats):
        scales[name].add(0)
    if not floats:
        return table
    grid = by_position(pl.DataFrame([columns[name] for name in floats]))
    wide, narrow = grid.to_numpy(), grid.cast(pl.Float32)
    scale = decimal_scale(rounded := narrow.to_numpy())
    fits = ((short_decimals(rounded, scale) == wide) | np.isnan(wide)).all(axis=0)
    for name, own in zip(floats, (scale * fits).tolist(), strict=True):
        scales[name].add(own)
    return _with_columns(table, dict(compress(zip(floats, narrow, strict=True), fits)))


def _joined(batches: list[Table], scales: dict[str, set[float]]) -> Table:
    """A column whose batches are too unlike to be widened together is widened batch by batch."""
    table, mended = joined(batches), {}
    for cells in table.frame:
        if cells.dtype.is_float() and len(scales[cells.name]) > 1:
            parts = (batch.frame.get_column(cells.name) for batch in batches)
            exact = pl.concat([widened(part).cast(pl.Float64) for part in parts])
            if not widened(cells).equals(exact):
                mended[cells.name] = exact
    return _with_columns(table, mended)


def _with_columns(table: Table, columns: dict[str, pl.Series]) -> Table:
    return replace(table, frame=pl.DataFrame(table.frame.to_dict() | columns))


def _read_again(source: Source) -> Iterator[Table]:
    if source.provenance.piped is None and stamp(source.provenance.path) != source.provenance.stamp:
        raise FileError(f"{source.name} has changed since it was read: run this again")
    batches = read_delimited(source, blocks=_WRITING_BLOCKS)
    with hushed():  # its notes were given the first time
        first = next(batches)
    yield first
    yield from batches


def _is_rounded(values: pl.Series) -> bool:
    """Long ids, and infinity, are left as text."""
    return values.dtype.is_float() and bool((np.abs(values.to_numpy()) >= EXACT_INTEGERS).any())


def read_compact(source: Source) -> Table:
    batches: list[Table] = []
    converted: set[str] = set()
    types: dict[str, Any] = {}
    scales: dict[str, set[float]] = defaultdict(set)  # of each column's batches
    for batch in read_delimited(source, types, blocks=_READING_BLOCKS):
        if not batches:
            kept = batch.frame.columns
            # Elsewhere 1.234 may be thousands, which is for typing to settle.
            is_comma = batch.dialect is not None and batch.dialect.separator == ","
            has_points = (source.options.decimal or ("." if is_comma else file_mark(batch))) == "."
        if kept and batch.frame.get_column(kept[0]).dtype == pl.String:
            numbers, is_plain = _as_numbers(batch, kept, has_points)
            batch, kept = _with_columns(batch, numbers), list(numbers)
            converted |= numbers.keys()
            types.clear()
            types.update({name: values.dtype for name, values in numbers.items() if is_plain})
        batches.append(_narrowed(batch, kept, scales))
    table = _joined(batches, scales)
    rounded = {cells.name for cells in table.frame if _is_rounded(cells)}
    if reverted := converted.difference(kept) | rounded:
        parts = [
            {name: text.frame.get_column(name) for name in reverted} for text in _read_again(source)
        ]
        table = _with_columns(table, {n: pl.concat([part[n] for part in parts]) for n in reverted})
    if converted - reverted:
        source.provenance.restore_text = lambda batch: _with_text(batch, source)
    return table


def _with_text(batch: OutputBatch, source: Source) -> Iterator[OutputBatch]:
    """The rows in batches, with the file's own text in each cell that was left as it was."""
    assert batch.like is not None
    rows, own = batch.like.rows, set(batch.like.frame.columns)
    changed: dict[str, Mask] = {}
    for name in own.intersection(batch.frame.columns):
        if not (untouched := batch.untouched(name)).all():
            changed[name] = ~untouched
    others = {c.name: unnamed(c) for c in batch.frame if c.name in changed or c.name not in own}
    for text in _read_again(source):
        part = slice(
            *np.searchsorted(rows, [text.rows[0], text.rows[-1] + 1]) if len(text) else [0]
        )
        if len(rows[part]) < len(text):
            text = text.take(np.searchsorted(text.rows, rows[part]))
        columns = text.frame.to_dict()
        for name, cells in others.items():
            cells = cells[part]
            if name in changed:
                is_new = pl.Series(changed[name][part])
                cells = cells.cast(pl.String).zip_with(is_new, unnamed(columns[name]))
            columns[name] = cells
        frame = pl.DataFrame({name: columns[name] for name in batch.frame.columns})
        yield OutputBatch(frame, {name: mask[part] for name, mask in batch.filled.items()}, None)
