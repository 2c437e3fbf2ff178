"""The label column: which rows have a label, and which cells are the same label."""

import warnings
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin import files
from nearkin.files import Table
from nearkin.files.cells import as_text, unnamed
from nearkin.messages import quote

# Fewer than in a column of numbers, since "none", "-" and "Na" are all some table's classes.
_BLANKS = ("?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")


class Labels(NamedTuple):
    distinct: pl.Series  # numbers and booleans as they were stored; anything else as text
    classes: NDArray[np.int64]  # each row's place in `distinct`, or -1 if it has no label


def find_label_column(table: Table, wanted: str | None) -> str:
    if wanted is not None:
        return table.column(str(wanted))
    if {"X", "y"} <= set(table.frame.columns):
        return "y"
    choices = files.suggest("", table.frame.columns)
    raise ValueError(f"{table.name}: name the column to predict with --label; {choices}")


def _keys(cells: pl.Series) -> pl.Series:
    """A program that held whole numbers beside gaps will have written 1 as 1.0."""
    return as_text(cells).str.replace(r"^(-?[0-9]+)[.,]0$", "$1")


def _blanks(keys: pl.Series) -> pl.Series:
    """Those of a column's distinct texts that mean "no label"."""
    is_missing = keys.str.to_lowercase().is_in(files.MISSING)
    others = keys.filter(~is_missing)
    if len(others) and others.cast(pl.Float64, strict=False).null_count() == 0:
        return keys.filter(is_missing)
    blanks = keys.filter(keys.is_in(_BLANKS))
    if len(others) > 1 and others.str.contains("^[A-Za-z]{2}$").all():  # Namibia, North America
        return blanks.filter(blanks.str.len_chars() != 2)
    return blanks


def read_labels(table: Table, column: str, known: pl.Series | None = None) -> Labels:
    """With `known` labels, those keep their places and any others follow them."""
    cells = unnamed(table.frame[column])
    if cells.dtype.is_nested():
        raise ValueError(f"{table.where(column=column)} holds lists: give one label in each cell")
    is_plain = cells.dtype.is_integer() or cells.dtype.is_float() or cells.dtype == pl.Boolean
    cells = cells if is_plain or cells.dtype == pl.String else as_text(cells)
    spellings = cells.unique(maintain_order=True)
    found = pl.DataFrame({"label": spellings if is_plain else as_text(spellings)})
    found = found.with_columns(key=_keys(spellings))
    earlier = (
        found.clear() if known is None else pl.DataFrame({"label": known, "key": _keys(known)})
    )
    if known is not None and pl.Boolean in (known.dtype, cells.dtype):
        found, earlier = (
            f.with_columns(pl.col("key").str.to_lowercase()) for f in (found, earlier)
        )

    blanks = _blanks(pl.concat([earlier["key"], found["key"]]).drop_nulls().unique())
    blanks = blanks.filter(~blanks.is_in(earlier["key"].implode())).sort()
    if len(blanks):
        named = " and ".join(map(quote, blanks))
        table.warn(f"{table.where(column=column)}: {named} counts as a blank label")
    fresh = (
        found.drop_nulls("key")
        .filter(~pl.col("key").is_in(pl.concat([blanks, earlier["key"]]).implode()))
        .unique("key", keep="first", maintain_order=True)
        .sort(pl.col("key").cast(pl.Float64, strict=False), "key", nulls_last=True)
    )
    labels = earlier
    if len(fresh):
        if fresh["label"].dtype != earlier["label"].dtype:
            fresh, earlier = (f.with_columns(as_text(f["label"])) for f in (fresh, earlier))
        labels = pl.concat([earlier, fresh])
        _warn_of_case(table, column, labels["key"])
    of_spelling = places(found["key"], labels["key"])
    return Labels(labels["label"], of_spelling[places(cells, spellings)].astype(np.int64))


def places(cells: pl.Series, distinct: pl.Series) -> NDArray[np.int32]:
    """Where each cell is in `distinct`, or -1."""
    if distinct.is_empty():
        return np.full(len(cells), -1, np.int32)
    numbers = pl.int_range(len(distinct), dtype=pl.Int32, eager=True)
    return cells.replace_strict(distinct, numbers, default=-1).cast(pl.Int32).to_numpy()


def _warn_of_case(table: Table, column: str, keys: pl.Series) -> None:
    folded = files.fold_text(keys)
    alike = folded.is_duplicated()
    if alike.any():
        first, second = keys.filter(folded == folded.filter(alike)[0])[:2]
        others = folded.filter(alike).n_unique() - 1
        warnings.warn(
            f"{table.where(column=column)}: {quote(first)} and {quote(second)} differ only in case "
            f"or spacing{f', as do {others:,} more sets' if others else ''}. They are kept as "
            "separate classes; if they are one, spell them alike",
            stacklevel=4,
        )
