"""Column names as people type them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from nearkin.messages import quote

_LISTED = 12


@lru_cache(maxsize=1 << 18)
def fold_name(name: str) -> str:
    """The same for `studyName`, `Study Name` and ` study_name`.

    A leading underscore counts, since `_id` and `id` are different things in a graph export.
    """
    folded = "".join(unicodedata.normalize("NFKC", name).casefold().split())
    return folded[:1] + folded[1:].replace("_", "")


def position_in(name: str) -> int | None:
    """From 0, if the name is one like `column 3`, as a column with none of its own is called."""
    return (
        int(found[1]) - 1 if (found := re.fullmatch(r"column(\d{1,6})", fold_name(name))) else None
    )


def matches(wanted: str, names: Iterable[str]) -> list[str]:
    names = list(names)
    if wanted in names:
        return [wanted]
    key = fold_name(wanted)
    return [name for name in names if fold_name(name) == key]


def match_name(wanted: str, names: Iterable[str]) -> str | None:
    """The name spelt exactly so, or else the only one that differs just in case and spacing."""
    found = matches(wanted, names)
    return found[0] if len(found) == 1 else None


def suggest(wanted: str, names: Iterable[str]) -> str:
    """The end of a message about a name that was not found."""
    from difflib import get_close_matches

    names = list(names)
    by_key = {fold_name(name): name for name in names}
    key = fold_name(wanted)
    nearest = (
        matches(wanted, names)
        or [by_key[close] for close in get_close_matches(key, by_key, 1)]
        or [name for folded, name in by_key.items() if len(key) > 2 and key in folded][:3]
    )
    if nearest:
        return f"did you mean {' or '.join(map(quote, nearest))}?"
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return f"the choices are {', '.join(map(quote, names[:_LISTED])) or 'none'}{more}"
