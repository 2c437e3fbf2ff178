from nearkin.cli import terminal
from nearkin.cli.options import (
    Data,
    MinShare,
    ModelOptions,
    Output,
    ShowNeighbors,
    ShowProbabilities,
    about,
    unusual_rows,
)
from nearkin.cli.reading import with_options
from nearkin.progress import counter


@with_options
def command(
    data: Data,
    options: ModelOptions,
    output: Output = None,
    neighbors: ShowNeighbors = False,
    probabilities: ShowProbabilities = False,
    min_share: MinShare = 0,
) -> None:
    """Fill in the blanks of one or more columns from a table's other rows.

    Every other cell stays as it was. Added columns mark the filled cells and say how sure they are.
    """
    from nearkin import files
    from nearkin.tables import TableClassifier
    from nearkin.tables.output import beside, named_apart

    files.check_output(output)
    table = options.read(data)
    files.check_output(output, like=table)
    labels = list(dict.fromkeys(map(table.column, options.label or ())))
    models, fills, added, summaries = [], [], [], []
    for label in labels or [""]:  # each from the table as it came, so no fill is learnt from
        models.append(model := options.fit(table, label=label))
        blank = int(model._blank_rows(table).sum())
        votes = len(labels) < 2 or isinstance(model, TableClassifier)
        with counter("Filling", blank) as advance:
            fill, columns = model._filling(
                table, neighbors, probabilities and votes, min_share * votes, advance
            )
        fills.append(fill)
        added += named_apart(table, columns, f"_{label}" * (len(labels) > 1))
        which = f" in {label!r}" * (len(labels) > 1)
        summaries.append(
            (
                f"Filled {fill.count():,} of {blank:,} blank labels{which}",
                int(columns["unusual"].sum()),
            )
        )
    filled = {fill.name: fill.alias("").is_not_null().to_numpy() for fill in fills}
    files.write(
        beside(table, added, fills), output, like=table, filled=filled, about=about(*models)
    )
    for summary, unusual in summaries:
        terminal.say(summary + terminal.destination(output) + unusual_rows(unusual))
