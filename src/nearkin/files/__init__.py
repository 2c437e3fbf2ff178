"""The one reader and writer of users' files.

Reading gives a `Table` of the cells as they were saved, and writing gives the cells back. Each
format's library is imported when that format is used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.files.atomic import atomic_write as atomic_write
    from nearkin.files.cells import MISSING as MISSING
    from nearkin.files.cells import fold_text as fold_text
    from nearkin.files.errors import FileError as FileError
    from nearkin.files.keeping import check_output as check_output
    from nearkin.files.names import match_name as match_name
    from nearkin.files.names import suggest as suggest
    from nearkin.files.reading import read as read
    from nearkin.files.reading import read_batches as read_batches
    from nearkin.files.table import Table as Table
    from nearkin.files.writing import write as write
    from nearkin.files.writing import writer as writer

# Names load on first use, so that saving an index does not import Polars.
_HOMES = {
    "MISSING": "files.cells",
    "FileError": "files.errors",
    "Table": "files.table",
    "atomic_write": "files.atomic",
    "check_output": "files.keeping",
    "fold_text": "files.cells",
    "match_name": "files.names",
    "read": "files.reading",
    "read_batches": "files.reading",
    "suggest": "files.names",
    "type_column": "columns.kinds",
    "write": "files.writing",
    "writer": "files.writing",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
