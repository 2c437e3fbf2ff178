"""Choosing a strategy: the one whose building and searching should take the least time.

Estimates only have to rank the strategies, and a wrong one costs time, never a result.
"""

import math
from collections.abc import Container

from nearkin.search.inputs import Rows
from nearkin.search.metrics import Metric
from nearkin.search.strategies.inverted import InvertedStrategy
from nearkin.search.strategies.products import ProductsStrategy
from nearkin.search.strategies.scan import ScanStrategy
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


def applicable(data: Rows, metric: Metric) -> list[str]:
    return [name for name, strategy in STRATEGIES.items() if strategy.serves(data, metric)]


def choose(survey: RowSurvey, load: Workload, built: Container[str], forced: str = "auto") -> Plan:
    """The cheapest plan, or the `forced` one. What is `built` costs nothing more to build."""
    best = Plan("", math.inf, 0)
    names = applicable(survey.data, survey.metric)
    for name in [forced] if forced in names else names:
        rival = math.inf if name in built else best.total(load)
        estimate = STRATEGIES[name].cost(survey, load, rival)
        if estimate is not None:
            plan = estimate.plan(name)
            plan = plan._replace(build_seconds=0) if name in built else plan
            best = min(best, plan, key=lambda each: each.total(load))
    return best
