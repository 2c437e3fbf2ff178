"""The screen's inner loop: tiles of 4 queries by 16 rows, each ending in one branch.

A tile gives the squared distance D^2 between decoded points, and a row survives if
D <= reach + e_x + e_q. With a projection, the lengths r of what it leaves out are one more
coordinate: D^2 includes (r_x - r_q)^2, which keeps it a lower bound, and the upper bound adds
4 r_x r_q to make that (r_x + r_q)^2.

Without a projection each error is at right angles to its own point, which gives a second lower
bound, D^2 - 2 e_x |q| - 2 e_q |x|. It is the tighter one where rows are farther from each other
than from the centre, as in wide noisy data, and is tried on the tile's survivors.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.search.kernels import shortlist, simd
from nearkin.search.kernels.collector import Job, collect_run
from nearkin.search.kernels.jit import inline, kernel, routine, variant
from nearkin.search.kernels.memory import Pointer, at, reinterpret, share, stack
from nearkin.search.kernels.shortlist import Shortlists
from nearkin.search.kernels.simd import ROWS
from nearkin.search.kernels.vectors import (
    Vector,
    any_negative,
    bits,
    convert,
    load,
    lowest_bit,
    multiply_add,
    splat,
    square_root,
    store,
    total,
    view,
)
from nearkin.search.request import Members
from nearkin.search.screen.codes import QUERIES, RADIUS, REMAINDER, SCALE, SPAN, SQUARE, Codes
from nearkin.search.screen.regions import PANEL, RUN, STRETCH, Regions, run_squares
from nearkin.search.tree.build import FAN

MOST_QUERIES = 256

_MOST_GROUPS = MOST_QUERIES // QUERIES
_PANEL_BYTES = 60_000  # of rows, which stay in cache while the queries pass
_SQUARE_ROUNDING = np.float32(2.0**-16)  # of |x|^2 + |q|^2: the tile's, and the right angles'
_HOPELESS = 4  # once 1 row in this many has been measured, measuring them all is quicker


def _dot_tile(lowering: str) -> Callable[..., Any]:
    dot, widen, _ = simd.operations(lowering)

    @inline
    def square(product: Vector, rows: Pointer, query: Pointer) -> Vector:
        squares = load(rows, SQUARE * ROWS, ROWS) + query[SQUARE * QUERIES]
        squares = multiply_add(
            load(rows, REMAINDER * ROWS, ROWS), query[REMAINDER * QUERIES], squares
        )
        scales = load(rows, SCALE * ROWS, ROWS) * query[SCALE * QUERIES]
        return multiply_add(convert(product, np.float32), scales, squares)

    @inline
    def span(rows: Pointer, queries: Pointer, starts: Pointer, word: int, end: int) -> Any:
        a, b = splat(starts[0], ROWS), splat(starts[1], ROWS)
        c, d = splat(starts[2], ROWS), splat(starts[3], ROWS)
        while True:
            codes, words = load(rows, word * ROWS, ROWS), at(queries, word * QUERIES)
            a, b = dot(a, codes, splat(words[0], ROWS)), dot(b, codes, splat(words[1], ROWS))
            c, d = dot(c, codes, splat(words[2], ROWS)), dot(d, codes, splat(words[3], ROWS))
            word += 1
            if word >= end:
                return widen(a), widen(b), widen(c), widen(d)

    @inline
    def tile(rows: Any, queries: Any, starts: Pointer, width: int) -> Any:
        words, word = (width + 3) >> 2, SPAN // 4
        a, b, c, d = span(rows[0], queries[0], starts, 0, min(word, words))
        while word < words:
            starts = at(starts, QUERIES)
            more = span(rows[0], queries[0], starts, word, min(word + SPAN // 4, words))
            a, b, c, d, word = a + more[0], b + more[1], c + more[2], d + more[3], word + SPAN // 4
        return (
            square(a, rows[1], queries[1]),
            square(b, rows[1], at(queries[1], 1)),
            square(c, rows[1], at(queries[1], 2)),
            square(d, rows[1], at(queries[1], 3)),
        )

    return tile


def _manhattan_tile(lowering: str) -> Callable[..., Any]:
    differences = simd.operations(lowering)[2]

    @inline
    def half(rows: Pointer, queries: Pointer, steps: int) -> Any:
        a = b = c = d = splat(np.int64(0), 8)
        for step in range(steps):
            levels, words = load(rows, step * ROWS, 8), at(queries, step * QUERIES)
            a, b = (
                a + differences(levels, splat(words[0], 8)),
                b + differences(levels, splat(words[1], 8)),
            )
            c, d = (
                c + differences(levels, splat(words[2], 8)),
                d + differences(levels, splat(words[3], 8)),
            )
        return a, b, c, d

    @inline
    def square(even: Vector, odd: Vector) -> Vector:
        distance = convert(view(even | (odd * 2**32), np.int32), np.float32)
        return distance * distance

    @inline
    def tile(rows: Any, queries: Any, starts: Pointer, width: int) -> Any:
        levels, words = reinterpret(rows[0], np.int64), reinterpret(queries[0], np.int64)
        even, odd = (
            half(levels, words, (width + 7) >> 3),
            half(at(levels, 8), words, (width + 7) >> 3),
        )
        return (
            square(even[0], odd[0]),
            square(even[1], odd[1]),
            square(even[2], odd[2]),
            square(even[3], odd[3]),
        )

    return tile


@inline
def _group(codes: Codes, number: int) -> tuple[Pointer, Pointer]:
    size = codes.words.shape[2]
    return at(codes.words, number * codes.words.shape[1] * size), at(codes.terms, number * 4 * size)


@inline
def _excess(squares: Vector, radii: Vector, margin: float) -> Vector:
    """Negative where a row survives. The radii have enough to spare for the test to be strict."""
    limit = radii + margin
    return multiply_add(limit * -1, limit, squares)


@inline
def _second_bound(square: np.float32, row: Pointer, query: Pointer) -> np.float32:
    """NaN where it says nothing."""
    own, other = row[SQUARE * ROWS], query[SQUARE * QUERIES]
    shift = row[RADIUS * ROWS] * math.sqrt(other) + query[RADIUS * QUERIES] * math.sqrt(own)
    return np.float32(math.sqrt(square - shift - shift - _SQUARE_ROUNDING * (own + other)))


@inline
def _home(regions: Regions, query: int, start: int, stop: int) -> int:
    """The first row of the panel whose runs are nearest to a query on the whole."""
    best, least = start, np.float32(math.inf)
    for low in range(start, stop, PANEL):
        spread = total(square_root(run_squares(regions, low // PANEL, query)))
        best, least = (low, spread) if spread < least else (best, least)
    return best


@inline
def _scattering_step(count: int) -> int:
    """A step that visits all of `count` places in a scattered order, so sorted rows do no harm."""
    step = int(count * 0.618) | 1
    while True:
        a, b = step, count
        while b:
            a, b = b, a % b
        if a == 1:
            return step
        step += 1


@functools.cache
def sweeper(lowering: str, manhattan: bool) -> Callable[..., None]:
    tile = (_manhattan_tile if manhattan else _dot_tile)(lowering)
    name = f"{lowering}_{'manhattan' if manhattan else 'dot'}"

    @routine
    @variant(name)
    def screen_panel(
        job: Pointer, shared: Pointer, group: int, start: int, stop: int, runs: int
    ) -> None:
        """`runs` has a bit for each run of rows to visit, or is -1 for all."""
        rows, members, queries, shared_lists, width, at_right_angles = shared[0]
        lists, first, four = shared_lists[0], group * QUERIES, _group(queries, group)
        starts = at(queries.starts, group * queries.starts.shape[1] * QUERIES)
        reaches, query_radii = at(lists.reaches, first), at(four[1], RADIUS * QUERIES)
        tightening = shortlist.can_tighten(job)
        margins, squares = stack(np.float32, QUERIES), stack(np.float32, 64)
        store(margins, 0, load(reaches, 0, QUERIES) + load(query_radii, 0, QUERIES))
        for block in range(start >> 4, (stop + ROWS - 1) >> 4):
            if not runs >> ((block * ROWS // RUN) & (FAN - 1)) & 1:
                continue
            sixteen = _group(rows, block)
            a, b, c, d = tile(sixteen, four, starts, width)
            radii = load(sixteen[1], RADIUS * ROWS, ROWS)
            w, x = _excess(a, radii, margins[0]), _excess(b, radii, margins[1])
            y, z = _excess(c, radii, margins[2]), _excess(d, radii, margins[3])
            signs = view(w, np.int32) | view(x, np.int32) | view(y, np.int32) | view(z, np.int32)
            if not any_negative(signs):
                continue
            store(squares, 0, a)
            store(squares, ROWS, b)
            store(squares, 2 * ROWS, c)
            store(squares, 3 * ROWS, d)
            hits = bits(w < 0) | bits(x < 0) << 16 | bits(y < 0) << 32 | bits(z < 0) << 48
            while hits:
                hit = lowest_bit(hits)
                hits &= hits - 1
                lane, which = hit & (ROWS - 1), hit >> 4
                radius = sixteen[1][RADIUS * ROWS + lane] + query_radii[which]
                cross = sixteen[1][REMAINDER * ROWS + lane] * four[1][REMAINDER * QUERIES + which]
                least = max(squares[hit], np.float32(0))
                lower, upper = math.sqrt(least) - radius, math.sqrt(least - cross - cross) + radius
                if at_right_angles:
                    second = _second_bound(least, at(sixteen[1], lane), at(four[1], which))
                    lower = second if second > lower else lower
                query = first + which
                shortlist.add(lists, query, lower, upper, at(members, block * ROWS)[lane])
                if tightening:
                    shortlist.tighten(lists, query, upper)
                if shortlist.is_due(lists, query):
                    shortlist.settle(job, shared_lists, query, query, False)
                margins[which] = reaches[which] + query_radii[which]

    @kernel
    @variant(name)
    def sweep(
        job: Job,
        rows: Codes,
        members: Members,
        queries: Codes,
        regions: Regions,
        lists: Shortlists,
        width: int,
        at_right_angles: bool,
        start: int,
        stop: int,
    ) -> None:
        shared_job, shared_lists = share(job), share(lists)
        shared = share((rows, members, queries, shared_lists, width, at_right_angles + 0))
        count, k = job.found.rows.shape
        reaches = at(lists.reaches, 0)  # NaN where a slot takes no part in the screen
        for query in range(lists.reaches.size):
            reaches[query] = math.nan
            if query < count:
                shortlist.begin(shared_job, lists, query, query, shortlist.can_tighten(shared_job))

        size = ROWS * (_PANEL_BYTES // (ROWS * (width + 16)) + 1) * (3 if count <= QUERIES else 1)
        size = PANEL if regions.boxes.size else size
        panels = (stop - start + size - 1) // size
        homes = stack(np.int64, _MOST_GROUPS)
        for group in range(queries.words.shape[0]):
            homes[group] = -1
            if regions.boxes.size:  # the nearest panel first, which brings the reach in at once
                homes[group] = low = _home(regions, group * QUERIES, start, stop)
                screen_panel(shared_job, shared, group, low, min(low + size, stop), -1)
        step, panel = _scattering_step(panels), 0
        for visited in range(panels):
            low = start + panel * size
            high, panel = min(low + size, stop), (panel + step) % panels
            patience = 16 * k + 256 + (visited * size + (stop - start) // 8) // _HOPELESS
            for group in range(queries.words.shape[0]):
                if low == homes[group]:
                    continue
                runs = 0
                for query in range(group * QUERIES, min(group * QUERIES + QUERIES, count)):
                    if reaches[query] >= 0 and shortlist.measured(lists, query) > patience:
                        shortlist.settle(shared_job, shared_lists, query, query, True)
                        reaches[query] = math.nan
                    if not reaches[query] >= 0:
                        collect_run(shared_job, query, at(members, low), high - low)
                    elif regions.boxes.size:
                        radius = _group(queries, group)[1][RADIUS * QUERIES + query % QUERIES]
                        limit = (reaches[query] + radius) * STRETCH
                        runs |= bits(run_squares(regions, low // PANEL, query) <= limit * limit)
                    else:
                        runs = -1
                if runs:
                    screen_panel(shared_job, shared, group, low, high, runs)
        for query in range(count):
            if reaches[query] >= 0:
                shortlist.settle(shared_job, shared_lists, query, query, True)

    return sweep
