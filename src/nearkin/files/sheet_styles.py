"""How the cells of an .xlsx file look, in the terms of the library that writes one."""

import colorsys
import io
import re
import warnings
import zipfile
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from nearkin.files.sheets import SavedSheet, blocks_of, sheet_members

Look = dict[str, Any]
_BORDERS = ["thin", "medium", "dashed", "dotted", "thick", "double", "hair"]
_ALIGNMENTS = {"centerContinuous": "center_across", "general": None}
_COLUMN = re.compile(rb"<(?:\w+:)?col ([^>]*)>")
_THEME_COLOUR = rb'<a:(?:dk\d|lt\d|accent\d|hlink|folHlink)>.*?(?:lastClr|srgbClr val)="(\w{6})"'


class Styles(NamedTuple):
    looks: dict[tuple[Any, Any], Look]  # by row and column, from 0
    widths: list[tuple[range, float]]  # of runs of columns


def _palette(book: Any) -> Callable[[Any], str | None]:
    from openpyxl.styles.colors import COLOR_INDEX

    theme = [each.decode() for each in re.findall(_THEME_COLOUR, book.loaded_theme or b"", re.S)]
    theme[:4] = [*theme[1::-1], *theme[3:1:-1]]  # cells count the light of each pair first
    listed = {"theme": dict(enumerate(theme)), "indexed": dict(enumerate(COLOR_INDEX))}

    def spell(colour: Any) -> str | None:
        code = colour and (listed[colour.type].get(colour.value) if colour.type in listed else None)
        if not (code := colour.rgb if colour and colour.type == "rgb" else code):
            return None
        hue, light, depth = colorsys.rgb_to_hls(*(part / 255 for part in bytes.fromhex(code[-6:])))
        light += colour.tint * (1 - light if colour.tint > 0 else light)
        return "#" + bytes(round(255 * c) for c in colorsys.hls_to_rgb(hue, light, depth)).hex()

    return spell


def _look(cell: Any, colour: Callable[[Any], str | None]) -> Look:
    font, place = cell.font, cell.alignment
    look = {
        "num_format": cell.number_format != "General" and cell.number_format,
        "font_name": font.name,
        "font_size": font.size,
        "font_color": colour(font.color),
        "bold": font.bold,
        "italic": font.italic,
        "underline": int(bool(font.underline)),
        "font_strikeout": font.strike,
        "bg_color": getattr(cell.fill, "fill_type", None) == "solid" and colour(cell.fill.fgColor),
        "align": _ALIGNMENTS.get(place.horizontal, place.horizontal),
        "valign": "vcenter" if place.vertical == "center" else place.vertical == "top" and "top",
        "text_wrap": place.wrap_text,
        "indent": int(place.indent),
    }
    for name in ("left", "right", "top", "bottom"):
        if (side := getattr(cell.border, name)) and side.style:
            look[name] = _BORDERS.index(side.style) + 1 if side.style in _BORDERS else 1
            look[f"{name}_color"] = colour(side.color)
    return {name: value for name, value in look.items() if value}


def _widths(stream: IO[bytes], title: str) -> list[tuple[range, float]]:
    with zipfile.ZipFile(stream) as archive:
        start = next(blocks_of(archive, sheet_members(archive)[title]))
    columns = (dict(re.findall(rb'(\w+)="([^"]*)"', each)) for each in _COLUMN.findall(start))
    return [
        (range(int(each[b"min"]) - 1, int(each[b"max"])), float(each[b"width"]))
        for each in columns
        if b"width" in each
    ]


def read_styles(saved: SavedSheet, title: str, last_row: int) -> Styles:
    """None are found in the other kinds of workbook."""
    stream = io.BytesIO(saved.content)
    if not zipfile.is_zipfile(stream) or "xl/styles.xml" not in zipfile.ZipFile(stream).namelist():
        return Styles({}, [])
    import openpyxl

    looks, known = {}, dict[Any, Look]()
    with warnings.catch_warnings(action="ignore"):  # about parts that are not wanted here
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        colour = _palette(book)
        for row in book[title].iter_rows(1, last_row, 1, max(saved.columns.values()) + 1):
            for cell in (cell for cell in row if getattr(cell, "has_style", False)):
                if (style := cell.style_array) not in known:
                    known[style] = _look(cell, colour)
                looks[cell.row - 1, cell.column - 1] = known[style]
    return Styles(looks, _widths(stream, title))
