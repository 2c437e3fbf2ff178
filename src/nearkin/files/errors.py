"""Errors about users' files: one line each, and safe to show on a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from nearkin.messages import printable


def reason(error: BaseException) -> str:
    """What a library or the system said, cut to one line."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200]


class FileError(ValueError):
    """A file or table cannot be used. The message names the place and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


@contextmanager
def reading_as(name: str, kind: str, *errors: type[BaseException]) -> Iterator[None]:
    """Report a library's complaints about a file as the file's fault."""
    try:
        yield
    except FileError:
        raise
    except errors as error:
        raise FileError(
            f"{name} cannot be read as {kind} ({reason(error)}): save or copy it again"
        ) from error
