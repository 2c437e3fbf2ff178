"""The learned transform: several maps side by side, applied in one fixed order of operations.

A map gives Z = F A + relu(F B + b) C + S E for dense inputs F and sparse inputs S. A BLAS product's
last bits change with the CPU and the batch, which would part equal rows and change answers. So the
sums here are taken term by term, with no fused operations.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.columns.measures import Cells, Layout
from nearkin.predict.checks import checked_cells, require, vector
from nearkin.predict.learned.encoding import Encoding, Sparse
from nearkin.search.kernels import pool
from nearkin.search.kernels.jit import inline, kernel, short_loops
from nearkin.search.kernels.matrix import frozen
from nearkin.search.kernels.memory import Pointer, at
from nearkin.search.kernels.vectors import load, store

LANES = 16  # every width is a multiple of this
PROBES = 2 * LANES
_BLOCK_ROWS = 1024
_DONORS = 16


class Weights(NamedTuple):
    """Each has a first axis for the maps."""

    first: NDArray[np.float32]  # (dense inputs, outputs + hidden units): A and B
    bias: NDArray[np.float32]
    second: NDArray[np.float32]  # (hidden units, outputs): C
    sparse: NDArray[np.float32]  # (sparse inputs, outputs): E


@inline
def add_multiple(target: Pointer, factor: Any, source: Pointer, width: int) -> None:
    for lane in range(0, width, LANES):
        store(target, lane, load(target, lane, LANES) + load(source, lane, LANES) * factor)


@kernel
def _project(
    dense: NDArray[np.float32],
    sparse: Sparse,
    weights: Weights,
    maps: int,
    outputs: int,
    units: NDArray[np.float32],
    points: NDArray[np.float32],
) -> None:
    short_loops()
    rows, width = sparse.starts.size - 1, units.size
    inputs, terms = weights.first.size // (maps * width), weights.sparse.size // (maps * outputs)
    for number in range(maps):  # one map's weights stay in cache
        for row in range(rows):
            for unit in range(width):
                units[unit] = weights.bias[number * width + unit]
            for column in range(inputs):
                value = dense[row * inputs + column]
                if value != 0:
                    add_multiple(
                        at(units, 0),
                        value,
                        at(weights.first, (number * inputs + column) * width),
                        width,
                    )
            for entry in range(sparse.starts[row], sparse.starts[row + 1]):
                source = at(weights.sparse, (number * terms + sparse.columns[entry]) * outputs)
                add_multiple(at(units, 0), sparse.values[entry], source, outputs)
            for hidden in range(width - outputs):
                value = units[outputs + hidden]
                if value > 0:
                    source = at(weights.second, (number * (width - outputs) + hidden) * outputs)
                    add_multiple(at(units, 0), value, source, outputs)
            for unit in range(outputs):
                points[(row * maps + number) * outputs + unit] = units[unit]


class Mapper:
    def __init__(self, weights: Weights) -> None:
        self._maps, hidden, self._outputs = weights.second.shape
        self._width, self._flat = hidden + self._outputs, Weights._make(map(frozen, weights))

    @classmethod
    def linear(cls, matrix: NDArray[np.float32]) -> Self:
        """The map that only multiplies the dense inputs by a matrix."""
        nothing = np.empty((1, 0, matrix.shape[1]), np.float32)
        return cls(Weights(matrix[None], np.zeros(matrix.shape[1], np.float32), nothing, nothing))

    def __call__(self, dense: NDArray[np.float32], sparse: Sparse) -> NDArray[np.float32]:
        points = np.empty((len(dense), self._maps * self._outputs), np.float32)
        sparse = Sparse(frozen(sparse.starts), frozen(sparse.columns), frozen(sparse.values))
        units = np.empty(self._width, np.float32)
        _project(
            frozen(dense), sparse, self._flat, self._maps, self._outputs, units, points.ravel()
        )
        return points


class Usual(NamedTuple):
    """The limits of ordinary rows."""

    lowest: NDArray[np.float32]  # of each coordinate, with a margin
    highest: NDArray[np.float32]
    probes: NDArray[np.float32]  # directions in which lists hardly vary, scaled to a limit of 1
    unknown_text: NDArray[np.float32]  # the largest ordinary share in each text column


@dataclass(frozen=True)
class Learned:
    encoding: Encoding
    weights: Weights
    usual: Usual
    typical: Cells  # a few training rows
    importance: NDArray[np.float64]  # each column's share of what moves rows apart
    n_jobs: int | None = None

    @property
    def map_count(self) -> int:
        return len(self.weights.bias)

    @property
    def width(self) -> int:
        return self.map_count * self.weights.second.shape[2]

    @cached_property
    def _mapper(self) -> Mapper:
        return Mapper(self.weights)

    def apply(self, cells: Cells) -> NDArray[np.float32]:
        def points_of(cells: Cells) -> NDArray[np.float32]:
            return self._mapper(self.encoding.dense(cells), self.encoding.sparse(cells))

        if cells.row_count <= _BLOCK_ROWS:
            return points_of(cells)
        points = np.empty((cells.row_count, self.width), np.float32)

        def fill(block: slice) -> None:
            points[block] = points_of(cells.take(block))

        pool.run(fill, pool.slices(len(points), _BLOCK_ROWS), pool.thread_count(self.n_jobs))
        return points

    def alone(self, number: int) -> Self:
        """One of the maps."""
        return replace(
            self, weights=Weights._make(each[number : number + 1] for each in self.weights)
        )

    def is_strange(self, cells: Cells) -> NDArray[np.bool_]:
        """Which rows are odd in a way that their distance would not show."""
        scaled, usual = self.encoding.scaled(cells), self.usual
        strange: Any = ((scaled < usual.lowest) | (scaled > usual.highest)).any(axis=1)
        if usual.probes.size:
            probed = Mapper.linear(usual.probes)(np.nan_to_num(scaled), Sparse.empty(len(scaled)))
            strange |= np.square(probed).sum(axis=1) > 1
        if cells.terms:
            strange |= (cells.unknown_text() > usual.unknown_text).any(axis=1)
        return strange

    def movement(self, cells: Cells, donors: Cells) -> NDArray[np.float64]:
        """For each column, how far rows move in all when it takes the donors' values, squared."""
        layout, points = self.encoding.layout, self.apply(cells)
        moved = (
            self.apply(layout.swapped(cells, donors, column))
            for column in range(layout.column_count)
        )
        return np.array([np.square(each - points).sum(dtype=np.float64) for each in moved])

    def attribute(self, cells: Cells, others: Any, metric: str) -> NDArray[np.float64]:
        """Each column's part in placing one row where it is."""
        donors = self.typical.take(slice(_DONORS))
        return self.movement(cells.take(np.zeros(donors.row_count, int)), donors)

    def overall(self, index: Any) -> NDArray[np.float64]:
        return self.importance

    def state(self) -> dict[str, Any]:
        return {
            "encoding": self.encoding.state(),
            "weights": self.weights._asdict(),
            "usual": self.usual._asdict(),
            "typical": list(self.typical.take(slice(_DONORS)).blocks),
            "importance": self.importance,
        }

    @classmethod
    def from_state(cls, layout: Layout, state: Any) -> Self:
        encoding = Encoding.from_state(layout, state["encoding"])
        weights, usual = Weights(**state["weights"]), Usual(**state["usual"])
        maps, hidden, outputs = weights.second.shape
        require(maps and outputs and not (outputs % LANES or hidden % LANES), "maps")
        shapes = (
            (len(encoding.owners), outputs + hidden),
            (outputs + hidden,),
            (hidden, outputs),
            (encoding.sparse_width, outputs),
        )
        for each, shape in zip(weights, shapes, strict=True):
            vector(each, np.float32, (maps, *shape), "maps")
        count = len(encoding.centres)
        limits = (
            (count,),
            (count,),
            (count, PROBES * bool(usual.probes.size)),
            layout.term_counts.shape,
        )
        for each, limit in zip(usual, limits, strict=True):
            vector(each, np.float32, limit, "usual values")

        typical = checked_cells(state["typical"], layout, "typical rows")
        importance = vector(state["importance"], np.float64, layout.column_count, "importances")
        return cls(encoding, weights, usual, typical, importance)
