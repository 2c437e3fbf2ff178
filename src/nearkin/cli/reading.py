"""The options that say how a file is read."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any

from typer import Option


@dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    """Each field is an option of the commands, and an argument of `files.read`."""

    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of text files, such as cp1252. Default: detected.")
    ] = None
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="A point or a comma. Default: detected.")
    ] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None
    header: Annotated[
        bool | None,
        Option(
            "--header/--no-header",
            show_default=False,
            help="Whether the first row names the columns; if not, they are 'column 1' and so on. "
            "Default: detected.",
        ),
    ] = None
    separator: Annotated[
        str | None,
        Option(metavar="MARK", help="Between cells: a character, tab or space. Default: detected."),
    ] = None

    @property
    def reading(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(ReadingOptions)}


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer every field of a command's `options` parameter in its place."""
    kind = inspect.signature(command).parameters["options"].annotation
    shared = inspect.signature(kind).parameters
    own = [
        each for each in inspect.signature(command).parameters.values() if each.name != "options"
    ]

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        options = kind(**{name: values.pop(name) for name in shared})
        command(options=options, **values)

    named = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
    expanded.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in named}
    return expanded
