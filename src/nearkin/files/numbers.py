"""Numbers as people write them: `1,234.5`, `1.234,5`, `(12)`, `12-`, `$5`, `7%`, `3 kg`."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.files.cells import (
    EXACT_INTEGERS,
    as_text,
    by_position,
    is_ascii,
    only,
    whole_as_integers,
)
from nearkin.files.errors import quote
from nearkin.files.table import Table

_OTHER_MARK = {".": ",", ",": "."}
_PARTS = (
    r"^(?<before>[-+(]?) ?(?<currency>\p{Sc}?) ?(?<sign>[-+(]?)"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?(?:[eE][-+]?[0-9]+)?)"
    r"(?<after>[-)]?) ?(?<unit>[%\p{Sc}]|[\p{L}°][\p{L}/]{0,9}[23]?)?(?<end>\)?)$"
)
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_MAYBE_THOUSANDS = re.compile(r"[-+]?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})")
_SAMPLE = 200


class Numbers(NamedTuple):
    values: pl.Series  # null where a cell is not a number
    mark: str | None = None  # the decimal mark, if the cells show it
    unit: str | None = None


def _narrow(text: pl.Series, floats: pl.Series) -> pl.Series:
    """Integers if every number is whole. Large ones come from the text, since floats round them."""
    if not (np.abs(floats.to_numpy()) >= EXACT_INTEGERS).any():
        return whole_as_integers(floats)
    for dtype in (pl.Int64, pl.UInt64, pl.Int128):
        if (whole := text.cast(dtype, strict=False)).count() == floats.count():
            return whole
    return floats


def _castable(text: pl.DataFrame, dtype: type[pl.DataType]) -> list[pl.Series]:
    """The columns of which every cell can be cast. The first rows rule out most others."""
    for rows in (_SAMPLE, text.height):
        head = text.head(rows)
        cast = head.select(pl.all().cast(dtype, strict=False))
        pairs = zip(cast, head, strict=True)
        fitting = [new for new, old in pairs if new.null_count() == old.null_count()]
        if not fitting or rows >= text.height:
            break
        text = pl.DataFrame([text[cells.name] for cells in fitting])
    return fitting


def plain_numbers(columns: list[pl.Series]) -> dict[str, Numbers]:
    """Of columns of text, the usual ones, where every cell is a finite number with one meaning.

    They are cast together, since a wide table would otherwise cost more in calls than in cells.
    """
    columns = [cells for cells in columns if cells.null_count() < len(cells)]
    text = by_position(pl.DataFrame(columns))
    found = {whole.name: whole for whole in _castable(text, pl.Int64)}
    for floats in _castable(text.drop(found), pl.Float64):
        cells = text[floats.name]
        if np.count_nonzero(np.isfinite(floats.to_numpy())) + floats.null_count() < len(floats):
            continue
        if all(map(_MAYBE_THOUSANDS.fullmatch, filter(None, cells[:_SAMPLE].to_list()))) and (
            cells.str.contains(f"^{_MAYBE_THOUSANDS.pattern}$").all()
            and cells.str.contains(".", literal=True).any()
        ):
            continue
        found[floats.name] = _narrow(cells, floats)
    named = (values.rename(columns[int(key)].name) for key, values in found.items())
    return {
        values.name: Numbers(values, "." if values.dtype.is_float() else None) for values in named
    }


def _digits_pattern(mark: str) -> str:
    group = f"[{_OTHER_MARK[mark]}' ]"
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    if mark == ".":
        whole += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # 12,34,567 in India
    return rf"^(?:{whole})(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?$"


def parse_numbers(text: pl.Series, mark: str) -> Numbers:
    """Read cells with the given decimal mark. A cell in another unit than most is not a number."""
    if not is_ascii(text):
        text = text.str.normalize("NFKC")
        text = text.str.replace_many(["\u2212", "\u2013", "\u2019"], ["-", "-", "'"])
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    digits = parts["digits"]
    units = parts["currency"] + parts["unit"].fill_null("")
    unit = str(units.drop_nulls().mode().sort().first() or "")
    signs = parts["before"] + parts["sign"] + parts["after"] + parts["end"]
    plain = digits.str.replace_many([_OTHER_MARK[mark], "'", " ", mark], ["", "", "", "."])
    plain = signs.replace_strict(_SIGNS, default=None, return_dtype=pl.String) + plain
    is_bare = (units == "") & (parts["currency"] == unit).any()  # a 0 among $5 and $7
    plain = only(plain, digits.str.contains(_digits_pattern(mark)) & (is_bare | (units == unit)))
    if unit == "%":
        plain += "e-2"
    shown = only(digits, plain.is_not_null()).str.contains("[.,]").any()
    values = _narrow(plain, plain.cast(pl.Float64, strict=False))
    return Numbers(values.rename(text.name), mark if shown else None, unit or None)


def file_mark(table: Table) -> str | None:
    """The decimal mark that the user gave, or that all columns which leave no doubt agree on."""
    if table.decimal:
        return table.decimal
    marks = set()
    for cells in table.frame.head(_SAMPLE):
        if cells.dtype == pl.String and cells.str.contains("[0-9][.,][0-9]").any():
            text = as_text(cells)
            fits = {mark: parse_numbers(text, mark).values.count() for mark in ".,"}
            best = max(fits, key=lambda mark: fits[mark])
            if fits[best] > fits[_OTHER_MARK[best]] and 2 * fits[best] > text.count():
                marks.add(best)
    return marks.pop() if len(marks) == 1 else None


def _settle_mark(table: Table, column: str, text: pl.Series, trained: str | None) -> str:
    """The decimal mark of a column whose marks all stand before three digits, like `1,234`."""
    if known := table.decimal or table.formats.get(column):
        return known
    seen = "," if text.str.contains(",", literal=True).any() else "."
    separator = table.dialect.separator if table.dialect else None
    if seen == "." and separator == ",":
        return "."
    if "" not in table.formats:
        table.formats[""] = file_mark(table) or ""
    if table.formats[""]:
        return table.formats[""]
    if seen == "." and separator != ";":
        return "."
    marked = text.str.contains(seen, literal=True)
    bare = text.filter(~marked)
    # Beside 846, and with no 1846 or 1,8 in sight, 1,658 is no fraction.
    if bare.str.contains("[0-9]{3}").any() and not bare.str.contains("[0-9]{4}").any():
        table.note(
            f"{table.where(column=column)}: read {quote(text.filter(marked)[0])} as thousands; "
            f"give --decimal '{seen}' if it is a fraction"
        )
        return _OTHER_MARK[seen]
    if trained == seen:
        return seen
    table.refuse(column, marked, "may be thousands or a fraction: give --decimal '.' or ','")


def read_numbers(table: Table, column: str, text: pl.Series, trained: str | None) -> Numbers:
    """The reading that fits most cells."""
    point = parse_numbers(text, ".")
    if not text.str.contains("[.,]").any():
        return point
    comma = parse_numbers(text, ",")
    if point.values.count() != comma.values.count():
        return max(point, comma, key=lambda reading: reading.values.count())
    if not point.mark or not point.values.is_null().equals(comma.values.is_null()):
        return point
    cells = only(text, point.values.is_not_null())
    return point if _settle_mark(table, column, cells, trained) == "." else comma
