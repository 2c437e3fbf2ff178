"""What the edges say about a node: its neighbours' values, and where in the graph it lies."""

from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from nearkin.graph.errors import GraphError
from nearkin.graph.nodes import Nodes, Schema

_WALKS = (4, 8)  # steps to the first part of a position, and on to the second


def _step(nodes: Nodes) -> Any:
    """D^-1/2 (A + I) D^-1/2, with A undirected and unweighted."""
    from scipy import sparse

    everyone = np.arange(len(nodes))
    starts, ends = nodes.edges.T
    pairs = np.concatenate([starts, ends, everyone]), np.concatenate([ends, starts, everyone])
    links = sparse.csr_array((np.ones(len(pairs[0]), bool), pairs), shape=(len(nodes),) * 2)
    scale = sparse.diags_array(1 / np.sqrt(np.diff(links.indptr)))
    return (scale @ links.astype(np.float64) @ scale).tocsr()


def _unit(matrix: NDArray[Any]) -> NDArray[np.float64]:
    rows = matrix.astype(np.float64)
    for order in (np.inf, 2):  # by the largest value first, so that no square is out of range
        sizes = np.linalg.norm(rows, order, axis=1, keepdims=True)
        rows /= np.where(sizes == 0, 1, sizes)
    return rows


def smooth(nodes: Nodes, schema: Schema, matrix: NDArray[Any], hops: int) -> NDArray[np.float64]:
    """Scale each row to length 1, then take `hops` steps.

    Nodes of other schemas start at zero and pass features along, so two hops link the users of one
    product.
    """
    if not len(nodes.edges):
        raise GraphError(f"hops is {hops} but the graph has no edges: read them, or leave hops out")
    step, rows = _step(nodes), _unit(matrix)
    for hop in range(hops):
        factor = step[:, schema.positions] if hop == 0 else step
        rows = (factor[schema.positions] if hop == hops - 1 else factor) @ rows
    return rows


def positions(nodes: Nodes, schema: Schema) -> NDArray[np.float32]:
    """Points that are near for nodes of one community, and zero for a node with no edge.

    Each node starts with 64 random signs, which short walks then mix (a random projection of the
    walks' probabilities). No label takes part, so leaving a node's own out still hides it.
    """
    hashes = b"".join(xxhash.xxh3_64_digest(each.encode()) for each in nodes.ids.to_list())
    rows = np.unpackbits(np.frombuffer(hashes, np.uint8)).reshape(len(nodes), -1) - 0.5
    step, parts = _step(nodes), []
    degrees = np.diff(step.indptr)
    everywhere = np.sqrt(degrees / degrees.sum())  # where all long walks end
    rows -= np.outer(everywhere, everywhere @ rows)
    for length in _WALKS:
        for _ in range(length):
            rows = step @ rows
        parts.append(_unit(rows[schema.positions]).astype(np.float32))
    return np.hstack(parts) * (degrees[schema.positions, None] > 1)
