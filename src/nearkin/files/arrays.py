"""NumPy files. A matrix is one column of vectors, and nothing is ever unpickled."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.files import limits
from nearkin.files.batch import OutputBatch, Write
from nearkin.files.cells import EXACT_INTEGERS, flattened
from nearkin.files.errors import FileError, reading_as
from nearkin.files.source import Source, batch_rows
from nearkin.files.table import Table, numbered, saved_by
from nearkin.messages import quote

# NumPy parses a header as Python, and trusts the code points of text.
_DAMAGE = (
    ValueError,
    EOFError,
    MemoryError,
    RuntimeError,
    SyntaxError,
    SystemError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


class SavedArrays(NamedTuple):
    columns: dict[str, NDArray[Any]]  # each without its rows, for its type and shape
    others: dict[str, NDArray[Any]]  # that are not as long as the table


def _without_rows(arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {key: array[:0].copy() for key, array in arrays.items()}


def _column(name: str, key: str, array: NDArray[Any]) -> pl.Series:
    kind = array.dtype.kind
    width = math.prod(array.shape[1:])
    is_column = array.ndim == 1 or (width == 1 and key != "X")
    if kind not in ("biufUSMm" if is_column else "biuf") or not width or array.dtype == "g":
        raise FileError(
            f"{name}: {quote(key)} holds {array.dtype} values in shape {array.shape}: "
            "save a matrix of real numbers, or a vector of numbers or text"
        )
    if kind == "S":
        array = np.char.decode(array)
    elif kind in "Mm":
        is_fine = np.datetime_data(array.dtype)[0] == "ns"
        array = array if is_fine else array.astype(f"{kind}8[us]")
    array = array.reshape(len(array) if is_column else (len(array), width))
    return pl.Series(key, np.ascontiguousarray(array, array.dtype.newbyteorder("=")))


def frame_of(name: str, arrays: Mapping[str, NDArray[Any]]) -> pl.DataFrame:
    limits.check_columns(name, len(arrays))
    return pl.DataFrame([_column(name, key, array) for key, array in arrays.items()])


def _fields(array: NDArray[Any]) -> dict[str, NDArray[Any]]:
    if array.dtype.names:
        return {key: array[key] for key in array.dtype.names}
    return {"X": array[:, None] if array.ndim == 1 else array}


def read_npy(source: Source, whole: bool) -> Iterator[Table]:
    def mapped() -> Any:
        return np.lib.format.open_memmap(source.path, "r")

    with reading_as(source.name, "a NumPy array of numbers", *_DAMAGE):
        shape = np.atleast_1d(mapped()).shape
        step = max(shape[0], 1) if whole else batch_rows(math.prod(shape[1:]))
        for first in range(0, max(shape[0], 1), step):
            # Mapping afresh lets go of the pages of earlier batches.
            batch = np.array(np.atleast_1d(mapped())[first : first + step], order="C")
            source.provenance.saved = SavedArrays(_without_rows(_fields(batch)), {})
            progress = min((first + step) / max(shape[0], 1), 1)
            yield numbered(frame_of(source.name, _fields(batch)), source.name, first, progress)


def _load(archive: Any, key: str, name: str) -> NDArray[Any]:
    try:
        return archive[key]
    except ValueError as error:
        if "pickle" not in str(error):
            raise
        raise FileError(
            f"{name}: {quote(key)} holds Python objects, which are unsafe to load: "
            "save it with .astype(str) or .astype(float)"
        ) from error


def read_npz(source: Source) -> Table:
    """Each array with an entry for each row of `X` is a column."""
    name = source.name
    with reading_as(name, "NumPy arrays", *_DAMAGE), np.load(source.path) as archive:
        arrays = {key: np.asarray(_load(archive, key, name)) for key in archive}
        lengths = {key: len(array) if array.ndim else 0 for key, array in arrays.items()}
        count = lengths.get("X", max(lengths.values(), default=0))
        others = {k: arrays.pop(k) for k in lengths if lengths[k] != count or not arrays[k].ndim}
        if not arrays or "y" in others or (others and "X" not in arrays):
            listed = ", ".join(f"{key} has {length:,}" for key, length in lengths.items())
            raise FileError(f"{name}: save arrays X and y with equally many rows ({listed:.200})")
        table = numbered(frame_of(name, arrays), name)
    source.provenance.saved = SavedArrays(_without_rows(arrays), others)
    if others:
        table.warn(f"{name}: left out {', '.join(others)} from the table, not being as long as X")
    return table


def _array(cells: pl.Series, before: NDArray[Any] | None) -> NDArray[Any]:
    """In the type and shape that it was read in, where those hold it."""
    array = None if cells.dtype in (pl.Struct, pl.Int128) else cells.to_numpy()
    is_rounded = (  # whole numbers beside a gap become floats
        array is not None
        and array.dtype.kind == "f"
        and cells.dtype.is_integer()
        and (np.abs(array) >= EXACT_INTEGERS).any()
    )
    if array is None or is_rounded or array.dtype.kind == "O":
        array = flattened(cells).cast(pl.String).fill_null("").to_numpy().astype(str)
    if before is None:
        return array
    if array.dtype.kind == "U":
        array = np.char.encode(array) if before.dtype.kind == "S" else array
    if array.dtype.kind == before.dtype.kind and array.dtype != before.dtype:
        narrow = array.astype(before.dtype)
        is_whole = np.array_equal(narrow, array, equal_nan=array.dtype.kind in "fMm")
        array = narrow if is_whole else array
    with suppress(ValueError):
        array = array.reshape(len(array), *before.shape[1:])
    return array


def check_names(columns: Iterable[str]) -> None:
    if taken := {"file", "allow_pickle"}.intersection(columns):  # the keywords of numpy.savez
        raise FileError(
            f"NumPy cannot save a column called {quote(min(taken))} in .npz: "
            "rename it, or write .parquet"
        )


def _save_npy(arrays: dict[str, NDArray[Any]], count: int, stream: IO[bytes]) -> None:
    """One column is saved as it is, and several as the fields of a structured array."""
    if len(arrays) == 1:
        (result,) = arrays.values()
    else:
        result = np.empty(
            count, [(key, each.dtype, each.shape[1:]) for key, each in arrays.items()]
        )
        for key, array in arrays.items():
            result[key] = array
    np.save(stream, result, allow_pickle=False)


@contextmanager
def arrays_writer(stream: IO[bytes], format: str, like: Table | None) -> Iterator[Write]:
    batches: list[OutputBatch] = []
    yield batches.append
    frame = pl.concat([each.frame for each in batches] or [pl.DataFrame()], how="vertical_relaxed")
    before, others = saved_by(like, "npy", "npz") or SavedArrays({}, {})
    arrays = {cells.name: _array(cells, before.get(cells.name)) for cells in frame}
    if format == "npy":
        _save_npy(arrays, frame.height, stream)
    elif clash := sorted(arrays.keys() & others.keys()):
        raise FileError(f"a new column would replace the array {quote(clash[0])}: rename the array")
    else:
        check_names(arrays)
        archive = io.BytesIO()  # NumPy 2.1 leaves its archive open when a disk is full
        np.savez(archive, **arrays, **others)  # type: ignore[arg-type]
        stream.write(archive.getbuffer())
