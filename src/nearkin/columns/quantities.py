"""A label column as quantities, and predictions written as its cells are."""

import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.columns.kinds import ColumnType, type_column
from nearkin.files import Table
from nearkin.files.cells import as_text, unnamed
from nearkin.files.errors import FileError

_NUMBER = ColumnType("number")
_LARGEST = 1e150  # whose square float64 still holds
_DIGITS = 6  # that are kept of a column's range


def read(table: Table, column: str, *, strict: bool = True) -> Any:
    """The numbers of rows that all have a label. Unless `strict`, None for any other cells."""
    cells = unnamed(table.frame[column])
    if not strict and not cells.dtype.is_numeric():
        is_text = cells.dtype == pl.String and cells.head(200).str.contains(r"^\W*\d").all()
        if not is_text or cells.str.contains(r"^\s*0\d").any():  # codes, such as postcodes
            return None
    try:
        values = unnamed(type_column(table, column, _NUMBER)[1]).cast(pl.Float64)
        if (bad := values.is_null() | (values.abs() > _LARGEST)).any():
            table.refuse(
                column, bad, f"is not a number up to {_LARGEST:g}: correct or empty the cell"
            )
    except FileError:
        if strict:
            raise
        return None
    return values.to_numpy()


def _decimals(known: NDArray[Any]) -> int:
    """The places after the point that a column's numbers are given to, or that are worth giving."""
    worth = _DIGITS - 1 - int(np.floor(np.log10(np.ptp(known) or np.abs(known).max() or 1)))
    sample = known[:: len(known) // 1000 + 1]
    exact = (
        places
        for places in range(max(worth, 0))
        if np.allclose(sample.round(places), sample, 1e-6, 0)
    )
    return next(exact, max(worth, 0))


def rounded(found: pl.DataFrame, known: NDArray[Any]) -> pl.DataFrame:
    """Predictions as precise as the `known` numbers are, in intervals that still hold them."""
    places = _decimals(known)
    prediction, low, high = (found[name] * 10.0**places for name in ("prediction", "low", "high"))
    whole = prediction.round(), low.floor(), high.ceil()
    return found.with_columns(
        pl.Series(each.name, each.to_numpy() / 10.0**places, nan_to_null=True) for each in whole
    )


def spelt(table: Table, column: str, labelled: NDArray[np.int64], values: pl.Series) -> pl.Series:
    """Numbers as text with the decimal mark and the unit of the column's `labelled` cells."""
    kind = type_column(table.take(labelled), column, _NUMBER)[0] if len(labelled) else _NUMBER
    shown = values.drop_nulls().to_numpy() * (100 if kind.unit == "%" else 1)
    unit = kind.unit or ""
    cells = as_text(table.frame[column].gather(labelled[:1]))
    before = re.match(rf"[-+(]?({re.escape(unit)} ?)", cells[0]) if unit else None
    pattern = before[1] + "{}" if before else "{}" + " " * (unit not in ("", "%")) + unit
    texts = [pattern.format(f"{value:.15g}".replace(".", kind.format or ".")) for value in shown]
    return (
        pl.Series(dtype=pl.String)
        .clear(len(values))
        .scatter(values.is_not_null().arg_true(), texts)
    )
