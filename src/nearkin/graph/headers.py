"""What the name of an exported file, and each name in its header, says about the nodes."""

import json
import re
from pathlib import PurePath
from typing import NamedTuple

import polars as pl

from nearkin import files
from nearkin.graph import columns

EDGE_ROLES = (("from", "to"), ("from_uuid", "to_uuid"), ("start", "end"))
DEFAULT_SCHEMA = "default"
OWN_MARK = "_schema:_schema"  # only `Graph.write` gives a column this name
OWN_EDGES, OWN_EDGE_ORDER = "_edges:_edges", "_edge_order:_edge_order"

_NEO4J_TYPES = {
    "int": "int64",
    "long": "int64",
    "short": "int32",
    "byte": "int32",
    "boolean": "bool",
}
_KEPT_AS_TEXT = re.compile(r"char|(local)?(date)?time|date|timestamp|duration|point|decimal|blob")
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
_SUFFIXED = re.compile(r"(.*?)\s*:\s*(\w+(?:\[\])?)(?:\((.*)\))?(?:\{.*\})?", re.DOTALL)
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


def schema_of_file(path: str) -> str:
    name = PurePath(re.sub(r"(?i)\.gz$", "", path))
    if not name.suffix:
        return DEFAULT_SCHEMA
    match = _SCHEMA_IN_NAME.fullmatch(name.stem)
    return next(filter(None, match.groups())) if match else name.stem


def _declared(suffix: str) -> pl.DataType | None:
    scalar = suffix.lower().removesuffix("[]")
    name = "string" if _KEPT_AS_TEXT.fullmatch(scalar) else _NEO4J_TYPES.get(scalar, scalar)
    return columns.named_type(name + suffix[len(scalar) :]) if name in columns.TYPES else None


def _field(column: str, is_own: bool) -> Field:
    if is_own and column in (OWN_EDGES, OWN_EDGE_ORDER):
        return Field(column, "edges" if column == OWN_EDGES else "edge order")
    match = _SUFFIXED.fullmatch(column)
    name, suffix, space = match.groups() if match else (column, "", None)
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
    return Field(column, name=name, dtype=dtype)


def read_header(table: files.Table) -> list[Field]:
    is_own = OWN_MARK in table.frame.columns
    fields = [_field(column, is_own) for column in table.frame.columns]
    roles = {field.role for field in fields}
    unpaired = {end for pair in EDGE_ROLES if not roles >= set(pair) for end in pair}
    fields = [Field(f.column, name=f.column) if f.role in unpaired else f for f in fields]
    seen: dict[tuple[str | None, ...], str] = {}
    for field in fields:
        key = (field.owner, field.name) if field.role == "property" else (field.role,)
        if seen.setdefault(key, field.column) != field.column and key[0] not in (
            "ignore",
            "labels",
        ):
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
