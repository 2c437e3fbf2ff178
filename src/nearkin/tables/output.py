"""The columns that prediction adds, and the user's table with them in it."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.columns.categories import positions, spelt
from nearkin.files import Table
from nearkin.files.cells import as_text, only, unnamed
from nearkin.predict.predictor import Answers

_SHARE_DIGITS = 4


def decided(answers: Answers, min_share: float) -> NDArray[np.bool_]:
    """The rows that get a prediction."""
    if "vote_share" not in answers:
        return ~answers["empty"]
    return ~answers["empty"] & (answers["vote_share"].round(_SHARE_DIGITS) >= min_share)


def columns_of(
    answers: Answers, labels: pl.Series | None, ids: pl.Series, min_share: float
) -> pl.DataFrame:
    """A doubtful row has no prediction but keeps its share. An empty row is only `unusual`."""
    known = ~answers["empty"]

    def column(values: Any, keep: NDArray[np.bool_] = known) -> pl.Series:
        return pl.Series(values) if keep.all() else only(pl.Series(values), pl.Series(keep))

    if labels is None:
        added = {name: column(answers[name]) for name in ("prediction", "low", "high")}
    else:
        added = {
            "prediction": labels.gather(column(answers["prediction"], decided(answers, min_share))),
            "vote_share": column(answers["vote_share"].round(_SHARE_DIGITS)),
            "runner_up": labels.gather(
                column(answers["runner_up"], known & (answers["runner_up"] >= 0))
            ),
            "tied": column(answers["tied"]),
        }
    added["unusual"] = pl.Series(answers["unusual"] | ~known)
    if (rows := answers.get("neighbors")) is not None:
        lists = (
            ids.gather(column(rows.ravel(), rows.ravel() >= 0)).reshape(rows.shape).arr.to_list()
        )
        added["neighbors"] = column(lists.list.drop_nulls() if (rows < 0).any() else lists)
    if labels is not None and "probabilities" in answers:
        names = labels if labels.dtype == pl.String else as_text(labels)
        added |= {
            f"p_{name}": column(each)
            for name, each in zip(names, answers["probabilities"].T, strict=True)
        }
    return pl.DataFrame(added)


def spread(found: pl.DataFrame, positions: NDArray[np.int64], count: int) -> pl.DataFrame:
    """`count` rows that are empty, but for those of `found` at `positions`."""
    places = pl.Series(dtype=pl.Int64).clear(count).scatter(positions, np.arange(len(positions)))
    return pl.DataFrame([column.gather(places) for column in found])


def named_apart(table: Table, added: pl.DataFrame, ending: str = "") -> list[pl.Series]:
    """The new columns, under names that the table does not have."""
    suffix, number = ending, 1
    while any(table.has(name + suffix) for name in added.columns):
        number += 1
        suffix = f"{ending}_{number}"
    if number > 1:
        table.warn(f"{table.name} has a column named like a new one, so these end in {suffix}")
    return [column.rename(column.name + suffix) for column in added]


def beside(
    table: Table, added: Sequence[pl.Series], fills: Sequence[pl.Series] = ()
) -> pl.DataFrame:
    """The table, with `added` on its right and the cells of `fills` in their own columns."""
    frame = table.frame.hstack(list(added))
    for fill in fills:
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
        cells = spelt(cells)
        converted = as_text(fill)
    return converted.zip_with(fill.is_not_null(), cells)


def filled_in_pandas(cells: Any, positions: NDArray[np.int64], values: Any) -> Any:
    cells = cells.copy()
    try:
        cells.iloc[positions] = values
    except (TypeError, ValueError):
        cells = cells.astype(object)
        cells.iloc[positions] = np.asarray(values, object)
    return cells


def pandas_labels(given: Any, labels: pl.Series, column: pl.Series) -> Any:
    """A column of `labels` as the pandas cells that they were `given` as, in their own type."""
    places = positions(unnamed(column), labels)
    if given.dtype.kind in "iub" and (places < 0).any():
        given = sys.modules["pandas"].array(given.to_numpy())  # a type that can hold a gap
    return given.take(places, allow_fill=True)
