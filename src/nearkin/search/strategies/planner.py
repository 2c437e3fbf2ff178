"""Choosing a strategy: the one whose building and searching should take the least time.

Estimates only have to rank the strategies, and a wrong one costs time, never a result.
"""

import math
from collections.abc import Container

from nearkin.search.inputs import Rows, is_sparse
from nearkin.search.metrics import Metric
from nearkin.search.strategies import costs
from nearkin.search.strategies.inverted import InvertedStrategy
from nearkin.search.strategies.products import Products, ProductsStrategy, products_work
from nearkin.search.strategies.scan import Scan, ScanStrategy, scan_work
from nearkin.search.strategies.screen import ProjectionStrategy, ScreenStrategy, SortedStrategy
from nearkin.search.strategies.strategy import Plan, RowSurvey, Strategy, Workload
from nearkin.search.strategies.tree import TreeStrategy

# Those that cost the most to estimate come last, when there is a good plan to measure that against.
STRATEGIES: dict[str, Strategy] = {
    strategy.name: strategy
    for strategy in (
        ScanStrategy(),
        InvertedStrategy(),
        ProductsStrategy(),
        ScreenStrategy(),
        SortedStrategy(),
        TreeStrategy(),
        ProjectionStrategy(),
    )
}
UNBUILT = {"scan": Scan(), "products": Products()}
_SMALLEST_BUILD = 300e-6  # seconds; no structure is planned and built in less
_SMALLEST_SPARSE_BUILD = 700e-6  # each call to SciPy takes tens of microseconds
_COLUMN_SECONDS = 120e-6  # up to 8 columns: each leaves a small structure less to gain on products
_REPAYING = 2  # new memory slows a first encoding, and the codes must still be searched


def applicable(data: Rows, metric: Metric) -> list[str]:
    return [name for name, strategy in STRATEGIES.items() if strategy.serves(data, metric)]


def _smallest_build(data: Rows) -> float:
    return _SMALLEST_SPARSE_BUILD if is_sparse(data) else _SMALLEST_BUILD


def without_building(data: Rows, metric: Metric, load: Workload) -> Plan | None:
    """The plan for a search of all rows that is over before anything could be built."""
    count = data.shape[0]
    best = Plan("scan", 0, costs.seconds(scan_work(data, metric, count, load)))
    building = _smallest_build(data)
    is_long = best.total(load) > costs.PRICES["products: call"]
    if load.queries == 1:  # from cache, too little is gained to be worth compiling another kernel
        is_long = costs.stored_bytes(data) > 2 * costs.CACHE_BYTES
    if is_long and STRATEGIES["products"].serves(data, metric):
        seconds = costs.seconds(products_work(data, metric, count, load))
        best = Plan("products", 0, seconds) if seconds < best.query_seconds else best
        building += _COLUMN_SECONDS * min(data.shape[1], 8)
        building += _REPAYING * costs.seconds({"screen: encode": count * max(data.shape[1], 16)})
    return best if load.queries == 1 or best.total(load) < building else None


def choose(survey: RowSurvey, load: Workload, built: Container[str], forced: str = "auto") -> Plan:
    """The cheapest plan, or the `forced` one. What is `built` costs nothing more to build."""
    best = Plan("", math.inf, 0)
    names = applicable(survey.data, survey.metric)
    for name in [forced] if forced in names else names:
        rival = math.inf if name in built else best.total(load)
        if name not in UNBUILT and rival < _smallest_build(survey.data):
            continue
        estimate = STRATEGIES[name].cost(survey, load, rival)
        if estimate is not None:
            plan = estimate.plan(name)
            plan = plan._replace(build_seconds=0) if name in built else plan
            best = min(best, plan, key=lambda each: each.total(load))
    return best
