"""Bytes to text."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from nearkin.files import limits
from nearkin.files.errors import FileError
from nearkin.files.source import Source
from nearkin.messages import option, warn

_SAMPLE_BYTES = 1 << 14
_FIELD = re.compile(rb"[^,;\t\r\n]+")


def _sample(source: Source) -> bytes:
    """The first fields that are not ASCII, however far into the file: no others tell anything."""
    sample = bytearray()
    with open(source.path, "rb") as stream:
        while block := stream.read(_SAMPLE_BYTES) + stream.readline(_SAMPLE_BYTES):
            if not block.isascii():
                sample += b"".join(f + b"\n" for f in _FIELD.findall(block) if not f.isascii())
            if len(sample) >= _SAMPLE_BYTES or (sample and stream.tell() > 64 * _SAMPLE_BYTES):
                break
    return bytes(sample)


def encoding_of(source: Source, given: str | None) -> str:
    """The name of a codec that leaves a byte-order mark in the text, where it can be seen."""
    if given is None:
        import chardet

        web = chardet.EncodingEra.MODERN_WEB
        given = chardet.detect(_sample(source), encoding_era=web, prefer_superset=True)["encoding"]
    if given is None:
        raise FileError(f"{source.name} is not text: save it as CSV, or give {option('encoding')}")
    try:
        "".encode(given)
    except LookupError:
        raise FileError(f"{given!r} is not an encoding: give one like utf-8 or cp1252") from None
    codec = codecs.lookup(given).name.removesuffix("-sig")
    if codec in ("utf-16", "utf-32"):
        with open(source.path, "rb") as stream:
            codec += "-be" if b"\xfe\xff" in stream.read(4) else "-le"
    return codec


def name_guess(source: Source, encoding: str, given: str | None) -> None:
    if not given and not encoding.startswith("utf"):
        remedy = f"give {option('encoding')} if its letters look wrong"
        warn(f"{source.name}: read as {encoding} text; {remedy}")


@contextmanager
def text_of(source: Source, encoding: str) -> Iterator[TextIO]:
    try:
        with open(source.path, encoding=encoding, newline="") as stream:
            yield stream
    except UnicodeDecodeError as error:
        near = bytes(error.object[max(error.start - 20, 0) : error.end + 10])
        raise FileError(
            f"{source.name} is not {encoding} text near {near!r}: "
            f"give {option('encoding')}, or save it as UTF-8"
        ) from error


def next_line(stream: TextIO, name: str) -> str:
    line = stream.readline(limits.MAX_LINE_CHARACTERS + 1)
    if len(line) > limits.MAX_LINE_CHARACTERS:
        raise FileError(
            f"{name} has a line over the limit of {limits.MAX_LINE_CHARACTERS:,} characters: "
            "save it with one row to a line"
        )
    return line
