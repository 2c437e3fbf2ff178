"""The rows that a model learns from, arranged so that nothing depends on the user's order."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.columns.features import Features
from nearkin.columns.measures import Cells, Layout
from nearkin.predict import order, repeats
from nearkin.predict.copies import Copies
from nearkin.predict.model import Model
from nearkin.predict.relevance import bands
from nearkin.predict.rule import Rule
from nearkin.predict.scores import evenly
from nearkin.predict.targets import Labels, Targets
from nearkin.search.index import Index
from nearkin.search.kernels import pool

_BANDS = 8
_SETS_IN_A_SAMPLE = 1_000
_COPIED_BYTES = 64 << 20


def kinds_of(targets: Targets) -> NDArray[np.int64]:
    """Each row's class, or the band that its quantity is in."""
    return targets.classes if isinstance(targets, Labels) else bands(targets.values, _BANDS)


def _reordered(cells: Cells, ranks: NDArray[np.int64]) -> Cells:
    numbers = cells.numbers
    if not numbers.flags.owndata or numbers.nbytes < _COPIED_BYTES:
        return cells.take(ranks)
    for span in pool.slices(numbers.shape[1], numbers.shape[1] // 8 + 1):
        numbers[:, span] = numbers[ranks, span]
    return Cells(numbers, cells.codes[ranks], tuple(each[ranks] for each in cells.terms))


@dataclass(frozen=True)
class Training:
    cells: Cells
    layout: Layout
    targets: Targets
    groups: NDArray[np.int64] | None
    starts: NDArray[np.int64]  # of each set of identical rows
    ranks: NDArray[np.int64]  # each row's place in the user's order
    class_weights: NDArray[np.float64] | None
    n_jobs: int | None
    dates: list[int]  # columns

    @classmethod
    def arrange(
        cls,
        cells: Cells,
        features: Features,
        targets: Targets,
        groups: NDArray[np.int64] | None = None,
        n_jobs: int | None = None,
    ) -> Self:
        """It takes over `cells`, whose numbers it may reorder in place."""
        ranks, starts = order.arrange(cells.blocks, targets.values, groups)
        groups = None if groups is None else groups[ranks]
        cells, targets = _reordered(cells, ranks), targets.take(ranks)
        dates = [place for place, each in enumerate(features.all) if each.role == "date"]
        return cls(cells, features.layout, targets, groups, starts, ranks, None, n_jobs, dates)

    @property
    def row_count(self) -> int:
        return len(self.ranks)

    @cached_property
    def sets(self) -> NDArray[np.int64]:
        """For each row, the number of its set of identical rows."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @cached_property
    def copied(self) -> int:
        """The rows that repeat another, if repeats are copies; 0 if they are natural."""
        sizes = np.diff(self.starts) if self.groups is None else None
        return repeats.copied(self.cells, self.layout, sizes)

    @property
    def largest_k(self) -> int:
        return largest_k(self.starts, self.groups, bool(self.copied))

    def sample_rows(self, most: int) -> slice | NDArray[np.int64]:
        """A fair sample. Unless many rows are identical the first will do, and need no copy."""
        is_mixed = np.diff(self.starts).max() <= most // _SETS_IN_A_SAMPLE
        return slice(most) if is_mixed else evenly(self.row_count, most)

    def sample(self, most: int) -> "Training":
        if most >= self.row_count:
            return self
        rows = self.sample_rows(most)
        part = replace(
            self,
            cells=self.cells.take(rows),
            targets=self.targets.take(rows),
            groups=None if self.groups is None else self.groups[rows],
            starts=np.flatnonzero(np.diff(self.sets[rows], prepend=-1, append=-1)),
            ranks=self.ranks[rows],
        )
        vars(part)["copied"] = self.copied
        return part

    def model(self, transform: Any, metric: str, rule: Rule) -> Model:
        is_distinct = len(self.starts) > self.row_count
        points = transform.apply(self.cells if is_distinct else self.cells.take(self.starts[:-1]))
        index = Index._adopt(points, metric, n_jobs=self.n_jobs)
        rule = rule._replace(class_weights=self.class_weights)
        return Model(
            index, self.targets, rule, Copies(self.starts, self.ranks, self.targets), transform
        )


def largest_k(starts: NDArray[np.int64], groups: NDArray[np.int64] | None, unseen: bool) -> int:
    """The neighbours that every row has once it, its group or its copies are left out."""
    copies = int(np.diff(starts).max()) if unseen else 1
    return int(starts[-1]) - (
        copies if groups is None else int(np.bincount(groups).max()) + copies * unseen
    )
