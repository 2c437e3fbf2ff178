"""Tables that are in memory already."""

import sys
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl

from nearkin.files.cells import from_values
from nearkin.files.errors import FileError
from nearkin.messages import quote

NAME = "the table"


def _from_pandas(name: str, column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    is_typed = column.dtype.kind in "biufMm" or column.dtype.name.startswith("str")
    if is_typed and not hasattr(column, "sparse") and find_spec("pyarrow"):
        return pl.Series(name, column)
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
            columns[str(key)] = _from_pandas(str(key), column)
        return pl.DataFrame(columns)
    if isinstance(source, Mapping) or hasattr(source, "__arrow_c_stream__"):
        return pl.DataFrame(source)
    raise TypeError(
        f"{type(source).__name__} is not a table: give a path, or a pandas, Polars or Arrow frame"
    )
