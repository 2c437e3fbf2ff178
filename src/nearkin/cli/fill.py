from nearkin.cli import terminal
from nearkin.cli.options import (
    Data,
    MinShare,
    ModelOptions,
    Output,
    ShowNeighbors,
    with_model_options,
)


@with_model_options
def command(
    data: Data,
    options: ModelOptions,
    output: Output = None,
    neighbors: ShowNeighbors = False,
    min_share: MinShare = 0,
) -> None:
    """Fill in a table's blank labels from its labelled rows.

    Every other cell stays as it was, and filled, vote_share, runner_up and tied are added.
    """
    from nearkin import files

    files.check_output(output)
    table = options.read(data)
    model = options.fit(table)
    blank = len(table) - model.row_count_
    with terminal.progress("Filling", blank) as advance:
        result = model.fill(table, neighbors=neighbors, min_share=min_share, progress=advance)
    files.write(result, output, like=table)
    filled = result.to_series(table.frame.width).sum()
    terminal.say(f"Filled {filled:,} of {blank:,} blank labels" + terminal.destination(output))
