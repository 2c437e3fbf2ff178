import sys
from typing import Annotated

from typer import Option

from nearkin.cli import terminal
from nearkin.cli.options import Data, ModelOptions, Output
from nearkin.cli.reading import with_options
from nearkin.messages import counted, unused

_SCREEN_ROWS = 20


@with_options
def command(
    data: Data,
    options: ModelOptions,
    output: Output = None,
    top: Annotated[
        int | None,
        Option(min=1, metavar="N", help="List only this many. Default: all; on a terminal, 20."),
    ] = None,
) -> None:
    """List the labels that are in doubt, most suspect first, each with its row's cells."""
    import polars as pl

    from nearkin import files
    from nearkin.tables import explanation

    files.check_output(output, inputs=[data])
    table = options.read(data)
    model = options.fit(table)
    suspects, positions, _ = explanation.suspects(model._now)
    if output is None and sys.stdout.isatty():
        listed = suspects.head(top or _SCREEN_ROWS)
        terminal.show_table(listed.columns, listed.rows())
    else:
        listed = suspects.head(top or len(suspects))
        cells = table.take(positions[: len(listed)]).frame
        taken = {*listed.columns, *cells.columns}
        own = [
            each.alias(unused(each.name, taken)) if each.name in listed.columns else each
            for each in cells
            if each.name not in (model.label_, model._now.id_column) and each.dtype != pl.Array
        ]
        files.write(listed.hstack(own), output)
    terminal.say(
        f"Of {model.row_count_:,} labels, {counted(len(suspects), 'is', 'are')} in doubt. "
        f"Listed {len(listed):,}" + terminal.destination(output)
    )
