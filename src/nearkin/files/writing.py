"""Writing a table in the format that its file name asks for."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
import polars as pl

from nearkin.files.atomic import atomic_write
from nearkin.files.batch import About, Mask, OutputBatch, Write
from nearkin.files.delimited_writer import delimited_writer, printer
from nearkin.files.formats import WRITTEN, extension_of
from nearkin.files.keeping import Target, check_output, check_whole, replaces
from nearkin.files.source import stamp
from nearkin.files.table import Table


class Append(Protocol):
    def __call__(self, frame: pl.DataFrame, filled: Mapping[str, Mask] | None = None) -> None: ...


@contextmanager
def _gzipped(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Through a plain file, since the writers of zip-based formats go back over their output."""
    import gzip
    import shutil

    with tempfile.TemporaryFile() as plain:
        yield plain
        plain.seek(0)
        with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
            shutil.copyfileobj(plain, packed)


def _format_writer(
    stream: IO[bytes], target: Any, like: Table | None, about: About
) -> AbstractContextManager[Write]:
    extension = extension_of(target)
    format = WRITTEN.get(extension, "delimited")
    if format == "delimited":
        return nullcontext(delimited_writer(stream, target, like))
    if format == "json":
        from nearkin.files.records import records_writer

        return records_writer(stream, as_array=extension == ".json")
    if format == "parquet":
        from nearkin.files.parquet import parquet_writer

        return parquet_writer(stream, Path(target).expanduser().absolute().parent, like)
    if format == "workbook":
        from nearkin.files.workbook_writer import workbook_writer

        return workbook_writer(stream, str(target), like, about)
    from nearkin.files.arrays import arrays_writer

    return arrays_writer(stream, format, like)


@contextmanager
def writer(target: Target, *, like: Table | None = None, about: About = ()) -> Iterator[Append]:
    """A function that appends a batch to the output. A file appears only if the block succeeds.

    The function takes a frame, and optionally its `filled`. The arguments are those of `write`,
    with the first batch that was read as `like`.
    """
    columns: list[str] = []
    rows = 0
    put: Write
    read = like.provenance if like is not None else None

    def append(frame: pl.DataFrame, filled: Mapping[str, Mask] | None = None) -> None:
        nonlocal columns, rows
        masks = {name: np.asarray(mask, bool) for name, mask in (filled or {}).items()}
        is_own = like is not None and not rows and frame.height == len(like)
        batch = OutputBatch(frame, masks, like if is_own else None)
        restore_text = read.restore_text if read and is_own else None
        for part in restore_text(batch) if restore_text else [batch]:
            put(part)
        columns, rows = frame.columns, rows + frame.height

    if target is None or target == "-":
        put = printer(like)
        yield append
        return
    check_output(target, like=like)
    is_replacing = like is not None and replaces(target, like)
    with ExitStack() as stack:
        stream = stack.enter_context(atomic_write(target))
        if os.fspath(target).lower().endswith(".gz"):
            stream = stack.enter_context(_gzipped(stream))
        put = stack.enter_context(_format_writer(stream, target, like, about))
        yield append
        if like is not None:
            check_whole(target, like, set(columns), rows)
    if read and read.stamp and is_replacing and not read.restore_text:
        read.stamp = stamp(read.path)


def write(
    frame: pl.DataFrame,
    target: Target,
    *,
    like: Table | None = None,
    filled: Mapping[str, Mask] | None = None,
    about: About = (),
) -> None:
    """Save a frame in the format of the target's extension.

    Parameters
    ----------
    frame : Polars frame
        The rows to save.
    target : path or None
        A path. None, or `"-"`, means UTF-8 CSV on standard output.
    like : Table, optional
        The table that `frame` was made from, by filling cells and adding columns. Its other
        cells, its column names and its dialect come back as they were saved.
    filled : dict, optional
        For some columns, a boolean array of the cells that were filled in. A workbook
        marks them.
    about : list of pairs
        Headings with their texts, for a workbook's second sheet.
    """
    with writer(target, like=like, about=about) as append:
        append(frame, filled)
