"""One column of a table as a property, of the type that its header declares or its cells show."""

from contextlib import suppress

import polars as pl

from nearkin import files
from nearkin.columns.kinds import ColumnType, other_readings, type_column
from nearkin.columns.times import CLOCK
from nearkin.graph import columns
from nearkin.graph.headers import Field

_TEXT, _NUMBER, _BOOLEAN = map(ColumnType, ("text", "number", "boolean"))
_SAMPLE = 100


def text(table: files.Table, column: str, *, exact: bool) -> pl.Series:
    """Text, without the padding that a spreadsheet leaves unless it is to be `exact`."""
    cells = table.frame.get_column(column).alias("")
    if exact and cells.dtype == pl.String:
        return (
            cells.str.replace("""^""((?:"")*)$|^'('*\\s*[-+=@])""", "$1$2")
            if table.dialect
            else cells
        )
    return type_column(table, column, _TEXT)[1].alias("")


def delimited_text(values: pl.Series) -> pl.Series:
    """Text as `text` reads it back from a CSV file, where an empty field would be null.

    Empty text is saved as a pair of quote marks, so text that is only such pairs gains one more.
    Likewise the writer puts an apostrophe before a formula, so text that has one there gains one.
    """
    if not values.str.contains("^$|^[\"']").any():
        return values
    return values.str.replace('^((?:"")*)$', '$1""').str.replace(r"^('+\s*[-+=@])", "'$1")


def of_field(table: files.Table, field: Field, *, exact: bool) -> pl.Series:
    if field.dtype is None:
        return inferred(table, field.column, exact=exact)
    values = declared(table, field.column, field.dtype, exact=exact)
    if field.length is not None and (bad := values.list.len() != field.length).any():
        remedy = f"does not have the {field.length:,} dimensions of its header: correct it"
        table.refuse(field.column, bad.fill_null(False), remedy)
    return values


def declared(table: files.Table, column: str, dtype: pl.DataType, *, exact: bool) -> pl.Series:
    if dtype == pl.String:
        return text(table, column, exact=exact)
    cells = table.frame.get_column(column).alias("")
    if isinstance(dtype, pl.List) and cells.dtype == pl.String:
        values = _lists(text(table, column, exact=False), columns.element_type(dtype))
        if (bad := values.is_null() & ~_is_missing(cells)).any():
            table.refuse(column, bad, f"is not of the type {columns.type_name(dtype)}: correct it")
        cells = values
    elif dtype == pl.Boolean:
        cells = type_column(table, column, _BOOLEAN)[1]
    elif cells.dtype == pl.String:
        # In a file of ours a point is a decimal point, whatever the other columns look like.
        if exact and (plain := cells.cast(dtype, strict=False)).count() == cells.count():
            cells = plain
        else:
            cells = type_column(table, column, _NUMBER)[1]
    if dtype.is_float() and cells.dtype == pl.Int128:
        cells = cells.cast(pl.Float64)
    values = columns.as_property(cells, column)
    return columns.convert(values, dtype, lambda row: table.where(row, column))


def inferred(table: files.Table, column: str, *, exact: bool) -> pl.Series:
    cells = table.frame.get_column(column).alias("")
    if exact or cells.dtype != pl.String:
        return columns.as_property(cells, column)
    if cells.drop_nulls().head(_SAMPLE).str.contains(r"^\s*\[").any():
        words = text(table, column, exact=False)
        given = ~_is_missing(words)
        if words.filter(given).str.contains(r"(?s)^\[.*\]$").all():
            for inner in (pl.Int64(), pl.Float64()):
                if (lists := _lists(words, inner)).count() == given.sum():
                    return lists
            if (strings := _json_strings(words)) is not None:
                return strings
    if cells.str.contains(r"^0[0-9]+$").any():  # a code, such as a postcode, and not an amount
        return text(table, column, exact=False)
    try:
        kind, values = type_column(table, column)
    except files.FileError as error:
        advice = "end the column's name in ':string'"
        raise files.FileError(str(error).replace(other_readings(), advice)) from None
    if kind.kind == "date" and (digits := cells.cast(pl.Int64, strict=False)).count():
        return digits if digits.count() == values.count() else text(table, column, exact=False)
    if kind.kind in ("date", "empty") or kind.format == CLOCK or values.dtype == pl.Int128:
        return text(table, column, exact=False)
    return columns.as_property(values, column)


def _is_missing(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().is_in(list(files.MISSING)).fill_null(True)


def _json_strings(cells: pl.Series) -> pl.Series | None:
    with suppress(pl.exceptions.ComputeError):
        return cells.str.json_decode(pl.List(pl.String))
    return None


def _lists(cells: pl.Series, inner: pl.DataType) -> pl.Series:
    """`[1, 3]` or `1;3` as lists of any length, and null where a cell is not such a list."""
    if inner == pl.String and (decoded := _json_strings(cells)) is not None:
        return decoded
    cell, item = pl.col("cell"), pl.element()
    inside = cell.str.strip_prefix("[").str.strip_suffix("]").str.strip_chars()
    if inner == pl.String:
        bracketed = inside.str.split(",").list.eval(item.str.strip_chars(" '\""))
        items = pl.when(cell.str.starts_with("[")).then(bracketed).otherwise(cell.str.split(";"))
    else:
        if cells.str.contains(r"[;\s]").any():
            inside = inside.str.replace_all(r"\s*[,;]\s*|\s+", ",")
        items = inside.str.split(",")
    empty = pl.lit([], pl.List(pl.String))
    split = cells.to_frame("cell").select(pl.when(inside == "").then(empty).otherwise(items))
    words = split.to_series().alias("")
    if inner == pl.Boolean:
        truth = item.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
        lists = words.list.eval(truth)
    else:
        lists = words.cast(pl.List(inner), strict=False)
    if not columns.elements(lists).has_nulls():
        return lists
    meant = words.list.eval(item.str.to_lowercase() == "null").list.sum()
    is_whole = lists.list.len() - lists.list.drop_nulls().list.len() == meant
    return lists.zip_with(is_whole.fill_null(False), lists.clear(len(lists)))
