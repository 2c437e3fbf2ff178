"""`knn`: the whole job in one call."""

import functools
from typing import Any

import numpy as np

from nearkin.predict import targets
from nearkin.predict.rule import Rule, Weighting, check_options
from nearkin.predict.vote import Ballots
from nearkin.search import inputs, naming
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

    Parameters
    ----------
    X_train : array, frame of numbers or sparse array, of shape (rows, columns)
        The training rows.
    y_train : sequence
        A label of any hashable type for each row. A row whose label is None, NaN or blank text is
        unlabelled, and never a neighbour.
    X_new : array of shape (columns,) or (queries, columns)
        One point, or several. Frames with the same column names are matched by them.
    k : int
        How many neighbours vote. Of rows at equal distances, the earlier come first.
    metric, p
        The distance, as for `Index`.
    weights : {"uniform", "distance", "softmax"} or function of the distances
        How much a neighbour counts: 1, 1 / distance, or exp(-distance / 0.07).
    ties : {"lowest", "nearest"}
        Whether a tied vote goes to the lowest label, or to the one with the nearest neighbour.
    n_jobs : int, optional
        The most threads to use. By default, one for each core.

    Returns
    -------
    label or array
        A plain Python label for one point, and an array of labels for a 2-D `X_new`.

    Examples
    --------
    >>> knn([[1, 2], [2, 3], [8, 9]], ["low", "low", "high"], [2, 2], k=1)
    'low'
    """
    check_options(weights, ties)
    if type(X_train) is not np.ndarray:
        X_new = naming.in_order(X_new, naming.column_names(X_train))
    data = inputs.as_rows(X_train, "X_train")
    queries = inputs.as_rows(X_new, "X_new", accept_one=True)
    inputs.check_width(queries, "X_new", data.shape[1])
    labels = targets.as_labels(y_train, "y_train")
    if len(labels) != data.shape[0]:
        raise ValueError(
            f"X_train has {data.shape[0]} rows but y_train has {len(labels)} labels: "
            "give one label for each row"
        )

    search = functools.partial(search_once, data, queries, k, metric, p=p, n_jobs=n_jobs)
    may_be_blank = labels.dtype.kind not in "biu"
    # For one point, looking only at its neighbours' labels usually saves a pass over all of them.
    found = search() if queries.shape[0] == 1 or not may_be_blank else None
    if found is None or (may_be_blank and targets.blank(labels[found.rows]).any()):
        labelled = ~targets.blank(labels)
        count = np.count_nonzero(labelled)
        if count < min(inputs.check_count(k), len(labels)):
            raise ValueError(f"k is {k} but only {count} rows have a label: lower k or label more")
        found = search(where=None if count == len(labels) else labelled)

    rule = Rule(k, weights, ties)
    if labels.dtype.kind == "i":
        winners = rule.winners(Ballots(found.distances, labels[found.rows]))
        winners = winners.astype(labels.dtype, copy=False)
    else:
        if found.rows.size < len(labels) or targets.blank(labels).any():
            names, classes = targets.encode(labels[found.rows])
        else:
            names, classes = targets.encode(labels)
            classes = classes[found.rows]
        if names.dtype == object and set(map(type, names)) in ({int}, {bool}):
            names = targets.as_labels(names.tolist(), "y_train")  # only the gaps needed objects
        winners = names[rule.winners(Ballots(found.distances, classes))]
    return winners.item() if queries.shape[0] == 1 and np.ndim(X_new) == 1 else winners
