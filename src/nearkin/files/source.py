"""From a path, a pipe or a gzip file to a plain local file."""

import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import IO, NamedTuple

from nearkin.files import formats, limits
from nearkin.files.errors import FileError, reading_as, reason
from nearkin.files.table import Provenance
from nearkin.messages import warn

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
        if what not in self.provenance.losses:
            self.provenance.losses.append(what)
            warn(message)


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
                has_lines = formats.has_lines(block)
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

    with (
        reading_as(name, "gzip", gzip.BadGzipFile, EOFError, zlib.error),
        open(path, "rb") as packed,
    ):
        return _spool(name, gzip.GzipFile(fileobj=packed), folder, packed)


@contextmanager
def opened(source: str | os.PathLike[str], options: ReadSettings) -> Iterator[Source]:
    name = "standard input" if source == "-" else os.fspath(source)
    path = Path(source).expanduser().absolute()
    read = Provenance(path, "")
    with ExitStack() as cleanup:

        def folder() -> Path:
            made = tempfile.mkdtemp(prefix="nearkin-")
            remove = weakref.finalize(read, shutil.rmtree, made, ignore_errors=True)
            cleanup.callback(lambda: read.restore_text or remove())  # or it is read again, to write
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
            if _start(path).startswith(formats.GZIP):
                path = _unpack(name, path, folder())
            read.format = formats.find_format(name, path, _start(path), options.separator)
            yield Source(name, path, read.format, formats.extension_of(name), read, options)
        except FileNotFoundError as error:
            raise FileError(f"{name} does not exist: check the name and the folder") from error
        except OSError as error:
            raise FileError(f"cannot read {name}: {reason(error)}") from error
