"""Training one map: AdamW on its dense weights, and AdaGrad on its sparse ones.

Each column has a gate, and its ramps another. Gates start from what the column says about the
targets alone and move faster than the weights, so idle columns fade before they can be memorised.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.learned import pairs
from nearkin.predict.learned.encoding import Sparse
from nearkin.predict.learned.maps import Weights, add_multiple
from nearkin.search.kernels.jit import kernel, short_loops
from nearkin.search.kernels.memory import at

# Set by benchmarks/accuracy.py.
_RATE, _GATE_RATE, _SPARSE_RATE = 0.01, 0.03, 0.2
_MOMENTUM, _MEMORY, _AVERAGING = 0.9, 0.99, 0.95
_FIRST_SPREAD, _FIRST_TERM, _FIRST_HISTORY = 3.0, 0.01, 3e-8
_TERM_DROPOUT = 0.4
_DECAY_ROWS = 4_000  # more rows than this need less decay
BATCH, _QUERIES = 1024, 256


class TrainingSet(NamedTuple):
    """The rows that the maps learn from."""

    dense: NDArray[np.float32]  # centred
    sparse: Sparse
    sparse_width: int
    owners: NDArray[np.int64]  # the column of each dense input
    ramp_count: int  # the last dense inputs
    targets: NDArray[np.float32]  # classes, or standardised quantities
    is_quantity: bool
    units: NDArray[np.float32]  # rows of one unit may not vouch for each other


class Regularisation(NamedTuple):
    """What keeps a map from memorising. A class says less than a quantity, so needs more."""

    decay: float
    column_dropout: float
    hidden_dropout: float
    first_ramp_gate: float


_FOR_CLASSES, _FOR_QUANTITIES = (
    Regularisation(3.0, 0.05, 0.2, 0.3),
    Regularisation(0.5, 0.0, 0.1, 1.0),
)


class Shape(NamedTuple):
    outputs: int
    hidden: int


@kernel
def _add_terms(
    sparse: Sparse,
    rows: NDArray[np.int64],
    kept: NDArray[np.float32],
    terms: NDArray[np.float32],
    points: NDArray[np.float32],
) -> None:
    """`kept` holds a factor for each entry of the rows, in turn and round again."""
    short_loops()
    outputs, turn = points.size // rows.size, 0
    for place in range(rows.size):
        for entry in range(sparse.starts[rows[place]], sparse.starts[rows[place] + 1]):
            value, turn = sparse.values[entry] * kept[turn & (kept.size - 1)], turn + 1
            if value != 0:
                add_multiple(
                    at(points, place * outputs),
                    value,
                    at(terms, sparse.columns[entry] * outputs),
                    outputs,
                )


@kernel
def _move_terms(
    sparse: Sparse,
    rows: NDArray[np.int64],
    kept: NDArray[np.float32],
    slopes: NDArray[np.float32],
    sizes: NDArray[np.float32],
    rate: float,
    history: NDArray[np.float32],
    terms: NDArray[np.float32],
) -> None:
    """AdaGrad with one scale for each term. `sizes` are the mean squares of the rows' `slopes`."""
    short_loops()
    outputs, turn = slopes.size // rows.size, 0
    for place in range(rows.size):
        for entry in range(sparse.starts[rows[place]], sparse.starts[rows[place] + 1]):
            value, turn = sparse.values[entry] * kept[turn & (kept.size - 1)], turn + 1
            if value != 0:
                term = sparse.columns[entry]
                history[term] += value * value * sizes[place]
                step = np.float32(-rate) * value / np.sqrt(history[term])
                add_multiple(at(terms, term * outputs), step, at(slopes, place * outputs), outputs)


@kernel
def _adam(
    slopes: NDArray[np.float32],
    rate: float,
    kept: float,
    averaging: float,
    state: NDArray[np.float32],
) -> None:
    """`state` has four parts: the weights, their average, and the slopes' two moments."""
    count = slopes.size
    step = np.float32(rate)
    shrink = np.float32(kept)
    lag = np.float32(1 - averaging)
    values = at(state, 0)
    average = at(state, count)
    mean = at(state, 2 * count)
    square = at(state, 3 * count)
    for place in range(count):
        slope = slopes[place]
        mean[place] += np.float32(1 - _MOMENTUM) * (slope - mean[place])
        square[place] += np.float32(1 - _MEMORY) * (
            slope * slope + np.float32(1e-20) - square[place]
        )
        values[place] = shrink * values[place] - step * mean[place] / (
            np.sqrt(square[place]) + np.float32(1e-8)
        )
        average[place] += lag * (values[place] - average[place])


_VALUE, _AVERAGE = 0, 1
_MASK_SIZE = 1 << 17


class Descent:
    """One map as it learns from `rows` of the data. `gates` are the columns' first."""

    def __init__(
        self,
        data: TrainingSet,
        rows: NDArray[np.int64],
        gates: NDArray[np.float64],
        shape: Shape,
        seed: int,
    ) -> None:
        self.data, self.rows, self.shape, self.steps = data, rows, shape, 0
        self._random = random = np.random.default_rng(seed)
        self._regularisation = _FOR_QUANTITIES if data.is_quantity else _FOR_CLASSES
        outputs, hidden = shape
        inputs, self._columns = len(data.owners), len(gates)
        plain = inputs - data.ramp_count
        self._gate_of = data.owners + self._columns * (np.arange(inputs) >= plain)

        # The map starts as a random projection of the plain inputs, and so near plain kNN.
        variance = (
            data.dense[rows[:BATCH], :plain].var(axis=0) @ gates[data.owners[:plain]] ** 2 or 1
        )
        first = np.zeros((inputs, outputs + hidden))
        rotation = np.linalg.qr(random.standard_normal((max(plain, outputs), outputs)))[0][:plain]
        first[:plain, :outputs] = rotation * np.sqrt(max(plain / outputs, 1)) * _FIRST_SPREAD
        first[:plain, outputs:] = random.standard_normal((plain, hidden))
        start = (
            first / np.sqrt(variance),
            0.3 * random.standard_normal(hidden),
            np.zeros((hidden, outputs)),
            np.log(np.concatenate([gates, gates * self._regularisation.first_ramp_gate])),
        )
        self._states = [np.array([each, each, 0 * each, 0 * each], np.float32) for each in start]
        self._terms = random.standard_normal((data.sparse_width, outputs), np.float32) * np.float32(
            _FIRST_TERM
        )
        self._history = np.full(data.sparse_width, _FIRST_HISTORY, np.float32)
        # Drawing numbers would take as long as the rest of a step, so masks are cut from these.
        self._hidden_mask = self._mask(
            self._regularisation.hidden_dropout, _MASK_SIZE + BATCH * hidden
        )
        self._term_mask = self._mask(_TERM_DROPOUT, 2 * _MASK_SIZE * bool(data.sparse_width))

    def _mask(self, dropped: float, size: int) -> NDArray[np.float32]:
        is_kept = self._random.random(size, np.float32) >= dropped
        return is_kept.astype(np.float32) / np.float32(1 - dropped)

    def _cut(self, mask: NDArray[np.float32], size: int) -> NDArray[np.float32]:
        return mask[self._random.integers(_MASK_SIZE) :][:size]

    def slopes(
        self, batch: NDArray[np.int64]
    ) -> tuple[list[NDArray[np.float32]], NDArray[np.float32], NDArray[np.float32]]:
        """The gradient by each dense weight and by each point, and the terms' dropout mask."""
        data, outputs = self.data, self.shape.outputs
        first, bias, second, log_gates = (state[_VALUE] for state in self._states)
        gates = np.exp(log_gates)[self._gate_of, None]
        inputs = data.dense.take(batch, axis=0)
        if self._columns > 1 and (dropped := self._regularisation.column_dropout):
            draws = self._random.random((len(batch), self._columns), np.float32)
            inputs *= (draws >= dropped).take(data.owners, axis=1)
        units = inputs @ (first * gates)
        hidden = np.maximum(units[:, outputs:] + bias, 0)
        dropout = self._cut(self._hidden_mask, hidden.size).reshape(hidden.shape)
        hidden *= dropout
        points = units[:, :outputs] + hidden @ second
        kept = self._cut(self._term_mask, _MASK_SIZE)
        if data.sparse_width:
            _add_terms(data.sparse, batch, kept, self._terms.ravel(), points.ravel())

        queries = min(_QUERIES, len(batch))
        by_points = pairs.gradient(
            points, data.targets[batch], data.units[batch], queries, data.is_quantity
        )
        by_hidden = (by_points @ second.T) * dropout * (hidden > 0)
        by_first = (inputs.T @ np.hstack([by_points, by_hidden])) * gates
        by_gates = np.bincount(
            self._gate_of, np.einsum("ij,ij->i", by_first, first), len(log_gates)
        )
        return (
            [by_first, by_hidden.sum(axis=0), hidden.T @ by_points, by_gates.astype(np.float32)],
            by_points,
            kept,
        )

    def step(self, pace: float = 1.0) -> None:
        batch = self._random.choice(self.rows, min(BATCH, len(self.rows)), replace=False)
        dense, by_points, kept = self.slopes(batch)
        self.steps += 1
        unbiased = pace * np.sqrt(1 - _MEMORY**self.steps) / (1 - _MOMENTUM**self.steps)
        averaging = min(_AVERAGING, self.steps / (self.steps + 4))
        decay = self._regularisation.decay * min(1, _DECAY_ROWS / len(self.rows))
        rates, decays = (_RATE, _RATE, _RATE, _GATE_RATE), (decay, 0, decay, 0)
        for slopes, state, rate, decay in zip(dense, self._states, rates, decays, strict=True):
            _adam(
                slopes.ravel(), rate * unbiased, 1 - pace * rate * decay, averaging, state.ravel()
            )
        if self.data.sparse_width:
            sizes = np.square(by_points).mean(axis=1)
            _move_terms(
                self.data.sparse,
                batch,
                kept,
                by_points.ravel(),
                sizes,
                _SPARSE_RATE,
                self._history,
                self._terms.ravel(),
            )

    def weights(self) -> Weights:
        """The running average of the map, for centred inputs."""
        first, bias, second, log_gates = (state[_AVERAGE] for state in self._states)
        bias = np.concatenate([np.zeros(self.shape.outputs, np.float32), bias])
        return Weights(
            first * np.exp(log_gates)[self._gate_of, None], bias, second.copy(), self._terms.copy()
        )

    def points(self, weights: Weights, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        units, outputs = self.data.dense[rows] @ weights.first + weights.bias, self.shape.outputs
        points = units[:, :outputs] + np.maximum(units[:, outputs:], 0) @ weights.second
        if self.data.sparse_width:
            _add_terms(
                self.data.sparse,
                rows,
                np.ones(1, np.float32),
                weights.sparse.ravel(),
                points.ravel(),
            )
        return points
