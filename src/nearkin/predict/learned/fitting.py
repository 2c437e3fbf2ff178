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

from nearkin.predict.learned import descent, pairs, usual
from nearkin.predict.learned.descent import Descent, Shape, TrainingSet
from nearkin.predict.learned.encoding import Encoding
from nearkin.predict.learned.gates import first_gates
from nearkin.predict.learned.maps import Learned, Weights
from nearkin.predict.targets import Labels
from nearkin.predict.training import Training
from nearkin.search.kernels import pool
from nearkin.search.kernels.blas import one_blas_thread

# Set by benchmarks/accuracy.py.
_MAPS = 6
_OUTPUTS, _HIDDEN, _FEW_CLASSES = 16, 112, 12  # more classes get twice the outputs
_MOST_STEPS, _FEWEST_STEPS, _PATIENCE = 1200, 60, 3
_SLOWING = 0.8  # of the rate, by the last step
_JUDGED, _JUDGES = 512, 2560  # held-out rows of each map, and rows that vote on them
_SHARPNESSES = (0.25, 0.5, 1.0, 2.0)  # a map that has only grown is not judged worse for it
# Set by benchmarks/tables.py, in multiply-adds: what one map may spend, and what a step does.
_WORK, _WORK_A_ROW, _MOST_WORK = 2.4e10, 6.6e6, 3e11
_PAIR_WORK, _TERM_WORK, _GATHER_WORK = 30_000, 20, 32
_TYPICAL_ROWS, _MOVED_ROWS = 256, 8_000


@one_blas_thread()  # each map has a thread of its own
def learn(
    training: Training, progress: Callable[[float], object] | None = None
) -> tuple[Learned, NDArray[np.int8]]:
    """The transform, and each row's fold. `progress` is told the share of the work that is done."""
    cells, count = training.cells, training.row_count
    units = np.unique(units_of(training), return_inverse=True)[1]
    folds = (units % _MAPS).astype(np.int8)
    encoding = Encoding.fit(cells, training.layout, training.targets)
    dense = np.empty((count, len(encoding.owners)), np.float32)
    for block in pool.slices(count, 4096):
        dense[block] = encoding.dense(cells.take(block))
    centre = dense.mean(axis=0, dtype=np.float64).astype(np.float32)
    dense -= centre

    data, shape = _training_set(training, encoding, dense, units), _shape(training)
    maps = [
        Descent(data, np.flatnonzero(folds != number), gates, shape, number)
        for number, gates in enumerate(first_gates(training, folds))
    ]
    steps = _affordable_steps(data, shape)
    threads = pool.thread_count(training.n_jobs)
    best = _descend(maps, folds, steps, threads, progress)
    weights = Weights._make(map(np.stack, zip(*best, strict=True)))
    weights.bias[:] -= centre @ weights.first

    typical = cells.take(np.random.default_rng(0).permutation(count)[:_TYPICAL_ROWS])
    unknown: Any = None  # until the maps have shown which columns matter
    learned = Learned(encoding, weights, unknown, typical, unknown, training.n_jobs)
    importance = _importance(learned)
    limits = usual.measure(encoding, training, importance)
    return replace(learned, usual=limits, importance=importance), folds


def units_of(training: Training) -> NDArray[np.int64]:
    """For each row, the number of the group or the copies that it is held out with."""
    if training.groups is not None:
        return training.groups
    return training.sets if training.copied else np.arange(training.row_count)


def _training_set(
    training: Training, encoding: Encoding, dense: NDArray[np.float32], units: NDArray[np.int64]
) -> TrainingSet:
    is_quantity = not isinstance(training.targets, Labels)
    targets = training.targets.values
    if is_quantity:
        targets = (targets - targets.mean()) / (targets.std() or 1)
    return TrainingSet(
        dense,
        encoding.sparse(training.cells),
        encoding.sparse_width,
        encoding.owners,
        len(encoding.ramped),
        targets.astype(np.float32),
        is_quantity,
        units.astype(np.float32),
    )


def _shape(training: Training) -> Shape:
    has_dense = training.layout.column_count > len(training.layout.term_counts)
    many_classes = (
        isinstance(training.targets, Labels) and len(training.targets.counts) > _FEW_CLASSES
    )
    return Shape(_OUTPUTS * (1 + many_classes), _HIDDEN * has_dense)


def _affordable_steps(data: TrainingSet, shape: Shape) -> int:
    """A count, and not a time, so that a busy machine gives the same maps."""
    rows, inputs = data.dense.shape
    terms = _TERM_WORK * shape.outputs * len(data.sparse.values) / rows
    step = min(rows, descent.BATCH) * (
        2 * inputs * (sum(shape) + _GATHER_WORK) + terms + _PAIR_WORK
    )
    work = min(_WORK + _WORK_A_ROW * rows, _MOST_WORK)
    return int(np.clip(work / step, _FEWEST_STEPS, _MOST_STEPS))


def _descend(
    maps: list[Descent],
    folds: NDArray[np.int8],
    most_steps: int,
    threads: int,
    progress: Callable[[float], object] | None,
) -> list[Weights]:
    """Train in rounds. All maps stop at one step, which their held-out rows choose together."""
    random = np.random.default_rng(0)
    held = [
        random.permutation(np.flatnonzero(folds == each))[:_JUDGED] for each in range(len(maps))
    ]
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
        points, data = one.points(latest[number], rows), one.data
        for column, sharpness in enumerate(_SHARPNESSES):
            losses[number, column] = pairs.loss(
                points,
                data.targets[rows],
                data.units[rows],
                len(held[number]),
                data.is_quantity,
                sharpness,
            )

    best, least, steps, waited = latest, np.inf, 0, 0
    while steps < most_steps and waited < _PATIENCE:
        steps = min(steps + max(4, min(steps // 2, most_steps // 6)), most_steps)
        pool.run(advance, range(len(maps)), threads)
        waited += 1
        if (loss := losses.mean(axis=0).min()) < least:
            best, least, waited = latest.copy(), loss, 0
        if progress:
            progress(steps / most_steps)
    return best


def _importance(learned: Learned) -> NDArray[np.float64]:
    columns, typical = learned.encoding.layout.column_count, learned.typical
    rows = np.arange(min(max(_MOVED_ROWS // columns, 8), typical.row_count))
    moved = learned.movement(typical.take(rows), typical.take(np.roll(rows, 1)))
    return moved / (moved.sum() or 1)
