"""The nodes of a query's tree.

Lark's own need an object with a dozen attributes for each place, which long scripts feel.
"""

from typing import Any

from lark import Token

_PUNCTUATION = frozenset(
    "LPAR RPAR LSQB RSQB LBRACE RBRACE COMMA COLON SEMICOLON DOT BANG".split()  # noqa: SIM905
)


class Branch:
    """A match of the rule `data`, with its place in the text as a token has it.

    A rule that matched no text has a `line` of 0.
    """

    __slots__ = ("children", "column", "data", "end_pos", "line", "start_pos")

    def __init__(self, data: str, parts: list[Any]) -> None:
        self.data, self.children = data, parts
        self.line = self.column = self.start_pos = self.end_pos = 0
        if data[0] == "_":  # the parser moves these parts into the rule that holds this one
            return
        self.children = []
        for part in parts:
            if part is not None and part.line:
                if not self.line:
                    self.line, self.column, self.start_pos = part.line, part.column, part.start_pos
                self.end_pos = part.end_pos
            # As in Lark's own trees, a terminal whose name starts with an underscore is left out.
            if type(part) is not Token or not (part.type in _PUNCTUATION or part.type[0] == "_"):
                self.children.append(part)
