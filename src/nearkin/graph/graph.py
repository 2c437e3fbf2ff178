"""`Graph`: nodes held in columns, and the questions that can be asked of them."""

import numbers
import os
import threading
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias, cast

import numpy as np
import polars as pl

from nearkin import files, forks
from nearkin.graph import columns, exports, memory, saving, voters
from nearkin.graph.columns import Numbers
from nearkin.graph.nodes import Nodes, Schema
from nearkin.graph.voters import COSINE, Comparison, Voters
from nearkin.messages import warn
from nearkin.predict.rule import Rule, Weighting, check_options
from nearkin.search.inputs import check_count
from nearkin.search.metrics import resolve

if TYPE_CHECKING:
    from nearkin.graph.uql import Results
    from nearkin.predict.fitting import Study
    from nearkin.predict.results import Evaluation

PathLike: TypeAlias = str | os.PathLike[str]
MAX_HOPS = 100


class Neighbor(NamedTuple):
    id: str
    uuid: int
    label: Any
    similarity: float | None  # only the cosine metric has one
    distance: float


class Election(NamedTuple):
    label: Any  # None if no other node can vote
    count: int  # type: ignore[assignment]  # of the neighbours that have that label
    neighbors: list[Neighbor]  # most similar first
    skipped: int  # other nodes of the schema that lack a label or cannot be compared


class Graph:
    """Nodes with a unique `_id` and `_uuid`, a schema and typed properties, and perhaps edges.

    `Graph()` is empty, for UQL's `create` and `insert` to fill. Any number of threads may use one.
    """

    def __init__(self) -> None:
        self._nodes = Nodes()
        self._reserved: list[Path] = []  # which a query's writeback must not replace
        self._changing = threading.Lock()

    def __getstate__(self) -> Nodes:
        now = self._nodes
        return Nodes(now.ids, now.uuids, now.schemas, now.edges)

    def __setstate__(self, nodes: Nodes) -> None:
        Graph.__init__(self)
        self._nodes = nodes

    @classmethod
    def _of(cls, nodes: Nodes) -> Self:
        forks.claim_polars()
        graph = cls()
        graph._nodes = nodes
        return graph

    @classmethod
    def read(
        cls,
        *paths: PathLike,
        edges: PathLike | Sequence[PathLike] = (),
        schema: str | None = None,
        id: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
        header: bool | None = None,
        separator: str | None = None,
    ) -> Self:
        """Read plain node tables, and the exports of Ultipa, neo4j-admin and APOC.

        Nodes whose file does not give their schema get `schema`, or else the one in the file's
        name. `id` names the column of `_id`s where the header does not mark it. An exported edge
        file may be among `paths`; a plain one, with columns `source` and `target`, goes in `edges`.
        The other arguments are those of `nearkin.files.read`.
        """
        edge_paths = [edges] if isinstance(edges, str | os.PathLike) else list(edges)
        options: dict[str, Any] = {"sheet": sheet, "header": header, "separator": separator}
        tables = [
            files.read(path, encoding=encoding, decimal=decimal, **options)
            for path in (*paths, *edge_paths)
        ]
        graph = cls._of(exports.load(tables[: len(paths)], tables[len(paths) :], schema, id))
        graph._reserved = [Path(path).expanduser().resolve() for path in (*paths, *edge_paths)]
        return graph

    @classmethod
    def from_frame(
        cls, frame: Any, *, edges: Any = None, schema: str | None = None, id: str | None = None
    ) -> Self:
        """Nodes from a pandas, Polars or Arrow frame, whose columns keep their types.

        `edges` is a frame with columns `source` and `target`, or pairs of `_id`s.
        """
        frame, id = memory.with_index(frame, id)
        links = [] if edges is None else [files.read(memory.edge_frame(edges))]
        return cls._of(exports.load([files.read(frame)], links, schema, id, in_memory=True))

    @classmethod
    def from_networkx(cls, network: Any, *, schema: str | None = None) -> Self:
        """Nodes and edges of a NetworkX graph.

        A node's `_id` is its key as text, and a key that is a whole number is its `_uuid` too.
        Attributes become properties, but for `_uuid` and `_schema`, which set those.
        """
        nodes, edges = memory.network_frames(network)
        return cls.from_frame(nodes, edges=edges, schema=schema)

    def write(self, path: PathLike, *, edges: PathLike | None = None) -> None:
        """Save every node and edge, in the format of the path's extension, for `read` to give back.

        The edges go in the same file, unless `edges` names another. A file that holds more than
        the graph does, such as the types of its edges, is not written over.
        """
        saving.write(self._nodes, path, edges, self._reserved)

    def __len__(self) -> int:
        return len(self._nodes)

    def __repr__(self) -> str:
        now = self._nodes
        return f"<Graph of {len(now):,} nodes and {len(now.edges):,} edges: {list(now.schemas)}>"

    @property
    def schemas(self) -> dict[str, dict[str, str]]:
        """Each schema's properties, with the names of their types."""
        return {
            schema.name: {
                name: columns.type_name(values.dtype) for name, values in schema.properties.items()
            }
            for schema in self._nodes.schemas.values()
        }

    def nodes(self, schema: str | None = None) -> pl.DataFrame:
        """The nodes of one schema or of all: `_id`, `_uuid`, `_schema` and each property."""
        now = self._nodes
        if schema is None:
            return columns.frame(now.records(np.arange(len(now))))
        chosen = now.schema(schema)
        return columns.frame(now.records(chosen.positions, []) | chosen.properties)

    def edges(self) -> pl.DataFrame:
        """The `_id`s at the `source` and the `target` of each edge."""
        now = self._nodes
        sources, targets = (now.values("_id", ends) for ends in now.edges.T)
        return columns.frame({"source": sources, "target": targets})

    def knn(
        self,
        node: str | int,
        properties: str | Sequence[str],
        label: str,
        k: int,
        *,
        metric: str = "cosine",
        p: float = 2,
        weights: Weighting = "uniform",
        ties: str = "nearest",
        hops: int = 0,
    ) -> Election:
        """The label that the `k` other nodes most like `node`, an `_id` or a `_uuid`, vote for.

        The voters are the nodes of its schema that have a `label` and all the `properties`: two or
        more numbers, or a list of them. With fewer than `k` voters, all vote. `hops` first smooths
        the properties over that many steps along the edges.
        """
        check_options(weights, ties)
        now, k = self._nodes, check_count(k)
        named, settings = _settings(now, properties, label, metric, p, hops)
        ((schema, _, rows),) = now.by_schema(np.array([now.position(node)]))
        voters.check_schema(now, schema, rows[0], named)
        electorate = Voters.of(now, schema, settings)
        electorate.require_usable(rows[0])
        outcome = electorate.elect(rows, Rule(k, weights, ties))

        chosen = outcome.voters[0][outcome.voters[0] >= 0]
        positions = electorate.positions[chosen]
        neighbors = [
            Neighbor(
                now.ids.item(position),
                uuid,
                electorate.labels.item(code),
                1 - distance if settings.metric == COSINE else None,
                distance,
            )
            for position, uuid, code, distance in zip(
                positions.tolist(),
                now.uuids[positions].tolist(),
                electorate.classes[chosen].tolist(),
                outcome.distances[0, : len(chosen)].tolist(),
                strict=True,
            )
        ]
        return Election(
            electorate.labels.item(int(outcome.tally.winners[0])) if neighbors else None,
            int(outcome.tally.counts[0]),
            neighbors,
            len(schema.positions) - len(electorate.positions) - (not electorate.votes[rows[0]]),
        )

    def classify(
        self,
        properties: str | Sequence[str] | None = None,
        label: str | None = None,
        k: int | None = None,
        *,
        nodes: Iterable[str | int] | None = None,
        schema: str | None = None,
        write: str | None = None,
        metric: str | None = None,
        p: float = 2,
        weights: Weighting = None,
        ties: str = "nearest",
        hops: int | None = None,
    ) -> pl.DataFrame:
        """Label every unlabelled node at once, or `nodes`, each leaving itself out.

        With `properties` and `k` this is the vote of `knn`, except that nodes tied at the k-th
        distance share the last places. Otherwise the properties, the distance, k and the hops are
        chosen as for a table.

        Parameters
        ----------
        properties, label, k, metric, p, weights, ties, hops
            As for `knn`. Only `label` is needed.
        nodes : `_id`s or `_uuid`s, optional
            The nodes to label.
        schema : str, optional
            Needed only if several have these properties.
        write : str, optional
            A property, new or not, in which to store the predictions.

        Returns
        -------
        A frame of `_id`, `_uuid`, `prediction`, `count` and `share`. A node that cannot be compared
        gets a null prediction, with a warning.
        """
        forks.claim_polars()
        check_options(weights, ties)
        k = None if k is None else check_count(k)
        with self._changing if write is not None else nullcontext():
            now = self._nodes
            named, settings = _settings(
                now, properties, label, metric or "cosine", p, hops or 0, schema
            )
            home, rows = _targets(now, nodes, named, settings)
            if k is None or properties is None:
                from nearkin.graph import tuned

                if ties != "nearest" or callable(weights):
                    raise ValueError(
                        "ties and a function for weights need both properties and k: give those"
                    )
                study = _study(now, home, settings, k, metric, weights, hops)
                names, tally = study.predictor.labels, tuned.elect(study, rows)
            else:
                electorate = Voters.of(now, home, settings)
                names, tally = (
                    electorate.labels,
                    electorate.elect(rows, Rule(k, weights, ties), share_ties=True).tally,
                )
                if faults := electorate.faults(rows):
                    warn("; ".join(faults))
            predictions = columns.take(names.alias(""), tally.winners)
            if write is not None:
                owner, name = voters.split_name(now, write)
                if owner not in (None, home.name):
                    raise ValueError(f"write is {write!r} but the nodes are of {home.name!r}")
                self._nodes = now.with_values(home, name, rows, predictions)
        return columns.frame(
            {name: now.values(name, home.positions[rows]) for name in ("_id", "_uuid")}
            | {
                "prediction": predictions,
                "count": pl.Series(tally.counts),
                "share": pl.Series(tally.shares, nan_to_null=True),
            }
        )

    def evaluate(
        self,
        properties: str | Sequence[str] | None = None,
        label: str | None = None,
        k: int | None = None,
        *,
        schema: str | None = None,
        metric: str | None = None,
        weights: str | None = None,
        hops: int | None = None,
    ) -> "Evaluation":
        """How well `classify`, with the same arguments, labels nodes that it has not seen.

        Labels that `classify` or a query stored are guesses: neither learnt from nor scored.
        """
        from nearkin.graph import tuned
        from nearkin.predict import evaluation

        forks.claim_polars()
        now = self._nodes
        named, settings = _settings(
            now, properties, label, metric or "cosine", 2, hops or 0, schema
        )
        home = _schema_having(now, named, settings)
        if k is None or properties is None:
            study = _study(now, home, settings, k, metric, weights, hops)
        else:
            study = tuned.as_given(now, home, settings, k, weights)
        return cast("Evaluation", evaluation.held_out(study.predictor))

    def query(self, text: str, *, folder: PathLike = ".") -> "Results":
        """Run UQL, and return a frame for each result under its name.

        File writeback goes in `folder`. If any statement fails, the graph and the folder stay as
        they were.
        """
        from nearkin.graph import uql

        forks.claim_polars()
        with self._changing:
            self._nodes, results = uql.run(text, self._nodes, Path(folder), self._reserved)
        return results


def _study(
    nodes: Nodes,
    schema: Schema,
    named: Comparison,
    k: int | None,
    metric: str | None,
    weights: Any,
    hops: int | None,
) -> "Study":
    from nearkin.graph import tuned

    wanted = tuned.Wanted(
        named.properties or None, named.label, tuned.Settings(k, metric, weights), hops
    )
    return nodes.remember((schema.name, wanted), lambda: tuned.fit(nodes, schema, wanted))


def _settings(
    nodes: Nodes,
    properties: str | Sequence[str] | None,
    label: str | None,
    metric: str,
    p: float,
    hops: int,
    schema: str | None = None,
) -> tuple[str | None, Comparison]:
    """The schema that is named, if any, and what to compare."""
    if label is None:
        raise TypeError('no label is given: name the property to predict, as in label="type"')
    if isinstance(hops, bool) or not isinstance(hops, numbers.Integral):
        raise TypeError(f"hops is {hops!r}: give a whole number of steps, such as 2")
    if not 0 <= int(hops) <= MAX_HOPS:
        raise ValueError(f"hops is {hops}: give a number from 0 to {MAX_HOPS}")
    if properties is None:
        named, name = voters.split_name(nodes, label)
        settings = Comparison((), name)
    else:
        names = [properties] if isinstance(properties, str) else list(properties)
        named, settings = voters.resolve_names(nodes, names, label)
    if schema is not None and named not in (None, nodes.schema(schema).name):
        raise ValueError(f"schema is {schema!r} but the properties are of {named!r}")
    return schema or named, settings._replace(metric=resolve(metric, p), hops=int(hops))


def _targets(
    nodes: Nodes, keys: Iterable[str | int] | None, named: str | None, settings: Comparison
) -> tuple[Schema, Numbers]:
    """The schema to classify in, and the rows of it that were asked for."""
    if keys is None:
        schema = _schema_having(nodes, named, settings)
        return schema, np.flatnonzero(~voters.labelled(schema, settings.label))
    parts = list(nodes.by_schema(_positions(nodes, keys)))
    if not parts:
        return _schema_having(nodes, named, settings), np.empty(0, np.int64)
    schema, _, rows = parts[0]
    if len(parts) > 1:
        raise ValueError(
            f"the nodes mix the schemas {schema.name!r} and {parts[1][0].name!r}: "
            "classify one schema at a time"
        )
    voters.check_schema(nodes, schema, rows[0], named)
    return schema, rows


def _positions(nodes: Nodes, keys: Any) -> Numbers:
    if isinstance(keys, str | numbers.Integral):
        keys = [keys]
    if not isinstance(keys, pl.Series) and hasattr(keys, "dtype"):
        keys = np.asarray(keys)
    if isinstance(keys, pl.Series) or (isinstance(keys, np.ndarray) and keys.dtype.kind in "iuU"):
        return nodes.locate(columns.as_property(pl.Series(keys), "nodes"))
    keys = list(keys)
    kinds = set(map(type, keys))
    if kinds == {str} or (kinds == {int} and min(keys) >= 0 and max(keys) < 2**64):
        return nodes.locate(pl.Series(keys, dtype=pl.String if str in kinds else pl.UInt64))
    return np.array([nodes.position(key) for key in keys], np.int64)


def _schema_having(nodes: Nodes, named: str | None, settings: Comparison) -> Schema:
    if named is not None:
        return nodes.schema(named)
    if not nodes.schemas:
        raise ValueError("the graph has no nodes: read or insert some first")
    wanted = {*settings.properties, settings.label}
    fitting = [each for each in nodes.schemas.values() if wanted <= each.properties.keys()]
    if len(fitting) > 1:
        raise ValueError(
            f"the schemas {fitting[0].name!r} and {fitting[1].name!r} both have these properties: "
            "choose one with schema="
        )
    # Where none fits, the closest is the one whose error says most.
    return max(nodes.schemas.values(), key=lambda each: len(wanted & each.properties.keys()))
