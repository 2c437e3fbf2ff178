"""Which cells are one category, worked out on each column's distinct spellings."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.files.cells import as_text, fold_text, unnamed

# These join blank cells in one category. NA and None do not: they may be Namibia, or no garage.
_BLANKS = ["?", "n/a", "#n/a", "<na>", "\\n"]
_FEW = 1_000  # spellings, on which a call to Polars costs more than its work


class Spellings(NamedTuple):
    """A column's distinct cells."""

    cells: pl.Series
    rows: pl.Series  # that have each
    keys: pl.Series


def positions(cells: pl.Series, distinct: pl.Series) -> NDArray[np.int32]:
    """Where each cell is in `distinct`, or -1."""
    if distinct.is_empty():
        return np.full(len(cells), -1, np.int32)
    if cells.dtype == distinct.dtype == pl.String and len(cells) <= _FEW >= len(distinct):
        places = {cell: place for place, cell in enumerate(distinct.to_list())}
        return np.array([places.get(cell, -1) for cell in cells.to_list()], np.int32)
    numbers = pl.int_range(len(distinct), dtype=pl.Int32, eager=True)
    return cells.replace_strict(distinct, numbers, default=-1).cast(pl.Int32).to_numpy()


def category_keys(cells: pl.Series) -> pl.Series:
    """What makes two cells one category: not case or spacing, nor the zeros of 007 or 7.0."""
    keys = fold_text(cells).str.replace(r"^(-?)0*([0-9]+)(?:[.,]0)?$", "$1$2")
    return keys.fill_null("").replace(_BLANKS, "")


def spellings_of(columns: Iterable[pl.Series]) -> Iterator[Spellings]:
    """The columns that have few spellings get their keys in one call."""
    counts = [unnamed(each).value_counts(name="rows") for each in columns]
    few = [spelt(each["cell"]) for each in counts if len(each) <= _FEW]
    together, start = category_keys(pl.concat(few, rechunk=True)) if few else pl.Series(), 0
    for cells, rows in counts:
        if len(cells) > _FEW:
            yield Spellings(cells, rows, category_keys(cells))
        else:
            yield Spellings(cells, rows, together.slice(start, len(cells)))
            start += len(cells)


def spelt(cells: pl.Series) -> pl.Series:
    return cells if cells.dtype == pl.String else as_text(cells)
