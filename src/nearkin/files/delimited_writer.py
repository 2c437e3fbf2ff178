"""Writing CSV and its relatives, in the dialect that was read."""

import codecs
import re
import sys
from collections.abc import Callable
from typing import IO, Any

import polars as pl

from nearkin.files.batch import OutputBatch, Write
from nearkin.files.cells import by_position, flattened
from nearkin.files.dialects import SINGLE_QUOTED, Dialect
from nearkin.files.errors import FileError
from nearkin.files.formats import extension_of
from nearkin.files.numerals import file_mark
from nearkin.files.table import Table
from nearkin.messages import printable, quote

# What a spreadsheet would try to calculate, and of that what could call a function or a program.
_FORMULA = r"^\s*(?:=.|[-+@].*[\p{L}\d])"
_CALL = r"^\s*(?:=.|[-+@].*(?:\p{L}\(|\|))"
_SIGNED_NUMBER = r"^\s*[-+]\p{Sc}?[\d.,]+(?:[eE][-+]?\d+)? ?[%\p{Sc}]?\s*$|^-[\d:.]+$"
_QUOTED = rf'"( *{SINGLE_QUOTED})"(?!")|"(?:[^"]|"")*"'  # a cell in single quotes needs no more


def _kept_as_text(text: pl.Series, pattern: str, among: Any = None) -> pl.Series:
    """An apostrophe before each cell that a spreadsheet would take for a formula."""
    risky = text.str.contains(f"(?s){pattern}").fill_null(False)
    if among is not None:
        risky &= pl.Series(among)
    if not risky.any():
        return text
    return ("'" + text).zip_with(risky & ~text.str.contains(_SIGNED_NUMBER).fill_null(True), text)


def _writer(
    emit: Callable[[str], object], dialect: Dialect, like: Table | None, comma: bool = False
) -> Write:
    header = like.header if like is not None else {}
    own = set(like.frame.columns) if like is not None else set()
    was_delimited = like is not None and like.dialect is not None
    is_first = True

    def spell(frame: pl.DataFrame) -> str:
        is_bare = dialect.has_bare_quotes and not any(
            cells.dtype == pl.String and cells.str.contains(r"[\t\r\n]").any() for cells in frame
        )
        text = frame.write_csv(
            include_header=False,
            separator=dialect.separator,
            line_terminator=dialect.line_end,
            null_value='""' if dialect.separator == " " else "",
            quote_style="never" if is_bare else "necessary",
        )
        if dialect.has_single_quotes:
            return re.sub(_QUOTED, lambda found: found[1] or found[0], text)
        return text

    def prepare(name: str, cells: pl.Series, filled: Any) -> pl.Series:
        cells = flattened(cells)
        if comma and cells.dtype.is_float():
            return cells.cast(pl.String).str.replace(".", ",", literal=True)
        if cells.dtype == pl.Time:
            return cells.dt.to_string("%T%.f")
        if isinstance(cells.dtype, pl.Datetime):
            return cells.dt.to_string("%F %T%.f" + "%:z" * bool(cells.dtype.time_zone))
        if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return cells
        text = cells.cast(pl.String)
        if name not in own:
            return _kept_as_text(text, _FORMULA)
        if filled is not None:
            text = _kept_as_text(text, _FORMULA, filled)
        return text if was_delimited else _kept_as_text(text, _CALL)

    def write(batch: OutputBatch) -> None:
        nonlocal is_first
        if is_first:
            names = pl.Series(
                [header.get(n, n) or None for n in batch.frame.columns], dtype=pl.String
            )
            names = names if was_delimited else _kept_as_text(names, _CALL)
            top = spell(names.to_frame().transpose())
            emit("\ufeff" * dialect.byte_order_mark + top)
            is_first = False
        for part in batch.slices():
            grid = by_position(part.frame)
            for at, (name, dtype) in enumerate(part.frame.schema.items()):
                filled = part.filled.get(name)
                if not (was_delimited and name in own and dtype == pl.String and filled is None):
                    cells = prepare(name, grid.to_series(at), filled)
                    grid.replace_column(at, cells.alias(str(at)))
            emit(spell(grid))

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


def printer(like: Table | None) -> Write:
    return _writer(_print, Dialect(), like)


def delimited_writer(stream: IO[bytes], target: Any, like: Table | None) -> Write:
    dialect = like.dialect if like is not None and like.dialect else Dialect()
    extension = extension_of(target)
    if like is None or extension != extension_of(like.name):
        if extension in (".tsv", ".tab"):
            dialect = dialect._replace(separator="\t")
        elif extension == ".csv" and dialect.separator in "\t ":
            dialect = dialect._replace(separator=",", has_bare_quotes=False)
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
    return _writer(emit, dialect, like, comma)
