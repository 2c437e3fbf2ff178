"""Rows under a table's names that describe its columns: a rule, types, units or more names."""

import re
from collections import Counter

from nearkin.files.shapes import RULE, Cells, Sample, shape

MORE_NAMES = "a further row of names"
_MOST_ROWS = 3
_ONE_UNIT = (
    r"(?:[kMGcdm\u00b5\u03bcun]?(?:m|g|s|[lL]|mol|Pa|Hz|W|Wh|J|V|A|N|B|cal|bar)|h|hrs?|min|sec|d|yrs?"
    r"|(?i:(?:year|month|week|day|hour|minute|second|gram|met(?:re|er)|lit(?:re|er)|degree|unit)s?"
    r"|count|percent|pp[mb]|psi|[rb]pm|mph|mmHg|in|ft|lbs?|oz|ha|t|dB|pcs|usd|eur|gbp|deg ?[cf]?)"
    r"|[\u00b0\u00ba] ?[CF]?|[CFK%\u2030$\u20ac\u00a3\u00a5])\^?-?[23\u00b2\u00b3]?"
)
_UNIT = re.compile(rf"[\[(][^\d].*[\])]|(?:{_ONE_UNIT}|1(?=/))(?:[/ *\u00b7]{_ONE_UNIT})*")
_TYPE = re.compile(
    r"discrete|continuous|string|str|text|time|date(?:time)?|(?:int|float)\d*|integer|double|real"
    r"|numeric|number|nominal|categor(?:y|ical)|bool(?:ean)?|object|<[a-z]{3,4}>",
    re.IGNORECASE,
)
_NO_RESULT = re.compile(
    r"(?i)(?:not?|below|above|too) .*|trace|absent|unknown|pending|refused|lost|error|failed|tbd|x+"
)
_ORANGE_FLAGS = re.compile(r"(?:(?:class|meta|ignore|weight|[cmiw]|\S+=\S*) *)+")


def _are_orange(first: Cells, second: Cells, below: Sample, width: int) -> bool:
    cells = first.values()
    are_types = all(c in ("c", "d", "s", "t") or _TYPE.fullmatch(c) or " " in c for c in cells)
    are_flags = all(map(_ORANGE_FLAGS.fullmatch, second.values())) and len(second) < width
    if not (are_types and are_flags and below.rows and len(first) >= width - 1):
        return False
    is_foreign = 2 * sum(cell in below[at].counts for at, cell in first.items()) < len(first)
    return is_foreign and (any(" " not in cell for cell in cells) or "class" in second.values())


def _are_units(row: Cells, below: Sample) -> bool:
    units = [at for at, cell in row.items() if _UNIT.fullmatch(cell)]
    others = [at for at, cell in row.items() if at not in units and cell != "-"]
    return (
        any(below[at].has_values for at in units)
        and all(below[at].has_values or row[at][0] in "[(" for at in units)
        and all(below[at].has_values and shape(row[at]) == "word" for at in others)
        and len(units) >= len(others)
    )


def _are_names(row: Cells, top: Cells, below: Sample, is_later: bool) -> bool:
    """Words above every number, and some further sign that the row is no record of failed tests."""
    words = [cell for at, cell in row.items() if below[at].has_values]
    if any(shape(cell) != "word" or _NO_RESULT.fullmatch(cell) for cell in words):
        return False
    if any(below[at].resembles(cell) for at, cell in row.items() if not below[at].has_values):
        return False
    if is_later:  # pandas gives the name of its index a row of its own
        return bool(words) or list(row) == [0]
    counts = Counter(top.values())  # a name that is blank or repeated leaves a gap
    fills_a_gap = any(at and counts[top.get(at, "")] != 1 and below[at].has_values for at in row)
    is_no_class = row.keys() >= top.keys() and any(below[at].has_categories for at in row)
    has_unit = len(set(words)) > 2 and any(map(_UNIT.fullmatch, words))
    is_wordy = len(set(words)) > 2 or (len(words) == 2 and all(" " in word for word in words))
    return fills_a_gap or (is_no_class and is_wordy) or has_unit


def _described(row: Cells, top: Cells, below: Sample, is_later: bool) -> str | None:
    cells = row.values()
    if re.fullmatch(RULE, "".join(cells)) and max(map(len, cells)) > 2:
        return "a rule"
    if "Open-Ended Response" in cells:
        return MORE_NAMES  # SurveyMonkey's, in which a tick box has the text of its ticks
    if not row or any(cell in below[at].counts for at, cell in row.items() if cell != "-"):
        return None
    if len(row) == len(top) and all(map(_TYPE.fullmatch, cells)) and below.has_values:
        return "a row of types"
    if _are_units(row, below):
        return "a row of units"
    return MORE_NAMES if len(below.rows) > 1 and _are_names(row, top, below, is_later) else None


def subheadings(top: Cells, rows: list[Cells]) -> list[str]:
    """What each of the first `rows` under the names `top` holds, as long as it is not data."""
    first, second = [*rows, {}, {}][:2]
    if first and _are_orange(first, second, Sample(rows[2:]), len(top)):
        return ["Orange's rows of types"] * 2
    found: list[str] = []
    for number, row in enumerate(rows[:_MOST_ROWS]):
        below = Sample(rows[_MOST_ROWS if len(rows) > 2 * _MOST_ROWS else number + 1 :])
        if not (what := _described(row, top, below, found[-1:] == [MORE_NAMES])):
            break
        found.append(what)
    return found


def joined_names(top: Cells, under: Cells) -> Cells:
    """Two rows of names as one. A name that tells its column apart stays as it is."""
    counts, names, group = Counter(top.values()), {}, ""
    for at in sorted(top.keys() | under.keys()):
        group = top.get(at, group)
        is_shared = at not in top or counts[group] > 1 or (at + 1 in under and at + 1 not in top)
        names[at] = f"{group} {under.get(at, '')}".strip() if is_shared else group
    return names
