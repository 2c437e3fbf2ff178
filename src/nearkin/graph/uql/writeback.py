"""File writeback: where the file may go, and its text in each of Ultipa's versions."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from nearkin.files.errors import reason
from nearkin.graph.errors import GraphError
from nearkin.graph.uql.algorithm import Elections
from nearkin.graph.uql.scope import Script
from nearkin.messages import quote


def output_path(script: Script, filename: str) -> Path:
    folder = script.folder.resolve()
    try:
        path = (folder / filename).resolve()  # through links too, which could lead outside
        with suppress(FileNotFoundError):
            path.stat()
    except (OSError, RuntimeError, ValueError) as cause:  # too long, a loop of links, or a NUL
        raise GraphError(f"{quote(filename)} cannot be a filename: {reason(cause)}") from None
    if folder not in path.parents:
        raise GraphError(
            f"the filename {filename!r} is not inside the output folder: give a plain name"
        )
    if not path.parent.is_dir():
        raise GraphError(f"there is no folder {str(path.parent)!r} for {filename!r}: create it")
    if path.exists() and not path.is_file():
        raise GraphError(f"{filename!r} exists and is not a file: choose another name")
    for other in script.reserved:
        if path == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
            raise GraphError(f"{filename!r} holds the nodes or the script: choose another name")
    return path


def v4_text(elections: Elections) -> str:
    """For each target in turn: the label, then `top k : ` and a neighbour a line."""
    return "".join(
        f"{label}\ntop k : " + "\n".join(lines) + "\n"
        for label, _, lines in _entries(elections, ["_id"], most_similar_first=False)
    )


def v5_text(elections: Elections, keys: list[str]) -> str:
    """For each target in turn: `label:count`, `top k(_id):`, and a neighbour a line."""
    return "".join(
        "\n".join([f"{label}:{count}", f"top k({','.join(keys)}):", *lines, ""])
        for label, count, lines in _entries(elections, keys, most_similar_first=True)
    )


def _entries(
    elections: Elections, keys: list[str], *, most_similar_first: bool
) -> Iterator[tuple[str, int, list[str]]]:
    """Each target's label, its count, and its neighbours' `keys` and similarities."""
    nearest = elections.nearest(most_similar_first=most_similar_first)
    names = [elections.nodes.values(key, nearest.positions).to_list() for key in keys]
    lines = list(map(("{}," * len(keys) + "{:g}").format, *names, nearest.similarities.tolist()))
    starts = np.searchsorted(nearest.targets, np.arange(elections.size + 1)).tolist()
    labels, counts = elections.votes().values()
    for row, label in enumerate(labels.cast(pl.String).fill_null("")):
        yield label, counts[row], lines[starts[row] : starts[row + 1]]
