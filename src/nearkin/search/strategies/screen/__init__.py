"""The screen: compare every row with every query in bytes, and measure only what survives.

A coder (`coders.py`) turns points into bytes with an error radius, a tile (`tiles.py`) compares
them on this CPU, a row order (`regions.py`) may let it skip runs of rows, and `sweep.py` turns its
hits into candidates. The sorted strategy bounds whole runs of narrow rows at once. The projection
strategy first drops the directions in which the data hardly varies.
"""

import math

import numpy as np

from nearkin.search.inputs import Rows, is_sparse
from nearkin.search.kernels.matrix import round_up
from nearkin.search.kernels.packed import Bits, as_flags
from nearkin.search.kernels.simd import LANES
from nearkin.search.metrics import Metric, Norm, Space
from nearkin.search.strategies import coordinates, costs, guessing
from nearkin.search.strategies.costs import Work
from nearkin.search.strategies.request import Members
from nearkin.search.strategies.screen import (
    choice,
    coders,
    codes,
    projection,
    regions,
    run_bounds,
    sorted_screen,
)
from nearkin.search.strategies.screen.screen import Screen, tile_work
from nearkin.search.strategies.screen.tiles import TERMS, Kind
from nearkin.search.strategies.strategy import Estimate, Plan, RowSurvey, Strategy, Workload

_NARROWEST_PROJECTION = 96
_FLAT = 0.6  # effective rank over width, above which no projection helps
_SURVIVORS_OVER_TRIAL = 4  # by the counters: 1.4 on Gaussian rows, 4 on images and 10 on clusters
_TERM_BYTES = 4 * TERMS
_GAUSSIAN_SPREAD = 8  # the widest of a sample's columns, in mean deviations


def _kind(metric: Metric) -> Kind:
    geometry = metric.geometry
    if geometry.is_discrete:
        return Kind.BITS
    return Kind.LEVELS if geometry.norm is Norm.SUM else Kind.DOT


def _sweeping(survey: RowSurvey, code_bytes: int, load: Workload, survivors: float) -> Work:
    """One query's work. `survivors` are measured beside its k neighbours."""
    tile, count = choice.candidates(_kind(survey.metric))[0], survey.count
    guessed = guessing.suits(load.k, count, load.batch)
    listed = 4 * load.k if guessed else costs.candidates(load.k, count)
    return costs.together(
        tile_work(tile, code_bytes, count * (1 + guessed / guessing.STRIDE), load.batch),
        costs.measuring(survey.data, survey.metric, min(load.k + survivors, count), scattered=True),
        costs.streaming(count * (code_bytes + _TERM_BYTES), load.batch),
        {"screen: candidate": listed + 2 * survivors, "screen: query byte": code_bytes},
        {"screen: query": 1 + guessed, "result: neighbour": load.k},
        costs.calling("screen", load.batch),
    )


def _encoding(survey: RowSurvey, code_bytes: int) -> Work:
    per_byte = "screen: encode bits" if survey.metric.geometry.is_discrete else "screen: encode"
    encoded = survey.count * round_up(code_bytes, LANES)
    return {"screen: build": 1, "screen: row": survey.count, per_byte: encoded}


def _code_bytes(survey: RowSurvey) -> int:
    return -(-survey.width // 8) if survey.metric.geometry.is_discrete else survey.width


def _unevenness(survey: RowSurvey) -> tuple[float, float]:
    """How much coarser the levels are than on Gaussian rows, and how many columns matter."""
    _, spreads, deviations, are_bytes = coordinates.ranges_of(survey.data, survey.members)
    if are_bytes or not spreads.any():
        return 1, survey.width
    shares = np.maximum(deviations[spreads > 0] / spreads.max(), 1e-9)
    return 1 / (_GAUSSIAN_SPREAD * shares.mean()), shares.sum() ** 2 / np.square(shares).sum()


def _survivors(survey: RowSurvey, k: float) -> float:
    """The codes' error looms large in few columns, where neighbours are close, and in very many.

    Under manhattan every column adds an error in steps of the widest, however little it varies.
    """
    coarseness, columns, power = 1.0, float(survey.width), min(survey.width, 4.0)
    if _kind(survey.metric) is Kind.LEVELS:
        coarseness, columns = survey.learn(_unevenness)
        power = min(columns, 2 * columns**0.5)
    error_over_distance = 0.03 * coarseness * (survey.count / k) ** (1 / columns)
    growth = math.exp(min(power * math.log1p(error_over_distance), 30))
    return min(k * (growth - 1 + survey.width / 400), survey.count)


def _looks_binary(survey: RowSurvey) -> bool:
    sample = survey.data[coordinates.sample_of(survey.members, 64)]
    return isinstance(sample, Bits) or as_flags(sample) is not None


def _centred(survey: RowSurvey) -> coordinates.Coordinates:
    return coordinates.centred(survey.data, survey.members, survey.metric)


class ScreenStrategy(Strategy):
    name = "screen"

    def serves(self, data: Rows, metric: Metric) -> bool:
        geometry = metric.geometry
        suits = geometry.has_dot_products or geometry.norm is Norm.SUM or geometry.is_discrete
        return suits and not is_sparse(data) and data.shape[1] <= codes.WIDEST

    def cost(self, survey: RowSurvey, load: Workload, rival: float) -> Estimate | None:
        is_hamming = survey.metric.geometry.space is Space.CELLS
        if rival < math.inf and is_hamming and not survey.learn(_looks_binary):
            return None  # the bound is weak for values other than 0 and 1
        looking = 2e-4 + survey.width * 1e-6  # seconds, to see how coarse the levels would be
        if _kind(survey.metric) is Kind.LEVELS and rival < 6 * looking:
            return None
        code_bytes = _code_bytes(survey)
        survivors = _survivors(survey, load.k)
        return Estimate(
            _encoding(survey, code_bytes), _sweeping(survey, code_bytes, load, survivors)
        )

    def footprint(self, survey: RowSurvey, plan: Plan) -> float:
        return survey.count * (round_up(_code_bytes(survey), 8) + _TERM_BYTES)

    def is_coarse(self, survey: RowSurvey) -> bool:
        return not survey.metric.geometry.is_discrete

    def build(self, survey: RowSurvey, members: Members, plan: Plan, threads: int) -> Screen:
        kind, coder = _kind(survey.metric), coders.Coder()
        if kind is Kind.BITS:
            coder = coders.BitCoder(survey.width, survey.metric.geometry.space)
        elif kind is Kind.LEVELS:
            coder = coders.LevelCoder(coordinates.in_byte_range(survey.data, members))
        else:
            coder = coders.ScaledCoder(coordinates.centred(survey.data, members, survey.metric))
        return Screen(survey.data, coder, regions.RowOrder(members), threads)


class SortedStrategy(ScreenStrategy):
    name = sorted_screen.NAME

    def serves(self, data: Rows, metric: Metric) -> bool:
        is_narrow = isinstance(data, np.ndarray) and data.shape[1] <= run_bounds.WIDEST
        return is_narrow and metric.geometry.has_dot_products

    def cost(self, survey: RowSurvey, load: Workload, rival: float) -> Estimate | None:
        count, width = survey.count, survey.width
        encoded = count * round_up(width, LANES)
        building: Work = {"screen: build": 1, "sorted: row": count, "sorted: encode": encoded}
        survivors = _survivors(survey, load.k)
        if not sorted_screen.suits(load.k, count, load.batch):
            return Estimate(building, _sweeping(survey, width, load, survivors))
        tile = choice.candidates(Kind.DOT)[0]
        pairs = count * round_up(load.batch, run_bounds.GROUP) / load.batch
        listed = (load.k + survivors) * (1 + math.log(sorted_screen.stretches(count, width)))
        searching = costs.measuring(survey.data, survey.metric, load.k + survivors, scattered=True)
        searching |= {f"dot {tile.name}: byte": pairs * width, f"dot {tile.name}: run pair": pairs}
        searching |= {"sorted: candidate": listed, "sorted: candidate byte": listed * width}
        searching |= {"sorted: query": 1, "result: neighbour": load.k}
        return Estimate(building, searching | costs.calling("screen", load.batch))

    def footprint(self, survey: RowSurvey, plan: Plan) -> float:
        return super().footprint(survey, plan) + survey.count * 5  # with order and runs

    def build(self, survey: RowSurvey, members: Members, plan: Plan, threads: int) -> Screen:
        space = coordinates.centred(survey.data, members, survey.metric)
        return sorted_screen.SortedScreen(survey.data, space, members, threads)


def _flatness(survey: RowSurvey) -> float:
    return projection.flatness(survey.data, survey.members, survey.learn(_centred))


def _is_worth_a_trial(survey: RowSurvey, rival: float) -> bool:
    """The flatter the spectrum, the less there is to gain, so the longer the search must be."""
    looking = 0.02 + survey.width * 1e-4  # seconds, for the spectrum and the trial
    if survey.width < _NARROWEST_PROJECTION or rival < 5 * looking:
        return False
    flatness = survey.learn(_flatness)
    return flatness < _FLAT and rival > (5 + 300 * flatness**2) * looking


def _spectrum(survey: RowSurvey) -> projection.Spectrum:
    return projection.Spectrum.of(survey.data, survey.members, survey.learn(_centred))


def _trial(survey: RowSurvey) -> projection.ProjectionTrial:
    return survey.learn(_spectrum).trial(survey.data, survey.members)


class ProjectionStrategy(Strategy):
    name = "projection"

    def serves(self, data: Rows, metric: Metric) -> bool:
        return (
            metric.geometry.has_dot_products
            and isinstance(data, np.ndarray)
            and projection.STRIP < data.shape[1] <= codes.WIDEST
        )

    def cost(self, survey: RowSurvey, load: Workload, rival: float) -> Estimate | None:
        if rival < math.inf and not _is_worth_a_trial(survey, rival):
            return None
        trial = survey.learn(_trial)

        def estimate(components: int) -> Estimate:
            share = trial.survivors(components, load.k / survey.count)
            survivors = share * survey.count * _SURVIVORS_OVER_TRIAL
            products = survey.width * components
            building = _encoding(survey, survey.width + components)
            building["projection: product"] = survey.count * products
            building["projection: value"] = survey.count * survey.width
            code_bytes = components + projection.REMAINDER_COLUMNS
            searching = _sweeping(survey, code_bytes, load, survivors)
            searching |= {"projection: product": products, "projection: value": survey.width}
            return Estimate(building, searching, components)

        return min(map(estimate, trial.counts), key=lambda each: each.plan(self.name).total(load))

    def footprint(self, survey: RowSurvey, plan: Plan) -> float:
        return survey.count * (plan.components + 8 + _TERM_BYTES + 8)  # with order and boxes

    def build(self, survey: RowSurvey, members: Members, plan: Plan, threads: int) -> Screen:
        spectrum = survey.learn(_spectrum)
        leading, order, rounding = spectrum.leading(), regions.RowOrder(members), 0.0
        if leading is not None and leading.rounding <= regions.LARGEST_ROUNDING:
            order = regions.RegionOrder(leading, survey.data, members, threads)
            rounding = leading.rounding
        coder = coders.ProjectedCoder(spectrum.projection(plan.components), rounding)
        return Screen(survey.data, coder, order, threads)
