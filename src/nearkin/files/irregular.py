"""Lines that Polars cannot read: odd quotes, ragged rows, and cells lined up with spaces."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterable, Iterator

from nearkin.files import limits
from nearkin.files.dialects import Dialect
from nearkin.files.errors import FileError
from nearkin.files.layout import TableLayout, usual_width
from nearkin.files.shapes import NOTE, filled
from nearkin.files.trimming import is_note
from nearkin.messages import option, quote

_PHRASE = re.compile(r"^[^#].*: |\d rows?\b")  # of a note, where a row might only start like one


def records_in(
    block: str, rest: Iterator[str], dialect: Dialect, name: str, first_row: int
) -> Iterator[list[str]]:
    """The records that start in a block. The last may run on into the rest of the file."""
    separator = dialect.separator
    block = block if dialect.has_bare_quotes else dialect.requoted(block)
    if separator == " ":
        block = re.sub(r'("[^"]*")|\t', lambda found: found[1] or " ", block)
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
    """A row without the spaces or tabs that only line its cells up. A note stays in one cell."""
    if separator == " " and re.match(NOTE, line := " ".join(record)) and _PHRASE.search(line):
        return [line]
    if separator in " \t" and len(record) != width:
        cells = list(filter(None, record))
        if separator == " " or len(cells) == width:
            return cells
    return record


def head_rows(records: list[list[str]], separator: str) -> list[list[str]]:
    if separator != " ":
        return records
    width = usual_width([sum(map(bool, record)) for record in records])
    head = [_unaligned(record, separator, width) for record in records]
    for record in head:
        if record[:1] == ["#"] and len(record) == width + 1:  # names as NumPy saves them
            record[:2] = [" ".join(record[:2])]
    return head


def standardised(
    records: Iterable[list[str]], separator: str, layout: TableLayout, name: str, first_row: int
) -> str:
    width = len(layout.header)
    columns = f"{width} column names" if layout.has_names else f"rows of {width}"
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    last_column = math.inf  # where it starts, once a row has been lined up with spaces
    for row, saved in enumerate(records, first_row):
        record = _unaligned(saved, separator, width if last_column == math.inf else 0)
        reach = len(" ".join(saved).rstrip()) if separator == " " and record != saved else 0
        if reach and len(record) == width:
            last_column = reach - len(record[-1])
        is_gapped = len(record) < width and reach > last_column and "   " in " ".join(saved).strip()
        if is_gapped and not is_note(filled(record), layout):
            raise FileError(
                f"{name}, row {row}: {len(record)} cells are lined up under {columns}: "
                "write NA in the gap"
            )
        if extra := "".join(record[width:]).strip():
            if not is_note(filled(record), layout):
                raise FileError(
                    f"{name}, row {row}: {len(record)} cells under {columns}, ending "
                    f"{quote(extra)}: name every column, quote cells that contain {separator!r}, "
                    f"or give {option('separator')}"
                )
            record = [separator.join(record)]
        writer.writerow(record[:width])
    return text.getvalue()
