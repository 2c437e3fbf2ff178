"""Some of a segment's rows, what has been learnt about them, and what has been built over them.

Structures are built when a search first finds them worth it. Two threads may build the same one at
once; that wastes a little time, where a lock would stall every search behind a build.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows
from nearkin.search.metrics import Metric
from nearkin.search.strategies import clusters, duplicates, guessing, planner
from nearkin.search.strategies.coordinates import sample_of
from nearkin.search.strategies.request import Members, SearchRequest
from nearkin.search.strategies.strategy import Plan, RowSurvey, Structure, Workload


class Built(NamedTuple):
    structure: Structure
    next_copy: NDArray[np.int32] | None

    def _with_copies(self, request: SearchRequest) -> SearchRequest:
        if self.next_copy is None:
            return request
        return dataclasses.replace(request, rules=request.rules._replace(next_copy=self.next_copy))

    def search(self, request: SearchRequest) -> None:
        self.structure.search(self._with_copies(request))

    def repeatable(self, request: SearchRequest) -> Callable[[], object]:
        return self.structure.repeatable(self._with_copies(request))


class Selection:
    def __init__(self, data: Rows, members: Members, metric: Metric) -> None:
        self._survey = RowSurvey(data, members, metric)
        self._built: dict[str, Built] = {}
        self._last: tuple[object, Plan] | None = None
        self._sample: Selection | None = None

    def plan(self, load: Workload, strategy: str) -> Plan:
        built = tuple(self._built)
        key = load.k, load.queries.bit_length(), load.batch.bit_length(), built
        last = self._last
        if last is None or last[0] != key:
            last = self._last = key, planner.choose(self._survey, load, built, strategy)
        return last[1]

    def footprint(self, plan: Plan) -> float:
        return planner.STRATEGIES[plan.strategy].footprint(self._survey, plan)

    def drop(self, strategy: str) -> None:
        self._built.pop(strategy, None)
        self._sample = None

    def built(self, plan: Plan, threads: int) -> Built:
        built = self._built.get(plan.strategy)
        if built is None:
            survey, strategy = self._survey, planner.STRATEGIES[plan.strategy]
            members, next_copy = survey.members, None
            if strategy.filters and duplicates.are_common(survey.data, members):
                members, next_copy = duplicates.chain(survey.data, members, threads)
            build = functools.partial(strategy.build, survey, plan=plan, threads=threads)
            is_coarse = strategy.is_coarse(survey)
            parts = clusters.find(survey.data, members, survey.metric, threads) if is_coarse else []
            built = Built(clusters.Clustered(parts, build) if parts else build(members), next_copy)
            self._built[plan.strategy] = built
        return built

    def search(self, plan: Plan, request: SearchRequest) -> None:
        built = self.built(plan, request.threads)
        gains = built.structure.gains_from_a_radius(request)
        if gains and guessing.pays(request, self._survey.count):
            guessing.search(request, self._search_sample, built.search)
        else:
            built.search(request)

    def _search_sample(self, request: SearchRequest) -> None:
        survey, sample, count = self._survey, self._sample, request.queries.shape[0]
        if sample is None:
            members = sample_of(survey.members, survey.count // guessing.STRIDE)
            sample = self._sample = Selection(survey.data, members, survey.metric)
        load = Workload(request.k, max(count, request.expected), count)
        plan = sample.plan(load, "auto")
        for other in sample._built.keys() - {plan.strategy}:
            sample.drop(other)
        sample.search(plan, request)
