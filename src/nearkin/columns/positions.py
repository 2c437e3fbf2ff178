"""Matching the columns of two files that have no names, one of which may lack the label."""

from dataclasses import replace
from typing import Any, NamedTuple

from nearkin.files import Table
from nearkin.files.cells import as_text
from nearkin.files.errors import FileError


class Positions(NamedTuple):
    """Of a training file without names."""

    width: int
    label: int  # from 0

    @classmethod
    def of(cls, table: Table, label: str | None) -> "Positions | None":
        if table.has_names or label is None:
            return None
        return cls(table.frame.width, table.frame.get_column_index(label))

    @classmethod
    def from_state(cls, state: Any) -> "Positions | None":
        return None if state is None else cls(*map(int, state))

    def lined_up(self, new: Table) -> Table:
        """The new rows, in which each column answers to its name in the training file."""
        names = new.frame.columns
        if new.has_names or new.aliases or len(names) == self.width or len(names) <= self.label:
            return new
        if len(names) < self.width and not as_text(new.cells(names[self.label])).count():
            return new  # the label is there and blank, as are the columns that seem to be missing
        if len(names) != self.width - 1:
            raise FileError(
                f"{new.name} has {len(names)} columns and no names, and the training rows have "
                f"{self.width}: give the same columns, with or without the label"
            )
        trained = (f"column {at + 1}" for at in range(self.width) if at != self.label)
        return replace(new, aliases=dict(zip(trained, names, strict=True)))
