"""JSON Lines, or one JSON array of objects.

Python's parser keeps 64-bit ids exact, accepts the NaN that Python writes, and knows the line. Each
object's text is kept, and writing edits that text, so that whatever was not filled stays as it was.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import polars as pl

from nearkin.files import decoding, limits
from nearkin.files.batch import OutputBatch, Write
from nearkin.files.cells import flattened, from_values
from nearkin.files.errors import FileError, reading_as, reason
from nearkin.files.source import Source
from nearkin.files.table import Table, saved_by

_BETWEEN = re.compile(r"[\s,:]*")
_WRAPPED = (
    r'\{\s*(?:"[^"]*":\s*\{\s*"0":|.*"data":\s*\[\s*[\[{])'  # as pandas and servers save rows
)
_DECODER = json.JSONDecoder()


def _parse(text: str, name: str, line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}, character {error.colno}"
        raise FileError(f"{name}, {place}: not JSON ({error.msg}): correct it") from error
    except (RecursionError, ValueError) as error:
        raise FileError(f"{name}, line {line}: {reason(error)}: simplify it") from error


def _parts(text: str) -> Iterator[tuple[Any, slice]]:
    """The items of a valid array, or the keys and values of an object, with where each is."""
    end = 1
    while (gap := _BETWEEN.match(text, end)) and text[gap.end()] not in "]}":
        value, end = _DECODER.raw_decode(text, gap.end())
        yield value, slice(gap.end(), end)


def _records(source: Source) -> dict[int, Any]:
    """Each value by its line number, or by its place in the array."""
    name, read = source.name, source.provenance
    with decoding.text_of(source) as stream:
        is_array = stream.read(1024).lstrip("\ufeff \t\r\n").startswith("[")
        stream.seek(0)
        if is_array:
            whole = stream.read().lstrip("\ufeff")
            records = dict(enumerate(_parse(whole, name, 1), 1))
            whole = whole.strip()
            read.saved = lambda: {n: whole[at] for n, (_, at) in enumerate(_parts(whole), 1)}
            return records
        texts = {}
        for number, line in enumerate(decoding.lines_of(stream, name), 1):
            if (text := line.lstrip("\ufeff").strip()).startswith(("//", "```")):
                read.losses.append("its comments")
            elif text:
                texts[number] = text.removesuffix(",").rstrip()
    first = next(iter(texts.values()), "")
    if first == "{" or (len(texts) == 1 and re.match(_WRAPPED, first)):
        raise FileError(
            f"{name} is not a list of rows: save an array of objects, or one object a line, "
            "as pandas does with orient='records'"
        )
    read.saved = lambda: texts
    return {number: _parse(text, name, number) for number, text in texts.items()}


def read_json(source: Source) -> Table:
    name = source.name
    records = {}
    keys: dict[str, Any] = {}
    for number, record in _records(source).items():
        if not isinstance(record, dict):
            raise FileError(f'{name}, row {number}: write each row as an object, like {{"x": 1}}')
        if record:
            records[number] = record
            keys.update(record)
        else:
            source.provenance.losses.append("its empty objects")
    if not keys:
        raise FileError(f"{name} has no rows: save or export it again")
    limits.check_columns(name, len(keys))
    limits.check_dense(name, len(records), len(keys))
    columns = {key: [row.get(key) for row in records.values()] for key in keys}
    with reading_as(name, "text", UnicodeEncodeError):  # half of an escaped surrogate pair
        frame = pl.DataFrame({key: from_values(key, values) for key, values in columns.items()})
    source.provenance.retyped = {
        key
        for key, dtype in frame.schema.items()
        if dtype == pl.String and set(map(type, columns[key])) - {str, type(None)}
    }
    return Table(frame, np.fromiter(records, np.int64), name)


def _objects(columns: list[pl.Series]) -> list[str]:
    opaque = (pl.Binary, pl.Duration, pl.Object)
    frame = pl.DataFrame({c.name: flattened(c) if c.dtype in opaque else c for c in columns})
    return frame.write_ndjson().split("\n")[:-1]


def _with_member(text: str, key: str, member: str) -> str:
    """An object's text with the value of the one-member object `member` under its key."""
    parts = list(_parts(text))
    places = [at for (name, _), (_, at) in zip(parts[::2], parts[1::2], strict=True) if name == key]
    if not places:
        return f"{text[:-1].rstrip()},{member[1:]}"
    value = member[list(_parts(member))[1][1]]
    return text[: places[-1].start] + value + text[places[-1].stop :]


def _edited(batch: OutputBatch, like: Table, saved: dict[int, str]) -> list[str]:
    texts = [saved[row] for row in like.rows.tolist()]
    own = set(like.frame.columns)
    for cells in batch.frame:
        if cells.name in own:
            changed = np.flatnonzero(~batch.untouched(cells.name))
            for at, member in zip(changed, _objects([cells[changed]]), strict=True):
                texts[at] = _with_member(texts[at], cells.name, member)
    if added := [cells for cells in batch.frame if cells.name not in own]:
        pairs = zip(texts, _objects(added), strict=True)
        texts = [f"{text[:-1].rstrip()},{more[1:]}" for text, more in pairs]
    return [re.sub(r"[\r\n]\s*", "", text) if "\n" in text else text for text in texts]


@contextmanager
def records_writer(stream: IO[bytes], as_array: bool) -> Iterator[Write]:
    opening = "["

    def write(batch: OutputBatch) -> None:
        nonlocal opening
        like, saved = batch.like, saved_by(batch.like, "json")
        is_whole = like is not None and set(like.frame.columns) <= set(batch.frame.columns)
        texts = saved() if saved and is_whole else None
        for part in batch.slices():
            if texts and part.like is not None:
                lines = _edited(part, part.like, texts)
            else:
                lines = _objects(part.frame.get_columns())
            if as_array and lines:
                stream.write((opening + ",\n".join(lines)).encode())
                opening = ",\n"
            elif lines:
                stream.write(("\n".join(lines) + "\n").encode())

    yield write
    if as_array:
        stream.write(b"[]\n" if opening == "[" else b"]\n")
