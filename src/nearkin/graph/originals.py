"""Values that no property type holds, such as dates or a mix of numbers and words.

A graph stores them as text. A prediction is handed back as the value that was given.
"""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from nearkin.files.cells import from_values
from nearkin.files.frames import is_pandas
from nearkin.graph.nodes import Nodes


class Originals:
    def __init__(self, source: Any = None, nodes: Nodes | None = None) -> None:
        """`source` is the frame, or the dict of columns, that `nodes` were made of."""
        source = source.to_dict() if isinstance(source, pl.DataFrame) else source
        columns = source.items() if is_pandas(source) or isinstance(source, Mapping) else ()
        self._columns = {
            str(name): (nodes.values(str(name), np.arange(len(nodes))), copy.copy(cells))
            for name, cells in columns
            if nodes and _became_text(nodes, str(name), cells)
        }
        self._by_text: dict[str, dict[Any, Any]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def values(self, name: str, labels: list[Any]) -> list[Any]:
        """Some values of a property, as they were given."""
        if name not in self._columns:
            return labels
        if name not in self._by_text:
            self._by_text[name] = dict(zip(*self._columns[name], strict=True)) | {None: None}
        return [self._by_text[name].get(each, each) for each in labels]

    def column(self, name: str, labels: pl.Series) -> Any:
        """`values` for a frame of the source's kind. A Polars column of mixed types is text."""
        given, values = self._columns[name][1], self.values(name, labels.to_list())
        if hasattr(given, "iloc"):
            are_own = self._by_text[name].keys() >= set(labels)  # and not an inserted node's
            return type(given)(values, dtype=given.dtype if are_own else object).array
        typed = from_values(labels.name, values)
        return typed if typed.dtype.is_temporal() else labels


def _became_text(nodes: Nodes, name: str, cells: Any) -> bool:
    stored = (each.properties[name] for each in nodes.schemas.values() if name in each.properties)
    if all(each.dtype != pl.String for each in stored) or len(cells) != len(nodes):
        return False
    if isinstance(cells, pl.Series):
        return cells.dtype.is_temporal()
    cells = cells.cat.categories if hasattr(cells, "cat") else cells
    is_text = str(getattr(cells, "dtype", "")).startswith("str")
    return not (is_text or set(map(type, cells)) <= {str, type(None)})
