"""Each library at its best settings, as `build(X, metric, k)` giving `search(queries)` giving rows.

`search(None)` asks for the stored rows' own neighbours. Cosine workloads have unit rows, so a peer
may use whichever of euclidean and inner product is its faster way to the same neighbours.
"""

import functools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

THREADS = len(os.sched_getaffinity(0))


def nearkin(X, metric, k, strategy="auto"):
    from nearkin import Index

    index = Index(X, metric, strategy=strategy)
    return lambda Q: (index.search_self(k) if Q is None else index.search(Q, k)).rows


def _estimator(kind, algorithm, n_jobs):
    def build(X, metric, k):
        metric = "euclidean" if metric == "cosine" and isinstance(X, np.ndarray) else metric
        model = kind()(n_neighbors=k, metric=metric, algorithm=algorithm, n_jobs=n_jobs).fit(X)
        return lambda Q: model.kneighbors(Q)[1]

    return build


def _sklearn():
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors


def _intelex():
    from sklearnex.neighbors import NearestNeighbors

    return NearestNeighbors


def faiss_flat(X, metric, k):
    import faiss

    faiss.cvar.distance_compute_blas_threshold = 1
    kinds = {"cosine": faiss.METRIC_INNER_PRODUCT, "manhattan": faiss.METRIC_L1}
    index = faiss.IndexFlat(X.shape[1], kinds.get(metric, faiss.METRIC_L2))
    index.add(X)
    return lambda Q: index.search(X if Q is None else Q, k + (Q is None))[1]


def faiss_binary(X, metric, k):
    """It takes packed rows, so packing them is left out of its time, though not of ours."""
    import faiss

    index = faiss.IndexBinaryFlat(8 * X.shape[1])
    index.add(X)
    return lambda Q: index.search(Q, k)[1]


PRODUCT_BLOCKS = [(64, 512), (128, 384), (256, 512), (512, 1024), (1024, 1024), (1024, 4096)]


@functools.cache
def _product_threads():
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)  # a block for each thread beats BLAS's own threads at every width
    return ThreadPoolExecutor(THREADS)


def _product(X, Q, block):
    def multiply(thread):
        out = np.empty(block, np.float32)
        share = X[len(X) * thread // THREADS : len(X) * (thread + 1) // THREADS]
        for x in range(0, len(share), block[1]):  # outermost, so that rows leave memory once
            for q in range(0, len(Q), block[0]):
                queries, rows = Q[q : q + block[0]], share[x : x + block[1]]
                np.matmul(queries, rows.T, out=out[: len(queries), : len(rows)])

    list(_product_threads().map(multiply, range(THREADS)))


@functools.cache
def _best_block(width):
    X = np.random.default_rng(0).random((8192, width), np.float32)

    def seconds(block):
        start = time.perf_counter()
        _product(X, X[:1024], block)
        return time.perf_counter() - start

    return min(PRODUCT_BLOCKS * (3 if width < 200 else 1), key=seconds)


def bare_product(X, metric, k):
    """Every float32 dot product, in the blocks that suit the cache, with nothing selected."""
    return lambda Q: _product(X, X if Q is None else Q, _best_block(X.shape[1]))


def faiss_panorama(X, metric, k):
    import faiss

    index = faiss.index_factory(X.shape[1], f"PCA{X.shape[1]},FlatL2Panorama8")
    index.train(X)
    index.add(X)
    return lambda Q: index.search(Q, k)[1]


def numpy_product(X, metric, k):
    halves = np.einsum("ij,ij->i", X, X) / 2
    return lambda Q: np.argpartition(halves - X @ Q[0], k)[None, :k]


def scipy_tree(X, metric, k):
    from scipy.spatial import KDTree

    tree = KDTree(X, balanced_tree=False, compact_nodes=False)
    return lambda Q: tree.query(Q, k, workers=-1)[1]


def pykdtree(X, metric, k):
    from pykdtree.kdtree import KDTree

    tree = KDTree(X)
    return lambda Q: tree.query(Q, k)[1]


def quitefastmst(X, metric, k):
    from quitefastmst import knn_euclid

    return lambda Q: knn_euclid(X, k, Q)[1]


def sparse_dot_topn(X, metric, k):
    from sparse_dot_topn import sp_matmul_topn

    columns = X.T.tocsr()
    return lambda Q: sp_matmul_topn(Q, columns, k, sort=True, n_threads=THREADS)


def similaripy(X, metric, k):
    from similaripy import dot_product

    columns = X.T.tocsr()
    return lambda Q: dot_product(Q, columns, k=k, verbose=False, num_threads=THREADS)


def nearkin_call(X, metric, k):
    from nearkin import knn

    y = np.arange(len(X)) % 2
    return lambda Q: knn(X, y, Q[0], k)


def numpy_call(X, metric, k):
    y = np.arange(len(X)) % 2
    return lambda Q: int(y[np.argpartition(np.linalg.norm(X - Q[0], axis=1), k)[:k]].sum() > k / 2)


CONTENDERS = {
    "nearkin": nearkin,
    "nearkin.knn": nearkin_call,
    "NumPy norm": numpy_call,
    "NumPy product": numpy_product,
    "scikit-learn": _estimator(_sklearn, "brute", None),
    "scikit-learn tree": _estimator(_sklearn, "kd_tree", -1),
    "intelex": _estimator(_intelex, "brute", None),
    "intelex tree": _estimator(_intelex, "kd_tree", None),
    "bare product": bare_product,
    "FAISS": faiss_flat,
    "FAISS binary": faiss_binary,
    "FAISS Panorama": faiss_panorama,
    "SciPy": scipy_tree,
    "pykdtree": pykdtree,
    "quitefastmst": quitefastmst,
    "sparse_dot_topn": sparse_dot_topn,
    "similaripy": similaripy,
}
