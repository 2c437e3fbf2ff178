"""What every strategy provides, and what it is given to go by."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from nearkin.search.inputs import Rows
from nearkin.search.kernels.matrix import frozen
from nearkin.search.metrics import Metric
from nearkin.search.strategies import costs
from nearkin.search.strategies.costs import Work
from nearkin.search.strategies.request import NO_INTEGERS, Members, SearchRequest

Finding = TypeVar("Finding")


class Workload(NamedTuple):
    k: float
    queries: int  # all that a structure is expected to answer
    batch: int  # how many of them come at once


class Plan(NamedTuple):
    """A strategy, with the core-seconds that it is expected to take."""

    strategy: str
    build_seconds: float
    query_seconds: float
    components: int = 0  # what a projection keeps

    def total(self, load: Workload) -> float:
        return self.build_seconds + load.queries * self.query_seconds


class Estimate(NamedTuple):
    """The work of building a structure, and of one query."""

    building: Work
    searching: Work
    components: int = 0

    def plan(self, strategy: str) -> Plan:
        seconds = costs.seconds(self.building), costs.seconds(self.searching)
        return Plan(strategy, *seconds, self.components)


class RowSurvey:
    """Some rows, and what strategies have learnt from samples of them."""

    def __init__(self, data: Rows, members: Members, metric: Metric) -> None:
        self.data, self.members, self.metric = data, members, metric
        self.count, self.width = len(members), data.shape[1]
        self._learnt: dict[Callable[[RowSurvey], Any], Any] = {}

    def learn(self, study: Callable[["RowSurvey"], Finding]) -> Finding:
        """`study(self)`, remembered. It takes no lock, which a forked child could inherit held."""
        if study not in self._learnt:
            self._learnt[study] = study(self)
        return self._learnt[study]


class Structure:
    """What a strategy builds over some rows."""

    def search(self, request: SearchRequest) -> object:
        raise NotImplementedError

    def gains_from_a_radius(self, request: SearchRequest) -> bool:
        """As a filter does that meets rows in no useful order."""
        return False

    def repeatable(self, request: SearchRequest) -> Callable[[], object]:
        """`search` for one float64 query that the caller overwrites, set up once for many calls."""
        return lambda: self.search(request)


class Unbuilt(Structure):
    """What reads the stored rows as they are: all of them, unless it is given some."""

    def __init__(self, members: Members | None = None) -> None:
        self._members = NO_INTEGERS if members is None else frozen(members)

    def _count(self, request: SearchRequest) -> int:
        return request.data.shape[0] if self._members is NO_INTEGERS else len(self._members)


class Strategy:
    name: str
    filters = True  # whether it builds a filter, which repeated rows would defeat

    def serves(self, data: Rows, metric: Metric) -> bool:
        raise NotImplementedError

    def cost(self, survey: RowSurvey, load: Workload, rival: float) -> Estimate | None:
        """None if it is unlikely to beat `rival` seconds by enough to pay for finding out."""
        raise NotImplementedError

    def footprint(self, survey: RowSurvey, plan: Plan) -> float:
        """About how many bytes the structure would keep."""
        return 0

    def is_coarse(self, survey: RowSurvey) -> bool:
        """Whether its errors grow with the rows' distance from the centre of its members."""
        return False

    def build(self, survey: RowSurvey, members: Members, plan: Plan, threads: int) -> Structure:
        """A structure over `members`: the survey's, less any copies."""
        raise NotImplementedError
