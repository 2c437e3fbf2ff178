"""A column of numbers, and which of its marks is the decimal one."""

import re

import numpy as np
import polars as pl

from nearkin.files.cells import MISSING, PADDING, by_position, only
from nearkin.files.numerals import OTHER_MARK, Numbers, file_mark, narrowed, parse_numbers
from nearkin.files.table import Table
from nearkin.messages import option, quote

_MAYBE_THOUSANDS = re.compile(r"[-+]?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})")
_SAMPLE = 200


def _castable(text: pl.DataFrame, dtype: type[pl.DataType]) -> list[pl.Series]:
    """The columns of which every cell can be cast."""
    pairs = zip(text.select(pl.all().cast(dtype, strict=False)), text, strict=True)
    return [new for new, old in pairs if new.null_count() == old.null_count()]


def _may_be_thousands(text: pl.Series) -> bool:
    return (
        all(map(_MAYBE_THOUSANDS.fullmatch, filter(None, text[:_SAMPLE].to_list())))
        and bool(text.str.contains(f"^(?:{_MAYBE_THOUSANDS.pattern})$").all())
        and bool(text.str.contains(".", literal=True).any())
    )


def _cast(text: pl.DataFrame, mark: str, is_sure: bool) -> dict[str, Numbers]:
    likely = [cells.name for cells in _castable(text.head(_SAMPLE), pl.Int64)]
    found = {whole.name: Numbers(whole) for whole in _castable(text.select(likely), pl.Int64)}
    for floats in _castable(text.drop(found), pl.Float64):
        cells = text[floats.name]
        finite = np.count_nonzero(np.isfinite(floats.to_numpy()))
        if finite + floats.null_count() == len(floats) and (
            is_sure or not _may_be_thousands(cells)
        ):
            values = narrowed(cells, floats)
            found[floats.name] = Numbers(values, mark if values.dtype.is_float() else None)
    return found


def plain_numbers(table: Table, columns: list[pl.Series]) -> dict[str, Numbers]:
    """Of columns of text, the usual ones, where every cell is a finite number with one meaning.

    This is a short cut past `read_numbers`: a few casts of all the columns together.
    """
    trimmed = pl.all().str.strip_chars(PADDING)
    present = pl.when(~trimmed.is_in([*MISSING, *map(str.upper, MISSING), "NaN"])).then(trimmed)
    swapped = present.str.replace_many([",", "."], [".", ","])
    text = by_position(pl.DataFrame(columns))
    sure = table.decimal or ("." if table.dialect and table.dialect.separator == "," else None)
    found: dict[str, Numbers] = {}
    for mark, spelling in ((".", pl.all()), (".", present), (",", swapped)):
        if likely := _castable(text.head(_SAMPLE).select(spelling), pl.Float64):
            found |= _cast(
                text[[cells.name for cells in likely]].select(spelling), mark, mark == sure
            )
            text = text.drop(found, strict=False)
    return {
        columns[int(position)].name: numbers
        for position, numbers in found.items()
        if numbers.values.null_count() < len(numbers.values)
    }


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
        table.warn(
            f"{table.where(column=column)}: read {quote(text.filter(marked)[0])} as thousands; "
            f"give {option('decimal', seen)} if it is a fraction"
        )
        return OTHER_MARK[seen]
    if trained == seen:
        return seen
    remedy = f"give {option('decimal', '.')} or ','"
    table.refuse(column, marked, f"may be thousands or a fraction: {remedy}")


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
