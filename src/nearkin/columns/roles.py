"""Which columns of a training table are measured, and why the others are left out."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.columns import marks, places, prose
from nearkin.columns.categories import spellings_of
from nearkin.columns.features import TEXT, Feature, Features, as_numbers, is_too_large
from nearkin.columns.kinds import ColumnType, other_readings, type_columns
from nearkin.columns.measures import Cells
from nearkin.columns.positions import Positions
from nearkin.columns.times import CLOCK
from nearkin.files import Table
from nearkin.files.cells import MISSING, as_text, only, unnamed, widened
from nearkin.messages import option, quote

LACKING = "blank in the rows to predict"

# Matched against a name's words. "Number of rooms" and "body mass index" are measurements.
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid)|id .*|index|idx|pk|row ?(name|id)?s?|unnamed 0|index level \d+"
    r"|(.* )?(row|record|sample|serial|case|order|account|customer|client|patient|subject|employee"
    r"|student|member|invoice|ticket|policy|phone|reference) ?(id|number|num|no|nr)"
)
_MAYBE_ID_NAMES = ("key", "no", "nr")  # or a musical key, or nitric oxide
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_LONG_RUN = 50  # fewer consecutive numbers may well be ages or years
_FEWEST_LACKING, _NEARLY_ALL, _BY_CHANCE = 3, 0.95, 0.01


class ColumnChoices(NamedTuple):
    """What the user said about columns."""

    features: Iterable[str] | None
    ignore: Iterable[str]
    categorical: Iterable[str]
    reserved: Mapping[str, str]  # the label, id and group columns, and which each is
    as_given: bool  # keep the numbers' order and their constants, as an array would


class Roles(NamedTuple):
    features: Features
    cells: Cells  # of the labelled rows
    left_out: dict[str, str]  # the reason for each
    missing: dict[str, int]  # cells that each feature lacks in the labelled rows


class Examples(NamedTuple):
    """The rows to learn from, and those that will be asked about."""

    labelled: NDArray[np.int64]  # positions in the table
    kinds: NDArray[np.int64]  # for each of them a class, or a band of quantities
    guessed: Mapping[str, NDArray[np.bool_]]  # cells that `fill` wrote, which count as missing
    new: Table


class _Labelled(Mapping[str, pl.Series]):
    """The labelled rows of each column, taken when asked for: all at once would copy the table."""

    def __init__(self, columns: dict[str, pl.Series], examples: Examples, widen: bool) -> None:
        self._columns, self._guessed, self._widen = columns, examples.guessed, widen
        self._rows = pl.Series(examples.labelled, dtype=pl.get_index_type())
        is_whole = all(len(each) == len(self._rows) for each in columns.values())
        self.has_all = is_whole and self._guessed.keys().isdisjoint(columns)

    def __getitem__(self, name: str) -> pl.Series:
        values = self._columns[name]
        if name in self._guessed:
            values = only(values, pl.Series(~self._guessed[name]))
        values = values if len(self._rows) == len(values) else values[self._rows]
        return widened(values) if self._widen else values

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def assign_roles(table: Table, examples: Examples, choices: ColumnChoices) -> Roles:
    categorical = _columns(table, choices.categorical)
    forced = categorical | _columns(table, choices.features or ())
    for name in forced & choices.reserved.keys():
        raise ValueError(
            f"{table.where(column=name)} is the {choices.reserved[name]}, so it cannot be a "
            f"feature too: take it out of {option('features')} and {option('categorical')}"
        )
    left_out = _unwanted(table, choices, forced)
    skipped = left_out.keys() | choices.reserved.keys()
    names = [name for name in table.frame.columns if name not in skipped]
    if not choices.as_given:
        names.sort(key=str.casefold)  # the order of a sum can decide a tie; a file's order must not
    wanted = {name: TEXT if name in categorical else None for name in names}
    typed = type_columns(table, wanted, widen=False)

    columns = {name: unnamed(column) for name, (_, column) in typed.items()}
    values = _Labelled(columns, examples, widen=False)
    usable: dict[str, Feature] = {}
    last_resorts: dict[str, Feature | None] = {}
    missing = {}
    worded = [name for name, (kind, _) in typed.items() if kind.kind in ("text", "boolean")]
    spellings = spellings_of(values[name] for name in worded)
    in_all_rows = spellings_of(columns[name] for name in worded)
    for name, (kind, _) in typed.items():
        everything, own = columns[name], values[name]
        missing[name], categories, style = own.null_count(), None, prose.PLAIN
        if kind.kind in ("text", "boolean"):
            found = next(spellings)
            categories = found.keys.unique().sort()
            found = found if values.has_all else next(in_all_rows)
            if kind == TEXT and name not in categorical:
                style = prose.style(_words(name), found)
        if reason := _flatness(kind, own, categories, choices.as_given):
            left_out[name] = reason
            continue
        objection = style.objection or (
            kind.format != CLOCK and _is_numbering(name, everything) and "id"
        )
        if style.has_words and (name in forced or prose.tells(own, examples.kinds)):
            usable[name] = prose.feature(name, own)
        elif name in forced or not objection:
            usable[name] = _feature(table, name, kind, own, categories)
        else:
            left_out[name] = objection
            if style.has_words:
                last_resorts[name] = None
            elif kind != TEXT:
                last_resorts[name] = _feature(table, name, kind, own, categories)
    if not usable:  # with nothing else to go by, a run of numbers or a text is what was measured
        usable = {
            name: each or prose.feature(name, values[name]) for name, each in last_resorts.items()
        }
    label = next((name for name, what in choices.reserved.items() if what == "label"), None)
    positions = Positions.of(table, label)
    new = positions.lined_up(examples.new) if positions else examples.new
    for name in _lacking(new, {name: typed[name][0] for name in usable}, values):
        if name not in forced and len(usable) > 1:
            table.warn(f"{table.where(column=name)} is {LACKING}, so it is left out")
            left_out[name] = LACKING
            del usable[name]

    left_out = {
        name: left_out[name]
        for name in table.frame.columns
        if name in left_out and name not in usable
    }
    if not usable:
        why = ", ".join(f"{quote(name)}: {reason}" for name, reason in list(left_out.items())[:8])
        raise ValueError(
            f"{table.name} has no column to measure distances with{f' ({why})' if why else ''}: "
            f"add one, or name one in {option('features')}"
        )
    features = Features.of(
        list(usable.values()) if choices.as_given else _with_places(usable, values), positions
    )
    cells = features.cells(_Labelled(columns, examples, widen=table.is_compact))
    return Roles(features, cells, left_out, missing)


def _with_places(usable: dict[str, Feature], values: Mapping[str, pl.Series]) -> list[Feature]:
    words = {name: _words(name) for name, each in usable.items() if each.role == "number"}
    pairs = places.find_pairs(values, words)
    return [
        each._replace(longitude=usable[pairs[name]]) if name in pairs else each
        for name, each in usable.items()
        if name not in pairs.values()
    ]


def _gaps(cells: pl.Series, kind: ColumnType) -> NDArray[np.bool_]:
    if cells.dtype == pl.String:
        blanks = {"", "?", "n/a"} if kind == TEXT else MISSING
        return np.array([(cell or "").strip().lower() in blanks for cell in cells.to_list()], bool)
    if cells.dtype.is_float():
        return np.isnan(cells.to_numpy())
    return cells.is_null().to_numpy() if cells.has_nulls() else np.zeros(len(cells), bool)


def _lacking(
    new: Table, kinds: Mapping[str, ColumnType], values: Mapping[str, pl.Series]
) -> list[str]:
    """The columns that nearly all of the `new` rows lack, and not by the chance of any row."""
    if len(new) < _FEWEST_LACKING:
        return []
    sample = new.frame if len(new) < 1000 else new.frame.gather_every(len(new) // 1000 + 1)
    gaps = {
        name: _gaps(unnamed(sample[new.column(name)]), kinds[name])
        for name in kinds
        if new.has(name)
    }
    has_any = ~np.all(list(gaps.values()), axis=0)  # nothing helps a row that lacks them all
    if (count := np.count_nonzero(has_any)) < _FEWEST_LACKING:
        return []
    return [
        name
        for name, lacks in gaps.items()
        if lacks[has_any].mean() >= _NEARLY_ALL
        and ((_gaps(values[name], kinds[name]).sum() + 1) / (len(values[name]) + 2)) ** count
        < _BY_CHANCE
    ]


def _columns(table: Table, names: Iterable[str]) -> set[str]:
    return {table.column(name) for name in names}


def _unwanted(table: Table, choices: ColumnChoices, forced: set[str]) -> dict[str, str]:
    """What is left out without a look at its cells, which may therefore hold anything."""
    ignored, earlier = _columns(table, choices.ignore), marks.added_to(table)
    reasons = {}
    for name in table.frame.columns:
        if name in choices.reserved:
            continue
        if name in ignored or (choices.features is not None and name not in forced):
            reasons[name] = "ignored"
        elif name in earlier and name not in forced:
            reasons[name] = "earlier result"
        elif name not in forced and _ID_NAME.fullmatch(_words(name)):
            reasons[name] = "id"
    # pandas and R save their row names under an empty heading.
    first = table.frame.to_series()
    is_unnamed = table.header.get(first.name) == "" and first.name not in choices.reserved
    if is_unnamed and first.name not in forced and unnamed(first).is_unique().all():
        reasons.setdefault(first.name, "id")
    return reasons


def _flatness(
    kind: ColumnType, values: pl.Series, categories: pl.Series | None, as_given: bool
) -> str | None:
    """Whether a column is empty or constant. A lone value beside blanks may be a tick mark."""
    if not values.count():
        return "empty"
    if categories is not None:
        return "constant" if len(categories) == 1 else None
    if kind.kind == "list" or as_given or values.has_nulls():
        return None
    return "constant" if values.min() == values.max() else None


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def _is_numbering(name: str, values: pl.Series) -> bool:
    """Whether the cells are many consecutive whole numbers, or under a name like `No` ascend."""
    if not values.dtype.is_numeric() or values.has_nulls():
        return False
    low: Any = values.min()
    is_named, span = _words(name) in _MAYBE_ID_NAMES, values.max() - low + 1
    if not (
        span == len(values) >= _LONG_RUN
        or (is_named and (span < 2 * len(values) or values.is_sorted()))
    ):
        return False
    is_whole = values.dtype.is_integer() or (values == values.floor()).all()
    return bool(is_whole and values.is_unique().all())


def _feature(
    table: Table, name: str, kind: ColumnType, values: pl.Series, categories: pl.Series | None
) -> Feature:
    if categories is not None:
        return Feature(name, kind, categories=categories)
    if values.dtype not in (pl.Int64, pl.UInt64, pl.Int128) or not is_too_large(values):
        return Feature(name, kind)
    middle: Any = values.drop_nulls().sort()[values.count() // 2]
    feature = Feature(name, kind, offset=middle)
    if as_numbers(feature, values).n_unique() < values.n_unique():
        raise ValueError(
            f"{table.where(column=name)} has whole numbers too far apart for float64 to keep them "
            f"all distinct: round them, or {other_readings()}"
        )
    return feature


def id_column(table: Table, left_out: Mapping[str, str]) -> str | None:
    """The first column of ids that could name the rows."""
    for name in (name for name, why in left_out.items() if why == "id"):
        if not table.frame[name].dtype.is_nested():
            ids = as_ids(table.frame[name])
            if not ids.has_nulls() and ids.is_unique().all():
                return name
    return None


def as_ids(cells: pl.Series) -> pl.Series:
    cells = unnamed(cells)
    return cells if cells.dtype.is_integer() and cells.dtype != pl.Int128 else as_text(cells)
