"""Dates as people write them, each with or without a time of day and a zone."""

from datetime import datetime
from typing import NamedTuple

import polars as pl

from nearkin.files.cells import only
from nearkin.files.table import Table
from nearkin.messages import option

DTYPE = pl.Datetime("us")
ORDERS = ("day first", "month first")
_PARTS = (
    r"(?i)^(?<day>.{6,24}?)(?:(?:T|,? +)(?<hour>[01]?[0-9]|2[0-3]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))? ?(?<half>[ap]m)? ?(?:Z|UTC|GMT)?"
    r"(?:(?<zone_sign>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)
# The shape of a cell, and its format once every separator is a space.
_UNAMBIGUOUS = {
    r"^\d{4}[-/.]\d\d?[-/.]\d\d?$": "%Y %m %d",
    r"^\d\d?\.\d\d?\.\d{4}$": "%d %m %Y",
    r"^\d\d\.\d\d\.\d\d$": "%d %m %y",
    r"^\d\d?[-/. ]+[A-Za-z]{3,9}[-/., ]+\d{4}$": "%d %B %Y",
    r"^\d\d?[-/ ][A-Za-z]{3}[-/ ]\d\d$": "%d %B %y",
    r"^[A-Za-z]{3,9}[-. ]+\d\d?[-, ]+\d{4}$": "%B %d %Y",
}
_AMBIGUOUS = {r"^\d\d?[-/]\d\d?[-/]\d{4}$": "%Y", r"^\d\d?/\d\d?/\d\d$": "%y"}
SHAPE = r"\d[-/.]\d\d?[-/.]\d|\d[-/. ]+[A-Za-z]{3,9}[-/., ]+\d\d|[A-Za-z]{3}[-. ]+\d\d?[-, ]+\d{4}"

_SERIAL_ORIGIN = datetime(1899, 12, 30)
_SERIAL_RANGE = (10_000, 80_000)  # 1927 to 2119; a year or a count is smaller


class Dates(NamedTuple):
    values: pl.Series  # null where a cell is not a date
    order: str | None = None


def _days(text: pl.Series, formats: dict[str, str]) -> pl.Series:
    days = pl.repeat(None, len(text), dtype=pl.Date, eager=True)
    for shape, spelling in formats.items():
        if (fits := text.str.contains(shape)).any():
            spaced = only(text, fits).str.replace_all("[-/., ]+", " ")
            days = days.fill_null(spaced.str.to_date(spelling, strict=False))
    return days


def _time_of_day(parts: pl.DataFrame) -> pl.Series:
    """Since midnight UTC, where a zone is given."""

    def number(part: str) -> pl.Expr:
        return pl.col(part).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("hour"))
    hours = hour.otherwise(number("hour") % 12 + 12 * (half == "pm"))
    zone = 60 * number("zone_hour") + number("zone_minute")
    minutes = number("minute") + pl.when(pl.col("zone_sign") == "-").then(zone).otherwise(-zone)
    seconds = 3600 * hours + 60 * minutes + number("second")
    return parts.select((seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))).to_series()


def _settle_order(table: Table, column: str, differs: pl.Series, trained: str | None) -> str:
    if column in table.formats:
        return table.formats[column]
    if trained:
        table.warn(f"{table.where(column=column)}: read {trained}, as in the training rows")
        return trained
    table.refuse(
        column,
        differs,
        "may have the day or the month first: write dates like 2024-01-31, "
        f"or name the column in {option('ignore')}",
    )


def read_dates(table: Table, column: str, text: pl.Series, trained: str | None) -> Dates:
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    days = _days(parts["day"], _UNAMBIGUOUS)
    day_first, month_first = (
        _days(parts["day"], {shape: f"{start} {year}" for shape, year in _AMBIGUOUS.items()})
        for start in ("%d %m", "%m %d")
    )
    order = None
    if day_first.count() != month_first.count():
        order = ORDERS[month_first.count() > day_first.count()]
    elif (differs := day_first != month_first).any():
        order = _settle_order(table, column, differs, trained)
    days = days.fill_null(month_first if order == ORDERS[1] else day_first)
    return Dates(days.cast(DTYPE) + _time_of_day(parts), order)


def from_serials(numbers: pl.Series) -> pl.Series:
    """Spreadsheets count days; one that loses its cell formats saves the counts."""
    days = numbers.cast(pl.Float64)
    elapsed = (only(days, days.is_between(*_SERIAL_RANGE)) * 86_400).round().cast(pl.Int64)
    moments = pl.select(pl.lit(_SERIAL_ORIGIN, DTYPE) + pl.duration(seconds=pl.lit(elapsed)))
    return moments.to_series().rename(numbers.name)
