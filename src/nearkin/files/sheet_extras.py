"""What writing over an .xlsx file would lose."""

import re
import zipfile
from pathlib import Path

from nearkin.files.sheets import MAKER, blocks_of, sheet_members

_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_PLAIN_PART = re.compile(
    r".*/|\[Content_Types\]\.xml|_rels/.*|docProps/(app|core)\.xml"
    r"|xl/(_rels/.*|theme/.*|(workbook|styles|sharedStrings)\.xml|worksheets/[^/]*\.xml)"
)
# Anything in a sheet but plain cells and the settings that every program writes.
_FORMATTING = re.compile(
    rb"<(?!/|\?|(?:worksheet|sheetPr|outlinePr|pageSetUpPr|dimension|sheetViews?|selection"
    rb"|sheetFormatPr|sheetData|row|c|v|is|t|f|pageMargins)[ />])"
    rb'| s="[1-9]| t="e"| (?:hidden|customHeight|outlineLevel)="[1t]'
)


def beyond_values(path: Path, *, with_formatting: bool) -> list[str]:
    """What an .xlsx file holds that one sheet of values, or a result of ours, does not."""
    with zipfile.ZipFile(path) as archive:
        parts = archive.namelist()
        members = list(sheet_members(archive).values())
        mark = f"category>{MAKER}<".encode()
        is_ours = "docProps/core.xml" in parts and mark in archive.read("docProps/core.xml")
        others = " ".join(part for part in parts if not _PLAIN_PART.fullmatch(part))
        has_formulas = has_formatting = False
        for block in (block for member in members for block in blocks_of(archive, member)):
            has_formulas = has_formulas or bool(_FORMULA.search(block))
            has_formatting = has_formatting or bool(with_formatting and _FORMATTING.search(block))
        if with_formatting and "xl/sharedStrings.xml" in parts:
            has_formatting |= any(b"<r>" in b for b in blocks_of(archive, "xl/sharedStrings.xml"))
        has_formatting |= with_formatting and b"<definedName " in archive.read("xl/workbook.xml")
    found = {
        "its other sheets": len(members) > 1 + (is_ours and not with_formatting),
        "its formulas": has_formulas,
        "its comments": "omment" in others,
        "its charts or pictures": "xl/charts" in others or "xl/media" in others,
        "its formatting": has_formatting or (with_formatting and bool(others)),
    }
    return [what for what, is_there in found.items() if is_there]
