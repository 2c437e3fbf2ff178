"""For large k, start each query from a guess at its k-th distance.

Meeting rows in no particular order, a search takes about k ln(rows / k) of them in before it ends
with k. A sample gives a distance that about 2k rows lie within, and starting from there saves most
of that work. The guess is only a radius: a query that finds k rows inside it has its exact answer,
and one that finds fewer is searched again without it.
"""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from nearkin.search.results import nothing_found
from nearkin.search.strategies.request import SearchRequest

STRIDE = 16  # the sample is one row in this many
_SMALLEST_K = 24
_FEWEST_QUERIES = 32
_DEVIATIONS = 2.6  # about 1 query in 200 is searched again


def suits(k: float, rows: int, queries: int) -> bool:
    return _SMALLEST_K <= k <= rows // 32 and queries >= _FEWEST_QUERIES


def pays(request: SearchRequest, rows: int) -> bool:
    return (
        suits(request.k, rows, request.queries.shape[0])
        and not request.found.filled.any()
        and bool(np.isinf(request.found.limits).all())
    )


def search(
    request: SearchRequest,
    search_sample: Callable[[SearchRequest], None],
    search_all: Callable[[SearchRequest], None],
) -> None:
    found, expected = request.found, request.k / STRIDE
    rank = math.ceil(expected + _DEVIATIONS * math.sqrt(expected) + 1)
    guesses = nothing_found(found.limits, rank)  # the limits are shared, so they carry over
    search_sample(dataclasses.replace(request, found=guesses, progress=None))
    search_all(request)

    short = np.flatnonzero((found.filled < request.k) & np.isfinite(found.limits))
    if len(short):
        found.filled[short], found.limits[short] = 0, np.inf
        with request.subset(short) as again:
            search_all(dataclasses.replace(again, progress=None))
