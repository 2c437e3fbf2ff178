"""Learning several maps, each without one fold of the rows.

Once labels have shaped a distance, leaving a row out of the vote no longer hides it. So each row is
judged by the one map that never saw it: for when to stop, for every score and for the audit. The
maps together then place rows better than any one, which makes those scores a little cautious.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from nearkin.columns.measures import Cells
from nearkin.predict.learned import descent, pairs
from nearkin.predict.learned.descent import Descent, Lessons, Shape
from nearkin.predict.learned.encoding import Encoding, target_columns
from nearkin.predict.learned.maps import LANES, Learned, Usual, Weights
from nearkin.predict.relevance import bands
from nearkin.predict.scores import evenly
from nearkin.predict.targets import Labels
from nearkin.predict.training import Training
from nearkin.search.kernels import pool

# Set by benchmarks/accuracy.py.
_MAPS = 6
_LEAST_GATE, _GATE_POWER, _BANDS = 0.1, 0.25, 12
_MOST_STEPS, _FEWEST_STEPS, _PATIENCE = 1200, 60, 3
_WORK, _MOST_WORK_ROWS = 1.2e7, 50_000  # multiply-adds of one map for each row
_JUDGED, _JUDGES = 512, 2560
_SHARPNESSES = (0.25, 0.5, 1.0, 2.0)
_TYPICAL_ROWS, _MOVED_ROWS = 256, 8_000
_RANGE_MARGIN, _USUAL, _LEAST_UNKNOWN, _WIDEST_PROBED = 0.5, 0.997, 0.6, 2048


def learn(
    part: Training, progress: Callable[[float], object] | None = None
) -> tuple[Learned, NDArray[np.int8]]:
    """The transform, and each row's fold. `progress` is told the share of the work that is done."""
    units = np.unique(units_of(part), return_inverse=True)[1]
    map_count = min(_MAPS, units.max() + 1)
    own_folds = (units % map_count).astype(np.int8)

    encoding = Encoding.fit(part.cells, part.layout, part.targets)
    dense = np.empty((part.row_count, len(encoding.owners)), np.float32)
    for block in pool.slices(part.row_count, 4096):
        dense[block] = encoding.dense(part.cells.take(block))
    centre = dense.mean(axis=0, dtype=np.float64).astype(np.float32)
    dense -= centre
    lessons = _lessons(part, encoding, dense, units)
    shape, folds = _shape(part), [own_folds == number for number in range(map_count)]
    gates = _first_gates(part, folds)
    maps = [
        Descent(lessons, np.flatnonzero(~fold), gates[number], shape, number)
        for number, fold in enumerate(folds)
    ]

    threads = pool.thread_count(part.n_jobs)
    with threadpool_limits(
        1, "blas"
    ):  # a thread for each map does better than several for each product
        best = _descend(maps, folds, _affordable_steps(lessons, shape), threads, progress)
    weights = Weights._make(map(np.stack, zip(*best, strict=True)))
    weights.bias[:] -= centre @ weights.first
    typical = part.cells.take(np.random.default_rng(0).permutation(part.row_count)[:_TYPICAL_ROWS])
    learned = Learned(encoding, weights, _usual(encoding, part), typical, np.empty(0), part.n_jobs)
    return replace(learned, importance=_importance(learned)), own_folds


def units_of(training: Training) -> NDArray[np.int64]:
    """For each row, the number of the group or the copies that it is held out with."""
    if training.groups is not None:
        return training.groups
    return training.sets if training.copied else np.arange(training.row_count)


def _lessons(
    part: Training, encoding: Encoding, dense: NDArray[np.float32], units: NDArray[np.int64]
) -> Lessons:
    is_quantity, targets = not isinstance(part.targets, Labels), part.targets.values
    if is_quantity:
        targets = (targets - targets.mean()) / (targets.std() or 1)
    return Lessons(
        dense,
        encoding.sparse(part.cells),
        encoding.sparse_width,
        encoding.owners,
        len(encoding.ramped),
        targets.astype(np.float32),
        is_quantity,
        units.astype(np.float32),
    )


def _shape(part: Training) -> Shape:
    has_dense = part.layout.column_count > len(part.layout.term_counts)
    many_classes = isinstance(part.targets, Labels) and len(part.targets.counts) > _FEW_CLASSES
    return Shape(_OUTPUTS * (1 + many_classes), _HIDDEN * has_dense)


_FEW_CLASSES, _OUTPUTS, _HIDDEN = 12, 16, 112


def _first_gates(part: Training, folds: list[NDArray[np.bool_]]) -> NDArray[np.float64]:
    """For each map and column, a factor that follows the share of the targets that it explains."""
    layout, targets = part.layout, target_columns(part.targets)
    rows = evenly(part.row_count, 2_000_000 // (targets.shape[1] * layout.column_count) + 1_000)
    targets, fold_of = targets[rows], np.argmax(folds, axis=0)[rows]
    seen = np.array([fold_of != number for number in range(len(folds))], np.float64)
    totals = np.maximum(seen @ np.square(targets).sum(axis=1), 1e-300)
    alone = {
        int(column): bands(part.cells.numbers[rows, layout.starts[column]], _BANDS)
        for column in np.flatnonzero(layout.widths == 1)
    }
    alone |= {
        len(layout.widths) + place: codes[rows] for place, codes in enumerate(part.cells.codes.T)
    }

    explained = np.full((len(folds), layout.column_count), np.nan)
    for column, values in alone.items():
        cells = (values + 1) * len(folds) + fold_of
        size = (values.max() + 2) * len(folds)
        by_fold = np.array([np.bincount(cells, each, size) for each in (None, *targets.T)]).reshape(
            1 + targets.shape[1], -1, len(folds)
        )
        counts, *sums = by_fold.sum(axis=2, keepdims=True) - by_fold
        between = (np.square(sums).sum(axis=0) / np.maximum(counts, 1)).sum(axis=0) / totals
        explained[:, column] = between - (np.count_nonzero(counts, axis=0) - 1) / np.maximum(
            seen.sum(axis=1), 1
        )
    # A list or a place cannot be judged so, and starts level with a column that explains much.
    explained = np.nan_to_num(explained.clip(0), nan=_VECTOR_SHARE)
    gates = (
        (explained / np.maximum(explained.max(axis=1, keepdims=True), 1e-9)) ** _GATE_POWER
    ).clip(_LEAST_GATE)
    return gates / np.sqrt(np.square(gates).mean(axis=1, keepdims=True))


_VECTOR_SHARE = 0.3


def _affordable_steps(lessons: Lessons, shape: Shape) -> int:
    """A count, and not a time, so that the same rows give the same maps on a slower machine."""
    rows = len(lessons.dense)
    terms = 20 * len(lessons.sparse.values) / rows
    per_row = 2 * lessons.dense.shape[1] * (sum(shape) + 32) + terms * shape.outputs + 30_000
    work = _WORK * (min(rows, _MOST_WORK_ROWS) * 0.55 + 2_000)
    return int(np.clip(work / (per_row * min(rows, descent.BATCH)), _FEWEST_STEPS, _MOST_STEPS))


def _descend(
    maps: list[Descent],
    folds: list[NDArray[np.bool_]],
    most_steps: int,
    threads: int,
    progress: Callable[[float], object] | None,
) -> list[Weights]:
    """Train in rounds. All maps stop at one step, which their held-out rows choose together."""
    random = np.random.default_rng(0)
    held = [random.permutation(np.flatnonzero(fold))[:_JUDGED] for fold in folds]
    judged = [
        np.concatenate([rows, random.permutation(each.rows)[:_JUDGES]])
        for rows, each in zip(held, maps, strict=True)
    ]
    latest: list[Any] = [None] * len(maps)
    losses = np.empty((len(maps), len(_SHARPNESSES)))

    def advance(number: int) -> Iterator[None]:
        one, rows = maps[number], judged[number]
        while one.steps < steps:
            one.step(1 - _SLOWING * one.steps / most_steps)
            yield
        latest[number] = one.weights()
        points, lessons = one.points(latest[number], rows), one.lessons
        for column, sharpness in enumerate(_SHARPNESSES):
            losses[number, column] = pairs.loss(
                points,
                lessons.targets[rows],
                lessons.units[rows],
                len(held[number]),
                lessons.is_quantity,
                sharpness,
            )

    best, least, steps, waited = latest, np.inf, 0, 0
    while steps < most_steps and waited < _PATIENCE:
        steps = min(steps + max(4, min(steps // 2, most_steps // 6)), most_steps)
        pool.run(advance, range(len(maps)), threads)
        waited += 1
        if (loss := losses.mean(axis=0).min()) < least * _TOLERANCE:
            best, least, waited = latest.copy(), min(loss, least), 0
        if progress:
            progress(steps / most_steps)
    _LOG[:] = [steps, most_steps, waited]
    return best


_SLOWING, _TOLERANCE, _LOG = 0.8, 1.0, [0]


def _usual(encoding: Encoding, training: Training) -> Usual:
    numbers, layout = training.cells.numbers, training.layout
    extremes = np.array([np.fmin.reduce(numbers, axis=0), np.fmax.reduce(numbers, axis=0)])
    low, high = np.nan_to_num(encoding.scaled(Cells(extremes, training.cells.codes[:2])))
    margin = np.float32(_RANGE_MARGIN) * np.where(high > low, high - low, np.float32(2))
    cells = training.cells.take(evenly(training.row_count, _MOVED_ROWS))
    unknown = (
        np.quantile(cells.unknown_text(), _USUAL, axis=0).clip(_LEAST_UNKNOWN)
        if cells.terms
        else np.empty(0)
    )

    probes, listed = np.zeros((len(low), 0), np.float32), np.repeat(layout.is_list, layout.widths)
    if 2 * LANES <= np.count_nonzero(listed) <= _WIDEST_PROBED:
        values = np.nan_to_num(encoding.scaled(cells)[:, listed]).astype(np.float64)
        found, checked = values[::2], values[1::2]
        directions = np.linalg.eigh(found.T @ found)[1][:, : 2 * LANES]
        directions /= np.sqrt(np.square(checked @ directions).mean(axis=0) + 1e-4)
        limit = np.quantile(np.square(checked @ directions).sum(axis=1), _USUAL)
        probes = np.zeros((len(low), 2 * LANES), np.float32)
        probes[listed] = directions / np.sqrt(max(limit, 4 * LANES))
    return Usual(low - margin, high + margin, probes, unknown.astype(np.float32))


def _importance(learned: Learned) -> NDArray[np.float64]:
    columns, typical = learned.encoding.layout.column_count, learned.typical
    rows = np.arange(min(max(_MOVED_ROWS // columns, 8), typical.row_count))
    moved = learned.movement(typical.take(rows), typical.take(np.roll(rows, 1)))
    return moved / (moved.sum() or 1)
