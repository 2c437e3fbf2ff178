"""Fresh indexes on random shapes, kinds of data and numbers of queries, against the fastest peer.

python benchmarks/survey.py [CASES] [SEED]
"""

import sys

import numpy as np
from contenders import CONTENDERS
from measuring import apart, duration, timed

PEERS, TREES = ("intelex", "FAISS"), ("pykdtree", "intelex tree")
WIDEST_TREE = 12
BANDS = {"under 1 ms": (0, 1e-3), "1 to 10 ms": (1e-3, 1e-2), "over 10 ms": (1e-2, np.inf)}


def clusters(random, noise):
    centres = random.normal(size=(50, noise.shape[1]))
    return 0.3 * noise + centres[random.integers(50, size=len(noise))]


def low_rank(random, noise):
    signal = noise[:, :6]
    return signal @ random.normal(size=(signal.shape[1], noise.shape[1])) + 0.02 * noise


KINDS = {
    "Gaussian": lambda random, noise: noise,
    "uniform": lambda random, noise: random.random(noise.shape),
    "decaying": lambda random, noise: noise / np.arange(1, noise.shape[1] + 1),
    "unscaled": lambda random, noise: (noise + 3) * 10 ** random.uniform(-1, 3, noise.shape[1]),
    "lognormal": lambda random, noise: np.exp(1.5 * noise),
    "counts": lambda random, noise: random.poisson(0.4, noise.shape) + np.eye(1, noise.shape[1]),
    "clusters": clusters,
    "low rank": low_rank,
}


def case(seed):
    random = np.random.default_rng(seed)
    while True:
        rows, width, queries = map(int, 10 ** random.uniform([3, 0.31, 0], [5.7, 2.85, 4]))
        if rows * width < 3e7 and rows * max(width, 16) * queries < 1e10:
            break
    kind, dtype = random.choice(list(KINDS)), random.choice(["float32", "float64"])
    metric = random.choice(["euclidean", "cosine", "manhattan"], p=[1 / 2, 1 / 3, 1 / 6])
    k = int(random.choice([1, 5, 10, 30, 100]))
    values = KINDS[kind](random, random.normal(size=(rows + queries, width))).astype(dtype)
    name = f"{kind} {dtype} {rows:,} x {width}, {metric}, {queries:,} queries, k = {k}"
    return name, values[:rows], values[rows:], str(metric), k


def measure(contender, seeds):
    def search(X, Q, metric, k):
        return CONTENDERS[contender](X, metric, k)(Q)

    best = {}
    for name, X, Q, metric, k in map(case, seeds):
        # The peers' trees take quadratic time on rows that repeat.
        suits_trees = X.shape[1] <= WIDEST_TREE and metric == "euclidean" and "counts" not in name
        if contender not in TREES or suits_trees:
            times = []
            while len(times) < 3 or (len(times) < 10 and sum(times) < 0.04):
                times.append(timed(search, X, Q, metric, k)[0])
            best[name] = min(times)
    return best


def main(count=300, first_seed=0):
    seeds = range(first_seed, first_seed + count)
    ours = apart(measure, "nearkin", seeds)
    peers = [apart(measure, peer, seeds) for peer in PEERS + TREES]
    theirs = {name: min(each.get(name, np.inf) for each in peers) for name in ours}
    print("| The fastest peer takes | Cases | Median ratio | Under 1x | Under 2x | Lowest |")
    print("|---|---|---|---|---|---|")
    for band, (low, high) in BANDS.items():
        ratios = np.array(
            [theirs[name] / ours[name] for name in ours if low <= theirs[name] < high]
        )
        if len(ratios):
            print(f"| {band} | {len(ratios)} | {np.median(ratios):.1f}x", end=" ")
            print(f"| {(ratios < 1).sum()} | {(ratios < 2).sum()} | {ratios.min():.2f}x |")
    print("\nThe largest losses:")
    for name in sorted(ours, key=lambda name: theirs[name] - ours[name])[:10]:
        print(f"{name}: {duration(ours[name])} against {duration(theirs[name])}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
