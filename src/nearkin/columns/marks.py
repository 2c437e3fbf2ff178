"""The columns that an earlier run added to a table, and the cells that they mark as guesses.

Both were made from the labels, so learning from them would leak the labels and flatter the score.
"""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.columns.kinds import TRUE
from nearkin.files import Table
from nearkin.files.cells import as_text, unnamed

_SHARED = ("prediction", "filled", "vote_share", "runner_up", "tied", "unusual", "neighbors")
_SIGNS = ("vote_share", "runner_up"), ("low", "high", "unusual")
_NUMBERED = re.compile(r"(_\d+)?")


def _endings(table: Table) -> list[str]:
    """Of each run's names: nothing, a number such as `_2`, or the label such as `_Sex`."""
    names = set(table.frame.columns)
    return [
        ending
        for first, *others in _SIGNS
        for name in table.frame.columns
        if name.startswith(first)
        and (ending := name.removeprefix(first))[:1] in ("", "_")
        and all(other + ending in names for other in others)
    ]


def added_to(table: Table) -> set[str]:
    names, added = table.frame.columns, set[str]()
    for ending in _endings(table):
        is_quantity = "vote_share" + ending not in names
        own = [stem + ending for stem in _SHARED + ("low", "high") * is_quantity]
        # Probabilities come last among a run's columns.
        last = max(place for place, name in enumerate(names) if name in own)
        for name in names[last + 1 :]:
            if not name.startswith("p_"):
                break
            own.append(name)
        added.update(name for name in own if name in names)
    return added


def guesses(table: Table, label: str) -> dict[str, NDArray[np.bool_]]:
    """The rows that `fill` wrote in each column. Marks that name no column are for `label`."""
    names, added = table.frame.columns, added_to(table)
    found: dict[str, NDArray[np.bool_]] = {}
    for ending in _endings(table):
        if "filled" + ending not in names:
            continue
        marks = as_text(unnamed(table.frame["filled" + ending])).str.to_lowercase()
        filled = marks.is_in([*TRUE, "1"]).fill_null(False).to_numpy()
        if not filled.any():
            continue
        columns = [
            name
            for name in names
            if ending.startswith(f"_{name}") and _NUMBERED.fullmatch(ending[len(name) + 1 :])
        ]
        if not columns:
            columns = [
                name for name in names if name not in added and _fits(table, name, ending, filled)
            ]
        for name in [label] if label in columns or not columns else columns:
            found[name] = filled | found.get(name, False)
    return found


def _fits(table: Table, name: str, ending: str, filled: NDArray[np.bool_]) -> bool:
    """Whether the marks show that they were made for this column."""
    if table.frame[name].dtype.is_nested():
        return False

    def cells(name: str) -> pl.Series:
        return as_text(unnamed(table.frame[name]).filter(filled))

    own = cells(name)
    if own.has_nulls():
        return False
    if "runner_up" + ending in table.frame.columns:
        second = cells("runner_up" + ending)
        known = as_text(unnamed(table.frame[name]).unique())
        return bool(second.count() and (second.is_in(known.implode()) & (second != own)).all())
    low, value, high = (
        each.str.replace(",", ".").cast(pl.Float64, strict=False)
        for each in (cells("low" + ending), own, cells("high" + ending))
    )
    return bool(((low <= value) & (value <= high)).fill_null(False).all())
