"""Users' arrays become rows that kernels can read, or an error that says why not.

`Rows` are a 2-D NumPy array of a real type, or a SciPy CSR array of floats with sorted columns.
Inside an index they may also be `Bits`.
"""

import mmap
import numbers
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels import pool
from nearkin.search.kernels.distance import MAX_MAGNITUDE as MAX_MAGNITUDE
from nearkin.search.kernels.jit import kernel
from nearkin.search.kernels.matrix import HUGE_PAGE, PAGED_BYTES, aligned, frozen
from nearkin.search.kernels.memory import prefetch
from nearkin.search.kernels.packed import Bits
from nearkin.search.kernels.subnormals import with_subnormals
from nearkin.search.kernels.vectors import absolute, bits, load, store
from nearkin.search.metrics import Metric, Space

Rows: TypeAlias = Any

MAX_ROWS = 2**31 - 2**16  # kernels number rows and columns with int32
QUARTER_TURN = np.float64(np.pi / 2 + 1e-6)  # as float32 may round it
LARGEST_ANGLE = np.float64(1e6)  # beyond this, rounding in an angle exceeds what the tree allows
_EXACT_INTEGERS = 2**53
_CHUNK_VALUES = 1 << 19  # small enough to be checked from cache right after it is copied
_FEWEST_FUSED, _LANES, _ALL_LANES, _AHEAD_VALUES = 1 << 15, 16, 0xFFFF, 1024
_least, _most = np.minimum.reduce, np.maximum.reduce  # the methods add a microsecond each
_LIMITS: dict[np.dtype[Any], Any] = {
    np.dtype(np.float32): np.finfo(np.float32).max,
    np.dtype(np.float64): MAX_MAGNITUDE,
}


def is_sparse(values: Any) -> bool:
    if type(values) is np.ndarray:
        return False
    module = sys.modules.get("scipy.sparse")  # nobody holds a sparse array without importing it
    return module is not None and module.issparse(values)


def mapping_of(values: Any) -> mmap.mmap | None:
    """The memory map that an array is a view of, if any."""
    while isinstance(values, np.ndarray | memoryview):
        values = values.obj if isinstance(values, memoryview) else values.base
    return values if isinstance(values, mmap.mmap) else None


def is_read_only_map(values: Any) -> bool:
    mapping = mapping_of(values)
    return mapping is not None and memoryview(mapping).readonly


@with_subnormals
def _as_numbers(values: Any, name: str) -> NDArray[Any]:
    if "numpy.ma" in sys.modules and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked cells: fill them in or drop their rows")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths: make them all equal") from error
    converted = array.dtype == np.float64 and not isinstance(values, np.ndarray) and array.size
    if converted and _EXACT_INTEGERS <= max(array.max(), -array.min()) < np.inf:
        # Large integers that share a list or a frame with floats have been rounded silently.
        exact = values.astype(object) if hasattr(values, "astype") else values
        array = np.asarray(exact.rows() if hasattr(exact, "rows") else exact, dtype=object)
    if array.dtype.kind == "O":
        for cell in array.flat:
            if not isinstance(cell, numbers.Number | np.bool_) or isinstance(cell, complex):
                raise TypeError(f"{name} holds {cell!r}, which is not a real number: encode it")
    elif array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} holds {array.dtype} values: give real numbers, or use TableClassifier for text"
        )
    return array


@with_subnormals
def _canonical_sparse(values: Any, name: str) -> Rows:
    from scipy import sparse

    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} holds {values.dtype} values: give real numbers")
    rows = sparse.csr_array(values.reshape(1, -1) if values.ndim == 1 else values, copy=True)
    rows.check_format()
    if (np.diff(rows.indptr) < 0).any():  # SciPy skips this when there are no values
        raise ValueError(f"{name} is a damaged sparse array, whose row starts go backwards")
    rows.sum_duplicates()
    check_values(rows, name)
    rows = rows.astype(
        np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64, copy=False
    )
    rows.eliminate_zeros()
    return rows


def _check_size(rows: Rows, name: str) -> None:
    if max(rows.shape) > MAX_ROWS:
        raise ValueError(f"{name} has shape {rows.shape}, over the limit of {MAX_ROWS:,}: shard it")


def as_rows(values: Any, name: str, *, accept_one: bool = False) -> Rows:
    """Check type and shape. A dense result may be a view, and still needs `check_values`."""
    if type(values) is np.ndarray and values.dtype.kind in "fiu":
        rows = values
    elif is_sparse(values):
        _check_size(values, name)  # converting takes memory for every row
        rows = _canonical_sparse(values, name)
    else:
        rows = _as_numbers(values, name)
    if rows.ndim == 1 and accept_one:
        rows = rows[None]
    if rows.ndim != 2:
        raise ValueError(
            f"{name} has shape {rows.shape}: give a 2-D array with a row for each point "
            "(reshape(-1, 1) if the points have one feature)"
        )
    if rows.shape[1] == 0:
        raise ValueError(f"{name} has shape {rows.shape}: give at least one column")
    _check_size(rows, name)
    if rows.dtype.kind == "O" or rows.dtype.itemsize > 8:
        return _narrow_exactly(rows, name)
    return rows


def _refuse(rows: Rows, bad: NDArray[np.bool_], name: str, first_row: int, remedy: str) -> None:
    if not bad.any():
        return
    place = int(bad.argmax())
    if isinstance(rows, np.ndarray):
        row, column = divmod(place, rows.shape[1])
        value = rows[row, column]
    else:
        row = int(np.searchsorted(rows.indptr, place, side="right")) - 1
        column, value = rows.indices[place], rows.data[place]
    raise ValueError(f"{name} has {value} at row {first_row + row}, column {column}: {remedy}")


_INEXACT = "float64 cannot hold it exactly, so subtract an offset from that column or round it"


def _narrow_exactly(rows: NDArray[Any], name: str) -> NDArray[np.float64]:
    """Python numbers and long doubles. Decimals and fractions round, as they would in `float`."""
    if rows.dtype.kind == "O":
        _refuse(rows, np.abs(rows) > MAX_MAGNITUDE, name, 0, "rescale that column")
        rounds = np.frompyfunc(
            lambda x: isinstance(x, numbers.Integral) and int(x) != float(x), 1, 1
        )
        _refuse(rows, rounds(rows).astype(bool), name, 0, _INEXACT)
        return rows.astype(np.float64)
    with np.errstate(over="ignore"):
        narrow = rows.astype(np.float64)
    _refuse(rows, (narrow != rows) & (rows == rows), name, 0, _INEXACT)
    return narrow


def check_values(rows: Rows, name: str, first_row: int = 0) -> None:
    """Refuse NaN, infinity, and values that float64 arithmetic would change or overflow on."""
    values = rows if isinstance(rows, np.ndarray) else rows.data
    is_float = values.dtype.kind == "f"
    if not values.size or (not is_float and values.itemsize < 8):
        return
    limit = MAX_MAGNITUDE if is_float else _EXACT_INTEGERS
    if values.itemsize < 8:
        if np.isfinite(values).all():
            return
    elif -limit <= _least(values, None).item() and _most(values, None).item() <= limit:
        return
    if is_float:
        _refuse(rows, ~np.isfinite(values), name, first_row, "fill it in or drop that row")
        huge = f"values may be at most {MAX_MAGNITUDE:g} in size, so rescale that column"
        _refuse(rows, np.abs(values) > MAX_MAGNITUDE, name, first_row, huge)
    else:
        changed = values.astype(np.float64).astype(object) != values.astype(object)
        _refuse(rows, changed, name, first_row, _INEXACT)


def check_angles(
    rows: Rows, name: str, metric: Metric, largest_latitude: float = QUARTER_TURN
) -> None:
    if metric.geometry.space is not Space.GLOBE or not rows.size:
        return
    angles = in_layout(rows, sparse=False)
    for column, limit in enumerate((largest_latitude, LARGEST_ANGLE)):
        values = angles[:, column]
        if -limit <= _least(values) and _most(values) <= limit:
            continue
        beyond = ((values > limit) | (values < -limit)) & np.isfinite(values)
        if beyond.any():
            row, what = int(beyond.argmax()), ("latitude", "longitude")[column]
            raise ValueError(
                f"{name} has a {what} of {values[row]} at row {row}: haversine takes latitude "
                "then longitude, in radians, so convert degrees with np.radians"
            )


def chunks(rows: Rows) -> list[slice]:
    return pool.slices(rows.shape[0], max(_CHUNK_VALUES // rows.shape[1], 1))


def check_all(rows: Rows, name: str, threads: int, first_row: int = 0) -> None:
    """`check_values` in chunks, on several threads. Sparse rows are checked already."""
    if isinstance(rows, np.ndarray) and rows.size <= _CHUNK_VALUES:
        check_values(rows, name, first_row)
    elif isinstance(rows, np.ndarray):
        pool.run(
            lambda chunk: check_values(rows[chunk], name, first_row + chunk.start),
            chunks(rows),
            threads,
        )


def kernel_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


def readable(rows: Rows) -> Rows:
    """The rows in a layout that kernels read, copied only if they are not in one."""
    if not isinstance(rows, np.ndarray) or (
        rows.flags.carray and rows.dtype.isnative and rows.dtype.kind != "b"
    ):
        return rows
    return np.require(rows, kernel_dtype(rows.dtype), ["C", "A"])


@kernel
def _copy_checking(values: NDArray[Any], copy: NDArray[Any], limit: float) -> bool:
    whole, within = values.size & -_LANES, -1
    for i in range(0, whole, _LANES):
        prefetch(values, i + _AHEAD_VALUES)
        some = load(values, i, _LANES)
        store(copy, i, some)
        within &= bits(absolute(some) <= limit)
    for i in range(whole, values.size):
        copy[i] = values[i]
        within &= -(abs(copy[i]) <= limit)
    return within & _ALL_LANES == _ALL_LANES


def _copied_in_one_pass(rows: NDArray[Any], copy: NDArray[Any], threads: int) -> bool:
    """False if a value is bad, or the rows are not floats in order."""
    if rows.dtype not in _LIMITS or not rows.flags.carray:
        return False
    source, target, limit, failed = frozen(rows), copy.ravel(), _LIMITS[rows.dtype], []
    # Two threads in one new huge page would each have the system clear it.
    size = HUGE_PAGE // rows.itemsize if rows.nbytes >= PAGED_BYTES else _CHUNK_VALUES // 4

    def fill(part: slice) -> None:
        if not _copy_checking(source[part], target[part], limit):
            failed.append(part)

    pool.run(fill, pool.slices(rows.size, size), threads if rows.nbytes > HUGE_PAGE else 1)
    return not failed


def private_copy(rows: Rows, name: str, threads: int) -> Rows:
    """Checked, readable rows that nobody else can change."""
    if not isinstance(rows, np.ndarray):
        return rows
    if rows.size < _FEWEST_FUSED:  # too few to be worth aligning, or loading a kernel
        copy = np.array(rows, kernel_dtype(rows.dtype), order="C")
        check_values(copy, name)
        return copy
    copy = aligned(rows.shape, kernel_dtype(rows.dtype), to_pages=True)

    def fill(chunk: slice) -> None:
        copy[chunk] = rows[chunk]
        check_values(copy[chunk], name, chunk.start)

    if not _copied_in_one_pass(rows, copy, threads):
        pool.run(fill, chunks(rows), threads)
    return copy


def take(block: Rows, rows: Any) -> Rows:
    """`block[rows]`, which on short rows is several times slower."""
    is_listed = isinstance(rows, np.ndarray) and rows.dtype.kind == "i"
    is_plain = isinstance(block, np.ndarray) and block.flags.c_contiguous
    return block.take(rows, axis=0) if is_listed and is_plain else block[rows]


def differing(block: Rows, one: NDArray[Any], other: NDArray[Any]) -> NDArray[Any]:
    """Which pairs of rows are not identical, perhaps with repeats. NaN equals NaN."""
    first, second = take(block, one), take(block, other)
    if not isinstance(block, np.ndarray):
        return (first != second).nonzero()[0]
    differs = np.flatnonzero(first != second)
    first, second = first.ravel()[differs], second.ravel()[differs]
    return differs[(first == first) | (second == second)] // max(block.shape[1], 1)


def in_layout(rows: Rows, *, sparse: bool) -> Rows:
    """The same values, sparse or dense as asked."""
    if is_sparse(rows) == sparse:
        return rows
    if not sparse:
        return rows.toarray()
    from scipy.sparse import csr_array

    return csr_array(rows.astype(np.promote_types(rows.dtype, np.float32), copy=False))


def unpacked(rows: Rows) -> Rows:
    return rows.toarray() if isinstance(rows, Bits) else rows


def as_queries(rows: Rows, *, sparse: bool) -> Rows:
    """A block of queries as kernels take them: float64, in the layout of the stored rows."""
    rows = in_layout(unpacked(rows), sparse=sparse)
    return rows.astype(np.float64, copy=False) if sparse else np.array(rows, np.float64, order="C")


def check_count(k: Any, name: str = "k") -> int:
    if type(k) is not int and (isinstance(k, bool) or not isinstance(k, numbers.Integral)):
        raise TypeError(f"{name} is {k!r}: give a whole number of neighbours, such as 5")
    if k < 1:
        raise ValueError(f"{name} is {k}: ask for at least 1 neighbour")
    return int(k)


def check_width(rows: Rows, name: str, width: int) -> None:
    if rows.shape[1] != width:
        raise ValueError(
            f"{name} has {rows.shape[1]} columns but the stored rows have {width}: "
            "give the same features in the same order"
        )


def check_enough(k: int, available: int, where: Any, left_out: str = "") -> None:
    if k > available:
        which = " where the mask is true" if where is not None else ""
        which += f" once a row leaves out {left_out}" if left_out else ""
        raise ValueError(
            f"k is {k} but there are only {available} rows{which}: lower k or give more rows"
        )


def as_mask(where: Any, count: int) -> NDArray[np.bool_]:
    """A copy, so that the rows counted are the rows searched."""
    mask = np.array(where)
    if mask.dtype != bool or mask.shape != (count,):
        raise ValueError(
            f"where is {mask.dtype} with shape {mask.shape}: "
            f"give a boolean mask with one entry for each of the {count} rows"
        )
    return mask
