"""What a few rows of text look like, which is all that finding a table has to go on."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Literal, TypeAlias

from nearkin.files.cells import MISSING, PADDING

Row: TypeAlias = Sequence[str | None]
Cells: TypeAlias = dict[int, str]  # those of a row that are not blank, by column
Shape: TypeAlias = Literal["number", "date-like", "word", "missing"]

_NUMBER = re.compile(r"[<>=(\u2264\u2265 ]*[-+\u2212]?[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?[-)]?")
# Digits with other punctuation: a date, a time, a range, a price or a list.
_FIGURE = re.compile(r"[^\w#]{0,3}\d[\W\deETZ]*(?:[ap]m)?", re.IGNORECASE)
RULE = r"[:+]?(?:[-=]{3}|[-=]{2}[:+])[-=+:]*"
NOTE = (
    rf"(?i)^\s*(?:#|[*\u2020\u00a9]|//|{RULE}$|\(\d+ rows?|\d+ rows? (?:selected|in set)"
    r"|copyright |(?:generated|exported|downloaded) |completion time:"
    r"|(?:(?:data )?sources?|(?:foot)?notes?|quelle|fuente|fonte|updated|n\.?b\.?) ?:)"
)
_NO_READING = re.compile(r"[<>].*|n\.?d\.?|b[dq]l|blq|lo[dq]|[-+]?inf|#\S+[!?]|##+", re.IGNORECASE)


def filled(row: Sequence[object]) -> Cells:
    texts = ("" if cell is None else str(cell).strip(PADDING) for cell in row)
    return {column: text for column, text in enumerate(texts) if text}


def shape(cell: str) -> Shape:
    return _shape(cell[:100].strip("'"))


@lru_cache(maxsize=1 << 12)
def _shape(cell: str) -> Shape:
    if _NUMBER.fullmatch(cell):
        return "number"
    if _FIGURE.fullmatch(cell):
        return "date-like"
    return "missing" if cell.lower() in MISSING or _NO_READING.fullmatch(cell) else "word"


def is_value(cell: str) -> bool:
    return shape(cell) in ("number", "date-like")


def _pattern(cell: str) -> str:
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell[:100]))


class Column:
    """The first cells of one column."""

    def __init__(self, cells: list[str]) -> None:
        self.cells = cells

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.cells)

    @cached_property
    def shape(self) -> Shape:
        """That of most of its cells."""
        shapes = Counter(map(shape, self.cells[:12]))
        if shapes["number"] + shapes["date-like"] > shapes["word"]:
            return "number" if shapes["number"] >= shapes["date-like"] else "date-like"
        return "word" if shapes["word"] else "missing"

    @property
    def has_values(self) -> bool:
        return self.shape in ("number", "date-like")

    @property
    def has_categories(self) -> bool:
        return self.shape == "word" and len(self.cells) >= max(4, 2 * len(self.counts))

    @cached_property
    def has_phrases(self) -> bool:
        return self.shape == "word" and 5 * sum(" " in c for c in self.cells) > len(self.cells)

    def resembles(self, cell: str) -> bool:
        """Whether a cell is a sentence among sentences, or a code among such codes."""
        if self.has_phrases and len(cell.split()) > 3:
            return not cell.endswith(("?", ":", ")"))
        is_code = re.search(r"[\d@/]", cell) is not None
        return is_code and {_pattern(cell)} == set(map(_pattern, self.cells[:2]))


class Sample(dict[int, Column]):
    """Some rows of a table, as columns."""

    def __init__(self, rows: Sequence[Cells]) -> None:
        self.rows = [row for row in rows if row]

    def __missing__(self, number: int) -> Column:
        self[number] = Column([row[number] for row in self.rows if number in row])
        return self[number]

    @cached_property
    def has_values(self) -> bool:
        return any(self[number].has_values for number in set().union(*self.rows))

    def fits(self, row: Cells) -> bool:
        """Whether any cell is like the data in its column."""
        return any(
            is_value(cell) if self[number].has_values else self[number].counts[cell] > 1
            for number, cell in row.items()
        )
