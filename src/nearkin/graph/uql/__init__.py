"""The part of Ultipa's query languages, UQL and GQL, that surrounds its kNN algorithm."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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

_LONG_SCRIPT = 100_000  # characters


class Results(dict[str, pl.DataFrame]):
    """A frame for each returned item, under its alias or its text.

    `notes` say how many nodes were skipped and which rows were cut; `written` lists the files.
    """

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.written: list[Path] = []


@contextmanager
def _collector_paused(text: str) -> Iterator[None]:
    """A script's tree has no cycles, and searching a large one for them doubles its time."""
    pauses = len(text) > _LONG_SCRIPT and gc.isenabled()
    try:
        if pauses:
            gc.disable()
        yield
    finally:
        if pauses:
            gc.enable()


def _run_queries(script: Script) -> Nodes:
    for query in syntax.parse(script.text).children:
        scope = Scope(script)
        for name, _, column in clauses.run_clauses(scope, query.children):
            script.results.append((name, Evaluator(scope, scope.unit).shown(column)))
    return script.nodes  # which may yet refuse the last inserts


def run(text: str, nodes: Nodes, folder: Path, reserved: list[Path]) -> tuple[Nodes, Results]:
    """The nodes after a script, and its results. No file is written until every query has run."""
    if not isinstance(text, str):
        raise TypeError(f"the query is of type {type(text).__name__}: give its text")
    script = Script(text.removeprefix("\ufeff"), nodes, folder, reserved)
    results = Results()
    with _collector_paused(text):
        nodes = _run_queries(script)
    for name, shown in script.results:
        is_record = isinstance(shown.dtype, pl.Struct)
        frame = shown.struct.unnest() if is_record else columns.frame({name: shown})
        results[unused(name, results)] = frame
    for warning in dict.fromkeys(script.warnings):
        warn(warning)
    with ExitStack() as outputs:
        for path, content in script.writebacks.items():
            outputs.enter_context(files.atomic_write(path)).write(content.encode())
    results.notes, results.written = list(dict.fromkeys(script.notes)), list(script.writebacks)
    return nodes, results
