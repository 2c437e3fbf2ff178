"""From the text of a query to its tree, or to an error that says where and what was expected."""

import functools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files as package_files
from typing import Any, TypeAlias

import lark

from nearkin import files
from nearkin.graph.errors import GraphError
from nearkin.graph.uql.trees import Branch
from nearkin.messages import printable

Tree: TypeAlias = Any  # a `Branch`, whose children are trees, tokens or None, as its rule says

MAX_LENGTH = 10_000_000
TOO_LONG = (
    f"the query is over the limit of {MAX_LENGTH:,} characters: "
    "split it, or read the nodes from a file"
)
MAX_DEPTH = 100
_MAX_STACK = 20 * MAX_DEPTH  # more than any tree within MAX_DEPTH puts on the parser's stack

_UNSUPPORTED = frozenset(
    "ab alter authorize autonet batch clear compact delete drop explain export filter for grant "  # noqa: SIM905
    "graph khop kill let match merge mount n optional profile revoke set show spread stats "
    "subgraph top truncate try ufe uncollect union unmount unwind update upsert use yield".split()
)
_EXPRESSION_STARTS = set(
    "NAME NUMBER STRING TRUE FALSE _NULL _CASE AT BANG MINUS LPAR LSQB LBRACE "  # noqa: SIM905
    "LONE_NUMBER LONE_STRING".split()
)
_CLAUSE_STARTS = set(
    "_ALGO _CALL _CREATE _EXEC _FIND _GROUP _INSERT _LIMIT _LTE _ORDER _SKIP _WHERE _WITH".split()  # noqa: SIM905
)
_OPERATORS = set(
    "EQUALITY RELATION PLUS MINUS STAR DIVISION IN NIN CONTAINS _IS DOT LSQB LBRACE".split()  # noqa: SIM905
)
_DESCRIPTIONS = {
    "$END": "the end of the query",
    "NAME": "a name",
    "STRING": "a string",
    "SIGNED_COUNT": "a whole number",
}
_GQL_INSERT = re.compile(r"\binsert\s*\(\s*[\w:]\Z", re.IGNORECASE)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\(.)", re.DOTALL)


class UQLError(ValueError):
    """A query that cannot run. `line` and `column`, from 1, point at the cause."""

    def __init__(self, cause: str, line: int, column: int) -> None:
        super().__init__(cause, line, column)
        self.cause, self.line, self.column = cause, line, column

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {printable(self.cause)}"


def error(where: Tree, cause: str) -> UQLError:
    return UQLError(cause, where.line, where.column)


@contextmanager
def located(where: Tree) -> Iterator[None]:
    """Give a line and column to refusals by code that knows nothing of the query.

    Any other exception is a fault of ours, and must not pass for one of the query's.
    """
    try:
        yield
    except GraphError as cause:
        raise error(where, str(cause)) from cause


@functools.cache
def _parser() -> lark.Lark:
    grammar = (package_files(__package__) / "grammar.lark").read_text(encoding="utf-8")
    return lark.Lark(grammar, parser="lalr", keep_all_tokens=True, tree_class=Branch)


def parse(text: str) -> Tree:
    if len(text) > MAX_LENGTH:
        raise UQLError(TOO_LONG, 1, 1)
    if broken := re.search("[\ud800-\udfff]", text):
        raise _error_at(text, broken.start(), "this is not a Unicode character: remove it")
    parser = _parser().parse_interactive(text)
    previous = last = None
    try:
        for token in parser.iter_parse():
            previous, last = last, token
            if len(parser.parser_state.state_stack) > _MAX_STACK:
                raise _too_deep(token)
        previous = last
        tree = parser.feed_eof(last)
    except (lark.UnexpectedToken, lark.UnexpectedCharacters) as failure:
        met = getattr(failure, "token", None)
        start = (
            len(text.rstrip()) if met is not None and met.type == "$END" else failure.pos_in_stream
        )
        before = previous if met is last else last
        raise _syntax_error(text, start or 0, met, before, parser.accepts()) from None
    _check_depth(tree)
    return tree


def _too_deep(where: Tree) -> UQLError:
    return error(where, f"the query nests deeper than the limit of {MAX_DEPTH} levels: flatten it")


def _check_depth(tree: Tree) -> None:
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for each in level for child in each.children if isinstance(child, Branch)]
    for each in level:
        if each.line:
            raise _too_deep(each)


def _error_at(text: str, start: int, cause: str) -> UQLError:
    return UQLError(cause, text.count("\n", 0, start) + 1, start - text.rfind("\n", 0, start))


def _syntax_error(text: str, start: int, met: Any, before: Any, accepted: set[str]) -> UQLError:
    rest = text[start : start + 40]
    word = re.match(r"\w+", rest)
    if word and word[0].lower() in _UNSUPPORTED and accepted & {"_FIND", "SEMICOLON"}:
        cause = f"{word[0]!r} is unsupported: only the queries that surround knn run here"
    elif word and word[0].lower() == "hdc" and accepted & {"_FIND", "LPAR"}:
        cause = "making an HDC graph is unsupported: leave it out, as any name means these nodes"
    elif _GQL_INSERT.search(text, max(start - 100, 0), start + 1):
        cause = "GQL's INSERT is unsupported: use insert().into(@schema).nodes(...), or a node file"
    elif before is not None and before.type in ("_CALL", "_ALGO") and met and met.type != "$END":
        form = (
            "call { ... } or CALL algo.knn.run(...)"
            if before.type == "_CALL"
            else "algo(knn).params({ ... })"
        )
        cause = f"this form of {before.value!r} is unsupported: expected {form}"
    elif met is None and rest.startswith(("'", '"', "`", "/*")):
        cause = f"the {'comment' if rest[0] == '/' else 'quote'} that opens here is never closed"
    else:
        found = repr(word[0] if word else str(met or rest[0])[:40]) if rest.strip() else "the end"
        cause = f"expected {_choices(accepted)}, but found {found}"
    return _error_at(text, start, cause)


def _choices(accepted: set[str]) -> str:
    summaries = []
    if "NUMBER" in accepted:
        summaries.append("an expression")
        accepted = accepted - _EXPRESSION_STARTS
    if "PLUS" in accepted or "EQUALITY" in accepted:
        summaries.append("an operator")
        accepted = accepted - _OPERATORS - {name for name in accepted if name.startswith("__")}
    if accepted >= _CLAUSE_STARTS:
        summaries.append("a clause such as 'find' or 'with'")
        accepted = accepted - _CLAUSE_STARTS
    *others, final = summaries + sorted(map(_describe, accepted))
    return f"{', '.join(others)} or {final}" if others else final


def _describe(terminal: str) -> str:
    if terminal in _DESCRIPTIONS:
        return _DESCRIPTIONS[terminal]
    return repr(_parser().get_terminal(terminal).pattern.value.removesuffix(r"\b"))


def name_of(token: str) -> str:
    """The text of a name or a string, without its quotes and escapes."""
    if token[0] not in "'\"":
        return str(token).strip("`")
    text = _ESCAPE.sub(
        lambda match: _ESCAPES.get(match[1], match[0]) if match[1] else json.loads(f'"{match[0]}"'),
        token[1:-1],
    )
    if re.search("[\ud800-\udfff]", text):
        raise error(token, "an escape in this string is half of a Unicode character: complete it")
    return text


def number_of(token: str) -> int | float:
    if token.lstrip("-").isdigit():
        if len(token) > 21 or int(token) >= 2**64:
            raise error(token, "this whole number does not fit uint64: add a decimal point")
        return int(token)
    if float(token) == float("inf"):
        raise error(token, "this number does not fit a double")
    return float(token)


def fields(tree: Tree, known: list[str] | None = None, kind: str = "key") -> dict[str, Tree]:
    """The values in `{key: value, ...}`, by key."""
    if tree.data != "map":
        raise error(tree, "expected {key: value, ...}")
    found = {}
    for key, value in (pair.children for pair in tree.children):
        name = name_of(key)
        if known is not None and name not in known:
            raise error(key, f"unknown {kind} {name!r}: {files.suggest(name, known)}")
        if name in found:
            raise error(key, f"{name!r} is given twice: keep one")
        found[name] = value
    return found


def method(tree: Tree, command: str, counts: dict[str, range]) -> tuple[str, list[Tree]]:
    """The name and arguments of `.name(...)`. `counts` has the number that each method takes."""
    token, *arguments = tree.children
    name = token.lower()
    if name not in counts:
        choices = " or ".join(f".{each}()" for each in counts)
        raise error(token, f"{command}.{token}() is unsupported here: expected {choices}")
    if len(arguments) not in counts[name]:
        raise error(token, wrong_count(f".{name}()", counts[name], len(arguments)))
    return name, arguments


def wrong_count(subject: str, allowed: range, given: int) -> str:
    span = f"{allowed[0]} to {allowed[-1]}" if len(allowed) > 1 else str(allowed[0])
    return f"{subject} takes {span} argument{'' if span == '1' else 's'}, not {given}"


def aliases(tree: Tree, most: int) -> list[str]:
    names = [name_of(token) for token in tree.children]
    if len(names) > most:
        raise error(tree.children[most], f"this clause gives only {most} alias{'es' * (most > 1)}")
    if len(set(names)) < len(names):
        raise error(tree.children[-1], f"the alias {names[-1]!r} is given twice: rename one")
    return names


def schema_property(tree: Tree) -> tuple[str, str] | None:
    """The two names in `@schema.property`, if the tree is of that form."""
    if tree.data != "access" or [child.data for child in tree.children] != ["schema", "field"]:
        return None
    return name_of(tree.children[0].children[1]), name_of(tree.children[1].children[0])
