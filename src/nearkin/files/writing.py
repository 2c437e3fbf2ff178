"""Writing a table in the format that its file name asks for."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
import polars as pl

from nearkin.files.atomic import atomic_write
from nearkin.files.cells import flattened
from nearkin.files.delimited_writer import delimited_writer, printer
from nearkin.files.keeping import Target, check_output, check_whole
from nearkin.files.portion import About, Mask, Portion, Write
from nearkin.files.source import WRITTEN, extension_of
from nearkin.files.table import Table


class Append(Protocol):
    def __call__(self, frame: pl.DataFrame, filled: Mapping[str, Mask] | None = None) -> None: ...


@contextmanager
def _json_writer(stream: IO[bytes], as_array: bool) -> Iterator[Write]:
    opening = b"["

    def write(portion: Portion) -> None:
        nonlocal opening
        opaque = (pl.Binary, pl.Object)
        columns = {c.name: flattened(c) if c.dtype in opaque else c for c in portion.frame}
        lines = pl.DataFrame(columns).write_ndjson().encode()
        if as_array and lines:
            lines, opening = opening + lines[:-1].replace(b"\n", b",\n"), b",\n"
        stream.write(lines)

    yield write
    if as_array:
        stream.write(b"[]\n" if opening == b"[" else b"]\n")


@contextmanager
def _all_at_once(
    save: Callable[[pl.DataFrame, IO[bytes]], None], stream: IO[bytes]
) -> Iterator[Write]:
    batches: list[pl.DataFrame] = []
    yield lambda portion: batches.append(portion.frame)
    save(pl.concat(batches or [pl.DataFrame()], how="vertical_relaxed"), stream)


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
        return _json_writer(stream, as_array=extension == ".json")
    if format == "parquet":
        from nearkin.files.parquet import parquet_writer

        return parquet_writer(stream, Path(target).expanduser().absolute().parent)
    if format == "workbook":
        from nearkin.files.workbook_writer import workbook_writer

        return workbook_writer(stream, str(target), like, about)
    from nearkin.files.arrays import write_npy, write_npz

    return _all_at_once(write_npy if extension == ".npy" else write_npz, stream)


@contextmanager
def writer(target: Target, *, like: Table | None = None, about: About = ()) -> Iterator[Append]:
    """A function that appends a batch to the output. A file appears only if the block succeeds.

    The function takes a frame, and optionally its `filled`. The arguments are those of `write`,
    with the first batch that was read as `like`.
    """
    columns: list[str] = []
    rows = 0
    put: Write

    def append(frame: pl.DataFrame, filled: Mapping[str, Mask] | None = None) -> None:
        nonlocal columns, rows
        masks = {name: np.asarray(mask, bool) for name, mask in (filled or {}).items()}
        is_own = like is not None and not rows and frame.height == len(like)
        put(Portion(frame, masks, like if is_own else None))
        columns, rows = frame.columns, rows + frame.height

    if target is None or target == "-":
        put = printer(like)
        yield append
        return
    check_output(target, like=like)
    with ExitStack() as stack:
        stream = stack.enter_context(atomic_write(target))
        if os.fspath(target).lower().endswith(".gz"):
            stream = stack.enter_context(_gzipped(stream))
        put = stack.enter_context(_format_writer(stream, target, like, about))
        yield append
        if like is not None:
            check_whole(target, like, set(columns), rows)


def write(
    frame: pl.DataFrame,
    target: Target,
    *,
    like: Table | None = None,
    filled: Mapping[str, Mask] | None = None,
    about: About = (),
) -> None:
    """Save a frame in the format of the target's extension.

    Args:
        frame: The rows to save.
        target: A path. None, or `"-"`, means UTF-8 CSV on standard output.
        like: The table that `frame` was made from, by filling cells and adding columns. Its other
            cells, its column names and its dialect come back as they were saved.
        filled: For some columns, a boolean array of the cells that were filled in. A workbook
            marks them.
        about: Headings with their texts, for a workbook's second sheet.
    """
    with writer(target, like=like, about=about) as append:
        append(frame, filled)
