"""The columns that prediction adds, and the user's table with them in it."""

import re
import sys
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.files import Table
from nearkin.files.cells import as_text, only, unnamed
from nearkin.predict.vote import Votes

_ADDED = re.compile(r"(prediction|filled|vote_share|runner_up|tied|neighbors)(_\d+)?")
_SHARE_DIGITS = 4


def added_to(table: Table) -> set[str]:
    """The columns that an earlier run added. They were made from the labels, so would leak them."""
    names = {name for name in table.frame.columns if _ADDED.fullmatch(name)}
    return names if {"vote_share", "runner_up"} <= names else set()


def answers(
    labels: pl.Series, votes: Votes, blind: NDArray[np.bool_], min_share: float
) -> pl.DataFrame:
    """A doubtful row has no prediction but keeps its share. A blind row has nothing."""

    def named(classes: NDArray[np.int64], keep: NDArray[np.bool_]) -> pl.Series:
        return labels.gather(only(pl.Series(classes), pl.Series(keep)))

    shares, known = votes.share.round(_SHARE_DIGITS), pl.Series(~blind)
    return pl.DataFrame(
        {
            "prediction": named(votes.winner, ~blind & (shares >= min_share)),
            "vote_share": only(pl.Series(shares), known),
            "runner_up": named(votes.runner_up, ~blind & (votes.runner_up >= 0)),
            "tied": only(pl.Series(votes.tied), known),
        }
    )


def neighbor_ids(ids: pl.Series, rows: NDArray[np.int64], blind: NDArray[np.bool_]) -> pl.Series:
    lists = ids.gather(rows.ravel()).reshape(rows.shape).arr.to_list()
    return only(lists, pl.Series(~blind)).rename("neighbors")


def spread(found: pl.DataFrame, positions: NDArray[np.int64], count: int) -> pl.DataFrame:
    """`count` rows that are empty, but for those of `found` at `positions`."""
    places = pl.Series(dtype=pl.Int64).clear(count).scatter(positions, np.arange(len(positions)))
    return pl.DataFrame([column.gather(places) for column in found])


def beside(source: Any, table: Table, added: pl.DataFrame, fill: pl.Series | None = None) -> Any:
    """The user's table, with `added` on its right and the cells of `fill` in its own column.

    A pandas frame comes back as one, with its index. Anything else comes back as a Polars frame.
    """
    suffix, number = "", 1
    while any(table.has(name + suffix) for name in added.columns):
        number += 1
        suffix = f"_{number}"
    if suffix:
        table.warn(f"{table.name} has a column named like a new one, so these end in {suffix}")
    columns = [column.rename(column.name + suffix) for column in added]
    pandas = sys.modules.get("pandas")  # nobody holds a pandas frame without importing it
    if pandas and isinstance(source, pandas.DataFrame):
        result = source.assign(**{column.name: _for_pandas(column, pandas) for column in columns})
        if fill is not None:
            place = table.frame.get_column_index(fill.name)
            result.isetitem(place, _filled_in_pandas(source.iloc[:, place], unnamed(fill)))
        return result
    frame = table.frame.hstack(columns)
    if fill is not None:
        place = frame.get_column_index(fill.name)
        frame.replace_column(
            place, _filled(unnamed(frame.to_series(place)), unnamed(fill)).alias(fill.name)
        )
    return frame


def _filled(cells: pl.Series, fill: pl.Series) -> pl.Series:
    """The column keeps its type if that can hold the new labels, and otherwise becomes text."""
    if cells.dtype == pl.Null:
        return fill
    try:
        is_dated = cells.dtype.is_temporal() and fill.dtype == pl.String
        dtype: Any = cells.dtype
        converted = fill.str.strptime(dtype) if is_dated else fill.cast(dtype)
        fits = as_text(converted).equals(as_text(fill))
    except (pl.exceptions.PolarsError, ValueError):
        fits = False
    if not fits:
        cells, converted = cells if cells.dtype == pl.String else as_text(cells), as_text(fill)
    return converted.zip_with(fill.is_not_null(), cells)


def _filled_in_pandas(cells: Any, fill: pl.Series) -> Any:
    positions, labels = fill.is_not_null().arg_true().to_numpy(), fill.drop_nulls().to_numpy()
    cells = cells.copy()
    try:
        cells.iloc[positions] = labels
    except (TypeError, ValueError):
        cells = cells.astype(object)
        cells.iloc[positions] = labels
    return cells


def _for_pandas(column: pl.Series, pandas: Any) -> Any:
    if column.dtype == pl.List:
        return np.fromiter(column.to_list(), object, len(column))
    if column.has_nulls() and (column.dtype.is_integer() or column.dtype == pl.Boolean):
        masked = pandas.array(column.fill_null(strategy="zero").to_numpy(writable=True))
        masked[column.is_null().to_numpy()] = None
        return masked
    return column.to_numpy(writable=True)
