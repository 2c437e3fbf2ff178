"""From a vote to numbers that can be acted on, fitted to rows that the model did not see."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.model import Model
from nearkin.predict.scores import HeldOut, evenly
from nearkin.predict.targets import Labels, Quantities
from nearkin.predict.vote import Ballots
from nearkin.search.kernels import pool

INTERVAL = 0.8
_QUARTERS = (4, 1, 2, 3, 5, 6, 8, 12)
_FLOORS = 10.0 ** np.arange(-5, 1.1, 0.5)
_FITTED_ROWS, _FITTED_SHARES, _CACHED_SHARES = 20_000, 4_000_000, 1 << 14
_SPREAD_FLOOR = 0.3  # of the mean spread: a few neighbours may agree by luck


def _raised(values: NDArray[np.float64], quarters: int) -> NDArray[np.float64]:
    """Square roots and products round alike on every CPU, which `**` does not."""
    root = result = np.sqrt(np.sqrt(values))
    for _ in range(quarters - 1):
        result = result * root
    return result


class Probabilities(NamedTuple):
    """A class's probability follows (its share + floor) ^ (quarters / 4), so their order stays."""

    quarters: int = 4
    floor: float = 0.0

    def of(self, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        raised = _raised(shares + self.floor, self.quarters)
        return raised / raised.sum(axis=1, keepdims=True)

    @classmethod
    def fit(cls, model: Model, held: HeldOut) -> Self:
        assert isinstance(model.targets, Labels)
        count, rule = len(model.targets.counts), model.rule
        if count == 1:
            return cls()
        held = held.take(
            evenly(len(held.rows), max(min(_FITTED_ROWS, _FITTED_SHARES // count), 500)), rule.k
        )
        shares = rule.shares(held.ballots, count)
        own = shares[np.arange(len(shares)), held.truth]
        weights = (
            np.ones(len(own)) if rule.class_weights is None else rule.class_weights[held.truth]
        )
        # Half a row that loses a unanimous vote, so that a clean sample does not promise certainty.
        shares, own = np.vstack([shares, np.eye(1, count)]), np.append(own, 0)
        weights = np.append(weights / weights.mean(), 0.5)
        most = int(np.count_nonzero(shares, axis=1).max())  # the other classes have no share
        given = (shares if most == count else np.sort(shares)[:, -most:]).T.copy()

        losses = np.empty((len(_QUARTERS), len(_FLOORS)))
        for some in pool.slices(len(_FLOORS), _CACHED_SHARES // given.size + 1):
            floors = _FLOORS[some, None]
            root = raised = _raised(given[:, None] + floors, 1)
            own_loss = -np.einsum("ij,j->i", np.log(own + floors), weights)
            for quarters in range(1, max(_QUARTERS) + 1):
                if quarters in _QUARTERS:
                    wholes = raised.sum(axis=0) + (count - most) * floors ** (quarters / 4)
                    loss = np.einsum("ij,j->i", np.log(wholes), weights) + quarters / 4 * own_loss
                    losses[_QUARTERS.index(quarters), some] = loss
                raised = raised * root
        place, floor = divmod(int(losses.argmin()), len(_FLOORS))
        return cls(_QUARTERS[place], float(_FLOORS[floor]))


class Intervals(NamedTuple):
    """How many of (the neighbours' spread + floor) an interval reaches from their mean."""

    below: float = 0.0
    above: float = 0.0
    floor: float = 0.0

    def of(self, model: Model, ballots: Ballots) -> tuple[NDArray[np.float64], ...]:
        """The predictions, and the intervals' low and high ends."""
        means, spreads = _means_and_spreads(model, ballots)
        return (
            means,
            means - self.below * (spreads + self.floor),
            means + self.above * (spreads + self.floor),
        )

    @classmethod
    def fit(cls, model: Model, held: HeldOut) -> Self:
        """Split conformal prediction, with errors in units of the spread."""
        means, spreads = _means_and_spreads(model, held.take(slice(None), model.rule.k).ballots)
        floor = float(_SPREAD_FLOOR * spreads.mean() or 1)
        errors, tail = (held.truth - means) / (spreads + floor), (1 - INTERVAL) / 2
        low, high = np.quantile(errors, [tail, 1 - tail], method="weibull").tolist()
        return cls(max(-low, 0.0), max(high, 0.0), floor)


def _means_and_spreads(
    model: Model, ballots: Ballots
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    assert isinstance(model.targets, Quantities)
    means, squares = model.rule.mean(ballots).astype(np.float64).T
    return means, np.sqrt(np.maximum(squares - np.square(means - model.targets.centre), 0))


def calibrate(model: Model, held: HeldOut | None) -> Probabilities | Intervals:
    kind = Probabilities if isinstance(model.targets, Labels) else Intervals
    return kind() if held is None else kind.fit(model, held)
