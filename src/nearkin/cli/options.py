"""The arguments and options that the table commands share."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nearkin.cli import terminal
from nearkin.cli.reading import ReadingOptions
from nearkin.messages import counted, option
from nearkin.progress import bar

if TYPE_CHECKING:
    from nearkin.files import Table
    from nearkin.tables import TableClassifier, TableRegressor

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
ShowProbabilities = Annotated[
    bool, Option("--probabilities", help="Add each class's calibrated probability.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]


def _column(help: str) -> Any:
    return Option(metavar="COL", help=help)


def _columns(help: str) -> Any:
    return Option(metavar="COLS", help=f"{help} Repeat it, or put commas between names.")


@dataclass(frozen=True)
class ModelOptions(ReadingOptions):
    """How to read a table and what to fit to it. Each field is an option of every table command."""

    label: Annotated[
        list[str] | None, _column("The column to predict; in an .npz file, y. fill takes several.")
    ] = None
    task: Annotated[
        str | None,
        Option(metavar="NAME", help="classify or regress. Default: told from the labels."),
    ] = None
    blank: Annotated[
        list[str] | None,
        Option(
            metavar="TEXT",
            help="A label that means none, such as NA; '' for only empty cells. May be repeated.",
        ),
    ] = None
    features: Annotated[list[str] | None, _columns("Use only these columns.")] = None
    ignore: Annotated[list[str] | None, _columns("Leave these columns out.")] = None
    categorical: Annotated[list[str] | None, _columns("Treat these columns as categories.")] = None
    id: Annotated[str | None, _column("The column that names each row.")] = None
    group: Annotated[
        str | None, _column("In scoring and tuning, leave out all the rows that share this value.")
    ] = None
    learn: Annotated[
        bool | None,
        Option(
            "--learn/--no-learn",
            show_default=False,
            help=(
                "Learn the distance, or use plain kNN, which -k and --metric also ask for. "
                "Default: whichever wins."
            ),
        ),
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
        int | None, Option(min=1, metavar="N", help="Threads to use. Default: all cores.")
    ] = None

    @property
    def given_for_fitting(self) -> list[str]:
        """The options that were given and that a fitted model could not obey."""
        return [
            option(field.name, value if isinstance(value, bool) else None)
            for field in fields(self)
            if field.name not in (*self.reading, "label", "jobs")
            and (value := getattr(self, field.name)) != field.default
        ]

    @property
    def only_label(self) -> str | None:
        if self.label and len(self.label) > 1:
            raise ValueError("only fill takes --label more than once: name one column")
        return self.label[0] if self.label else None

    def read(self, source: "str | Table") -> "Table":
        from nearkin import files

        if not isinstance(source, str):
            return source
        return files.read(source, **self.reading, expected=self.label or (), compact=True)

    def fit(
        self, source: "str | Table", *, label: str | None = None, new: "Table | None" = None
    ) -> "TableClassifier | TableRegressor":
        """Fit a model for the rows of `new`, and say on standard error how it treats the table."""
        from nearkin.predict.select import Settings
        from nearkin.tables import TableModel
        from nearkin.tables.models import for_its_task

        label, table = label or self.only_label, self.read(source)
        features = _names(self.features, table)
        if self.label and len(self.label) > 1:  # one label may be a feature for another
            features = [name for name in features if table.column(name) != label]
        same = "task", "blank", "id", "group", "balanced", *Settings._fields
        model = TableModel(
            label,
            features=features or None,
            ignore=_names(self.ignore, table),
            categorical=_names(self.categorical, table),
            n_jobs=self.jobs,
            **{name: getattr(self, name) for name in same},
        )
        with bar("Learning the distance") as show:
            fitted = for_its_task(model._fit(table, new, show))
        say_description(fitted)
        return fitted


def say_description(model: "TableClassifier | TableRegressor") -> None:
    for line in model.describe().splitlines():
        terminal.say(line)


def about(*models: "TableClassifier | TableRegressor") -> list[tuple[str, str]]:
    """The method and the expected score, for a workbook's second sheet."""
    method = "Each prediction is a vote, or a mean, of the most similar labelled rows (nearkin)."
    lines = [("Method", method)]
    for model in models:
        first, *others = model.describe().splitlines()
        lines.append((model.label_, first))
        for line in others:
            heading, _, text = ("", "", line) if line.startswith("   ") else line.partition(":")
            lines.append((heading.strip().capitalize(), text.strip()))
    return lines


def check_not_input(output: Path, sources: list[str | None]) -> None:
    """For an output that is no table."""
    from nearkin.files.keeping import is_same, refuse_loss

    if any(is_same(output, source) for source in sources if source):
        refuse_loss(output, ["what it holds, and it is also an input"])


def unusual_rows(count: int) -> str:
    return f"; {counted(count, 'is', 'are')} unusual, far from every labelled row" * (count > 0)


def _names(given: list[str] | None, table: "Table") -> list[str]:
    """Commas separate names, unless a column really has them in its own."""
    names = []
    for text in given or ():
        names += [text] if table.has(text) else [name for name in text.split(",") if name.strip()]
    return names
