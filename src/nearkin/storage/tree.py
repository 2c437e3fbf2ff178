"""A model's state as strict JSON and a set of arrays, and back.

A value that JSON lacks becomes an object with a single key, its tag, which begins with `$`. Only
the tags listed here are ever decoded, so a file cannot name code to run.
"""

import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from nearkin.search.index import Index
from nearkin.search.inputs import MAX_ROWS, Rows, is_sparse
from nearkin.storage.container import Archive, Member, is_portable

_WORTH_NARROWING = 512  # values


class _Scalar(NamedTuple):
    kind: type
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


_SCALARS = {
    "$bytes": _Scalar(bytes, bytes.hex, bytes.fromhex),
    "$decimal": _Scalar(Decimal, str, Decimal),
    "$fraction": _Scalar(
        Fraction, lambda x: [x.numerator, x.denominator], lambda x: Fraction(x[0], x[1])
    ),
    # Before date, of which it is a subclass.
    "$datetime": _Scalar(
        datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat
    ),
    "$date": _Scalar(datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "$time": _Scalar(datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "$timedelta": _Scalar(
        datetime.timedelta,
        lambda x: [x.days, x.seconds, x.microseconds],
        lambda x: datetime.timedelta(*x),
    ),
    "$uuid": _Scalar(UUID, str, UUID),
}


def _cannot_save(what: str) -> TypeError:
    return TypeError(
        f"cannot save {what}: a saved model holds only text, bytes, numbers, dates and tuples of "
        "them, so convert its labels and parameters to those"
    )


class Packer:
    def __init__(self) -> None:
        self.members: dict[str, Member] = {}

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (str, int, bool):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"$float": str(value)}
        if kind is list:
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"$tuple": self.encode(list(value))}
        if isinstance(value, dict):
            if all(type(key) is str and not key.startswith("$") for key in value):
                return {key: self.encode(item) for key, item in value.items()}
            return {"$pairs": self.encode([list(pair) for pair in value.items()])}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, np.datetime64 | np.timedelta64):  # item() could give a bare integer
            return {"$item": self._member(np.asarray(value))}
        if isinstance(value, np.generic) and not isinstance(value.item(), np.generic):
            return self.encode(value.item())
        if isinstance(value, Index):
            return {"$index": self._index(value)}
        if is_sparse(value):
            return self._sparse(value.tocsr())
        for tag, scalar in _SCALARS.items():
            # A subclass, such as pandas' Timestamp, passes if the plain type loses nothing.
            if isinstance(value, scalar.kind) and (
                kind is scalar.kind or scalar.read(scalar.write(value)) == value
            ):
                return {tag: scalar.write(value)}
        raise _cannot_save(f"the {kind.__name__} {value!r}")

    def _member(self, array: NDArray[Any], erased: NDArray[np.int64] | None = None) -> str:
        if not is_portable(array.dtype):
            raise _cannot_save(f"an array of {array.dtype}")
        name = f"{len(self.members)}.npy"
        self.members[name] = Member(array, erased)
        return name

    def _array(self, array: NDArray[Any]) -> Any:
        if array.dtype == np.int64 and array.size >= _WORTH_NARROWING and array.min() >= 0:
            return {"$whole": self._member(array.astype(np.min_scalar_type(array.max())))}
        if array.dtype.kind not in "OT":
            return {"$array": self._member(array)}
        body = {"shape": list(array.shape), "values": self.encode(array.ravel().tolist())}
        return {"$objects" if array.dtype.kind == "O" else "$strings": body}

    def _sparse(self, rows: Rows) -> Any:
        if rows.shape[1] > MAX_ROWS:
            raise ValueError(f"cannot save {rows.shape[1]:,} columns: the limit is {MAX_ROWS:,}")
        return {
            "$sparse": {
                "width": int(rows.shape[1]),
                "starts": self._member(rows.indptr.astype(np.int64, copy=False)),
                "columns": self._member(rows.indices[: rows.nnz].astype(np.int32, copy=False)),
                "values": self._member(rows.data[: rows.nnz]),
            }
        }

    def _index(self, index: Index) -> Any:
        """Removed rows keep their numbers, but their values must not travel with the file."""
        state = index.__getstate__()
        data, removed = state["data"], state["removed"].astype(np.int64, copy=False)
        if isinstance(data, np.ndarray):
            stored = {"$array": self._member(data, removed)}
        else:
            if len(removed):
                data = data.copy()
                gone = np.zeros(data.shape[0], bool)
                gone[removed] = True
                data.data[np.repeat(gone, np.diff(data.indptr))] = 0
                data.eliminate_zeros()
            stored = self._sparse(data)
        settings = {name: state[name] for name in ("metric", "p", "n_jobs")}
        settings |= {"columns": state["columns"]} if state["columns"] else {}
        return {**self.encode({**settings, "removed": removed}), "data": stored}


class Unpacker:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def decode(self, node: Any) -> Any:
        if type(node) is list:
            return [self.decode(item) for item in node]
        if type(node) is not dict:
            return node
        if not any(key.startswith("$") for key in node):
            return {key: self.decode(item) for key, item in node.items()}
        ((tag, body),) = node.items()
        match tag:
            case "$float":
                return float(body)
            case "$tuple":
                return tuple(self.decode(body))
            case "$pairs":
                return dict(self.decode(body))
            case "$array":
                return self._array(body)
            case "$whole":
                return self._whole(body)
            case "$item":
                return self._array(body)[()]
            case "$objects" | "$strings":
                values = self.decode(body["values"])
                array = np.fromiter(values, object, len(values)).reshape(body["shape"])
                return array if tag == "$objects" else array.astype(np.dtypes.StringDType())
            case "$sparse":
                return self._sparse(body)
            case "$index":
                return self._index(body)
        if tag not in _SCALARS:
            raise ValueError(f"{tag!r} is not a tag of this format")
        return _SCALARS[tag].read(body)

    def _array(self, name: str) -> NDArray[Any]:
        """A copy, so that a small array does not keep the whole file in memory."""
        view = self._archive.array(name)
        return view.astype(view.dtype.newbyteorder("="))

    def _whole(self, name: str) -> NDArray[np.int64]:
        if (view := self._archive.array(name)).dtype.kind != "u":
            raise ValueError(f"{name} does not hold unsigned whole numbers")
        return view.astype(np.int64)

    def _sparse(self, body: Any) -> Rows:
        """Checked here, because SciPy's own check skips a matrix that claims to be empty."""
        from scipy.sparse import csr_array

        starts, columns, values = (
            self._array(body[key]) for key in ("starts", "columns", "values")
        )
        width = body["width"]
        if not (
            type(width) is int
            and 0 <= width <= MAX_ROWS
            and (starts.dtype, columns.dtype) == (np.int64, np.int32)
            and values.dtype.kind in "biuf"
            and starts.ndim == columns.ndim == values.ndim == 1
            and len(starts) > 0
            and starts[0] == 0
            and starts[-1] == len(columns) == len(values)
            and (starts[:-1] <= starts[1:]).all()
            and (not len(columns) or (columns.min() >= 0 and columns.max() < width))
        ):
            raise ValueError("the parts of its sparse rows do not fit together")
        if len(values) <= MAX_ROWS:  # or SciPy would widen the columns to match
            starts = starts.astype(np.int32)
        return csr_array((values, columns, starts), shape=(len(starts) - 1, width))

    def _index(self, body: Any) -> Index:
        state = {name: self.decode(body[name]) for name in ("metric", "p", "n_jobs", "removed")}
        data, state["columns"] = body["data"], body.get("columns")
        if state["columns"] is not None and set(map(type, state["columns"])) != {str}:
            raise ValueError("its column names are not text")
        dense = "$array" in data  # the bulk of the file, used where it lies
        state["data"] = (
            self._archive.array(data["$array"]) if dense else self._sparse(data["$sparse"])
        )
        index = Index.__new__(Index)
        index.__setstate__(state)
        return index
