"""Tables that are in memory already."""

import sys
from collections.abc import Mapping
from typing import Any

import polars as pl

from nearkin.files.cells import from_values
from nearkin.files.errors import FileError
from nearkin.messages import quote

NAME = "the table"


def _from_pandas(name: str, column: Any) -> pl.Series:
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if column.dtype.name.startswith("period"):
        column = column.dt.to_timestamp()
    if (zone := getattr(column.dtype, "tz", None)) and "/" not in str(zone):
        column = column.dt.tz_convert("UTC")  # Polars has places, but no offsets such as +05:30
    if column.dtype.kind in "biufMm" or column.dtype.name.startswith("str"):
        return pl.Series(name, column, nan_to_null=True)
    # Arrow has no column of mixed types, which objects and categories may be.
    values = column.to_numpy(object, copy=True)
    values[column.isna().to_numpy()] = None
    return from_values(name, values.tolist())


def as_frame(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        return source
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    pandas = sys.modules.get("pandas")  # nobody holds a pandas frame without importing it
    if pandas and isinstance(source, pandas.DataFrame):
        columns = {}
        for key, column in source.items():
            if str(key) in columns:
                raise FileError(f"{NAME} has two columns called {quote(key)}: rename one")
            columns[str(key)] = _from_pandas(str(key), column.rename(None))
        return pl.DataFrame(columns)
    if isinstance(source, Mapping) or hasattr(source, "__arrow_c_stream__"):
        return pl.DataFrame(source)
    raise TypeError(
        f"{type(source).__name__} is not a table: give a path, or a pandas, Polars or Arrow frame"
    )
