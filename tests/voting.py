"""The slow, obvious twin of a vote in which tied rows share the last places."""

import numpy as np


def seats(distances, k):
    """How much of a place each row holds."""
    last = np.sort(distances)[k - 1]
    nearer, tied = distances < last, distances == last
    return nearer + tied * (k - nearer.sum()) / tied.sum()


def shared_places(distances, classes, k, weights=1):
    return np.bincount(classes, seats(distances, k) * weights, 3)
