"""Cells as text, and Python values as cells."""

import json
import numbers
from datetime import date, datetime
from string import ascii_lowercase
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

# Missing in a column of numbers, dates, booleans or lists. In text, NA may be Namibia.
MISSING = frozenset(
    [
        *("", "?", "-", "--", "\u2013", "\u2014", ".", "na", "n/a", "n.a.", "<na>", "nan", "-nan"),
        *("nat", "null", "none", "missing", "\\n", *(f".{letter}" for letter in ascii_lowercase)),
        *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"),
        *("#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#n/d", "#\xa1valor!", "#\xa1div/0!"),
        *(f"err:{code}" for code in (502, 503, 504, 508, 511, 522)),
    ]
)
PADDING = " \t\r\n\x00\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"
_UNTIDY = r"^$|^[ '=]| $|[^ -~]"
EXACT_INTEGERS = 2**53
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # all that are exact


def to_json(value: Any) -> str:
    def plain(item: Any) -> Any:
        return item.tolist() if isinstance(item, np.ndarray | np.generic) else str(item)

    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=plain)


def _on_the_clock(durations: pl.Series) -> pl.Series:
    """As a spreadsheet shows them: 26:00:00."""
    assert isinstance(durations.dtype, pl.Duration)
    nanoseconds = {"ms": 10**6, "us": 10**3, "ns": 1}[durations.dtype.time_unit]
    ticks, hour = durations.to_physical(), 3600 * 10**9 // nanoseconds
    rest = (ticks.abs() % hour * nanoseconds).cast(pl.Time).dt.to_string(":%M:%S%.f")
    text = (ticks.abs() // hour).cast(pl.String) + rest
    return ("-" + text).zip_with((ticks < 0).fill_null(False), text).alias(durations.name)


def flattened(cells: pl.Series) -> pl.Series:
    """Cells that a flat file has no type for, as text: lists and records become JSON."""
    cells = unnamed(cells)
    if cells.dtype.is_nested():
        record = cells.to_frame().select(pl.struct("cell").struct.json_encode())
        text = record.to_series().str.strip_prefix('{"cell":').str.strip_suffix("}")
        return only(text, cells.is_not_null())
    if cells.dtype == pl.Binary:
        return cells.bin.encode("hex")
    if cells.dtype == pl.Duration:
        return _on_the_clock(cells)
    if cells.dtype == pl.Object:
        return flattened(from_values(cells.name, cells.to_list()))
    return cells


def unnamed(cells: pl.Series) -> pl.Series:
    """Polars reads a name such as `*` or `^x$` as a pattern, even in a series' own methods."""
    return cells.alias("cell")


def by_position(frame: pl.DataFrame) -> pl.DataFrame:
    """`unnamed` for a frame: its columns are called 0, 1, 2 and so on."""
    frame = frame.clone()
    frame.columns = [str(number) for number in range(frame.width)]
    return frame


def only(values: pl.Series, keep: pl.Series) -> pl.Series:
    """The values where `keep` is true, and null elsewhere."""
    return pl.select(pl.when(unnamed(keep)).then(unnamed(values))).to_series().rename(values.name)


def _telling(text: pl.Series) -> pl.Series:
    """The cells that show every spelling: the distinct ones, where those are quick to find."""
    return text.unique() if len(text) > 1000 and text.head(200).n_unique() < 100 else text


def as_text(cells: pl.Series) -> pl.Series:
    """Cells as they are meant: without padding, accents in one form, and null if blank."""
    if cells.dtype.is_float():
        # A frame with gaps holds the label 1 as 1.0.
        return (
            unnamed(cells).fill_nan(None).cast(pl.String).str.strip_suffix(".0").alias(cells.name)
        )
    text = flattened(cells).cast(pl.String)
    if not _telling(text).str.contains(_UNTIDY).any():
        return text.alias(cells.name)
    text = text.str.strip_chars(PADDING)
    # Single quotes, and the marks that keep a formula or a code such as 007 as text.
    if (text.str.starts_with("'") | text.str.starts_with('="')).any():
        text = text.str.replace(r"""(?s)^(?:'([^']*)'|'([-+=@].+)|="([^"]*)")$""", "$1$2$3")
    if not is_ascii(text):
        text = text.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    return only(text, text != "").alias(cells.name)


def whole_as_integers(floats: pl.Series) -> pl.Series:
    values = floats.drop_nulls().to_numpy() if floats.null_count() else floats.to_numpy()
    is_whole = (values == np.floor(values)).all() and (np.abs(values) < EXACT_INTEGERS).all()
    return floats.cast(pl.Int64) if is_whole else floats


def decimal_scale(narrow: NDArray[np.float32]) -> Any:
    """For each column, the largest power of ten that keeps its numbers under 2**23."""
    largest = np.fmax.reduce(np.abs(narrow), axis=0, initial=1e-15).astype(np.float64)
    return np.atleast_1d(_POWERS_OF_TEN[np.searchsorted(_POWERS_OF_TEN[1:], 2**23 / largest)])


def short_decimals(narrow: NDArray[np.float32], scale: Any) -> NDArray[np.float64]:
    """The decimals that some float32 were rounded from, if they had few enough digits.

    With `x * scale` under 2**23, float32 moves it by less than a half, so rounding gives its digits
    back, and their quotient by a power of ten is what parsing gives. Fewer rows only raise `scale`.
    """
    wide = narrow * scale
    return np.divide(np.rint(wide, out=wide), scale, out=wide)


def widened(cells: pl.Series) -> pl.Series:
    """A column of a compact table, with the numbers that its file has."""
    if cells.dtype != pl.Float32:
        return cells
    narrow = cells.to_numpy()
    return pl.Series(cells.name, short_decimals(narrow, decimal_scale(narrow)), nan_to_null=True)


def is_ascii(text: pl.Series) -> bool:
    cell = pl.first().str
    return bool(text.to_frame("cell").select((cell.len_bytes() == cell.len_chars()).all()).item())


def fold_text(cells: pl.Series) -> pl.Series:
    """The key under which categories match: blind to case, spacing, width and a final period."""
    text = unnamed(as_text(cells))
    if not is_ascii(text):
        text = text.str.normalize("NFKC").str.to_uppercase()  # so that \u00df matches SS
    text = text.str.to_lowercase().str.replace_all(r"\s{2,}|[^\S ]", " ")
    if text.str.ends_with(".").any():
        text = text.str.replace(r"(\p{L})\.$", "$1")
    return text.alias(cells.name)


def _integer_type(values: list[Any]) -> type[pl.DataType] | None:
    low, high = min(values), max(values)
    if low >= -(2**63) and high < 2**63:
        return pl.Int64
    return pl.UInt64 if low >= 0 and high < 2**64 else None


def _is_vector(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1 and value.dtype.kind in "iuf"
    return isinstance(value, list | tuple) and set(map(type, value)) <= {int, float}


def from_values(name: str, values: list[Any]) -> pl.Series:
    """A column of Python values. One of mixed types becomes text, so that no value is changed."""
    present = [value for value in values if value is not None]
    types = set(map(type, present))

    def are(*kinds: type) -> bool:
        return all(issubclass(found, kinds) for found in types)

    if are(str):
        return pl.Series(name, values, pl.String)
    if are(bool, np.bool_):
        return pl.Series(name, [None if value is None else bool(value) for value in values])
    if bool not in types and are(numbers.Integral):
        if dtype := _integer_type(present):
            return pl.Series(name, values, dtype)
    elif bool not in types and are(numbers.Real):
        if all(isinstance(value, float) or abs(value) <= EXACT_INTEGERS for value in present):
            return pl.Series(name, values, pl.Float64, strict=False)
    elif types == {date} or (are(datetime) and len({value.tzinfo for value in present}) == 1):
        return pl.Series(name, values)
    elif all(map(_is_vector, present)):
        arrays = [None if value is None else np.asarray(value) for value in values]
        kinds = {array.dtype for array in arrays if array is not None and array.size}
        if (common := np.result_type(*kinds or [float])).kind != "O":
            items = [None if array is None else pl.Series(array.astype(common)) for array in arrays]
            return pl.Series(name, items, pl.List(pl.Series(np.empty(0, common)).dtype))

    def spell(value: Any) -> str:
        return to_json(value) if isinstance(value, bool | list | dict | np.ndarray) else str(value)

    return pl.Series(name, [None if value is None else spell(value) for value in values], pl.String)
