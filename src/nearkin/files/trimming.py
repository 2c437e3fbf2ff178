"""Rows among and under the data that are not data: empty ones, comments and notes.

A row is left out only if nothing in it fits its column, or if it is marked as a comment.
"""

import re
from dataclasses import replace
from itertools import pairwise

import polars as pl

from nearkin.files.cells import PADDING, by_position
from nearkin.files.layout import TableLayout
from nearkin.files.shapes import NOTE, RULE, Cells, filled, shape
from nearkin.files.source import Source
from nearkin.files.table import Table
from nearkin.messages import quote

_FENCE = "```"  # around a table that was copied from Markdown
_FOOTER_ROWS = 20


def _all_blank(grid: pl.DataFrame) -> pl.Series:
    text = pl.col(pl.String).str.strip_chars(PADDING).is_in(["", _FENCE]).fill_null(True)
    return grid.select(pl.all_horizontal(text, pl.exclude(pl.String).is_null())).to_series()


def is_filled(cells: pl.Series) -> pl.Series:
    return ~_all_blank(cells.to_frame("cell"))


def _without_empty_rows(table: Table) -> Table:
    grid = by_position(table.frame)
    few = grid.select(grid.columns[:3] + grid.columns[3:][-1:])
    # A few columns rule out nearly every row, which spares a pass over all the cells.
    suspects = _all_blank(few).arg_true()
    return table.without(suspects.filter(_all_blank(grid[suspects])) if len(suspects) else [])


def is_note(row: Cells, layout: TableLayout, is_apart: bool = False) -> bool:
    """`is_apart` says that an empty row or another note comes between this row and the data."""
    if not row:
        return False
    (at, text), *rest = row.items()
    sample, column = layout.sample, layout.sample[at]
    is_marked, words = re.match(NOTE, text) is not None, len(text.split())
    if not rest and re.fullmatch(f"{RULE}|###+", text) and len(layout.header) > 1:
        return True
    if shape(text) != "word" and not (is_marked and words > 1):
        return False
    if column.has_values and text.startswith("#"):
        return True
    is_off = is_apart or column.has_values or max(row) >= len(layout.header)
    if is_marked and ": " in text and is_off and not column.has_phrases:
        return len(layout.header) > 1  # `Source: Lee, 2020` has a number only by chance
    if sample.fits(dict(rest)) or not sample.rows:
        return False
    if column.has_values:
        return is_marked or (not rest and (words > 1 or is_apart)) or (is_apart and ":" in text)
    # Where text is all that a row needs, as in a table of messages, any text may be a row.
    needs_more = sample.has_values or len(layout.header) > 2
    if column.has_phrases and not needs_more:
        return is_marked and is_apart
    if is_marked:
        if words == 1:
            return not rest and (needs_more or column.has_categories)
        return not rest or sample.has_values or not column.has_phrases
    is_sentence = words > 3 or ": " in text or (is_apart and words > 1)
    return not rest and needs_more and is_sentence and (is_apart or not column.has_phrases)


def _cells(table: Table, layout: TableLayout, positions: list[int]) -> list[Cells]:
    """Some rows, with each cell in its column of the grid."""
    places = {name: at for at, name in enumerate(layout.header)}
    columns = [places[name] for name in table.frame.columns]
    rows = map(filled, by_position(table.frame)[positions].rows())
    return [{columns[at]: cell for at, cell in row.items()} for row in rows]


def _without_comments(table: Table, layout: TableLayout, source: Source) -> Table:
    """Also without the names again, where files were joined end to end."""
    first = table.frame.to_series(0)
    if first.dtype != pl.String:
        return table
    name = layout.header[first.name]
    first = first.alias("cell")
    suspects = (first.str.contains(NOTE) | (first == name)).arg_true().to_list()
    if not suspects or 2 * len(suspects) > max(len(table), _FOOTER_ROWS):
        return table
    names = filled(list(layout.header.values()))
    found: list[int] = []
    for position, row in zip(suspects, _cells(table, layout, suspects), strict=True):
        if (row == names and len(row) > 1) or is_note(row, layout):
            if not found:
                place = f"{table.where(position)} ({quote(first[position])})"
                message = f"{place}: left out as a note, as is any other such row"
                source.leave_out("the notes among its rows", message)
            found.append(position)
    return table.without(found)


def _without_footer(table: Table, layout: TableLayout, source: Source) -> Table:
    positions = list(range(max(len(table) - _FOOTER_ROWS, 1), len(table)))

    def is_off(row: Cells) -> bool:
        """A note, or a row of a summary, which has a word where the table has numbers."""
        has_word = any(shape(c) == "word" and layout.sample[at].has_values for at, c in row.items())
        return is_note(row, layout, True) or (has_word and len(row) < table.frame.width)

    if not positions or not is_off(_cells(table, layout, positions[-1:])[0]):
        return table
    rows = _cells(table, layout, positions)
    for place, (position, row) in enumerate(zip(positions, rows, strict=True)):
        is_apart = bool(table.rows[position] > table.rows[position - 1] + 1)
        is_heading = is_apart and is_off(row) and not layout.sample.fits(row)
        below = rows[place + 1 :]
        if (is_heading and all(map(is_off, below))) or (
            is_note(row, layout, is_apart) and all(is_note(other, layout, True) for other in below)
        ):
            text = quote(next(iter(row.values())))
            message = f"{table.where(position)} ({text}) and below: left out as notes"
            source.leave_out("the text under its table", message)
            return table.take(slice(position))
    return table


def unused_columns(table: Table, layout: TableLayout, source: Source) -> list[str]:
    """Notes, and columns with neither a name nor a cell, as a separator at a line's end leaves."""
    empty = [
        name
        for name, text in layout.header.items()
        if not text.strip(PADDING) and not is_filled(table.frame.get_column(name)).any()
    ]
    parted = set(empty)
    for at, (before, name) in enumerate(pairwise(layout.header), 1):
        is_stray = not (layout.header[name] or layout.sample[at].cells or name in parted)
        if is_stray and before in parted and name not in layout.beside:  # lower than the head
            parted.add(name)
            layout.beside.append(name)
            where = table.where(int(is_filled(table.frame.get_column(name)).arg_true()[0]), name)
            source.leave_out("the text beside its table", f"{where}: left out, being off the table")
    if not layout.has_names:  # a column's place is its name, so only those at the end can go
        kept = [name for name in layout.header if name not in empty + layout.beside]
        empty = list(layout.header)[list(layout.header).index(kept[-1]) + 1 :] if kept else []
    return list(dict.fromkeys(empty + layout.beside))


def trimmed(table: Table, layout: TableLayout, source: Source, unused: list[str]) -> Table:
    """A batch without its unused columns, empty rows and notes."""
    header = table.header if layout.has_names else {}
    table = replace(table, frame=table.frame.drop(unused) if unused else table.frame, header=header)
    table = _without_comments(_without_empty_rows(table), layout, source)
    return _without_footer(table, layout, source) if table.progress == 1 else table
