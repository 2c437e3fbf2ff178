"""Any table that a user has, whole or in batches."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.files import frames, layout, limits
from nearkin.files.errors import FileError
from nearkin.files.source import Source, opened
from nearkin.files.table import Table, numbered


def _tables(
    source: Source, encoding: str | None, sheet: str | None, whole: bool
) -> Iterator[Table]:
    if whole or source.format not in ("delimited", "parquet", "npy"):
        limits.check_bytes(source.name, source.path.stat().st_size)
    if source.format == "delimited":
        from nearkin.files.delimited import read_delimited

        yield from read_delimited(source, encoding)
    elif source.format == "parquet":
        from nearkin.files.parquet import read_parquet

        yield from read_parquet(source, whole)
    elif source.format == "json":
        from nearkin.files.records import read_records

        yield read_records(source, encoding)
    elif source.format == "workbook":
        from nearkin.files.workbook import read_workbook

        yield read_workbook(source, sheet)
    elif source.format == "npy":
        from nearkin.files.arrays import read_npy

        yield from read_npy(source, whole)
    else:
        from nearkin.files.arrays import read_npz

        yield read_npz(source)


def _read(
    source: Any, encoding: str | None, decimal: str | None, sheet: str | None, whole: bool
) -> Iterator[Table]:
    if decimal not in (None, ".", ","):
        raise FileError(f"the decimal mark is {decimal!r}: give '.' or ','")
    if isinstance(source, Table):
        yield replace(source, decimal=decimal) if decimal else source
    elif isinstance(source, str | os.PathLike):
        with opened(source) as local:
            tables = _tables(local, encoding, sheet, whole)
            for number, table in enumerate([_joined(list(tables))] if whole else tables):
                if local.format == "delimited" and number == 0 and table.progress == 1:
                    count, table = len(table), layout.without_totals(table)
                    local.provenance.beyond += ["its row of totals"] * (count - len(table))
                yield replace(table, decimal=decimal, provenance=local.provenance)
    else:
        yield replace(numbered(frames.as_frame(source), frames.NAME), decimal=decimal)


def _joined(tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    frame = pl.concat([table.frame for table in tables])
    return replace(tables[-1], frame=frame, rows=np.concatenate([table.rows for table in tables]))


def read(
    source: Any,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Table:
    """The table in a file, on standard input (`"-"`) or in a frame, with its cells unchanged."""
    (table,) = _read(source, encoding, decimal, sheet, whole=True)
    return table


def read_batches(
    source: Any,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Iterator[Table]:
    """`read` in one or more batches. Delimited, Parquet and .npy files are never held whole."""
    return _read(source, encoding, decimal, sheet, whole=False)
