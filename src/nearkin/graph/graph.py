"""`Graph`: nodes held in columns, and the questions that can be asked of them."""

import os
import threading
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import polars as pl

from nearkin import files, forks
from nearkin.files.frames import is_pandas
from nearkin.graph import (
    arguments,
    classifying,
    columns,
    display,
    election,
    exports,
    memory,
    networks,
    saving,
)
from nearkin.graph.columns import Numbers
from nearkin.graph.election import Election
from nearkin.graph.nodes import Nodes
from nearkin.graph.originals import Originals
from nearkin.predict.rule import Rule, Weighting, check_options
from nearkin.search.inputs import check_count

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

    from nearkin.graph.uql import Results
    from nearkin.predict.results import Evaluation

PathLike: TypeAlias = str | os.PathLike[str]


class Graph:
    """Nodes with a unique `_id` and `_uuid`, a schema and typed properties, and perhaps edges.

    `Graph()` is empty, for UQL's `create` and `insert` to fill. Any number of threads may use one.
    """

    def __init__(self) -> None:
        self._nodes = Nodes()
        self._index: Any = None  # of the pandas frame that the first nodes came from
        self._network: Any = None  # the NetworkX graph that they came from
        self._originals = Originals()
        self._reserved: list[Path] = []  # which a query's writeback must not replace
        self._changing = threading.Lock()

    def __getstate__(self) -> tuple[Any, ...]:
        now = self._nodes
        nodes = Nodes(now.ids, now.uuids, now.schemas, now.edges)
        return nodes, self._index, self._network, self._originals

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Graph.__init__(self)
        self._nodes, self._index, self._network, self._originals = state

    @classmethod
    def _of(cls, nodes: Nodes) -> Self:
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

        Parameters
        ----------
        *paths : path
            Files of nodes. An exported file of edges may be among them.
        edges : path or paths, optional
            Plain tables of edges, with the columns `source` and `target`.
        schema : str, optional
            For nodes whose file does not give theirs. By default it is in the file's name.
        id : str, optional
            The column of ids, where the header does not mark it.
        encoding, decimal, sheet, header, separator
            As for `nearkin.files.read`.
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
        """Nodes from a frame. Its numbers, booleans and lists keep their types.

        Parameters
        ----------
        frame : pandas, Polars or Arrow frame
            With pandas, `nodes`, `edges` and `classify` give pandas frames, and an index that does
            not just count gives the ids.
        edges : frame or pairs of ids, optional
            A frame has the columns `source` and `target`.
        schema : str, optional
            For nodes that have none in a column `_schema`.
        id : str, optional
            The column of ids, if it is not `_id` or `id`.
        """
        index = frame.index.copy(deep=True) if is_pandas(frame) else None
        frame, id = memory.with_index(frame, id)
        links = [] if edges is None else [files.read(memory.edge_frame(edges))]
        graph = cls._of(exports.load([files.read(frame)], links, schema, id, in_memory=True))
        graph._originals = Originals(frame, graph._nodes)
        if index is not None:  # where some rows were edges, the labels are not the nodes'
            graph._index = index if len(index) == len(graph) else index[:0]
        return graph

    @classmethod
    def from_networkx(cls, network: "nx.Graph", *, schema: str | None = None) -> Self:
        """Nodes and edges of a NetworkX graph, of which a copy is kept for `to_networkx`.

        Parameters
        ----------
        network : NetworkX graph
            A node's `_id` is its key as text, and a key that is a whole number is its `_uuid` too.
            Attributes become properties, but for `_id`, `_uuid` and `_schema`, which set those.
        schema : str, optional
            For nodes that have no `_schema`.
        """
        forks.claim_polars()
        nodes, edges, attributes = networks.frames(network)
        graph = cls.from_frame(nodes, edges=edges, schema=schema)
        graph._network, graph._originals = network.copy(), Originals(attributes, graph._nodes)
        return graph

    def to_networkx(self) -> "nx.Graph":
        """A new NetworkX graph, with the labels that `classify(write=...)` or a query stored.

        A graph that came from NetworkX goes back with its class, keys and attributes, those of the
        edges too. Any other is a `DiGraph` (a `MultiDiGraph` if an edge repeats), whose keys are
        the ids and whose attributes are `_uuid`, `_schema` and the properties that are not null.
        """
        forks.claim_polars()
        return networks.build(self._nodes, self._network, self._originals)

    def write(self, path: PathLike, *, edges: PathLike | None = None) -> None:
        """Save every node and edge, for `read` to give back.

        Parameters
        ----------
        path : path
            A .csv, .tsv, .jsonl or .parquet file. One that holds more than the graph does, such as
            the types of its edges, is not written over.
        edges : path, optional
            A file for the edges, which otherwise go beside the nodes.
        """
        saving.write(self._nodes, path, edges, self._reserved)

    def __len__(self) -> int:
        return len(self._nodes)

    def __repr__(self) -> str:
        return display.text(self._nodes)

    def _repr_html_(self) -> str:
        return display.html(self._nodes)

    def _given(
        self, frame: pl.DataFrame, positions: Numbers | None = None
    ) -> "pl.DataFrame | pd.DataFrame":
        """A frame, whose rows may be the nodes at `positions`, in the user's own library."""
        if self._index is None:
            return frame
        converted = memory.to_pandas(frame)
        return converted if positions is None else memory.indexed(converted, self._index, positions)

    @property
    def schemas(self) -> dict[str, dict[str, str]]:
        """Each schema's properties, with the names of their types."""
        return {
            schema.name: {
                name: columns.type_name(values.dtype) for name, values in schema.properties.items()
            }
            for schema in self._nodes.schemas.values()
        }

    def nodes(self, schema: str | None = None) -> "pl.DataFrame | pd.DataFrame":
        """The nodes of one `schema`, or of all: `_id`, `_uuid`, `_schema` and each property."""
        now = self._nodes
        if schema is None:
            everyone = np.arange(len(now))
            return self._given(columns.frame(now.records(everyone)), everyone)
        chosen = now.schema(schema)
        frame = columns.frame(now.records(chosen.positions, []) | chosen.properties)
        return self._given(frame, chosen.positions)

    def edges(self) -> "pl.DataFrame | pd.DataFrame":
        """The ids at the `source` and the `target` of each edge."""
        now = self._nodes
        sources, targets = (now.values("_id", ends) for ends in now.edges.T)
        return self._given(columns.frame({"source": sources, "target": targets}))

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
        """The label that the `k` other nodes most like one node vote for.

        Parameters
        ----------
        node : str or int
            Its `_id`, or its `_uuid`.
        properties : str or list of str
            What to compare: two or more numbers, or a list of them. Values are not scaled.
        label : str
            The property to predict. The voters are the nodes of the same schema that have it and
            all the `properties`.
        k : int
            How many vote. With fewer voters, all do.
        metric, p
            As for `Index`.
        weights : {"uniform", "distance", "softmax"} or a function of the distances
            How much a neighbour counts, as for `nearkin.knn`.
        ties : {"nearest", "lowest"}
            Which of the labels with equal votes wins: that of the nearest node, or the lowest.
        hops : int
            First smooth the properties over this many steps along the edges.
        """
        check_options(weights, ties)
        now, rule = self._nodes, Rule(check_count(k), weights, ties)
        named, settings = arguments.comparison(now, properties, label, metric, p, hops)
        return election.hold(now, node, named, settings, rule, self._originals)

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
    ) -> "pl.DataFrame | pd.DataFrame":
        """Label every unlabelled node at once, or `nodes`, each leaving itself out.

        With `properties` and `k` this is the vote of `knn`, except that nodes tied at the k-th
        distance share the last places. Otherwise the properties, the distance, k and the hops are
        chosen as for a table.

        Parameters
        ----------
        properties, label, k, metric, p, weights, ties, hops
            As for `knn`. Only `label` is needed.
        nodes : list of str or int, optional
            The nodes to label, each by its `_id` or its `_uuid`.
        schema : str, optional
            Needed only if several have these properties.
        write : str, optional
            A property, new or not, in which to store the predictions.

        Returns
        -------
        frame
            `_id`, `_uuid`, `prediction`, `count` and `share`. A node that cannot be compared gets a
            null prediction, with a warning.
        """
        forks.claim_polars()
        check_options(weights, ties)
        k = None if k is None else check_count(k)
        asked = classifying.Arguments(properties, label, k, schema, metric, weights, hops, p, ties)
        with self._changing if write is not None else nullcontext():
            now = self._nodes
            found = classifying.classify(now, nodes, asked)
            if write is not None:
                self._nodes = found.stored_in(now, write)
        frame: Any = self._given(found.frame(now), found.schema.positions[found.rows])
        if found.label not in self._originals:
            return frame
        given = self._originals.column(found.label, found.predictions.alias("prediction"))
        return frame.with_columns(given) if self._index is None else frame.assign(prediction=given)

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

        Parameters
        ----------
        properties, label, k, schema, metric, weights, hops
            As for `classify`.
        """
        forks.claim_polars()
        asked = classifying.Arguments(properties, label, k, schema, metric, weights, hops)
        return classifying.evaluate(self._nodes, asked)

    def query(self, text: str, *, folder: PathLike = ".") -> "Results":
        """Run Ultipa's kNN queries, and return a Polars frame for each result under its name.

        If any statement fails, the graph and the folder stay as they were.

        Parameters
        ----------
        text : str
            A script in the UQL of Ultipa v4.5 or v5, or with GQL's `CALL algo.knn`.
        folder : path
            Where file writeback goes.
        """
        from nearkin.graph import uql

        forks.claim_polars()
        with self._changing:
            self._nodes, results = uql.run(text, self._nodes, Path(folder), self._reserved)
        return results
