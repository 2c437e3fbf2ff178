"""The options that say how a file is read."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from nearkin.files import Table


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
        given = {field.name: getattr(self, field.name) for field in fields(ReadingOptions)}
        return given | {"expected": getattr(self, "label", None) or ()}

    def read(self, source: "str | Table") -> "Table":
        from nearkin import files

        if not isinstance(source, str):
            return source
        return files.read(source, **self.reading, compact=True)
