"""Nodes with typed properties, classified by the nodes most like them."""

from nearkin.graph.election import Election, Neighbor
from nearkin.graph.graph import Graph

__all__ = ["Election", "Graph", "Neighbor"]
