"""Nodes classified as the rows of a table are: columns, distance, k and hops are all chosen."""

from dataclasses import replace
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin import files
from nearkin.files.cells import only
from nearkin.graph import columns, edges, voters
from nearkin.graph.columns import Numbers
from nearkin.graph.nodes import Nodes, Schema
from nearkin.messages import counted, hushed, warn
from nearkin.predict import fitting, scores
from nearkin.predict.fitting import Study
from nearkin.predict.recipe import Recipe
from nearkin.predict.rule import places_held
from nearkin.predict.scaling import Scaling
from nearkin.predict.select import Settings
from nearkin.progress import bar

_HOPS = (1, 2, 3)
_WIDEST_CONTEXT, _PROJECTED = 2048, 512
_CONTEXT, _POSITION = "_linked", "_position"
_TALLIED = "prediction", "places", "vote_share"

Columns = dict[str, pl.Series]


class TuningKey(NamedTuple):
    """None leaves a choice open."""

    properties: tuple[str, ...] | None
    label: str
    settings: Settings
    hops: int | None


def _without_guesses(schema: Schema, name: str, values: pl.Series) -> pl.Series:
    if name not in schema.guessed:
        return values
    return only(values, pl.Series(~np.isin(np.arange(len(values)), schema.guessed[name])))


def _own_columns(schema: Schema, wanted: TuningKey) -> Columns:
    names = wanted.properties or [name for name in schema.properties if name != wanted.label]
    values = {name: schema.column(name) for name in names} | {
        wanted.label: voters.labels_of(schema, wanted.label)
    }
    return {name: _without_guesses(schema, name, each) for name, each in values.items()}


def fit(nodes: Nodes, schema: Schema, wanted: TuningKey) -> Study:
    """The table has a row for each node of the schema."""
    chosen = _own_columns(schema, wanted)
    if wanted.hops or (wanted.hops is None and len(nodes.edges)):
        with hushed():  # only the model that is chosen has anything to tell
            chosen = _with_edges(nodes, schema, wanted, chosen)
    with bar("Learning the distance") as show:
        return _study(schema, wanted, chosen, show)


def _study(schema: Schema, wanted: TuningKey, values: Columns, progress: Any = None) -> Study:
    named = wanted.properties and [name for name in values if name != wanted.label]
    table = replace(files.read(columns.frame(values)), name=f"schema {schema.name!r}")
    recipe = Recipe(wanted.label, "classify", (), named or None, settings=wanted.settings)
    return fitting.fit(table, recipe, progress=progress)


def _with_edges(nodes: Nodes, schema: Schema, wanted: TuningKey, own: Columns) -> Columns:
    """The columns on which plain kNN does best, with any that the edges give."""
    plain = wanted._replace(settings=wanted.settings._replace(learn=False))

    def scored(values: Columns) -> tuple[float, Columns]:
        return _score(_study(schema, plain, values)), values

    def position() -> Columns:
        return {_POSITION: _as_list(edges.positions(nodes, schema))}

    label, is_open = {wanted.label: own[wanted.label]}, not (wanted.properties or wanted.hops)
    try:
        alone = _study(schema, plain, own)
    except ValueError:
        if not is_open:
            raise
        return label | position()  # no property can be measured, or fitting will fail again
    points = _points(alone)
    # A lone list is blurred in its place. Other properties also keep their own values.
    is_lone = len(alone.predictor.features.all) == 1
    kept = {name: each for name, each in own.items() if not (is_lone and each.dtype == pl.List)}
    blurred = (
        kept | {_CONTEXT: _as_list(edges.smooth(nodes, schema, points, hops))}
        for hops in ([wanted.hops] if wanted.hops else _HOPS)
    )
    if wanted.hops:
        return next(blurred)
    best = max(chain([(_score(alone), own)], map(scored, blurred)), key=itemgetter(0))
    if is_open and (place := position())[_POSITION].count():
        best = max(best, scored(best[1] | place), scored(label | place), key=itemgetter(0))
    return best[1]


def _as_list(points: NDArray[Any]) -> pl.Series:
    """Null where a node's point is zero."""
    points = points.astype(np.float32, copy=False)
    return only(pl.Series(points), pl.Series(np.count_nonzero(points, axis=1) > 0))


def as_given(
    nodes: Nodes, schema: Schema, comparison: voters.Comparison, k: int, weights: str | None
) -> Study:
    """The classic vote, on the nodes that can take part in it, for scoring."""
    electorate = voters.Voters.of(nodes, schema, comparison)
    label = comparison.label
    labels = _without_guesses(schema, label, voters.labels_of(schema, label))
    rows = np.searchsorted(schema.positions, electorate.positions)
    table = files.read({"X": electorate.points, "y": labels.gather(rows)})
    settings = Settings(k, comparison.metric.name, weights or "uniform", scale=False)
    return fitting.fit(table, Recipe("y", "classify", (), settings=settings))


def _score(study: Study) -> float:
    return study.predictor.expected.score if study.predictor.expected else 0.0


def _points(study: Study) -> NDArray[Any]:
    """What a node passes along its edges."""
    used = study.predictor.features
    cells = used.read(study.table)
    points = Scaling.fit(
        cells,
        used.layout,
        scale=used.layout.is_list.tolist() != [True] or len(used.all) > 1,
        relevance=None,
    ).apply(cells)
    if points.shape[1] > _WIDEST_CONTEXT:
        points = points @ np.random.default_rng(0).standard_normal(
            (points.shape[1], _PROJECTED), np.float32
        )
    points = points if isinstance(points, np.ndarray) else points.toarray()
    return points * ~cells.is_empty()[:, None]


def elect(study: Study, rows: Numbers) -> voters.Tally:
    """A labelled node is judged by what did not see it."""
    predictor, tally = study.predictor, voters.Tally.empty(len(rows))
    model, stored = predictor.model, np.full(len(study.table), -1)
    stored[study.labelled[predictor.ranks]] = np.arange(model.row_count)
    is_empty = predictor.empty[stored[rows]]
    if len(new := np.flatnonzero(stored[rows] < 0)):
        answers = predictor.answer(study.table.take(rows[new]), places=True)
        is_empty[new] = answers["empty"]
        found = (answers[name][~answers["empty"]] for name in _TALLIED)
        tally.record(new[~answers["empty"]], *found)
    if count := int(is_empty.sum()):
        warn(f"{counted(count, 'node')} with no known value to measure will get no label")

    if len(own := np.flatnonzero((stored[rows] >= 0) & ~is_empty)) and predictor.largest_k > 0:
        asked, places = np.unique(stored[rows[own]], return_inverse=True)
        k = min(model.rule.k, predictor.largest_k)
        held = scores.hold_out(model, asked, k, None, bool(predictor.copied), predictor.folds)
        answers = predictor.decide(held.ballots)
        answers["places"] = places_held(held.ballots, answers["prediction"])
        order = np.argsort(held.rows)[places]
        tally.record(own, *(answers[name][order] for name in _TALLIED))
    return tally
