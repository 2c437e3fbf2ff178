"""Times of day and durations, as seconds."""

import polars as pl

from nearkin.files.cells import only

CLOCK = "clock"  # the format of a column of numbers that were written as times
# A time of day, within a cell that may have a date too.
TIME = (
    r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\b\.?)?"
    r"|\d\d?(?:\.\d\d)? ?[ap]\.?m\b\.?|\d\d?h\d\d\b"
)
_ELAPSED = (
    r"(?i)^(?:(?<days>-?\d+) ?d(?:ays?)?,? \+?)?(?<sign>-?)"
    r"(?<first>\d{1,5}):(?<second>[0-5]\d)(?::(?<third>[0-5]\d))?(?<fraction>[.,]\d+)?$"
)
_ISO = (
    r"^(?<sign>-?)P(?:(?<days>\d+)D)?"
    r"(?:T(?:(?<first>\d+)H)?(?:(?<second>\d+)M)?(?:(?<third>[\d.]+)S)?)?(?<fraction>)$"
)
SHAPE = rf"(?i)^(?:(?:{TIME})Z?$|(?:-?\d+ ?d(?:ays?)?,? \+?)?-?\d+:\d\d[\d:.,]*$|-?P(?:T\d|\d+D))"
_FORMATS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p")


def time_of_day(text: pl.Series) -> pl.Series:
    """The time since midnight, and null where a cell is not a time of day."""
    if text.str.contains("[^0-9:.]").any():
        text = text.str.to_lowercase().str.replace(r" ?([ap])\.?m\.?$", "${1}m")
        text = text.str.replace(r"^(\d+)[.h](\d\d)", "$1:$2").str.replace(",", ".")
        text = text.str.replace(r"^(\d+)([ap]m)$", "$1:00$2").str.strip_suffix("z")
    times = pl.repeat(None, len(text), dtype=pl.Time, eager=True)
    for spelling in _FORMATS:
        if times.count() < text.count():
            times = times.fill_null(text.str.to_time(spelling, strict=False))
    return times.cast(pl.Duration("us"))


def _elapsed(text: pl.Series, pattern: str) -> pl.Series:
    """Durations are no times of day, and Polars has no parser for them."""
    parts = text.str.extract_groups(pattern).struct.unnest()

    def number(part: str) -> pl.Expr:
        return pl.col(part).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    seconds = 3600 * number("first") + 60 * number("second") + number("third")
    if pattern == _ELAPSED:
        # 59:30 beside 1:02:10, or 4:31.5, is minutes and seconds.
        is_short = pl.col("third").is_null()
        is_race = (is_short & (number("first") > 24)).any() & (~is_short).any()
        in_minutes = is_short & (is_race | (is_short & pl.col("fraction").is_not_null()).any())
        seconds = pl.when(in_minutes).then(seconds / 60).otherwise(seconds)
    sign = pl.col("sign").replace_strict({"": 1, "-": -1}, default=None, return_dtype=pl.Int64)
    return parts.select(86_400 * number("days") + sign * (seconds + number("fraction"))).to_series()


def read_seconds(text: pl.Series) -> pl.Series:
    seconds = _elapsed(text, _ELAPSED)
    if seconds.count() < text.count():
        times = time_of_day(only(text, text.str.contains(SHAPE))).dt.total_microseconds() / 1e6
        durations = _elapsed(only(text, text.str.contains(r"\d")), _ISO)
        seconds = seconds.fill_null(times).fill_null(durations)
    return seconds
