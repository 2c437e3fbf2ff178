"""Small HTML tables for notebooks. Every cell is escaped, so users' text stays text."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice

from nearkin.messages import printable

_MOST_ROWS = 30


def _text(cell: object) -> str:
    text = "" if cell is None else f"{cell:.4g}" if isinstance(cell, float) else str(cell)
    # Notebooks would typeset what stands between two dollar signs, unless they are set apart.
    return escape(printable(text)).replace("$", "<span>$</span>")


def table(caption: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """At most a screen of rows."""
    shown = list(islice(rows, _MOST_ROWS + 1))
    shown[_MOST_ROWS:] = [["..."]] * (len(shown) > _MOST_ROWS)
    head = "".join(f"<th>{_text(name)}</th>" for name in header)
    body = "".join(
        "<tr>" + "".join(f"<td>{_text(cell)}</td>" for cell in row) + "</tr>" for row in shown
    )
    return (
        f"<p>{_text(caption)}</p><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )
