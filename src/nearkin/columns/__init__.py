"""Cells become typed columns, and those become features: for tables, graphs and frames alike."""
