"""A screen whose rows are sorted by length, a chunk at a time, so that whole runs can be bounded.

That serves many queries under no rules. Any other search goes through it as through any screen.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows
from nearkin.search.kernels.collector import Job, is_restricted
from nearkin.search.kernels.matrix import aligned, round_up
from nearkin.search.kernels.simd import LANES
from nearkin.search.strategies.coordinates import Coordinates
from nearkin.search.strategies.request import Members, RangeSearch, SearchRequest
from nearkin.search.strategies.screen import codes, run_bounds
from nearkin.search.strategies.screen.coders import ScaledCoder
from nearkin.search.strategies.screen.codes import Codes
from nearkin.search.strategies.screen.regions import RowOrder
from nearkin.search.strategies.screen.run_bounds import GROUP
from nearkin.search.strategies.screen.run_sweep import LARGEST_K, RunScreening, sweep_runs
from nearkin.search.strategies.screen.screen import Screen
from nearkin.search.strategies.screen.tiles import RUN, TERMS, Tile

NAME = "sorted"

_FEWEST_QUERIES = 3 * GROUP // 4
_FEWEST_RUNS = 4  # for each neighbour, or most runs would be compared as well as bounded
_STRETCH_BYTES = 1 << 21  # of rows, which stay in cache; from 1 to 8 MiB all do about as well


def suits(k: float, rows: int, batch: int) -> bool:
    return batch >= _FEWEST_QUERIES and k <= min(LARGEST_K, rows / RUN / _FEWEST_RUNS)


def stretches(rows: int, code_bytes: int) -> int:
    return -(-rows * max(code_bytes, LANES) // _STRETCH_BYTES)


def _order_of(squares: NDArray[np.float32]) -> NDArray[np.int32]:
    """Nearly their ascending order, from keys that end in it, as `argsort` is far slower."""
    numbers = (1 << len(squares).bit_length()) - 1
    keys = squares.view(np.int32) & ~numbers | np.arange(len(squares), dtype=np.int32)
    keys.sort()
    return keys & numbers


class _SortingCoder(ScaledCoder):
    """Rows in runs of nearly equal length, which share a scale."""

    def __init__(self, space: Coordinates) -> None:
        super().__init__(space)
        self.at_right_angles = False

    def encode_rows(self, data: Rows, members: Members, tile: Tile, target: Codes) -> None:
        """Puts `members` in that order."""
        placing, room = self._space.placing(data, members), codes.workspace(self.code_bytes)
        sizes = np.zeros((2, round_up(len(members), RUN)), np.float32)
        codes.measure_points(placing, tile.codes, sizes, room)
        squares, scales = sizes[:, : len(members)]
        order = _order_of(squares).astype(np.intp)
        members[:], scales[:] = members.take(order), scales.take(order)
        codes.encode_scaled(placing, tile.codes, self._space.absolute_error, sizes[1], target, room)


class SortedScreen(Screen):
    def __init__(self, data: Rows, space: Coordinates, members: Members, threads: int) -> None:
        super().__init__(data, _SortingCoder(space), RowOrder(members.copy()), threads)
        self._run_terms = np.empty((len(self._rows.terms) * LANES // RUN, TERMS), np.float32)
        run_bounds.summarise(self._rows.terms, self._run_terms)

    def _bounds_runs(self, request: SearchRequest) -> bool:
        k = request.k
        if is_restricted(request.rules) or k > LARGEST_K:
            return False
        return request.strategy == NAME or suits(k, len(self._members), request.queries.shape[0])

    def gains_from_a_radius(self, request: SearchRequest) -> bool:
        return not self._bounds_runs(request)

    def search(self, request: SearchRequest) -> None:
        if not self._bounds_runs(request):
            super().search(request)
            return
        count, k = request.queries.shape[0], request.k
        prepare = functools.partial(self._prepare_runs, k=k)
        request.spread(prepare, self._span(count, k), self._block_size(k, GROUP), GROUP)

    def _prepare_runs(self, queries: Rows, k: int) -> RangeSearch:
        tile, code_bytes, count = self._tile, self._coder.code_bytes, queries.shape[0]
        blocks, starts = codes.allocate(count, code_bytes), np.zeros(count + GROUP, np.int32)
        numbers = np.arange(count, dtype=np.int32)
        self._coder.encoding(queries, numbers, tile.codes._replace(offset=0), blocks)()
        codes.find_starts(blocks, tile.codes.offset, tile.span > 0, starts[:count])
        screening = RunScreening(
            self._rows,
            self._run_terms,
            self._members,
            blocks,
            starts,
            tile.words_in(code_bytes),
            run_bounds.bounding(tile).address,
            run_bounds.comparing(tile).address,
        )
        runs = -(-len(self._run_terms) // stretches(len(self._members), code_bytes))

        def search(job: Job, start: int, stop: int) -> None:
            room = aligned((runs, GROUP), np.float32)
            sweep_runs(job, screening, self._shortlists(count, k, RUN), room, start, stop)

        return search
