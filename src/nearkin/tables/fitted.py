"""A fitted table model: its study, what its rows are called, and its saved form."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.columns import roles
from nearkin.files import Table
from nearkin.files.cells import as_text, from_values
from nearkin.files.frames import is_pandas
from nearkin.messages import option, quote
from nearkin.predict import saving
from nearkin.predict.checks import require
from nearkin.predict.fitting import Study
from nearkin.predict.predictor import Predictor

SAVED = "the saved model"


@dataclass(frozen=True)
class Fitted:
    study: Study
    blank: list[str] | None
    id_column: str | None
    id_was_given: bool
    row_names: pl.Series  # of each row of the table: its number, or its label in a pandas index
    pandas_index: Any = None
    pandas_labels: Any = None  # a cell of each class, since a pandas column may hold any object
    memory: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, study: Study, source: Any, blank: list[str] | None, id_column: str | None) -> Self:
        table, predictor = study.table, study.predictor
        found = (
            table.column(id_column)
            if id_column is not None
            else roles.id_column(table, study.left_out)
        )
        names, index, labels = pl.Series(table.rows), None, None
        if is_pandas(source):
            index = source.index
            names = (
                pl.Series(index.to_numpy())
                if index.dtype.kind in "iu"
                else from_values("", index.tolist())
            )
            if predictor.labels is not None:
                firsts = np.unique(predictor.model.targets.values, return_index=True)[1]
                column = source.iloc[:, table.frame.get_column_index(study.label)]
                labels = column.array.take(study.labelled[predictor.ranks[firsts]])
        return cls(study, blank, found, id_column is not None, names, index, labels)

    @property
    def predictor(self) -> Predictor:
        return self.study.predictor

    @cached_property
    def ids(self) -> pl.Series:
        """What each row of the table is called."""
        return (
            self.row_names
            if self.id_column is None
            else roles.as_ids(self.study.table.frame[self.id_column])
        )

    @cached_property
    def labelled_ids(self) -> pl.Series:
        return self.ids.gather(self.study.labelled)

    def positions(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Where in the table some of the model's stored rows are."""
        return self.study.labelled[self.predictor.ranks[rows]]

    def stored_row(self, position: int) -> int | None:
        found = np.flatnonzero(self.study.labelled[self.predictor.ranks] == position)
        return int(found[0]) if len(found) else None

    def position(self, id: object | None, number: object | None) -> int:
        """Where in the table a row is."""
        wanted = str(id if number is None else number).strip()
        if wanted.isdecimal() and not self.ids.cast(pl.Float64, strict=False).count():
            number = wanted  # no id is a number, so this can only be a row's
        names = self.ids if number is None else self.row_names
        is_named = as_text(names) == as_text(pl.Series([wanted]))
        if names.dtype.is_temporal():
            is_named = pl.Series([str(each) == wanted for each in names])
        if len(found := is_named.arg_true()) == 1:
            return int(found[0])
        if len(found):
            first, second = self.study.table.rows[found[:2].to_numpy()]
            problem = (
                f"rows {first} and {second} are both {quote(wanted)}: give a unique {option('id')}"
            )
        elif number is None and self.id_column is not None:
            example = quote(names.drop_nulls().first())
            problem = (
                f"no row has {quote(wanted)} in {quote(self.id_column)}: give one like {example}"
            )
        else:
            problem = (
                f"there is no row {quote(wanted)}: give a row number from {self.row_names[0]} to "
                f"{self.row_names[-1]}, or name a column of ids with {option('id')}"
            )
        raise ValueError(f"{self.study.table.name}: {problem}")

    def state(self) -> dict[str, Any]:
        """It holds no column that was neither used nor named as the id."""
        study, features = self.study, self.predictor.features
        table = study.table
        table = table if len(table) == len(study.labelled) else table.take(study.labelled)
        values = table.frame.to_dict() if table.name == SAVED else features.typed(table)
        # An index of text, such as addresses, is as private as a column of ids.
        is_private = self.pandas_index is not None and not self.row_names.dtype.is_integer()
        names = pl.Series(study.table.rows) if is_private else self.row_names
        shown = [
            name for name in features.names if name in values and not values[name].dtype.is_nested()
        ]
        return {
            "label": study.label,
            "blank": self.blank,
            "id": self.id_column if self.id_was_given else None,
            "ids": saving.stored(self.labelled_ids) if self.id_was_given else None,
            "row_names": saving.stored(names.gather(study.labelled)),
            "cells": {name: saving.stored(values[name]) for name in shown},
            "predictor": saving.state(self.predictor),
        }

    @classmethod
    def from_state(cls, state: Any) -> Self:
        predictor = saving.from_state(state["predictor"])
        label = state["label"]
        blank = state["blank"]
        count, id_column = predictor.model.row_count, state["id"]
        require(isinstance(label, str) and isinstance(id_column, str | None), "names")
        require(blank is None or (type(blank) is list and set(map(type, blank)) <= {str}), "blanks")
        cells = state["cells"] | ({} if id_column is None else {id_column: state["ids"]})
        frame = pl.DataFrame(
            [saving.restored(values, count).alias(name) for name, values in cells.items()]
        )
        table = Table(
            frame if frame.width else pl.DataFrame({"": np.zeros(count, bool)}),
            np.arange(count),
            SAVED,
        )
        study = Study(predictor, table, label, np.arange(count), {}, {})
        return cls(
            study,
            blank,
            id_column,
            id_column is not None,
            saving.restored(state["row_names"], count),
        )


def from_version_1(old: Any) -> dict[str, Any]:
    """It has ids, but none of the rows' cells."""
    names = {"label": old["label"], "blank": None, "id": None, "ids": None, "row_names": old["ids"]}
    return names | {"cells": {}, "predictor": saving.from_version_1(old)}
