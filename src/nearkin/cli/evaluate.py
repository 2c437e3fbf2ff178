from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nearkin.cli import terminal
from nearkin.cli.options import AsJson, Data, ModelOptions, check_not_input
from nearkin.cli.reading import with_options
from nearkin.messages import warn

if TYPE_CHECKING:
    from nearkin.predict.results import Evaluation

_LISTED_CLASSES = 40


@with_options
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

    Each row is predicted by what did not see it, nor with --group its group.
    """
    from nearkin.predict.results import Evaluation

    if report:
        check_not_input(report, [data, test])
        if report.suffix.lower() not in (".html", ".htm") or not report.parent.is_dir():
            raise ValueError(f"--report is {report}: name an .html file in a folder that exists")
    if data == test == "-":
        raise ValueError("standard input can be read only once: name a file for one of the tables")
    held_out = None if test is None else options.read(test)
    model = options.fit(data, new=held_out)
    evaluation = model.evaluate(held_out)
    if report:
        from nearkin.report import write_report

        write_report(model, evaluation, report)
        terminal.say(f"Report written to {report}")
    if as_json:
        terminal.show_json(evaluation.to_dict())
    else:
        terminal.show(evaluation.procedure)
        terminal.show()
        for name, value, remark in evaluation.figures():
            terminal.show(f"{name:<20}{value:>9}   {remark}".rstrip())
    if isinstance(evaluation, Evaluation):
        if not as_json:
            _show_classes(evaluation)
        if evaluation.advice:
            warn(evaluation.advice)


def _show_classes(scores: "Evaluation") -> None:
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
