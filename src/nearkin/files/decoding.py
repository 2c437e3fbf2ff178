"""Bytes to text."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

import bytesense

from nearkin.files import limits
from nearkin.files.errors import FileError, reading_as, reason
from nearkin.files.source import Source
from nearkin.messages import option, warn

# Unicode, and the code pages that Windows saves text in. Each rarer one would be a way to go wrong.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255"),
    *("cp932", "gb18030", "cp949", "cp950"),
]
_HELD_BYTES = 1 << 25  # beyond this, the detector keeps what it has read in a temporary file


def _guess(stream: BinaryIO, among: list[str]) -> str:
    found = bytesense.from_fp(stream, cp_isolation=among, use_hints=False, memory_limit=_HELD_BYTES)
    return found.encoding or among[0]  # in which reading will say where it fails


def encoding_of(stream: BinaryIO, name: str, given: str | None = None) -> str:
    """The name of a codec that leaves a byte-order mark in the text, where it can be seen."""
    try:
        "".encode(given or "utf-8")
    except LookupError:
        raise FileError(f"{given!r} is not an encoding: give one like utf-8") from None
    codec = codecs.lookup(given or _guess(stream, _ENCODINGS)).name.removesuffix("-sig")
    if not given and not codec.startswith("utf"):
        warn(f"{name}: read as {codec} text; give {option('encoding')} if its letters look wrong")
    return (
        _guess(stream, [f"{codec}-le", f"{codec}-be"]) if codec in ("utf-16", "utf-32") else codec
    )


@contextmanager
def text_of(source: Source) -> Iterator[TextIO]:
    """The file as text, with its own line ends."""
    with open(source.path, "rb") as raw:
        try:
            encoding = encoding_of(raw, source.name, source.options.encoding)
        except OSError as error:
            raise FileError(
                f"cannot copy {source.name} to the temporary folder to find its encoding "
                f"({reason(error)}): give {option('encoding')}"
            ) from error
    try:
        with open(source.path, encoding=encoding, newline="") as stream:
            yield stream
    except UnicodeDecodeError as error:
        near = bytes(error.object[max(error.start - 20, 0) : error.end + 10])
        raise FileError(
            f"{source.name} is not {encoding} text near {near!r}: "
            f"give {option('encoding')}, or save it as UTF-8"
        ) from error


def decoded(content: bytes, name: str) -> str:
    encoding = encoding_of(io.BytesIO(content), name)
    with reading_as(name, f"{encoding} text", UnicodeDecodeError):
        return content.decode(encoding).removeprefix("\ufeff")


def lines_of(stream: TextIO, name: str) -> Iterator[str]:
    while line := stream.readline(limits.MAX_LINE_CHARACTERS + 1):
        limits.check_line(name, len(line))
        yield line
