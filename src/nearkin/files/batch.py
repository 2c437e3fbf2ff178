"""Rows on their way to a writer, with which of their cells are the user's own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.files.cells import as_text, unnamed
from nearkin.files.table import Table

Mask: TypeAlias = NDArray[np.bool_]
About: TypeAlias = Sequence[tuple[str, str]]
_SLICE_CELLS = 1 << 19  # so that spelling a table out never takes a second copy of it


class OutputBatch(NamedTuple):
    frame: pl.DataFrame
    filled: Mapping[str, Mask]
    like: Table | None  # these same rows as they were read, if that is known

    def untouched(self, column: str) -> Mask:
        """Where a column holds what was read."""
        assert self.like is not None
        now, before = (unnamed(each.frame.get_column(column)) for each in (self, self.like))
        if now.dtype != before.dtype:
            now, before = as_text(now), as_text(before)
        same = now.eq_missing(before).to_numpy()
        return same & ~self.filled[column] if column in self.filled else same

    def take(self, rows: slice) -> "OutputBatch":
        filled = {name: mask[rows] for name, mask in self.filled.items()}
        return OutputBatch(
            self.frame[rows], filled, None if self.like is None else self.like.take(rows)
        )

    def slices(self) -> Iterator["OutputBatch"]:
        step = max(_SLICE_CELLS // max(self.frame.width, 1), 512)
        if self.frame.height <= step:
            return iter([self])
        return (self.take(slice(at, at + step)) for at in range(0, self.frame.height, step))


Write: TypeAlias = Callable[[OutputBatch], None]
