"""From the user's rows, through a fitted model, to the user's kind of frame."""

import numbers
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from nearkin import files
from nearkin.files import Table
from nearkin.files.frames import for_pandas, is_pandas
from nearkin.messages import option, warn
from nearkin.predict.model import Progress
from nearkin.predict.predictor import Answers
from nearkin.tables import output, records
from nearkin.tables.fitted import Fitted

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pl.DataFrame | pd.DataFrame"


def read(data: Any, wanted: list[str] | None = None) -> Table:
    if getattr(data, "ndim", None) == 1 and records.as_record(data) is not None:
        raise TypeError("a pandas row is not a table: give it to predict_one, or in a list")
    if isinstance(data, list):
        return records.table_of(data, wanted)
    return files.read(data, expected=wanted or ())


def added_columns(
    fitted: Fitted,
    table: Table,
    neighbors: bool,
    probabilities: bool,
    min_share: float,
    progress: Progress,
) -> pl.DataFrame:
    predictor = fitted.predictor
    if not isinstance(min_share, numbers.Real) or not 0 <= min_share <= 1:
        raise ValueError(f"min_share is {min_share!r}: give a share from 0 to 1, such as 0.8")
    if predictor.labels is None and (min_share or probabilities):
        name = option("min_share") if min_share else option("probabilities", True)
        raise ValueError(
            f"{fitted.study.label!r} is a quantity, which has an interval and no vote: drop {name}"
        )
    answers: Answers = predictor.answer(
        table, probabilities=probabilities, neighbors=neighbors, progress=progress
    )
    if (empty := answers["empty"]).any():
        warn(
            f"{table.where(int(empty.argmax()))} {predictor.why_empty}, "
            f"so it is left blank ({empty.sum():,} such in {len(table):,} rows)"
        )
    return output.columns_of(answers, predictor.labels, fitted.labelled_ids, min_share)


def as_given(fitted: Fitted, columns: Iterable[pl.Series]) -> dict[str, Any]:
    """Columns of labels or quantities, for a pandas frame."""
    given, labels = fitted.pandas_labels, fitted.predictor.labels
    return {
        each.name: for_pandas(each) if given is None else output.pandas_labels(given, labels, each)
        for each in columns
    }


def result(
    fitted: Fitted, source: Any, table: Table, added: pl.DataFrame, fill: pl.Series | None = None
) -> Any:
    """A pandas frame comes back as one, with its index."""
    named = output.named_apart(table, added)
    if not is_pandas(source):
        return output.beside(table, named, [] if fill is None else [fill])
    of_labels = [
        each
        for each, name in zip(named, added.columns, strict=True)
        if name in ("prediction", "runner_up")
    ]
    frame = source.assign(
        **{each.name: for_pandas(each) for each in named} | as_given(fitted, of_labels)
    )
    if fill is not None:
        place = table.frame.get_column_index(fill.name)
        rows = fill.alias("").is_not_null().arg_true().to_numpy()
        (values,) = as_given(fitted, [fill.alias("").drop_nulls()]).values()
        frame.isetitem(place, output.filled_in_pandas(source.iloc[:, place], rows, values))
    return frame
