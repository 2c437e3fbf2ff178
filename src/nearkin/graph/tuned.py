"""Nodes classified as the rows of a table are: columns, distance, k and hops are all chosen."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin import files
from nearkin.files.cells import only
from nearkin.graph import columns, features, voters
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
_CONTEXT = "_linked"
_TALLIED = "prediction", "places", "vote_share"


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


def _own_columns(schema: Schema, wanted: TuningKey) -> dict[str, pl.Series]:
    names = wanted.properties or [name for name in schema.properties if name != wanted.label]
    values = {name: schema.column(name) for name in names} | {
        wanted.label: voters.labels_of(schema, wanted.label)
    }
    return {name: _without_guesses(schema, name, each) for name, each in values.items()}


def fit(nodes: Nodes, schema: Schema, wanted: TuningKey) -> Study:
    """The table has a row for each node of the schema."""
    own = _own_columns(schema, wanted)

    def study(values: dict[str, pl.Series], settings: Settings, progress: Any = None) -> Study:
        named = wanted.properties and [name for name in values if name != wanted.label]
        table = replace(files.read(columns.frame(values)), name=f"schema {schema.name!r}")
        return fitting.fit(
            table,
            Recipe(wanted.label, "classify", (), named or None, settings=settings),
            progress=progress,
        )

    chosen = own
    choices = (
        _HOPS if wanted.hops is None and len(nodes.edges) else [wanted.hops] if wanted.hops else []
    )
    if choices:
        plain = wanted.settings._replace(learn=False)
        with hushed():  # only the model that is chosen has anything to tell
            alone = study(own, plain)
            points = _points(alone)
            best = _score(alone) if wanted.hops is None else -1.0
            # A list is blurred in its place. Other properties also keep their own values.
            kept = {
                name: each
                for name, each in own.items()
                if not isinstance(each.dtype, pl.List) or len(alone.predictor.features.all) > 1
            }
            for hops in choices:
                blurred = features.smooth(nodes, schema, points, hops).astype(np.float32)
                values = kept | {
                    _CONTEXT: only(
                        pl.Series(blurred), pl.Series(np.count_nonzero(blurred, axis=1) > 0)
                    )
                }
                if (score := 0 if len(choices) == 1 else _score(study(values, plain))) > best:
                    chosen, best = values, score
    with bar("Learning the distance") as show:
        return study(chosen, wanted.settings, show)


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
