"""Dates as people write them, each with or without a time of day and a zone.

A cell is split into its day, time and zone, and Polars parses each by a list of formats.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple, NoReturn

import numpy as np
import polars as pl

from nearkin.columns import centuries, times
from nearkin.columns.centuries import YearSpan
from nearkin.files.cells import only
from nearkin.files.table import Table
from nearkin.messages import option

DTYPE = pl.Datetime("us")
ORDERS = ("day first", "month first")
# The year comes last in C's and Twitter's `Tue Aug 15 10:15:00 +0000 2023`.
_PARTS = (
    rf"(?i)^(?<day>.{{6,40}}?)(?:(?:[T_:]|,? +(?:at +|- )?)(?<time>{times.TIME}) ?"
    r"(?<zone>[A-Z]{1,4})? ?(?<offset>[-+]\d\d?(?::?\d\d)?)?(?<year> \d{4})?)?$"
)
_ISO = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d+)?)?$"
# Those abbreviations that mean one thing, or nearly always do, with their hours from UTC.
_ZONES = {"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2}
_ZONES |= {"EET": 2, "EEST": 3, "MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10}
_ZONES |= {"AEDT": 11, "NZST": 12, "NZDT": 13, "EDT": -4, "EST": -5, "CDT": -5, "CST": -6}
_ZONES |= {"MDT": -6, "MST": -7, "PDT": -7, "PST": -8, "AKDT": -8, "AKST": -9, "HST": -10}
# German, French, Spanish, Italian, Portuguese and Dutch, but only between a day and a year.
_FOREIGN = r"^(\d\d?)\.?[- ](?:de )?({})[a-z\xe0-\xff]{{0,7}}\.?[- ](?:de )?(\d{{4}})"
_FOREIGN_MONTHS = (
    *("j[a\xe4]n|ene|gen", "f[e\xe9][bv]", "m[a\xe4]a?r|mr[zt]", "a[pvb]r", "ma[iyg]|mei"),
    *("jui?n|giu", "jui?l|lug", "aug|ao[u\xfb]|ago", "se[pt]", "o[cktu]t", "nov", "d[e\xe9i][cz]"),
)
_TIDYING = {
    **{_FOREIGN.format(name): f"$3-{month}-$1" for month, name in enumerate(_FOREIGN_MONTHS, 1)},
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* +": "",
    r"(\d)(?:st|nd|rd|th)(?: of)?": "$1",
    r"sept\b": "sep",
    r"^(\d{4}) ?[\u5e74\ub144] ?(\d+) ?[\u6708\uc6d4] ?(?:(\d+) ?[\u65e5\uc77c])?$": "$1-$2-$3",
    r"^(q[1-4])[-/ ]?(\d{4})$": "$2$1",
    r"(\d)([a-z])": "$1 $2",
    r"([a-z])(\d)": "$1 $2",
    r"[-/., ]*([a-z]+)[-/., ']*|, *": " $1 ",
    r"([./]) +": "$1",
    r" +": " ",
}
_QUARTERS = {f" q {quarter}": f"-{3 * quarter - 2:02}" for quarter in (1, 2, 3, 4)}
# The shape of a day, and its format once every separator is a space and a missing day is 1.
_UNAMBIGUOUS = {
    r"\d{4}[-/. ]\d\d?[-/. ]\d\d?": "%Y %m %d",
    r"\d\d?\.\d\d?\.\d{4}": "%d %m %Y",
    r"\d\d\.\d\d\.\d\d": "%d %m %y",
    r"\d\d? [a-z]+ \d{4}": "%d %B %Y",
    r"\d\d? [a-z]+ \d\d": "%d %B %y",
    r"[a-z]+ \d\d?[-/ ]\d{4}": "%B %d %Y",
    r"[a-z]+ \d\d?[-/ ]\d\d": "%B %d %y",
    r"\d{4} [a-z]{3,} \d\d?": "%Y %B %d",
    r"(?:19|20)\d{6}": "%Y%m%d",
    r"[12]\d{3}[-/]\d\d?": "%Y %m",
    r"\d\d?[-/][12]\d{3}": "%m %Y",
    r"[a-z]+ \d{4}": "%B %Y",
    r"[a-z]+ \d\d": "%B %y",
    r"\d{4} [a-z]+": "%Y %B",
    r"\d{4} m \d\d?": "%Y m %m",
    r"\d{4} w \d\d?": "%G w %V",
}
_AMBIGUOUS = {r"\d\d?[-/]\d\d?[-/]\d{4}": "%Y", r"\d\d?[-/]\d\d?[-/]\d\d": "%y"}
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
COMPACT = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d"
SHAPE = (
    rf"(?i)\d[-/.] ?\d\d?[-/.] ?\d|\d(?:st|nd|rd|th)?(?: of)?[-/. ]*{_MONTH}(?:[-/., ']*\d\d|$)"
    rf"|\b{_MONTH}[-./, ']+\d|^[12]\d{{3}}(?:[-/]\d\d?$|[- ]?[QWM]\d| ?[\u5e74\ub144])"
    rf"|^(?:\d\d?[-/]|Q\d[-/ ]?)[12]\d{{3}}$|^{COMPACT}(?:$|[T ]\d)|"
) + _FOREIGN.format("|".join(_FOREIGN_MONTHS))

_SERIAL_ORIGIN = datetime(1899, 12, 30)
_SERIAL_RANGE = (10_000, 80_000)  # 1927 to 2119; a year or a count is smaller


class Dates(NamedTuple):
    values: pl.Series  # null where a cell is not a date
    order: str | None = None
    years: YearSpan | None = None


def _tidied(days: pl.Series) -> pl.Series:
    days = days.str.to_lowercase()
    if days.str.contains(r"[^\d/.-]").any():
        for pattern, replacement in _TIDYING.items():
            days = days.str.replace_all(pattern, replacement)
    return days.str.strip_chars(" -.").str.replace_many(list(_QUARTERS), list(_QUARTERS.values()))


def _days(text: pl.Series, formats: dict[str, str]) -> pl.DataFrame:
    """Each `day`, and whether its year `is_short`, in which case its century means nothing."""
    days = pl.repeat(None, len(text), dtype=pl.Date, eager=True)
    is_short = np.zeros(len(text), bool)
    for shape, spelling in formats.items():
        if (
            days.count() < text.count()
            and (fits := text.str.contains(f"(?-u)^{shape}$").fill_null(False)).any()
        ):
            spaced = only(text, fits).str.replace_all("[-/. ]+", " ")
            if "%d" not in spelling:
                spaced = spaced + " 1"
                spelling = spelling + (" %u" if "%V" in spelling else " %d")
            days = days.fill_null(spaced.str.to_date(spelling, strict=False))
            is_short |= fits.to_numpy() & ("%y" in spelling)
    return pl.DataFrame({"day": days, "is_short": is_short})


def _time_in_day(parts: pl.DataFrame) -> pl.Series:
    """Since midnight UTC, where a zone is given."""
    elapsed = times.time_of_day(parts["time"].fill_null("0:00"))
    if parts["zone"].count():
        hours = parts["zone"].fill_null("Z").str.to_uppercase().replace_strict(_ZONES, default=None)
        elapsed -= (hours.cast(pl.Int64) * 3_600_000_000).cast(pl.Duration("us"))
    if parts["offset"].count():
        offsets = parts["offset"].fill_null("+00").str.replace(r"^(.)(\d)(:|$)", "${1}0$2$3")
        noon = ("2000-01-01 12:00" + offsets).str.to_datetime("%F %R%#z", strict=False)
        elapsed += noon.dt.replace_time_zone(None).cast(DTYPE) - datetime(2000, 1, 1, 12)
    return elapsed


class _Reader(NamedTuple):
    """The days of one column. Each distinct spelling is parsed once."""

    table: Table
    column: str
    cells: pl.Series
    spellings: pl.Series

    def refuse(self, bad: pl.Series, doubt: str) -> NoReturn:
        remedy = f"write dates like 2024-01-31, or name the column in {option('ignore')}"
        is_bad = self.cells.is_in(self.spellings.filter(bad).implode())
        self.table.refuse(self.column, is_bad, f"{doubt}: {remedy}")

    def settle_order(self, differs: pl.Series, trained: str | None) -> str:
        if self.column in self.table.formats:
            return self.table.formats[self.column]
        if not trained:
            self.refuse(differs, "may have the day or the month first")
        where = self.table.where(column=self.column)
        self.table.warn(f"{where}: read {trained}, as in the training rows")
        return trained

    def read(self, trained: str | None) -> tuple[pl.DataFrame, str | None]:
        text = _tidied(self.spellings)
        day_first, month_first = (
            _days(text, {shape: f"{start} {year}" for shape, year in _AMBIGUOUS.items()})
            for start in ("%d %m", "%m %d")
        )
        order, counts = None, (day_first["day"].count(), month_first["day"].count())
        if counts[0] != counts[1]:
            order = ORDERS[counts[1] > counts[0]]
        elif (differs := day_first["day"] != month_first["day"]).any():
            order = self.settle_order(differs, trained)
        chosen = month_first if order == ORDERS[1] else day_first
        # 24-01-31 is no day in 2031 if, read that way, the days stay put while the years wander.
        year_first = _days(text, {r"\d\d[-/]\d\d[-/]\d\d": "%y %m %d"})["day"]
        is_open = trained is None and year_first.count() >= max(*counts, 3)
        if is_open and 2 * year_first.dt.year().n_unique() < chosen["day"].dt.year().n_unique():
            self.refuse(year_first.is_not_null(), "may have the year first")
        sure = _days(only(text, chosen["day"].is_null()), _UNAMBIGUOUS)
        day = sure["day"].fill_null(chosen["day"])
        return pl.DataFrame([day, sure["is_short"] | chosen["is_short"]]), order

    def in_centuries(
        self, days: pl.DataFrame, trained: YearSpan | None, is_given: bool
    ) -> tuple[pl.Series, YearSpan | None]:
        day = days["day"]
        is_short = (days["is_short"] & day.is_not_null()).to_numpy()
        if not is_short.any():
            return day, None
        years = day.dt.year().fill_null(2000).to_numpy().astype(np.int64)
        span = span_of(day.filter(~is_short))
        doubtful = np.zeros(len(day), bool)
        if is_given or span:
            found = centuries.near(trained if is_given else span, years[is_short] % 100)
        else:
            found = centuries.alone(years[is_short] % 100)
        shifts = np.zeros(len(day), np.int64)
        shifts[is_short], doubtful[is_short] = found[0] - years[is_short], found[1]
        if doubtful.any():
            self.refuse(pl.Series(doubtful), "may be in either century")
        day = day.dt.offset_by(pl.Series(shifts).cast(pl.String) + "y")
        whole = span_of(day)
        return day, whole and whole._replace(is_guessed=span is None)


def span_of(dates: pl.Series) -> YearSpan | None:
    years = pl.DataFrame({"a": dates}).select(a=pl.col("a").min(), b=pl.col("a").max())
    first, last = years.select(pl.all().dt.year()).row(0)
    return None if first is None else YearSpan(first, last)


def check_century(table: Table, column: str, dates: pl.Series, trained: YearSpan | None) -> None:
    """New rows with full years must agree with the century that was guessed in training."""
    if trained and trained.is_guessed:
        years = dates.dt.year().fill_null(trained.first).to_numpy().astype(np.int64)
        if (astray := centuries.are_astray(trained, years)).any():
            problem = (
                f"is a century from the training rows, whose years were read as {trained.first} to "
                f"{trained.last}: write their years with four digits"
            )
            table.refuse(column, pl.Series(astray), problem)


def read_dates(
    table: Table,
    column: str,
    text: pl.Series,
    trained: tuple[str | None, YearSpan | None] | None,
) -> Dates:
    """`trained` is the order and the years of the training rows, if these are new rows."""
    if text.str.contains(_ISO).all():  # a short cut for the commonest spelling
        moments = text.str.replace(" ", "T", literal=True).str.to_datetime(
            "%FT%T%.f", time_unit="us", strict=False
        )
        moments = moments.fill_null(text.str.to_date("%F", strict=False).cast(DTYPE))
        return Dates(moments, None, span_of(moments))
    text = text.str.replace(rf"^({COMPACT})[T ](\d\d)(\d\d)(\d\d)", "$1 $2:$3:$4")
    text = text.str.replace(r"(\d \d\d)\.(\d\d)\.(\d\d)", "$1:$2:$3")  # as Oracle writes times
    parts = text.str.replace_all("\u202f", " ").str.extract_groups(_PARTS).struct.unnest()
    cells = parts["day"] + parts["year"].fill_null("")
    reader = _Reader(table, column, cells, cells.drop_nulls().unique())
    order, years = trained or (None, None)
    found, order = reader.read(order)
    days, years = reader.in_centuries(found, years, trained is not None)
    moments = cells.replace_strict(reader.spellings, days, default=None, return_dtype=pl.Date)
    moments = moments.cast(DTYPE)
    if parts["time"].count():
        moments += _time_in_day(parts)
    return Dates(moments, order, years or span_of(moments))


def _are_between(numbers: pl.Series, low: int, high: int) -> bool:
    extremes: Iterator[Any] = (each() for each in (numbers.first, numbers.min, numbers.max))
    return all(each is None or low <= each <= high for each in extremes)


def from_digits(numbers: pl.Series) -> pl.Series | None:
    """Whole numbers as dates, if every one is a day like 20240131."""
    if not numbers.dtype.is_integer() or not numbers.count():
        return None
    if not _are_between(numbers, 19_000_101, 20_991_231):
        return None
    days = numbers.cast(pl.String).str.to_date("%Y%m%d", strict=False)
    return days.cast(DTYPE) if days.count() == numbers.count() else None


def serial_years(numbers: pl.Series) -> YearSpan | None:
    """The years that some numbers span, if they could all be a spreadsheet's counts of days."""
    if not numbers.dtype.is_numeric() or not _are_between(numbers, *_SERIAL_RANGE):
        return None
    days = from_serials(pl.Series([numbers.min(), numbers.max()]))
    return None if days.has_nulls() else span_of(days)


def to_serials(dates: pl.Series) -> pl.Series:
    return (dates - _SERIAL_ORIGIN).dt.total_microseconds() / 86_400e6


def from_serials(numbers: pl.Series) -> pl.Series:
    """Spreadsheets count days; one that loses its cell formats saves the counts."""
    days = numbers.cast(pl.Float64)
    elapsed = (only(days, days.is_between(*_SERIAL_RANGE)) * 86_400).round().cast(pl.Int64)
    moments = pl.select(pl.lit(_SERIAL_ORIGIN, DTYPE) + pl.duration(seconds=pl.lit(elapsed)))
    return moments.to_series().rename(numbers.name)
