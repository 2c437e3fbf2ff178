"""Property types, and conversions between them that never change a value.

Every column here is a Series with an empty name. Polars would read a name such as `*` or `^a.*$`
as a pattern, so users' names are only ever keys of a dict, until `frame` puts them back on.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin import files
from nearkin.graph.errors import GraphError, GraphTypeError

Numbers: TypeAlias = NDArray[np.integer]
Place: TypeAlias = Callable[[int], str]  # says where the value in a given row came from

TYPES: dict[str, pl.DataType] = {
    "int32": pl.Int32(),
    "uint32": pl.UInt32(),
    "int64": pl.Int64(),
    "uint64": pl.UInt64(),
    "float": pl.Float32(),
    "double": pl.Float64(),
    "string": pl.String(),
    "text": pl.String(),
    "bool": pl.Boolean(),
}


def named_type(name: str) -> pl.DataType:
    scalar = name.lower().removesuffix("[]")
    if scalar not in TYPES:
        raise GraphError(f"unknown type {name!r}: {files.suggest(scalar, list(TYPES))}")
    return pl.List(TYPES[scalar]) if name.endswith("[]") else TYPES[scalar]


def element_type(dtype: Any) -> Any:
    return dtype.inner if isinstance(dtype, pl.List | pl.Array) else dtype


def type_name(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.List):
        return type_name(element_type(dtype)) + "[]"
    other = "null" if dtype == pl.Null else "record"
    return next((name for name, known in TYPES.items() if known == dtype), other)


def frame(columns: Mapping[str, pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([values.alias(name) for name, values in columns.items()])


def unnamed(table: pl.DataFrame) -> dict[str, pl.Series]:
    return {values.name: values.alias("") for values in table.iter_columns()}


def nulls(count: int, dtype: Any = pl.Null) -> pl.Series:
    return pl.Series([], dtype=dtype).clear(count)


def take(values: pl.Series, rows: Numbers) -> pl.Series:
    """The values in the given rows, and null for a row of -1."""
    chosen = pl.Series(rows.astype(np.uint32))
    absent = np.flatnonzero(rows < 0)
    return values.gather(chosen.scatter(absent, None)) if len(absent) else values[chosen]


def assemble(count: int, parts: list[tuple[Numbers, pl.Series]]) -> pl.Series:
    """One column from (rows, values) parts. A later part wins, and other rows are null."""
    if not parts:
        return nulls(count)
    dtype = common_type(values.dtype for _, values in parts)
    if dtype is None:
        kinds = sorted({type_name(values.dtype) for _, values in parts})
        if any(values.dtype.is_nested() for _, values in parts):
            raise GraphError(f"one column cannot mix {' and '.join(kinds)}: take one schema")
        dtype = pl.String()
    source = np.full(count, -1)
    rows = np.concatenate([rows for rows, _ in parts])
    source[rows] = np.arange(len(rows))
    return narrow(take(pl.concat([values.cast(dtype) for _, values in parts]), source))


def common_type(dtypes: Iterable[pl.DataType]) -> pl.DataType | None:
    """The type in which values of all these can be compared, if they are of one kind."""
    given = {dtype for dtype in dtypes if dtype != pl.Null}
    if len(given) <= 1:
        return given.pop() if given else pl.Null()
    if all(dtype.is_integer() for dtype in given):
        return pl.Int128() if pl.UInt64() in given or pl.Int128() in given else pl.Int64()
    if all(dtype.is_numeric() for dtype in given):
        return pl.Float64()
    if all(isinstance(dtype, pl.List) for dtype in given):
        inner = common_type(map(element_type, given))
        return None if inner is None else pl.List(inner)
    return None


def narrow(values: pl.Series) -> pl.Series:
    """Bring integers that were widened to 128 bits back to a property type."""
    if element_type(values.dtype) != pl.Int128:
        return values
    for dtype in (pl.Int64, pl.UInt64):
        try:
            return values.cast(pl.List(dtype) if values.dtype.is_nested() else dtype)
        except pl.exceptions.InvalidOperationError:
            continue
    raise GraphError("whole numbers must fit int64 or uint64: write them with a decimal point")


def _stored_type(dtype: pl.DataType, name: str) -> pl.DataType:
    if dtype in (*TYPES.values(), pl.Int128):
        return dtype
    if dtype.is_integer():
        return pl.Int32() if dtype != pl.UInt128 else pl.Int128()
    if dtype.is_numeric():
        return pl.Float64()
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
        raise GraphTypeError(
            f"property {name!r} holds {dtype}: give numbers, text, booleans or lists of them"
        )
    return pl.String()


def as_property(values: pl.Series, name: str) -> pl.Series:
    """Any column in the nearest property type. Dates and categories become text, and NaN null."""
    dtype = _stored_type(element_type(values.dtype), name)
    is_list = isinstance(values.dtype, pl.List | pl.Array)
    values = narrow(values.alias("").cast(pl.List(dtype) if is_list else dtype))
    return values.fill_nan(None) if values.dtype.is_float() and values.is_nan().any() else values


def elements(lists: pl.Series) -> pl.Series:
    # Older Polars has no option to keep an empty or null list from giving a null.
    return lists.filter(lists.list.len() > 0).explode()


def lengths(lists: pl.Series) -> NDArray[np.int64]:
    return lists.list.len().fill_null(0).to_numpy().astype(np.int64)


def convert(
    values: pl.Series, dtype: pl.DataType, place: Place, row_of: Callable[[int], int] = int
) -> pl.Series:
    """The same values in another type, or an error for the first that the type cannot hold.

    `row_of` gives the row that a value is from, where the values are the elements of lists.
    """
    if values.dtype == dtype:
        return values
    if values.null_count() == len(values):
        return nulls(len(values), dtype)
    if isinstance(values.dtype, pl.List) and isinstance(dtype, pl.List):
        convert(
            elements(values),
            element_type(dtype),
            place,
            lambda item: int(np.searchsorted(lengths(values).cumsum(), item, "right")),
        )
        return values.cast(dtype)
    if values.dtype.is_numeric() and dtype.is_numeric():
        result = values.cast(dtype, strict=False)
        if dtype.is_float():
            lost = result.is_infinite() & values.cast(pl.Float64).is_finite()
        else:
            lost = result.cast(values.dtype, strict=False).ne_missing(values)
        if not lost.any():
            return result
    else:
        lost = values.is_not_null()
    first = lost.arg_true()[0]
    row = row_of(first)
    raise GraphError(misfit(place(row), values.slice(first, 1).to_list()[0], dtype), row)


def misfit(place: str, value: Any, dtype: pl.DataType) -> str:
    return (
        f"{place}: {value!r:.60} does not fit the type {type_name(dtype)}, "
        "so change the value or the type"
    )
