"""The arguments and options that the table commands share."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nearkin.cli import terminal
from nearkin.cli.reading import ReadingOptions

if TYPE_CHECKING:
    from nearkin.files import Table
    from nearkin.tables import TableClassifier

Data = Annotated[str, Argument(help="A table with a label column, or - for standard input.")]
Output = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Where to write, in the format of its extension. By default, CSV on standard output.",
    ),
]
ShowNeighbors = Annotated[
    bool, Option("--neighbors", help="Add the neighbours' ids, nearest first.")
]
MinShare = Annotated[
    float,
    Option(min=0, max=1, metavar="SHARE", help="Leave a row blank below this share of the vote."),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]


def _column(help: str) -> Any:
    return Option(metavar="COL", help=help)


def _columns(help: str) -> Any:
    return Option(metavar="COLS", help=f"{help} Repeat it, or put commas between names.")


@dataclass(frozen=True)
class ModelOptions(ReadingOptions):
    """How to read a table and what to fit to it. Each field is an option of every table command."""

    label: Annotated[str | None, _column("The column to predict; in an .npz file, y.")] = None
    features: Annotated[list[str] | None, _columns("Use only these columns.")] = None
    ignore: Annotated[list[str] | None, _columns("Leave these columns out.")] = None
    categorical: Annotated[list[str] | None, _columns("Treat these columns as categories.")] = None
    id: Annotated[str | None, _column("The column that names each row.")] = None
    group: Annotated[
        str | None, _column("In scoring and tuning, leave out all the rows that share this value.")
    ] = None
    k: Annotated[
        int | None, Option("-k", min=1, metavar="N", help="Neighbours that vote. Default: tuned.")
    ] = None
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="euclidean, manhattan, cosine, chebyshev or hamming. Default: tuned.",
        ),
    ] = None
    weights: Annotated[
        str | None,
        Option(
            metavar="NAME", help="uniform, distance or softmax. Default: tuned, or with -k uniform."
        ),
    ] = None
    scale: Annotated[
        bool | None,
        Option(
            "--scale/--no-scale",
            show_default=False,
            help="Standardise the numbers, or use them as they are. Default: tuned.",
        ),
    ] = None
    relevance: Annotated[
        bool | None,
        Option(
            "--relevance/--no-relevance",
            show_default=False,
            help="Weigh columns by what they say about the label. Default: tuned, or with -k off.",
        ),
    ] = None
    balanced: Annotated[
        bool, Option("--balanced", help="Give every class the same total weight, however rare.")
    ] = False
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="Threads that search. Default: all cores.")
    ] = None

    @property
    def given_for_fitting(self) -> list[str]:
        """The options that were given and that a fitted model could not obey."""
        return [
            "-k" if field.name == "k" else f"--{'no-' * (value is False)}{field.name}"
            for field in fields(self)
            if field.name not in (*self.reading, "label", "jobs")
            and (value := getattr(self, field.name)) != field.default
        ]

    def fit(self, source: "str | Table") -> "TableClassifier":
        """Fit a model, and say on standard error how it treats the table."""
        from nearkin.tables import TableClassifier

        table = self.read(source)
        model = TableClassifier(
            self.label,
            features=_names(self.features, table) or None,
            ignore=_names(self.ignore, table),
            categorical=_names(self.categorical, table),
            id=self.id,
            group=self.group,
            k=self.k,
            metric=self.metric,
            weights=self.weights,
            scale=self.scale,
            relevance=self.relevance,
            balanced=self.balanced,
            n_jobs=self.jobs,
        ).fit(table)
        for line in model.describe().splitlines():
            terminal.say(line)
        return model


def _names(given: list[str] | None, table: "Table") -> list[str]:
    """Commas separate names, unless a column really has them in its own."""
    names = []
    for text in given or ():
        names += [text] if table.has(text) else [name for name in text.split(",") if name.strip()]
    return names


def with_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer every field of `ModelOptions` in place of a command's `options` parameter."""
    shared = inspect.signature(ModelOptions).parameters
    own = [
        each for each in inspect.signature(command).parameters.values() if each.name != "options"
    ]

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        options = ModelOptions(**{name: values.pop(name) for name in shared})
        command(options=options, **values)

    named = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
    expanded.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in named}
    return expanded


def check_not_input(output: Path, *sources: str | None) -> None:
    """For an output that could not stand in for the file that it would replace."""
    for source in filter(None, sources):
        if output.exists() and os.path.exists(source) and output.samefile(source):
            raise ValueError(
                f"{output} is also an input, whose rows would be lost: name a new file"
            )
