"""What the name of an exported file, and each name in its header, says about the nodes."""

import json
import re
from pathlib import PurePath
from typing import NamedTuple

import polars as pl

from nearkin import files
from nearkin.graph import columns
from nearkin.graph.errors import GraphError
from nearkin.messages import quote

EDGE_ROLES = (("from", "to"), ("from_uuid", "to_uuid"), ("start", "end"))
DEFAULT_SCHEMA = "default"
OWN_MARK = "_schema:_schema"  # only `Graph.write` gives a column this name
OWN_EDGES, OWN_EDGE_ORDER = "_edges:_edges", "_edge_order:_edge_order"
OWN_GUESSED = "_guessed:_guessed"  # each node's properties that hold a prediction
_OWN_ROLES = {OWN_EDGES: "edges", OWN_EDGE_ORDER: "edge order", OWN_GUESSED: "guessed"}

_OTHER_NAMES = {
    "int": "int64",
    "long": "int64",
    "short": "int32",
    "byte": "int32",
    "boolean": "bool",
    "decimal": "double",
}
_KEPT_AS_TEXT = re.compile(r"char|(local)?(date)?time|date|timestamp|duration|point|blob")
_SYSTEM_ROLES = {"_id": "id", "_uuid": "uuid", "_schema": "schema"}
_EXPORT_ROLES = {
    "_labels": "labels",
    "_start": "start",
    "_end": "end",
    "_from": "from",
    "_to": "to",
    "_from_uuid": "from_uuid",
    "_to_uuid": "to_uuid",
}
_SUFFIX_ROLES = {
    "id": "id",
    "label": "labels",
    "ignore": "ignore",
    "start_id": "from",
    "end_id": "to",
    "type": "ignore",
}
_SUFFIXED = re.compile(r"(.*?)\s*:\s*(\w+(?:\[\])?)(?:\((.*)\))?(?:\{(.*)\})?", re.DOTALL)
_PRECISION = re.compile(r"(?i)(:\s*decimal)\s*\(\s*[0-9]+\s*(?:,\s*[0-9]+\s*)?\)(?=(\[\])?$)")
_CUT_AT_COMMA = re.compile(r"(?i):\s*(decimal\s*\(\s*[0-9]+|vector\{[^}]*)$")
_VECTOR_OPTION = re.compile(r"""(\w+)['"]?\s*:\s*['"]?(\w+)""")
_WORD = r'\w+|"(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*"'
_QUALIFIED = re.compile(rf"'?@({_WORD})\.({_WORD})")  # after any mark that keeps it as text
_SCHEMA_IN_NAME = re.compile(r"(.+)\.nodes?|(.+)_nodes|nodes\.(.+)", re.IGNORECASE)


class Field(NamedTuple):
    column: str
    role: str = "property"
    name: str = ""  # of the property that it fills, if any
    dtype: pl.DataType | None = None
    space: str | None = None  # within which an id is unique
    owner: str | None = None  # the only schema that has this property
    length: int | None = None  # of every list, where the header says
    is_decimal: bool = False  # whether the cells may have more digits than the type keeps


def schema_of_file(path: str) -> str:
    name = PurePath(re.sub(r"(?i)\.gz$", "", path))
    if not name.suffix:
        return DEFAULT_SCHEMA
    match = _SCHEMA_IN_NAME.fullmatch(name.stem)
    return next(filter(None, match.groups())) if match else name.stem


def _declared(suffix: str) -> pl.DataType | None:
    scalar = suffix.lower().removesuffix("[]")
    name = "string" if _KEPT_AS_TEXT.fullmatch(scalar) else _OTHER_NAMES.get(scalar, scalar)
    return columns.named_type(name + suffix[len(scalar) :]) if name in columns.TYPES else None


def _vector(column: str, name: str, options: str) -> Field:
    """Neo4j's `name:vector{coordinateType:float,dimensions:3}`."""
    given = dict(_VECTOR_OPTION.findall(options.lower()))
    dtype = _declared(given.get("coordinatetype", "double"))
    length = given.get("dimensions")
    if dtype is None or not dtype.is_numeric() or not re.fullmatch("[0-9]{1,9}", length or "0"):
        raise GraphError(
            f"in the column {quote(column)}, give a coordinateType of byte, short, int, long, "
            "float or double, and a whole number of dimensions"
        )
    return Field(column, name=name, dtype=pl.List(dtype), length=int(length) if length else None)


def _field(column: str, is_own: bool) -> Field:
    if is_own and column in _OWN_ROLES:
        return Field(column, _OWN_ROLES[column])
    if not is_own and _CUT_AT_COMMA.search(column):
        raise GraphError(
            f"the column name {quote(column)} was cut at a comma: put the whole name in quotes"
        )
    match = _SUFFIXED.fullmatch(_PRECISION.sub(r"\1", column))
    name, suffix, space, options = match.groups() if match else (column, "", None, None)
    if name and suffix.lower() == "vector" and options is not None:
        return _vector(column, name, options)
    roles = _SYSTEM_ROLES if is_own else _SYSTEM_ROLES | _EXPORT_ROLES
    if name.lower() == suffix.lower() in ("id", "uuid") and suffix != "ID" and space is None:
        return Field(column, name.lower())  # Ultipa's `_id:_id`, retyped without underscores
    if role := roles.get(name.lower()) or roles.get(suffix.lower()):
        return Field(column, role, space=space)
    # In lower case and after a name, as in `rdfs:label`, such a suffix is part of the name.
    if suffix.lower() in _SUFFIX_ROLES and (suffix.isupper() or space or not name):
        role = _SUFFIX_ROLES[suffix.lower()]
        return Field(column, role, name if role == "id" else "", pl.String(), space)
    dtype = _declared(suffix) if name and space is None else None
    if dtype is None:
        return Field(column, name=column)
    if is_own and (qualified := _QUALIFIED.fullmatch(name)):
        owner, name = (json.loads(word) if word[0] == '"' else word for word in qualified.groups())
        return Field(column, name=name, dtype=dtype, owner=owner)
    return Field(column, name=name, dtype=dtype, is_decimal=suffix.lower().startswith("decimal"))


def read_header(table: files.Table) -> list[Field]:
    is_own = OWN_MARK in table.frame.columns
    try:
        fields = [_field(column, is_own) for column in table.frame.columns]
    except GraphError as cause:
        raise files.FileError(f"{table.name}: {cause}") from None
    roles = {field.role for field in fields}
    unpaired = {end for pair in EDGE_ROLES if not roles >= set(pair) for end in pair}
    fields = [Field(f.column, name=f.column) if f.role in unpaired else f for f in fields]
    seen: dict[tuple[str | None, ...], str] = {}
    for field in fields:
        key = (field.owner, field.name) if field.role == "property" else (field.role,)
        may_repeat = field.role in ("ignore", "labels")
        if seen.setdefault(key, field.column) != field.column and not may_repeat:
            raise ValueError(
                f"{table.name}: the columns {seen[key]!r} and {field.column!r} give the same "
                "thing, so rename or remove one"
            )
    return fields


def own_header(owner: str, name: str, dtype: pl.DataType, *, only_schema: bool) -> str:
    """The name under which `Graph.write` saves a property."""

    def word(text: str) -> str:
        return text if re.fullmatch(r"\w+", text) else json.dumps(text)

    is_plain = only_schema and word(name) == name and name.lower() not in _SYSTEM_ROLES
    return f"{name if is_plain else f'@{word(owner)}.{word(name)}'}:{columns.type_name(dtype)}"
