"""Cells that each hold a vector: `[1, 3]`, `[1. 3.]`, `{1,3}` or `1;3`."""

import numpy as np
import polars as pl

from nearkin.files.cells import only
from nearkin.files.table import Table

SHAPE = r"^[\[{]\s*[-+.0-9]|^\([-+.0-9][^,]*, |^[-+.0-9eE]+;[-+.0-9eE; ]+$"


def parse_lists(text: pl.Series) -> pl.Series:
    """Lists of floats, and null where a cell is not one."""
    inside = text.str.strip_chars("[]{}() \t\r\n")
    if inside.str.contains(r"[;\s]").any():
        inside = inside.str.replace_all(r"\s*[,;]\s*|\s+", ",")
    items = inside.str.split(",").cast(pl.List(pl.Float64), strict=False)
    is_interval = (text.str.head(1) + text.str.tail(1)).is_in(["[)", "(]"])
    return only(items, (items.list.drop_nulls().list.len() == items.list.len()) & ~is_interval)


def usual_width(lists: pl.Series) -> int:
    if isinstance(lists.dtype, pl.Array):
        return lists.dtype.size
    lengths = lists.list.len()
    return int(lengths.filter(lengths > 0).mode().sort().head(1).sum())


def resized(vectors: pl.Series, width: int) -> pl.Series:
    """Vectors cut, or padded with zeros, to the width of the training rows."""
    matrix = vectors.to_numpy()[:, :width]
    if matrix.shape[1] < width:
        matrix = np.pad(matrix, [(0, 0), (0, width - matrix.shape[1])])
    return pl.Series(vectors.name, np.ascontiguousarray(matrix))


def as_vectors(table: Table, column: str, lists: pl.Series, width: int) -> pl.Series:
    """Lists as arrays of one width. An empty list, or one that is all NaN, is missing."""
    if not (isinstance(lists.dtype, pl.Array) and lists.dtype.size == width):
        lists = lists.arr.to_list() if lists.dtype == pl.Array else lists
        lengths = lists.list.len()
        if (other := (lengths != width) & (lengths > 0)).any():
            count = lengths.filter(other)[0]
            table.refuse(column, other, f"has {count} values, not {width}: make the lengths equal")
        lists = only(lists, lengths > 0).list.to_array(width)
    matrix = lists.to_numpy()
    if matrix.dtype.kind == "O":  # booleans with gaps, or decimals
        return as_vectors(table, column, lists.cast(pl.Array(pl.Float64, width)), width)
    if matrix.dtype.kind != "f" or (finite := np.isfinite(matrix).all(axis=1)).all():
        return lists
    missing = np.isnan(matrix).all(axis=1)
    if (broken := ~finite & ~missing).any():
        place = int(np.isfinite(matrix[broken.argmax()]).argmin())
        problem = f"has no finite number at position {place}: fill it in, or empty the whole cell"
        table.refuse(column, pl.Series(broken), problem)
    return only(lists, pl.Series(~missing))
