"""What is timed, against whom, and the ratio aimed for."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import datasets

DENSE = ("intelex", "FAISS", "scikit-learn")
TREES = ("quitefastmst", "pykdtree", "SciPy", "intelex tree")
SINGLE = ("FAISS Panorama", "NumPy product", "FAISS")


class Workload(NamedTuple):
    data: Callable[[], datasets.Split]
    peers: tuple[str, ...]
    target: float = 2
    metric: str = "euclidean"
    k: int = 10
    queries: int | None = None  # all of the test rows, by default
    mode: str = "batch"  # or "self"; or "single" or "call", which leave building out


def _gaussian(rows, width, queries, peers, **options):
    return Workload(partial(datasets.gaussian, rows, width, queries), peers, **options)


WORKLOADS = {
    "Fashion-MNIST 60,000 x 784": Workload(datasets.fashion, DENSE, 4),
    "Embeddings 60,000 x 384, cosine": Workload(datasets.embeddings, DENSE, 2.5, "cosine"),
    **{
        f"Gaussian 100,000 x {width}": _gaussian(100_000, width, 5_000, DENSE)
        for width in (16, 32, 64, 128, 384, 768)
    },
    "Places 185,000 x 2": Workload(datasets.places, TREES),
    "Gaussian 100,000 x 2": _gaussian(100_000, 2, 50_000, TREES),
    "Gaussian 1,000,000 x 3": _gaussian(1_000_000, 3, 200_000, TREES),
    "Gaussian 500,000 x 5": _gaussian(500_000, 5, 50_000, TREES),
    "Gaussian 200,000 x 8": _gaussian(200_000, 8, 20_000, (*TREES, "intelex")),
    "Gaussian 100,000 x 12": _gaussian(100_000, 12, 10_000, (*TREES, "intelex")),
    "Gaussian 1,000,000 x 12": _gaussian(1_000_000, 12, 5_000, (*TREES, "intelex")),
    **{
        f"Small table: {name}": Workload(
            partial(datasets.small_table, name), (*DENSE, "intelex tree", "pykdtree")
        )
        for name in ("letter", "pendigits", "optdigits")
    },
    "One at a time: embeddings": Workload(
        datasets.embeddings, SINGLE, 2, "cosine", 10, 200, "single"
    ),
    "One at a time: Fashion-MNIST": Workload(datasets.fashion, SINGLE, queries=200, mode="single"),
    "Manhattan: Fashion-MNIST": Workload(datasets.fashion, DENSE, 5, "manhattan", queries=200),
    "Sparse TF-IDF 55,000, cosine": Workload(
        datasets.tfidf, ("sparse_dot_topn", "similaripy"), metric="cosine"
    ),
    "Embeddings, k = 100": Workload(datasets.embeddings, DENSE, 2, "cosine", 100),
    "Embeddings, k = 1,000": Workload(datasets.embeddings, DENSE, 2, "cosine", 1000, 2000),
    "Embeddings, search_self": Workload(datasets.embeddings, DENSE[:2], 2, "cosine", mode="self"),
    **{
        f"One knn() call, {rows:,} x {width}": _gaussian(
            rows, width, 10**7 // rows // 10 + 4, ("NumPy norm",), target=3, mode="call"
        )
        for rows, width in [(1000, 16), (1000, 128), (10_000, 16), (100_000, 64), (1_000_000, 16)]
    },
}
