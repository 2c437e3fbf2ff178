"""CSV and its relatives, read in blocks with every cell left as text.

Polars reads a block whose quoting is standard. It would misread a stray quote (`5" pipe`), a space
before a quote or a bare carriage return, so the `csv` module first rewrites a block that has any.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.files import decoding, layout, limits
from nearkin.files.errors import FileError
from nearkin.files.source import Source
from nearkin.files.table import Dialect, Table
from nearkin.messages import quote

BLOCK_CHARACTERS = 1 << 23
_SEPARATORS = [",", ";", "\t", "|"]
_SAMPLE_CHARACTERS = 1 << 13


class _Syntax(NamedTuple):
    separator: str
    has_quoting: bool
    escape: str | None

    def is_standard(self, block: str) -> bool:
        if self.escape or not self.has_quoting:
            return False
        if '"' not in block and "\r" not in block:
            return True
        cell = rf'(?:"(?:[^"]|"")*"|[^"{self.separator}\r\n]*)'
        pattern = rf"\A(?:{cell}(?:[{self.separator}]|\r?\n))*{cell}\z"
        return bool(pl.Series([block]).str.contains(pattern).item())

    def reader(self, lines: Iterable[str], text: str) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_CHARACTERS))
        return csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=re.search(f'[{self.separator}] +"[^"{self.separator}]', text)
            is not None,
            strict=True,
        )


def _candidates(lines: list[str]) -> list[str]:
    """The separators in the line where the table starts, the first to share one with those below.

    Offered all, the sniffer prefers the semicolons in `0.1;0.2;0.3` to the header's commas.
    """
    held = [found for line in lines if (found := {s for s in _SEPARATORS if s in line})]
    held = held[:-1] or held  # the last line may be a footnote
    starts = (found for at, found in enumerate(held) if found.intersection(*held[at : at + 6]))
    return sorted(next(starts, _SEPARATORS))


def _syntax(lines: list[str], extension: str) -> _Syntax:
    from clevercsv import Detector

    lines = [line for line in lines if line.strip()]
    sizes = itertools.accumulate(map(len, lines))
    count = max(sum(size <= _SAMPLE_CHARACTERS for size in sizes), 3)
    sample = "".join(lines[:count])[: 16 * _SAMPLE_CHARACTERS].replace("\0", "")
    found = Detector().detect(sample, delimiters=_candidates(lines[:count]))
    if found is None or not found.delimiter:  # a single column
        return _Syntax("\t" if extension == ".tsv" else ",", True, None)
    # Only tab-separated files have a tradition of leaving quotes as they are.
    has_quoting = found.delimiter != "\t" or found.quotechar == '"' or '"' not in sample
    return _Syntax(found.delimiter, has_quoting, "\\" if found.escapechar == "\\" else None)


def _records(
    syntax: _Syntax, block: str, rest: Iterator[str], name: str, first_row: int
) -> Iterator[list[str]]:
    """The records that start in a block. The last may run on into the rest of the file."""
    lines = io.StringIO(block, newline="").readlines()
    reader = syntax.reader(itertools.chain(lines, rest), block)
    for row in itertools.count(first_row):
        if reader.line_num >= len(lines):
            return
        try:
            record = next(reader)
        except csv.Error as error:
            raise FileError(
                f"{name}, row {row}: a cell opens a quote and does not end by closing it: "
                'close the quote, and write a quote inside such a cell as ""'
            ) from error
        yield record


def _standardise(
    records: Iterable[list[str]], separator: str, width: int, name: str, first_row: int
) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    for row, record in enumerate(records, first_row):
        if extra := "".join(record[width:]).strip():
            raise FileError(
                f"{name}, row {row}: {len(record)} cells under {width} column names, ending "
                f"{quote(extra)}: name every column, and quote cells that contain {separator!r}"
            )
        writer.writerow(record[:width])
    return text.getvalue()


def _parse(block: str, separator: str, names: list[str]) -> pl.DataFrame:
    # A header of our own also keeps Polars from taking the first cell for a compression signature.
    header = separator.join(map(str, range(len(names))))
    frame = pl.read_csv(
        f"{header}\n{block}".encode(), separator=separator, infer_schema=False, null_values=""
    )
    frame.columns = names
    return frame


def read_delimited(source: Source, given_encoding: str | None) -> Iterator[Table]:
    name, size = source.name, source.path.stat().st_size
    encoding = decoding.encoding_of(source, given_encoding)
    with decoding.text_of(source, encoding) as stream:
        rest = iter(lambda: decoding.next_line(stream, name), "")

        def next_block(characters: int) -> str:
            return stream.read(characters) + next(rest, "")

        start = next_block(1 << 16) + "".join(itertools.islice(rest, 4))
        has_mark, start = start.startswith("\ufeff"), start.lstrip("\ufeff")
        lines = io.StringIO(start, newline="").readlines()
        syntax = _syntax(lines[: layout.HEAD_ROWS], source.extension)
        separator = syntax.separator
        top = "".join(lines[: layout.HEAD_ROWS])
        rest = itertools.chain(unread := iter(lines[layout.HEAD_ROWS :]), rest)
        head = list(_records(syntax, top, rest, name, 1))
        header, skipped = layout.find_layout(head, name)
        decoding.name_guess(source, encoding, given_encoding)
        names = list(header)
        if sum(map(any, head[:skipped])) > 1:
            source.provenance.beyond.append("the text round its table")

        def parse(block: str, first_row: int) -> pl.DataFrame:
            if syntax.is_standard(block):
                try:
                    return _parse(block, separator, names)
                except pl.exceptions.PolarsError:
                    pass  # a row is too long: only the slower reading can say which
            records = _records(syntax, block, rest, name, first_row)
            block = _standardise(records, separator, len(names), name, first_row)
            return _parse(block, separator, names)

        body = _standardise(head[skipped:], separator, len(names), name, skipped + 1)
        frame = _parse(body, separator, names)
        if block := "".join(unread) + next_block(BLOCK_CHARACTERS):
            frame = pl.concat([frame, parse(block, len(head) + 1)])
        line_end = lines[0][len(lines[0].rstrip("\r\n")) :] or "\n"
        table = Table(
            frame,
            np.arange(frame.height) + skipped + 1,
            name,
            header,
            Dialect(separator, encoding, line_end, has_mark),
        )
        unused = layout.unused_columns(table)
        while True:
            for column in unused:
                if (filled := layout.is_filled(table.frame[column])).any():
                    table.refuse(column, filled, "is in a column without a name: name the column")
            progress = stream.buffer.tell() / size
            used = table.frame.drop(unused) if unused else table.frame
            yield layout.without_empty_rows(replace(table, frame=used, progress=progress))
            if not (block := next_block(BLOCK_CHARACTERS)):
                return
            first_row = int(table.rows[-1]) + 1
            frame = parse(block, first_row)
            table = replace(table, frame=frame, rows=np.arange(frame.height) + first_row)
