"""What the search tests share: every way to search, and awkward data to search."""

import numpy as np
import oracle
from scipy import sparse

import nearkin

EXACT_METRICS = ("euclidean", "cosine", "manhattan", "chebyshev", "hamming", "jaccard")
WAYS = {
    "auto": EXACT_METRICS,
    "scan": (*EXACT_METRICS, "minkowski"),
    "tree": ("euclidean", "cosine", "manhattan", "chebyshev", "minkowski"),
    "screen": ("euclidean", "cosine", "manhattan", "hamming", "jaccard"),
    "products": ("euclidean", "cosine", "manhattan"),
    "sorted": ("euclidean", "cosine"),
    "projection": ("euclidean", "cosine"),
    "inverted": ("euclidean", "cosine"),
    "sparse scan": (*EXACT_METRICS, "minkowski"),
}
PAIRS = [(way, metric) for way, metrics in WAYS.items() for metric in metrics]


def ways(metric):
    return [way for way in WAYS if metric in WAYS[way]]


def width_for(way, width):
    """A projection needs more columns than the 16 that it keeps, and sorting takes up to 128."""
    if way == "sorted":
        return min(width, 128)
    return width + 16 * (way == "projection" and width <= 16)


def index_for(way, X, metric="euclidean", **options):
    if way in ("inverted", "sparse scan"):
        X = sparse.csr_array(X)
    return nearkin.Index(X, metric, strategy=way.split()[-1], **options)


def assert_exact(found, X, queries, metric="euclidean", p=2, allowed=None):
    """The same rows and the same bits as the oracle; for `pow` and sines, all but the last bits."""
    k = found.rows.shape[1]
    if metric in EXACT_METRICS:
        distances, rows = oracle.search(X, queries, k, metric, p, allowed)
        np.testing.assert_array_equal(found.rows, rows)
        np.testing.assert_array_equal(found.distances, distances)
    else:
        matrix = oracle.distances(X, queries, metric, p)
        best = oracle.search(X, queries, k, metric, p, allowed)[0]
        np.testing.assert_allclose(found.distances, best, rtol=1e-12)
        np.testing.assert_allclose(np.take_along_axis(matrix, found.rows, 1), best, rtol=1e-12)


def _clusters(random, shape):
    centres = random.normal(size=(3, shape[1])) * 1e4
    return centres[random.integers(3, size=shape[0])] + random.normal(size=shape) * 1e-2


def _outliers(random, shape):
    return random.normal(size=shape) * random.choice(
        [1, 1e25, 1e-25], (shape[0], 1), p=[0.9, 0.05, 0.05]
    )


def _low_rank(random, shape):
    signal = random.normal(size=(shape[0], 3)) @ random.normal(size=(3, shape[1]))
    return signal + random.normal(size=shape) * 1e-3


def _repeats(random, shape):
    X = random.normal(size=shape)
    X[random.random(shape[0]) < 0.8] = X[0]
    return X


KINDS = {
    "gaussian": lambda random, shape: random.normal(size=shape),
    "ties": lambda random, shape: random.integers(3, size=shape),
    "signs": lambda random, shape: random.choice([-1, 1], shape),
    "offset": lambda random, shape: 4096 + random.integers(-4, 5, shape) / 8,
    "mostly zero": lambda random, shape: random.normal(size=shape) * (random.random(shape) < 0.05),
    "uneven": lambda random, shape: (
        random.normal(size=shape) * 10.0 ** random.integers(-6, 7, shape[1])
    ),
    "heavy tails": lambda random, shape: random.standard_cauchy(shape),
    "parallel": lambda random, shape: (
        (1 + random.normal(size=shape) * 1e-7) * random.random((shape[0], 1))
    ),
    "sorted": lambda random, shape: np.sort(random.normal(size=shape), axis=0),
    "constant": lambda random, shape: np.full(shape, 7),
    "clusters": _clusters,
    "outliers": _outliers,
    "low rank": _low_rank,
    "repeats": _repeats,
}


def awkward(kind, seed, rows, queries, width, dtype=np.float64):
    """Rows, and queries of the same kind, of which the first is a stored row."""
    random = np.random.default_rng(seed)
    values = KINDS[kind](random, (rows + queries, width)).astype(dtype)
    chosen = np.zeros(len(values), bool)
    chosen[random.choice(len(values), queries, replace=False)] = True
    X, new = values[~chosen], values[chosen]
    new[0] = X[random.integers(rows)]
    return X, new
