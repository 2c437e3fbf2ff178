"""CSV and its relatives, read in blocks with every cell left as text.

Polars reads a block whose quoting is standard. It has no notion of a stray quote (`5" pipe`), of
cells lined up with spaces or of a bare carriage return, so the `csv` module first rewrites a block
that has any.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.files import decoding, limits, trimming
from nearkin.files.errors import FileError
from nearkin.files.layout import HEAD_ROWS, Arrangement, find_layout, usual_width
from nearkin.files.shapes import filled
from nearkin.files.source import Source
from nearkin.files.table import Dialect, Table
from nearkin.messages import option, quote

BLOCK_CHARACTERS = 1 << 23
Types = Mapping[str, Any]
_SEPARATORS = "\t;|,"  # the first that fits, since commas may be decimal marks


def _separator(head: str, extension: str) -> str:
    """That of the table: the first long run of lines in which the sniffer finds one."""
    lines = re.sub(r'"[^"]*"|[\'"]', "_", head).splitlines()
    lines = [line for line in lines if line.strip() and not line.startswith("# ")][:30]
    marks = _SEPARATORS
    marked = sum(bool(re.search(r"[;|,]", line)) for line in lines)
    # One column of sentences has spaces too, but neither in its name nor round numbers.
    if (
        2 * marked < len(lines)
        and "\t" not in "".join(lines[-3:])
        and (
            " " in lines[0].strip()
            or sum(bool(re.search(r"\d +-?\d", s)) for s in lines) > len(lines) / 2
        )
    ):
        lines, marks = [" ".join(line.split()) for line in lines], " "
    sniffer = csv.Sniffer()
    sniffer.preferred = list(marks)
    sizes = [size for size in (10, 5, 3, 2) if 3 * size >= len(lines)]
    runs = (lines[at : at + size] for size in sizes for at in range(len(lines) - size + 1))
    for run in itertools.chain(runs, [lines[:1]] * (marks != " " or len(lines) == 1)):
        with suppress(csv.Error):
            return sniffer.sniff("\n".join(run), marks).delimiter
    return "\t" if extension == ".tsv" else ","  # a single column


def _has_bare_quotes(head: str, separator: str) -> bool:
    """Only tab-separated files have a tradition of leaving quotes as they are."""
    if separator != "\t" or '"' not in head:
        return False
    if not re.search(r'(?m)(?:^|\t)"', head):
        return True
    runs_on = re.search(r'(?m)(?:^|\t)"(?:[^"]|"")*+"[^\t\r\n]', _without_escapes(head, "\t"))
    return bool(runs_on) and not _is_standard(head, Dialect("\t"))


def _is_standard(block: str, dialect: Dialect) -> bool:
    if dialect.separator == " " and any(gap in f"\n{block}" for gap in ("  ", "\t", "\n ")):
        return False
    if '"' not in block and "\r" not in block:
        return True
    separator = rf"\x{ord(dialect.separator):02x}"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{separator}\r\n]*)'
    pattern = rf"\A(?:{cell}(?:{separator}|\r?\n))*{cell}\z"
    return not dialect.has_bare_quotes and bool(pl.Series([block]).str.contains(pattern).item())


def _without_escapes(block: str, separator: str) -> str:
    r"""Some programs write a quote in a quoted cell as \". Any other backslash is itself."""

    def doubled(found: re.Match[str]) -> str:
        if found[1] is None or '\\"' not in found[1]:
            return found[0]
        return '"' + re.sub(r'\\(["\\])', r"\1", found[1]).replace('"', '""') + '"'

    edge = re.escape(separator) + r"\r\n"
    cell = r'"((?:[^"\\]|\\.)*+)"|"(?:[^"]|"")*+"'
    return re.sub(rf"(?s)(?<![^{edge} ])(?:{cell})(?![^{edge}])", doubled, block)


def _records(
    block: str, rest: Iterator[str], dialect: Dialect, name: str, first_row: int
) -> Iterator[list[str]]:
    """The records that start in a block. The last may run on into the rest of the file."""
    separator = dialect.separator
    if '\\"' in block and not dialect.has_bare_quotes and not _is_standard(block, dialect):
        block = _without_escapes(block, separator)
    if separator == " " and '"' not in block:
        block = block.replace("\t", " ")
    lines = io.StringIO(block, newline="").readlines()
    mark = re.escape(separator)
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_CHARACTERS))
    reader = csv.reader(
        itertools.chain(lines, rest),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if dialect.has_bare_quotes else csv.QUOTE_MINIMAL,
        skipinitialspace=separator != " " and bool(re.search(f'{mark} +"[^"{mark}]', block)),
        strict=True,
    )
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


def _unaligned(record: list[str], separator: str, width: int) -> list[str]:
    """A row without the spaces or tabs that only line its cells up."""
    if separator in " \t" and len(record) != width:
        cells = list(filter(None, record))
        if separator == " " or len(cells) == width:
            return cells
    return record


def _head(records: Iterable[list[str]], separator: str) -> list[list[str]]:
    head = list(records)
    if separator == " ":
        width = usual_width([sum(map(bool, record)) for record in head])
        head = [_unaligned(record, separator, width) for record in head]
        for record in head:
            if record[:1] == ["#"] and len(record) == width + 1:  # names as NumPy saves them
                record[:2] = [" ".join(record[:2])]
    return head


def _standardise(
    records: Iterable[list[str]], separator: str, layout: Arrangement, name: str, first_row: int
) -> str:
    width = len(layout.header)
    columns = f"{width} column names" if layout.has_names else f"rows of {width}"
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    for row, record in enumerate(records, first_row):
        if len(record) != width:
            record = _unaligned(record, separator, width)
        if extra := "".join(record[width:]).strip():
            if not trimming.is_note(filled(record), layout):
                raise FileError(
                    f"{name}, row {row}: {len(record)} cells under {columns}, ending "
                    f"{quote(extra)}: name every column, quote cells that contain {separator!r}, "
                    f"or give {option('separator')}"
                )
            record = [separator.join(record)]
        writer.writerow(record[:width])
    return text.getvalue()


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
        has_mark, start = start.startswith("\ufeff"), start.lstrip("\ufeff")
        lines = io.StringIO(start, newline="").readlines() or [""]
        top = "".join(lines[:HEAD_ROWS])
        separator = source.options.separator or _separator(top, source.extension)
        line_end = lines[0][len(lines[0].rstrip("\r\n")) :] or "\n"
        dialect = Dialect(
            separator, stream.encoding, line_end, has_mark, _has_bare_quotes(start, separator)
        )
        rest = itertools.chain(unread := iter(lines[HEAD_ROWS:]), rest)
        head = _head(_records(top, rest, dialect, name, 1), separator)
        layout = find_layout(head, source)
        names, skipped = list(layout.header), layout.skipped

        step = BLOCK_CHARACTERS
        if blocks:
            step = min(max(size // blocks, 1000 * len(names)), step)

        def parse(block: str, first_row: int) -> pl.DataFrame:
            if _is_standard(block, dialect):
                for wanted in [types, {}] if types else [{}]:
                    with suppress(pl.exceptions.PolarsError):  # a word, or a long row to name
                        return _parse(block, separator, names, wanted)
            records = _records(block, rest, dialect, name, first_row)
            block = _standardise(records, separator, layout, name, first_row)
            return _parse(block, separator, names, {})

        body = _standardise(head[skipped:], separator, layout, name, skipped + 1)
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
