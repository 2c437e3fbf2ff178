"""Bytes to text."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TextIO

import chardetng_py

from nearkin.files import limits
from nearkin.files.errors import FileError, reading_as
from nearkin.files.source import Source
from nearkin.messages import option, warn

_BLOCK_BYTES = 1 << 16
_MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_FEW_LETTERS = 4  # so few different ones suit any code page, and the Western is the commonest
# The detector uses the web's names, which stand for Windows' larger versions of these.
_WINDOWS = {"shift_jis": "cp932", "euc_kr": "cp949", "big5": "cp950"}


def _guess(block: bytes) -> str:
    words = b" ".join(dict.fromkeys(re.split(rb"[\0-?]+", block)))  # a repeat is no more evidence
    region = b"us" if sum(byte > 127 for byte in set(words)) <= _FEW_LETTERS else None
    codec = codecs.lookup(chardetng_py.detect(words, allow_utf8=True, tld=region)).name
    return _WINDOWS.get(codec, codec)


def encoding_of(stream: IO[bytes], name: str, given: str | None = None) -> str:
    """The name of a codec that leaves a byte-order mark in the text, where it can be seen."""
    start = stream.read(4)
    marked = next((codec for codec in _MARKED if start.startswith("\ufeff".encode(codec))), None)
    if given:
        try:
            "".encode(given)
        except LookupError:
            raise FileError(f"{given!r} is not an encoding: give one like utf-8") from None
        codec = codecs.lookup(given).name.removesuffix("-sig")
        return marked or f"{codec}-le" if codec in ("utf-16", "utf-32") else codec
    stream.seek(0)
    blocks = iter(lambda: stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES), b"")
    codec = marked or _guess(next(itertools.filterfalse(bytes.isascii, blocks), b""))
    if not codec.startswith("utf") and b"\0" not in start:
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
    with reading_as(name, f"{encoding} text", UnicodeDecodeError):
        return content.decode(encoding).removeprefix("\ufeff")


def lines_of(stream: TextIO, name: str) -> Iterator[str]:
    while line := stream.readline(limits.MAX_LINE_CHARACTERS + 1):
        limits.check_line(name, len(line))
        yield line
