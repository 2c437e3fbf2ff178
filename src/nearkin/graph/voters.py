"""The nodes of one schema that can vote, indexed once for any number of elections."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.columns import labels as labelling
from nearkin.graph import columns, edges, features
from nearkin.graph.columns import Numbers
from nearkin.graph.errors import GraphError, GraphTypeError
from nearkin.graph.nodes import Nodes, Schema
from nearkin.predict import order
from nearkin.predict.copies import Copies
from nearkin.predict.model import Model
from nearkin.predict.rule import Rule, places_held
from nearkin.predict.targets import Labels
from nearkin.search.index import Index
from nearkin.search.metrics import Metric

COSINE = Metric("cosine")


class Comparison(NamedTuple):
    """All that an index depends on, apart from the nodes."""

    properties: tuple[str, ...]
    label: str
    metric: Metric = COSINE
    hops: int = 0


class Tally(NamedTuple):
    """An entry for each target."""

    winners: Numbers  # classes, or -1
    counts: Numbers  # the places that the winner holds, to the nearest whole one
    shares: NDArray[np.float64]

    @classmethod
    def empty(cls, count: int) -> Self:
        return cls(np.full(count, -1), np.zeros(count, np.int64), np.full(count, np.nan))

    def record(self, targets: Numbers, winners: Numbers, places: Any, shares: Any) -> None:
        self.winners[targets] = winners
        self.counts[targets] = np.maximum(np.rint(places), 1)
        self.shares[targets] = shares


class Outcome(NamedTuple):
    """`voters` are nearest first, and -1 fills up a row that has too few."""

    tally: Tally
    voters: Numbers
    distances: NDArray[np.float64]


def split_name(nodes: Nodes, name: str) -> tuple[str | None, str]:
    """The schema, if one is given, and the property in `d1` or `@image.d1`."""
    if not isinstance(name, str):
        raise GraphTypeError(f"{name!r} is not the name of a property: give it as text")
    schemas = nodes.schemas.values()
    if not name.startswith("@") or "." not in name or any(name in s.properties for s in schemas):
        return None, name
    fitting = [schema.name for schema in schemas if name.startswith(f"@{schema.name}.")]
    owner = max(fitting, key=len) if fitting else nodes.schema(name[1:].partition(".")[0]).name
    return owner, name[len(owner) + 2 :]


def resolve_names(
    nodes: Nodes, properties: Sequence[str], label: str
) -> tuple[str | None, Comparison]:
    """The one schema that the names mention, if any, and the names without it."""
    owners, names = zip(*(split_name(nodes, name) for name in (*properties, label)), strict=True)
    named = [owner for owner in dict.fromkeys(owners) if owner is not None]
    if len(named) > 1:
        raise GraphError(
            f"the properties mix the schemas {named[0]!r} and {named[1]!r}: take them all from one"
        )
    if not properties:
        raise GraphError("no property is given to compare: name two or more, or one list")
    if len(set(names[:-1])) < len(properties):
        again = next(name for name in names if names[:-1].count(name) > 1)
        raise GraphError(f"property {again!r} is given twice: name each one once")
    return (named[0] if named else None), Comparison(names[:-1], names[-1])


def check_schema(nodes: Nodes, schema: Schema, row: int, named: str | None) -> None:
    if named not in (None, schema.name):
        raise GraphError(
            f"node {nodes.ids[int(schema.positions[row])]!r} has the schema {schema.name!r} but "
            f"the properties are of {named!r}: use the properties of its own schema"
        )


def labels_of(schema: Schema, label: str) -> pl.Series:
    """Null where a node has none."""
    values, blanks = schema.column(label), schema.blanks.get(label, [])
    if values.dtype.is_nested():
        raise GraphError(f"property {label!r} is a list: a label must be a number or text")
    if blanks is None:
        raise GraphError(
            f"in {label!r}, NA or N/A may be a label or a blank: empty those cells in the file, "
            "or end the column's name in ':string' to keep them as labels"
        )
    return labelling.without(values, blanks)


def labelled(schema: Schema, label: str) -> NDArray[np.bool_]:
    return labels_of(schema, label).is_not_null().to_numpy()


class Voters:
    """Voters are numbered in order of `_uuid`, so that it settles equal distances."""

    def __init__(self, nodes: Nodes, schema: Schema, settings: Comparison) -> None:
        self.schema, self._settings, self._ids = schema, settings, nodes.ids
        matrix, self._gaps = features.gather(nodes, schema, settings.properties)
        has_label = labelled(schema, settings.label)
        self.usable = self._gaps < 0
        if settings.metric == COSINE and matrix.shape[1] == 1:
            raise GraphError(
                f"cosine similarity needs two or more numbers a node, and "
                f"{settings.properties[0]!r} gives one: name more properties"
            )
        if settings.hops:
            matrix = edges.smooth(nodes, schema, matrix, settings.hops)
        if settings.metric == COSINE:
            self.usable &= matrix.any(axis=1)
        self.unlabelled = int(np.count_nonzero(~has_label))
        self.unusable = np.flatnonzero(has_label & ~self.usable)

        rows = np.flatnonzero(has_label & self.usable)
        rows = rows[np.argsort(nodes.uuids[schema.positions[rows]], kind="stable")]
        self.positions = schema.positions[rows]
        self.votes = np.zeros(len(matrix), bool)
        self.votes[rows] = True
        others = np.flatnonzero(~self.votes)
        self._places = np.empty(len(matrix), np.int64)  # in the index, or else in `_others`
        self._places[rows], self._places[others] = np.arange(len(rows)), np.arange(len(others))
        self._others = matrix[others]

        given = schema.column(settings.label).gather(rows)
        self.labels = given.unique().sort()
        self._lookalikes = labelling.lookalikes(self.labels)
        self.classes = self.labels.search_sorted(given, "left").to_numpy().astype(np.int64)
        self.points = matrix if np.array_equal(rows, np.arange(len(matrix))) else matrix[rows]

    def _index(self, points: NDArray[Any]) -> Index:
        metric = self._settings.metric
        return Index._adopt(points, metric.name, p=metric.p, name="properties")

    @cached_property
    def _exact(self) -> Model:
        return Model(self._index(self.points), Labels.of(self.labels, self.classes), Rule(1))

    @cached_property
    def _sharing(self) -> tuple[Model, Numbers]:
        """The model in which tied voters share places, and each voter's row in it."""
        ranks, starts = order.arrange([self.points], self.classes)
        labels = Labels.of(self.labels, self.classes[ranks])
        rows = np.empty_like(ranks)
        rows[ranks] = np.arange(len(ranks))
        return Model(
            self._index(self.points[ranks[starts[:-1]]]),
            labels,
            Rule(1),
            Copies(starts, ranks, labels),
        ), rows

    @classmethod
    def of(cls, nodes: Nodes, schema: Schema, settings: Comparison) -> "Voters":
        return nodes.remember((schema.name, settings), lambda: cls(nodes, schema, settings))

    def fault(self, row: int) -> str:
        """Why a node that is not `usable` cannot be compared."""
        node = f"node {self._ids[int(self.schema.positions[row])]!r}"
        names = self._settings.properties
        if self._gaps[row] >= 0:
            return f"{node} lacks a value in {names[self._gaps[row]]!r}"
        listed = ", ".join(map(repr, names[:5])) + (", ..." if len(names) > 5 else "")
        return f"{node} is zero in all of {listed}"

    def require_usable(self, row: int) -> None:
        if not self.usable[row]:
            raise GraphError(f"{self.fault(row)}, so it cannot be compared with other nodes")

    def faults(self, targets: Numbers) -> list[str]:
        """What a user should know about an election for `targets`, such as whom it passes over."""
        groups = {
            "left without a label": targets[~self.usable[targets]],
            "labelled but left out of the vote": self.unusable,
        }
        return ([self._lookalikes] if self._lookalikes else []) + [
            f"{len(rows):,} {'node was' if len(rows) == 1 else 'nodes were'} {fate} "
            f"({self.fault(rows[0])}{', and so on' if len(rows) > 1 else ''})"
            for fate, rows in groups.items()
            if len(rows)
        ]

    def elect(self, targets: Numbers, rule: Rule, *, share_ties: bool = False) -> Outcome:
        """Vote on rows of the schema, each among its k nearest other voters, or all there are.

        With `share_ties`, the outcome lists no voters.
        """
        count, k = len(targets), min(rule.k, len(self.positions))
        listed = 0 if share_ties else k
        outcome = Outcome(
            Tally.empty(count), np.full((count, listed), -1), np.empty((count, listed))
        )
        inside = self.votes[targets]
        for among, own in ((inside, True), (self.usable[targets] & ~inside, False)):
            chosen, size = np.flatnonzero(among), min(k, len(self.positions) - own)
            if not len(chosen) or size < 1:
                continue
            places: Any = self._places[targets[chosen]]
            model, rows = self._sharing if share_ties else (self._exact, None)
            if own:
                poll = model.poll_others(places if rows is None else rows[places], size)
            else:
                poll = model.poll(self._others[places], size)
            winners, shares, *_ = rule.vote(poll.ballots)
            outcome.tally.record(chosen, winners, places_held(poll.ballots, winners), shares)
            if not share_ties:
                outcome.distances[chosen, :size] = poll.ballots.distances
                outcome.voters[chosen, :size] = poll.rows
        return outcome

    def elected(self, outcome: Outcome) -> pl.Series:
        return columns.take(self.labels, outcome.tally.winners)
