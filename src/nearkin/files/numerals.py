"""Numbers as people write them: `1,234.5`, `1.234,5`, `(12)`, `12-`, `$5`, `7%`, `3 kg`."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.files.cells import EXACT_INTEGERS, is_ascii, only, whole_as_integers
from nearkin.files.table import Table

OTHER_MARK = {".": ",", ",": "."}
CURRENCY = (
    r"(?:[A-Z]{1,2}\$|\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR"
    r"|kr\.?|Rs\.?|Fr\."
    "|[\u0141\u0408\u300d])"  # £, as the code pages that it is mistaken for show it
)
_PARTS = (
    rf"^(?<before>[-+(]?) ?(?<currency>{CURRENCY}?) *(?<sign>[-+(]?)"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?(?:[eE][-+]?[0-9]+)?)"
    r"(?<after>[-)]?) ?(?<unit>[%\p{Sc}]|[\p{L}°][\p{L}/]{0,9}[23]?)?(?<end>\)?)$"
)
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_SAMPLE = 200


class Numbers(NamedTuple):
    values: pl.Series  # null where a cell is not a number
    mark: str | None = None  # the decimal mark, if the cells show it
    unit: str | None = None


def narrowed(text: pl.Series, floats: pl.Series) -> pl.Series:
    """Integers if every number is whole. Large ones come from the text, since floats round them."""
    if not (np.abs(floats.to_numpy()) >= EXACT_INTEGERS).any():
        return whole_as_integers(floats)
    for dtype in (pl.Int64, pl.UInt64, pl.Int128):
        if (whole := text.cast(dtype, strict=False)).count() == floats.count():
            return whole
    return floats


def _digits_pattern(mark: str) -> str:
    group = f"[{OTHER_MARK[mark]}' ]"
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    if mark == ".":
        whole += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # 12,34,567 in India
    return rf"^(?:{whole})(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?$"


def parse_numbers(text: pl.Series, mark: str) -> Numbers:
    """Read cells with the given decimal mark. A cell in another unit than most is not a number."""
    if not is_ascii(text):
        text = text.str.normalize("NFKC")
        text = text.str.replace_many(["\u2212", "\u2013", "\u2019"], ["-", "-", "'"])
    if text.str.contains(r"[-R]$").any():  # as accounts write nought, a credit and a debit
        text = text.str.replace(r"^(\p{Sc}) *-$", "${1}0").str.replace(r"(\d) ?CR$", "$1")
        text = text.str.replace(r"(\d) ?DR$", "$1-")
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    digits = parts["digits"]
    units = parts["currency"] + parts["unit"].fill_null("")
    unit = str(units.drop_nulls().mode().sort().first() or "")
    signs = parts["before"] + parts["sign"] + parts["after"] + parts["end"]
    plain = digits.str.replace_many([OTHER_MARK[mark], "'", " ", mark], ["", "", "", "."])
    plain = signs.replace_strict(_SIGNS, default=None, return_dtype=pl.String) + plain
    is_bare = (units == "") & (parts["currency"] == unit).any()  # a 0 among $5 and $7
    plain = only(plain, digits.str.contains(_digits_pattern(mark)) & (is_bare | (units == unit)))
    if unit == "%":
        plain += "e-2"
    shown = only(digits, plain.is_not_null()).str.contains("[.,]").any()
    values = narrowed(plain, plain.cast(pl.Float64, strict=False))
    return Numbers(values.rename(text.name), mark if shown else None, unit or None)


def _telling_pattern(mark: str) -> str:
    """Numbers that can only have this mark. For a point: 1.5, 0.125, 1,234.567, 1,000,000."""
    group = f"[{OTHER_MARK[mark]}]"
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
    return next((mark for mark in ".," if counts[mark] > 10 * counts[OTHER_MARK[mark]]), None)
