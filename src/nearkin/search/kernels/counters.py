"""How much work searches have done, which shows how well their filters prune."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Counters(NamedTuple):
    """Totals over searches. A plain scan would have `measured` every row for every query."""

    compared: int  # pairs of a query and a row for which a filter computed a bound
    listed: int  # those that it could not rule out at once
    measured: int  # pairs whose float64 distance was computed
    abandoned: int  # times that a filter gave a query up to the scan, for pruning too little


COMPARED, LISTED, MEASURED, ABANDONED = range(len(Counters._fields))


def no_counts() -> NDArray[np.int64]:
    return np.zeros(len(Counters._fields), np.int64)
