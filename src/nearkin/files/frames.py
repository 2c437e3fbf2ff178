"""Tables that are in memory already."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from nearkin.files.cells import from_values
from nearkin.files.errors import FileError
from nearkin.messages import quote

NAME = "the table"


def is_pandas(source: Any) -> bool:
    pandas = sys.modules.get("pandas")  # nobody holds a pandas frame without importing it
    return pandas is not None and isinstance(source, pandas.DataFrame)


def for_pandas(column: pl.Series) -> Any:
    """Without Arrow, which pandas does not need. Whole numbers stay so beside a gap."""
    import pandas as pd

    if column.dtype.is_nested():
        return np.fromiter(column.to_list(), object, len(column))
    if column.has_nulls() and (column.dtype.is_integer() or column.dtype == pl.Boolean):
        masked = pd.array(column.fill_null(strategy="zero").to_numpy(writable=True))
        masked[column.is_null().to_numpy()] = None
        return masked
    return column.to_numpy(writable=True)


def as_pandas(frame: pl.DataFrame) -> Any:
    import pandas as pd

    return pd.DataFrame({column.name: for_pandas(column) for column in frame})


def _from_pandas(name: str, column: Any) -> pl.Series:
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if column.dtype.name.startswith("period"):
        column = column.dt.to_timestamp()
    if (zone := getattr(column.dtype, "tz", None)) and "/" not in str(zone):
        column = column.dt.tz_convert("UTC")  # Polars has places, but no offsets such as +05:30
    if column.dtype.kind in "biufMm" or column.dtype.name.startswith("str"):
        return pl.Series(name, column, nan_to_null=True)
    if column.dtype.name == "category":  # `to_numpy` would make floats of integers beside a gap
        column = column.cat.rename_categories(column.cat.categories.astype(object))
    # Arrow has no column of mixed types, which objects and categories may be.
    values = column.to_numpy(object, copy=True)
    values[column.isna().to_numpy()] = None
    return from_values(name, values.tolist())


def as_frame(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        return source
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    if is_pandas(source):
        columns = {}
        for key, column in source.items():
            if str(key) in columns:
                raise FileError(f"{NAME} has two columns called {quote(key)}: rename one")
            columns[str(key)] = _from_pandas(str(key), column.rename(None))
        return pl.DataFrame(columns)
    if isinstance(source, Mapping):
        return pl.DataFrame(
            {
                name: from_values(name, list(cells)) if isinstance(cells, list | tuple) else cells
                for name, cells in source.items()
            }
        )
    if hasattr(source, "__arrow_c_stream__"):
        return pl.DataFrame(source)
    raise TypeError(
        f"{type(source).__name__} is not a table: give a path, or a pandas, Polars or Arrow frame"
    )
