"""Neighbours in, labels out."""
