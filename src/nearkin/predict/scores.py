"""Scoring rows that the model has not seen, for every k and weighting, from one search.

A row's j nearest neighbours are the first j of its k nearest, so one search for the largest k holds
the answer that refitting without the row (or without its group) would give for every smaller one.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.predict import targets
from nearkin.predict.model import Model
from nearkin.predict.rule import Rule, first
from nearkin.predict.vote import Ballots, Sizes, Ties
from nearkin.search.index import Index
from nearkin.search.kernels import pool

LARGEST_DEFAULT_K = 50
UNSEEN = -1  # the fold of a row that no learned map saw
_Result = TypeVar("_Result")


class Score(NamedTuple):
    """A mean over the rows held out, with an entry for each k."""

    mean: NDArray[np.float64]
    standard_error: NDArray[np.float64]  # NaN if only one row or group was scored


class HeldOut(NamedTuple):
    """The scored rows, each with the ballots that it gets once it or its group is left out."""

    rows: NDArray[np.int64]
    truth: NDArray[Any]  # the class or quantity of each of `rows`
    ballots: Ballots
    groups: NDArray[np.int64] | None  # the group, or the set of copies, of each of `rows`

    @property
    def largest_k(self) -> int:
        return self.ballots.distances.shape[1]

    def take(self, which: Any, k: int) -> "HeldOut":
        """Some of the rows, in their order, with only `k` neighbours."""
        distances, values, ties = self.ballots
        chosen = np.arange(len(self.rows))[which]
        if len(chosen) < len(self.rows) and ties is None:
            distances, values = distances[chosen], values[chosen]
        elif len(chosen) < len(self.rows) and ties is not None:
            moves = np.ones(len(self.rows), np.int64)  # a row that stays can only move up
            moves[chosen] = np.arange(len(chosen)) - chosen
            shifts = moves[ties.places // self.largest_k] * self.largest_k
            kept = np.flatnonzero(shifts <= 0)
            distances, values = distances[chosen], values[kept]
            ties = Ties(ties.places[kept] + shifts[kept], ties.rows[kept], ties.amounts[kept])
        groups = None if self.groups is None else self.groups[chosen]
        return HeldOut(
            self.rows[chosen],
            self.truth[chosen],
            first(Ballots(distances, values, ties), k),
            groups,
        )

    def by_blocks(
        self, work: Callable[["HeldOut", slice], _Result], height: int, threads: int
    ) -> list[_Result]:
        """What `work` makes of each block of so many rows."""
        distances, values, ties = self.ballots
        blocks, k = pool.slices(len(self.rows), height), self.largest_k
        if len(blocks) == 1:
            return [work(self, blocks[0])]
        order: Any = None if ties is None else np.argsort(ties.places, kind="stable")
        results = {}

        def run(block: slice) -> None:
            if ties is None:
                ballots = Ballots(distances[block], values[block])
            else:
                ends = np.searchsorted(ties.places, [block.start * k, block.stop * k], sorter=order)
                own = order[slice(*ends)]
                part = Ties(ties.places[own] - block.start * k, ties.rows[own], ties.amounts[own])
                ballots = Ballots(distances[block], values[own], part)
            groups = None if self.groups is None else self.groups[block]
            part_held = HeldOut(self.rows[block], self.truth[block], ballots, groups)
            results[block.start] = work(part_held, block)

        pool.run(run, blocks, threads)
        return [results[block.start] for block in blocks]

    def merits(self, rule: Rule, sizes: Sizes) -> NDArray[Any]:
        """For each row and k, whether its class is right, or its part of R squared."""
        if self.truth.dtype.kind != "f":
            return rule.winners_at(self.ballots, sizes) == self.truth[:, None]
        near = self.ballots.values[:, :, 0]
        weights = rule.by_distance(self.ballots.distances)
        weights = np.ones(near.shape) if weights is None else weights
        means = (near * weights).cumsum(axis=1) / weights.cumsum(axis=1)
        errors = means[:, np.subtract(sizes, 1)] - self.truth[:, None]
        return 1 - np.square(errors / (self.truth.std() or 1))

    def mean(self, values: NDArray[Any], *, balanced: bool = False) -> Score:
        """Of a (rows, sizes) array: over the rows, or if `balanced` over the classes' means."""
        return mean_score(values, strata=self.truth if balanced else None, groups=self.groups)


def hold_out(
    model: Model,
    rows: NDArray[np.int64],
    k: int,
    groups: NDArray[np.int64] | None = None,
    unseen: bool = False,
    folds: NDArray[np.int8] | None = None,
) -> HeldOut:
    """Search once for the `k` neighbours of some stored rows, as `Model.poll_others` does.

    With `folds`, each row is placed by the learned map that did not see it.
    """
    if folds is not None:
        own_folds = folds[rows]
        parts = (
            hold_out(fold_model(model, fold), rows[own_folds == fold], k, groups, unseen)
            for fold in np.unique(own_folds).tolist()
        )
        return _joined(list(parts))
    ballots = model.poll_others(rows, k, groups=groups, unseen=unseen).ballots
    groups = units(model, groups, unseen)
    return HeldOut(
        rows, model.targets.values[rows], ballots, None if groups is None else groups[rows]
    )


def units(model: Model, groups: NDArray[np.int64] | None, unseen: bool) -> NDArray[np.int64] | None:
    """For each stored row, the rows that are left out with it, and are no separate evidence."""
    return model.copies.point_of if groups is None and unseen and model.copies else groups


def fold_model(model: Model, fold: int) -> Model:
    """The part of a learned model that did not see a fold, with distances on the whole's scale."""
    if fold == UNSEEN:
        return model
    (count, width), maps = model.index.shape, model.transform.map_count
    own = slice(fold * width // maps, (fold + 1) * width // maps)
    points = np.empty((count, width // maps), np.float32)
    for block in pool.slices(count, 1 << 14):
        points[block] = model.index.take(np.arange(block.start, block.stop))[:, own] * maps**0.5
    index = Index._adopt(points, "euclidean", n_jobs=model.index.n_jobs)
    return model._replace(index=index, transform=model.transform.alone(fold))


def scorable(count: int, folds: NDArray[np.int8] | None, most: int) -> NDArray[np.int64]:
    """The rows to score. Those that no map saw are best, if there are enough."""
    if folds is not None and 2 * len(rows := np.flatnonzero(folds == UNSEEN)) >= most:
        return rows[evenly(len(rows), most)]
    return evenly(count, most)


def _joined(parts: Sequence[HeldOut]) -> HeldOut:
    if len(parts) == 1:
        return parts[0]
    rows, truth, ballots, groups = zip(*parts, strict=True)
    if any(each.ties for each in ballots):
        ballots = tuple(map(_with_ties, ballots))
    distances, values, ties = zip(*ballots, strict=True)
    whole = Ballots(np.concatenate(distances), np.concatenate(values))
    if ties[0] is not None:
        offsets = np.cumsum([0, *map(np.size, distances)])
        moved = [
            each._replace(places=each.places + offset)
            for each, offset in zip(ties, offsets, strict=False)
        ]
        whole = whole._replace(ties=Ties._make(map(np.concatenate, zip(*moved, strict=True))))
    all_groups = None if groups[0] is None else np.concatenate(groups)
    return HeldOut(np.concatenate(rows), np.concatenate(truth), whole, all_groups)


def _with_ties(ballots: Ballots) -> Ballots:
    """The same classes' ballots, with an entry for each place if no rows share any."""
    if ballots.ties:
        return ballots
    ones = np.ones(ballots.values.size, np.int64)
    ties = Ties(np.arange(len(ones)), ones, ones.astype(np.float64))
    return Ballots(ballots.distances, ballots.values.ravel(), ties)


def evenly(count: int, most: int) -> NDArray[np.int64]:
    """All of `range(count)`, or `most` spread over it: a fair sample of arranged rows."""
    return np.arange(count) if count <= most else np.arange(most) * count // most


def group_codes(groups: ArrayLike | None, count: int) -> NDArray[np.int64] | None:
    """Groups of any type as integers from 0."""
    if groups is None:
        return None
    names = targets.as_labels(groups, "groups")
    if len(names) != count:
        raise ValueError(f"groups has {len(names)} entries: give one for each of the {count} rows")
    missing = targets.blank(names)
    if missing.any():
        raise ValueError(f"groups has no value at row {missing.argmax()}: give each row a group")
    return targets.encode(names)[1]


def mean_score(
    values: NDArray[Any],
    *,
    strata: NDArray[np.integer] | None = None,
    groups: NDArray[np.integer] | None = None,
) -> Score:
    """The mean of each column of a (rows, sizes) array, or with `strata` the mean of their means.

    Rows of one group tend to be right or wrong together, so the standard error then counts groups
    as the independent units (the cluster-robust estimate).
    """
    if strata is None:
        mean = values.mean(axis=0)
        influence = (values - mean) / len(values)
    else:
        _, strata, counts = np.unique(strata, return_inverse=True, return_counts=True)
        means = _sum_by(strata, values) / counts[:, None]
        mean = means.mean(axis=0)
        influence = (values - means[strata]) / (len(counts) * counts[strata, None])
    if groups is not None:
        influence = _sum_by(np.unique(groups, return_inverse=True)[1], influence)
    units = len(influence)
    correction = units / (units - 1) if units > 1 else np.nan
    return Score(mean, np.sqrt(correction * np.einsum("ij,ij->j", influence, influence)))


def _sum_by(codes: NDArray[np.integer], values: NDArray[Any]) -> NDArray[np.float64]:
    return np.column_stack([np.bincount(codes, column) for column in values.T])


def auc(probabilities: NDArray[np.float64], truth: NDArray[np.int64]) -> float | None:
    """The chance that a row of a class gets more of its probability than another row does."""
    areas = []
    for place, column in enumerate(probabilities.T):
        inside, outside = column[truth == place], np.sort(column[truth != place])
        if len(inside) and len(outside):
            below = sum(np.searchsorted(outside, inside, side).mean() for side in ("left", "right"))
            areas.append(below / 2 / len(outside))
    return float(np.mean(areas)) if areas else None
