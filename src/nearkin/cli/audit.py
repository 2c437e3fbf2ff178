import sys
from typing import Annotated

from typer import Option

from nearkin.cli import terminal
from nearkin.cli.options import Data, ModelOptions, Output, check_not_input, with_model_options

_SCREEN_ROWS = 20


@with_model_options
def command(
    data: Data,
    options: ModelOptions,
    output: Output = None,
    top: Annotated[
        int | None,
        Option(min=1, metavar="N", help="List only this many. Default: all; on a terminal, 20."),
    ] = None,
) -> None:
    """List the labels that their neighbours contradict, most suspect first.

    Also lists identical rows that carry different labels.
    """
    from nearkin import files

    files.check_output(output)
    if output:
        check_not_input(output, data)
    table = options.read(data)
    model = options.fit(table)
    suspects = model.audit()
    if output is None and sys.stdout.isatty():
        listed = suspects.head(top or _SCREEN_ROWS)
        terminal.show_table(listed.columns, listed.rows())
    else:
        listed = suspects.head(top or len(suspects))
        files.write(listed, output)
    outvoted = (suspects["label"] != suspects["suggested"]).sum()
    terminal.say(
        f"Of {model.row_count_:,} labels, {outvoted:,} lose their neighbours' vote and "
        f"{suspects['identical_to'].count():,} differ from an identical row's. "
        f"Listed {len(listed):,} of {len(suspects):,}" + terminal.destination(output)
    )
