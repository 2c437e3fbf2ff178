"""Fitting a model to a table, and what is remembered of the table to judge and explain it."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.files import Table
from nearkin.files.cells import as_text, unnamed
from nearkin.messages import quote
from nearkin.predict import sweep
from nearkin.predict.sweep import LeftOut
from nearkin.tables import labels as labelling
from nearkin.tables import roles, tuning
from nearkin.tables.features import category_keys
from nearkin.tables.model import Model, class_weights

_MEASUREMENT_CLASSES = 20


class Request(NamedTuple):
    """The arguments of `TableClassifier`."""

    label: str | None
    id: str | None
    group: str | None
    wishes: roles.Wishes
    settings: tuning.Settings
    balanced: bool
    n_jobs: int | None


@dataclass(frozen=True)
class Origin:
    """What a saved model forgets."""

    table: Table
    labelled: NDArray[np.int64]  # for each row of the index, its position in the table
    id_column: str | None
    ids: pl.Series  # what each row of the table is called
    groups: NDArray[np.int64] | None
    blind: NDArray[np.bool_]
    left_out: dict[str, str]
    missing: dict[str, int]
    tuned: list[str]
    searched: LeftOut | None  # tuning's last search, if it covered every row

    def leave_out(self, model: Model, k: int, *, by_group: bool, rows: int | None) -> LeftOut:
        """At least `k` neighbours of the labelled rows, or of a sample of that many `rows`."""
        groups = self.groups if by_group else None
        if self.searched and groups is self.groups and self.searched.classes.shape[1] >= k:
            return self.searched
        return sweep.leave_out(model.index, model.classes, k, groups=groups, sample_rows=rows)

    def position(self, id: object | None, number: int | None) -> int:
        """Where in the table a row is."""
        table = self.table
        wanted = str(id if number is None else number).strip()
        if wanted.isdecimal() and not self.ids.cast(pl.Float64, strict=False).count():
            number = int(wanted)  # no id is a number, so this can only be a row's
        names = self.ids if number is None else pl.Series(table.rows)
        found = (as_text(names) == as_text(pl.Series([wanted]))).arg_true()
        if len(found) == 1:
            return int(found[0])
        if len(found):
            first, second = table.rows[found[:2].to_numpy()]
            problem = f"rows {first} and {second} are both {quote(wanted)}: give a unique --id"
        elif number is None and self.id_column is not None:
            example = quote(names.drop_nulls().first())
            problem = (
                f"no row has {quote(wanted)} in {quote(self.id_column)}: give one like {example}"
            )
        else:
            problem = (
                f"there is no row {quote(wanted)}: give a row number from {table.rows[0]} to "
                f"{table.rows[-1]}, or name a column of ids with --id"
            )
        raise ValueError(f"{table.name}: {problem}")


def fit(table: Table, request: Request, *, borrowed: bool) -> tuple[Model, Origin]:
    """If the table is `borrowed`, its memory is the user's and may change later."""
    label = labelling.find_label_column(table, request.label)
    id_column, group = (None if n is None else table.column(n) for n in (request.id, request.group))
    if label in (id_column, group):
        raise ValueError(f"{table.where(column=label)} is the label: name another --id or --group")
    labels, classes = labelling.read_labels(table, label)
    labelled = np.flatnonzero(classes >= 0)
    classes = classes[labelled]
    _check_labels(table, label, len(labels), len(labelled), request.settings.k)
    groups = None if group is None else _groups(table.take(labelled), group)

    purposes = (id_column, "id"), (group, "group"), (label, "label")
    reserved = {name: purpose for name, purpose in purposes if name is not None}
    found = roles.assign_roles(table, labelled, request.wishes._replace(reserved=reserved))
    cells = found.cells
    if borrowed and not cells.numbers.flags.writeable:
        cells = cells._replace(numbers=cells.numbers.copy())
    weights = class_weights(classes, request.balanced)
    training = tuning.Training(
        cells, found.features.layout, classes, groups, weights, request.n_jobs
    )
    fitted, tuned = tuning.tune(training, request.settings)

    id_column, ids = roles.row_ids(table, id_column, found.left_out)
    model = Model(
        label=label,
        labels=labels,
        classes=classes,
        ids=ids.gather(labelled),
        features=found.features,
        encoder=fitted.encoder,
        index=fitted.index,
        k=fitted.k,
        weights=fitted.weights,
        balanced=request.balanced,
    )
    blind = model.blind(cells)
    if blind.any():
        where = table.where(int(labelled[blind.argmax()]))
        table.warn(f"{where} {model.blindness} (in all, {blind.sum():,} of the labelled rows)")
    left_out = {name: why for name, why in reserved.items() if name != label} | found.left_out
    return model, Origin(
        table,
        labelled,
        id_column,
        ids,
        groups,
        blind,
        left_out,
        found.missing,
        tuned,
        fitted.searched,
    )


def _check_labels(table: Table, label: str, classes: int, rows: int, k: int | None) -> None:
    where = table.where(column=label)
    if not rows:
        raise ValueError(f"{where} has no labels to learn from: fill some in, or name another")
    if k is not None and k > rows:
        raise ValueError(f"k is {k} but {table.name} has only {rows:,} labelled rows: lower k")
    if classes == 1:
        warnings.warn(f"{where} has one label only, which every row will get", stacklevel=4)
    elif classes > max(_MEASUREMENT_CLASSES, rows / 2):
        warnings.warn(
            f"{where} has {classes:,} different labels in {rows:,} rows. Each is a class of its "
            "own; if they are ids or measurements, name another column",
            stacklevel=4,
        )


def _groups(table: Table, column: str) -> NDArray[np.int64]:
    names = as_text(unnamed(table.frame[column]))
    if names.has_nulls():
        where = table.where(int(names.is_null().arg_true()[0]), column)
        raise ValueError(f"{where} is blank: give every labelled row a group")
    keys = category_keys(names)
    if keys.n_unique() == 1:
        raise ValueError(f"{table.where(column=column)} has one group only: name another column")
    return keys.rank("dense").to_numpy().astype(np.int64) - 1
