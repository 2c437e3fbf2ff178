"""Tables of nodes and edges, plain or as Ultipa, neo4j-admin and APOC export them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin import files
from nearkin.columns import labels as labelling
from nearkin.graph import cells, columns, headers
from nearkin.graph.columns import Numbers
from nearkin.graph.headers import Field
from nearkin.graph.nodes import Batch, Nodes, Schema
from nearkin.messages import option

_PLAIN_EDGE_COLUMNS = (("source", "target"), ("from", "to"), ("src", "dst"), ("start", "end"))


def _marked_ends(fields: list[Field]) -> tuple[Field, Field] | None:
    roles = {field.role: field for field in fields}
    return next(((roles[a], roles[b]) for a, b in headers.EDGE_ROLES if a in roles), None)


def end_columns(table: files.Table, fields: list[Field]) -> list[str]:
    """The columns that make a table one of edges, if it is one."""
    is_nodes = table.has("id") or any(field.role == "id" for field in fields)
    ends = _marked_ends(fields) or (None if is_nodes else _plain_ends(table))
    return [end.column for end in ends or ()]


class _Source(NamedTuple):
    table: files.Table
    fields: list[Field]
    borrowed: bool  # whether its cells may be in arrays that the user can still change
    exact: bool  # whether text is text, just as it stands, and not something to tidy or to type

    def field(self, role: str) -> Field | None:
        return next((field for field in self.fields if field.role == role), None)

    def ends(self) -> tuple[Field, Field] | None:
        return _marked_ends(self.fields)

    def text(self, field: Field | None) -> pl.Series:
        """A column of names, in which a blank is null."""
        if field is None:
            return columns.nulls(len(self.table), pl.String)
        return cells.text(self.table, field.column, exact=self.exact).replace("", None)

    def uuids(self, field: Field | None) -> pl.Series:
        if field is None:
            return columns.nulls(len(self.table), pl.UInt64)
        return cells.declared(self.table, field.column, pl.UInt64(), exact=True)

    def take(self, rows: Numbers) -> "_Source":
        if len(rows) == len(self.table):
            return self
        part = replace(self.table, frame=self.table.frame[rows], rows=self.table.rows[rows])
        return self._replace(table=part)


def _source(table: files.Table, in_memory: bool) -> _Source:
    is_typed = table.name.lower().endswith(".parquet") or headers.OWN_MARK in table.frame.columns
    return _Source(table, headers.read_header(table), in_memory, in_memory or is_typed)


def load(
    node_tables: list[files.Table],
    edge_tables: list[files.Table],
    schema: str | None,
    id_column: str | None,
    *,
    in_memory: bool = False,
) -> Nodes:
    node_sources = []
    edge_sources = [_source(table, in_memory) for table in edge_tables]
    for source in (_source(table, in_memory) for table in node_tables):
        if ends := source.ends():
            edge_sources.append(source)
            if ends[0].role != "start" or not source.field("id"):
                continue
            # APOC has both in one file.
            source = source.take(np.flatnonzero(source.text(source.field("id")).is_not_null()))
            of_nodes = [each for each in source.fields if each.column.split(":")[0] != "_type"]
            source = source._replace(fields=of_nodes)
        node_sources.append(_with_id(source, id_column))
    nodes, prefixed = _nodes(node_sources, schema) if node_sources else (Nodes(), set())
    first = 0
    for source in node_sources:
        if source.field("edges"):
            nodes = nodes.with_edges(_own_edges(nodes, source, first))
        first += len(source.table)
    for source in edge_sources:
        nodes = nodes.with_edges(_edges(nodes, source, prefixed))
    return nodes


def _with_id(source: _Source, wanted: str | None) -> _Source:
    """Where the header marks no ids, take them from the column asked for, or from `id`."""
    if source.field("id"):
        return source
    by_name = {field.name: field.column for field in source.fields if field.name}
    name = files.match_name(wanted or "id", by_name)
    if name is None and wanted is None:
        return source
    column = source.table.column(wanted or "") if name is None else by_name[name]
    space = headers.schema_of_file(source.table.name)
    return source._replace(fields=[*source.fields, Field(column, "id", space=space)])


def _nodes(sources: list[_Source], schema: str | None) -> tuple[Nodes, set[str]]:
    """All the nodes, and the id spaces whose names had to be put before their ids."""
    fields = [source.field("id") for source in sources]
    ids = [source.text(field) for source, field in zip(sources, fields, strict=True)]
    for source, given in zip(sources, ids, strict=True):
        if given.has_nulls():
            source.table.warn(
                f"{source.table.name}: {given.null_count():,} of {len(given):,} nodes have no _id, "
                f"so their _uuid stands in; {option('id')} names a column of ids"
            )
    spaces = [field.space if field else None for field in fields]
    prefixed = _clashing(ids, spaces)
    ids = [_qualified(*each, prefixed) for each in zip(ids, spaces, strict=True)]

    starts = np.cumsum([0, *(len(source.table) for source in sources)])
    schemas = [
        part._replace(positions=part.positions + start)
        for source, start in zip(sources, starts, strict=False)
        for part in _schemas(source, schema or headers.schema_of_file(source.table.name))
    ]

    def place(position: int) -> str:
        number = int(np.searchsorted(starts, position, "right")) - 1
        return sources[number].table.where(position - starts[number])

    uuids = pl.concat([source.uuids(source.field("uuid")) for source in sources])
    return Nodes().with_nodes(Batch(pl.concat(ids), uuids, schemas, place)), prefixed


def _clashing(ids: list[pl.Series], spaces: list[str | None]) -> set[str]:
    if len(set(spaces)) < 2:
        return set()
    parts = [
        given.to_frame("id").with_columns(space=pl.lit(space, pl.String))
        for given, space in zip(ids, spaces, strict=True)
    ]
    distinct = pl.concat(parts).drop_nulls("id").unique()
    return set(distinct.filter(pl.col("id").is_duplicated())["space"].drop_nulls().unique())


def _qualified(ids: pl.Series, space: str | None, prefixed: set[str]) -> pl.Series:
    return (f"{space}:" + ids).alias("") if space in prefixed else ids


def _labels(source: _Source) -> pl.Series | None:
    """Each node's Neo4j labels, as a list."""
    parts = [
        source.text(field).str.extract_all(r"[^:;]+").fill_null([]).alias(str(number))
        for number, field in enumerate(source.fields)
        if field.role == "labels"
    ]
    return pl.select(pl.concat_list(parts)).to_series().alias("") if parts else None


def _commonest(labels: pl.Series) -> pl.Series:
    """For each node, the one of its labels that most nodes have, so that its peers are with it."""
    some = labels.zip_with(labels.list.len() > 0, pl.Series([[None]], dtype=labels.dtype))
    each = some.to_frame("label").with_row_index().explode("label")
    ranked = each.with_columns(uses=pl.len().over("label"))
    best = pl.col("label").sort_by("uses", "label", descending=[True, False]).first()
    return ranked.group_by("index", maintain_order=True).agg(best)["label"].alias("")


def _schemas(source: _Source, fallback: str) -> list[Schema]:
    names, labels = source.text(source.field("schema")), _labels(source)
    if labels is not None:
        names = names.zip_with(names.is_not_null(), _commonest(labels))
    table = names.fill_null(fallback).to_frame("name").with_row_index()
    grouped = table.group_by("name", maintain_order=True).agg("index")
    groups = {name: rows.to_numpy() for name, rows in zip(*grouped, strict=True)}
    owners = [field.owner for field in source.fields if field.owner is not None]
    if not groups and source.field("schema") is None:
        owners = [fallback]  # a header alone still declares the properties
    schemas = []
    for name in dict.fromkeys([*owners, *groups]):
        rows = np.asarray(groups.get(name, []), np.int64)
        properties = _properties(source.take(rows), name, shared=len(groups) > 1)
        if labels is not None and (labels.gather(rows).list.len() > 1).any():
            properties["_labels"] = labels.gather(rows)
        blanks, guessed = _blanks(source, properties), _guessed(source, rows, properties)
        schemas.append(Schema(name, rows, properties, blanks, guessed))
    return schemas


def _guessed(source: _Source, rows: Numbers, properties: Iterable[str]) -> dict[str, Numbers]:
    if not source.field("guessed"):
        return {}
    names = cells.declared(source.table, headers.OWN_GUESSED, pl.List(pl.String), exact=True)
    found = {name: names.gather(rows).list.contains(name).arg_true() for name in properties}
    return {name: each.to_numpy().astype(np.int64) for name, each in found.items() if len(each)}


def _blanks(source: _Source, properties: dict[str, pl.Series]) -> dict[str, list[str] | None]:
    """What `fill` would take for blanks in each text column, were it the label."""
    found: dict[str, list[str] | None] = {}
    for field in source.fields if not source.exact else ():
        values = properties.get(field.name) if field.dtype is None else None
        if values is not None and values.dtype == pl.String and values.is_in(labelling.MARKS).any():
            try:
                found[field.name] = labelling.written_blanks(
                    source.table, field.column, values.unique()
                )
            except labelling.AmbiguousBlankError:
                found[field.name] = None
    return found


def _properties(source: _Source, schema: str, *, shared: bool) -> dict[str, pl.Series]:
    """Where schemas share a table, a column that is empty for one is not among its properties."""
    properties = {}
    for field in source.fields:
        if not field.name or field.owner not in (None, schema):
            continue
        values = cells.of_field(source.table, field, exact=source.exact)
        if field.owner is not None or not shared or values.count():
            own = values.gather(np.arange(len(values))) if source.borrowed else values
            properties[field.name] = own.rechunk()
    return properties


def _edges(nodes: Nodes, source: _Source, prefixed: set[str]) -> Numbers:
    ends = source.ends() or _plain_ends(source.table)
    if ends is None:
        raise ValueError(
            f"{source.table.name} is not a table of edges: name two columns 'source' and 'target'"
        )
    if ends[0].role == "start" and source.field("id"):
        source = source.take(np.flatnonzero(source.text(source.field("id")).is_null()))

    def positions(end: Field) -> Numbers:
        if end.role.endswith("uuid"):
            keys = source.uuids(end)
        else:
            keys = _qualified(source.text(end), end.space, prefixed)
        return nodes.locate(keys, lambda row: source.table.where(row, end.column))

    return np.column_stack([positions(end) for end in ends])


def _own_edges(nodes: Nodes, source: _Source, first: int) -> Numbers:
    """Those that `Graph.write` listed beside the nodes, the first of which is node `first`."""
    table, dtype = source.table, pl.List(pl.UInt64)
    targets = cells.declared(table, headers.OWN_EDGES, dtype, exact=True)
    rows = np.repeat(np.arange(len(table)), columns.lengths(targets))
    ends = nodes.locate(
        columns.elements(targets), lambda edge: table.where(rows[edge], headers.OWN_EDGES)
    )
    edges = np.column_stack([first + rows, ends])
    if source.field("edge order"):
        places = columns.elements(cells.declared(table, headers.OWN_EDGE_ORDER, dtype, exact=True))
        if len(places) == len(edges):  # or someone has edited the lists
            return edges[places.arg_sort().to_numpy()]
    return edges


def _plain_ends(table: files.Table) -> tuple[Field, Field] | None:
    for start, end in _PLAIN_EDGE_COLUMNS:
        if table.has(start) and table.has(end):
            return Field(table.column(start), "from"), Field(table.column(end), "to")
    return None
