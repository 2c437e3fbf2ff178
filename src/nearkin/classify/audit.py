"""Which labels their neighbours contradict, from a search that left each row out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.classify.sweep import LeftOut
from nearkin.classify.vote import vote

# A single wrong neighbour must not condemn a row, so an audit looks wider than a prediction needs.
DEFAULT_K = 15


class Suspects(NamedTuple):
    """Rows whose label is in doubt, the most doubtful first."""

    places: NDArray[np.int64]  # positions in the `LeftOut`
    suggested: NDArray[np.int64]  # the class that the neighbours vote for
    suspicion: NDArray[np.float64]  # its share of the vote less the share of the row's own class
    twin: NDArray[np.int64]  # an identical row of another class, or -1


def suspects(left: LeftOut, k: int, class_weights: NDArray[np.float64] | None = None) -> Suspects:
    """Rows that lose the vote of their `k` neighbours or that disagree with an identical row.

    A neighbour's weight falls with its rank rather than its distance, so that suspicion means the
    same in dense and sparse regions.
    """
    classes = left.classes[:, :k]
    weights = np.broadcast_to(1 / np.sqrt(np.arange(1.0, k + 1)), classes.shape)
    if class_weights is not None:
        weights = weights * class_weights[classes]
    votes = vote(classes, weights, "nearest")
    own_share = weights.sum(axis=1, where=classes == left.truth[:, None]) / weights.sum(axis=1)
    outvoted = votes.winner != left.truth
    suspicion = np.where(outvoted, np.maximum(votes.share - own_share, 0), 0)
    twin = _twins(left)
    places = np.flatnonzero(outvoted | (twin >= 0))
    # Among unanimous votes, the row that is closest to its accusers is the surest mistake.
    order = np.lexsort((left.neighbors.distances[places, 0], -suspicion[places].round(12)))
    places = places[order]
    return Suspects(places, votes.winner[places], suspicion[places], twin[places])


def _twins(left: LeftOut) -> NDArray[np.int64]:
    """For each row, the first identical row of another class, or -1.

    Equal distances come in order of row number, so the lower of a row and its first neighbour at
    distance 0 names the whole set of its copies, however many there are.
    """
    twin = np.full(len(left.rows), -1)
    copies = np.flatnonzero(left.neighbors.distances[:, 0] == 0)
    rows, classes = left.rows[copies], left.truth[copies]
    sets = np.minimum(rows, left.neighbors.rows[copies, 0])
    _, first, sets = np.unique(sets, return_index=True, return_inverse=True)
    differs = classes != classes[first][sets]
    first_to_differ = np.full(len(first), -1)
    contested, place = np.unique(sets[differs], return_index=True)
    first_to_differ[contested] = rows[differs][place]
    twin[copies] = np.where(differs, rows[first][sets], first_to_differ[sets])
    return twin
