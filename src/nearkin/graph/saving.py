"""Every node in one table, with a header that keeps each schema's properties and their types."""

import os
import re

import numpy as np
import polars as pl

from nearkin import files
from nearkin.graph import cells, columns, headers
from nearkin.graph.nodes import Nodes

# A sheet rounds 64-bit integers, and NumPy's files have no nulls.
_LOSSLESS = re.compile(r"(?i)\.(csv|tsv|jsonl|json|parquet)(\.gz)?$")


def check_output(path: str | os.PathLike[str]) -> None:
    if not _LOSSLESS.search(os.fspath(path)):
        raise ValueError(f"cannot save nodes whole in {path}: use .csv, .tsv, .jsonl or .parquet")
    files.check_output(path)


def write(nodes: Nodes, path: str | os.PathLike[str]) -> None:
    check_output(path)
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
    if re.search(r"(?i)\.[ct]sv(\.gz)?$", os.fspath(path)):
        for header, values in table.items():
            table[header] = cells.delimited_text(values) if values.dtype == pl.String else values
    files.write(columns.frame(table), path)
