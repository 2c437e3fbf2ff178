"""What a segment has built, kept within a memory budget.

A structure that is over the budget by itself is held alone.
"""

from nearkin.search.inputs import Rows
from nearkin.search.strategies import costs
from nearkin.search.strategies.selection import Selection
from nearkin.search.strategies.strategy import Plan

# With row numbers, a mask and the samples for guessing, this makes the 0.4 and 32 of the manual.
_SHARE, _ROW_BYTES, _SMALLEST_BUDGET = 0.35, 20, 1 << 23


class Holdings:
    def __init__(self, data: Rows) -> None:
        budget = _SHARE * costs.stored_bytes(data) + _ROW_BYTES * data.shape[0]
        self._budget = max(budget, _SMALLEST_BUDGET)
        self._sizes: dict[tuple[Selection, str], float] = {}  # the most recently used last
        self.queries_since_build = 0

    def _fits(self, size: float) -> bool:
        held = sum(list(self._sizes.values()))
        return not (size and held) or size + held <= self._budget

    def has_room(self, selection: Selection, plan: Plan) -> bool:
        """Whether a plan can be followed without dropping anything."""
        return (selection, plan.strategy) in self._sizes or self._fits(selection.footprint(plan))

    def make_room(self, selection: Selection, plan: Plan) -> None:
        """Note that a plan is about to be followed, and drop the least recently used to fit it."""
        key = selection, plan.strategy
        size = self._sizes.pop(key, None)
        if size is None and (size := selection.footprint(plan)):
            self.queries_since_build = 0
            for oldest in list(self._sizes):
                if not self._fits(size):
                    self._drop(oldest)
        if size:
            self._sizes[key] = size

    def drop_all_but(self, selection: Selection) -> None:
        for key in list(self._sizes):
            if key[0] is not selection:
                self._drop(key)

    def _drop(self, key: tuple[Selection, str]) -> None:
        self._sizes.pop(key, None)
        key[0].drop(key[1])
