"""Bytes to text."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TextIO

import chardetng_py

from nearkin.files import limits
from nearkin.files.errors import FileError
from nearkin.files.source import Source, blaming
from nearkin.messages import option, warn

_BLOCK_BYTES = 1 << 16
_MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# The detector uses the web's names, which stand for Windows' larger versions of these.
_WINDOWS = {"shift_jis": "cp932", "euc_kr": "cp949", "big5": "cp950"}


def encoding_of(stream: IO[bytes], name: str, given: str | None = None) -> str:
    """The name of a codec that leaves a byte-order mark in the text, where it can be seen."""
    blocks = iter(lambda: stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES), b"")
    block = next((block for block in blocks if given or not block.isascii()), b"")
    marked = next((codec for codec in _MARKED if block.startswith("\ufeff".encode(codec))), None)
    if given:
        try:
            "".encode(given)
        except LookupError:
            raise FileError(f"{given!r} is not an encoding: give one like utf-8") from None
        codec = codecs.lookup(given).name.removesuffix("-sig")
        return marked or f"{codec}-le" if codec in ("utf-16", "utf-32") else codec
    codec = marked or codecs.lookup(chardetng_py.detect(block, allow_utf8=True)).name
    codec = _WINDOWS.get(codec, codec)
    if not codec.startswith("utf") and b"\0" not in block:
        warn(f"{name}: read as {codec} text; give {option('encoding')} if its letters look wrong")
    return codec


@contextmanager
def text_of(source: Source) -> Iterator[TextIO]:
    """The file as text, with its own line ends."""
    with open(source.path, "rb") as raw:
        encoding = encoding_of(raw, source.name, source.options.encoding)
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
    with blaming(name, f"{encoding} text", UnicodeDecodeError):
        return content.decode(encoding).removeprefix("\ufeff")


def lines_of(stream: TextIO, name: str) -> Iterator[str]:
    while line := stream.readline(limits.MAX_LINE_CHARACTERS + 1):
        limits.check_line(name, len(line))
        yield line
