"""A file's format. Its first bytes tell, so standard input and misnamed files work."""

import os
import re
from pathlib import Path

from nearkin.files import limits
from nearkin.files.errors import FileError, reading_as

WRITTEN = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab", ".dat", ".data"), "delimited"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **{".parquet": "parquet", ".pq": "parquet", ".xlsx": "workbook", ".npy": "npy", ".npz": "npz"},
}
GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
# Parquet's is with its first field, since a header may begin PAR1 too.
_SIGNATURES = {b"\x93NUMPY": "npy", b"PAR1\x15": "parquet", b"\xd0\xcf\x11\xe0": "workbook"}
_JSON_ARRAY = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[\s*\{")
_ARFF = re.compile(rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%[^\r\n]*+)*+@relation\s")
_MARKUP = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml|table|meta)[ >]")
_LIBSVM = re.compile(rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?(?:[ \t]+qid:\d+)?((?:[ \t]+\d+:[-+.\deE]+)*+)")


def extension_of(path: str | os.PathLike[str]) -> str:
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]


def has_lines(start: bytes) -> bool:
    return not (start.startswith((GZIP, _ZIP, *_SIGNATURES)) or _JSON_ARRAY.match(start))


def _is_libsvm(start: bytes) -> bool:
    lines = [line.split(b"#")[0].strip() for line in start.splitlines()[:50]]
    *lines, last = list(filter(None, lines)) or [b""]
    found = [*map(_LIBSVM.fullmatch, lines), _LIBSVM.match(last)]  # the last may be cut short
    return all(found) and any(match and match[1] for match in found)


def _zip_format(name: str, path: Path) -> str:
    import zipfile

    damage = (zipfile.BadZipFile, NotImplementedError, ValueError)
    with reading_as(name, "a zip archive", *damage), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    limits.check_unpacked(name, path.stat().st_size, sum(item.file_size for item in members))
    if any(item.filename.startswith(("xl/", "content.xml")) for item in members):
        return "workbook"
    if all(item.filename.endswith(".npy") for item in members):
        return "npz"
    raise FileError(f"{name} is an archive, not a table: unpack it, or save it as .xlsx or .csv")


def find_format(name: str, path: Path, start: bytes, separator: str | None) -> str:
    extension = extension_of(name)
    if not start:
        raise FileError(f"{name} is empty: save or export it again")
    if start.startswith(_ZIP):
        return _zip_format(name, path)
    if signature := next(filter(start.startswith, _SIGNATURES), None):
        return _SIGNATURES[signature]
    if _MARKUP.match(start):
        raise FileError(f"{name} is HTML or XML: open it in a spreadsheet, and save it as .xlsx")
    if _ARFF.match(start) or extension == ".arff":
        return "arff"
    if WRITTEN.get(extension, "delimited") != "delimited":
        return WRITTEN[extension]
    if not separator and _is_libsvm(start):
        return "libsvm"
    is_json = start.lstrip(b"\xef\xbb\xbf[ \t\r\n").startswith(b"{")
    return WRITTEN.get(extension, "json" if is_json else "delimited")
