"""Typing a column: its cells are tried against a short fixed list of spellings.

A column is of a kind if all its cells are. If all but a few are, the few are mistakes and get an
error, so that one bad cell never turns numbers into categories. Otherwise the column is text.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.columns import bounds, dates, lists, numbers, times
from nearkin.columns.centuries import YearSpan
from nearkin.files.cells import MISSING, as_text, only, unnamed
from nearkin.files.errors import FileError
from nearkin.files.numerals import CURRENCY, parse_numbers
from nearkin.files.table import Table
from nearkin.messages import counted, option, quote

_NOUNS = {
    "number": "a number",
    "date": "a date",
    "boolean": "true or false",
    "list": "a list of numbers",
}
_FORMATS = {"number": (".", ",", times.CLOCK), "date": dates.ORDERS}
TRUE = ["true", "wahr", "vrai", "verdadero"]
FALSE = ["false", "falsch", "faux", "falso"]
_SAMPLE = 500
_MISTAKES = 0.1  # a larger share of other cells is meant: 2, 3, 4, 5more


class ColumnType(NamedTuple):
    kind: str  # number, date, boolean, list, text or empty
    format: str | None = None  # the decimal mark or "clock", or the order of day and month
    width: int | None = None  # of a list
    unit: str | None = None  # written beside each number
    gaps: tuple[str, ...] = ()  # words that stand for no number, in lower case
    years: YearSpan | None = None  # of dates, or of numbers that may count days

    @classmethod
    def from_state(cls, state: Any) -> "ColumnType":
        """The inverse of `list(column_type)`, for a state that is not trusted."""
        if isinstance(state, list | tuple) and 1 <= len(state) <= len(cls._fields):
            kind, spelling, width, unit, gaps, years = cls(*state)
            if (
                kind in (*_NOUNS, "text", "empty")
                and spelling in (None, *_FORMATS.get(kind, ()))
                and (width is None or (kind == "list" and type(width) is int and width > 0))
                and isinstance(unit, str | None)
                and isinstance(gaps, list | tuple)
                and all(isinstance(word, str) for word in gaps)
                and (years is None or _is_span(years))
            ):
                return cls(kind, spelling, width, unit, tuple(gaps), years and YearSpan(*years))
        raise ValueError(f"{state!r:.100} is not a column type")


def _is_span(state: Any) -> bool:
    is_listed = isinstance(state, list | tuple) and list(map(type, state)) == [int, int, bool]
    return is_listed and -300_000 < state[0] <= state[1] < 300_000


Typed = tuple[ColumnType, pl.Series]
_NUMBER = ColumnType("number")


def other_readings() -> str:
    """The ways round a column that cannot be typed."""
    return f"name the column in {option('categorical')} or {option('ignore')}"


def _all_missing(table: Table, column: str, like: ColumnType | None) -> Typed:
    like = like or ColumnType("empty")
    dtypes: dict[str, Any] = {
        "date": dates.DTYPE,
        "boolean": pl.Boolean,
        "list": pl.Array(pl.Float64, like.width or 1),
    }
    return like, pl.Series(dtype=dtypes.get(like.kind, pl.Float64)).clear(len(table))


def _finite(table: Table, column: str, values: pl.Series) -> pl.Series:
    if not values.dtype.is_float() or np.isfinite(values.to_numpy()).all():
        return values
    if (infinite := values.is_infinite()).any():
        table.refuse(column, infinite, "is infinite: give a finite number, or empty the cell")
    return values.fill_nan(None)


def _stored(table: Table, column: str, cells: pl.Series, like: ColumnType | None) -> Typed | None:
    """A column whose file or frame has typed it already."""
    dtype, spelling = cells.dtype, None
    if dtype == pl.Time:
        cells = cells.cast(pl.Duration)
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
        spelling = times.CLOCK
    elif dtype.is_decimal():
        cells = cells.cast(pl.Float64)
    elif dtype == pl.Boolean and like and like.kind == "number":
        cells = cells.cast(pl.Int64)

    if cells.dtype.is_numeric():
        found = ColumnType("number", spelling)
        values = _finite(table, column, cells)
    elif dtype == pl.Boolean:
        found, values = ColumnType("boolean"), cells
    elif dtype in (pl.Date, pl.Datetime):
        values = cells.cast(dates.DTYPE)
        found = ColumnType("date", years=dates.span_of(values))
    elif isinstance(dtype, pl.List | pl.Array) and (
        dtype.inner.is_numeric() or dtype.inner == pl.Boolean
    ):
        if not (width := (like and like.width) or lists.usual_width(cells)):
            return _all_missing(table, column, like)
        if like is None and dtype == pl.List and not _is_mostly(cells.list.len() == width):
            return None
        found = ColumnType("list", width=width)
        cells = lists.resized(cells, width) if table.is_sparse else cells
        values = lists.as_vectors(table, column, cells, width)
    else:
        return None
    if values.null_count() == len(values):
        return _all_missing(table, column, like)
    return (found, values) if like is None or like.kind == found.kind else None


def _is_mostly(fits: pl.Series) -> bool:
    good = int(fits.sum())
    bad = fits.count() - good
    return bad < good and bad <= max(1, _MISTAKES * fits.count())


def _sample(text: pl.Series) -> pl.Series:
    return text.drop_nulls().gather_every(text.count() // _SAMPLE + 1)


def _likely_type(words: pl.Series) -> ColumnType:
    """A cheap look at a sample, so that words are never parsed in full."""
    sample = _present(_sample(words))
    if sample.has_nulls():
        sample = _sample(_present(words))
    has = pl.first().str.contains
    shapes = {
        ColumnType("boolean"): has(f"(?i)^(?:{'|'.join(TRUE + FALSE)})$"),
        ColumnType("list"): has(lists.SHAPE),
        ColumnType("date"): has(dates.SHAPE) & ~has(r"^\d{1,3}(?:\.\d{3})+|^\d+$"),
        ColumnType("number", times.CLOCK): has(times.SHAPE),
        _NUMBER: has(rf"^[^\p{{L}}]{{0,4}}(?:{CURRENCY}[-( ]*)?\d|{bounds.SHAPE}")
        & ~has(r"(?i)^(?:\d*(?:1st|2nd|3rd)|\d+th)$"),  # in 1st and 4th the letters are no unit
    }
    sums = (each.sum().alias(str(number)) for number, each in enumerate(shapes.values()))
    for kind, fits in zip(shapes, sample.to_frame("cell").select(sums).row(0), strict=True):
        if 2 * fits > len(sample):
            return kind
    return ColumnType("text" if len(sample) else "empty")


def _parse(table: Table, column: str, text: pl.Series, like: ColumnType, is_given: bool) -> Typed:
    """Values of the kind of `like`, with null for each cell that is not of it."""
    if like.format == times.CLOCK:
        return like, times.read_seconds(text)
    if like.kind == "number":
        values, mark, unit = numbers.read_numbers(table, column, text, like.format)
        if unit and like.unit and unit != like.unit:
            problem = f"is not in {like.unit}, as the training rows are: convert the column"
            table.refuse(column, values.is_not_null(), problem)
        return ColumnType("number", mark, unit=unit), _finite(table, column, values)
    if like.kind == "date":
        trained = (like.format, like.years) if is_given else None
        values, order, years = dates.read_dates(table, column, text, trained)
        if values.count() < text.count():
            serials = dates.from_serials(parse_numbers(only(text, values.is_null()), ".").values)
            if serials.count():
                values = values.fill_null(serials)
                table.warn(f"{table.where(column=column)}: read numbers as a spreadsheet's dates")
        return ColumnType("date", order, years=years), values
    if like.kind == "boolean":
        true = TRUE + (["yes", "y", "t", "1"] if is_given else [])
        false = FALSE + (["no", "n", "f", "0"] if is_given else [])
        lower = text.str.to_lowercase()
        return like, only(lower.is_in(true), lower.is_in(true + false))
    values = lists.parse_lists(text)
    width = like.width or lists.usual_width(values)
    if not width or not (is_given or _is_mostly(values.list.len() == width)):
        return like, values.clear(len(values))
    return ColumnType("list", width=width), lists.as_vectors(table, column, values, width)


def _with_bounds(
    table: Table, column: str, text: pl.Series, plain: Typed, like: ColumnType | None
) -> tuple[pl.Series, ColumnType, pl.Series]:
    """Numbers among which some cells are bounds or words, with the cells that are not gaps."""
    others = text.filter(plain[1].is_null()).drop_nulls()
    if like is None and (plain[1].drop_nulls().n_unique() < 2 or bounds.are_ranges(others)):
        return text, *plain
    is_bound = others.str.contains(bounds.SHAPE)
    gaps = like.gaps if like else bounds.words_for_gaps(others.filter(~is_bound), plain[1])
    if not gaps and not is_bound.any():
        return text, *plain
    cells = bounds.as_numbers(only(text, ~text.str.to_lowercase().is_in(gaps)))
    if unit := plain[0].unit:
        cells = cells.replace("0", f"0 {unit}")
    found, values = _parse(table, column, cells, like or _NUMBER, like is not None)
    if values.count() == cells.count():
        is_gap = text.is_not_null() & cells.is_null()
        changes = {"as a number": (text != cells) & plain[1].is_null(), "as empty": is_gap}
        for reading, is_changed in changes.items():
            if is_changed.any():
                first = int(is_changed.arg_true()[0])
                value = "" if values[first] is None else f" ({values[first]:g})"
                table.warn(
                    f"{table.where(column=column)}: read {quote(text[first])} {reading}{value}, "
                    f"in {counted(int(is_changed.sum()), 'such cell')}"
                )
    return cells, found._replace(gaps=gaps), values


def _present(words: pl.Series) -> pl.Series:
    return only(words, ~words.str.to_lowercase().is_in([*MISSING, "[]"]))


def _written(table: Table, column: str, cells: pl.Series, like: ColumnType | None) -> Typed:
    """A column that has to be typed from its text."""
    words = as_text(cells)
    wanted = like or _likely_type(words)
    if wanted.kind == "text":
        return wanted, words
    text = _present(words)
    if not text.count():
        return _all_missing(table, column, like)

    found, values = _parse(table, column, text, wanted, like is not None)
    if wanted.kind == "number" and wanted.format != times.CLOCK and values.count() < text.count():
        text, found, values = _with_bounds(table, column, text, (found, values), like)
    kind = wanted.kind
    noun = "a time" if wanted.format == times.CLOCK else _NOUNS[wanted.kind]
    fits = only(values.is_not_null(), text.is_not_null())
    if fits.all():
        if found.unit:
            table.warn(f"{table.where(column=column)}: read as numbers in {found.unit}")
        return found, values
    if like:
        table.refuse(column, ~fits, f"is not {noun}: correct or empty the cell")
    if _is_mostly(fits) and kind != "boolean":
        table.refuse(
            column,
            ~fits,
            f"is not {noun} like the rest of the column: correct or empty the cell, "
            f"or {other_readings()}",
        )
    if 2 * values.count() > text.count():
        other = int((~fits).arg_true()[0])
        table.warn(
            f"{table.where(other, column)}: {text[other]!r:.60} is not {noun}, nor are "
            f"{text.count() - values.count() - 1:,} more cells, so the column is read as text"
        )
    return ColumnType("text"), words


def _are_dates(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return cells.dtype in (pl.Date, pl.Datetime)
    return _likely_type(as_text(cells)).kind == "date"


def _as_serials(table: Table, column: str, cells: pl.Series, like: ColumnType) -> Typed:
    """New rows' dates, where the training rows lost their format and have counts of days."""
    kind = ColumnType("date", years=like.years)
    _, days = _stored(table, column, cells, kind) or _written(table, column, cells, kind)
    table.warn(
        f"{table.where(column=column)}: read dates as a spreadsheet's counts of days, "
        "like the numbers in the training rows"
    )
    return like._replace(format=None), dates.to_serials(days)


def _remember(table: Table, column: str, found: ColumnType) -> None:
    """Later batches of a file are read as the first was, and must not contradict it."""
    if found.format and table.formats.setdefault(column, found.format) != found.format:
        raise FileError(
            f"{table.where(0, column)}: the {found.kind}s from here on are written another way "
            f"({found.format}) than those before were read ({table.formats[column]}): "
            "write numbers like 1234.5 and dates like 2024-01-31"
        )


def _takes_plain_numbers(like: ColumnType | None) -> bool:
    return like is None or (like.kind == "number" and like.format != times.CLOCK)


def type_columns(
    table: Table, columns: Mapping[str, ColumnType | None], *, widen: bool = True
) -> dict[str, Typed]:
    """Each column's type and values, with null for what is missing.

    A type that is given fixes the kind, as for new rows that must match training rows. The
    spelling may differ from its format, which only settles what the cells leave open. Without
    `widen`, a compact table's float32 is left for the caller to widen, a column at a time.
    """
    chosen = {wanted: table.frame.get_column(table.column(wanted)) for wanted in columns}
    texts = {
        cells.name: cells
        for wanted, cells in chosen.items()
        if cells.dtype == pl.String and _takes_plain_numbers(columns[wanted])
    }
    plain = numbers.plain_numbers(table, list(texts.values())) if texts else {}
    typed = {}
    for wanted, cells in chosen.items():
        column, like = cells.name, columns[wanted]
        cells = table.cells(column) if widen else unnamed(cells)
        if like and like.kind == "text":
            found = like, as_text(cells)
        elif like and like.kind == "empty":
            found = _all_missing(table, column, like)
        elif column in plain:
            found = ColumnType("number", plain[column].mark), plain[column].values
        elif like and like.kind == "number" and like.years and _are_dates(cells):
            found = _as_serials(table, column, cells, like)
        else:
            found = _stored(table, column, cells, like) or _written(table, column, cells, like)
        if like is None and (days := dates.from_digits(found[1])) is not None:
            found = ColumnType("date", years=dates.span_of(days)), days
        elif like is None and found[0].kind == "number" and found[0].format != times.CLOCK:
            found = found[0]._replace(years=dates.serial_years(found[1])), found[1]
        elif like and like.kind == "date":
            dates.check_century(table, column, found[1], like.years)
        _remember(table, column, found[0])
        typed[wanted] = found[0], found[1].alias(column)
    return typed


def type_column(table: Table, column: str, like: ColumnType | None = None) -> Typed:
    return type_columns(table, {column: like})[column]
