"""`knn`: the whole job in one call."""

import functools
from typing import Any

import numpy as np

from nearkin.predict import labels as labelling
from nearkin.predict.vote import Weighting, check_options, vote, weigh
from nearkin.search import inputs
from nearkin.search.pairwise import search_once


def knn(
    X_train: Any,
    y_train: Any,
    X_new: Any,
    k: int,
    *,
    metric: str = "euclidean",
    p: float = 2,
    weights: Weighting = "uniform",
    ties: str = "lowest",
    n_jobs: int | None = None,
) -> Any:
    """The label that the `k` training rows nearest to `X_new` vote for.

    One point gives a plain Python label, and a 2-D `X_new` an array of them. Rows whose label is
    None, NaN or empty text are unlabelled and never neighbours. `weights="distance"` gives a
    neighbour 1 / distance. A tied vote goes to the lowest label, or with `ties="nearest"` to the
    label of the nearest neighbour among those tied.
    """
    check_options(weights, ties)
    data = inputs.as_rows(X_train, "X_train")
    queries = inputs.as_rows(X_new, "X_new", accept_one=True)
    inputs.check_width(queries, "X_new", data.shape[1])
    labels = labelling.as_labels(y_train, "y_train")
    if len(labels) != data.shape[0]:
        raise ValueError(
            f"X_train has {data.shape[0]} rows but y_train has {len(labels)} labels: "
            "give one label for each row"
        )

    search = functools.partial(search_once, data, queries, k, metric, p=p, n_jobs=n_jobs)
    may_be_blank = labels.dtype.kind not in "biu"
    # For one point, looking only at its neighbours' labels usually saves a pass over all of them.
    found = search() if queries.shape[0] == 1 or not may_be_blank else None
    if found is None or (may_be_blank and labelling.blank(labels[found.rows]).any()):
        labelled = ~labelling.blank(labels)
        count = np.count_nonzero(labelled)
        if count < min(inputs.check_count(k), len(labels)):
            raise ValueError(f"k is {k} but only {count} rows have a label: lower k or label more")
        found = search(where=None if count == len(labels) else labelled)

    weight = weigh(found.distances, weights)
    if labels.dtype.kind == "i":
        winners = vote(labels[found.rows], weight, ties).winner.astype(labels.dtype, copy=False)
    else:
        if found.rows.size < len(labels) or labelling.blank(labels).any():
            distinct, classes = labelling.encode(labels[found.rows])
        else:
            distinct, classes = labelling.encode(labels)
            classes = classes[found.rows]
        winners = distinct[vote(classes, weight, ties).winner]
    return winners.item() if queries.shape[0] == 1 and np.ndim(X_new) == 1 else winners
