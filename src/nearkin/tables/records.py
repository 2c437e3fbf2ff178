"""One row at a time, for serving: plain Python values skip the frame that would be made of them."""

import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin import files, forks
from nearkin.columns import places, text
from nearkin.columns.features import MICROSECONDS_A_DAY, Feature, Features
from nearkin.columns.measures import Cells
from nearkin.files.cells import EXACT_INTEGERS, from_values
from nearkin.files.names import match_name, suggest
from nearkin.messages import quote

_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_REMEMBERED_SPELLINGS = 100_000
_NUMBERS = (float, int, np.float64, np.float32, np.int64, np.int32)


class Prediction(NamedTuple):
    """The answer for one row. What does not apply is None, as is all for a row with no value.

    Attributes
    ----------
    prediction
        A label or a quantity.
    probabilities
        Of each class.
    unusual
        Whether the row is far from all the training rows.
    neighbors
        Their ids, nearest first.
    low, high
        The ends of a quantity's 80% interval.
    """

    prediction: Any
    probabilities: dict[Any, float] | None
    unusual: bool
    neighbors: list[Any]
    low: float | None = None
    high: float | None = None


def as_record(row: Any) -> Mapping[Any, Any] | None:
    """A dict, a pandas row or a named tuple, as a mapping."""
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "_asdict"):
        return row._asdict()
    return row.to_dict() if getattr(row, "ndim", None) == 1 and hasattr(row, "index") else None


def table_of(records: list[Any], wanted: list[str] | None = None) -> files.Table:
    """Rows that are each a mapping. All must have the `wanted` keys; others may come and go."""
    forks.claim_polars()
    rows = [{str(key): value for key, value in checked_record(each).items()} for each in records]
    names = list(dict.fromkeys(key for row in rows for key in row)) if rows else wanted or []
    for name in wanted or ():
        key = match_name(name, names)
        for number, row in enumerate(rows):
            if key not in row:
                which = f"record {number}" if len(rows) > 1 else "the record"
                others = [each for each in row if each not in (wanted or ())]
                hint = f" ({suggest(name, others)})" if others else ""
                raise ValueError(
                    f"{which} has no key {quote(name)}{hint}: add it, "
                    "with None if its value is not known"
                )
    return files.read(
        pl.DataFrame([from_values(name, [_plain(row.get(name)) for row in rows]) for name in names])
    )


def checked_record(row: Any) -> Mapping[Any, Any]:
    if (record := as_record(row)) is None:
        raise TypeError(
            f"a record is a {type(row).__name__}: give a dict from column names to values"
        )
    return record


def _plain(value: Any) -> Any:
    if (
        isinstance(value, list | tuple | np.ndarray)
        and len(value)
        and isinstance(value[0], bool | np.bool_)
    ):
        return np.asarray(value, np.uint8)
    is_gap = type(value).__name__ in ("NAType", "NaTType") or (
        isinstance(value, float) and value != value
    )
    return None if is_gap else value


class _NotPlain(Exception):
    """A value that needs the full rules for cells."""


def _number(value: Any) -> float:
    if value is None:
        return math.nan
    if type(value) not in _NUMBERS or abs(value) >= EXACT_INTEGERS:
        raise _NotPlain
    return float(value)


def _days(value: Any) -> float:
    if type(value) is str and len(value) == 10 and value[4] == value[7] == "-":
        try:
            value = date.fromisoformat(value)
        except ValueError:
            raise _NotPlain from None
    if type(value) is date:
        value = datetime(value.year, value.month, value.day)
    if type(value) is datetime and value.tzinfo is None:
        return float((value - _EPOCH) // _MICROSECOND) / MICROSECONDS_A_DAY
    if value is None:
        return math.nan
    raise _NotPlain


def _coordinates(feature: Feature) -> Callable[[Mapping[Any, Any]], Any]:
    name, width, longitude = feature.name, feature.type.width, feature.longitude

    def place(record: Mapping[Any, Any]) -> Any:
        assert longitude is not None
        degrees = _number(record[name]), _number(record[longitude.name])
        if not all(
            low <= each <= high for each, (low, high) in zip(degrees, places.LIMITS, strict=True)
        ):
            raise _NotPlain
        return places.on_sphere(*degrees).tolist()

    def vector(record: Mapping[Any, Any]) -> Any:
        values = np.asarray(record[name])
        if values.shape != (width,) or values.dtype.kind != "f" or not np.isfinite(values).all():
            raise _NotPlain
        return values.tolist()

    def never(record: Mapping[Any, Any]) -> Any:
        raise _NotPlain

    if feature.offset:
        return never
    single = _days if feature.role == "date" else _number
    return place if longitude else vector if width else lambda record: (single(record[name]),)


class RecordReader:
    """It gives the cells that `Features.read` would. Any number of threads may use one."""

    def __init__(self, features: Features) -> None:
        self._features = features
        self._numbers = list(map(_coordinates, features.numeric))
        self._codes: list[dict[Any, int]] = [{} for _ in features.categorical]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._features,)

    def read(self, record: Mapping[Any, Any]) -> Cells:
        features = self._features
        try:
            numbers = [value for each in self._numbers for value in each(record)]
            spellings = [(type(value := record[each.name]), value) for each in features.categorical]
            codes = list(map(dict.__getitem__, self._codes, spellings))
            texts = [record[each.name] for each in features.texts]
            if not all(isinstance(each, str | None) for each in texts):
                raise _NotPlain
        except (_NotPlain, KeyError, TypeError, ValueError):
            return self._read_in_full(record)
        terms = [
            each.vocabulary.weigh([text.tidy(cell)])
            for each, cell in zip(features.texts, texts, strict=True)
            if each.vocabulary
        ]
        return Cells(np.array([numbers], np.float64), np.array([codes], np.int32), tuple(terms))

    def _read_in_full(self, record: Mapping[Any, Any]) -> Cells:
        cells = self._features.read(table_of([record], self._features.names))
        for feature, codes, code in zip(
            self._features.categorical, self._codes, cells.codes[0].tolist(), strict=True
        ):
            value = record.get(feature.name, ())
            if isinstance(value, str | int | None) and len(codes) < _REMEMBERED_SPELLINGS:
                codes[type(value), value] = code
        return cells
