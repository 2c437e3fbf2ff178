"""From a path, a pipe or a gzip file to a plain local file whose format is known.

Binary formats are told by their first bytes, so standard input and misnamed files work.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import IO, NamedTuple

from nearkin.files import limits
from nearkin.files.errors import FileError, reason
from nearkin.files.table import Provenance

WRITTEN = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".txt": "delimited",
    ".tab": "delimited",
    ".dat": "delimited",
    ".data": "delimited",
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "workbook",
    ".npy": "npy",
    ".npz": "npz",
}
_BATCH_CELLS = 1 << 21
_BATCH_ROWS = 1 << 17


class Source(NamedTuple):
    name: str
    path: Path
    format: str
    extension: str
    provenance: Provenance


def extension_of(path: str | os.PathLike[str]) -> str:
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]


def fingerprint(path: Path) -> tuple[int, int]:
    import xxhash

    digest = xxhash.xxh3_128()
    with open(path, "rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
        return stream.tell(), digest.intdigest()


def batch_rows(cells_in_row: int) -> int:
    return min(max(_BATCH_CELLS // max(cells_in_row, 1), 1024), _BATCH_ROWS)


@contextmanager
def blaming(name: str, kind: str, *errors: type[BaseException]) -> Iterator[None]:
    """Report a library's complaints about a file as the file's fault."""
    try:
        yield
    except FileError:
        raise
    except errors as error:
        raise FileError(
            f"{name} cannot be read as {kind} ({reason(error)}): save or copy it again"
        ) from error


def _start(path: Path) -> bytes:
    with open(path, "rb") as stream:
        return stream.read(64)


def _spool(
    stream: IO[bytes] | BufferedIOBase, cleanup: ExitStack, check: Callable[[int], None]
) -> Path:
    path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="nearkin-")), "input")
    with open(path, "wb") as copy:
        while block := stream.read(1 << 20):
            check(copy.tell() + len(block))
            copy.write(block)
    return path


def _unpack(name: str, path: Path, cleanup: ExitStack) -> Path:
    import gzip
    import zlib

    packed = path.stat().st_size
    with blaming(name, "gzip", gzip.BadGzipFile, EOFError, zlib.error), gzip.open(path) as stream:
        return _spool(stream, cleanup, lambda size: limits.check_unpacked(name, packed, size))


def _zip_format(name: str, path: Path) -> str:
    import zipfile

    damage = (zipfile.BadZipFile, NotImplementedError, ValueError)
    with blaming(name, "a zip archive", *damage), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    limits.check_unpacked(name, path.stat().st_size, sum(item.file_size for item in members))
    if any(item.filename.startswith("xl/") for item in members):
        return "workbook"
    if all(item.filename.endswith(".npy") for item in members):
        return "npz"
    raise FileError(f"{name} is an archive, not a table: unpack it, or save it as .xlsx or .csv")


def _format(name: str, path: Path, extension: str) -> str:
    start = _start(path)
    if not start:
        raise FileError(f"{name} is empty: save or export it again")
    if start.startswith(b"PK\x03\x04"):
        return _zip_format(name, path)
    if start.startswith(b"\x93NUMPY"):
        return "npy"
    if start.startswith(b"PAR1\x15"):  # with its first field, since a header may begin PAR1 too
        return "parquet"
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise FileError(f"{name} is an old or password-protected workbook: save it as plain .xlsx")
    is_json = start.lstrip(b"\xef\xbb\xbf[ \t\r\n").startswith(b"{")
    return WRITTEN.get(extension, "json" if is_json else "delimited")


@contextmanager
def opened(source: str | os.PathLike[str]) -> Iterator[Source]:
    name = "standard input" if source == "-" else os.fspath(source)
    path = given = Path(source).expanduser().absolute()

    def check(size: int) -> None:
        limits.check_bytes(name, size)

    try:
        with ExitStack() as cleanup:
            if source == "-":
                path = _spool(sys.stdin.buffer, cleanup, check)
            elif path.is_dir():
                raise FileError(f"{name} is a folder: name a file in it")
            elif not path.is_file():
                path = _spool(cleanup.enter_context(open(path, "rb")), cleanup, check)
            piped = None if path == given else fingerprint(path)
            if _start(path).startswith(b"\x1f\x8b"):
                path = _unpack(name, path, cleanup)
            extension = extension_of(name)
            format = _format(name, path, extension)
            yield Source(name, path, format, extension, Provenance(given, format, piped))
    except FileNotFoundError as error:
        raise FileError(f"{name} does not exist: check the name and the folder") from error
    except OSError as error:
        raise FileError(f"cannot read {name}: {reason(error)}") from error
