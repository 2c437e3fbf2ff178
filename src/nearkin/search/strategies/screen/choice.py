"""Which tile to use: the best that the CPU lists, once it has compiled and given known sums."""

import functools
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels import simd
from nearkin.search.kernels.jit import kernel
from nearkin.search.kernels.memory import at
from nearkin.search.kernels.simd import LANES
from nearkin.search.strategies.screen import codes, comparing, tiles
from nearkin.search.strategies.screen.codes import Codes, QueryCodes
from nearkin.search.strategies.screen.comparing import Finish
from nearkin.search.strategies.screen.hits import compare_panel
from nearkin.search.strategies.screen.tiles import PANEL, RUN, Kind, Tile

_CHECKED_BYTES = 264  # over two spans


def supported() -> list[Tile]:
    return [tile for tile in tiles.TILES if tile.needs <= simd.cpu_features()]


def candidates(kind: Kind) -> list[Tile]:
    """Best first. `NEARKIN_SIMD` names a tile, and leaves out those that need other features."""
    able, wanted = supported(), os.environ.get("NEARKIN_SIMD")
    if wanted:
        named = [tile.needs for tile in able if tile.name == wanted]
        if not named:
            names = ", ".join(dict.fromkeys(tile.name for tile in able))
            raise ValueError(f"NEARKIN_SIMD is {wanted!r}, but this CPU runs only {names}")
        able = [tile for tile in able if any(tile.needs <= needs for needs in named)]
    return [tile for tile in able if tile.kind is kind]


@kernel
def _compare(
    address: int,
    rows: Codes,
    queries: QueryCodes,
    words: int,
    reaches: NDArray[np.float32],
    values: NDArray[np.float32],
    hits: NDArray[np.int64],
) -> None:
    outputs = at(values, 0), at(hits, 0)
    compare_panel(address, words, rows, (0, RUN, 1), queries, 0, at(reaches, 0), outputs)


def _interleaved(points: NDArray[np.int64], tile: Tile) -> Codes:
    """Codes with a scale of 1 and no other terms."""
    result = codes.allocate(RUN, _CHECKED_BYTES)
    words = points.astype(np.uint8).view(tile.word).reshape(RUN // LANES, LANES, -1)
    result.words[:] = words.swapaxes(1, 2).copy().view(np.int32).reshape(result.words.shape)
    result.terms[:] = 0
    result.terms[:, tiles.SCALE] = 1
    return result


def _known_sums(tile: Tile) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Rows that reach the ends of the tile's range, queries like them, and their sums."""
    noise = np.arange(RUN * _CHECKED_BYTES).reshape(RUN, -1) ** 2 % 257 % 256
    noise[0], noise[1] = 255, 0
    if tile.kind is Kind.LEVELS:
        return noise, noise, np.abs(noise[:, None] - noise).sum(axis=2)
    if tile.kind is Kind.BITS:
        return noise, noise, np.bitwise_count(noise[:, None] & noise).sum(axis=2)
    largest = int(min(tile.codes.largest, tile.codes.largest_norm / 8))
    signed = noise * 2 * largest // 255 - largest
    return signed + tile.codes.offset, signed, signed @ signed.T


def gives_known_sums(tile: Tile, finish: Finish) -> bool:
    rows, queries, sums = _known_sums(tile)
    row_codes = _interleaved(rows, tile)
    query_codes, regroup = codes.regrouping(_interleaved(queries, tile), tile.queries, tile, 1.0)
    regroup()
    expected = sums[: tile.queries].astype(float)
    if finish is comparing.squared_jaccard:
        row_codes.terms[:, tiles.LENGTH] = query_codes.terms[:, tiles.LENGTH] = 2048
        expected = 1 - expected / (4096 - expected)
    expected = expected if finish is comparing.products else expected**2

    reaches = np.full(tiles.MOST_QUERIES, np.nan, np.float32)
    values = np.zeros((tiles.MOST_QUERIES, PANEL), np.float32)
    address, words = comparing.compiled(tile, finish).address, tile.words_in(_CHECKED_BYTES)
    _compare(address, row_codes, query_codes, words, reaches, values, np.zeros(64, np.int64))
    return np.allclose(values[: tile.queries, :RUN], expected, rtol=2.0**-21, atol=0)


@functools.cache
def works(tile: Tile, finish: Finish) -> bool:
    try:
        comparing.compiled(tile, finish)
    except Exception:  # Numba and LLVM raise many kinds, and another tile will do
        return False
    return gives_known_sums(tile, finish)


def chosen(kind: Kind, finish: Finish) -> Tile:
    for tile in candidates(kind):
        if works(tile, finish):
            return tile
    raise RuntimeError("compiled code gives wrong sums on this CPU: reinstall Numba")
