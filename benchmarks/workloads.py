"""What is timed, against whom, and the ratio aimed for."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import datasets

PRODUCT = ("bare product",)  # no search that is built on BLAS can be faster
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
    "Fashion-MNIST 60,000 x 784": Workload(datasets.fashion, (*PRODUCT, "intelex"), 6),
    "Embeddings 60,000 x 384, cosine": Workload(
        datasets.embeddings, (*PRODUCT, "intelex"), 3, "cosine"
    ),
    **{
        f"Gaussian {rows:,} x {width:,}": _gaussian(rows, width, queries, peers, target=3)
        for rows, width, queries, peers in [
            *((100_000, width, 5_000, (*PRODUCT, "intelex")) for width in (16, 32, 64, 128)),
            (100_000, 384, 5_000, PRODUCT),
            (100_000, 768, 5_000, PRODUCT),
            (40_000, 1536, 2_000, PRODUCT),
            (20_000, 24, 2_000, (*PRODUCT, "intelex")),
            (20_000, 200, 2_000, (*PRODUCT, "intelex")),
            (1_000_000, 48, 2_000, PRODUCT),
        ]
    },
    "Places 185,000 x 2": Workload(datasets.places, TREES, 2.5),
    "Gaussian 100,000 x 2": _gaussian(100_000, 2, 50_000, TREES, target=2.5),
    "Gaussian 1,000,000 x 3": _gaussian(1_000_000, 3, 200_000, TREES, target=2.5),
    "Gaussian 500,000 x 5": _gaussian(500_000, 5, 50_000, TREES, target=2.5),
    "Gaussian 200,000 x 8": _gaussian(200_000, 8, 20_000, (*TREES, "intelex"), target=2.5),
    "Gaussian 100,000 x 12": _gaussian(100_000, 12, 10_000, (*TREES, "intelex"), target=2.5),
    "Gaussian 1,000,000 x 12": _gaussian(
        1_000_000, 12, 5_000, ("intelex", "intelex tree", "quitefastmst"), target=2.5
    ),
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
    "Manhattan: Fashion-MNIST": Workload(datasets.fashion, DENSE[:2], 5, "manhattan", queries=200),
    "Sparse TF-IDF 55,000, cosine": Workload(
        datasets.tfidf, ("sparse_dot_topn", "similaripy"), metric="cosine"
    ),
    "Embeddings, k = 100": Workload(datasets.embeddings, PRODUCT, 2, "cosine", 100),
    "Gaussian 100,000 x 96, k = 100": _gaussian(100_000, 96, 5_000, PRODUCT, k=100),
    "Embeddings, k = 1,000": Workload(datasets.embeddings, DENSE, 2, "cosine", 1000, 2000),
    "Embeddings, search_self": Workload(datasets.embeddings, PRODUCT, 3, "cosine", mode="self"),
    **{
        f"Fresh index: embeddings, {count} queries": Workload(
            datasets.embeddings, DENSE, 1, "cosine", queries=count
        )
        for count in (3, 30, 300)
    },
    "Fresh index: 50,000 x 100, 30 queries": _gaussian(50_000, 100, 30, DENSE, target=1),
    **{
        f"Bits 100,000 x {width:,}": Workload(
            partial(datasets.bits, 100_000, width, 2_000), ("FAISS binary",), metric="hamming"
        )
        for width in (256, 1024, 2048)
    },
    **{
        f"One knn() call, {rows:,} x {width}": _gaussian(
            rows, width, 10**7 // rows // 10 + 4, ("NumPy norm",), target=3, mode="call"
        )
        for rows, width in [(1000, 16), (1000, 128), (10_000, 16), (100_000, 64), (1_000_000, 16)]
    },
}
