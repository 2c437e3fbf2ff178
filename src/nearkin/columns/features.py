"""The columns that a model measures, and how their cells become arrays."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.columns import places, text
from nearkin.columns.categories import positions, spellings_of, spelt
from nearkin.columns.kinds import ColumnType, type_columns
from nearkin.columns.measures import Cells, Layout
from nearkin.columns.positions import Positions
from nearkin.files import Table
from nearkin.files.cells import EXACT_INTEGERS, unnamed
from nearkin.messages import quote
from nearkin.search import inputs

TEXT = ColumnType("text")
MICROSECONDS_A_DAY = 86_400e6
_BLOCK_VALUES = 1 << 19


class Feature(NamedTuple):
    name: str
    type: ColumnType
    offset: int = 0  # taken from whole numbers that are too large for float64 to tell apart
    categories: pl.Series | None = None  # their keys, in order
    vocabulary: text.Vocabulary | None = None
    longitude: "Feature | None" = None  # if this is a latitude

    @property
    def role(self) -> str:
        """number, date, list, place, boolean, category or text."""
        if self.longitude is not None:
            return "place"
        is_category = self.type.kind == "text" and self.categories is not None
        return "category" if is_category else self.type.kind

    @property
    def parts(self) -> list["Feature"]:
        """One for each column of the table."""
        return [self] if self.longitude is None else [self, self.longitude]

    @property
    def title(self) -> str:
        return ", ".join(part.name for part in self.parts)


@dataclass(frozen=True)
class Features:
    numeric: list[Feature]  # numbers, dates, lists and places
    categorical: list[Feature]
    texts: list[Feature]
    positions: Positions | None = None

    @classmethod
    def of(cls, features: list[Feature], positions: Positions | None = None) -> "Features":
        return cls(
            [each for each in features if each.categories is None and each.vocabulary is None],
            [each for each in features if each.categories is not None],
            [each for each in features if each.vocabulary is not None],
            positions,
        )

    @cached_property
    def all(self) -> list[Feature]:
        return self.numeric + self.categorical + self.texts

    @cached_property
    def names(self) -> list[str]:
        """Of the table's columns, of which a place has two."""
        return [part.name for feature in self.all for part in feature.parts]

    @cached_property
    def layout(self) -> Layout:
        widths = [3 if each.longitude else each.type.width or 1 for each in self.numeric]
        counts = [len(each.categories) for each in self.categorical if each.categories is not None]
        terms = [len(each.vocabulary.weights) for each in self.texts if each.vocabulary]
        is_place = np.array([each.longitude is not None for each in self.numeric], bool)
        return Layout(
            np.array(widths, np.int64),
            is_place,
            *(np.array(each, np.int64) for each in (counts, terms)),
        )

    @cached_property
    def first_codes(self) -> list[int]:
        """For each category column, the lowest code that is not a blank's."""
        keys: list[Any] = [each.categories for each in self.categorical]
        return [int(each[0] == "") for each in keys]

    def lined_up(self, table: Table) -> Table:
        return self.positions.lined_up(table) if self.positions else table

    def label_column(self, table: Table, label: str) -> str:
        """In new rows that must have it."""
        if self.lined_up(table).aliases:
            raise ValueError(
                f"{table.name} has one column fewer than the training rows, and no names: "
                f"add the labels as {quote(label)}"
            )
        return table.column(label)

    def typed(self, table: Table) -> dict[str, pl.Series]:
        """The values of new rows, whose columns may be in any order and spelt another way."""
        table = self.lined_up(table)
        parts = [part for feature in self.all for part in feature.parts]
        # Categories are matched through their few distinct cells, so their text needs no typing.
        typed = type_columns(table, {each.name: each.type for each in parts if each.type != TEXT})
        for feature in self.numeric:
            if feature.longitude:
                places.check_degrees(table, [typed[part.name][1] for part in feature.parts])
        return {
            name: unnamed(typed[name][1]) if name in typed else table.cells(table.column(name))
            for name in self.names
        }

    def read(self, table: Table) -> Cells:
        values = self.typed(table)
        cells = self.cells(values)
        for place in np.flatnonzero((cells.codes < 0).any(axis=0)):
            name = self.categorical[place].name
            if values[name].filter(cells.codes[:, place] < 0).count():
                table.warn(
                    f"{table.name}: {quote(name)} has categories that no labelled row has, "
                    "which count as different from all the others"
                )
        return cells

    def cells(self, values: Mapping[str, pl.Series]) -> Cells:
        """From the typed values of each column."""
        count = len(values[self.names[0]])
        codes = np.empty((count, len(self.categorical)), np.int32)
        spellings = spellings_of(spelt(values[each.name]) for each in self.categorical)
        for place, (feature, found) in enumerate(zip(self.categorical, spellings, strict=True)):
            assert feature.categories is not None
            rows = positions(spelt(values[feature.name]), found.cells)
            codes[:, place] = positions(found.keys, feature.categories).take(rows)
        numbers = (_coordinates(each, values).alias(each.name) for each in self.numeric)
        terms = tuple(weigh_text(each, values[each.name]) for each in self.texts)
        return Cells(_matrix(numbers, (count, int(self.layout.widths.sum()))), codes, terms)


def tidy_texts(cells: pl.Series) -> tuple[list[str], NDArray[np.int32]]:
    """The distinct cells made tidy, and each cell's place among them."""
    cells = spelt(cells)
    spellings = cells.unique()
    return list(map(text.tidy, spellings.to_list())), positions(cells, spellings)


def weigh_text(feature: Feature, cells: pl.Series) -> Any:
    assert feature.vocabulary is not None
    texts, rows = tidy_texts(cells)
    return feature.vocabulary.weigh(texts)[rows]


def _coordinates(feature: Feature, values: Mapping[str, pl.Series]) -> pl.Series:
    if feature.longitude is None:
        return as_numbers(feature, values[feature.name])
    degrees = (values[part.name].cast(pl.Float64).to_numpy() for part in feature.parts)
    return pl.Series(np.ascontiguousarray(places.on_sphere(*degrees)))


def as_numbers(feature: Feature, values: pl.Series) -> pl.Series:
    if feature.type.kind == "date":
        return pl.Series(values.dt.epoch("us").to_numpy() / MICROSECONDS_A_DAY, nan_to_null=True)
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


def _blocks(columns: Iterable[pl.Series], most: int) -> Iterator[NDArray[Any]]:
    """Each list, and the other columns at `most` so many at a time."""
    for is_list, run in groupby(columns, lambda column: column.dtype == pl.Array):
        while some := list(islice(run, 1 if is_list else most)):
            if not is_list:
                yield np.stack([each.to_numpy() for each in some]).T
                continue
            block = some[0].to_numpy()
            if block.dtype.kind != "f":
                inputs.check_values(block, f"column {quote(some[0].name)}")
            yield block.view(np.uint8) if block.dtype == bool else block


def _matrix(columns: Iterable[pl.Series], shape: tuple[int, int]) -> NDArray[Any]:
    """Side by side in the narrowest type that holds them all. A lone list is not copied."""
    matrix, start = np.empty((shape[0], 0), np.float32), 0
    for block in _blocks(columns, max(_BLOCK_VALUES // max(shape[0], 1), 4)):
        if block.shape == shape and block.flags.c_contiguous:
            return block
        if not start or not np.can_cast(block.dtype, matrix.dtype):
            before = matrix
            dtype = np.promote_types(matrix.dtype, block.dtype) if start else block.dtype
            matrix = np.empty(shape, dtype)
            matrix[:, :start] = before[:, :start]
        matrix[:, start : start + block.shape[1]] = block
        start += block.shape[1]
    return matrix
