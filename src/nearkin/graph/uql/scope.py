"""The aliases of a query, as tables of aligned rows.

The body of `call {}` means "once for each input row", but it is evaluated once for all of them:
every row carries the number of its run, and whatever pairs, counts, sorts or cuts rows does so
within each run. The query outside any call is a single run.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl

from nearkin.graph import columns
from nearkin.graph.columns import Numbers
from nearkin.graph.errors import GraphError
from nearkin.graph.nodes import Nodes
from nearkin.graph.uql.inserts import Inserts

# An alias, or the number of a link: a hidden column that says which rows of two tables belong
# together, as a target's neighbours do with its label.
Key: TypeAlias = str | int

MAX_ROWS = 100_000_000
_links = itertools.count()


class Script:
    """What all the queries of a script share. None of it takes effect until the last has run."""

    def __init__(self, text: str, nodes: Nodes, folder: Path, reserved: list[Path]) -> None:
        self.text, self.folder = text, folder
        self.reserved = reserved  # which a writeback must not replace
        self.inserts = Inserts(nodes)
        self.results: list[tuple[str, pl.Series]] = []
        self.writebacks: dict[Path, str] = {}
        self.notes: list[str] = []
        self.warnings: list[str] = []

    @property
    def nodes(self) -> Nodes:
        """The graph so far. Asking for it stores the inserts that were waiting."""
        return self.inserts.stored()

    @nodes.setter
    def nodes(self, nodes: Nodes) -> None:
        self.inserts = Inserts(nodes)


@dataclass(eq=False)
class Bindings:
    runs: Numbers  # ascending
    columns: dict[Key, pl.Series] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.runs)

    def take(self, rows: Numbers) -> "Bindings":
        taken = {key: columns.take(values, rows) for key, values in self.columns.items()}
        return Bindings(self.runs[rows], taken)

    def plus(self, more: dict[Key, pl.Series]) -> "Bindings":
        return Bindings(self.runs, self.columns | more)

    def links(self, other: "Bindings") -> list[Key]:
        return [key for key in self.columns if isinstance(key, int) and key in other.columns]

    def linked_to(self, other: "Bindings") -> "Bindings":
        """Without the rows whose partner is gone from `other`."""
        if not (links := self.links(other)):
            return self
        own, theirs = (each.columns[links[-1]].to_numpy() for each in (self, other))
        return self.take(np.flatnonzero(np.isin(own, theirs)))

    def keyed(self, keys: Iterable[pl.Series]) -> pl.DataFrame:
        """The run of each row, then the keys, under names that are ours."""
        return pl.DataFrame(
            {f"key{n}": key for n, key in enumerate([pl.Series(self.runs, dtype=pl.Int64), *keys])}
        )

    def groups(self, keys: list[pl.Series]) -> tuple[Numbers, Numbers]:
        """The first row with each distinct value of the keys in a run, and each row's group."""
        keyed = self.keyed(keys)
        first = keyed.with_row_index().select(pl.col("index").min().over(keyed.columns))
        return np.unique(first.to_series().to_numpy().astype(np.int64), return_inverse=True)


def new_link() -> int:
    return next(_links)


def ranks(owners: Numbers) -> Numbers:
    """The place of each row among those with the same owner. Owners ascend."""
    sizes = np.bincount(owners)
    return np.arange(len(owners)) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def check_size(count: float) -> None:
    if count > MAX_ROWS:
        raise GraphError(
            f"this would make {int(count):,} rows, over the limit of {MAX_ROWS:,}: filter first"
        )


def matches(left: Numbers, right: Numbers) -> tuple[Numbers, Numbers]:
    """Every pair of a row on the left and a row on the right with equal keys, in order."""
    order = np.argsort(right, kind="stable")
    starts, ends = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    check_size((ends - starts).sum())
    rows = np.repeat(np.arange(len(left)), ends - starts)
    return rows, order[starts[rows] + ranks(rows)]


class Scope:
    def __init__(self, script: Script, run_count: int = 1, *, in_exec: bool = False) -> None:
        self.script, self.run_count = script, run_count
        self.in_exec = in_exec  # inside `exec {}`, algo(knn) answers as Ultipa v5 does
        self.tables: list[Bindings] = []  # the last is the one that was made or changed last
        self.singles: dict[str, pl.Series] = {}  # aliases with one value in each run
        self.unit = Bindings(np.arange(run_count))  # one row for each run that is still going
        self.grouping: tuple[int, Bindings] | None = None  # a link, and the rows before `group by`

    def aliases(self) -> list[str]:
        named = [key for table in self.tables for key in table.columns if isinstance(key, str)]
        return [*named, *self.singles]

    def holding(self, keys: set[Key]) -> list[Bindings]:
        return [table for table in self.tables if not keys.isdisjoint(table.columns)]

    def join(self, tables: list[Bindings], *, product: bool = False) -> Bindings:
        """One table from several: linked rows together, others by position or all with all."""
        if not tables:
            return self.unit
        joined, *waiting = tables
        while waiting:
            other = next((table for table in waiting if joined.links(table)), waiting[0])
            waiting.remove(other)
            if links := joined.links(other):
                pairs = matches(*(each.columns[links[-1]].to_numpy() for each in (joined, other)))
            elif product:
                pairs = matches(joined.runs, other.runs)
            else:
                pairs = self._by_position(joined, other)
            joined = joined.take(pairs[0]).plus(other.take(pairs[1]).columns)
        return joined

    def _by_position(self, left: Bindings, right: Bindings) -> tuple[Numbers, Numbers]:
        stride = max(len(left), len(right))
        pairs = matches(*(each.runs * stride + ranks(each.runs) for each in (left, right)))
        if len(pairs[0]) < stride:
            first, second = (
                next((key for key in each.columns if isinstance(key, str)), "")
                for each in (left, right)
            )
            self.script.notes.append(
                f"{first!r} and {second!r} are unrelated, so their {len(left):,} and "
                f"{len(right):,} rows were paired by position and cut to {len(pairs[0]):,}; "
                f"'with {first}, {second}' pairs all with all"
            )
        return pairs

    def focus(self, keys: set[Key], *, product: bool = False) -> Bindings:
        """Join the tables that hold `keys`, from here on."""
        tables = self.holding(keys)
        joined = self.join(tables, product=product)
        if tables:
            self.tables = [*(table for table in self.tables if table not in tables), joined]
        return joined

    def replace(self, old: Bindings | None, new: Bindings) -> None:
        """Put in `new`, whose aliases hide any earlier ones of the same names."""
        self.tables = [table for table in self.tables if table is not old]
        self._forget([key for key in new.columns if isinstance(key, str)])
        self.tables = [*(table for table in self.tables if table.columns), new]

    def keep(self, table: Bindings, rows: Numbers) -> None:
        """Cut down or reorder a table. Linked rows go too, and a row of `unit` takes its run."""
        if table is not self.unit:
            kept = table.take(rows)
            is_grouped = self.grouping is not None and self.grouping[0] in table.columns
            self.tables = [
                each if is_grouped else each.linked_to(kept)
                for each in self.tables
                if each is not table
            ] + [kept]
            return
        self.unit = table.take(rows)
        self.tables = [
            each.take(np.flatnonzero(np.isin(each.runs, self.unit.runs))) for each in self.tables
        ]

    def set_single(self, name: str, values: pl.Series) -> None:
        self._forget([name])
        self.singles[name] = values

    def _forget(self, names: list[str]) -> None:
        for name in names:
            self.singles.pop(name, None)
            for table in self.tables:
                table.columns.pop(name, None)
