"""The label column: which rows have a label, and which cells are the same label.

Values, as in a frame, are blank if they are null, NaN or nothing but spaces. A file's cells have no
null but emptiness, so programs and people also write `NA` or `?` in them.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.columns.categories import positions
from nearkin.files import Table
from nearkin.files.cells import MISSING, as_text, fold_text, only, unnamed
from nearkin.files.errors import FileError
from nearkin.files.names import suggest
from nearkin.messages import option, quote

# Fewer than in a column of numbers, since "none", "-" and "Na" are all some table's classes.
_NEVER_LABELS = ("?", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
_MAYBE_LABELS = ("NA", "na", "N/A", "n/a")  # North America, Namibia, not applicable
MARKS = _NEVER_LABELS + _MAYBE_LABELS
_FEW, _WORDS = 1_000, re.compile(r"[A-Za-z][\w/+-]*( [\w/+-]+)*", re.ASCII)


class Classes(NamedTuple):
    names: pl.Series  # distinct
    places: NDArray[np.int64]  # each row's in `names`, or -1 if it has no label


class AmbiguousBlankError(FileError):
    """A cell such as `NA` may be a label or the lack of one."""


def find_label_column(table: Table, wanted: str | None) -> str:
    if wanted is not None:
        return table.column(str(wanted))
    if {"X", "y"} <= set(table.frame.columns):
        return "y"
    choices = suggest("", table.frame.columns)
    raise ValueError(f"{table.name}: name the column to predict with {option('label')}; {choices}")


def is_written(table: Table) -> bool:
    """Whether the table's text is a file's cells, and not values."""
    return bool(table.provenance and table.provenance.format not in ("parquet", "npy", "npz"))


def _keys(cells: pl.Series) -> pl.Series:
    """A program that held whole numbers beside gaps will have written 1 as 1.0."""
    return as_text(cells).str.replace(r"^(-?[0-9]+)[.,]0$", "$1")


def written_blanks(
    table: Table, column: str, keys: pl.Series, known: Sequence[str] = ()
) -> list[str]:
    """Those of a column's distinct cells, `keys`, that mean "no label". None of `known` does."""
    has_empty = keys.has_nulls()
    texts = pl.concat([keys, pl.Series(known, dtype=pl.String)]).drop_nulls().unique().sort()
    is_missing = texts.str.to_lowercase().is_in(MISSING)
    others = texts.filter(~is_missing)
    marks = [text for text in texts.filter(is_missing) if text not in known]
    if not marks or (len(others) and others.cast(pl.Float64, strict=False).null_count() == 0):
        return marks
    blanks = [mark for mark in marks if mark in _NEVER_LABELS]
    are_pairs = others.str.contains("^[A-Za-z]{2}$")
    are_codes = others.str.contains("^[A-Z]{2,5}$").all() and not others.is_in(["NO"]).any()
    for mark in (mark for mark in marks if mark in _MAYBE_LABELS):
        is_code = len(mark) == 2 and len(others) > 0
        if is_code and ((len(others) > 1 and are_pairs.all()) or (are_codes and has_empty)):
            continue
        if (is_code and are_codes and are_pairs.any()) or (
            has_empty and not _marks_gaps(table, column, mark)
        ):
            raise AmbiguousBlankError(
                f"{table.where(column=column)}: {quote(mark)} may be a label or a blank: give "
                f"{option('blank', mark)} if it is a blank, "
                f"or {option('blank', '')} if it is a label"
            )
        blanks.append(mark)
    return blanks


def _marks_gaps(table: Table, label: str, mark: str) -> bool:
    """Whether the file writes this mark among numbers too, where it can only be a gap."""
    for cells in (
        unnamed(cells) for cells in table.frame if cells.dtype == pl.String and cells.name != label
    ):
        if (is_mark := cells == mark).any():
            others = cells.filter(~is_mark).head(100).str.contains(r"^\W*\d")
            if 2 * others.sum() > len(others):
                return True
    return False


def _are_plain(names: pl.Series) -> bool:
    """Whether distinct labels are whole numbers, or a few words that no rule below applies to."""
    if names.dtype != pl.String or not 0 < len(names) <= _FEW:
        return names.dtype.is_integer()
    words = {name.lower() for name in names.to_list() if _WORDS.fullmatch(name)}
    return len(words) == len(names) and words.isdisjoint(MISSING | {"inf", "infinity"})


def read_labels(
    table: Table,
    column: str,
    blank: Sequence[str] | None = None,
    known: pl.Series | None = None,
    *,
    as_numbers: bool = False,
) -> Classes:
    """`blank` lists the cells, besides empty ones, that are no label.

    With `known` labels, those keep their places and any others follow them.
    """
    cells = unnamed(table.frame[column])
    if cells.dtype.is_nested():
        raise ValueError(f"{table.where(column=column)} holds lists: give one label in each cell")
    if cells.dtype in (pl.Categorical, pl.Enum, pl.Null, pl.Object):
        cells = cells.cast(pl.String) if cells.dtype != pl.Object else as_text(cells)
    spellings = cells.unique().sort()
    if not blank and _are_plain(names := spellings.drop_nulls()):  # the usual case, in few steps
        listed = names if known is None else unnamed(known)
        if known is None or (known.dtype == names.dtype and (positions(names, listed) >= 0).all()):
            return Classes(listed, positions(cells, listed).astype(np.int64))
    is_tidied = cells.dtype == pl.String and is_written(table)
    names, keys = as_text(spellings) if is_tidied else spellings, _keys(spellings)
    earlier = names.clear() if known is None else unnamed(known)
    earlier_keys = keys.clear() if known is None else _keys(earlier)
    if pl.Boolean in (earlier.dtype, cells.dtype):
        keys = keys.str.to_lowercase()
        earlier_keys = earlier_keys.str.to_lowercase()

    if as_numbers:
        blank = [*(blank or ()), *keys.filter(keys.str.to_lowercase().is_in(MISSING))]
    elif blank is None:
        blank = written_blanks(table, column, keys, earlier_keys.to_list()) if is_tidied else []
        if blank:
            named, verb = " and ".join(map(quote, blank)), "count" + "s" * (len(blank) == 1)
            table.warn(f"{table.where(column=column)}: {named} {verb} as a blank label")
        elif not is_tidied and len(marks := keys.filter(keys.is_in(MARKS))):
            table.warn(
                f"{table.where(column=column)}: {quote(marks[0])} counts as a label; "
                f"give {option('blank', marks[0])} if it is a blank"
            )
    is_label = keys.is_not_null() & ~keys.is_in(list(blank))

    # A known label is found by its value, or else by its text.
    place = positions(names, earlier) if names.dtype == earlier.dtype else np.full(len(names), -1)
    firsts = earlier_keys.arg_unique().to_numpy().astype(np.int64)
    by_key = np.append(firsts, -1)[positions(keys, earlier_keys.gather(firsts))]
    found = pl.DataFrame({"name": names, "key": keys, "place": np.where(place < 0, by_key, place)})
    found = found.with_columns(identity=pl.col("key" if is_tidied else "name"))
    fresh = (
        found.filter(is_label & (found["place"] < 0))
        .sort("name")
        .unique("identity", keep="first", maintain_order=True)
    )
    if names.dtype == pl.String:
        fresh = fresh.sort(
            pl.col("key").cast(pl.Float64, strict=False), "key", "name", nulls_last=True
        )
    place = np.where(
        found["place"] < 0,
        len(earlier) + positions(found["identity"], fresh["identity"]),
        found["place"],
    )
    place[~is_label.to_numpy()] = -1
    if len(fresh):
        parts = [earlier, fresh["name"]]
        earlier = pl.concat(parts if earlier.dtype == names.dtype else map(as_text, parts))
        if message := lookalikes(earlier):
            table.warn(f"{table.where(column=column)}: {message}")
    return Classes(earlier, place[positions(cells, spellings)].astype(np.int64))


def without(cells: pl.Series, blanks: Sequence[str]) -> pl.Series:
    """The cells, with null for blank text and for `blanks`."""
    if cells.dtype != pl.String:
        return cells
    text = as_text(cells)
    if not blanks and text.null_count() == cells.null_count():
        return cells
    return only(cells, ~text.is_in(list(blanks)))


def lookalikes(names: pl.Series) -> str | None:
    """What to say of labels that are probably one."""
    if names.dtype != pl.String:
        return None
    folded = fold_text(names)
    if not (alike := folded.is_duplicated()).any():
        return None
    first, second = names.filter(folded == folded.filter(alike)[0])[:2]
    others = folded.filter(alike).n_unique() - 1
    return (
        f"{quote(first)} and {quote(second)} differ only in case or spacing"
        f"{f', as do {others:,} more sets' if others else ''}. They are kept as separate classes; "
        "if they are one, spell them alike"
    )
