"""Nodes with typed properties, classified by the nodes most like them."""

from nearkin.graph.graph import Election, Graph, Neighbor

__all__ = ["Election", "Graph", "Neighbor"]
