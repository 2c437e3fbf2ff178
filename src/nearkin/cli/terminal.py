"""Printing. Users' text stays text: it cannot move the cursor, set a colour or pass for markup."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from nearkin.messages import printable

_FREE_PADDING = 1000  # spaces in a column, so that a short table is always aligned


def say(message: str) -> None:
    """A line about the run, on standard error."""
    print(printable(message), file=sys.stderr)


def destination(output: object) -> str:
    return f", written to {output}" if output else ""


def show(line: str = "") -> None:
    """A line of the result, on standard output."""
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding))


def show_json(value: Any) -> None:
    indent = 2 if sys.stdout.isatty() else None  # indenting takes json's much slower encoder
    print(json.dumps(value, indent=indent, allow_nan=False, default=str))


def _column_width(lengths: list[int]) -> int:
    """That of the longest cell, unless padding to it would dwarf the cells: then it sticks out."""
    room = (3 * sum(lengths) + _FREE_PADDING) // len(lengths) + 8
    return max(length for length in lengths if length <= room)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns on standard output. None is an empty cell."""
    from rich.cells import cell_len

    lines = [
        ["" if cell is None else printable(str(cell)) for cell in row] for row in (header, *rows)
    ]
    widths = [_column_width([*map(cell_len, column)]) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        cells = zip(line, widths, strict=True)
        show("  ".join(cell + " " * (width - cell_len(cell)) for cell, width in cells).rstrip())
