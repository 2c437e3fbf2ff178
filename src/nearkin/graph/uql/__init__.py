"""The part of Ultipa's query language that surrounds `algo(knn)`."""

from contextlib import ExitStack
from pathlib import Path

import polars as pl

from nearkin import files
from nearkin.graph import columns
from nearkin.graph.nodes import Nodes
from nearkin.graph.uql import clauses, syntax
from nearkin.graph.uql.expressions import Evaluator, unused
from nearkin.graph.uql.scope import Scope, Script
from nearkin.graph.uql.syntax import UQLError
from nearkin.messages import warn

__all__ = ["Results", "UQLError", "run"]


class Results(dict[str, pl.DataFrame]):
    """A frame for each returned item, under its alias or its text.

    `notes` say how many nodes were skipped and which rows were cut; `written` lists the files.
    """

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.written: list[Path] = []


def run(text: str, nodes: Nodes, folder: Path, reserved: list[Path]) -> tuple[Nodes, Results]:
    """The nodes after a script, and its results. No file is written until every query has run."""
    if not isinstance(text, str):
        raise TypeError(f"the query is of type {type(text).__name__}: give its text")
    script, results = Script(text.removeprefix("\ufeff"), nodes, folder, reserved), Results()
    for query in syntax.parse(script.text).children:
        scope = Scope(script)
        for name, _, column in clauses.run_clauses(scope, query.children):
            shown = Evaluator(scope, scope.unit).shown(column)
            is_record = isinstance(shown.dtype, pl.Struct)
            frame = shown.struct.unnest() if is_record else columns.frame({name: shown})
            results[unused(name, results)] = frame
    for warning in dict.fromkeys(script.warnings):
        warn(warning)
    with ExitStack() as outputs:
        for path, content in script.writebacks.items():
            outputs.enter_context(files.atomic_write(path)).write(content.encode())
    results.notes, results.written = list(dict.fromkeys(script.notes)), list(script.writebacks)
    return script.nodes, results
