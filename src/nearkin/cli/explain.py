from typing import TYPE_CHECKING, Annotated

from typer import Option

from nearkin.cli import terminal
from nearkin.cli.options import AsJson, Data, ModelOptions
from nearkin.cli.reading import with_options

if TYPE_CHECKING:
    from nearkin.tables.explanation import Explanation

_COLUMNS_BESIDE, _COLUMNS_LISTED = 5, 15


@with_options
def command(
    data: Data,
    row: Annotated[
        str, Option(metavar="ID", help="The row's id; or its number, unless the ids are numbers.")
    ],
    options: ModelOptions,
    as_json: AsJson = False,
) -> None:
    """Show a row beside its neighbours, their votes, and the columns that set them apart."""
    explanation = options.fit(data).explain(row)
    if as_json:
        terminal.show_json(explanation.to_dict())
    else:
        _show(explanation)


def _show(why: "Explanation") -> None:
    has = "has no label" if why.label is None else f"is labelled {why.label!r}"
    if why.interval:
        low, high = why.interval
        terminal.show(
            f"Row {why.id} {has}. Its neighbours give {why.prediction:.6g}, "
            f"from {low:.6g} to {high:.6g}."
        )
    else:
        tie = ", by a tie that went to the nearest" if why.tied else ""
        terminal.show(f"Row {why.id} {has}. Its neighbours vote for {why.prediction!r}{tie}.")
        terminal.show()
        terminal.show_table(
            ["label", "share of vote", "neighbours"],
            [(label, f"{share:.1%}", f"{count:.3g}") for label, share, count in why.votes.rows()],
        )
    terminal.show()
    own, *others = why.cells(_COLUMNS_BESIDE)
    terminal.show_table(
        ["id", "label", "distance", "vote", *why.values.columns[:_COLUMNS_BESIDE]],
        [
            (why.id, why.label, "this row", None, *own),
            *(
                (name, label, f"{distance:.4g}", f"{share:.1%}", *cells)
                for (name, label, distance, share), cells in zip(
                    why.neighbors.rows(), others, strict=True
                )
            ),
        ],
    )
    if why.unlisted_share >= 0.0005:
        terminal.show(
            f"Rows that are no nearer hold the other {why.unlisted_share:.1%} of the vote."
        )
    terminal.show()
    listed = zip(why.columns.rows(), why.cells(_COLUMNS_LISTED)[0], strict=False)
    terminal.show_table(
        ["column", "share of distance", "this row"],
        [(name, f"{share:.1%}", cell) for (name, share), cell in listed],
    )
    if len(why.columns) > _COLUMNS_LISTED:
        terminal.show(f"and {len(why.columns) - _COLUMNS_LISTED:,} more columns (--json has all)")
