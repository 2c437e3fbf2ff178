"""From a schema's properties to a matrix with a row for each of its nodes."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.graph import columns
from nearkin.graph.columns import Numbers
from nearkin.graph.errors import GraphError
from nearkin.graph.nodes import Nodes, Schema
from nearkin.search.inputs import MAX_MAGNITUDE

_BLOCK_VALUES = 1 << 16  # columns become rows a block at a time, which stays in cache


class NodeMatrix(NamedTuple):
    matrix: NDArray[Any]  # zero in the rows that have a gap
    gaps: Numbers  # for each row, the first property that lacks a value, or -1


def gather(nodes: Nodes, schema: Schema, properties: tuple[str, ...]) -> NodeMatrix:
    gaps = np.full(len(schema.positions), -1, np.int32)
    blocks = []
    for number, name in enumerate(properties):
        block, missing = _block(nodes, schema, name)
        if missing is not None:
            gaps[missing & (gaps < 0)] = number
        blocks.append(block)
    matrix = blocks[0] if len(blocks) == 1 else _side_by_side(blocks)
    if (gaps >= 0).any():
        matrix = np.where(gaps[:, None] < 0, matrix, matrix.dtype.type(0))
    return NodeMatrix(matrix, gaps)


def _side_by_side(blocks: list[NDArray[Any]]) -> NDArray[Any]:
    shape = len(blocks[0]), sum(block.shape[1] for block in blocks)
    matrix = np.empty(shape, np.result_type(*{block.dtype for block in blocks}))
    step = max(_BLOCK_VALUES // max(shape[1], 1), 512)
    for start in range(0, len(matrix), step):
        rows = slice(start, start + step)
        np.concatenate([block[rows] for block in blocks], axis=1, out=matrix[rows])
    return matrix


def _block(nodes: Nodes, schema: Schema, name: str) -> tuple[NDArray[Any], Any]:
    """One property's columns of the matrix, and a mask of the rows with a gap if there are any."""

    def node(row: Any) -> str:
        return f"node {nodes.ids[int(schema.positions[row])]!r}"

    values = schema.column(name)
    inner = columns.element_type(values.dtype)
    if not inner.is_numeric() and inner != pl.Boolean:
        raise GraphError(
            f"property {name!r} of schema {schema.name!r} is {columns.type_name(values.dtype)}: "
            "only numeric properties can be compared"
        )
    if isinstance(values.dtype, pl.List):
        sizes = columns.lengths(values)
        width = int(sizes.max(initial=0))
        filled = np.flatnonzero(sizes)
        if (sizes[filled] != width).any():
            short = filled[sizes[filled].argmin()]
            raise GraphError(
                f"property {name!r} has {sizes[short]} numbers on {node(short)} but {width} on "
                f"{node(sizes.argmax())}: give every node the same number"
            )
        values = columns.elements(values)
    else:
        width, filled = 1, np.arange(len(values))
    values = values.cast(pl.UInt8) if inner == pl.Boolean else values
    block = values.to_numpy() if not values.has_nulls() else values.fill_null(0).to_numpy()
    block = block.reshape(len(filled), width)
    holes = values.is_null().to_numpy().reshape(block.shape) if values.has_nulls() else None

    limit = MAX_MAGNITUDE if block.dtype.kind == "f" else 2**53
    if block.size and not -limit <= block.min().item() <= block.max().item() <= limit:
        holes = np.isnan(block) if holes is None else holes | np.isnan(block)
        if block.dtype.kind == "f":
            bad = np.abs(block) > np.float64(limit)
            remedy = "replace it or rescale the property"
        else:
            bad = block.astype(np.float64).astype(object) != block.astype(object)
            remedy = "float64 cannot hold it exactly, so subtract an offset from the property"
        if bad.any():
            row, column = np.argwhere(bad)[0]
            raise GraphError(f"{node(filled[row])} has {block[row, column]} in {name!r}: {remedy}")

    count = len(schema.positions)
    if holes is None and len(filled) == count:
        return block, None
    missing = np.ones(count, bool)
    missing[filled] = False if holes is None else holes.any(axis=1)
    if len(filled) < count:
        block, present = np.zeros((count, width), block.dtype), block
        block[filled] = present
    return block, missing
