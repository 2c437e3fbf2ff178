"""Parquet, read and written a batch at a time."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import polars as pl

from nearkin.files import limits
from nearkin.files.batch import OutputBatch, Write
from nearkin.files.errors import reading_as, reason
from nearkin.files.source import Source, batch_rows
from nearkin.files.table import Table, numbered, saved_by


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _cells_in_row(first: pl.DataFrame) -> int:
    def size(cells: pl.Series) -> int:
        if isinstance(cells.dtype, pl.Array):
            return math.prod(cells.dtype.shape)
        return max(int(cells.list.len().sum()), 1) if cells.dtype == pl.List else 1

    return sum(map(size, first))


def read_parquet(source: Source, whole: bool) -> Iterator[Table]:
    name = source.name
    with reading_as(name, "Parquet", pl.exceptions.PolarsError, pl.exceptions.PanicException):
        scan = _scan(source.path)
        with open(source.path, "rb") as stream:
            source.provenance.saved = pl.read_parquet_metadata(stream)
        source.provenance.saved.pop("ARROW:schema", None)  # which is written afresh
        limits.check_columns(name, scan.collect_schema().len())
        count = scan.select(pl.len()).collect().item()
        width = _cells_in_row(scan.head(1).collect())
        if whole or not count:
            limits.check_cells(name, count * width)
            yield numbered(scan.collect(), name)
            return
        step = batch_rows(width)
        for first in range(0, count, step):
            batch = scan.slice(first, step).collect()
            yield numbered(batch, name, first, (first + batch.height) / count)


@contextmanager
def _as_system_errors() -> Iterator[None]:
    try:
        yield
    except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
        raise OSError(reason(error)) from error


@contextmanager
def parquet_writer(stream: IO[bytes], folder: Path, like: Table | None) -> Iterator[Write]:
    """Polars cannot append to a file, so batches wait on disk and are then streamed into one."""
    with tempfile.TemporaryDirectory(prefix=".nearkin-", dir=folder) as scratch:
        parts: list[pl.LazyFrame] = []
        held: list[pl.DataFrame] = []

        def write(batch: OutputBatch) -> None:
            if held:
                path = Path(scratch, str(len(parts)))
                with _as_system_errors():
                    held.pop().write_parquet(path, compression="lz4", statistics=False)
                parts.append(_scan(path))
            held.append(batch.frame)

        yield write
        parts.append(held[0].lazy() if held else pl.LazyFrame())
        with _as_system_errors():
            rows = pl.concat(parts, how="vertical_relaxed", parallel=False)
            rows.sink_parquet(stream, metadata=saved_by(like, "parquet") or None)
