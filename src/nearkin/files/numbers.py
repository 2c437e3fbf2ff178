"""Numbers as people write them: `1,234.5`, `1.234,5`, `(12)`, `12-`, `$5`, `7%`, `3 kg`."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.files.cells import (
    EXACT_INTEGERS,
    MISSING,
    PADDING,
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
            values = _narrow(cells, floats)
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


def _telling_pattern(mark: str) -> str:
    """Numbers that can only have this mark. For a point: 1.5, 0.125, 1,234.567, 1,000,000."""
    group = f"[{_OTHER_MARK[mark]}]"
    shapes = (
        rf"\d+[{mark}](?:\d\d?|\d{{4,}})",
        rf"(?:0|\d{{4,}})[{mark}]\d+",
        rf"\d{{1,3}}(?:{group}\d{{3}})+(?:[{mark}]\d+|{group}\d{{3}})",
    )
    return rf"^[-+\p{{Sc}} ]*(?:{'|'.join(shapes)})[%\p{{Sc}}\s]*$"


def file_mark(table: Table) -> str | None:
    """The decimal mark that the user gave, or that the numbers which leave no doubt agree on."""
    if table.decimal:
        return table.decimal
    columns = [cells.head(_SAMPLE) for cells in table.frame if cells.dtype == pl.String]
    text = pl.concat([pl.Series("cell", dtype=pl.String), *columns])
    counts = {mark: text.str.contains(_telling_pattern(mark)).sum() for mark in ".,"}
    return next((mark for mark in ".," if counts[mark] > 10 * counts[_OTHER_MARK[mark]]), None)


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
