"""NumPy files. A matrix is one column of vectors, and nothing is ever unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from tokenize import TokenError
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.files import limits
from nearkin.files.cells import flattened
from nearkin.files.errors import FileError
from nearkin.files.source import Source, batch_rows, blaming
from nearkin.files.table import Table, numbered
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
        array = array.astype(f"{kind}8[us]")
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

    with blaming(source.name, "a NumPy array of numbers", *_DAMAGE):
        shape = np.atleast_1d(mapped()).shape
        step = max(shape[0], 1) if whole else batch_rows(math.prod(shape[1:]))
        for first in range(0, max(shape[0], 1), step):
            # Mapping afresh lets go of the pages of earlier batches.
            batch = np.array(np.atleast_1d(mapped())[first : first + step], order="C")
            progress = min((first + step) / max(shape[0], 1), 1)
            yield numbered(frame_of(source.name, _fields(batch)), source.name, first, progress)


def read_npz(source: Source) -> Table:
    """Each array with an entry for each row of `X` is a column."""
    name = source.name
    arrays = {}
    with blaming(name, "NumPy arrays", *_DAMAGE), zipfile.ZipFile(source.path) as archive:
        for member in archive.namelist():
            with archive.open(member) as stream:
                try:
                    array = np.lib.format.read_array(stream, allow_pickle=False)
                except ValueError as error:
                    if "pickle" not in str(error):
                        raise
                    raise FileError(
                        f"{name}: {quote(member[:-4])} holds Python objects, which are unsafe to "
                        "load: save it with .astype(str) or .astype(float)"
                    ) from error
            arrays[member.removesuffix(".npy")] = np.atleast_1d(array)
        lengths = {key: len(array) for key, array in arrays.items()}
        count = lengths.get("X", max(lengths.values(), default=0))
        others = [key for key, length in lengths.items() if length != count]
        if not arrays or "y" in others or (others and "X" not in arrays):
            listed = ", ".join(f"{key} has {length:,}" for key, length in lengths.items())
            raise FileError(f"{name}: save arrays X and y with equally many rows ({listed:.200})")
        table = numbered(frame_of(name, {k: a for k, a in arrays.items() if k not in others}), name)
    source.provenance.beyond += [f"its array {quote(key)}" for key in others]
    if others:
        table.warn(f"{name}: left out {', '.join(others)}, not being as long as X")
    return table


def _array(cells: pl.Series) -> NDArray[Any]:
    if cells.dtype not in (pl.Struct, pl.Int128) and (array := cells.to_numpy()).dtype.kind != "O":
        return array
    return flattened(cells).cast(pl.String).fill_null("").to_numpy().astype(str)


def write_npz(frame: pl.DataFrame, stream: IO[bytes]) -> None:
    # Not numpy.savez, whose own keywords would clash with a column called `file`.
    with zipfile.ZipFile(stream, "w") as archive:
        for cells in frame:
            with archive.open(f"{cells.name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _array(cells), allow_pickle=False)


def write_npy(frame: pl.DataFrame, stream: IO[bytes]) -> None:
    """One column is saved as it is, and several as the fields of a structured array."""
    arrays = {cells.name: _array(cells) for cells in frame}
    if len(arrays) == 1:
        (result,) = arrays.values()
    else:
        fields = [(key, array.dtype, array.shape[1:]) for key, array in arrays.items()]
        result = np.empty(frame.height, fields)
        for key, array in arrays.items():
            result[key] = array
    np.save(stream, result, allow_pickle=False)
