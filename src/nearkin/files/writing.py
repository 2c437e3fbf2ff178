"""Writing a table in the format that its file name asks for."""

import codecs
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

import polars as pl

from nearkin.files.atomic import atomic_write, check_folder
from nearkin.files.cells import flattened
from nearkin.files.errors import FileError
from nearkin.files.numerals import file_mark
from nearkin.files.source import FORMATS, extension_of
from nearkin.files.table import Dialect, Table
from nearkin.messages import printable, quote

Target: TypeAlias = str | os.PathLike[str] | None
Write: TypeAlias = Callable[[pl.DataFrame], None]


def _is_device(path: str | os.PathLike[str]) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


def check_output(target: Target) -> None:
    """Refuse now a name that `write` would refuse after the work is done."""
    if target is None or target == "-":
        return
    check_folder(target)
    if extension_of(target) not in FORMATS and not _is_device(target):
        raise FileError(f"cannot tell how to write {target}: end it in one of {' '.join(FORMATS)}")


def _delimited(
    emit: Callable[[str], object], dialect: Dialect, header: dict[str, str], comma: bool = False
) -> Write:
    is_first = True

    def spell(frame: pl.DataFrame) -> str:
        return frame.write_csv(
            include_header=False, separator=dialect.separator, line_terminator=dialect.line_end
        )

    def prepare(cells: pl.Series) -> pl.Series:
        cells = flattened(cells)
        if comma and cells.dtype.is_float():
            return cells.cast(pl.String).str.replace(".", ",", literal=True)
        return cells.cast(pl.String) if cells.dtype == pl.Datetime else cells

    def write(frame: pl.DataFrame) -> None:
        nonlocal is_first
        if is_first:
            names = [header.get(name, name) or None for name in frame.columns]
            top = pl.DataFrame(
                [names], [(str(n), pl.String) for n in range(len(names))], orient="row"
            )
            emit("\ufeff" * dialect.byte_order_mark + spell(top))
            is_first = False
        emit(spell(pl.DataFrame({str(n): prepare(cells) for n, cells in enumerate(frame)})))

    return write


def _print(text: str) -> None:
    if sys.stdout.isatty():
        encoding = sys.stdout.encoding
        sys.stdout.write(
            printable(text, "\n").encode(encoding, "backslashreplace").decode(encoding)
        )
    elif hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        # Bytes, so that neither the locale nor the platform's line ends change a cell.
        sys.stdout.buffer.write(text.encode())
    else:
        sys.stdout.write(text)
    sys.stdout.flush()


def _delimited_file(stream: IO[bytes], target: Any, like: Table | None) -> Write:
    dialect = like.dialect if like and like.dialect else Dialect()
    if extension_of(target) == ".tsv":
        dialect = dialect._replace(separator="\t")
    elif like and extension_of(target) == ".csv" and extension_of(like.name) == ".tsv":
        dialect = dialect._replace(separator=",")
    encoder = codecs.getincrementalencoder(dialect.encoding)()

    def emit(text: str) -> None:
        try:
            stream.write(encoder.encode(text))
        except UnicodeEncodeError as error:
            raise FileError(
                f"cannot write {quote(text[error.start : error.end])} to {target} in "
                f"{dialect.encoding}, the input's encoding: save the input as UTF-8, or write .xlsx"
            ) from error

    comma = like is not None and dialect.separator != "," and file_mark(like) == ","
    return _delimited(emit, dialect, like.header if like else {}, comma)


@contextmanager
def _json_writer(stream: IO[bytes], as_array: bool) -> Iterator[Write]:
    opening = b"["

    def write(frame: pl.DataFrame) -> None:
        nonlocal opening
        opaque = (pl.Binary, pl.Object)
        columns = {c.name: flattened(c) if c.dtype in opaque else c for c in frame}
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
    yield batches.append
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


def _other_writer(
    stream: IO[bytes], target: Any, like: Table | None
) -> AbstractContextManager[Write]:
    extension = extension_of(target)
    if FORMATS[extension] == "json":
        return _json_writer(stream, as_array=extension == ".json")
    if FORMATS[extension] == "parquet":
        from nearkin.files.parquet import parquet_writer

        return parquet_writer(stream, Path(target).expanduser().absolute().parent)
    if extension == ".xlsx":
        from nearkin.files.workbook import workbook_writer

        return workbook_writer(stream, str(target), like.header if like else {})
    from nearkin.files.arrays import write_npy, write_npz

    return _all_at_once(write_npy if extension == ".npy" else write_npz, stream)


@contextmanager
def writer(target: Target, *, like: Table | None = None) -> Iterator[Write]:
    """A function that appends a batch to the output. A file appears only if the block succeeds.

    No target, or `"-"`, means UTF-8 CSV on standard output. A delimited file is written in the
    dialect of `like`.
    """
    if target is None or target == "-":
        yield _delimited(_print, Dialect(), like.header if like else {})
        return
    check_output(target)
    if like and like.workbook and like.workbook.resolve() == Path(target).expanduser().resolve():
        raise FileError(f"writing {target} would lose its other sheets: name another output")
    with ExitStack() as stack:
        stream = stack.enter_context(atomic_write(target))
        if os.fspath(target).lower().endswith(".gz"):
            stream = stack.enter_context(_gzipped(stream))
        if FORMATS.get(extension_of(target), "delimited") == "delimited":
            yield _delimited_file(stream, target, like)
        else:
            yield stack.enter_context(_other_writer(stream, target, like))


def write(frame: pl.DataFrame, target: Target, *, like: Table | None = None) -> None:
    with writer(target, like=like) as append:
        append(frame)
