"""How the user is told things: one warning class, and options spelt as the caller spells them."""

import re
import sys
import warnings
from collections.abc import Container, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path

# Control characters, line separators, direction overrides, and undecodable bytes of file names.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_QUOTE = 60
_PACKAGE = str(Path(__file__).parent)
_IRREGULAR_FLAGS = {"k": "-k", "n_jobs": "--jobs"}
_in_command = ContextVar("in_command", default=False)
_is_hushed = ContextVar("hushed", default=False)


class NearkinWarning(UserWarning):
    """Something about the data or the result that the user should know. The work goes on."""


def warn(message: str) -> None:
    """Raise a `NearkinWarning` that points at the user's own line of code."""
    if _is_hushed.get():
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), NearkinWarning, stacklevel=level)


@contextmanager
def _switched_on(switch: ContextVar[bool]) -> Iterator[None]:
    token = switch.set(True)
    try:
        yield
    finally:
        switch.reset(token)


def naming_flags() -> AbstractContextManager[None]:
    """Within this, `option` gives the command's flags."""
    return _switched_on(_in_command)


def hushed() -> AbstractContextManager[None]:
    """Within this, and in this thread only, `warn` says nothing: for trials and repeated work."""
    return _switched_on(_is_hushed)


def option(name: str, value: object = None) -> str:
    """An argument for a message: `scale=False` in Python, and `--no-scale` in a command."""
    if not _in_command.get():
        return f"{name}={'' if value is None else repr(value)}"
    flag = _IRREGULAR_FLAGS.get(name) or f"--{'no-' * (value is False)}{name.replace('_', '-')}"
    if value is None or isinstance(value, bool):
        return flag
    return f"{flag} {value}" if str(value).isalnum() else f"{flag} {value!r}"


def printable(text: str, keep: str = "") -> str:
    """The text with whatever a terminal would act on, but for `keep`, spelt as an escape."""
    return _UNPRINTABLE.sub(
        lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text
    )


def quote(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def unused(name: str, taken: Container[str]) -> str:
    """A name for a new column, with underscores after it until it is not taken."""
    while name in taken:
        name += "_"
    return name
