"""Whether a table's first row holds column names or data.

Each cell is compared with the column under it. A word above numbers is a name, and so is a word
that a column of categories never repeats. A number above numbers is data, and so is a category that
comes again. Names may be numbers too (years, wavelengths, 0 1 2), but then they run in order.
Where no cell comes again, a sentence above sentences, or a code above such codes, may be data.
"""

import re
from contextlib import suppress
from itertools import pairwise

from nearkin.files.shapes import Cells, Sample, is_value, shape

_YEARS = range(1800, 2101)
_USUAL_NAME = re.compile(
    r"(?i)id|name|label|class|target|kind|type|category|species|group|sample|text"
)


def _floats(cells: list[str]) -> list[float]:
    values = []
    for cell in cells:
        with suppress(ValueError):
            values.append(float(cell.strip("'").replace(",", ".")))
    return values


def _is_foreign(cell: str, below: list[str]) -> bool:
    """Whether a number is far from those below it, or is whole where none of them is."""
    if not (own := _floats([cell])) or len(values := _floats(below[:30])) < 2:
        return False
    low, high = min(values), max(values)
    if not low - 2 * (high - low) <= own[0] <= high + 2 * (high - low):
        return True
    return cell.isdigit() and not any(other.lstrip("-").isdigit() for other in below[:30])


def _steps(values: list[float]) -> set[float]:
    return {round(after - before, 6) for before, after in pairwise(values)}


def _runs_in_order(values: list[float]) -> bool:
    steps = _steps(values)
    return bool(steps) and (min(steps) > 0 or max(steps) < 0)


def _numbers_are_names(row: Cells, below: Sample, has_other_names: bool) -> bool | None:
    """For those cells of a row that are numbers above numbers."""
    values = _floats(list(row.values()))
    foreign = 2 * sum(_is_foreign(cell, below[at].cells) for at, cell in row.items()) > len(row)
    others = [_floats([other[at] for at in row if at in other]) for other in below.rows[:10]]
    are_years = bool(values) and all(value in _YEARS for value in values)
    if are_years and not all(value in _YEARS for other in others for value in other):
        if _runs_in_order(values) and (foreign or len(_steps(values)) == 1):
            return True
        if foreign and len(values) == 1:
            return has_other_names or None
    is_even = len(_steps(values)) == 1
    alike = sum(_runs_in_order(o) and (len(_steps(o)) == 1 or not is_even) for o in others)
    if _runs_in_order(values) and len(values) > 2 and 2 * alike < len(others):
        if foreign + has_other_names + is_even + (len(values) > 5) > 1:
            return True
        if foreign or (is_even and values[0] == 0):
            return None
    if values in ([0], [0, 1], [0, 1, 2]):  # as pandas names columns
        if foreign and has_other_names:
            return True
        is_whole = all(value.is_integer() for other in others for value in other)
        return None if has_other_names or (foreign and not is_whole) else False
    return None if foreign and has_other_names else False


def is_header(row: Cells, below: Sample, default: bool = True) -> bool | None:
    """True for names and False for data, None with evidence both ways and `default` with none."""
    if not below.rows:
        return default and not any(map(is_value, row.values()))
    counting = [str(number) for number in range(len(row))]
    if len(row) > 3 and list(row.values()) == counting and row not in below.rows:
        return True  # as pandas names columns
    names = unseen = repeated = recurring = alike = 0
    numbers: Cells = {}
    for at, cell in row.items():
        column, own = below[at], shape(cell)
        if column.has_values:
            if own in (column.shape, "number"):
                numbers[at] = cell
            elif own != "missing" and cell in column.counts:
                recurring += 1
            elif own != "missing":
                names += 1
        elif column.has_categories:
            repeated += cell in column.counts
            unseen += cell not in column.counts
        else:
            recurring += cell in column.counts or any(cell in o.values() for o in below.rows[:3])
            unseen += cell not in column.counts and bool(_USUAL_NAME.fullmatch(cell))
            alike += cell not in column.counts and column.resembles(cell)
    if 0 not in row and below[0].cells[:2] == ["0", "1"]:
        unseen += 1  # pandas leaves its index unnamed

    if not numbers:
        if repeated > 3 * unseen and not names:
            return False
        if names:
            return None if repeated >= max(names + unseen, 2) else True
        if unseen:
            return None if repeated or alike >= unseen else True
        if recurring and 2 * (recurring + alike) > len(row) > 1:
            return False
        return None if recurring or alike or below[max(row) + 1].has_categories else default
    if repeated:
        return None if names else False
    are_names = _numbers_are_names(numbers, below, bool(names or unseen))
    if names and not are_names:
        return True if unseen or names >= len(numbers) else None
    return None if are_names and recurring and not names else are_names


def shows_names(row: Cells, below: Sample) -> bool:
    """Whether a row is a header by its own evidence, and not just for lack of any against it."""
    words = [(below[at], cell) for at, cell in row.items() if shape(cell) == "word"]
    fresh = [column for column, cell in words if cell not in column.counts]
    over_values = any(column.has_values for column in fresh)
    over_categories = 2 * sum(column.has_categories for column in fresh) > len(row)
    return (over_values or over_categories) and is_header(row, below) is True
