"""Checks on the parts of a saved model, none of which is trusted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.columns.measures import Cells, Layout


def require(holds: object, part: str) -> None:
    if not holds:
        raise ValueError(f"its {part} do not agree with the rest of it")


def vector(
    array: Any,
    dtype: type,
    shape: int | tuple[int, ...] | None,
    part: str,
    *,
    below: int | None = None,
) -> NDArray[Any]:
    """An array of finite values, from 0 and `below` a limit if given. None is any length."""
    require(isinstance(array, np.ndarray) and array.dtype == dtype, part)
    wanted = shape if isinstance(shape, tuple) else (array.size if shape is None else shape,)
    require(array.shape == wanted and np.isfinite(array).all(), part)
    require(below is None or ((array >= 0) & (array < below)).all(), part)
    return array


def checked_cells(blocks: Any, layout: Layout, part: str) -> Cells:
    """At least one row, from its `blocks`."""
    numbers, codes, *terms = blocks
    rows = len(codes)
    is_numeric = numbers.shape == (rows, layout.widths.sum()) and numbers.dtype.kind in "iuf"
    require(rows and is_numeric, part)
    vector(codes, np.int32, (rows, len(layout.category_counts)), part)
    require((codes < layout.category_counts).all(), part)
    wanted = [((rows, width), np.float32) for width in layout.term_counts]
    require([(each.shape, each.tocsr().dtype) for each in terms] == wanted, part)
    return Cells(numbers, codes, tuple(terms))
