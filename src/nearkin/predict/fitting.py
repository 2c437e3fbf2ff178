"""Fitting a model to a table: the one path for `TableClassifier`, frames and graphs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nearkin.columns import labels as labelling
from nearkin.columns import marks, quantities, roles
from nearkin.columns.categories import category_keys
from nearkin.files import Table
from nearkin.files.cells import as_text, unnamed
from nearkin.messages import counted, hushed, option, quote, warn
from nearkin.predict import expectation, fallbacks, select, task
from nearkin.predict.predictor import Predictor
from nearkin.predict.recipe import Recipe, checked
from nearkin.predict.relevance import bands
from nearkin.predict.rule import weights_of_classes
from nearkin.predict.select import Choice, Settings
from nearkin.predict.targets import Labels, Quantities, Targets, encode
from nearkin.predict.training import Training

_MANY_CLASSES = 20
_FEWEST_ROWS = 8
_FEWEST_TO_LEARN = 50  # rows that differ: fewer cannot show that a learned distance is better

Learning = Callable[[float], object] | None


@dataclass(frozen=True)
class Study:
    """A predictor, and the table that it came from."""

    predictor: Predictor
    table: Table
    label: str
    labelled: NDArray[np.int64]  # the positions of the rows that were learnt from
    left_out: dict[str, str]  # the reason for each column
    missing: dict[str, int]  # cells that each column lacks in those rows
    task_by_evidence: bool = False


def fit(
    table: Table,
    recipe: Recipe,
    new: Table | None = None,
    progress: Learning = None,
    fewest_lacking: int | None = None,
) -> Study:
    """`new` has the rows that will be asked about, if those are not the table's unlabelled ones.

    `fewest_lacking` is how many of them are worth a fallback.
    """
    recipe = checked(recipe)
    label = labelling.find_label_column(table, recipe.label)
    reserved = _reserved(table, recipe, label)
    guessed = marks.guesses(table, label)
    labelled, unlabelled, labels = _labels(table, label, recipe, guessed.get(label))
    new = table.take(unlabelled) if new is None else new

    values, distinct = None, len(labels.counts)
    is_open = recipe.task is None and not task.is_plainly_classes(distinct, len(labelled))
    if is_open or recipe.task == "regress":
        values = quantities.read(table.take(labelled), label, strict=not is_open)
    kinds = labels.classes if values is None else bands(values, 8)
    choices = roles.ColumnChoices(
        recipe.features, recipe.ignore, recipe.categorical, reserved, recipe.settings.scale is False
    )
    features, cells, left_out, missing = roles.assign_roles(
        table, roles.Examples(labelled, kinds, guessed, new), choices
    )

    targets: Targets = labels
    if values is None:
        _check_classes(table, label, labels)
    elif not is_open or task.is_quantity(values, cells, features.layout):
        _check_quantity(table, label, recipe, distinct)
        targets = Quantities(values, float(np.median(values)))
    groups = None if recipe.group is None else _groups(table.take(labelled), recipe.group)
    training = Training.arrange(cells, features, targets, groups, recipe.n_jobs)
    del cells
    if recipe.balanced:
        training = replace(training, class_weights=weights_of_classes("balanced", labels))

    predictor = Predictor.of(features, training, _choose(training, recipe.settings, progress))
    recipe = recipe._replace(task="classify" if targets is labels else "regress")
    fallbacks.prepare(
        predictor, training.cells, new, partial(_without, table, recipe), fewest_lacking
    )
    del training
    if predictor.tuned:
        predictor.expected = expectation.expected(predictor)
    left_out = {name: why for name, why in reserved.items() if name != label} | left_out
    by_evidence = is_open and values is not None
    study = Study(predictor, table, label, labelled, left_out, missing, by_evidence)
    _warn(study)
    return study


def _reserved(table: Table, recipe: Recipe, label: str) -> dict[str, str]:
    """The purpose of each column that is not to be measured."""
    named = {"id": recipe.id, "group": recipe.group}
    reserved = {table.column(name): purpose for purpose, name in named.items() if name is not None}
    if label in reserved:
        raise ValueError(
            f"{table.where(column=label)} is the label: "
            f"name another {option('id')} or {option('group')}"
        )
    return reserved | {label: "label"}


def _labels(
    table: Table, label: str, recipe: Recipe, is_guess: NDArray[np.bool_] | None
) -> tuple[NDArray[np.int64], NDArray[np.int64], Labels]:
    """The rows with a true label, those with none at all, and the first rows' labels."""
    names, places = labelling.read_labels(
        table, label, recipe.blank, as_numbers=recipe.task == "regress"
    )
    has_label = places >= 0
    labelled = np.flatnonzero(has_label if is_guess is None else has_label & ~is_guess)
    if filled := int(has_label.sum()) - len(labelled):
        warn(
            f"{table.where(column=label)}: "
            f"{counted(filled, 'label')} that `fill` guessed will not be learnt from or scored"
        )
    _check_count(table, label, len(labelled), recipe.settings.k)
    used, classes = encode(places[labelled])
    return labelled, np.flatnonzero(~has_label), Labels.of(names.gather(used), classes)


def _choose(training: Training, given: Settings, progress: Learning) -> Choice:
    if given.learn is False:
        return select.tune(training, given)
    distinct, values = len(training.starts) - 1, training.targets.values
    has_enough = training.row_count >= _FEWEST_ROWS and training.largest_k >= (given.k or 1)
    can_learn = has_enough and distinct > 1 and values.min() < values.max()
    if given.learn and not can_learn:
        raise ValueError(
            f"too few different rows and labels to learn a distance: drop {option('learn', True)}"
        )
    if given.learn or (can_learn and distinct >= _FEWEST_TO_LEARN):
        from nearkin.predict.learned.choice import choose

        return choose(training, given, progress)
    return select.tune(training, given)


def _without(table: Table, recipe: Recipe, names: list[str], new: Table, fewest: int) -> Predictor:
    def others(given: Sequence[str]) -> list[str]:
        return [name for name in map(table.column, given) if name not in names]

    recipe = recipe._replace(
        features=recipe.features and others(recipe.features),
        categorical=others(recipe.categorical),
        ignore=[*recipe.ignore, *names],
    )
    with hushed():
        return fit(table, recipe, new, None, fewest).predictor


def _warn(study: Study) -> None:
    predictor, table = study.predictor, study.table
    if predictor.empty.any():
        where = table.where(int(study.labelled[predictor.ranks[predictor.empty].min()]))
        warn(
            f"{where} {predictor.why_empty} (in all, "
            f"{predictor.empty.sum():,} of the labelled rows)"
        )
    for column in predictor.decisive[:3]:
        warn(
            f"{table.where(column=predictor.features.all[column].name)} alone decides "
            f"{quote(study.label)}. "
            f"If it is known only once the label is, name it in {option('ignore')}"
        )
    if predictor.expected and not predictor.expected.has_skill:
        is_ahead = predictor.expected.score > predictor.expected.baseline + 0.005
        verdict, comfort = "little or no better" if is_ahead else "no better", ""
        if auc := expectation.ranking(predictor):
            comfort = f". But {option('probabilities', True)} ranks the rows, with AUC {auc:.2f}"
        warn(
            f"{table.where(column=study.label)} is predicted {verdict} than by ignoring every "
            f"column: {predictor.expected}{comfort}"
        )


def _check_count(table: Table, label: str, rows: int, k: int | None) -> None:
    if not rows:
        raise ValueError(
            f"{table.where(column=label)} has no labels to learn from: fill some in, "
            "or name another"
        )
    if k is not None and k > rows:
        raise ValueError(f"k is {k} but {table.name} has only {rows:,} labelled rows: lower k")


def _check_quantity(table: Table, label: str, recipe: Recipe, distinct: int) -> None:
    if recipe.refuses_quantities:
        raise ValueError(
            f"{table.where(column=label)} is a quantity, with {distinct:,} different values: use "
            f"TableRegressor, or give {option('task', 'classify')} if the numbers name classes"
        )
    if recipe.balanced:
        raise ValueError(
            f"{table.where(column=label)} is a quantity, which has no classes to balance: "
            f"drop {option('balanced', True)}, or give {option('task', 'classify')}"
        )


def _check_classes(table: Table, label: str, labels: Labels) -> None:
    where = table.where(column=label)
    classes = len(labels.counts)
    rows = len(labels.classes)
    if classes == 1:
        warn(f"{where} has one label only, which every row will get")
    elif classes > max(_MANY_CLASSES, rows / 2):
        warn(
            f"{where} has {classes:,} different labels in {rows:,} rows. Each is a class of its "
            "own; if they are ids, name another column"
        )


def _groups(table: Table, name: str) -> NDArray[np.int64]:
    column = table.column(name)
    names = as_text(unnamed(table.frame[column]))
    if names.has_nulls():
        where = table.where(int(names.is_null().arg_true()[0]), column)
        raise ValueError(f"{where} is blank: give every labelled row a group")
    keys = category_keys(names)
    if keys.n_unique() == 1:
        raise ValueError(f"{table.where(column=column)} has one group only: name another column")
    return keys.rank("dense").to_numpy().astype(np.int64) - 1
