"""The columns that a model measures, and how their cells become numbers and category codes."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin import files
from nearkin.columns.kinds import ColumnType, type_columns
from nearkin.files import Table
from nearkin.files.cells import EXACT_INTEGERS, as_text, unnamed
from nearkin.messages import quote
from nearkin.search import inputs
from nearkin.tables.encoding import Cells, Layout
from nearkin.tables.labels import places

TEXT = ColumnType("text")
_MICROSECONDS_A_DAY = 86_400e6
# These join blank cells in one category. NA and None do not: they may be Namibia, or no garage.
_BLANK_CATEGORIES = ["?", "n/a", "#n/a", "<na>", "\\n"]


class Feature(NamedTuple):
    name: str
    type: ColumnType
    offset: int = 0  # taken from whole numbers that are too large for float64 to tell apart
    categories: pl.Series | None = None  # their keys, in order


class Features(NamedTuple):
    numeric: list[Feature]  # numbers, dates and lists
    categorical: list[Feature]

    @property
    def all(self) -> list[Feature]:
        return self.numeric + self.categorical

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.all]

    @property
    def layout(self) -> Layout:
        widths = [feature.type.width or 1 for feature in self.numeric]
        counts = [len(each.categories) for each in self.categorical if each.categories is not None]
        return Layout(np.array(widths, np.int64), np.array(counts, np.int64))

    def read(self, table: Table) -> Cells:
        """The cells of new rows, whose columns may be in any order and spelt another way."""
        # Categories are matched through their few distinct cells, so their text needs no typing.
        wanted = {each.name: each.type for each in self.all if each.type != TEXT}
        values = {name: unnamed(typed) for name, (_, typed) in type_columns(table, wanted).items()}
        for feature in self.categorical:
            values.setdefault(feature.name, unnamed(table.frame[table.column(feature.name)]))
        cells = self.cells([values[name] for name in self.names])
        for place in np.flatnonzero((cells.codes < 0).any(axis=0)):
            name = self.categorical[place].name
            if values[name].filter(cells.codes[:, place] < 0).count():
                table.warn(
                    f"{table.name}: {quote(name)} has categories that no labelled row has, "
                    "which count as different from all the others"
                )
        return cells

    def cells(self, values: Sequence[pl.Series]) -> Cells:
        """From the typed values of each of `all`."""
        count, split = len(values[0]), len(self.numeric)
        codes = np.empty((count, len(self.categorical)), np.int32)
        for place, (feature, cells) in enumerate(
            zip(self.categorical, values[split:], strict=True)
        ):
            assert feature.categories is not None
            cells = cells if cells.dtype == pl.String else as_text(cells)
            spellings = cells.unique()
            of_spelling = places(category_keys(spellings), feature.categories)
            codes[:, place] = of_spelling[places(cells, spellings)]
        numbers = [
            as_numbers(feature, cells).alias(feature.name)
            for feature, cells in zip(self.numeric, values, strict=False)
        ]
        return Cells(_matrix(numbers, count), codes)


def category_keys(cells: pl.Series) -> pl.Series:
    """What makes two cells one category: not case or spacing, nor the zeros of 007 or 7.0."""
    keys = files.fold_text(cells).str.replace(r"^(-?)0*([0-9]+)(?:[.,]0)?$", "$1$2")
    return keys.fill_null("").replace(_BLANK_CATEGORIES, "")


def as_numbers(feature: Feature, values: pl.Series) -> pl.Series:
    if feature.type.kind == "date":
        return values.dt.epoch("us") / _MICROSECONDS_A_DAY
    if values.dtype.is_integer():
        if feature.offset or values.dtype == pl.Int128:
            return (values.cast(pl.Int128) - pl.Series([feature.offset], dtype=pl.Int128)).cast(
                pl.Float64
            )
        if values.dtype in (pl.Int64, pl.UInt64) and is_too_large(values):
            return values.cast(pl.Float64)
    return values.cast(pl.Float64) - float(feature.offset) if feature.offset else values


def is_too_large(integers: pl.Series) -> bool:
    extremes: Any = integers.min() or 0, integers.max() or 0
    return bool(max(map(abs, extremes)) > EXACT_INTEGERS)


def _matrix(columns: list[pl.Series], count: int) -> NDArray[Any]:
    """Side by side in the narrowest type that holds them all. A lone list is not copied."""
    blocks = []
    for is_list, run in groupby(columns, lambda column: column.dtype == pl.Array):
        if not is_list:
            frame = pl.DataFrame({str(place): column for place, column in enumerate(run)})
            blocks.append(frame.to_numpy(order="c"))
            continue
        for column in run:
            block = column.to_numpy()
            if block.dtype.kind != "f":
                inputs.check_values(block, f"column {quote(column.name)}")
            blocks.append(block.view(np.uint8) if block.dtype == bool else block)
    if len(blocks) == 1:
        return blocks[0]
    return np.hstack(blocks) if blocks else np.empty((count, 0), np.float32)
