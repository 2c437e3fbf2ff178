"""The ways to ask for the kNN algorithm, and the shape of the answer in each.

Ultipa v4.5 has `algo(knn)`. v5 has the same inside `exec {}` or with a `projection`, and GQL's
`CALL algo.knn.run(...)`. All elect alike, but v5 lists the neighbours most similar first, and its
`stream` gives them where v4.5's gives the vote.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin import files
from nearkin.graph.uql import algorithm, syntax, values, writeback
from nearkin.graph.uql.algorithm import Elections
from nearkin.graph.uql.changes import text_of
from nearkin.graph.uql.expressions import uses
from nearkin.graph.uql.scope import Bindings, Key, Scope, new_link
from nearkin.graph.uql.syntax import Tree, error

_REQUIRED = ["node_id", "node_schema_property", "top_k", "target_schema_property"]
_KEYS = {"uuid": ["_uuid"], "id": ["_id"], "both": ["_id", "_uuid"]}
_ENDINGS = {"write": range(1, 2), "stream": range(1), "stats": range(1)}
_MODES = ["run", *_ENDINGS]


class _Request(NamedTuple):
    mode: str
    parameters: dict[str, Tree]
    destinations: Tree  # None unless the mode is "write"
    aliases: Tree
    is_v5: bool


def algo(scope: Scope, name: Tree, *parts: Tree) -> None:
    """`algo(knn).params({...}).ending() as aliases`"""
    if name.lower() != "knn":
        raise error(name, f"algo({name}) is unsupported: only algo(knn) runs here")
    first, *endings, aliases = parts
    _, (given,) = syntax.method(first, "algo(knn)", {"params": range(1, 2)})
    parameters = _parameters(given, "projection")
    if "projection" in parameters:
        text_of(scope, parameters["projection"], "projection")
    is_v5 = scope.in_exec or "projection" in parameters
    if "return_id_uuid" in parameters and not is_v5:
        raise _needs_v5(parameters["return_id_uuid"], "return_id_uuid")
    mode, arguments = "run", [None]
    for ending in endings:
        mode, arguments = syntax.method(ending, "algo(knn).params()", _ENDINGS)
        if ending is not endings[0]:
            raise error(ending, "give only one of .write(), .stream() and .stats()")
        if mode == "stats" and not is_v5:
            raise _needs_v5(ending, ".stats()")
    _answer(scope, _Request(mode, parameters, arguments[0] if arguments else None, aliases, is_v5))


def procedure(scope: Scope, path: Tree, arguments: Tree, yielded: Tree) -> None:
    """`CALL algo.knn.mode("graph", {...}) YIELD alias`"""
    words, given = [token.lower() for token in path.children], arguments.children
    called = f"CALL {'.'.join(path.children)}()"
    if words[:2] != ["algo", "knn"]:
        raise error(path, f"{called} is unsupported: only algo.knn runs here")
    if len(words) == 2 or (given and given[0].data == "map"):
        raise error(
            path,
            f"{called} with no graph's name is unsupported: that is Ultipa's later algorithm, "
            "which builds a similarity graph and classifies nothing. To classify a node, "
            'write CALL algo.knn.stats("graph", {node_id: ...})',
        )
    mode = ".".join(words[2:])
    if mode not in _MODES:
        raise error(path, f"{called} is unsupported: {files.suggest(mode, _MODES)}")
    count = 3 if mode == "write" else 2
    if len(given) != count:
        raise error(path, syntax.wrong_count(called, range(count, count + 1), len(given)))
    text_of(scope, given[0], "the graph's name")
    destinations = given[2] if mode == "write" else None
    _answer(scope, _Request(mode, _parameters(given[1]), destinations, yielded, is_v5=True))


def _needs_v5(where: Tree, subject: str) -> syntax.UQLError:
    return error(
        where,
        f"{subject} belongs to Ultipa v5, whose results differ: give the parameter projection, "
        "or put the query in exec{ ... } on a_graph",
    )


def _parameters(given: Tree, *others: str) -> dict[str, Tree]:
    parameters = syntax.fields(given, [*_REQUIRED, "return_id_uuid", *others], "parameter")
    for wanted in _REQUIRED:
        if wanted not in parameters:
            raise error(given, f"the parameter {wanted!r} is missing: knn needs all four")
    return parameters


def _keys(scope: Scope, tree: Tree) -> list[str]:
    """The system properties that stand for a node in v5's results."""
    choice = "uuid" if tree is None else text_of(scope, tree, "return_id_uuid")
    if choice not in _KEYS:
        raise error(tree, f"return_id_uuid is {choice!r:.60}: give 'uuid', 'id' or 'both'")
    return _KEYS[choice]


def _destinations(scope: Scope, request: _Request) -> dict[str, str]:
    """The name of the file, of the property or of the result, for each that is asked for."""
    if request.destinations is None:
        return {}
    found = {}
    for kind, inner in syntax.fields(request.destinations, ["file", "db", "stats"]).items():
        if kind == "stats":
            if not request.is_v5:
                raise _needs_v5(inner, "stats writeback")
            if syntax.fields(inner):
                raise error(inner, "expected {}, as stats takes no options")
            found[kind] = kind
            continue
        key = "filename" if kind == "file" else "property"
        given = syntax.fields(inner, [key])
        if key not in given:
            raise error(inner, f"expected {{{key}: ...}}")
        found[kind] = algorithm.property_name(scope, given[key], key)
    if not found:
        raise error(
            request.destinations,
            "expected {file: {filename: ...}}, {db: {property: ...}} or, in v5, {stats: {}}",
        )
    return found


def _answer(scope: Scope, request: _Request) -> None:
    script, parameters, mode = scope.script, request.parameters, request.mode
    keys = _keys(scope, parameters.get("return_id_uuid"))
    destinations = _destinations(scope, request)
    names = syntax.aliases(request.aliases, 2 if mode == "run" and not request.is_v5 else 1)
    table = scope.focus(uses(scope, parameters["node_id"], parameters["top_k"]))
    elections = algorithm.elect(scope, table, parameters)

    with syntax.located(request.destinations or parameters["node_id"]):
        if "file" in destinations:
            script.writebacks[writeback.output_path(script, destinations["file"])] = (
                writeback.v5_text(elections, keys)
                if request.is_v5
                else writeback.v4_text(elections)
            )
        if "db" in destinations:
            script.nodes = elections.stored_in(destinations["db"])
    # With no alias to return it by, v5's answer is a result by itself.
    is_shown = request.is_v5 and (mode != "write" or "stats" in destinations)
    if not names and not is_shown:
        return
    if len(names) == 2:
        _bind_both(scope, table, elections, *names)
        return
    if request.is_v5 and mode in ("run", "stream"):
        nearest = elections.nearest(most_similar_first=True)
        fields = {f"{key}s": script.nodes.values(key, nearest.positions) for key in keys}
        answer = values.record(fields | {"similarity": pl.Series(nearest.similarities)})
        rows = table.take(nearest.targets)
    else:
        answer, rows = values.record(elections.votes()), table
    if names:
        scope.replace(table, rows.plus({names[0]: answer}))
    else:
        script.results.append((destinations.get("stats", mode), answer))


def _bind_both(scope: Scope, table: Bindings, elections: Elections, vote: str, near: str) -> None:
    """v4.5's `as vote, near`: a row for each target, linked to a row for each neighbour."""
    link, nearest = new_link(), elections.nearest(most_similar_first=False)
    voted: dict[Key, pl.Series] = {
        vote: values.record(elections.votes()),
        link: pl.Series(np.arange(len(table))),
    }
    scope.replace(table, table.plus(voted))
    fields = {
        "node": elections.nodes.values("_uuid", nearest.positions),
        "similarity": pl.Series(nearest.similarities),
    }
    beside: dict[Key, pl.Series] = {near: values.record(fields), link: pl.Series(nearest.targets)}
    scope.replace(None, Bindings(table.runs[nearest.targets], beside))
