"""From a path, a pipe or a gzip file to a plain local file whose format is known.

Formats are told by their first bytes, so standard input and misnamed files work.
"""

import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import IO, NamedTuple

from nearkin.files import limits
from nearkin.files.errors import FileError, reason
from nearkin.files.table import Provenance
from nearkin.messages import warn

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
_BINARY = (b"PK\x03\x04", b"\x93NUMPY", b"PAR1\x15", b"\xd0\xcf\x11\xe0")
_JSON_ARRAY = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[\s*\{")
_ARFF = re.compile(rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%[^\r\n]*+)*+@relation\s")
_MARKUP = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml|table|meta)[ >]")
_LIBSVM = re.compile(rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?(?:[ \t]+qid:\d+)?((?:[ \t]+\d+:[-+.\deE]+)*+)")
_BATCH_CELLS = 1 << 21
_BATCH_ROWS = 1 << 17


class ReadSettings(NamedTuple):
    """What the user said about a file."""

    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    header: bool | None = None
    separator: str | None = None
    expected: Sequence[str] = ()


class Source(NamedTuple):
    name: str
    path: Path
    format: str
    extension: str
    provenance: Provenance
    options: ReadSettings

    def leave_out(self, what: str, message: str) -> None:
        """Note that something in the file is not in its table, so must not be written over."""
        if what not in self.provenance.beyond:
            self.provenance.beyond.append(what)
            warn(message)


def extension_of(path: str | os.PathLike[str]) -> str:
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]


def fingerprint(path: Path) -> tuple[int, int]:
    import xxhash

    digest = xxhash.xxh3_128()
    with open(path, "rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
        return stream.tell(), digest.intdigest()


def stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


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
        return stream.read(1 << 16)


def _spool(
    name: str, stream: IO[bytes] | BufferedIOBase, folder: Path, packed: IO[bytes] | None = None
) -> Path:
    """A copy of a stream, given up as soon as it is over a limit."""
    path = folder / ("unpacked" if packed else "piped")
    line = 0
    with open(path, "wb") as copy:
        while block := stream.read(1 << 20):
            if not copy.tell():
                has_lines = not (
                    block.startswith((*_BINARY, b"\x1f\x8b")) or _JSON_ARRAY.match(block)
                )
            line = 0 if b"\n" in block or b"\r" in block else line + len(block)
            limits.check_line(name, has_lines * line // 4)  # a character has four bytes at most
            limits.check_bytes(name, copy.tell() + len(block))
            if packed:
                limits.check_unpacked(name, packed.tell(), copy.tell() + len(block))
            copy.write(block)
    return path


def _unpack(name: str, path: Path, folder: Path) -> Path:
    import gzip
    import zlib

    with blaming(name, "gzip", gzip.BadGzipFile, EOFError, zlib.error), open(path, "rb") as packed:
        return _spool(name, gzip.GzipFile(fileobj=packed), folder, packed)


def _is_libsvm(start: bytes) -> bool:
    lines = [line.split(b"#")[0].strip() for line in start.splitlines()[:50]]
    *lines, last = list(filter(None, lines)) or [b""]
    found = [*map(_LIBSVM.fullmatch, lines), _LIBSVM.match(last)]  # the last may be cut short
    return all(found) and any(match and match[1] for match in found)


def _zip_format(name: str, path: Path) -> str:
    import zipfile

    damage = (zipfile.BadZipFile, NotImplementedError, ValueError)
    with blaming(name, "a zip archive", *damage), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    limits.check_unpacked(name, path.stat().st_size, sum(item.file_size for item in members))
    if any(item.filename.startswith(("xl/", "content.xml")) for item in members):
        return "workbook"
    if all(item.filename.endswith(".npy") for item in members):
        return "npz"
    raise FileError(f"{name} is an archive, not a table: unpack it, or save it as .xlsx or .csv")


def _format(name: str, path: Path, extension: str, options: ReadSettings) -> str:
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
        return "workbook"
    if _MARKUP.match(start):
        raise FileError(f"{name} is HTML or XML: open it in a spreadsheet, and save it as .xlsx")
    if _ARFF.match(start) or extension == ".arff":
        return "arff"
    if WRITTEN.get(extension, "delimited") != "delimited":
        return WRITTEN[extension]
    if not options.separator and _is_libsvm(start):
        return "libsvm"
    is_json = start.lstrip(b"\xef\xbb\xbf[ \t\r\n").startswith(b"{")
    return WRITTEN.get(extension, "json" if is_json else "delimited")


@contextmanager
def opened(source: str | os.PathLike[str], options: ReadSettings) -> Iterator[Source]:
    name = "standard input" if source == "-" else os.fspath(source)
    path = Path(source).expanduser().absolute()
    read = Provenance(path, "")
    with ExitStack() as cleanup:

        def folder() -> Path:
            made = tempfile.mkdtemp(prefix="nearkin-")
            remove = weakref.finalize(read, shutil.rmtree, made, ignore_errors=True)
            cleanup.callback(lambda: read.respell or remove())  # or it is read again, to write
            return Path(made)

        try:
            if source == "-":
                path = _spool(name, sys.stdin.buffer, folder())
            elif path.is_dir():
                raise FileError(f"{name} is a folder: name a file in it")
            elif not path.is_file():
                path = _spool(name, cleanup.enter_context(open(path, "rb")), folder())
            if path == read.path:
                read.stamp = stamp(path)
            else:
                read.piped = fingerprint(path)
            if _start(path).startswith(b"\x1f\x8b"):
                path = _unpack(name, path, folder())
            extension = extension_of(name)
            read.format = _format(name, path, extension, options)
            yield Source(name, path, read.format, extension, read, options)
        except FileNotFoundError as error:
            raise FileError(f"{name} does not exist: check the name and the folder") from error
        except OSError as error:
            raise FileError(f"cannot read {name}: {reason(error)}") from error
