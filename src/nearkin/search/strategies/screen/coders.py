"""A coder turns one metric's rows and queries into codes, and says how to read a tile's sums."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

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
from nearkin.search.strategies.screen import codes, comparing, tiles
from nearkin.search.strategies.screen.codes import Codes, QueryCodes
from nearkin.search.strategies.screen.comparing import Finish
from nearkin.search.strategies.screen.projection import REMAINDER_COLUMNS, Projection
from nearkin.search.strategies.screen.tiles import CodeRange, Kind, Tile

Encoding: TypeAlias = Callable[[], object]  # codes some rows as they are when it is called

_RIGHT_ANGLES_WIDTH = 120  # from here measuring a row costs more than a second pair of bounds
_OWN_SCALES = np.empty(0, np.float32)


class Coder:
    kind: Kind
    finish: Finish
    code_bytes: int
    units: Units
    query_scale = -2.0
    at_right_angles = False  # whether each point's error is, and that is worth using
    has_remainders = False  # whether LENGTH is that of what a projection leaves out

    def encoding(self, data: Rows, members: Members, coded: CodeRange, target: Codes) -> Encoding:
        raise NotImplementedError

    def encode_rows(self, data: Rows, members: Members, tile: Tile, target: Codes) -> None:
        self.encoding(data, members, tile.codes, target)()

    def query_encoding(self, queries: Rows, tile: Tile) -> tuple[QueryCodes, Encoding]:
        """Room for the queries' codes, and what fills it."""
        count = queries.shape[0]
        blocks = codes.allocate(count, self.code_bytes)
        signed = tile.codes._replace(offset=0)
        encode = self.encoding(queries, np.arange(count, dtype=np.int32), signed, blocks)
        groups, regroup = codes.regrouping(blocks, count, tile, self.query_scale)
        return groups, lambda: (encode(), regroup())


class ScaledCoder(Coder):
    """Euclidean and cosine."""

    kind = Kind.DOT

    def __init__(self, space: Coordinates) -> None:
        self._space = space
        self.finish, self.code_bytes, self.units = comparing.products, space.width, space.units
        self.at_right_angles = space.width >= _RIGHT_ANGLES_WIDTH

    def encoding(self, data: Rows, members: Members, coded: CodeRange, target: Codes) -> Encoding:
        placing, error = self._space.placing(data, members), self._space.absolute_error
        room = codes.workspace(self.code_bytes)
        return partial(codes.encode_scaled, placing, coded, error, _OWN_SCALES, target, room)


class ProjectedCoder(Coder):
    """The same on the leading components, and the length of the rest."""

    kind = Kind.DOT
    has_remainders = True

    def __init__(self, projection: Projection, box_rounding: float) -> None:
        self._projection, self._box_rounding = projection, box_rounding
        self.finish, self.units = comparing.products, projection.space.units
        self.code_bytes = projection.components + REMAINDER_COLUMNS
        self._reduced = ScaledCoder(coordinates.unmoved(round_up(self.code_bytes, 8)))

    def encoding(self, data: Rows, members: Members, coded: CodeRange, target: Codes) -> Encoding:
        def encode() -> None:
            reduced, radii, remainders = self._projection.reduce(data, members, self._box_rounding)
            self._reduced.encoding(
                reduced, np.arange(len(members), dtype=np.int32), coded, target
            )()
            terms = target.terms[: len(radii) // LANES]
            terms[:, tiles.RADIUS] += radii.reshape(-1, LANES)
            terms[:, tiles.LENGTH] = remainders.reshape(-1, LANES)

        return encode


class LevelCoder(Coder):
    """Manhattan."""

    kind = Kind.LEVELS
    query_scale = 1.0

    def __init__(self, space: Coordinates) -> None:
        self._space = space
        self.finish, self.code_bytes, self.units = comparing.squared, space.width, space.units

    def encoding(self, data: Rows, members: Members, coded: CodeRange, target: Codes) -> Encoding:
        placing, error = self._space.placing(data, members), self._space.absolute_error
        room = codes.workspace(self.code_bytes)
        return partial(codes.encode_levels, placing, error, target, room)


class BitCoder(Coder):
    """Hamming, whose count of differing cells is a squared distance, and jaccard."""

    kind = Kind.BITS

    def __init__(self, width: int, space: Space) -> None:
        self.code_bytes, self._as_sets = -(-width // 8), space is Space.SETS
        if self._as_sets:
            self.finish, self.query_scale = comparing.squared_jaccard, 1.0
            self.units = Units(ROUND_UP, 0, TRUSTED)
        else:
            self.finish = comparing.products
            self.units = Units(math.sqrt(width / 2) * ROUND_UP, 1, TRUSTED)

    def encoding(self, data: Rows, members: Members, coded: CodeRange, target: Codes) -> Encoding:
        def encode() -> None:
            if isinstance(data, packed.Bits):
                planes = data.words.take(members, axis=0)[:, None]
            else:
                planes = packed.planes(data[members])
            codes.encode_bits(planes, self._as_sets, target)

        return encode
