"""The contents of a graph, in columns. A change makes a new `Nodes` that shares the rest.

A node's position is its place in the order of arrival. Nodes are only ever appended, so a position
means the same node in every later state.
"""

import numbers
import threading
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin import files, forks
from nearkin.files.cells import only
from nearkin.graph import columns
from nearkin.graph.columns import Numbers, Place
from nearkin.graph.errors import GraphError, GraphTypeError

SYSTEM_PROPERTIES = ("_id", "_uuid", "_schema")
_MOST_REMEMBERED = 4  # each holds a copy of a schema's features
_SUGGESTED_IDS = 1000  # on each side in sorted order: comparing with a million takes seconds
_MEMORY_LOCK = threading.Lock()
_Built = TypeVar("_Built")


class Schema(NamedTuple):
    name: str
    positions: Numbers  # of its nodes, ascending; its columns have a row for each
    properties: dict[str, pl.Series]
    # For text from a plain file, the cells that as labels mean "none"; None if that cannot be told.
    blanks: Mapping[str, list[str] | None] = {}
    guessed: Mapping[str, Numbers] = {}  # the rows that predictions were stored in

    def column(self, name: str) -> pl.Series:
        if name not in self.properties:
            hint = files.suggest(name, list(self.properties)) if self.properties else "it has none"
            raise GraphError(f"schema {self.name!r} has no property {name!r}: {hint}")
        return self.properties[name]


class Batch(NamedTuple):
    """Nodes to add. A null `_id` or `_uuid` is generated."""

    ids: pl.Series
    uuids: pl.Series
    schemas: list[Schema]  # positions count from the start of the batch
    place: Place


@dataclass(frozen=True, eq=False)
class Nodes:
    ids: pl.Series = field(default_factory=lambda: columns.nulls(0, pl.String))
    uuids: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))
    schemas: dict[str, Schema] = field(default_factory=dict)
    edges: Numbers = field(default_factory=lambda: np.empty((0, 2), np.int64))  # of positions
    _memory: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.uuids)

    def remember(self, key: Hashable, build: Callable[[], _Built]) -> _Built:
        """What `build` makes of these nodes, kept for the few keys that were used last."""
        if not (built := self._memory.get(key)):
            forks.claim_polars()
            built = build()
        with _MEMORY_LOCK:
            self._memory.pop(key, None)
            self._memory[key] = built
            if len(self._memory) > _MOST_REMEMBERED:
                del self._memory[next(iter(self._memory))]
        return built

    def schema(self, name: str) -> Schema:
        if name not in self.schemas:
            hint = files.suggest(name, list(self.schemas)) if self.schemas else "the graph is empty"
            raise GraphError(f"there is no schema {name!r}: {hint}")
        return self.schemas[name]

    def check_property(self, name: str) -> None:
        known = {known: None for schema in self.schemas.values() for known in schema.properties}
        if name not in known and name not in SYSTEM_PROPERTIES:
            hint = files.suggest(name, [*known, "_id", "_uuid"])
            raise GraphError(f"there is no property {name!r}: {hint}")

    @cached_property
    def _homes(self) -> tuple[Numbers, Numbers]:
        """For each position, the number of its schema and its row there."""
        homes, rows = np.empty(len(self), np.int32), np.empty(len(self), np.int64)
        for number, schema in enumerate(self.schemas.values()):
            homes[schema.positions] = number
            rows[schema.positions] = np.arange(len(schema.positions))
        return homes, rows

    def home(self, position: int) -> tuple[Schema, Numbers]:
        """`by_schema` for one node, in far less time."""
        homes, rows = self._homes
        return list(self.schemas.values())[homes[position]], rows[position : position + 1]

    def by_schema(self, positions: Numbers) -> Iterator[tuple[Schema, Numbers, Numbers]]:
        """Each schema among `positions`, which of them belong to it, and their rows in it."""
        homes, rows = self._homes
        own = np.where(positions < 0, -1, homes[positions] if len(self) else -1)
        schemas = list(self.schemas.values())
        for number in np.flatnonzero(np.bincount(own + 1)[1:]):
            chosen = np.flatnonzero(own == number)
            yield schemas[number], chosen, rows[positions[chosen]]

    def values(self, name: str, positions: Numbers) -> pl.Series:
        """One property of some nodes: null where a node lacks it, or its position is -1."""
        forks.claim_polars()
        if name in ("_id", "_uuid"):
            return columns.take(self.ids if name == "_id" else pl.Series(self.uuids), positions)
        if name == "_schema":
            homes = np.append(self._homes[0], -1)[positions]
            return columns.take(pl.Series(list(self.schemas), dtype=pl.String), homes)
        parts = [
            (chosen, schema.properties[name].gather(rows))
            for schema, chosen, rows in self.by_schema(positions)
            if name in schema.properties
        ]
        if parts:
            return columns.assemble(len(positions), parts)
        self.check_property(name)
        owners = [each for each in self.schemas.values() if name in each.properties]
        dtype = columns.common_type(each.properties[name].dtype for each in owners)
        return columns.narrow(columns.nulls(len(positions), dtype or pl.Null))

    def records(self, positions: Numbers, names: list[str] | None = None) -> dict[str, pl.Series]:
        """The system properties of some nodes, then the named ones, or else all that they have."""
        if names is None:
            present = [schema for schema, _, _ in self.by_schema(positions)]
            names = [name for each in present or self.schemas.values() for name in each.properties]
        return {
            name: self.values(name, positions)
            for name in dict.fromkeys([*SYSTEM_PROPERTIES, *names])
        }

    @cached_property
    def _sorted_ids(self) -> tuple[pl.Series, Numbers]:
        forks.claim_polars()
        order = self.ids.arg_sort()
        return self.ids.gather(order), order.to_numpy().astype(np.int64)

    @cached_property
    def _sorted_uuids(self) -> tuple[NDArray[np.uint64], Numbers]:
        order = np.argsort(self.uuids, kind="stable")
        return self.uuids[order], order

    def find(self, keys: pl.Series) -> Numbers:
        """The position of the node with each `_id` (text) or `_uuid` (integer), or else -1."""
        if keys.dtype not in (pl.String, pl.Null) and not keys.dtype.is_integer():
            raise GraphTypeError(
                f"a node is named by its _uuid or its _id, not by a {columns.type_name(keys.dtype)}"
            )
        if not len(self) or keys.null_count() == len(keys):
            return np.full(len(keys), -1)
        if keys.dtype == pl.String:
            ids, order = self._sorted_ids
            places = np.minimum(ids.search_sorted(keys, "left").to_numpy(), len(self) - 1)
            return np.where(ids.gather(places).eq_missing(keys).to_numpy(), order[places], -1)
        uuids, order = self._sorted_uuids
        keys = keys.cast(pl.UInt64, strict=False)
        wanted = keys.fill_null(0).to_numpy()
        places = np.minimum(np.searchsorted(uuids, wanted), len(self) - 1)
        found = (uuids[places] == wanted) & keys.is_not_null().to_numpy()
        return np.where(found, order[places], -1)

    def locate(self, keys: pl.Series, place: Place | None = None) -> Numbers:
        """`find`, for nodes that must exist."""
        positions = self.find(keys)
        if (positions < 0).any():
            row = int(positions.argmin())
            raise GraphError((f"{place(row)}: " if place else "") + self._unknown(keys[row]))
        return positions

    def position(self, key: Any) -> int:
        """`locate` for one key, without the cost of a Polars query."""
        if isinstance(key, str):
            ids, order = self._sorted_ids
            place = self._id_place(key)
            if place < len(self) and ids.item(place) == key:
                return int(order[place])
        elif isinstance(key, bool) or not isinstance(key, numbers.Integral):
            raise GraphTypeError(
                f"node is {key!r}: give its _id as text, or its _uuid as an integer"
            )
        elif int(key) < 0:  # no `_uuid` is, but a NetworkX key may be
            return self.position(str(key))
        elif int(key) < 2**64:
            uuids, order = self._sorted_uuids
            place = int(np.searchsorted(uuids, np.uint64(int(key))))
            if place < len(self) and int(uuids[place]) == key:
                return int(order[place])
        raise GraphError(self._unknown(key))

    def _id_place(self, key: str) -> int:
        return bisect_left(range(len(self)), key, key=self._sorted_ids[0].item)

    def _unknown(self, key: str | int | None) -> str:
        if key is None:
            return "a node's _id or _uuid is missing: fill it in"
        if not len(self):
            return f"there is no node {key!r}: the graph has no nodes"
        if isinstance(key, str):
            start = max(self._id_place(key) - _SUGGESTED_IDS, 0)
            near = self._sorted_ids[0].slice(start, 2 * _SUGGESTED_IDS).to_list()
            return f"there is no node with _id {key!r}: {files.suggest(key, near)}"
        if (self.ids == str(key)).any():
            return f"there is no node with _uuid {key}: did you mean the _id '{key}', in quotes?"
        uuids = self._sorted_uuids[0]
        after = int(np.searchsorted(uuids, np.uint64(min(max(key, 0), 2**64 - 1))))
        closest = min(uuids[max(after - 1, 0) : after + 1].tolist(), key=lambda at: abs(at - key))
        return f"there is no node with _uuid {key}: the closest is {closest}"

    def with_schema(self, name: str) -> "Nodes":
        if name in self.schemas:
            raise GraphError(f"schema {name!r} already exists")
        return replace(self, schemas={**self.schemas, name: Schema(name, np.empty(0, int), {})})

    def with_column(self, schema: Schema, name: str, values: pl.Series) -> "Nodes":
        if name in SYSTEM_PROPERTIES or not name:
            raise GraphError(f"{name!r} cannot be the name of a property: choose another")
        changed = schema._replace(properties={**schema.properties, name: values})
        return replace(self, schemas={**self.schemas, schema.name: changed})

    def with_values(self, schema: Schema, name: str, rows: Numbers, values: pl.Series) -> "Nodes":
        """Set a property, new or not, in some rows of a schema. A null leaves its row alone."""
        count = len(schema.positions)
        old = schema.properties.get(name, columns.nulls(count, values.dtype))
        values = values.cast(pl.String) if old.dtype == pl.String else values
        values = columns.convert(values, old.dtype, lambda _: f"property {name!r}")
        given = values.is_not_null().to_numpy()
        parts = [(np.arange(count), old), (rows[given], values.drop_nulls())]
        guessed = np.union1d(schema.guessed.get(name, rows[:0]), rows[given])
        schema = schema._replace(guessed={**schema.guessed, name: guessed})
        return self.with_column(schema, name, columns.assemble(count, parts))

    def with_edges(self, pairs: Numbers) -> "Nodes":
        return replace(self, edges=np.concatenate([self.edges, pairs]))

    def with_nodes(self, batch: Batch) -> "Nodes":
        is_loading = not self.schemas and batch.uuids.null_count() == len(batch.uuids)
        uuids = self._completed_uuids(_numbers_in(batch.ids) if is_loading else batch.uuids)
        ids = batch.ids
        if ids.has_nulls():
            ids = ids.zip_with(ids.is_not_null(), self._unused_ids(uuids, ids))
        all_ids = pl.concat([self.ids, ids], rechunk=True)
        all_uuids = np.concatenate([self.uuids, uuids])
        for name, keys in (("_id", all_ids), ("_uuid", pl.Series(all_uuids))):
            if keys.n_unique() < len(keys):
                again = (~keys.is_first_distinct()).arg_true()[0]
                raise GraphError(
                    f"{batch.place(again - len(self))}: another node already has the {name} "
                    f"{keys[again]!r}, and each must be unique",
                    again - len(self),
                )
        schemas = dict(self.schemas)
        for new in batch.schemas:
            new = new._replace(positions=new.positions + len(self))
            schemas[new.name] = _joined(schemas[new.name], new) if new.name in schemas else new
        return replace(self, ids=all_ids, uuids=all_uuids, schemas=schemas)

    def _completed_uuids(self, given: pl.Series) -> NDArray[np.uint64]:
        uuids = given.fill_null(0).to_numpy(writable=True)
        if given.has_nulls():
            used = np.concatenate([self.uuids, given.drop_nulls().to_numpy()])
            free = np.ones(len(self) + len(given) + 1, bool)
            free[0] = free[used[used < len(free)]] = False
            uuids[given.is_null().to_numpy()] = np.flatnonzero(free)[: given.null_count()]
        return uuids

    def _unused_ids(self, uuids: NDArray[np.uint64], given: pl.Series) -> pl.Series:
        """Each `_uuid` as text, with underscores after it until no node has that `_id`."""
        ids = pl.Series(uuids).cast(pl.String)
        used = pl.concat([self.ids, given]).implode()
        while (taken := ids.is_in(used)).any():
            ids = (ids + "_").zip_with(taken, ids)
        return ids


def _numbers_in(ids: pl.Series) -> pl.Series:
    """An `_id` that is a whole number makes the best `_uuid`: both then name the same node."""
    numbers = ids.cast(pl.UInt64, strict=False)
    if not numbers.count():
        return numbers
    return only(numbers, (numbers.cast(pl.String) == ids).fill_null(False))


def _joined(old: Schema, new: Schema) -> Schema:
    properties = {}
    for name in {**old.properties, **new.properties}:
        parts = [
            part.properties[name] if name in part.properties else columns.nulls(len(part.positions))
            for part in (old, new)
        ]
        properties[name] = _appended(parts, f"property {name!r} of schema {old.name!r}")
    positions = np.concatenate([old.positions, new.positions])
    guessed = dict(old.guessed)
    for name, rows in new.guessed.items():
        guessed[name] = np.append(guessed.get(name, rows[:0]), rows + len(old.positions))
    return Schema(old.name, positions, properties, {**new.blanks, **old.blanks}, guessed)


def _appended(parts: list[pl.Series], subject: str) -> pl.Series:
    # A file whose column is empty throughout says nothing about its type.
    filled = [part for part in parts if part.null_count() < len(part)]
    dtype = columns.common_type(part.dtype for part in filled or parts)
    if dtype is None and filled:
        first, second = (columns.type_name(part.dtype) for part in parts)
        raise GraphError(f"{subject} is {first} in one file and {second} in another: use one type")
    dtype = parts[0].dtype if dtype is None else dtype
    converted = [columns.convert(part, dtype, lambda _: subject) for part in parts]
    return columns.narrow(pl.concat(converted, rechunk=True))
