"""The file: an uncompressed ZIP archive of one JSON document and some `.npy` arrays.

The archive's comment ends with a checksum of the whole file, so no byte can change unnoticed. A
file is read once, into one buffer, and its arrays are views of that buffer: nothing in it can ask
for more memory than the file's own size. docs/reference/file-format.md specifies the layout.
"""

import functools
import io
import json
import math
import os
import struct
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

import numpy as np
import xxhash
from numpy.lib import format as npy
from numpy.typing import NDArray

_DOCUMENT = "nearkin.json"
_NAME_OFFSET = 30  # of a member's name within its header
_ZIP64_FIELD_BYTES = 20
_ALIGNMENT = 64
_BLANK_CHECKSUM = b"0" * 32
_BLOCK_BYTES = 1 << 20
_READ_BYTES = 1 << 25  # large, as each read may have to wait for the GIL


class Member(NamedTuple):
    """An array to write, with the ascending numbers of any rows to write as zeros."""

    array: NDArray[Any]
    erased: NDArray[np.int64] | None = None


def is_portable(dtype: np.dtype[Any]) -> bool:
    """Whether values of a type are plain bytes that mean the same on every CPU."""
    return (dtype.kind in "biuMmUS" and dtype.itemsize > 0) or dtype.char in "efd"


def has_signature(stream: IO[bytes]) -> bool:
    start = stream.read(_NAME_OFFSET + len(_DOCUMENT))
    return start.startswith(b"PK\x03\x04") and start[_NAME_OFFSET:] == _DOCUMENT.encode()


class _HashingWriter(io.RawIOBase):
    """It cannot seek, so `zipfile` never goes back to change bytes that were hashed."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.hash, self._position = stream, xxhash.xxh3_128(), 0

    def write(self, data: Any) -> int:
        self.hash.update(data)
        self._position += (written := self._stream.write(data))
        return written

    def tell(self) -> int:
        return self._position


def write(stream: IO[bytes], document: Any, members: Mapping[str, Member]) -> None:
    writer = _HashingWriter(stream)
    with zipfile.ZipFile(writer, "w") as archive:
        archive.comment = b"xxh3-128:" + _BLANK_CHECKSUM
        with _open_aligned(archive, _DOCUMENT, writer.tell()) as target:
            target.write(json.dumps(document, allow_nan=False).encode())
        for name, member in members.items():
            dtype = member.array.dtype.newbyteorder("<")
            with _open_aligned(archive, name, writer.tell()) as target:
                target.write(_header(dtype.str, member.array.shape))
                for block in _blocks(member, dtype):
                    target.write(block.reshape(-1).view(np.uint8).data)
    stream.seek(-len(_BLANK_CHECKSUM), os.SEEK_END)
    stream.write(writer.hash.hexdigest().encode())


@functools.lru_cache(maxsize=16)  # a table's columns have the same few
def _header(descr: str, shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": descr, "fortran_order": False, "shape": shape})
    return header.getvalue()


@functools.lru_cache(maxsize=16)
def _parsed(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    return npy.read_array_header_1_0(io.BytesIO(header))


def _open_aligned(archive: zipfile.ZipFile, name: str, position: int) -> IO[bytes]:
    """Pad a member's header as `zipalign` does, so that its values can be used where they lie."""
    info = zipfile.ZipInfo(name)
    info.create_system = 3  # the default depends on the platform
    padding = -(position + _NAME_OFFSET + len(name) + 6 + _ZIP64_FIELD_BYTES) % _ALIGNMENT
    info.extra = struct.pack("<3H", 0xD935, 2 + padding, _ALIGNMENT) + bytes(padding)
    return archive.open(info, "w", force_zip64=True)


def _blocks(member: Member, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    """The rows in file order, a few at a time: they may be a memory map that would not fit."""
    array = np.atleast_1d(member.array)
    height = _BLOCK_BYTES // max(array[:1].nbytes, 1) + 1
    for start in range(0, len(array), height):
        block = np.ascontiguousarray(array[start : start + height], dtype)
        if member.erased is not None:
            first, last = np.searchsorted(member.erased, [start, start + height])
            if first < last:
                block = block.copy()
                block[member.erased[first:last] - start] = 0
        yield block


class _BufferReader(io.RawIOBase):
    """`io.BytesIO` without its copy."""

    def __init__(self, buffer: NDArray[np.uint8]) -> None:
        self._buffer, self._position = buffer, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = (0, self._position, len(self._buffer))[whence] + offset
        if position < 0:
            raise OSError("an offset lies before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        data = self._buffer[self._position :][: None if size < 0 else size].tobytes()
        self._position += len(data)
        return data


def read(stream: io.BufferedReader, *, memory_map: bool) -> tuple[NDArray[np.uint8], bool]:
    """Every byte of a file, and whether they match its checksum."""
    size = stream.seek(0, os.SEEK_END)
    buffer = np.memmap(stream, mode="r") if memory_map else np.empty(size, np.uint8)
    step = _BLOCK_BYTES if memory_map else _READ_BYTES
    reused = np.empty(_BLOCK_BYTES, np.uint8)
    checksum, hashed = xxhash.xxh3_128(), size - len(_BLANK_CHECKSUM)
    stream.seek(0)
    for start in range(0, hashed, step):
        stop = min(start + step, hashed)
        block = reused[: stop - start] if memory_map else buffer[start:stop]
        checksum.update(block[: stream.readinto(block.data)].data)
    checksum.update(_BLANK_CHECKSUM)
    recorded = stream.read(len(_BLANK_CHECKSUM))
    if not memory_map:
        buffer[hashed:] = np.frombuffer(recorded.ljust(len(_BLANK_CHECKSUM)), np.uint8)
    return buffer, recorded == checksum.hexdigest().encode()


class Archive:
    """The contents of a file's bytes, which may be anything."""

    def __init__(self, buffer: NDArray[np.uint8]) -> None:
        self._buffer, self._reader = buffer, _BufferReader(buffer)
        self._zip = zipfile.ZipFile(self._reader)
        self._unread = len(buffer)

    def _bytes(self, name: str) -> NDArray[np.uint8]:
        info = self._zip.getinfo(name)
        if info.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{name} is compressed")
        self._unread -= info.file_size
        if self._unread < 0:
            raise ValueError("its members add up to more than its size")
        with self._zip.open(info):  # checks the member's header, and stops just after it
            start = self._reader.tell()
        return self._buffer[start : start + info.file_size]

    def document(self) -> Any:
        return json.loads(self._bytes(_DOCUMENT).tobytes())

    def array(self, name: str) -> NDArray[Any]:
        """A little-endian view of the file's bytes."""
        raw = self._bytes(name)
        header = _BufferReader(raw)
        if npy.read_magic(header) != (1, 0):
            raise ValueError(f"{name} is not in version 1.0 of the .npy format")
        length = header.read(2)
        shape, fortran_order, dtype = _parsed(
            length + header.read(int.from_bytes(length, "little"))
        )
        if fortran_order or not is_portable(dtype) or dtype != dtype.newbyteorder("<"):
            raise ValueError(f"{name} is not a C-ordered, little-endian array of plain values")
        raw = raw[header.tell() :]
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != len(raw):
            raise ValueError(f"{name} has {len(raw)} bytes, which does not fit its shape {shape}")
        if (dtype.kind == "b" and raw.max(initial=0) > 1) or (
            dtype.kind == "U" and raw.view("<u4").max(initial=0) > 0x10FFFF
        ):
            raise ValueError(f"{name} holds bytes that are not {dtype} values")
        return np.asarray(raw).view(dtype).reshape(shape)
