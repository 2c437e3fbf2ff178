"""A model of a table's columns, with what it needs to judge and to qualify its answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.columns.features import Features
from nearkin.columns.measures import Cells
from nearkin.files import Table
from nearkin.messages import counted, hushed, quote, warn
from nearkin.predict import giveaways, scores
from nearkin.predict.calibration import Intervals, Probabilities, calibrate
from nearkin.predict.donors import Donors
from nearkin.predict.model import Model, Progress
from nearkin.predict.rule import places_held
from nearkin.predict.scaling import Scaling, is_zero
from nearkin.predict.scores import HeldOut
from nearkin.predict.select import Choice, Settings
from nearkin.predict.targets import Labels
from nearkin.predict.training import Training, largest_k
from nearkin.predict.vote import Ballots
from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool

Answers = dict[str, NDArray[Any]]
"""An entry for each row under each name. All have `prediction`, `unusual` and `empty`. Classes add
`vote_share`, `runner_up`, `tied` and perhaps `probabilities`, and quantities `low` and `high`.
`neighbors` are numbers among the labelled rows, in the user's order, and `places` says how many of
the k the winner holds."""

_VOTES = "prediction", "vote_share", "runner_up", "tied"
_BLOCK_PLACES = 1 << 21
_CALIBRATED_ROWS, _USUAL_ROWS, _USUAL_VALUES, _USUAL = 2_000, 2_000, 300_000, 0.99


class Expected(NamedTuple):
    """The score to expect on new rows, beside that of a model that looks at no column."""

    measure: str
    score: float
    standard_error: float
    baseline: float
    has_skill: bool

    def __str__(self) -> str:
        show = "{:.3f}".format if self.measure == "R squared" else "{:.1%}".format
        error = f" (standard error {show(self.standard_error)})" * (self.standard_error > 0)
        return (
            f"{self.measure} {show(self.score)}{error}, against a baseline of {show(self.baseline)}"
        )


def gaps(features: Features, cells: Cells, columns: Sequence[int]) -> NDArray[np.bool_]:
    """For each row and each of some columns, whether it is blank or unlike any training row's."""
    layout, found = features.layout, np.empty((cells.row_count, len(columns)), bool)
    for place, column in enumerate(columns):
        category = column - len(layout.widths)
        text = category - len(layout.category_counts)
        if category < 0:
            found[:, place] = np.isnan(cells.numbers[:, layout.starts[column]])
        elif text < 0:
            found[:, place] = cells.codes[:, category] < features.first_codes[category]
        else:
            found[:, place] = cells.unknown_text()[:, text] == 1
    return found


@dataclass(eq=False)
class Fallback:
    """A model for the rows that lack any of some columns, which does without them all."""

    columns: list[int]
    share: float  # of the rows to predict, as far as they were known
    _source: "Predictor | Callable[[], Predictor]"  # fitted when it is first needed

    @property
    def predictor(self) -> "Predictor":
        if callable(source := self._source):
            self._source = source = source()
        return source


class Portion(NamedTuple):
    """The rows of a table that one model answers."""

    predictor: "Predictor"
    rows: NDArray[np.int64]
    cells: Cells
    without: tuple[str, ...] = ()  # the columns for whose lack they came to it


@dataclass(eq=False)
class Predictor:
    features: Features
    model: Model
    empty: NDArray[np.bool_]  # the stored rows about which nothing is known
    groups: NDArray[np.int64] | None = None
    copied: int = 0  # stored rows that are copies of another
    folds: NDArray[np.int8] | None = None
    tuned: list[str] = field(default_factory=list)
    held: HeldOut | None = None  # the widest held-out search so far
    expected: Expected | None = None
    decisive: list[int] = field(default_factory=list)  # columns that alone decide the label
    needed: list[int] = field(default_factory=list)  # relied on, and hardly ever blank in training
    donors: Donors | None = None  # of values for gaps in those
    fallbacks: list[Fallback] = field(default_factory=list)  # the first that suits a row answers

    @classmethod
    def of(cls, features: Features, training: Training, choice: Choice) -> Self:
        model, tuned, held, folds = choice
        empty = np.empty(0, bool)
        predictor = cls(
            features, model, empty, training.groups, training.copied, folds, tuned, held
        )
        predictor.empty = predictor.is_empty(training.cells)
        predictor.decisive = giveaways.find(training)
        if tuned:  # from the search that tuning made, before another replaces it
            predictor.calibration = calibrate(model, held)
        return predictor

    @property
    def labels(self) -> Any:
        """None for quantities."""
        targets = self.model.targets
        return targets.names if isinstance(targets, Labels) else None

    @property
    def balanced(self) -> bool:
        return self.model.rule.class_weights is not None

    @property
    def settings(self) -> Settings:
        rule, transform = self.model.rule, self.model.transform
        is_plain = isinstance(transform, Scaling)
        scale = not is_plain or transform.scales is not None
        relevance = is_plain and transform.relevance is not None
        return Settings(
            rule.k, self.model.index.metric, str(rule.weights), scale, relevance, not is_plain
        )

    @cached_property
    def ranks(self) -> NDArray[np.int64]:
        """Each stored row's place among the labelled rows, in the user's order."""
        return (
            np.arange(self.model.row_count)
            if self.model.copies is None
            else self.model.copies.ranks
        )

    @cached_property
    def largest_k(self) -> int:
        copies = self.model.copies
        return (
            self.model.row_count - 1
            if copies is None
            else largest_k(copies.starts, self.groups, bool(self.copied))
        )

    def titles(self, columns: Sequence[int]) -> tuple[str, ...]:
        return tuple(self.features.all[each].title for each in columns)

    def answerers(self) -> list[tuple["Predictor", float, tuple[str, ...]]]:
        """Each model that the rows to predict go to, with its share of them and what they lack."""
        found: list[Any] = [(self, 1 - sum(each.share for each in self.fallbacks), ())]
        for each in (each for each in self.fallbacks if each.share):
            for predictor, share, without in each.predictor.answerers():
                found.append((predictor, each.share * share, self.titles(each.columns) + without))
        return found

    def divide(self, table: Table) -> list[Portion]:
        """The rows of a table, among this model and its fallbacks."""
        cells, rows, others = self.features.read(table), np.arange(len(table)), []
        for fallback in self.fallbacks:
            lacks = gaps(self.features, cells, fallback.columns).any(axis=1)
            if lacks.any():
                with hushed():
                    portions = fallback.predictor.divide(table.take(rows[lacks]))
                titles = self.titles(fallback.columns)
                for each in portions:
                    others.append(
                        each._replace(rows=rows[lacks][each.rows], without=titles + each.without)
                    )
                cells, rows = cells.take(~lacks), rows[~lacks]
        return [Portion(self, rows, cells)] * bool(len(rows) or not others) + others

    def hold_out(self, k: int, most_rows: int) -> HeldOut:
        """At least `k` neighbours of the stored rows, or of a sample of at least that many."""
        rows = scores.scorable(self.model.row_count, self.folds, most_rows)
        if self.held is None or self.held.largest_k < k or len(self.held.rows) < len(rows):
            self.held = scores.hold_out(
                self.model, rows, k, self.groups, bool(self.copied), self.folds
            )
        return self.held

    @cached_property
    def calibration(self) -> Probabilities | Intervals:
        k, count, held = self.model.rule.k, self.model.row_count, self.held
        rows = scores.evenly(count, _CALIBRATED_ROWS)
        if k > self.largest_k:
            held = None
        elif held and held.largest_k >= k and self.folds is None and len(held.rows) == count:
            held = held.take(rows, k)
        else:
            held = scores.hold_out(self.model, rows, k, self.groups, bool(self.copied))
        return calibrate(self.model, held)

    @cached_property
    def usual_distance(self) -> float:
        """All but a hundredth of the stored rows have another this near."""
        if self.largest_k < 1:
            return np.inf
        count = int(np.clip(_USUAL_VALUES // self.model.index.shape[1], 300, _USUAL_ROWS))
        rows = scores.evenly(self.model.row_count, count)
        poll = self.model.poll_others(rows, 1, groups=self.groups, unseen=bool(self.copied))
        nearest = [poll.ballots.distances]
        if self.folds is not None and self.held is not None:
            # Maps draw together the rows that they learnt from, which hides how far new ones lie.
            nearest.append(self.held.ballots.distances[:, 0])
        return max(float(np.quantile(each, _USUAL, method="higher")) for each in nearest)

    @property
    def why_empty(self) -> str:
        """What is wrong with an empty row."""
        zeros = ", or only zeros, which have no direction" * (self.model.index.metric == "cosine")
        return f"has no known value to measure{zeros}"

    def filled(self, cells: Cells) -> Cells:
        """New rows, with estimates for the needed numbers that they lack."""
        return cells if self.donors is None else self.donors.fill(cells)

    def is_empty(self, cells: Cells, points: Rows | None = None) -> NDArray[np.bool_]:
        """The rows about which nothing is known, so that any neighbours would be arbitrary."""
        if self.model.index.metric != "cosine":
            return cells.is_empty()
        return cells.is_empty() | is_zero(
            self.model.transform.apply(cells) if points is None else points
        )

    def decide(self, ballots: Ballots, *, probabilities: bool = False) -> Answers:
        """All that follows from the ballots alone."""
        model = self.model
        if not isinstance(model.targets, Labels):
            assert isinstance(self.calibration, Intervals)
            return dict(
                zip(("prediction", "low", "high"), self.calibration.of(model, ballots), strict=True)
            )
        is_tuned = "k" in self.tuned  # a k that the user chose is a vote to be reported as it fell
        if not (probabilities or is_tuned):
            return dict(zip(_VOTES, model.rule.vote(ballots), strict=True))
        votes, shares = model.rule.vote_and_shares(ballots, len(model.targets.counts))
        assert isinstance(self.calibration, Probabilities)
        answers = dict(zip(_VOTES, votes, strict=True))
        table = self.calibration.of(shares)
        if is_tuned:
            answers["vote_share"] = table.max(axis=1)
        return answers | {"probabilities": table} if probabilities else answers

    def answer_cells(
        self,
        cells: Cells,
        *,
        probabilities: bool = False,
        neighbors: bool = False,
        places: bool = False,
        progress: Progress = None,
    ) -> Answers:
        model = self.model
        width = model.rule.k + (
            len(model.targets.counts) if isinstance(model.targets, Labels) else 0
        )
        blocks = pool.slices(cells.row_count, max(_BLOCK_PLACES // width, 256))
        parts = []
        for part in [cells] if len(blocks) < 2 else map(cells.take, blocks):
            points = model.transform.apply(self.filled(part))
            poll = model.poll(points, listed=neighbors, progress=progress)
            answers = self.decide(poll.ballots, probabilities=probabilities)
            answers["empty"] = self.is_empty(part, points)
            if probabilities and isinstance(model.targets, Labels) and answers["empty"].any():
                answers["probabilities"][answers["empty"]] = model.targets.counts / model.row_count
            is_far = poll.ballots.distances[:, 0] > self.usual_distance
            answers["unusual"] = is_far | model.transform.is_strange(part)
            if self.needed:
                answers["unusual"] |= gaps(self.features, part, self.needed).any(axis=1)
            if places:
                answers["places"] = places_held(poll.ballots, answers["prediction"])
            if neighbors:
                answers["neighbors"] = self.ranks[poll.rows]
            parts.append(answers)
        return joined(parts)

    def answer(self, table: Table, **options: Any) -> Answers:
        """`options` are those of `answer_cells`."""
        portions = self.divide(table)
        for each in portions:
            _tell(table, each)
        parts = [each.predictor.answer_cells(each.cells, **options) for each in portions]
        if len(parts) == 1:
            return parts[0]
        if "neighbors" in parts[0]:  # the models may have different k; -1 is no neighbour
            width = max(each["neighbors"].shape[1] for each in parts)
            for part in parts:
                spare = (0, 0), (0, width - part["neighbors"].shape[1])
                part["neighbors"] = np.pad(part["neighbors"], spare, constant_values=-1)
        order = np.argsort(np.concatenate([each.rows for each in portions]))
        return {name: values[order] for name, values in joined(parts).items()}


def joined(parts: Sequence[Answers]) -> Answers:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}


def _tell(table: Table, portion: Portion) -> None:
    predictor, rows, cells, without = portion
    if without:
        names = " and ".join(map(quote, without))
        warn(f"{table.name}: a model without {names} answers {counted(len(rows), 'row')} with gaps")
    lacks = gaps(predictor.features, cells, predictor.needed) & ~cells.is_empty()[:, None]
    if count := int(lacks.any(axis=1).sum()):
        title = predictor.titles(predictor.needed)[lacks.sum(axis=0).argmax()]
        warn(
            f"{table.name}: the model relies on columns such as {quote(title)}, so "
            f"{counted(count, 'row')} with no usable value there will be marked unusual"
        )
