"""A user's cells, with what is needed to point at one and to give them all back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.files.cells import by_position, unnamed, widened
from nearkin.files.dialects import Dialect
from nearkin.files.errors import FileError
from nearkin.files.names import fold_name, position_in, suggest
from nearkin.messages import option, quote, warn


@dataclass(eq=False)
class Provenance:
    """The file that a table was read from, and what its reader found there besides the cells."""

    path: Path
    format: str
    piped: tuple[int, int] | None = None  # the size and hash of what came through a pipe
    stamp: tuple[int, int] | None = None  # otherwise its size and time, when it was read
    losses: list[str] = field(default_factory=list)  # what writing the table back would lose
    retyped: set[str] = field(default_factory=set)  # columns of mixed types, held as text
    sheet: str | None = None
    saved: Any = None  # what this format's writer needs, to give back cells that a frame changes
    restore_text: Callable[[Any], Iterator[Any]] | None = (
        None  # gives a compact table its text back
    )


@dataclass(frozen=True, eq=False)
class Table:
    """All of a file or frame, or one batch of it. Batches share `warned` and `formats`."""

    frame: pl.DataFrame
    rows: NDArray[np.int64]  # as a spreadsheet numbers them; from 0 for arrays and frames
    name: str
    header: dict[str, str] = field(default_factory=dict)  # each column's name as it was saved
    dialect: Dialect | None = None
    decimal: str | None = None  # the mark that the user asked for
    progress: float = 1.0
    provenance: Provenance | None = None
    is_sparse: bool = False  # its vectors were saved without zeros, so may be of any width
    aliases: dict[str, str] = field(default_factory=dict)  # other names that columns answer to
    warned: set[str] = field(default_factory=set)
    formats: dict[str, str] = field(default_factory=dict)  # spellings that typing has settled

    def __len__(self) -> int:
        return self.frame.height

    @property
    def is_compact(self) -> bool:
        """Whether its plain numbers are held as numbers, and its float32 stands for decimals."""
        return self.provenance is not None and self.provenance.restore_text is not None

    @property
    def has_names(self) -> bool:
        """False for a file whose columns are known only by their positions."""
        is_grid = self.provenance and self.provenance.format in ("delimited", "workbook")
        return bool(self.header) or not is_grid

    def cells(self, column: str) -> pl.Series:
        """A column, as Polars can take it whatever its name, and with a compact one widened."""
        cells = unnamed(self.frame.get_column(column))
        return widened(cells) if self.is_compact else cells

    def take(self, positions: NDArray[np.integer] | slice) -> "Table":
        """Some of the rows, each keeping its own number."""
        return replace(self, frame=self.frame[positions], rows=self.rows[positions])

    def without(self, positions: Any) -> "Table":
        if not len(positions):
            return self
        keep = np.ones(len(self), bool)
        keep[positions] = False
        grid = by_position(self.frame).filter(keep)
        grid.columns = self.frame.columns
        return replace(self, frame=grid, rows=self.rows[keep])

    def where(self, position: int | None = None, column: str | None = None) -> str:
        row = "" if position is None else f", row {self.rows[position]}"
        return self.name + row + ("" if column is None else f", column {quote(column)}")

    def refuse(self, column: str, bad: pl.Series, problem: str) -> NoReturn:
        """Raise an error about the first cell of a column where `bad` is true."""
        position = int(bad.arg_true()[0])
        cell = self.frame[column].slice(position, 1).to_list()[0]
        raise FileError(f"{self.where(position, column)}: {quote(cell)} {problem}")

    def warn(self, message: str) -> None:
        """Warn once, however many batches meet the same thing."""
        if message not in self.warned:
            self.warned.add(message)
            warn(message)

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.frame.columns:
            spellings.setdefault(fold_name(name), []).append(name)
        return spellings

    def _match(self, wanted: str) -> str | None:
        if wanted in self.aliases:
            return self.aliases[wanted]
        found = self._spellings.get(fold_name(wanted), [])
        return wanted if wanted in found else found[0] if len(found) == 1 else None

    def has(self, wanted: str) -> bool:
        return self._match(wanted) is not None

    def column(self, wanted: str) -> str:
        """The frame's name for a column that was typed in any case or spacing."""
        if (name := self._match(wanted)) is not None:
            return name
        names = self.frame.columns
        hint = suggest(wanted, names)
        if not self.has_names:
            hint += f" (its first row was read as data: see {option('header', True)})"
        elif self.header and position_in(wanted) is not None:
            hint += f" (if its first row is data, give {option('header', False)})"
        raise FileError(f"{self.name} has no column {quote(wanted)}: {hint}")


def saved_by(table: Table | None, *formats: str) -> Any:
    """What the reader kept, if the table is from a file in one of these formats."""
    read = table.provenance if table is not None else None
    return read.saved if read and read.format in formats else None


def joined(batches: list[Table]) -> Table:
    if len(batches) == 1:
        return batches[0]
    frame = pl.concat([batch.frame for batch in batches], how="vertical_relaxed", rechunk=False)
    return replace(batches[-1], frame=frame, rows=np.concatenate([each.rows for each in batches]))


def numbered(frame: pl.DataFrame, name: str, first: int = 0, progress: float = 1.0) -> Table:
    return Table(frame, np.arange(first, first + frame.height), name, progress=progress)
