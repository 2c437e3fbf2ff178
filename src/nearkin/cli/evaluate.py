from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nearkin.cli import terminal
from nearkin.cli.options import (
    AsJson,
    Data,
    ModelOptions,
    check_not_input,
    with_model_options,
)

if TYPE_CHECKING:
    from nearkin.tables.evaluation import Evaluation

_LISTED_CLASSES = 40


@with_model_options
def command(
    data: Data,
    options: ModelOptions,
    test: Annotated[
        str | None, Option(metavar="FILE", help="Score the labelled rows of this table instead.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page with charts.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure how well the labels can be predicted.

    Each row is predicted from all the others, or with --group from the other groups.
    """
    if report:
        check_not_input(report, data, test)
        if report.suffix.lower() not in (".html", ".htm") or not report.parent.is_dir():
            raise ValueError(f"--report is {report}: name an .html file in a folder that exists")
    if data == test == "-":
        raise ValueError("standard input can be read only once: name a file for one of the tables")
    held_out = None if test is None else options.read(test)
    model = options.fit(data)
    evaluation = model.evaluate(held_out)
    if report:
        from nearkin.report import write_report

        write_report(model, evaluation, report)
        terminal.say(f"Report written to {report}")
    if as_json:
        terminal.show_json(evaluation.to_dict())
    else:
        _show(evaluation)
    if evaluation.advice:
        terminal.say(f"note: {evaluation.advice}")


def _show(scores: "Evaluation") -> None:
    terminal.show(scores.procedure)
    terminal.show()
    error = "" if scores.standard_error is None else f"standard error {scores.standard_error:.1%}"
    for name, value, remark in (
        ("Accuracy", scores.accuracy, error),
        ("Balanced accuracy", scores.balanced_accuracy, "the mean of the classes' recalls"),
        ("Majority baseline", scores.majority_baseline, f"always {scores.majority_label!r}"),
    ):
        terminal.show(f"{name:<18}{value:>7.1%}   {remark}".rstrip())
    terminal.show()
    classes = scores.classes
    if len(classes) > _LISTED_CLASSES:
        terminal.show(f"The {_LISTED_CLASSES} worst of {len(classes):,} classes (--json has all):")
        classes = sorted(classes, key=lambda each: (each.recall, -each.rows))[:_LISTED_CLASSES]
    terminal.show_table(
        ["class", "rows", "recall", "precision"],
        [
            (label, f"{rows:,}", f"{recall:.1%}", None if precision is None else f"{precision:.1%}")
            for label, rows, recall, precision in classes
        ],
    )
