import sys
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from nearkin.cli import terminal
from nearkin.cli.options import (
    MinShare,
    ModelOptions,
    Output,
    ShowNeighbors,
    ShowProbabilities,
    about,
    say_description,
    unusual_rows,
)
from nearkin.cli.reading import with_options
from nearkin.progress import counter

if TYPE_CHECKING:
    from nearkin.files import Table
    from nearkin.tables import TableClassifier, TableRegressor

_ARRAY_FILES = {".npy", ".npz"}


@with_options
def command(
    train: Annotated[
        str,
        Argument(metavar="TRAIN_OR_MODEL", help="A labelled table, or a model from `nearkin fit`."),
    ],
    new: Annotated[str, Argument(metavar="NEW", help="The rows to label; - is standard input.")],
    options: ModelOptions,
    output: Output = None,
    neighbors: ShowNeighbors = False,
    probabilities: ShowProbabilities = False,
    min_share: MinShare = 0,
) -> None:
    """Label new rows from a labelled table or a saved model.

    The rows come back as they were, with a prediction and how sure it is.
    """
    import polars as pl

    from nearkin import files

    if train == new == "-":
        raise ValueError("standard input can be read only once: name a file for one of the tables")
    files.check_output(output)
    batches = files.read_batches(new, **options.reading, expected=options.label or ())
    first = next(batches)  # a missing or unreadable file is reported before any long work
    files.check_output(output, like=first, inputs=[train])
    model = _model(train, options, first)

    # Spelling out an array's every number would take longer than the search, and help nobody.
    repeat_arrays = not _is_array_file(new) or _is_array_file(output, ".parquet")
    rows = blank = unusual = 0
    with files.writer(output, like=first, about=about(model)) as write, ExitStack() as bar:
        advance = bar.enter_context(counter("Predicting", len(first)))
        for batch in chain([first], batches):
            if advance:
                advance(0, round((rows + len(batch)) / max(batch.progress, 1e-9)))
            result = model.predict(
                batch,
                neighbors=neighbors,
                probabilities=probabilities,
                min_share=min_share,
                progress=advance,
            )
            rows += len(result)
            blank += result.to_series(batch.frame.width).null_count()
            added = result[:, batch.frame.width :]
            unusual += int(next(each for each in added if each.name.startswith("unusual")).sum())
            if not repeat_arrays:
                result = pl.DataFrame([column for column in result if column.dtype != pl.Array])
            if output is None and sys.stdout.isatty():
                bar.close()  # the rows are about to take the screen
            write(result)
    terminal.say(
        f"Labelled {rows - blank:,} of {rows:,} rows"
        + terminal.destination(output)
        + unusual_rows(unusual)
    )


def _is_array_file(path: str | Path | None, *others: str) -> bool:
    return path is not None and Path(path).suffix.lower() in _ARRAY_FILES.union(others)


def _model(source: str, options: ModelOptions, new: "Table") -> "TableClassifier | TableRegressor":
    from nearkin import files, storage
    from nearkin.tables import TableClassifier, TableRegressor

    if source == "-" or not storage.is_saved(source):
        return options.fit(source, new=new)
    if given := options.given_for_fitting:
        raise ValueError(
            f"{source} is a saved model, whose settings are fixed: "
            f"drop {', '.join(given)}, or run `nearkin fit` again"
        )
    model = storage.load(source)
    if not isinstance(model, TableClassifier | TableRegressor):
        raise ValueError(
            f"{source} holds a saved {type(model).__name__}, which knows no columns: "
            "give a model from `nearkin fit`, or a labelled table"
        )
    if (label := options.only_label) is not None and not files.match_name(label, [model.label_]):
        raise ValueError(f"{source} predicts {model.label_!r}, not {label!r}: drop --label")
    model.n_jobs = options.jobs
    say_description(model)
    return model
