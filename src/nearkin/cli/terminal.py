"""Printing. Users' text stays text: it cannot move the cursor, set a colour or pass for markup."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

# Control characters, line separators, direction overrides and undecodable bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """One line, with whatever a terminal would act on spelt out as an escape."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def say(message: str) -> None:
    """A line about the run, on standard error."""
    print(printable(message), file=sys.stderr)


def show(line: str = "") -> None:
    """A line of the result, on standard output."""
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding))


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False, default=str))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns on standard output. None is an empty cell."""
    from rich.cells import cell_len

    lines = [["" if cell is None else printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        cells = zip(line, widths, strict=True)
        show("  ".join(cell + " " * (width - cell_len(cell)) for cell, width in cells).rstrip())


@contextmanager
def progress(task: str, total: int | None) -> Iterator[Callable[[int], object] | None]:
    """A bar on standard error, if that is a terminal. Yields what advances it, or else None."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bars:
        bar = bars.add_task(task, total=total)
        yield lambda finished: bars.advance(bar, finished)
