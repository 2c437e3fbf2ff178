"""Every node in one table, with a header that keeps each schema's properties and their types.

Each node's edges are a list of `_uuid`s beside it, unless they are given a file of their own.
"""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from nearkin import files
from nearkin.files import keeping
from nearkin.files.cells import PADDING
from nearkin.files.keeping import PathLike
from nearkin.graph import cells, columns, exports, headers
from nearkin.graph.nodes import Nodes
from nearkin.messages import quote

# A sheet rounds 64-bit integers, and NumPy's files have no nulls.
_LOSSLESS = re.compile(r"(?i)\.(csv|tsv|jsonl|json|parquet)(\.gz)?$")


def _has_long_numbers(decimals: pl.Series) -> bool:
    """Whether one has more than the 15 significant digits that a double always keeps."""
    numbers = columns.elements(decimals) if isinstance(decimals.dtype, pl.List) else decimals
    digits = numbers.cast(pl.String).str.replace_all(".", "", literal=True)
    return not numbers.dtype.is_float() and digits.str.contains("[1-9][0-9]{14,}[1-9]").any()


def _changed_cells(table: files.Table, fields: list[headers.Field]) -> Iterator[str]:
    """The properties whose values do not say all that their cells do, such as `3 kg` or `<LOD`."""
    mixed = table.provenance.retyped if table.provenance else ()
    for field in fields:
        text = table.frame.get_column(field.column).alias("")
        if field.is_decimal and _has_long_numbers(text):
            yield f"the last digits of {quote(field.column)}"
        if field.role != "property" or text.dtype != pl.String:
            continue
        values = cells.of_field(table, field, exact=False)
        text = text.str.strip_chars(PADDING).replace("", None)
        kept = text.cast(pl.Float64, strict=False) if values.dtype.is_numeric() else values
        is_retyped = table.dialect is None and values.dtype != pl.String
        if kept.count() < text.count() or field.column in mixed or is_retyped:
            yield f"how the cells of {quote(field.column)} are written"


def _lost(path: PathLike, is_input: bool, *, as_edges: bool, has_edges: bool) -> Iterator[str]:
    """What an existing file holds that the saved nodes, or `as_edges` the saved edges, do not."""
    try:
        with warnings.catch_warnings(action="ignore"):  # they were given when it was read
            table = files.read(path) if is_input else next(files.read_batches(path))
            fields = headers.read_header(table)
            is_own = headers.OWN_MARK in table.frame.columns
            changed = [*_changed_cells(table, fields)] if is_input and not is_own else []
    except ValueError:
        yield from ["what it holds"] * is_input
        return
    roles = {field.role for field in fields}
    ends = exports.end_columns(table, fields)
    holds_nodes = "id" in roles or not ends
    holds_edges = bool(ends) or "edges" in roles
    if holds_edges and not (has_edges and (as_edges or holds_nodes)):
        yield "its edges"
    if not is_input:
        return
    if as_edges and holds_nodes:
        yield "its nodes"
    elif ends and table.frame.width > len(ends):
        yield "its edges' types and properties"
    yield from (f"its column {quote(f.column)}" for f in fields if f.role == "ignore")
    yield from table.provenance.losses if table.provenance else ()
    yield from changed


def check_output(
    nodes: Nodes, path: PathLike, edges: PathLike | None, inputs: Sequence[Path]
) -> None:
    """Refuse, before any work, a file that cannot hold the graph or that holds more than it."""
    if (
        edges is not None
        and Path(path).expanduser().resolve() == Path(edges).expanduser().resolve()
    ):
        raise ValueError(f"{path} is named for both nodes and edges: name it once, for both")
    for target in [path] if edges is None else [path, edges]:
        if not _LOSSLESS.search(os.fspath(target)):
            raise ValueError(
                f"cannot save nodes whole in {target}: use .csv, .tsv, .jsonl or .parquet"
            )
        files.check_output(target)
        if Path(target).expanduser().is_file():
            sources = ["-" if source.name == "-" else source for source in inputs]
            is_input = any(keeping.is_same(target, source) for source in sources)
            as_edges, has_edges = target is edges, len(nodes.edges) > 0
            if lost := [*_lost(target, is_input, as_edges=as_edges, has_edges=has_edges)]:
                keeping.refuse_loss(target, lost)


def _edge_columns(nodes: Nodes) -> dict[str, pl.Series]:
    """Each node's targets, and their places among all the edges if those are in another order."""
    sources, targets = nodes.edges.T
    edges = pl.DataFrame({"source": sources, headers.OWN_EDGES: nodes.uuids[targets]})
    if (np.diff(sources) < 0).any():
        edges = edges.with_row_index(headers.OWN_EDGE_ORDER)
    return _by_node(edges, len(nodes))


def _guessed_column(nodes: Nodes) -> dict[str, pl.Series]:
    """So that the predictions are not learnt from or scored once the file is read again."""
    marks = [
        pl.DataFrame({"source": schema.positions[rows], headers.OWN_GUESSED: name})
        for schema in nodes.schemas.values()
        for name, rows in schema.guessed.items()
        if len(rows)
    ]
    return _by_node(pl.concat(marks), len(nodes)) if marks else {}


def _by_node(items: pl.DataFrame, count: int) -> dict[str, pl.Series]:
    """Each other column as a list for each node, of the items that have it as their `source`."""
    lists = items.group_by("source").agg(pl.all())
    rows = np.full(count, -1)
    rows[lists["source"].to_numpy()] = np.arange(lists.height)
    return {each.name: columns.take(each, rows) for each in lists.drop("source")}


def write(nodes: Nodes, path: PathLike, edges: PathLike | None, inputs: Sequence[Path]) -> None:
    check_output(nodes, path, edges, inputs)
    if not len(nodes) and re.search(r"(?i)\.jsonl?(\.gz)?$", os.fspath(path)):
        raise ValueError(f"{path} would be empty, as the graph has no nodes: use .csv or .parquet")
    system = nodes.records(np.arange(len(nodes)), [])
    table = {f"{name}:{name}": values for name, values in system.items()}
    only_schema = len(nodes.schemas) == 1 and len(nodes) > 0
    for schema in nodes.schemas.values():
        rows = np.full(len(nodes), -1)
        rows[schema.positions] = np.arange(len(schema.positions))
        for name, values in schema.properties.items():
            header = headers.own_header(schema.name, name, values.dtype, only_schema=only_schema)
            table[header] = values if only_schema else columns.take(values, rows)
    table |= _guessed_column(nodes)
    if edges is None and len(nodes.edges):
        table |= _edge_columns(nodes)
    if re.search(r"(?i)\.[ct]sv(\.gz)?$", os.fspath(path)):
        for header, values in table.items():
            table[header] = cells.delimited_text(values) if values.dtype == pl.String else values
    with files.writer(path) as append:
        append(columns.frame(table))
        if edges is not None:  # first, so that a failure leaves edges in one file or the other
            ends = zip(("_from_uuid", "_to_uuid"), nodes.edges.T, strict=True)
            files.write(pl.DataFrame({name: nodes.uuids[rows] for name, rows in ends}), edges)
