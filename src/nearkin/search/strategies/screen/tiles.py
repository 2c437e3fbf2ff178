"""A `Tile` is all that the screen knows about a CPU: a shape, a packing, a code range, a product.

It compares a few queries with a panel of rows, keeping the sums for `queries` x `blocks` x 16 pairs
in registers. Supporting a new CPU takes one more entry in `TILES`.
"""

import enum
import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.kernels import simd
from nearkin.search.kernels.simd import LANES

PANEL = 512  # the most rows that one call compares
RUN = 32  # rows that can be skipped together; no tile has more
MOST_QUERIES = 8
TERMS = 4
SQUARE, SCALE, RADIUS, LENGTH = range(TERMS)


class Kind(enum.Enum):
    """What a tile sums."""

    DOT = "dot"  # products of codes
    LEVELS = "levels"  # differences of levels
    BITS = "bits"  # bits in common


class CodeRange(NamedTuple):
    """The signed codes that a product multiplies without overflow."""

    largest: int
    offset: int  # added to a row's codes, where the instruction takes one side unsigned
    largest_norm: float  # of the codes that share a 16-bit sum; infinite if sums have 32 bits


# A sum of 65,536 products is at most 127^2 * 2^16 < 2^30. The offset adds 128 times the sum of the
# query's codes, which the accumulator starts by subtracting; on the way it can only wrap.
EIGHT_BITS = CodeRange(127, 128, math.inf)
SIGNED_EIGHT_BITS = CodeRange(127, 0, math.inf)
# A pair of products is at most 2 * 127 * 63, so it never saturates. A 16-bit sum takes 64 of a
# span's 128 columns, and may wrap while its final value fits: with both norms within 181, that is
# within 32,761 by Cauchy-Schwarz. Rounding adds up to 0.5 to each of the 64 codes.
SEVEN_BITS = CodeRange(63, 64, 180.9 - 0.5 * math.sqrt(64))
PAIRED_SPAN = 32  # words
_UNSCALED = CodeRange(0, 0, math.inf)
_BYTE_COUNTER_SPAN = 31  # words, each adding up to 8 to a byte


class Tile(NamedTuple):
    name: str
    kind: Kind
    needs: frozenset[str]  # CPU features
    queries: int
    blocks: int  # of 16 rows
    product: simd.Product
    portable: simd.Product  # the same sums, on any CPU
    codes: CodeRange = _UNSCALED
    span: int = 0  # words summed before the sums must be widened, or 0 for any number

    @property
    def word(self) -> Any:
        """The type of what one step takes from each point."""
        return np.int64 if self.kind is Kind.LEVELS else np.int32

    @property
    def label(self) -> str:
        """A name for the code that it compiles to."""
        return f"{self.name}_{bool(self.needs)}_{self.kind.value}_{self.queries}x{self.blocks}"

    def words_in(self, code_bytes: int) -> int:
        return -(-code_bytes // np.dtype(self.word).itemsize)

    def for_one_query(self) -> "Tile":
        return self._replace(queries=1, blocks=RUN // LANES)

    def lowered_portably(self) -> "Tile":
        return self._replace(needs=frozenset(), product=self.portable)


_ANY, _AVX2, _ARM = frozenset[str](), frozenset({"avx2"}), frozenset({"dotprod"})
_AVX512 = _AVX2 | {"avx512bw"}
_FOUR, _SIGNED_FOUR = (simd.portable_four_products(signed_rows=each) for each in (False, True))
_TWO, _GAPS = simd.portable_two_products(), simd.portable_differences()
_WORD_COUNTS, _BYTE_COUNTS = simd.shared_bits(32), simd.shared_bits(8)

# fmt: off
TILES = (  # the best of each kind first. A shape leaves a few registers for rows and a query
    Tile("avx512vnni", Kind.DOT, _AVX512 | {"avx512vnni"}, 8, 2, simd.vpdpbusd(512), _FOUR,
         EIGHT_BITS),
    Tile("avx512", Kind.DOT, _AVX512, 8, 2, simd.vpmaddubsw(512), _TWO, SEVEN_BITS, PAIRED_SPAN),
    Tile("vnni", Kind.DOT, _AVX2 | {"avxvnni"}, 6, 1, simd.vpdpbusd(256), _FOUR, EIGHT_BITS),
    Tile("avx2", Kind.DOT, _AVX2, 4, 1, simd.vpmaddubsw(256), _TWO, SEVEN_BITS, PAIRED_SPAN),
    Tile("sdot", Kind.DOT, _ARM, 5, 1, simd.sdot(), _SIGNED_FOUR, SIGNED_EIGHT_BITS),
    Tile("portable", Kind.DOT, _ANY, 4, 1, _TWO, _TWO, SEVEN_BITS, PAIRED_SPAN),
    Tile("avx512", Kind.LEVELS, _AVX512, 8, 1, simd.psadbw(512), _GAPS),
    Tile("avx2", Kind.LEVELS, _AVX2, 2, 1, simd.psadbw(256), _GAPS),
    Tile("portable", Kind.LEVELS, _ANY, 2, 1, _GAPS, _GAPS),
    Tile("avx512vnni", Kind.BITS, _AVX512 | {"avx512vpopcntdq"}, 8, 2, _WORD_COUNTS, _WORD_COUNTS),
    Tile("portable", Kind.BITS, _ANY, 4, 1, _BYTE_COUNTS, _BYTE_COUNTS, span=_BYTE_COUNTER_SPAN),
)
# fmt: on
