"""Messages about users' files: one line each, and safe to show on a terminal."""

import re

# Control characters, line separators, direction overrides, and undecodable bytes of file names.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_QUOTE = 60


def printable(text: str, keep: str = "") -> str:
    """The text with whatever a terminal would act on, but for `keep`, spelt as an escape."""
    return _UNPRINTABLE.sub(
        lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text
    )


def quote(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def reason(error: BaseException) -> str:
    """What a library or the system said, cut to one line."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200]


class FileError(ValueError):
    """A file or table cannot be used. The message names the place and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))
