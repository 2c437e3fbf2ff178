"""The rule for every output: a file is never replaced by one that holds less.

A reader lists, in `Provenance.losses`, whatever its file holds that writing the table back would
not. A file that was read may be replaced only by its own table, whole, and only if that list is
empty. A workbook that someone has worked on is not replaced even if it was not read.
"""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NoReturn, TypeAlias

from nearkin.files.atomic import check_folder
from nearkin.files.errors import FileError
from nearkin.files.formats import WRITTEN, extension_of
from nearkin.files.source import fingerprint, stamp
from nearkin.files.table import Table

PathLike: TypeAlias = str | os.PathLike[str]
Target: TypeAlias = PathLike | None


def is_same(target: PathLike, source: PathLike) -> bool:
    try:
        other = os.fstat(0) if source == "-" else Path(source).expanduser().stat()
        return os.path.samestat(Path(target).expanduser().stat(), other)
    except OSError:
        return False


def replaces(target: Target, table: Table) -> bool:
    """Whether the output is the file that the table was read from, by any name or any pipe."""
    if target is None or target == "-" or (read := table.provenance) is None:
        return False
    path = Path(target).expanduser()
    if not path.is_file():
        return False
    if read.piped is None:
        return is_same(path, read.path)
    return path.stat().st_size == read.piped[0] and fingerprint(path) == read.piped


def refuse_loss(target: PathLike, lost: Iterable[str]) -> NoReturn:
    path = Path(target)
    stem, dot, ending = path.name.partition(".")
    other = ".xlsx" if extension_of(path) in (".xls", ".xlsm", ".xlsb", ".ods") else ".csv"
    ending = dot + ending if extension_of(path) in WRITTEN else other
    listed = list(dict.fromkeys(lost))
    things = ", ".join(listed[:4]) + " and more" * (len(listed) > 4)
    raise FileError(
        f"writing over {target} would lose {things}: name another output, "
        f"such as {path.with_name(f'{stem}-new{ending}')}"
    )


def _work_in(workbook: Path, is_read: bool) -> list[str]:
    import zipfile
    import zlib

    from nearkin.files.sheet_extras import beyond_values

    try:
        return beyond_values(workbook, with_formatting=is_read)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, SyntaxError):
        return ["whatever it holds besides values"] * is_read


def check_output(
    target: Target, *, like: Table | None = None, inputs: Iterable[Target] = ()
) -> None:
    """Refuse, before any work, an output that cannot be written or that would lose something.

    `like` is the table whose rows the output will hold. `inputs` are the other files that are
    read, such as training rows or a model, none of which the output could stand in for.
    """
    if target is None or target == "-":
        return
    check_folder(target)
    path = Path(target).expanduser()
    if path.exists() and not path.is_file():
        return  # a pipe or a device holds nothing
    is_own = like is not None and replaces(target, like)
    if not is_own and any(is_same(target, source) for source in inputs if source):
        refuse_loss(target, ["what it holds, and it is also an input"])
    format = WRITTEN.get(extension_of(target))
    lost = _work_in(path, is_own) if format == "workbook" and path.exists() else []
    if like is not None and (read := like.provenance) and is_own:
        lost += read.losses
        if format != read.format:
            lost.append("its format, which can only be read")
        if read.stamp not in (None, stamp(path)):
            lost.append("what was changed in it after it was read")
    if lost:
        refuse_loss(target, lost)
    if format == "npz" and like is not None:
        from nearkin.files.arrays import check_names

        check_names(like.frame.columns)
    if format is None:
        raise FileError(f"cannot tell how to write {target}: end it in one of {' '.join(WRITTEN)}")


def check_whole(target: PathLike, like: Table, columns: Collection[str], rows: int) -> None:
    """The last look, once it is known what was written and every batch has been read."""
    check_output(target, like=like)
    if replaces(target, like):
        lost = [f"its column {name!r}" for name in like.frame.columns if name not in columns]
        if lost := lost + ["some of its rows"] * (rows < len(like)):
            refuse_loss(target, lost)
