"""`nearkin fit`: fit once, and keep the model in a file."""

from pathlib import Path
from typing import Annotated

from typer import Option

from nearkin.cli import terminal
from nearkin.cli.options import Data, ModelOptions, check_not_input
from nearkin.cli.reading import with_options


@with_options
def command(
    data: Data,
    output: Annotated[
        Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    options: ModelOptions,
) -> None:
    """Fit a model to a table and save it, for predict to use later."""
    from nearkin.files.atomic import check_folder
    from nearkin.storage import save

    if output == Path("-"):
        raise ValueError("a model cannot go to standard output: give -o a file name")
    check_folder(output)
    check_not_input(output, [data])
    save(options.fit(data), output)
    terminal.say(f"Saved the model as {output}")
