"""Which columns of a training table are measured, and why the others are left out."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin import files
from nearkin.columns.kinds import ColumnType, type_columns
from nearkin.files import Table
from nearkin.files.cells import as_text, unnamed
from nearkin.messages import quote
from nearkin.tables import results
from nearkin.tables.encoding import Cells
from nearkin.tables.features import TEXT, Feature, Features, as_numbers, category_keys, is_too_large

# Matched against a name's words. "Number of rooms" and "body mass index" are measurements.
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid)|id .*|index|idx|key|pk|row ?(name|id)?s?|no|nr|unnamed 0|index level \d+"
    r"|(.* )?(row|record|sample|serial|case|order|account|customer|client|patient|subject|employee"
    r"|student|member|invoice|ticket|policy|phone|reference) ?(id|number|num|no|nr)"
)
_TEXT_NAME = re.compile(r"(.* )?(comment|note|remark)s?")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_LONG_RUN = 50  # fewer consecutive numbers may well be ages or years
_FEWEST_IDS = 5
_MOSTLY_UNIQUE = 0.8
_PROSE_WORDS = 3.5


class Wishes(NamedTuple):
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


def assign_roles(table: Table, labelled: NDArray[np.int64], wishes: Wishes) -> Roles:
    categorical = _columns(table, wishes.categorical)
    forced = categorical | _columns(table, wishes.features or ())
    for name in forced & wishes.reserved.keys():
        raise ValueError(
            f"{table.where(column=name)} is the {wishes.reserved[name]}, so it cannot be a "
            "feature too: take it out of --features and --categorical"
        )
    left_out = _unwanted(table, wishes, forced)
    skipped = left_out.keys() | wishes.reserved.keys()
    names = [name for name in table.frame.columns if name not in skipped]
    if not wishes.as_given:
        names.sort(key=str.casefold)  # the order of a sum can decide a tie; a file's order must not
    typed = type_columns(table, {name: TEXT if name in categorical else None for name in names})

    usable: list[tuple[Feature, pl.Series]] = []
    runs: list[tuple[Feature, pl.Series]] = []
    for name, (kind, column) in typed.items():
        everything = unnamed(column)
        values = everything if len(labelled) == len(table) else everything.gather(labelled)
        reason = _flatness(kind, values, wishes.as_given)
        if not reason and kind == TEXT and name not in forced:
            reason = _uniqueness(name, everything)
        if reason:
            left_out[name] = reason
            continue
        is_run = name not in forced and _is_long_run(everything)
        (runs if is_run else usable).append((_feature(table, name, kind, values), values))
    if usable:
        left_out |= {feature.name: "id" for feature, _ in runs}
    else:
        usable = runs  # with nothing else to go by, a run must be what was measured
    left_out = {name: left_out[name] for name in table.frame.columns if name in left_out}
    if not usable:
        why = ", ".join(f"{quote(name)}: {reason}" for name, reason in list(left_out.items())[:8])
        raise ValueError(
            f"{table.name} has no column to measure distances with{f' ({why})' if why else ''}: "
            "add one, or name one in --features"
        )

    numeric = [pair for pair in usable if pair[0].categories is None]
    others = [pair for pair in usable if pair[0].categories is not None]
    features = Features([feature for feature, _ in numeric], [feature for feature, _ in others])
    cells = features.cells([values for _, values in numeric + others])
    missing = {feature.name: values.null_count() for feature, values in usable}
    return Roles(features, cells, left_out, missing)


def _columns(table: Table, names: Iterable[str]) -> set[str]:
    return {table.column(name) for name in names}


def _unwanted(table: Table, wishes: Wishes, forced: set[str]) -> dict[str, str]:
    """What is left out without a look at its cells, which may therefore hold anything."""
    ignored, earlier = _columns(table, wishes.ignore), results.added_to(table)
    reasons = {}
    for name in table.frame.columns:
        if name in wishes.reserved:
            continue
        if name in ignored or (wishes.features is not None and name not in forced):
            reasons[name] = "ignored"
        elif name in earlier and name not in forced:
            reasons[name] = "earlier result"
        elif name not in forced and _ID_NAME.fullmatch(_words(name)):
            reasons[name] = "id"
    # pandas and R save their row names under an empty heading.
    first = table.frame.to_series()
    is_unnamed = table.header.get(first.name) == "" and first.name not in wishes.reserved
    if is_unnamed and first.name not in forced and unnamed(first).is_unique().all():
        reasons.setdefault(first.name, "id")
    return reasons


def _flatness(kind: ColumnType, values: pl.Series, as_given: bool) -> str | None:
    """Whether a column is empty or constant. A lone value beside blanks may be a tick mark."""
    if not values.count():
        return "empty"
    if kind.kind in ("text", "boolean"):
        return "constant" if category_keys(values.unique()).n_unique() == 1 else None
    if kind.kind == "list" or as_given or values.has_nulls():
        return None
    return "constant" if values.min() == values.max() else None


def _uniqueness(name: str, cells: pl.Series) -> str | None:
    """Whether a column of text is ids or free text, neither of which repeats as categories do."""
    spellings = cells.rename("cell").value_counts(name="rows")
    counts = spellings.group_by(key=category_keys(spellings["cell"])).agg(pl.sum("rows"))
    counts = counts.filter(~pl.col("key").is_in(files.MISSING))
    once = int((counts["rows"] == 1).sum())
    spaces = int(counts["key"].str.count_matches(" ").sum())
    is_prose = spaces > (_PROSE_WORDS - 1) * len(counts)
    if is_prose and (once >= max(3, len(counts) / 4) or _TEXT_NAME.fullmatch(_words(name))):
        return "free text"
    if once >= max(_FEWEST_IDS, _MOSTLY_UNIQUE * int(counts["rows"].sum())):
        return "id" if once == len(counts) else "free text"
    return None


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def _is_long_run(values: pl.Series) -> bool:
    """Whether the cells are consecutive whole numbers, in any order."""
    if not values.dtype.is_numeric() or len(values) < _LONG_RUN or values.has_nulls():
        return False
    low: Any = values.min()
    if values.max() - low + 1 != len(values) or not values.is_unique().all():
        return False
    return values.dtype.is_integer() or bool((values == values.floor()).all())


def _feature(table: Table, name: str, kind: ColumnType, values: pl.Series) -> Feature:
    if kind.kind in ("text", "boolean"):
        return Feature(name, kind, categories=category_keys(values.unique()).unique().sort())
    if values.dtype not in (pl.Int64, pl.UInt64, pl.Int128) or not is_too_large(values):
        return Feature(name, kind)
    middle: Any = values.drop_nulls().sort()[values.count() // 2]
    feature = Feature(name, kind, offset=middle)
    if as_numbers(feature, values).n_unique() < values.n_unique():
        raise ValueError(
            f"{table.where(column=name)} has whole numbers too far apart for float64 to keep them "
            "all distinct: round them, or name the column in --ignore or --categorical"
        )
    return feature


def row_ids(
    table: Table, given: str | None, left_out: Mapping[str, str]
) -> tuple[str | None, pl.Series]:
    """The column that names the rows, given or the first id that is unique; else their numbers."""
    for name in [given] if given else [name for name, why in left_out.items() if why == "id"]:
        cells = unnamed(table.frame[name])
        ids = cells if cells.dtype.is_integer() and cells.dtype != pl.Int128 else as_text(cells)
        if given or (not cells.dtype.is_nested() and not ids.has_nulls() and ids.is_unique().all()):
            return name, ids
    return None, pl.Series(table.rows)
