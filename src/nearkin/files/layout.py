"""Where the table is in a grid of cells: under its title, beside its notes, with or without names.

Delimited files and sheets share this. It looks only at the first rows, and a row that fits the
columns under it is never taken for a title or for units.
"""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from nearkin.files import limits
from nearkin.files.cells import PADDING
from nearkin.files.errors import FileError
from nearkin.files.header import is_header, shows_names
from nearkin.files.names import match_name, position_in
from nearkin.files.shapes import NOTE, Cells, Row, Sample, filled, is_value, shape
from nearkin.files.source import Source
from nearkin.files.subheadings import MORE_NAMES, joined_names, subheadings
from nearkin.messages import option, quote, warn

HEAD_ROWS = 100


class TableLayout(NamedTuple):
    header: dict[str, str]  # for every column of the grid: our name, and the text that was saved
    start: int  # the table's first row, from 0
    skipped: int  # rows before the first row of data
    beside: list[str]  # columns that hold notes, not data
    has_names: bool
    sample: Sample  # the first rows of data


def usual_width(widths: Sequence[int]) -> int:
    """The most cells that any two rows have: one long row is a mistake."""
    return max((width for width, count in Counter(widths).items() if count > 1), default=0)


def _is_comment(row: Cells) -> bool:
    text = row.get(0, "")
    return text.startswith("#") and (shape(text) == "word" or (len(row) == 1 and "##" in text))


def _names_every_value(row: Cells, below: Sample) -> bool:
    is_full = bool(below.rows) and len(row) == max(map(len, below.rows[:10]))
    words = {cell for cell in row.values() if shape(cell) == "word"}
    return is_full and len(words) == len(row) and below.has_values and shows_names(row, below)


def _is_title(above: list[Cells], row: Cells, below: Sample, after_gap: bool) -> bool:
    """Whether the table starts at `row`, given rows above it."""
    most = max(map(len, above))
    if most >= len(row) + after_gap:
        # A title that has separators in it, or group names, may be as wide as the table.
        is_odd = all(len(o) != len(row) or len(set(o.values())) < len(o) for o in above)
        return is_odd and _names_every_value(row, below) and not any(map(below.fits, above))
    widths = sorted(map(len, below.rows)) or [len(row) * (most == 1)]
    reach = widths[3 * len(widths) // 4]
    if most >= reach + after_gap and 2 * reach <= len(row):
        return False  # the rows below are like those above, and this one is too long
    if shows_names(row, below):
        wide = (other for other in above if len(other) >= min(3, len(row)))
        return not any(map(below.fits, wide))
    if 2 * most > len(row) or any(map(below.fits, above)):
        return False
    if len(row) == 2 and not (after_gap or (0 in above[-1] and below[0].has_values)):
        return 0 in above[-1] and is_header(row, below) is True  # or it just lacks a cell
    has_names_above = len(above[-1]) > 1 and not any(map(is_value, above[-1].values()))
    return not has_names_above or after_gap or is_header(row, below) is True


def _first_row(rows: list[Cells]) -> int:
    used = [number for number, row in enumerate(rows) if row]
    comments = list(itertools.takewhile(lambda number: _is_comment(rows[number]), used))
    rest = used[len(comments) :]
    if comments and rest and 2 * sum(_is_comment(rows[number]) for number in rest) < len(rest):
        last, row = rows[comments[-1]], rows[rest[0]]
        below = Sample(rows[rest[0] + 1 :])
        width = max(len(row), usual_width([len(other) for other in below.rows]))
        if len(last) == width > 1 and is_header(row, below) is not True:
            return comments[-1]  # `#id,x,y`, or names as NumPy saves them
        if len(last) == width > 1 and last[0][1:2] != " " and not shows_names(row, below):
            return comments[-1]
        used = rest
    start = used[0]
    for place, number in enumerate(used[1:40], 1):
        above = [rows[other] for other in used[:place]]
        records = sum(len(row) > 1 and any(map(is_value, row.values())) for row in above)
        if records > 3 * (len(used) - place):
            break  # the table is above, and these are its footnotes
        if _is_title(above, rows[number], Sample(rows[number + 1 :]), not rows[number - 1]):
            start = number
    return start


def _beside(rows: list[Cells]) -> set[int]:
    """Columns that an empty column parts from the table, and that do not run alongside it."""
    used = sorted(set().union(*rows))
    runs = itertools.groupby(enumerate(used), lambda pair: pair[1] - pair[0])
    groups = [{column for _, column in run} for _, run in runs]
    if len(groups) == 1:
        return set()
    main = max(groups, key=lambda group: sum(len(group & row.keys()) for row in rows))
    table = [{at: cell for at, cell in row.items() if at in main} for row in rows]
    top = _first_row(table)
    height = sum(map(bool, table[top:]))
    found: set[int] = set()
    for group in groups:
        numbers = [number for number, row in enumerate(rows) if group & row.keys()]
        is_named = group <= rows[top].keys()
        ends_early = numbers[-1] - top + 1 <= 0.7 * height
        is_brief = (ends_early and len(group) > 1) if is_named else len(numbers) <= 0.7 * height
        if group is not main and is_brief:
            found |= group
    return found


def _has_row_names(names: Row, body: Sequence[Row]) -> bool:
    """R leaves the column of row names out of the header."""
    body = [row for row in body if len(row) > 1 and any(row)]
    if len(names) < 2 or not body or any(len(row) != len(names) + 1 for row in body):
        return False
    firsts = [row[0] or "" for row in body]
    are_names = all(cell.isdigit() for cell in firsts) or not any(map(is_value, firsts))
    is_first = len(body) > 1 or firsts == ["1"]
    return is_first and are_names and len(set(firsts)) == len(body) and any(r[-1] for r in body)


def _distinct_names(header: Row) -> dict[str, str]:
    names: dict[str, str] = {}
    for number, text in enumerate(header, 1):
        name = (text or "").strip(PADDING).removeprefix("# " if number == 1 else "")
        name = re.sub(r"^'(.+)'$", r"\1", name) or f"column {number}"
        while name in names:
            name += f" ({number})"
        names[name] = text or ""
    return names


def _decide_header(source: Source, row: Cells, below: list[Cells], number: int) -> bool:
    if source.options.header is not None:
        return source.options.header
    # Names come again where files were joined end to end, but so do rows of categories.
    others = Sample([other for other in below if other != row])
    is_joined = shows_names(row, others) and (
        others.has_values or 10 * below.count(row) <= len(below)
    )
    sample, expected = Sample(below), source.options.expected
    found = is_joined or is_header(row, sample)
    if found is None or (found and not is_joined and is_header(row, sample, False) is False):
        fresh = [cell for at, cell in row.items() if cell not in sample[at].counts]
        if any(match_name(name, fresh) for name in expected):
            return True
        if any(position_in(name) is not None for name in expected):
            found = False
        elif found and sample.rows:
            warn(
                f"{source.name}: row {number} is taken for the names of the columns; "
                f"give {option('header', False)} if it is data"
            )
    if found is None:
        raise FileError(
            f"{source.name}, row {number}: {quote(', '.join(row.values()))} may be column names "
            f"or data: give {option('header', True)} or {option('header', False)}"
        )
    if not found:
        warn(
            f"{source.name}: row {number} is data, so the columns are called 'column 1' and so on; "
            f"give {option('header', True)} if it holds their names"
        )
    return found


def find_layout(head: Sequence[Row], source: Source) -> TableLayout:
    name = source.name
    limits.check_columns(name, max(map(len, head), default=0))
    grid = list(map(filled, head))
    if not any(grid):
        raise FileError(f"{name} has nothing in its first {HEAD_ROWS} rows: put the table there")
    beside = _beside(grid)
    rows = [{at: cell for at, cell in row.items() if at not in beside} for row in grid]
    start = _first_row(rows)
    first = head[start]
    if "\0" in "".join([*filter(None, first), *(cell for row in grid for cell in row.values())]):
        raise FileError(
            f"{name} is not text, or is UTF-16: save it as UTF-8, or give {option('encoding')}"
        )
    if title := next((cell for row in rows[:start] for cell in row.values()), None):
        source.leave_out(
            "the text above its table",
            f"{name}: the table starts in row {start + 1}, "
            f"so what is above it ({quote(title)}) was left out",
        )
    if note := next((row[at] for row in grid for at in sorted(beside & row.keys())), None):
        source.leave_out(
            "the text beside its table",
            f"{name}: what is beside the table ({quote(note)}) was left out",
        )

    top, described = rows[start], []
    if source.options.header is not False:
        if not beside and _has_row_names(first, head[start + 1 :]):
            shifted = {at + 1: cell for at, cell in top.items()}
            if source.options.header or is_header(shifted, Sample(rows[start + 1 :])):
                first, top = ["", *first], shifted
        described = subheadings(top, rows[start + 1 :])
        if MORE_NAMES in described and is_header(top, Sample(rows[start + 4 :])) is False:
            described = []
    body = rows[start + 1 + len(described) :]
    has_names = bool(described) or _decide_header(source, top, body, start + 1)
    for number, what in enumerate(described, start + 2):
        source.leave_out(what, f"{name}, row {number}: left out as {what}")
    if described[:1] == [MORE_NAMES]:
        joined = joined_names(top, rows[start + 1])
        first = [joined.get(at) for at in range(max(len(first), max(joined) + 1))]
    width = max(len(first), max(beside, default=-1) + 1)
    if not has_names:
        body = rows[start:]
        commonest = Counter(len(row) for row in head[start:] if any(row)).most_common(1)[0][0]
        width = max(width, commonest, usual_width([len(row) for row in body]))
    names = [*first] if has_names else []
    header = _distinct_names(
        [None if at in beside else n for at, n in enumerate(names)] + [None] * (width - len(names))
    )
    whole = [row for row in body if len(row) > 1 or len(top) == 1]
    return TableLayout(
        header,
        start,
        start + has_names + len(described),
        [column for at, column in enumerate(header) if at in beside],
        has_names,
        Sample([row for row in whole if not re.match(NOTE, row.get(0, ""))] or whole),
    )
