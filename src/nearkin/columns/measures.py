"""A table's used columns as arrays, which is all that a transform knows of them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import take


class Cells(NamedTuple):
    numbers: NDArray[Any]  # (rows, coordinates) of numbers, dates, lists and places; NaN if missing
    codes: NDArray[np.int32]  # (rows, category columns); -1 if not among the training categories
    terms: tuple[Any, ...] = ()  # for each text column, a sparse array of its terms' weights

    @property
    def row_count(self) -> int:
        return len(self.codes)

    @property
    def blocks(self) -> list[Any]:
        return [self.numbers, self.codes, *self.terms]

    def take(self, rows: Any) -> "Cells":
        numbers, codes, *terms = (take(each, rows) for each in self.blocks)
        return Cells(numbers, codes, tuple(terms))

    def unknown_text(self) -> NDArray[np.float32]:
        """(rows, text columns): the share of each text that is in no training row."""
        shares = [each.data[each.indptr[:-1]] for each in self.terms]  # term 0 is always stored
        return np.array(shares, np.float32).reshape(len(shares), self.row_count).T

    def is_empty(self) -> NDArray[np.bool_]:
        """The rows about which nothing is known."""
        empty = np.isnan(self.numbers[:, 0]) if self.numbers.size else np.ones(self.row_count, bool)
        if empty.any():
            empty[empty] = np.isnan(self.numbers[empty]).all(axis=1) & (self.codes[empty] < 0).all(
                axis=1
            )
            empty &= (self.unknown_text() == 1).all(axis=1)
        return empty


class Layout(NamedTuple):
    """Columns are counted in this order: those of `widths`, then categories, then texts."""

    widths: NDArray[np.int64]  # coordinates of each number, date, list or place
    is_place: NDArray[np.bool_]  # for each of those
    category_counts: NDArray[np.int64]
    term_counts: NDArray[np.int64]

    @property
    def starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.widths) - self.widths

    @property
    def is_list(self) -> NDArray[np.bool_]:
        return (self.widths > 1) & ~self.is_place

    @property
    def column_count(self) -> int:
        return len(self.widths) + len(self.category_counts) + len(self.term_counts)

    def swapped(self, cells: Cells, donors: Cells, column: int) -> Cells:
        """`cells` with one column taken from `donors`."""
        numbers, codes, terms = cells
        category = column - len(self.widths)
        text = category - len(self.category_counts)
        if category < 0:
            span = slice(self.starts[column], self.starts[column] + self.widths[column])
            numbers = numbers.astype(np.result_type(numbers, donors.numbers))
            numbers[:, span] = donors.numbers[:, span]
        elif text < 0:
            codes = codes.copy()
            codes[:, category] = donors.codes[:, category]
        else:
            terms = (*terms[:text], donors.terms[text], *terms[text + 1 :])
        return Cells(numbers, codes, terms)
