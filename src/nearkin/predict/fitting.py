"""Fitting a model to a table: the one path for `TableClassifier`, frames and graphs."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.columns import labels as labelling
from nearkin.columns import marks, quantities, roles
from nearkin.columns.features import category_keys
from nearkin.files import Table
from nearkin.files.cells import as_text, unnamed
from nearkin.messages import counted, hushed, option, quote, warn
from nearkin.predict import evaluation, giveaways, select, task
from nearkin.predict.predictor import Predictor
from nearkin.predict.relevance import bands
from nearkin.predict.rule import WEIGHTINGS, weights_of_classes
from nearkin.predict.select import Choice, Settings
from nearkin.predict.targets import Labels, Quantities, Targets
from nearkin.predict.training import Training
from nearkin.search import inputs, metrics
from nearkin.search.kernels import pool

METRICS = ("euclidean", "manhattan", "cosine", "chebyshev", "hamming")
TASKS = ("classify", "regress")
_MANY_CLASSES = 20
_FEWEST_ROWS = 8
_FEWEST_TO_LEARN = 50  # rows that differ: fewer cannot show that a learned distance is better

Learning = Callable[[float], object] | None


class Recipe(NamedTuple):
    """What the user asked for. None leaves a choice open."""

    label: str | None = None
    task: str | None = None
    blank: Sequence[str] | None = None
    features: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    id: str | None = None
    group: str | None = None
    settings: Settings = Settings()
    balanced: bool = False
    n_jobs: int | None = None
    refuses_quantities: bool = False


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


def checked(recipe: Recipe) -> Recipe:
    pool.check_jobs(recipe.n_jobs)
    k, metric, weights, scale, relevance, learn = recipe.settings
    metric = metric and metrics.ALIASES.get(metric, metric)
    for name, value, choices in (
        ("metric", metric, METRICS),
        ("weights", weights, WEIGHTINGS),
        ("task", recipe.task, TASKS),
    ):
        if value is not None and value not in choices:
            raise ValueError(f"unknown {name} {value!r}: choose one of {', '.join(choices)}")
    for name, switch in ("scale", scale), ("relevance", relevance), ("learn", learn):
        if not isinstance(switch, bool | None):
            raise TypeError(f"{name} is {switch!r}: give True, False, or None to have it chosen")
    if relevance and scale is False:
        raise ValueError("relevance weighs standardised columns: turn scale on, or relevance off")
    plain = {"metric": metric, "weights": weights, "scale": scale, "relevance": relevance}
    given = [option(name, value) for name, value in plain.items() if value is not None]
    if learn and given:
        raise ValueError(
            f"{given[0]} is a setting of plain kNN: drop it, or {option('learn', True)}"
        )
    if learn is None and (given or k is not None):
        learn = False
    k = None if k is None else inputs.check_count(k)
    return recipe._replace(settings=Settings(k, metric, weights, scale, relevance, learn))


def fit(table: Table, recipe: Recipe, new: Table | None = None, progress: Learning = None) -> Study:
    """`new` has the rows that will be asked about, if those are not the table's unlabelled ones."""
    recipe = checked(recipe)
    label = labelling.find_label_column(table, recipe.label)
    id_column, group = (None if n is None else table.column(n) for n in (recipe.id, recipe.group))
    if label in (id_column, group):
        raise ValueError(
            f"{table.where(column=label)} is the label: "
            f"name another {option('id')} or {option('group')}"
        )
    guessed = marks.guesses(table, label)
    names, places = labelling.read_labels(
        table, label, recipe.blank, as_numbers=recipe.task == "regress"
    )
    labelled = np.flatnonzero((places >= 0) & ~guessed.get(label, np.zeros(len(table), bool)))
    if filled := int((places >= 0).sum()) - len(labelled):
        warn(
            f"{table.where(column=label)}: "
            f"{counted(filled, 'label')} that `fill` guessed will not be learnt from or scored"
        )
    _check_count(table, label, len(labelled), recipe.settings.k)
    used, classes = np.unique(places[labelled], return_inverse=True)
    labels = Labels.of(names.gather(used), classes)

    values = None
    if recipe.task == "regress" or (
        recipe.task is None and not task.is_plainly_classes(len(used), len(labelled))
    ):
        values = quantities.read(table.take(labelled), label, strict=recipe.task == "regress")
    purposes = (id_column, "id"), (group, "group"), (label, "label")
    reserved = {name: purpose for name, purpose in purposes if name is not None}
    choices = roles.ColumnChoices(
        recipe.features, recipe.ignore, recipe.categorical, reserved, recipe.settings.scale is False
    )
    new = table.take(np.flatnonzero(places < 0)) if new is None else new
    examples = roles.Examples(
        labelled, classes if values is None else bands(values, 8), guessed, new
    )
    features, cells, left_out, missing = roles.assign_roles(table, examples, choices)

    targets: Targets = labels
    if values is not None and (recipe.task or task.is_quantity(values, cells, features.layout)):
        _check_quantity(table, label, recipe, len(used))
        targets = Quantities(values, float(np.median(values)))
    elif values is None:
        _check_classes(table, label, labels)
    groups = None if group is None else _groups(table.take(labelled), group)
    training = Training.arrange(cells, features.layout, targets, groups, recipe.n_jobs)
    del cells
    if recipe.balanced:
        training = replace(training, class_weights=weights_of_classes("balanced", labels))

    choice = _choose(training, recipe.settings, progress)
    copied = training.copied
    predictor = Predictor(
        features,
        choice.model,
        np.empty(0, bool),
        training.groups,
        copied,
        choice.folds,
        choice.tuned,
        choice.held,
    )
    predictor.blind = predictor.is_blind(training.cells)
    decisive = giveaways.find(training)
    _allow_for(
        predictor,
        decisive,
        missing,
        table,
        recipe._replace(task="classify" if targets is labels else "regress"),
    )
    left_out = {name: why for name, why in reserved.items() if name != label} | left_out
    study = Study(
        predictor,
        table,
        label,
        labelled,
        left_out,
        missing,
        values is not None and recipe.task is None,
    )
    if choice.tuned:
        predictor.calibration  # noqa: B018  (from the search that tuning made, before another replaces it)
        predictor.expected = evaluation.expected(predictor)
    _warn(study, decisive)
    return study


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


def _allow_for(
    predictor: Predictor, decisive: list[int], missing: dict[str, int], table: Table, recipe: Recipe
) -> None:
    """Prepare for new rows that lack a decisive column which no training row does."""
    features = predictor.features.all
    complete = [column for column in decisive if not missing[features[column].name]]
    others = [
        part.name
        for column, each in enumerate(features)
        if column not in complete
        for part in each.parts
    ]
    if complete and others:
        categorical = [name for name in map(table.column, recipe.categorical) if name in others]
        predictor.decisive = complete
        predictor.fit_without = functools.partial(
            _predictor, table, recipe._replace(features=others, categorical=categorical)
        )


def _predictor(table: Table, recipe: Recipe) -> Predictor:
    with hushed():
        return fit(table, recipe).predictor


def _warn(study: Study, decisive: list[int]) -> None:
    predictor, table = study.predictor, study.table
    if predictor.blind.any():
        where = table.where(int(study.labelled[predictor.ranks[predictor.blind].min()]))
        warn(
            f"{where} {predictor.blindness} (in all, "
            f"{predictor.blind.sum():,} of the labelled rows)"
        )
    for column in decisive[:3]:
        warn(
            f"{table.where(column=predictor.features.all[column].name)} alone decides "
            f"{quote(study.label)}. "
            f"If it is known only once the label is, name it in {option('ignore')}"
        )
    if predictor.expected and not predictor.expected.has_skill:
        warn(
            f"{table.where(column=study.label)} is predicted no better than by ignoring every "
            f"column: {predictor.expected}"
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


def _groups(table: Table, column: str) -> NDArray[np.int64]:
    names = as_text(unnamed(table.frame[column]))
    if names.has_nulls():
        where = table.where(int(names.is_null().arg_true()[0]), column)
        raise ValueError(f"{where} is blank: give every labelled row a group")
    keys = category_keys(names)
    if keys.n_unique() == 1:
        raise ValueError(f"{table.where(column=column)} has one group only: name another column")
    return keys.rank("dense").to_numpy().astype(np.int64) - 1
