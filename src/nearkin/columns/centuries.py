"""The century of a year that is written with two digits.

Within one column only the order of the years matters, so they are laid out as the run that has
ended most recently, unless that would cut them in two at the present. New rows are then put in the
century that brings them nearest to the training rows.
"""

from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Years = NDArray[np.int64]
_CLEAR_GAP = 3  # years, with no date in them, between the oldest and the newest
_OLD_FIRST_YEAR = 1970  # of models that did not save their years


class YearSpan(NamedTuple):
    first: int
    last: int
    is_guessed: bool = False  # every year had two digits

    @property
    def middle(self) -> int:
        return (self.first + self.last) // 2


def _from(first: int, short: Years) -> Years:
    return first + (short - first) % 100


def near(span: YearSpan | None, short: Years) -> tuple[Years, NDArray[np.bool_]]:
    """The years, and which of them the span has room for in two centuries."""
    if span is None:
        return _from(_OLD_FIRST_YEAR, short), np.zeros(len(short), bool)
    years = _from(span.middle - 49, short)
    return years, (years - 100 >= span.first) | (years + 100 <= span.last)


def alone(short: Years) -> tuple[Years, NDArray[np.bool_]]:
    """The years, and which of them could as well be at the other end of the column's order."""
    past = _from(date.today().year - 99, short)
    distinct = np.unique(past)
    gaps, outer_gap = np.diff(distinct), 100 - np.ptp(distinct)
    if len(gaps) and gaps.max() >= max(50, 5 * outer_gap):  # they run on into the future
        return _from(int(distinct[gaps.argmax() + 1]), short), np.zeros(len(short), bool)
    return past, (past == distinct[0]) & (outer_gap < _CLEAR_GAP)


def are_astray(span: YearSpan, years: Years) -> NDArray[np.bool_]:
    """Which full years suggest that the century guessed for the span was the wrong one."""
    is_outside = (years < span.first - 25) | (years > span.last + 25)
    moved = near(span, years % 100)[0]
    return is_outside & (moved != years) & (moved >= span.first - 25) & (moved <= span.last + 25)
