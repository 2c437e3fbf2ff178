"""How a delimited file was saved: its separator, its quotes and its line ends."""

import csv
import re
from collections import defaultdict
from typing import NamedTuple

import polars as pl

_SEPARATORS = "\t;|, "  # the first that fits, since commas may be decimal marks
SINGLE_QUOTED = r"""'(?:\\'|''|[^'"\r\n])*+'"""
_SINGLE_CELL = rf"(?<![^\t;|, \n]){SINGLE_QUOTED}(?![^\t;|, \r\n])"
_DECIMAL_COMMA = re.compile(r"(?<!\S)-?\d+,\d+(?!\S)")


class Dialect(NamedTuple):
    separator: str = ","
    encoding: str = "utf-8"
    line_end: str = "\n"
    byte_order_mark: bool = False
    has_bare_quotes: bool = False  # double quotes are ordinary characters
    has_single_quotes: bool = False  # they protect a separator, and stay in the cell's text

    def is_standard(self, block: str) -> bool:
        """Whether some lines keep to RFC 4180, apart from their separator."""
        if self.separator == " " and any(gap in f"\n{block}" for gap in ("  ", "\t", "\n ")):
            return False
        if not any(mark in block for mark in '"\r' + "'" * self.has_single_quotes):
            return True
        mark, single = rf"\x{ord(self.separator):02x}", "'" * self.has_single_quotes
        cell = rf'"(?:[^"]|"")*"|[^"{single}{mark}\r\n]*|{single}[^"{mark}\r\n]*{single}'
        pattern = rf"\A(?:(?:{cell})(?:{mark}|\r?\n))*(?:{cell})\z"
        return not self.has_bare_quotes and bool(pl.Series([block]).str.contains(pattern).item())

    def requoted(self, block: str) -> str:
        r"""With a quote that was written \" as "", and double quotes round single-quoted cells.

        Any other backslash is itself, which the `csv` module's `escapechar` would not leave it.
        """

        def standard(found: re.Match[str]) -> str:
            if found["single"] and self.has_single_quotes:
                return f'"{found[0]}"'
            if '\\"' not in (found["escaped"] or ""):
                return found[0]
            return '"' + re.sub(r'\\(["\\])', r"\1", found["escaped"]).replace('"', '""') + '"'

        if not (self.has_single_quotes or '\\"' in block) or self.is_standard(block):
            return block
        edge = re.escape(self.separator) + r"\r\n"
        double = rf'(?<![^{edge} ])(?:"(?P<escaped>(?:[^"\\]|\\.)*+)"|"(?:[^"]|"")*+")'
        single = rf"(?<![^{edge}])(?P<single>{' *' * (self.separator != ' ')}{SINGLE_QUOTED})"
        return re.sub(rf"(?s)(?:{double}|{single})(?![^{edge}])", standard, block)


def _table_lines(head: str) -> list[str]:
    """The most lines that have some separator equally often, which titles and notes do not.

    Quoted text is masked. Spaces count only in a line that has nothing else between its cells.
    """
    lines = re.sub(rf"\"[^\"]*\"|{_SINGLE_CELL}|['\"]", "_", head).splitlines()
    lines = [line for line in lines if line.strip() and not line.startswith("# ")]
    # One column of sentences has spaces too, but neither in its name nor round numbers.
    numeric = sum(bool(re.search(r"\d +-?\d", line)) for line in lines)
    has_spaces = " " in "".join(lines[:1]).strip() or 2 * numeric > len(lines)
    alike = defaultdict(list)
    for line in lines:
        if len(_DECIMAL_COMMA.findall(line)) > 1:
            line = _DECIMAL_COMMA.sub("0", line)
        other_marks = "[;|,]" if re.search(r"\d  +-?\d", line) else "[;|,\t]"
        is_spaced = has_spaces and not re.search(other_marks, line)
        line = " ".join(line.split()) if is_spaced else line.replace(" ", "_")
        for mark in filter(line.__contains__, _SEPARATORS):
            alike[mark, line.count(mark)].append(line)

    def rank(key: tuple[str, int]) -> tuple[int, int]:
        without_label = alike.get((key[0], key[1] - 1), [])
        return len(alike[key]) + len(without_label), -_SEPARATORS.index(key[0])

    best = max(alike, key=rank, default=None)
    return alike[best] if best and 3 * rank(best)[0] >= min(len(lines), 30) else []


def find_dialect(head: str, encoding: str, separator: str | None, extension: str) -> Dialect:
    """From a file's first lines, with its byte-order mark. `separator` is the user's, if any."""
    has_mark, head = head.startswith("\ufeff"), head.lstrip("\ufeff")
    if not separator and (lines := _table_lines(head)):
        sniffer = csv.Sniffer()
        sniffer.preferred = list(_SEPARATORS)
        separator = sniffer.sniff("\n".join(lines[:10]), _SEPARATORS).delimiter
    separator = separator or ("\t" if extension == ".tsv" else ",")  # a single column
    line_end = re.search(r"\r?\n|\r", f"{head}\n")
    assert line_end
    dialect = Dialect(separator, encoding, line_end[0], has_mark)

    # Only tab-separated files have a tradition of leaving double quotes as they are.
    if separator == "\t" and '"' in head:
        runs_on = re.search(r'(?m)(?:^|\t)"(?:[^"]|"")*+"[^\t\r\n]', dialect.requoted(head))
        if (runs_on and not dialect.is_standard(head)) or not re.search(r'(?m)(?:^|\t)"', head):
            return dialect._replace(has_bare_quotes=True)
    # 'tis and '007 open a quote that they do not close.
    mark = re.escape(separator)
    start, unquoted = rf"(?m)(?:^|(?<={mark})) *", re.sub(r'"[^"]*"', "_", head)
    rest, count = re.subn(rf"{start}{SINGLE_QUOTED}(?![^{mark}\r\n])", "_", unquoted)
    is_open = re.search(rf"{start}'[^'\r\n]*(?:\r|$|'\w)", rest)
    return dialect._replace(has_single_quotes=count > 0 and not is_open)
