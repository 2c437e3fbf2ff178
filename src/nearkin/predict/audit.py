"""Which labels their neighbours contradict, from a search that left each row out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.sweep import LeftOut
from nearkin.predict.vote import vote

# A few wrong neighbours must not condemn a row, so an audit looks wider than a prediction needs.
# The constants were set by flipping 5% of the labels of optdigits and pendigits.
DEFAULT_K = 30
_FALLOFF = 5  # the farthest neighbour weighs exp(-5) of a copy, so that a small class can stand
_DOUBT = 0.02  # the share of a vote that counts as next to nothing


class Suspects(NamedTuple):
    """Rows whose label is in doubt, the most doubtful first."""

    rows: NDArray[np.int64]
    suggested: NDArray[np.int64]  # the class that the neighbours vote for
    suspicion: NDArray[np.float64]  # 0 if the row's own class does as well, 1 if unanimous
    twin: NDArray[np.int64]  # an identical row of another class, or -1


def suspects(left: LeftOut, k: int, class_weights: NDArray[np.float64] | None = None) -> Suspects:
    """Rows that lose the vote of their `k` neighbours or that disagree with an identical row.

    `left` must hold every row. The vote is taken twice, the second time with little weight for the
    neighbours that lost their own, so that two wrong labels cannot vouch for each other.
    """
    distances, rows = left.neighbors.distances[:, :k], left.neighbors.rows[:, :k]
    classes = left.classes[:, :k]
    farthest = distances[:, -1:]
    nearness = np.exp(-_FALLOFF * distances / np.where(farthest > 0, farthest, 1))
    if class_weights is not None:
        nearness *= class_weights[classes]
    agrees = classes == left.truth[:, None]
    suspicion = np.zeros(len(classes))
    for _ in range(2):
        weights = nearness * (1 + _DOUBT - suspicion)[rows]
        votes = vote(classes, weights, "nearest")
        lead = votes.share - weights.sum(axis=1, where=agrees) / weights.sum(axis=1)
        outvoted = votes.winner != left.truth
        suspicion = np.where(outvoted, lead.clip(0) * (1 + _DOUBT) / (votes.share + _DOUBT), 0)
    twin = _twins(left)
    listed = np.flatnonzero(outvoted | (twin >= 0))
    # Among unanimous votes, the row that is closest to its accusers is the surest mistake.
    listed = listed[np.lexsort((distances[listed, 0], -suspicion[listed].round(12)))]
    return Suspects(listed, votes.winner[listed], suspicion[listed], twin[listed])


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
