"""Loading, growing, memory maps and Dask, each measurement in its own process. Linux only.

    python benchmarks/scale.py [--quick] [--folder DIR] [load] [add] [map] [dask]

It writes up to 2 GiB of scratch files to DIR, which should be on a disk and not in memory.
"""

import argparse
import logging
import os
import resource
import statistics
import tempfile
from pathlib import Path

import numpy as np
from measuring import apart, memory, timed

K = 10
MIB = 1 << 20
MEMORY_CAP = 512 * MIB
QUERIES = 5000
CLUSTER_WIDTH = 64
FEW_SHARDS, MANY_SHARDS = 2, 100


def typical(work, repeats=3):
    return statistics.median(timed(work)[0] for _ in range(repeats))


def gaussian(seed, rows, width):
    return np.random.default_rng(seed).standard_normal((rows, width), dtype=np.float32)


def check(found, expected):
    if not all(map(np.array_equal, found, expected)):
        raise SystemExit("the answers differ")


def show(name, figure, target="", met=None):
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"{name:<58}{figure:>16}   {target:<16}{verdict}".rstrip(), flush=True)


def write_model(path, rows):
    import nearkin

    index = nearkin.Index(gaussian(1, rows, 128))
    return timed(lambda: nearkin.save(index, path))[0], index.search(gaussian(0, 1, 128), K)


def first_answer(path, imported):
    import nearkin

    query = gaussian(0, 1, 128)
    if imported:
        nearkin.Index  # noqa: B018
    return timed(lambda: nearkin.load(path).search(query, K))


def loading(folder, shrink):
    path, rows = folder / "model.nearkin", 1_000_000 // shrink
    seconds, expected = apart(write_model, path, rows)
    show(f"save {rows:,} x 128", f"{seconds:.2f} s")
    apart(first_answer, path, False)  # leaves the kernels in their cache
    for name, imported in (("importing Numba too", False), ("Numba imported", True)):
        runs = [apart(first_answer, path, imported) for _ in range(3)]
        check(runs[0][1], expected)
        seconds = statistics.median(run[0] for run in runs)
        show(f"load to first answer, {name}", f"{seconds:.2f} s", "under 1 s", seconds < 1)
    path.unlink()


def add_singly(count):
    import nearkin

    X, queries = gaussian(1, count, 128), gaussian(0, 10, 128)
    expected = nearkin.Index(X).search(queries, K)

    def grow():
        index = nearkin.Index(X[:1])
        for row in X[1:]:
            index.add(row)
        return index.search(queries, K)

    check(grow(), expected)
    return typical(grow)


def adding(folder, shrink):
    count = 100_000 // shrink
    tenth, whole = apart(add_singly, count // 10), apart(add_singly, count)
    show(f"add {count:,} rows x 128 one at a time, then search", f"{whole:.2f} s")
    ratio = whole / tenth
    show("  against a tenth as many", f"{ratio:.1f}x", "linear (< 15x)", ratio < 15)


def write_rows(path, rows):
    target = np.lib.format.open_memmap(path, "w+", np.float32, (rows, 128))
    for seed, block in enumerate(np.array_split(target, 64), start=1):
        block[:] = gaussian(seed, *block.shape)
    target.flush()


def search_file(path, count, mapped):
    """Build and search. A map starts with none of its file in the page cache."""
    if mapped:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    import nearkin

    queries = gaussian(0, count, 128)
    nearkin.Index(gaussian(1, 20_000, 128)).search(queries, K)
    if mapped:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    X = np.load(path, mmap_mode="r" if mapped else None)
    return *timed(lambda: nearkin.Index(X).search(queries, K)), memory() * MIB


def mapping(folder, shrink):
    path, rows, count = folder / "rows.npy", 4 * MEMORY_CAP // 512 // shrink, QUERIES // shrink
    apart(write_rows, path, rows)
    in_memory, expected, _ = apart(search_file, path, count, False)
    mapped, found, peak = apart(search_file, path, count, True)
    check(found, expected)
    show(f"{count:,} queries, {rows:,} x 128 in memory", f"{in_memory:.2f} s")
    show(f"  as a map of {path.stat().st_size / MIB:,.0f} MiB", f"{mapped:.2f} s")
    ratio = in_memory / mapped
    show("  share of the in-memory rate", f"{ratio:.0%}", "50% or more", ratio >= 0.5)
    cap = f"under {MEMORY_CAP // MIB} MiB"
    show("  peak resident memory", f"{peak / MIB:,.0f} MiB", cap, peak < MEMORY_CAP)
    path.unlink()


def first_and_later(build, queries):
    """Seconds to build and search, and to search again; and the answer."""

    def first():
        index = build()
        return index, index.search(queries, K)

    first()  # compiles or loads the kernels
    seconds, (index, found) = timed(first)
    return seconds, typical(lambda: index.search(queries, K)), found


def on_two_threads(rows, count):
    import nearkin

    X = np.concatenate([gaussian(seed, rows // 2, CLUSTER_WIDTH) for seed in (1, 2)])
    return first_and_later(lambda: nearkin.Index(X, n_jobs=2), gaussian(0, count, CLUSTER_WIDTH))


def on_two_workers(rows, count):
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    from nearkin.distributed import ShardedIndex

    def made_on_workers(shards, height):
        return da.map_blocks(
            lambda block_id: np.random.default_rng(block_id[0] + 1).standard_normal(
                (height, CLUSTER_WIDTH), dtype=np.float32
            ),
            chunks=((height,) * shards, (CLUSTER_WIDTH,)),
            meta=np.empty((0, 0), np.float32),
        ).persist()

    queries = gaussian(0, count, CLUSTER_WIDTH)
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,  # workers complain as the scheduler shuts down
        ) as cluster,
        Client(cluster),
    ):
        # With next to no rows, what is left is Dask's own cost and the merge.
        overheads = []
        for shards in (FEW_SHARDS, MANY_SHARDS):
            tiny = ShardedIndex(made_on_workers(shards, K))
            overheads.append(typical(lambda tiny=tiny: tiny.search(queries, K), 5))
        before = memory() * MIB
        X = made_on_workers(2, rows // 2)
        wait(X)
        return (
            *first_and_later(lambda: ShardedIndex(X), queries),
            memory() * MIB - before,
            overheads,
        )


def sharding(folder, shrink):
    rows, count = 2_000_000 // shrink, QUERIES // shrink
    *threads, expected = apart(on_two_threads, rows, count)
    *workers, found, growth, overheads = apart(on_two_workers, rows, count)
    check(found, expected)
    for name, local, sharded in zip(("build and search", "search"), threads, workers, strict=True):
        show(f"{name}: {count:,} queries, {rows:,} x {CLUSTER_WIDTH}", f"{local:.2f} s")
        show("  on two one-core workers", f"{sharded:.2f} s")
        ratio = local / sharded
        show("  share of the two-thread rate", f"{ratio:.0%}", "80% or more", ratio >= 0.8)
    stored = rows * CLUSTER_WIDTH * 4 / MIB
    name = f"growth of the client, for {stored:,.0f} MiB of rows"
    show(name, f"{growth / MIB:,.0f} MiB", "holds no rows", growth / MIB < stored / 10)
    cost_model(rows, count, *workers, overheads)


def cost_model(rows, count, first, later, overheads):
    """Scale the rates of two one-core workers up to a billion rows on 100."""
    per_shard = max(overheads[1] - overheads[0], 0) / (MANY_SHARDS - FEW_SHARDS)
    pair_rate = rows / 2 * count / later
    build_seconds = max(first - later, 0) / (rows / 2)
    print("\nMeasured")
    show("search, a core", f"{pair_rate / 1e9:.2f} G pairs/s")
    show("build, a core", f"{build_seconds * 1e6:.2f} s/M rows")
    show(f"scheduling and merging {count:,} queries, a shard", f"{per_shard * 1e3:.1f} ms")
    total, workers, shards = 10**9, 100, 1000
    print(f"\nEstimate: {total:,} x {CLUSTER_WIDTH} in {shards:,} shards on {workers} workers")
    show("rows held by a worker", f"{total * CLUSTER_WIDTH * 4 / workers / 1e9:.2f} GB")
    for cores in (1, 10):
        own = total / workers / cores
        seconds = own * count / pair_rate + shards * per_shard
        show(f"{cores} core(s) a worker: build", f"{own * build_seconds:.1f} s")
        show(f"{cores} core(s) a worker: {count:,} queries", f"{seconds:.1f} s")


PARTS = {"load": loading, "add": adding, "map": mapping, "dask": sharding}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    parser.add_argument("--folder", default=".", help="where scratch files go")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")
    with tempfile.TemporaryDirectory(prefix=".scale-", dir=options.folder) as folder:
        for name in options.parts or PARTS:
            PARTS[name](Path(folder), 100 if options.quick else 1)


if __name__ == "__main__":
    main()
