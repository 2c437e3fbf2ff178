"""Numbers that a new row lacks, estimated from the training rows most like it in other columns.

A model that never met such a gap would take the column's median, which may make a row unlike any
real one. A category needs no estimate: having none is already halfway between them all.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.columns.measures import Cells, Layout
from nearkin.predict.checks import checked_cells, require, vector
from nearkin.predict.scaling import Scaling
from nearkin.predict.scores import evenly
from nearkin.search.index import Index

_NEAREST, _FEWEST_ROWS, _MOST_ROWS, _MOST_VALUES = 10, 200, 2_000, 200_000
_FLOOR = 0.05  # a column that says little about the label may still say much about another


def _without_text(layout: Layout) -> Layout:
    return layout._replace(term_counts=layout.term_counts[:0])


@dataclass(eq=False)
class Donors:
    cells: Cells  # some training rows, which have all the `columns`
    scaling: Scaling
    columns: list[int]  # of numbers, dates and places
    _indexes: dict[bytes, Index] = field(default_factory=dict)  # for each set of gaps

    @classmethod
    def of(
        cls, cells: Cells, layout: Layout, needed: list[int], importance: NDArray[np.float64]
    ) -> Self | None:
        layout = _without_text(layout)
        columns = [
            each for each in needed if each < len(layout.widths) and not layout.is_list[each]
        ]
        if not columns or layout.column_count < 2:
            return None
        rows = np.flatnonzero(~np.isnan(cells.numbers[:, layout.starts[columns]]).any(axis=1))
        most = np.clip(_MOST_VALUES // cells.numbers.shape[1], _FEWEST_ROWS, _MOST_ROWS)
        some = Cells(cells.numbers, cells.codes).take(rows[evenly(len(rows), int(most))])
        relevance = np.sqrt(importance / importance.max() + _FLOOR)[: layout.column_count]
        return cls(some, Scaling.fit(some, layout, scale=True, relevance=relevance), columns)

    def fill(self, cells: Cells) -> Cells:
        layout, (numbers, codes, _) = self.scaling.layout, cells
        lacks = np.isnan(numbers[:, layout.starts[self.columns]])
        if not lacks.any():
            return cells
        assert self.scaling.relevance is not None
        filled, rows = numbers.copy(), np.flatnonzero(lacks.any(axis=1))
        for pattern in np.unique(lacks[rows], axis=0):
            is_lacking = np.isin(np.arange(layout.column_count), np.compress(pattern, self.columns))
            scaling = self.scaling._replace(relevance=self.scaling.relevance * ~is_lacking)
            if (key := pattern.tobytes()) not in self._indexes:
                self._indexes[key] = Index(scaling.apply(self.cells))
            alike = rows[(lacks[rows] == pattern).all(axis=1)]
            points = scaling.apply(Cells(numbers[alike], codes[alike]))
            nearest = self._indexes[key].search(points, min(_NEAREST, self.cells.row_count)).rows
            for place in np.flatnonzero(np.repeat(is_lacking[: len(layout.widths)], layout.widths)):
                filled[alike, place] = self.cells.numbers[:, place][nearest].mean(axis=1)
        return cells._replace(numbers=filled)

    def state(self) -> dict[str, Any]:
        return {
            "cells": self.cells.blocks,
            "scaling": self.scaling.state(),
            "columns": self.columns,
        }

    @classmethod
    def from_state(cls, layout: Layout, state: Any) -> Self:
        layout = _without_text(layout)
        scaling = Scaling.from_state(layout, state["scaling"])
        cells = checked_cells(state["cells"], layout, "donors")
        columns = vector(
            np.array(state["columns"]), np.int64, None, "donors", below=len(layout.widths)
        )
        is_whole = np.isfinite(cells.numbers[:, layout.starts[columns]]).all()
        require(is_whole and scaling.relevance is not None, "donors")
        return cls(cells, scaling, columns.tolist())
