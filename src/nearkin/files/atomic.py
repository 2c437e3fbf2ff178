"""Outputs that appear whole or not at all."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from nearkin.files.errors import FileError, reason


def check_folder(path: str | os.PathLike[str]) -> None:
    target = Path(path).expanduser()
    if os.path.isdir(target):
        raise FileError(f"{path} is a folder: name a file to write")
    if not os.path.isdir(target.parent):
        raise FileError(f"cannot write {path}: create the folder {target.parent} first")
    # A rename would replace a read-only file without asking.
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise FileError(f"cannot write {path}: it is read-only, so name another file")


def _copy_access(target: Path, draft: Path) -> None:
    before = target.stat()
    if hasattr(os, "chown"):
        for owner in (-1, before.st_uid):  # anyone may keep the group, and only root the owner
            with suppress(PermissionError):
                os.chown(draft, owner, before.st_gid)
    shutil.copystat(target, draft)  # with access lists, where they are extended attributes
    os.utime(draft)


@contextmanager
def _replacing(target: Path) -> Iterator[IO[bytes]]:
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        with open(draft, "x+b") as stream:
            with suppress(OSError):  # no file yet, or a file system without permissions
                _copy_access(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _copying(target: Path) -> Iterator[IO[bytes]]:
    """A pipe or a device must not be renamed over, so it gets a copy of the finished output."""
    with tempfile.TemporaryFile() as stream:
        yield stream
        stream.seek(0)
        with open(target, "wb") as device:
            shutil.copyfileobj(stream, device)


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A seekable binary stream that becomes `path` if the block ends without an exception.

    An existing file keeps its owner and permissions, and a symbolic link points at the result.
    """
    check_folder(path)
    target = Path(path).expanduser()
    is_device = target.exists() and not target.is_file()
    try:
        with _copying(target) if is_device else _replacing(target.resolve()) as stream:
            yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        # Windows does not replace a file that is open, as in a spreadsheet or as a memory map.
        in_use = sys.platform == "win32" and isinstance(error, PermissionError) and target.exists()
        remedy = "close whatever has it open, or " * in_use + "try another place"
        raise FileError(
            f"cannot write {path} ({reason(error)}): nothing was changed; {remedy}"
        ) from error
