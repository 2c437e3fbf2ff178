"""What a workbook's reader does not tell: how far a sheet reaches, and which formulas lack a value.

The reader holds a sheet as a rectangle, so one cell in a far corner has to be found before it runs.
"""

import posixpath
import re
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

MAKER, METHOD_SHEET = "nearkin", "Method and score"  # how a workbook of ours is known
_CELL_BYTES = 30  # about; only a choice between sheets needs their cells counted
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})([0-9]{1,7})"[^>/]*>')
_FORMULA_CELL = re.compile(
    rb' r="([A-Z]+)([0-9]+)"([^>]*)>\s*<(?:\w+:)?f(?:[^>]*/>|[^>]*>[^<]*</[\w:]+>)'
    rb"\s*(?:<(?:\w+:)?(?:v|is)>(<\w|[^<]*))?"
)
# Records of BIFF8: a worksheet's start, its size, and a formula.
_XLS_SHEET = b"\x09\x08\x10\0\0\6\x10\0"
_XLS_SIZE = re.compile(rb"(?s)\x00\x02\x0e\x00..\0\0(..[\0\1]\0.\0.[\0\1])\0\0")
_XLS_FORMULA = re.compile(rb"(?s)\x06\0(?=(.[\0-\x1f]...\0.{10}.\0.{6}))")
_TABLE, _OFFICE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{part}:1.0}}" for part in ("table", "office")
)

Place = tuple[int, int]  # a row and a column, from 0


class SavedSheet(NamedTuple):
    content: bytes  # the whole workbook, for its styles
    columns: dict[str, int]  # where each is in the sheet, from 0
    names_row: int | None
    mixed: dict[str, list[Any]]  # every value of the columns that have several types


@dataclass
class SheetScan:
    cells: int = 0  # that are not empty
    rows: int = 0
    columns: int = 0
    is_always_read: bool = True  # all of an .xls or .ods file is read at once
    unsaved: list[Place] = field(default_factory=list)  # formulas that were never calculated
    merged: list[tuple[Place, Place]] | None = None  # None where the reader knows them


def _column_number(letters: bytes) -> int:
    return sum(26**power * (code - 64) for power, code in enumerate(reversed(letters)))


def blocks_of(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """A sheet's XML, cut between rows."""
    left = b""
    with archive.open(member) as stream:
        while block := stream.read(1 << 18):
            whole, end, left = (left + block).rpartition(b"row>")
            if len(left) > 1 << 24:
                whole, left = whole + end + left, b""
            yield whole + end
    yield left


def _scan_xlsx_sheet(
    archive: zipfile.ZipFile, member: str, is_stale: bool, is_alone: bool
) -> SheetScan:
    found = SheetScan(is_always_read=False)
    zeros: list[Place] = []
    has_formulas = has_results = has_merged = False
    for block in blocks_of(archive, member):
        found.cells += len(block) // _CELL_BYTES if is_alone else block.count(b"c>")
        wide = set(re.findall(rb' r="([A-Z]{2,3})[0-9]+"[^>/]*>', block))
        end = block.rfind(b"v></")
        end = max(end, block.rfind(b"is></", max(end, 0)))
        last = _FILLED_CELL.findall(block, max(block.rfind(b"row r=", 0, end), 0), end + 1)
        wide.update(letters for letters, _ in last + _FILLED_CELL.findall(block, 0, 4096))
        found.columns = max([found.columns, *map(_column_number, wide)])
        found.rows = max([found.rows, *(int(row) for _, row in last)])
        has_merged = has_merged or b"mergeCell" in block
        has_formulas = has_formulas or b"f>" in block  # later cells may only refer to one
        if has_formulas:
            for letters, row, attributes, value in _FORMULA_CELL.findall(block):
                place = int(row) - 1, _column_number(letters) - 1
                if value == b"0" and is_stale and not has_results:
                    zeros.append(place)
                elif not value and b't="str"' not in attributes:
                    found.unsaved.append(place)
                else:
                    has_results = True
    # XlsxWriter saves 0 for every formula, and asks for them to be calculated on opening.
    found.unsaved += [] if has_results else zeros
    found.merged = None if has_merged else []
    return found


def sheet_members(archive: zipfile.ZipFile) -> dict[str, str]:
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    paths = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")) for link in links}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    return {
        sheet.get("name", ""): posixpath.normpath(paths[link]).lstrip("/")
        for sheet in sheets
        for key, link in sheet.items()
        if key.endswith("}id")
    }


def _scan_ods(archive: zipfile.ZipFile) -> dict[str, SheetScan]:
    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    scans, found, merged, row = {}, SheetScan(), [], 0
    with archive.open("content.xml") as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag == f"{_TABLE}table-row":
                column, height = 0, count(element, "rows-repeated")
                for cell in element:
                    width = count(cell, "columns-repeated")
                    if cell.get(f"{_OFFICE}value-type") or len(cell):
                        found.cells += min(width * height, 1024)  # a repeat costs the file nothing
                        found.rows = row + height
                        found.columns = max(found.columns, column + width)
                    elif cell.get(f"{_TABLE}formula"):
                        found.unsaved.append((row, column))
                    down, across = count(cell, "rows-spanned"), count(cell, "columns-spanned")
                    if down * across > 1:
                        merged.append(((row, column), (row + down - 1, column + across - 1)))
                    column += width
                row += height
                element.clear()
            elif element.tag == f"{_TABLE}table":
                found.merged = merged
                scans[element.get(f"{_TABLE}name", "")] = found
                found, merged, row = SheetScan(), [], 0
    return scans


def _scan_xls(content: bytes) -> dict[str | int, SheetScan]:
    """Each sheet declares its size, and a cell takes six bytes or more."""
    scans: dict[str | int, SheetScan] = {}
    for number, sheet in enumerate(content.split(_XLS_SHEET)[1:]):
        size = _XLS_SIZE.search(sheet)
        found = SheetScan(len(sheet) // 6, *(struct.unpack("<I2xH", size[1]) if size else (0, 0)))
        records = (struct.unpack("<3H2x8s6xH", each) for each in _XLS_FORMULA.findall(sheet))
        formulas = [record[1:4] for record in records if record[0] == record[4] + 22]
        # A program that does not calculate saves empty text as the result of every formula.
        if all(result == b"\3\0\0\0\0\0\xff\xff" for _, _, result in formulas):
            found.unsaved = [(row, column) for row, column, _ in formulas]
        scans[number] = found
    return scans


def scan(path: Path) -> dict[Any, SheetScan]:
    """By the name of each sheet, or in an .xls file by its number."""
    if not zipfile.is_zipfile(path):
        return _scan_xls(path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            return _scan_ods(archive)
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        is_stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        members = sheet_members(archive).items()
        return {
            title: _scan_xlsx_sheet(archive, member, is_stale, len(members) == 1)
            for title, member in members
        }
