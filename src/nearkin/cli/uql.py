"""`nearkin uql`: run a UQL or GQL script over node files."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nearkin.cli import terminal
from nearkin.cli.reading import ReadingOptions, with_options

if TYPE_CHECKING:
    import polars as pl


@with_options
def command(
    script: Annotated[
        str, typer.Argument(metavar="SCRIPT", help="A file of UQL or GQL, or - for standard input.")
    ],
    options: ReadingOptions,
    nodes: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="A table or export of nodes, or - for standard input. May be given many times.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Save the graph after the script."),
    ] = None,
    folder: Annotated[
        Path, typer.Option(metavar="DIR", help="Where file writeback goes.")
    ] = Path(),
    schema: Annotated[
        str | None, typer.Option(help="The nodes' schema, in place of the file's name.")
    ] = None,
    id_column: Annotated[
        str | None, typer.Option("--id", metavar="COL", help="The column that holds each _id.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each result as a list of row objects.")
    ] = False,
) -> None:
    """Run Ultipa's algo(knn) queries on exported nodes, with no server."""
    from nearkin.graph import Graph, saving

    if [script, *(nodes or [])].count("-") > 1:
        raise ValueError("only one of the script and the node files can be -: name the others")
    text = _read_script(script)
    graph = Graph.read(*(nodes or []), schema=schema, id=id_column, **options.reading)
    if output is not None:
        saving.check_output(graph._nodes, output, None, graph._reserved)
    inputs = graph._reserved
    graph._reserved = inputs + ([Path(script)] if output is None else [Path(script), output])
    before = graph._nodes
    results = graph.query(text, folder=folder)
    if output is not None:
        saving.write(graph._nodes, output, None, inputs)
    elif graph._nodes is not before and (nodes or not (results or results.written)):
        results.notes.append("the script changed nodes, but they were not saved: give -o FILE")
    for note in [*results.notes, *(f"wrote {path}" for path in results.written)]:
        terminal.say(f"note: {note}")

    if as_json:
        terminal.show_json({name: _rows(frame) for name, frame in results.items()})
        return
    for number, (name, frame) in enumerate(results.items()):
        if number:
            terminal.show()
        if frame.columns != [name]:
            terminal.show(name)
        terminal.show_table(frame.columns, ([*map(_cell, row.values())] for row in _rows(frame)))


def _read_script(script: str) -> str:
    from nearkin.files.decoding import decoded
    from nearkin.graph.uql.syntax import MAX_LENGTH, TOO_LONG

    most = 4 * MAX_LENGTH + 4  # no character, nor a byte-order mark, takes over four bytes
    with nullcontext(sys.stdin.buffer) if script == "-" else open(script, "rb") as stream:
        content = stream.read(most + 1)
    if len(content) > most:
        raise ValueError(TOO_LONG)
    return decoded(content, "the script" if script == "-" else script)


def _printed(values: "pl.Series") -> "pl.Series":
    """A float as the digits that it was given, 0.1 and not 0.10000000149, and as JSON allows."""
    import polars as pl

    if isinstance(values.dtype, pl.Struct):
        fields = values.struct.unnest()
        return pl.DataFrame(list(map(_printed, fields))).to_struct(values.name)
    is_list = isinstance(values.dtype, pl.List)
    dtype = values.dtype.inner if isinstance(values.dtype, pl.List) else values.dtype
    if not dtype.is_float():
        return values
    number = pl.element() if is_list else pl.first()
    number = number.cast(pl.String).cast(pl.Float64) if dtype == pl.Float32 else number
    number = pl.when(number.is_finite()).then(number)
    printed = values.to_frame("").select(pl.first().list.eval(number) if is_list else number)
    return printed.to_series().alias(values.name)


def _rows(frame: "pl.DataFrame") -> list[dict[str, Any]]:
    return _printed(frame.to_struct()).to_list()


def _cell(value: Any) -> str | None:
    if isinstance(value, float):
        return f"{value:.15g}"  # the digits that Ultipa shows
    return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
