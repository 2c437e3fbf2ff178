"""A coder turns one metric's rows and queries into codes, and says how to read a tile's sums."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.search.inputs import Rows
from nearkin.search.kernels import packed
from nearkin.search.kernels.matrix import round_up
from nearkin.search.kernels.shortlist import Units
from nearkin.search.kernels.simd import LANES
from nearkin.search.metrics import Space
from nearkin.search.strategies import coordinates
from nearkin.search.strategies.coordinates import ROUND_UP, TRUSTED, Coordinates
from nearkin.search.strategies.request import Members
from nearkin.search.strategies.screen import codes, tiles
from nearkin.search.strategies.screen.codes import Codes, QueryCodes
from nearkin.search.strategies.screen.projection import REMAINDER_COLUMNS, Projection
from nearkin.search.strategies.screen.tiles import CodeRange, Kind, Tile

_RIGHT_ANGLES_WIDTH = 120  # from here measuring a row costs more than the sweep's second bound


class Coder:
    kind: Kind
    value: Callable[..., Any]  # one of the `from_` functions of `tiles.py`
    code_bytes: int
    units: Units
    query_scale = -2.0
    at_right_angles = False  # whether each point's error is, and that is worth using
    has_remainders = False  # whether LENGTH is that of what a projection leaves out

    def _encode(
        self, data: Rows, members: Members, code_range: CodeRange, target: Codes, first_block: int
    ) -> None:
        raise NotImplementedError

    def encode_rows(
        self, data: Rows, members: Members, tile: Tile, target: Codes, first: int
    ) -> None:
        """Fill `target` from position `first`, a multiple of 16."""
        self._encode(data, members, tile.codes, target, first // LANES)

    def encode_queries(self, queries: Rows, tile: Tile) -> QueryCodes:
        count = queries.shape[0]
        signed, target = tile.codes._replace(offset=0), codes.allocate(count, self.code_bytes)
        self._encode(queries, np.arange(count, dtype=np.int32), signed, target, 0)
        return codes.for_tile(target, count, tile, self.query_scale)


class ScaledCoder(Coder):
    """Euclidean and cosine."""

    kind = Kind.DOT

    def __init__(self, space: Coordinates) -> None:
        self._space = space
        self.value, self.code_bytes, self.units = tiles.from_product, space.width, space.units
        self.at_right_angles = space.width >= _RIGHT_ANGLES_WIDTH

    def _encode(
        self, data: Rows, members: Members, code_range: CodeRange, target: Codes, first_block: int
    ) -> None:
        placing, error = self._space.placing(data, members), self._space.absolute_error
        codes.encode_scaled(
            placing, code_range, error, target, first_block, codes.workspace(target)
        )


class ProjectedCoder(Coder):
    """The same on the leading components, and the length of the rest."""

    kind = Kind.DOT
    has_remainders = True

    def __init__(self, projection: Projection, box_rounding: float) -> None:
        self._projection, self._box_rounding = projection, box_rounding
        self.value, self.units = tiles.from_product, projection.space.units
        self.code_bytes = projection.components + REMAINDER_COLUMNS
        self._reduced = ScaledCoder(coordinates.unmoved(round_up(self.code_bytes, 8)))

    def _encode(
        self, data: Rows, members: Members, code_range: CodeRange, target: Codes, first_block: int
    ) -> None:
        reduced, radii, remainders = self._projection.reduce(data, members, self._box_rounding)
        numbers = np.arange(len(members), dtype=np.int32)
        self._reduced._encode(reduced, numbers, code_range, target, first_block)
        terms = target.terms[first_block : first_block + len(radii) // LANES]
        terms[:, tiles.RADIUS] += radii.reshape(-1, LANES)
        terms[:, tiles.LENGTH] = remainders.reshape(-1, LANES)


class LevelCoder(Coder):
    """Manhattan."""

    kind = Kind.LEVELS

    def __init__(self, space: Coordinates) -> None:
        self._space = space
        self.value, self.code_bytes, self.units = tiles.from_distance, space.width, space.units

    def _encode(
        self, data: Rows, members: Members, code_range: CodeRange, target: Codes, first_block: int
    ) -> None:
        placing, error = self._space.placing(data, members), self._space.absolute_error
        codes.encode_levels(placing, error, target, first_block, codes.workspace(target))


class BitCoder(Coder):
    """Hamming, whose count of differing cells is a squared distance, and jaccard."""

    kind = Kind.BITS

    def __init__(self, width: int, space: Space) -> None:
        self.code_bytes, self._as_sets = -(-width // 8), space is Space.SETS
        if self._as_sets:
            self.value, self.query_scale = tiles.from_overlap, 1.0
            self.units = Units(ROUND_UP, 0, TRUSTED)
        else:
            self.value = tiles.from_product
            self.units = Units(math.sqrt(width / 2) * ROUND_UP, 1, TRUSTED)

    def _encode(
        self, data: Rows, members: Members, code_range: CodeRange, target: Codes, first_block: int
    ) -> None:
        if isinstance(data, packed.Bits):
            planes = data.words.take(members, axis=0)[:, None]
        else:
            planes = packed.planes(data[members])
        codes.encode_bits(planes, self._as_sets, target, first_block)
