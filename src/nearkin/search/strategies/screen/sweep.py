"""The screen's loop: each panel of rows in turn, for each group of a block's queries."""

import math

import numpy as np

from nearkin.search.kernels import shortlist
from nearkin.search.kernels.collector import Job, collect_run
from nearkin.search.kernels.counters import ABANDONED, COMPARED
from nearkin.search.kernels.jit import inline, kernel, short_loops
from nearkin.search.kernels.memory import Pointer, at, share, stack
from nearkin.search.kernels.shortlist import Shortlists
from nearkin.search.kernels.vectors import count_bits, lowest_bit
from nearkin.search.strategies.screen import regions
from nearkin.search.strategies.screen.comparing import HIT_WORDS
from nearkin.search.strategies.screen.hits import (
    ALL_RUNS,
    PADDED_PANEL,
    Screening,
    Sweep,
    open_panel,
    queries_of,
    screen_panel,
)
from nearkin.search.strategies.screen.tiles import MOST_QUERIES, PANEL, RADIUS, RUN

MOST_GROUPS = 256

_VALUES = MOST_QUERIES * PANEL


@inline
def _runs_in_reach(state: Sweep, group: int, low: int) -> int:
    screening = state.screening[0]
    if not screening.regions.boxes.size:
        return ALL_RUNS
    runs, queries = 0, queries_of(state, group)
    for query in queries:
        radius = screening.queries.terms[group, RADIUS, query - queries.start]
        margin = at(state.lists[0].reaches, query)[0] + radius
        runs |= regions.runs_within(screening.regions, low, query, margin)
    return runs


@inline
def _visit(shared: Pointer, group: int, low: int, high: int, most_measured: int) -> None:
    """Offer a panel to a group. A query is given up beyond `most_measured` rows."""
    state = shared[0]
    queries, abandoned = queries_of(state, group), state.abandoned[group]
    left = abandoned
    while left:
        members = at(state.screening[0].members, low)
        collect_run(state.job, queries.start + lowest_bit(left), members, high - low)
        left &= left - 1
    screened = len(queries) - count_bits(abandoned)
    runs = _runs_in_reach(state, group, low) if screened else 0
    settled = screen_panel(shared, group, low, high, runs) if runs else 0
    state.job[0].counts[COMPARED] += screened * min(high - low, count_bits(runs) * RUN)
    while settled:
        query = queries.start + lowest_bit(settled)
        settled &= settled - 1
        if shortlist.measured(state.lists[0], query) > most_measured:
            shortlist.settle(state.job, state.lists, query, query, True)
            at(state.lists[0].reaches, query)[0] = math.nan
            state.abandoned[group] |= 1 << (query - queries.start)
            state.job[0].counts[ABANDONED] += 1


@inline
def _scattering_step(count: int) -> int:
    """A step that visits all of `count` places in a scattered order, so sorted rows do no harm."""
    step = int(count * 0.618) | 1
    while True:
        a, b = step, count
        while b:
            a, b = b, a % b
        if a == 1:
            return step
        step += 1


@kernel
def sweep(job: Job, screening: Screening, lists: Shortlists, start: int, stop: int) -> None:
    """Offer every query the rows at positions `start` to `stop`."""
    short_loops()
    state = Sweep(
        share(job),
        share(screening),
        share(lists),
        stack(np.float32, _VALUES),
        stack(np.int64, HIT_WORDS),
        stack(np.int32, PADDED_PANEL),
        stack(np.int64, MOST_GROUPS),
    )
    shared = share(state)
    state.audiences[PANEL] = -1
    count, k = job.found.rows.shape
    groups, panel, stretch = (
        screening.queries.starts.shape[0],
        screening.panel,
        screening.stretch,
    )
    for query in range(count):
        shortlist.begin(state.job, lists, query, query, shortlist.can_tighten(state.job))

    firsts = stack(np.int64, MOST_GROUPS)
    for group in range(groups):
        state.abandoned[group] = 0
        first = regions.nearest_panel(
            screening.regions, queries_of(state, group).start, start, stop
        )
        open_panel(shared, group, first, min(first + panel, stop))
        job.counts[COMPARED] += len(queries_of(state, group)) * min(panel, stop - first)
        firsts[group] = first

    stretches = (stop - start + stretch - 1) // stretch
    step = _scattering_step(stretches)
    for visited in range(stretches):
        begin = start + visited * step % stretches * stretch
        most_measured = shortlist.patience(k, visited * stretch + (stop - start) // 8)
        for low in range(begin, min(begin + stretch, stop), panel):
            for group in range(groups):
                if low != firsts[group]:
                    _visit(shared, group, low, min(low + panel, stop), most_measured)

    for query in range(count):
        shortlist.settle(state.job, state.lists, query, query, True)
