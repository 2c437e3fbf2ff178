"""CSV and its relatives, read in blocks with every cell left as text.

Polars parses a block that keeps to the standard. The `csv` module first brings any other to it.
"""

import io
import itertools
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.files import decoding, trimming
from nearkin.files.dialects import find_dialect
from nearkin.files.irregular import head_rows, records_in, standardised
from nearkin.files.layout import HEAD_ROWS, find_layout
from nearkin.files.source import Source
from nearkin.files.table import Table

BLOCK_CHARACTERS = 1 << 23
Types = Mapping[str, Any]


def _parse(block: str, separator: str, names: list[str], types: Types) -> pl.DataFrame:
    # A header of our own also keeps Polars from taking the first cell for a compression signature.
    header = separator.join(f'"{number}"' for number in range(len(names)))
    frame = pl.read_csv(
        f"{header}\n{block}".encode(),
        separator=separator,
        schema={str(number): types.get(name, pl.String) for number, name in enumerate(names)},
        null_values="",
    )
    frame.columns = names
    return frame


def read_delimited(
    source: Source, types: Types | None = None, *, blocks: int = 0
) -> Iterator[Table]:
    """A block in which they fit has the columns in `types`, as it then stands, parsed as those.

    `blocks` asks for at least so many, as long as each has rows enough to repay its columns.
    """
    name, size = source.name, source.path.stat().st_size
    with decoding.text_of(source) as stream:
        rest = decoding.lines_of(stream, name)

        def next_block(characters: int) -> str:
            return stream.read(characters) + next(rest, "")

        start = next_block(1 << 16) + "".join(itertools.islice(rest, 4))
        lines = io.StringIO(start, newline="").readlines() or [""]
        top = "".join(lines[:HEAD_ROWS])
        dialect = find_dialect(top, stream.encoding, source.options.separator, source.extension)
        separator, top = dialect.separator, top.lstrip("\ufeff")
        rest = itertools.chain(unread := iter(lines[HEAD_ROWS:]), rest)
        head = list(records_in(top, rest, dialect, name, 1))
        layout = find_layout(head_rows(head, separator), source)
        names, skipped = list(layout.header), layout.skipped

        step = BLOCK_CHARACTERS
        if blocks:
            step = min(max(size // blocks, 1000 * len(names)), step)

        def parse(block: str, first_row: int) -> pl.DataFrame:
            if dialect.is_standard(block):
                for wanted in [types, {}] if types else [{}]:
                    with suppress(pl.exceptions.PolarsError):  # a word, or a long row to name
                        return _parse(block, separator, names, wanted)
            records = records_in(block, rest, dialect, name, first_row)
            block = standardised(records, separator, layout, name, first_row)
            return _parse(block, separator, names, {})

        body = standardised(head[skipped:], separator, layout, name, skipped + 1)
        frame = _parse(body, separator, names, {})
        if block := "".join(unread) + next_block(step):
            frame = pl.concat([frame, parse(block, len(head) + 1)])
        table = Table(frame, np.arange(frame.height) + skipped + 1, name, layout.header, dialect)
        unused = trimming.unused_columns(table, layout, source)
        while True:
            for column in unused:
                cells = table.frame.get_column(column)
                if column not in layout.beside and (bad := trimming.is_filled(cells)).any():
                    table.refuse(column, bad, "is in a column without a name: name the column")
            block = next_block(step)
            progress = min(stream.buffer.tell() / size, 0.999) if block else 1
            yield trimming.trimmed(replace(table, progress=progress), layout, source, unused)
            if not block:
                return
            first_row = int(table.rows[-1]) + 1
            frame = parse(block, first_row)
            table = replace(table, frame=frame, rows=np.arange(frame.height) + first_row)
