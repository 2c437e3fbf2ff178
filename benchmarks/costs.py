"""Fit the planner's prices: time each strategy on many shapes, and solve for each unit of work.

    python benchmarks/costs.py [--tiles] [--write]

Strategies count their work in named units. This times building and searching on one core, with each
tile that the CPU runs, and finds the prices with the least relative error, none of them negative.
Units that nothing here uses, such as other CPUs' tiles, keep their prices.

A 256-bit tile is slower when compiled for an AVX-512 CPU than for its own. So on such a CPU, run
this a second time with `--tiles`, and with NUMBA_CPU_NAME=alderlake and NUMBA_CPU_FEATURES set to
+avx2,+fma,+avxvnni.
"""

import argparse
import json
import os
import time

import numpy as np
from scipy import optimize, sparse

import nearkin
from nearkin.search.strategies import costs
from nearkin.search.strategies.planner import STRATEGIES
from nearkin.search.strategies.screen import choice
from nearkin.search.strategies.screen.tiles import Kind
from nearkin.search.strategies.selection import Selection
from nearkin.search.strategies.strategy import RowSurvey, Workload

RANDOM = np.random.default_rng(0)
ROUNDS = 6  # a shared machine is slow for seconds at a time, which would bend the prices
TILE_METRICS = {Kind.DOT: "euclidean", Kind.LEVELS: "manhattan", Kind.BITS: "hamming"}


def gaussian(rows, width):
    return RANDOM.standard_normal((rows, width), np.float32)


def decaying(rows, width):
    return gaussian(rows, width) / np.arange(1, width + 1, dtype=np.float32) ** 0.7


def low_rank(rows, width):
    return gaussian(rows, 5) @ gaussian(5, width)


def bits(rows, width):
    return RANDOM.integers(2, size=(rows, width), dtype=np.uint8)


def texts(rows, words):
    """Rows of `words` terms each, of which a few are very common."""
    columns = np.minimum(RANDOM.zipf(1.2, rows * words), 50_000) * 7919 % 50_021
    starts = np.arange(rows + 1) * words
    return sparse.csr_array((RANDOM.random(rows * words, np.float32), columns, starts))


def cases():
    """Each is a strategy, a tile's name, a metric, rows, and the (k, queries) to time."""
    few, many = [(5, 1), (50, 1), (10, 16)], [(5, 1), (60, 1), (10, 8), (10, 400), (80, 400)]
    for metric in ("euclidean", "cosine"):
        for shape in [(3000, 4), (3000, 40), (1500, 300), (300_000, 12), (60_000, 160)]:
            yield "scan", "", metric, gaussian(*shape), few
    yield "scan", "", "minkowski", gaussian(3000, 20), few
    for make, metric, shape in [(bits, "hamming", (30_000, 1024)), (texts, "cosine", (4000, 15))]:
        yield "scan", "", metric, make(*shape), few[1:]
    for shape in [(3000, 10), (3000, 200), (50_000, 6), (30_000, 500), (400_000, 40)]:
        yield "screen", "", "euclidean", gaussian(*shape), many
    for shape in [(3000, 12), (4000, 100), (100_000, 16), (40_000, 100), (30_000, 500)]:
        yield "products", "", "cosine", gaussian(*shape), [(10, 3), (10, 16), (3, 60), (60, 20)]
    for shape in [(4000, 300), (60_000, 30)]:
        yield "products", "", "manhattan", gaussian(*shape), [(10, 3), (10, 60)]
    yield "screen", "", "cosine", gaussian(40_000, 400), many[2:3]
    for shape in [(12_000, 10), (12_000, 100), (80_000, 20), (80_000, 120), (400_000, 40)]:
        yield "sorted", "", "euclidean", gaussian(*shape), [(2, 384), *many[3:]]
    for tile in choice.supported():
        for width in (16, 70, 300):
            rows = bits(12_000, 8 * width) if tile.kind is Kind.BITS else gaussian(12_000, width)
            yield "screen", tile.name, TILE_METRICS[tile.kind], rows, [(3, 240)]
        for width in (12, 40) if tile.kind is Kind.DOT else ():
            yield "sorted", tile.name, "euclidean", gaussian(40_000, width), [(3, 256)]
    for shape in [(3000, 2), (40_000, 3), (5000, 7), (60_000, 9), (500_000, 2), (400_000, 6)]:
        yield "tree", "", "euclidean", gaussian(*shape), many
    for shape in [(20_000, 16), (150_000, 40)]:
        yield "tree", "", "euclidean", low_rank(*shape), many
    for shape in [(40_000, 128), (30_000, 600)]:
        for make in (decaying, low_rank):
            yield "projection", "", "euclidean", make(*shape), many[3:4]
    for shape in [(3000, 8), (40_000, 8), (30_000, 40)]:
        yield "inverted", "", "cosine", texts(*shape), [(5, 2), (5, 300), (20, 300)]


def least_seconds(work, most_runs):
    times = []
    while len(times) < 2 or (len(times) < most_runs and sum(times) < 0.04):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def as_counted(work, measured):
    """The work with the rows that were really measured, so that a poor guess bends no price."""
    factor = measured / work["measure: row"]
    scaled = ("measure", "memory: row", "memory: scattered")
    return {
        unit: amount * (factor if unit.startswith(scaled) else 1) for unit, amount in work.items()
    }


def observe(name, metric, rows, loads):
    """Pairs of work and the seconds that it took."""
    strategy, X, queries = STRATEGIES[name], rows[400:], rows[:400]
    index = nearkin.Index(X, metric, p=3, n_jobs=1, strategy=name)
    stored = index._store.snapshot().segments[0].data
    survey = RowSurvey(stored, np.arange(X.shape[0], dtype=np.int32), index._metric)
    for k, batch in loads:
        estimate = strategy.cost(survey, Workload(k, batch, batch), np.inf)
        blocks = [queries[start : start + batch] for start in range(8 if batch == 1 else 1)]
        before = index.counters.measured
        index.search(blocks[0], k)
        measured = (index.counters.measured - before) / batch
        seconds = least_seconds(lambda k=k, b=blocks: [index.search(each, k) for each in b], 10)
        yield as_counted(estimate.searching, measured), seconds / len(blocks) / batch
    if estimate.building:
        plan = estimate.plan(name)

        def build():
            selection = Selection(stored, survey.members, index._metric)
            selection._survey = survey  # whose trials are no part of building
            selection.built(plan, 1)

        yield estimate.building, least_seconds(build, 10)


def observe_all(chosen):
    for strategy, tile, *case in chosen:
        os.environ["NEARKIN_SIMD"] = tile
        yield from observe(strategy, *case)


def fit(observations, is_free):
    """Prices for the units that are free to change."""
    used = {unit for work, _ in observations for unit, amount in work.items() if amount}
    units = sorted(filter(is_free, used))
    times = np.array([seconds for _, seconds in observations])
    shares = np.array([[work.get(unit, 0) for unit in units] for work, _ in observations])
    shares = shares / times[:, None]
    fixed = [costs.seconds(work | dict.fromkeys(units, 0)) for work, _ in observations]
    sizes = shares.max(axis=0)
    prices = optimize.nnls(shares / sizes, 1 - fixed / times)[0] / sizes
    return {unit: float(f"{price:.3g}") for unit, price in zip(units, prices, strict=True)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--write", action="store_true", help="replace the package's prices")
    parser.add_argument("--tiles", action="store_true", help="fit only the tiles' prices")
    options = parser.parse_args()
    chosen = [case for case in cases() if case[1] or not options.tiles]
    rounds = [list(observe_all(chosen)) for _ in range(ROUNDS)]
    observations = [min(each, key=lambda pair: pair[1]) for each in zip(*rounds, strict=True)]
    kinds = tuple(kind.value for kind in Kind)
    fitted = fit(observations, lambda unit: unit.startswith(kinds) or not options.tiles)

    for title, prices in (("Present", {}), ("Fitted", fitted)):
        costs.PRICES |= prices
        errors = [abs(np.log(costs.seconds(work) / seconds)) for work, seconds in observations]
        middle, high = np.exp(np.quantile(errors, [0.5, 0.9]))
        print(f"{title} prices: of {len(errors)} timings, half are within", end=" ")
        print(f"{middle:.2f}x and nine in ten within {high:.2f}x")
    text = json.dumps(costs.PRICES, indent=2, sort_keys=True) + "\n"
    print(text)
    if options.write:
        costs.PRICES_PATH.write_text(text)


if __name__ == "__main__":
    main()
