"""Start-up, memory, growth and awkward data: the engine's targets that involve no peer's search.

python benchmarks/limits.py [start_up] [memories] [growth] [awkward_data] [sites] [single_queries]
"""

import functools
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
from measuring import apart, duration, memory, timed

SIX = "X = [[1, 2], [2, 3], [3, 4], [6, 7], [7, 8], [8, 9]]; y = [0, 0, 0, 1, 1, 1]\n"
EXAMPLE = SIX + "import nearkin; nearkin.knn(X, y, [2, 2], 3)"
PEER_EXAMPLE = (
    SIX
    + "from sklearn.neighbors import KNeighborsClassifier as C; C(3).fit(X, y).predict([[2, 2]])"
)
LARGE = """
import nearkin, numpy as np
random = np.random.default_rng(0)
X = (random.normal(size=(60_000, {rank})) @ random.normal(size=({rank}, {width}))).astype("f4")
nearkin.knn(X, np.arange(len(X)) % 3, X[:10_000], 10)
"""


def process_seconds(code, cache):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True
    )
    return time.perf_counter() - start


def first_and_later(code):
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (process_seconds(code, cache) for _ in range(4))
    return first, min(later)


def start_up():
    first, later = first_and_later(EXAMPLE)
    peer = first_and_later(PEER_EXAMPLE)[1]
    print(f"Six points: {first:.2f} s the first time ever (target 3), then {later:.2f} s", end="")
    print(f" (scikit-learn: {peer:.2f} s)")
    for rank, width in [(40, 400), (8, 16)]:
        first, later = first_and_later(LARGE.format(rank=rank, width=width))
        print(f"First large search, {width} columns: {first - later:.1f} s compiling (target 15)")


def best_seconds(X, Q, **options):
    from nearkin import Index

    times = []
    for _ in range(3):
        start = time.perf_counter()
        Index(X, **options).search(Q, 10)
        times.append(time.perf_counter() - start)
    return min(times)


def gaussian(rows, width, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, width), np.float32)


def peak_memory(rows, width):
    from nearkin import Index

    X, Q = gaussian(rows, width), gaussian(5000, width, 1)
    Index(X[:100_000]).search(Q, 10)
    resident = memory("VmRSS")
    Index(X).search(Q, 10)
    allowed = (1.4 * X.nbytes + 32 * rows + 160 * len(Q)) / 2**20
    print(f"{rows:,} x {width}: {memory('VmHWM') - resident:.0f} MB at the peak", end="")
    print(f" (target {allowed:.0f} and a fixed workspace)")


def growth():
    base = best_seconds(gaussian(100_000, 64), gaussian(2000, 64, 1))
    rows = best_seconds(gaussian(1_000_000, 64), gaussian(2000, 64, 1))
    queries = best_seconds(gaussian(100_000, 64), gaussian(20_000, 64, 1))
    print(f"Ten times the rows: {rows / base:.1f}x the time; the queries: {queries / base:.1f}x")


def awkward(width):
    plain, random = gaussian(201_000, width), np.random.default_rng(1)
    changes = {
        "one outlier": lambda X: X * np.where(np.arange(len(X)) == 7, 1e30, 1)[:, None],
        "constant columns": lambda X: X * (np.arange(width) % 2),
        "sorted rows": lambda X: X[np.argsort(X[:, 0])],
        "nine in ten identical": lambda X: X * (random.random((len(X), 1)) < 0.1),
        "two tight clusters": lambda X: X + 1e4 * random.choice([-1, 1], (len(X), 1)),
        "twenty tight clusters": lambda X: X + 30 * random.choice(gaussian(20, width, 2), len(X)),
    }
    asked = np.arange(len(plain)) % 201 == 0
    base = best_seconds(plain[~asked], plain[asked])
    scan = best_seconds(plain[~asked], plain[asked], strategy="scan")
    print(f"200,000 x {width}, 1,000 queries: {duration(base)} (plain scan {duration(scan)})")
    for name, change in changes.items():
        X = change(plain).astype(np.float32)
        print(f"  {name}: {duration(best_seconds(X[~asked], X[asked]))}")


def sites():
    from nearkin import Index

    random = np.random.default_rng(0)
    site = random.integers(4, size=80_000)
    X = random.normal(size=(80_000, 3)) + 50 * random.normal(size=(4, 3))[site]
    together, each = (
        min(timed(work)[0] for _ in range(3))
        for work in (
            lambda: Index(X).search_self(5, groups=site),
            lambda: [Index(X[site != i]).search(X[site == i], 5) for i in range(4)],
        )
    )
    print(f"Four sites, each left out: {duration(together)} (an index for each: {duration(each)})")


def single_queries():
    from nearkin import Index

    for rows, width in [(2000, 24), (20_000, 24), (20_000, 96), (1_000_000, 24)]:
        index, Q = Index(gaussian(rows, width)), gaussian(200, width, 1)
        runs = [timed(lambda i=index, Q=Q: [i.search(q, 64) for q in Q])[0] for _ in range(12)]
        print(f"One query, k = 64, {rows:,} x {width}: {duration(min(runs) / len(Q))}")
    for width in (3, 24):
        X, Q = gaussian(20_000, width), gaussian(200, width, 1)
        plain, shorter, longer, mask = Index(X), Index(X), Index(X), np.arange(len(X)) % 10 > 0
        shorter.remove(~mask)
        longer.add(gaussian(100, width, 2))
        for name, search in {
            "plain": plain.search,
            "rows removed": shorter.search,
            "a mask": functools.partial(plain.search, where=mask),
            "rows added": longer.search,
        }.items():
            runs = [timed(lambda s=search, Q=Q: [s(q, 10) for q in Q])[0] for _ in range(12)]
            print(f"One query, 20,000 x {width}, {name}: {duration(min(runs) / len(Q))}")


def memories():
    for shape in [(2_000_000, 3), (2_000_000, 16), (1_000_000, 128)]:
        apart(peak_memory, *shape)


def awkward_data():
    for width in (4, 16, 96):
        awkward(width)


if __name__ == "__main__":
    for part in (start_up, memories, growth, awkward_data, sites, single_queries):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
