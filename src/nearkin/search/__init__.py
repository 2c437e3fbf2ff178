"""Exact neighbour search. Nothing here knows about labels."""
