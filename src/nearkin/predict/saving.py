"""A predictor as plain values, arrays and an `Index`, and back. Nothing that is read is trusted."""

from typing import Any

import numpy as np
import polars as pl

from nearkin.columns.categories import positions
from nearkin.columns.features import Feature, Features
from nearkin.columns.kinds import ColumnType
from nearkin.columns.positions import Positions
from nearkin.columns.text import Vocabulary
from nearkin.files.cells import as_text, unnamed
from nearkin.predict.calibration import Intervals, Probabilities
from nearkin.predict.checks import require, vector
from nearkin.predict.copies import Copies
from nearkin.predict.donors import Donors
from nearkin.predict.model import Model
from nearkin.predict.predictor import Expected, Fallback, Predictor
from nearkin.predict.recipe import METRICS
from nearkin.predict.rule import DEFAULT_TEMPERATURE, WEIGHTINGS, Rule, weights_of_classes
from nearkin.predict.scaling import Scaling
from nearkin.predict.targets import Labels, Quantities, Targets
from nearkin.search.index import Index

_ARRAY_TYPES = "biufMm"


def stored(values: pl.Series) -> Any:
    """A column as an array or a list; or with gaps or repeats, as distinct values and places."""
    values = unnamed(values)
    if values.dtype.is_nested() or values.dtype in (
        pl.Object,
        pl.Int128,
        pl.Categorical,
        pl.Enum,
        pl.Null,
    ):
        values = as_text(values)
    is_plain = (
        values.dtype.is_float()
        or values.dtype.is_integer()
        or values.dtype in (pl.Boolean, pl.Date, pl.Duration)
    )
    is_plain = is_plain or (
        values.dtype == pl.Datetime and getattr(values.dtype, "time_zone", None) is None
    )
    if is_plain and not values.has_nulls():
        return values.to_numpy()
    distinct = values.unique().drop_nulls()
    if len(distinct) == len(values):
        return values.to_list()
    distinct = distinct.sort()
    places = positions(values, distinct) + 1
    return {
        "distinct": stored(distinct),
        "places": places.astype(np.min_scalar_type(len(distinct))),
    }


def restored(values: Any, length: int | None = None) -> pl.Series:
    if isinstance(values, dict):
        distinct = restored(values["distinct"])
        require(
            values["places"].dtype.kind == "u" and values["places"].max(initial=0) <= len(distinct),
            "cells",
        )
        column = pl.concat([distinct.clear(1), distinct]).gather(values["places"].astype(np.uint32))
    else:
        is_array = (
            isinstance(values, np.ndarray)
            and values.ndim == 1
            and values.dtype.kind in _ARRAY_TYPES
        )
        require(
            is_array
            or (
                isinstance(values, list)
                and not any(isinstance(each, list | dict | tuple | None) for each in values)
            ),
            "cells",
        )
        column = pl.Series(values, dtype=None if len(values) or is_array else pl.String)
    require(length in (None, len(column)), "rows")
    return column


def _feature_state(feature: Feature) -> dict[str, Any]:
    name, kind, offset, categories, vocabulary, longitude = feature
    return {
        "name": name,
        "type": list(kind),
        "offset": offset,
        "categories": None if categories is None else categories.to_list(),
        "vocabulary": vocabulary and vocabulary._asdict(),
        "longitude": longitude and _feature_state(longitude),
    }


def _feature(
    name: Any,
    type: Any,
    offset: Any,
    categories: Any,
    vocabulary: Any = None,
    longitude: Any = None,
) -> Feature:
    kind = ColumnType.from_state(type)
    require(isinstance(name, str) and isinstance(offset, int) and abs(offset) < 2**127, "columns")
    if vocabulary is not None:
        hashes = vector(vocabulary["hashes"], np.uint64, None, "terms")
        require(kind.kind == "text" and (hashes[:-1] < hashes[1:]).all(), "terms")
        return Feature(
            name,
            kind,
            vocabulary=Vocabulary(
                hashes, vector(vocabulary["weights"], np.float32, len(hashes) + 1, "terms")
            ),
        )
    if kind.kind in ("text", "boolean"):
        keys = restored(categories)
        require(keys.dtype == pl.String and len(keys) and keys.is_unique().all(), "categories")
        return Feature(name, kind, categories=keys)
    require(kind.kind != "empty" and (kind.kind == "list") == bool(kind.width), "columns")
    require(kind.kind == "number" or not (offset or longitude), "columns")
    other = None if longitude is None else _feature(**longitude)
    require(other is None or other.role == "number", "columns")
    return Feature(name, kind, offset, longitude=other)


def state(predictor: Predictor) -> dict[str, Any]:
    model, targets = predictor.model, predictor.model.targets
    is_plain = isinstance(model.transform, Scaling)
    return {
        "features": list(map(_feature_state, predictor.features.all)),
        "positions": predictor.features.positions and list(predictor.features.positions),
        "scaling": model.transform.state() if is_plain else None,
        "learned": None if is_plain else model.transform.state(),
        "index": model.index,
        "labels": stored(targets.names) if isinstance(targets, Labels) else None,
        "targets": targets.values,
        "copies": model.copies and {"starts": model.copies.starts, "ranks": model.copies.ranks},
        "k": model.rule.k,
        "weights": model.rule.weights,
        "temperature": model.rule.temperature,
        "balanced": predictor.balanced,
        "blind": np.flatnonzero(predictor.empty),
        "groups": predictor.groups,
        "copied": predictor.copied,
        "folds": predictor.folds,
        "tuned": predictor.tuned,
        "expected": predictor.expected and list(predictor.expected),
        "calibration": list(predictor.calibration),
        "usual_distance": predictor.usual_distance,
        "decisive": predictor.decisive,
        "needed": predictor.needed,
        "donors": predictor.donors and predictor.donors.state(),
        "fallbacks": [
            {"columns": each.columns, "share": each.share, "predictor": state(each.predictor)}
            for each in predictor.fallbacks
        ],
    }


def from_version_1(old: Any) -> dict[str, Any]:
    """Its exactly k neighbours vote as they did, and it is calibrated when that is first needed."""
    unknown = "learned", "copies", "groups", "folds", "expected", "calibration", "usual_distance"
    return {
        **{name: old[name] for name in ("features", "index", "labels", "k", "weights", "balanced")},
        **dict.fromkeys(unknown),
        "scaling": {name: old[name] for name in Scaling._fields[1:]},
        "targets": old["classes"],
        "temperature": DEFAULT_TEMPERATURE,
        "blind": np.empty(0, np.int64),
        "copied": 0,
        "tuned": [],
        "decisive": [],
    }


def from_state(saved: Any) -> Predictor:
    order = Positions.from_state(saved.get("positions"))
    features = Features.of([_feature(**each) for each in saved["features"]], order)
    require(0 < len(set(features.names)) == len(features.names), "columns")
    model = _model(saved, features)
    count, folds, groups = model.row_count, saved["folds"], saved["groups"]
    empty = np.zeros(count, bool)
    empty[vector(saved["blind"], np.int64, None, "rows", below=count)] = True
    if groups is not None:
        vector(groups, np.int64, count, "groups", below=count)
    require((folds is None) == (saved["learned"] is None), "folds")
    if folds is not None:
        vector(folds + np.int8(1), np.int8, count, "folds", below=model.transform.map_count + 1)
    tuned, copied = saved["tuned"], saved["copied"]
    require(
        type(copied) is int and type(tuned) is list and set(map(type, tuned)) <= {str}, "settings"
    )
    predictor = Predictor(features, model, empty, groups, copied, folds, tuned)
    predictor.decisive = _columns(saved["decisive"], features)
    predictor.needed = _columns(saved.get("needed", []), features)
    if saved.get("donors") is not None:
        predictor.donors = Donors.from_state(features.layout, saved["donors"])
    fallbacks = saved.get("fallbacks", [])
    if (other := saved.get("without_decisive")) is not None:
        fallbacks = [{"columns": predictor.decisive, "share": 0.0, "predictor": other}]
    predictor.fallbacks = [_fallback(each, predictor) for each in fallbacks]
    require(sum(each.share for each in predictor.fallbacks) < 1.001, "fallbacks")

    if saved["expected"] is not None:
        require(list(map(type, saved["expected"])) == [str, float, float, float, bool], "scores")
        predictor.expected = Expected(*saved["expected"])
    if (calibration := saved["calibration"]) is not None:
        kind = Intervals if predictor.labels is None else Probabilities
        require(
            list(map(type, calibration)) == list(map(type, kind())) and min(calibration) >= 0,
            "calibrations",
        )
        require(kind is Intervals or 0 < calibration[0] <= 16, "calibrations")
        predictor.calibration = kind(*calibration)
    if saved["usual_distance"] is not None:
        require(type(saved["usual_distance"]) is float, "calibrations")
        predictor.usual_distance = saved["usual_distance"]
    return predictor


def _columns(saved: Any, features: Features) -> list[int]:
    known = range(len(features.all))
    require(
        type(saved) is list and all(type(each) is int and each in known for each in saved),
        "columns",
    )
    return saved


def _fallback(saved: Any, main: Predictor) -> Fallback:
    other, share = from_state(saved["predictor"]), saved["share"]
    is_alike = other.model.row_count == main.model.row_count
    require(is_alike and np.shape(other.labels) == np.shape(main.labels), "fallbacks")
    require(type(share) is float and share >= 0, "fallbacks")
    return Fallback(_columns(saved["columns"], main.features), share, other)


def _model(saved: Any, features: Features) -> Model:
    index, k, temperature = saved["index"], saved["k"], saved["temperature"]
    require(
        isinstance(index, Index) and index.metric in METRICS and len(index) == index.shape[0],
        "points",
    )
    targets: Targets
    if saved["labels"] is None:
        values = vector(saved["targets"], np.float64, None, "targets")
        targets = Quantities(values, float(np.median(values)))
    else:
        names = restored(saved["labels"])
        targets = Labels.of(
            names, vector(saved["targets"], np.int64, None, "labels", below=len(names))
        )
        require(targets.counts.all() and names.is_unique().all(), "labels")
    count, copies = len(targets.values), None
    if saved["copies"] is None:
        require(count == len(index) and isinstance(targets, Labels), "rows")
    else:
        starts = vector(saved["copies"]["starts"], np.int64, len(index) + 1, "rows")
        ranks = vector(saved["copies"]["ranks"], np.int64, count, "rows", below=count)
        require(
            starts[0] == 0
            and starts[-1] == count
            and (np.diff(starts) > 0).all()
            and np.bincount(ranks).max() == 1,
            "rows",
        )
        copies = Copies(starts, ranks, targets)

    require(type(k) is int and 1 <= k <= count and type(saved["balanced"]) is bool, "settings")
    require(isinstance(saved["weights"], str) and saved["weights"] in WEIGHTINGS, "settings")
    require(type(temperature) is float and temperature > 0, "settings")
    class_weights = (
        weights_of_classes("balanced", targets)
        if saved["balanced"] and isinstance(targets, Labels)
        else None
    )
    transform: Any
    require((saved["learned"] is None) != (saved["scaling"] is None), "transforms")
    if saved["learned"] is None:
        transform = Scaling.from_state(features.layout, saved["scaling"])
    else:
        from nearkin.predict.learned.maps import Learned

        transform = Learned.from_state(features.layout, saved["learned"])
    require(transform.width == index.shape[1], "columns")
    return Model(
        index,
        targets,
        Rule(k, saved["weights"], "nearest", class_weights, temperature),
        copies,
        transform,
    )
