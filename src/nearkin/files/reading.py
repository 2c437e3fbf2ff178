"""Any table that a user has, whole or in batches."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from nearkin import forks
from nearkin.files import frames, limits
from nearkin.files.errors import FileError
from nearkin.files.source import ReadSettings, Source, opened
from nearkin.files.table import Table, joined, numbered
from nearkin.messages import option

# Where each format's `read_<format>` is. It is imported, with its library, when it is needed.
_MODULES = {"json": "records", "workbook": "workbook", "parquet": "parquet"}
_MODULES |= {
    "npy": "arrays",
    "npz": "arrays",
    "arff": "learning_formats",
    "libsvm": "learning_formats",
}
_STREAMED = ("parquet", "npy")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _delimited(source: Source, whole: bool, compact: bool) -> Iterator[Table]:
    from nearkin.files.compact import SMALLEST_BYTES, read_compact
    from nearkin.files.delimited import read_delimited
    from nearkin.files.totals import without_totals

    if compact and source.path.stat().st_size >= SMALLEST_BYTES:
        yield without_totals(read_compact(source), source)
    elif whole:
        yield without_totals(joined(list(read_delimited(source))), source)
    else:
        for number, batch in enumerate(read_delimited(source)):
            yield without_totals(batch, source) if not number and batch.progress == 1 else batch


def _tables(source: Source, whole: bool, compact: bool) -> Iterable[Table]:
    if whole or source.format not in ("delimited", *_STREAMED):
        limits.check_bytes(source.name, source.path.stat().st_size)
    if source.format == "delimited":
        return _delimited(source, whole, compact)
    module = import_module(f"nearkin.files.{_MODULES[source.format]}")
    read = getattr(module, f"read_{source.format}")
    return read(source, whole) if source.format in _STREAMED else [read(source)]


def _checked(options: ReadSettings) -> ReadSettings:
    if options.decimal not in (None, ".", ","):
        raise FileError(f"the decimal mark is {options.decimal!r}: give '.' or ','")
    if options.separator is None:
        return options
    separator = _SEPARATOR_NAMES.get(options.separator.lower(), options.separator)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise FileError(
            f"the separator is {options.separator!r}: give one character, "
            f"{option('separator', 'tab')} or {option('separator', 'space')}"
        )
    return options._replace(separator=separator)


def _read(source: Any, options: ReadSettings, whole: bool, compact: bool) -> Iterator[Table]:
    forks.claim_polars()
    options = _checked(options)
    decimal = options.decimal
    if isinstance(source, Table):
        yield replace(source, decimal=decimal) if decimal else source
    elif isinstance(source, str | os.PathLike):
        with opened(source, options) as local:
            for table in _tables(local, whole, compact):
                yield replace(table, decimal=decimal, provenance=local.provenance)
    else:
        yield replace(numbered(frames.as_frame(source), frames.NAME), decimal=decimal)


def read(
    source: Any,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    expected: Sequence[str] = (),
    compact: bool = False,
) -> Table:
    """The table in a file, on standard input (`"-"`) or in a frame, with its cells unchanged.

    Parameters
    ----------
    source : path or frame
        A path, or a pandas, Polars or Arrow frame.
    encoding : str, optional
        Of a text file. By default it is guessed.
    decimal : str, optional
        The decimal mark, "." or ",", for numbers that could have either.
    sheet : str, optional
        Of a workbook. By default the visible one with most cells.
    header : bool, optional
        Whether the table's first row holds names. By default the rows under it decide.
    separator : str, optional
        One character, "tab", or "space" for any run of spaces.
    expected : list of str
        Columns that will be asked for, which settle a first row that is in doubt.
    compact : bool
        Whether to hold a large delimited file's plain numbers as numbers, in a third of
        the memory. `write(..., like=table)` still gives their text back.
    """
    options = ReadSettings(encoding, decimal, sheet, header, separator, expected)
    (table,) = _read(source, options, whole=True, compact=compact)
    return table


def read_batches(source: Any, **options: Any) -> Iterator[Table]:
    """`read`, with its parameters, in one or more batches.

    Delimited, Parquet and .npy files are never held whole.
    """
    return _read(source, ReadSettings(**options), whole=False, compact=False)
