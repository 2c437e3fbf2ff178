"""JSON Lines, or one JSON array of objects.

Python's parser keeps 64-bit ids exact, accepts the NaN that Python writes, and knows the line.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from nearkin.files import decoding, limits
from nearkin.files.cells import from_values
from nearkin.files.errors import FileError, reason
from nearkin.files.source import Source, blaming
from nearkin.files.table import Table


def _parse(text: str, name: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}, character {error.colno}"
        raise FileError(f"{name}, {place}: not JSON ({error.msg}): correct it") from error
    except (RecursionError, ValueError) as error:
        raise FileError(f"{name}, line {line}: {reason(error)}: simplify it") from error


def _records(source: Source, encoding: str) -> Iterator[tuple[int, Any]]:
    """Each value with its line number, or with its place in the array."""
    with decoding.text_of(source, encoding) as stream:
        is_array = stream.read(1024).lstrip("\ufeff \t\r\n").startswith("[")
        stream.seek(0)
        if is_array:
            yield from enumerate(_parse(stream.read().lstrip("\ufeff"), source.name, 1), 1)
            return
        for number, line in enumerate(iter(lambda: decoding.next_line(stream, source.name), ""), 1):
            if (text := line.lstrip("\ufeff").strip()) and not text.startswith(("//", "```")):
                yield number, _parse(text.removesuffix(","), source.name, number)


def read_records(source: Source, given_encoding: str | None) -> Table:
    name = source.name
    encoding = decoding.encoding_of(source, given_encoding)
    records = {}
    keys: dict[str, Any] = {}
    for number, record in _records(source, encoding):
        if not isinstance(record, dict):
            raise FileError(f'{name}, row {number}: write each row as an object, like {{"x": 1}}')
        if record:
            records[number] = record
            keys.update(record)
    if not keys:
        raise FileError(f"{name} has no rows: save or export it again")
    limits.check_columns(name, len(keys))
    limits.check_cells(name, len(keys) * len(records))
    with blaming(name, "text", UnicodeEncodeError):  # half of an escaped surrogate pair
        frame = pl.DataFrame(
            {key: from_values(key, [row.get(key) for row in records.values()]) for key in keys}
        )
    decoding.name_guess(source, encoding, given_encoding)
    return Table(frame, np.fromiter(records, np.int64), name)
