"""A built screen: a tile, a coder and a row order, and the rows as codes."""

from collections.abc import Callable

import numpy as np

from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.kernels.collector import Job
from nearkin.search.kernels.matrix import frozen, round_up
from nearkin.search.kernels.shortlist import Shortlists, shortlists
from nearkin.search.strategies import costs
from nearkin.search.strategies.request import RangeSearch, SearchRequest, Span
from nearkin.search.strategies.screen import choice, codes, comparing
from nearkin.search.strategies.screen.coders import Coder, Encoding
from nearkin.search.strategies.screen.hits import Screening
from nearkin.search.strategies.screen.regions import RowOrder
from nearkin.search.strategies.screen.sweep import MOST_GROUPS, sweep
from nearkin.search.strategies.screen.tiles import PANEL, RUN, Tile
from nearkin.search.strategies.strategy import Structure

_FEWEST_ENCODED, _MOST_ENCODED = 1 << 18, 1 << 19  # values in one task
_PANEL_BYTES = 1 << 18  # of rows, which stay in the second-level cache while the queries pass
_BLOCK_BYTES = 1 << 20  # of queries; less is slower at 1,536 columns, where rows come from memory
_STRETCH_BYTES = 1 << 18  # few queries wait on memory, which is read fastest in long stretches
_MOST_BLOCK, _SHORTLIST_PLACES = 1024, 1 << 16
_BYTES_A_SPARE, _MOST_SPARE = 16, 512  # wide rows cost more to measure, so more of them wait
FEW_QUERIES = 2  # up to here, a tile for one query beats a full one that is partly idle


def tile_work(tile: Tile, code_bytes: int, pairs: float, batch: int) -> costs.Work:
    """What comparing some pairs takes, when queries come `batch` at a time."""
    idle = 2 if batch <= FEW_QUERIES else round_up(batch, tile.queries) / batch
    name = f"{tile.kind.value} {tile.name}"
    return {f"{name}: pair": pairs * idle, f"{name}: byte": pairs * idle * code_bytes}


class Screen(Structure):
    def __init__(self, data: Rows, coder: Coder, order: RowOrder, threads: int) -> None:
        self._coder, self._order, self._members = coder, order, frozen(order.members)
        self._tile = tile = choice.chosen(coder.kind, coder.finish)
        self._rows = codes.allocate(len(self._members), coder.code_bytes)
        self._row_bytes = data.nbytes // data.shape[0]

        def encode(chunk: slice) -> None:
            coder.encode_rows(data, order.members[chunk], tile, self._rows.starting_at(chunk.start))

        width = max(data.shape[1], 32)  # as a narrower row takes about as long
        values = min(max(len(self._members) * width // threads, _FEWEST_ENCODED), _MOST_ENCODED)
        size = round_up(values // width + 1, RUN)
        pool.run(encode, pool.slices(len(self._members), size), threads)
        codes.pad(self._rows, len(self._members))

    def search(self, request: SearchRequest) -> None:
        for part in self._order.parts(request):
            self._search(part)

    def _search(self, request: SearchRequest) -> None:
        count, k = request.queries.shape[0], request.k
        tile = self._tile_for(count)

        def prepare(queries: Rows) -> RangeSearch:
            encode, search = self._prepare(queries, tile, k)
            encode()
            return search

        block_size = self._block_size(k, tile.queries)
        request.spread(prepare, self._span(count, k), block_size, tile.queries)

    def gains_from_a_radius(self, request: SearchRequest) -> bool:
        return True

    def repeatable(self, request: SearchRequest) -> Callable[[], object]:
        job, query = request.job(slice(0, 1))
        encode, search = self._prepare(query, self._tile_for(1), request.k)
        run = request.by_rows(search, job, self._span(1, request.k))
        return lambda: (encode(), run())

    def _tile_for(self, count: int) -> Tile:
        if count <= FEW_QUERIES:
            narrow = self._tile.for_one_query()
            if choice.works(narrow, self._coder.finish):
                return narrow
        return self._tile

    def _span(self, count: int, k: int) -> Span:
        work = tile_work(self._tile, self._coder.code_bytes, len(self._members), count)
        work |= costs.streaming(self._rows.nbytes, count) | {"result: neighbour": k}
        return Span(
            len(self._members), costs.seconds(work), PANEL if self._order.boxes.size else RUN
        )

    def _prepare(self, queries: Rows, tile: Tile, k: int) -> tuple[Encoding, RangeSearch]:
        """What codes a block of queries, and what then searches for them."""
        coder, count = self._coder, queries.shape[0]
        fitting = _PANEL_BYTES // coder.code_bytes // RUN * RUN
        panel = PANEL if self._order.boxes.size else min(max(fitting, RUN), PANEL)
        panels = _STRETCH_BYTES // (panel * (coder.code_bytes + 16) * -(-count // tile.queries))
        query_codes, encode = coder.query_encoding(queries, tile)
        regions, locate = self._order.locating(queries)
        screening = Screening(
            self._rows,
            self._members,
            query_codes,
            regions,
            comparing.compiled(tile, coder.finish).address,
            tile.words_in(coder.code_bytes),
            panel,
            panel * max(panels, 1),
            int(coder.at_right_angles),
            np.float32(4 * coder.has_remainders),
        )
        idle = list[Shortlists]()

        def search(job: Job, start: int, stop: int) -> None:
            try:
                lists = idle.pop()
            except IndexError:  # each thread needs its own
                lists = self._shortlists(count, k, 1)
            sweep(job, screening, lists, start, stop)
            idle.append(lists)

        return lambda: (encode(), locate()), search

    def _shortlists(self, count: int, k: int, burst: int) -> Shortlists:
        spare = min(self._row_bytes // _BYTES_A_SPARE, _MOST_SPARE)
        return shortlists(count, k, self._coder.units, burst=burst, spare=spare)

    def _block_size(self, k: int, group: int) -> int:
        most = _MOST_BLOCK // 2 if self._order.boxes.size else _MOST_BLOCK  # these vary in time
        size = min(_BLOCK_BYTES // self._coder.code_bytes, _SHORTLIST_PLACES // k, most)
        return min(max(size // group, 1), MOST_GROUPS) * group
