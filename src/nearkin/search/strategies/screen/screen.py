"""A built screen: a tile, a coder and a row order, and the rows as codes."""

import numpy as np

from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.kernels.collector import Job
from nearkin.search.kernels.matrix import frozen, round_up
from nearkin.search.kernels.shortlist import shortlists
from nearkin.search.strategies import costs
from nearkin.search.strategies.request import RangeSearch, SearchRequest
from nearkin.search.strategies.screen import choice, codes, tiles
from nearkin.search.strategies.screen.coders import Coder
from nearkin.search.strategies.screen.regions import RowOrder
from nearkin.search.strategies.screen.sweep import MOST_GROUPS, Comparison, sweep
from nearkin.search.strategies.screen.tiles import PANEL, RUN, Tile

_ENCODE_VALUES = 1 << 19
_PANEL_BYTES = _BLOCK_BYTES = 1 << 18  # a panel and a block of queries share the second-level cache
_STRETCH_BYTES = 1 << 18  # few queries wait on memory, which is read fastest in long stretches
_MOST_BLOCK, _SHORTLIST_PLACES = 512, 1 << 16
FEW_QUERIES = 2  # up to here, a tile for one query beats a full one that is partly idle


def tile_work(tile: Tile, code_bytes: int, pairs: float, batch: int) -> costs.Work:
    """What comparing some pairs takes, when queries come `batch` at a time."""
    idle = 2 if batch <= FEW_QUERIES else round_up(batch, tile.queries) / batch
    name = f"{tile.kind.value} {tile.name}"
    return {f"{name}: pair": pairs * idle, f"{name}: byte": pairs * idle * code_bytes}


class Screen:
    def __init__(self, data: Rows, coder: Coder, order: RowOrder, threads: int) -> None:
        self._coder, self._order, self._members = coder, order, frozen(order.members)
        self._tile = tile = choice.chosen(coder.kind, coder.value)
        self._rows = codes.allocate(len(self._members), coder.code_bytes)
        self._row_bytes = data.nbytes // data.shape[0]

        def encode(chunk: slice) -> None:
            coder.encode_rows(data, self._members[chunk], tile, self._rows, chunk.start)

        size = round_up(_ENCODE_VALUES // max(data.shape[1], 32) + 1, RUN)
        pool.run(encode, pool.slices(len(self._members), size), threads)

    def search(self, request: SearchRequest) -> None:
        for part in self._order.parts(request):
            self._search(part)

    def _tile_for(self, count: int) -> Tile:
        if count <= FEW_QUERIES:
            narrow = self._tile.for_one_query()
            if choice.works(narrow, self._coder.value):
                return narrow
        return self._tile

    def _search(self, request: SearchRequest) -> None:
        coder, count, k = self._coder, request.queries.shape[0], request.k
        tile, has_regions = self._tile_for(count), self._order.boxes.size > 0
        fitting = _PANEL_BYTES // coder.code_bytes // RUN * RUN
        panel = PANEL if has_regions else min(max(fitting, RUN), PANEL)
        panels = _STRETCH_BYTES // (panel * (coder.code_bytes + 16) * -(-count // tile.queries))

        def prepare(queries: Rows) -> RangeSearch:
            comparison = Comparison(
                self._rows,
                self._members,
                coder.encode_queries(queries, tile),
                self._order.regions(queries),
                tiles.compiled(tile, coder.value).address,
                tile.words_in(coder.code_bytes),
                panel,
                panel * max(panels, 1),
                int(coder.at_right_angles),
                np.float32(4 * coder.has_remainders),
            )

            def run(job: Job, start: int, stop: int) -> None:
                slots, spare = queries.shape[0], min(self._row_bytes // 16, 512)
                lists = shortlists(slots, k, coder.units, burst=PANEL, spare=spare)
                sweep(job, comparison, lists, start, stop)

            return run

        size = min(_BLOCK_BYTES // coder.code_bytes, _SHORTLIST_PLACES // k, _MOST_BLOCK)
        work = tile_work(self._tile, coder.code_bytes, len(self._members), count)
        request.spread(
            prepare,
            len(self._members),
            seconds=costs.seconds(work | {"memory: byte": self._rows.nbytes / count}) + k * 1e-7,
            block_size=min(max(size // tile.queries, 1), MOST_GROUPS) * tile.queries,
            step=PANEL if has_regions else RUN,
            group=tile.queries,
        )
