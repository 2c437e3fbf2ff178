"""How users pick out stored rows: by mask, by number or by group."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.search import inputs
from nearkin.search.store import Snapshot


def allowed_rows(now: Snapshot, where: ArrayLike | None) -> NDArray[np.bool_] | None:
    if where is None:
        return now.present
    mask = inputs.as_mask(where, now.count)
    return mask if now.present is None else mask & now.present


def row_numbers(rows: ArrayLike, count: int) -> NDArray[np.int64]:
    numbers = np.atleast_1d(rows)
    if numbers.dtype == bool and numbers.shape == (count,):
        return np.flatnonzero(numbers)
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise TypeError(
            f"rows is {numbers.dtype} with shape {numbers.shape}: "
            f"give a list of row numbers, or a mask of length {count}"
        )
    outside = numbers[(numbers < 0) | (numbers >= count)]
    if len(outside):
        raise ValueError(f"there is no row {outside[0]}: row numbers run from 0 to {count - 1}")
    return numbers.astype(np.int64)


def own_rows(rows: ArrayLike | None, now: Snapshot) -> NDArray[np.int64]:
    if rows is None:
        return np.arange(now.count) if now.present is None else np.flatnonzero(now.present)
    own = row_numbers(rows, now.count)
    if now.present is not None and not now.present[own].all():
        raise ValueError(f"row {own[~now.present[own]][0]} was removed: leave it out of rows")
    return own


def group_codes(groups: ArrayLike, count: int) -> NDArray[np.int32]:
    labels = np.asarray(groups)
    if labels.shape != (count,):
        raise ValueError(f"groups has shape {labels.shape}: give one for each of the {count} rows")
    if labels.dtype == object:
        seen: dict[Any, int] = {}
        return np.array([seen.setdefault(label, len(seen)) for label in labels], np.int32)
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)
