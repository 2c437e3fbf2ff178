"""Many nodes at once: by the classic vote where it is fully given, and otherwise as a table."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import polars as pl

from nearkin.graph import arguments, columns, voters
from nearkin.graph.columns import Numbers
from nearkin.graph.nodes import Nodes, Schema
from nearkin.graph.voters import Comparison, Tally, Voters
from nearkin.messages import warn
from nearkin.predict.rule import Rule

if TYPE_CHECKING:
    from nearkin.predict.fitting import Study
    from nearkin.predict.results import Evaluation


class Arguments(NamedTuple):
    """The arguments of `Graph.classify` and `Graph.evaluate`. None leaves a choice open."""

    properties: str | Sequence[str] | None
    label: str | None
    k: int | None
    schema: str | None
    metric: str | None
    weights: Any
    hops: int | None
    p: float = 2
    ties: str = "nearest"

    def comparison(self, nodes: Nodes) -> tuple[str | None, Comparison]:
        metric, hops = self.metric or "cosine", self.hops or 0
        return arguments.comparison(
            nodes, self.properties, self.label, metric, self.p, hops, self.schema
        )


class Classified(NamedTuple):
    schema: Schema
    label: str
    rows: Numbers
    predictions: pl.Series
    tally: Tally

    def frame(self, nodes: Nodes) -> pl.DataFrame:
        positions = self.schema.positions[self.rows]
        return columns.frame(
            {name: nodes.values(name, positions) for name in ("_id", "_uuid")}
            | {
                "prediction": self.predictions,
                "count": pl.Series(self.tally.counts),
                "share": pl.Series(self.tally.shares, nan_to_null=True),
            }
        )

    def stored_in(self, nodes: Nodes, target: str) -> Nodes:
        owner, name = voters.split_name(nodes, target)
        if owner not in (None, self.schema.name):
            raise ValueError(f"write is {target!r} but the nodes are of {self.schema.name!r}")
        return nodes.with_values(self.schema, name, self.rows, self.predictions)


def classify(nodes: Nodes, keys: Iterable[str | int] | None, asked: Arguments) -> Classified:
    named, settings = asked.comparison(nodes)
    schema, rows = arguments.targets(nodes, keys, named, settings)
    if asked.k is None or asked.properties is None:
        from nearkin.graph import tuned

        if asked.ties != "nearest" or callable(asked.weights):
            raise ValueError(
                "ties and a function for weights need both properties and k: give those"
            )
        study = _study(nodes, schema, settings, asked)
        labels, tally = study.predictor.labels, tuned.elect(study, rows)
    else:
        electorate = Voters.of(nodes, schema, settings)
        rule = Rule(asked.k, asked.weights, asked.ties)
        labels = electorate.labels
        tally = electorate.elect(rows, rule, share_ties=True).tally
        if faults := electorate.faults(rows):
            warn("; ".join(faults))
    predictions = columns.take(labels.alias(""), tally.winners)
    return Classified(schema, settings.label, rows, predictions, tally)


def evaluate(nodes: Nodes, asked: Arguments) -> "Evaluation":
    from nearkin.graph import tuned
    from nearkin.predict import evaluation

    named, settings = asked.comparison(nodes)
    schema = arguments.schema_having(nodes, named, settings)
    if asked.k is None or asked.properties is None:
        study = _study(nodes, schema, settings, asked)
    else:
        study = tuned.as_given(nodes, schema, settings, asked.k, asked.weights)
    return cast("Evaluation", evaluation.held_out(study.predictor))


def _study(nodes: Nodes, schema: Schema, settings: Comparison, asked: Arguments) -> "Study":
    from nearkin.graph import tuned

    given = tuned.Settings(asked.k, asked.metric, asked.weights)
    wanted = tuned.TuningKey(settings.properties or None, settings.label, given, asked.hops)
    return nodes.remember((schema.name, wanted), lambda: tuned.fit(nodes, schema, wanted))
