"""All that prediction needs, which is also all that is saved."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.columns.kinds import ColumnType
from nearkin.predict import balance
from nearkin.predict.sweep import Sizes
from nearkin.predict.vote import WEIGHTINGS, Votes, vote
from nearkin.search.index import Index
from nearkin.search.inputs import Rows
from nearkin.search.results import Neighbors
from nearkin.tables.encoding import Cells, Encoder, is_zero
from nearkin.tables.features import Feature, Features
from nearkin.tables.tuning import Settings

TIES = "nearest"
METRICS = ("euclidean", "manhattan", "cosine", "chebyshev", "hamming")


def class_weights(classes: NDArray[np.int64], balanced: bool) -> NDArray[np.float64] | None:
    counts = np.bincount(classes)
    return balance.weights_of_classes("balanced" if balanced else None, counts, counts)


@dataclass(frozen=True)
class Model:
    label: str
    labels: pl.Series
    classes: NDArray[np.int64]  # for each row of the index, its place in `labels`
    ids: pl.Series  # for each row of the index
    features: Features
    encoder: Encoder
    index: Index
    k: int
    weights: str
    balanced: bool

    @property
    def settings(self) -> Settings:
        scale, relevance = self.encoder.scales is not None, self.encoder.relevance is not None
        return Settings(self.k, self.index.metric, self.weights, scale, relevance)

    @cached_property
    def class_weights(self) -> NDArray[np.float64] | None:
        return class_weights(self.classes, self.balanced)

    @property
    def blindness(self) -> str:
        """What is wrong with a blind row."""
        zeros = ", or only zeros, which have no direction" * (self.index.metric == "cosine")
        return f"has no known value to measure{zeros}"

    def blind(self, cells: Cells, points: Rows | None = None) -> NDArray[np.bool_]:
        """The rows about which nothing is known, so that any neighbours would be arbitrary."""
        blind = np.asarray((cells.codes < 0).all(axis=1))
        if blind.any():
            blind &= np.isnan(cells.numbers[:, :1]).all(axis=1)
            blind[blind] = np.isnan(cells.numbers[blind]).all(axis=1)
        if self.index.metric == "cosine":
            blind |= is_zero(self.encoder.encode(cells) if points is None else points)
        return blind

    def search(
        self, cells: Cells, k: int, progress: Callable[[int], object] | None = None
    ) -> tuple[Neighbors, NDArray[np.bool_]]:
        """Each row's neighbours, and whether it is blind."""
        points = self.encoder.encode(cells)
        return self.index.search(points, k, progress=progress), self.blind(cells, points)

    def vote(
        self, distances: NDArray[np.float64], classes: NDArray[np.int64], sizes: Sizes | None = None
    ) -> Votes:
        weights = balance.weigh_neighbors(distances, classes, self.weights, self.class_weights)
        return vote(classes, weights, TIES, sizes)

    def state(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "labels": _stored(self.labels),
            "classes": self.classes,
            "ids": _stored(self.ids),
            "features": [
                {
                    "name": name,
                    "type": list(kind),
                    "offset": offset,
                    "categories": None if categories is None else categories.to_list(),
                }
                for name, kind, offset, categories in self.features.all
            ],
            "medians": self.encoder.medians,
            "scales": self.encoder.scales,
            "flagged": self.encoder.flagged,
            "relevance": self.encoder.relevance,
            "index": self.index,
            "k": self.k,
            "weights": self.weights,
            "balanced": self.balanced,
        }

    @classmethod
    def from_state(cls, state: Any) -> Self:
        """The inverse of `state`, for one that is not trusted."""
        try:
            features = [_restored_feature(**each) for each in state["features"]]
            numeric = [each for each in features if each.categories is None]
            both = Features(numeric, [each for each in features if each.categories is not None])
            model = cls(
                label=state["label"],
                labels=_restored(state["labels"]),
                classes=state["classes"],
                ids=_restored(state["ids"]),
                features=both,
                encoder=Encoder(both.layout, *(state[key] for key in Encoder._fields[1:])),
                index=state["index"],
                k=state["k"],
                weights=state["weights"],
                balanced=state["balanced"],
            )
        except (KeyError, TypeError, OverflowError) as error:
            raise ValueError(f"the table model is incomplete or malformed ({error!r})") from error
        model._check()
        return model

    def _check(self) -> None:
        layout, medians, scales, flagged, relevance = self.encoder
        _require(isinstance(self.index, Index) and self.index.metric in METRICS, "index")
        rows, width = self.index.shape
        _require(isinstance(self.label, str) and isinstance(self.balanced, bool), "settings")
        _require(isinstance(self.weights, str) and self.weights in WEIGHTINGS, "settings")
        _require(type(self.k) is int and 1 <= self.k <= rows == len(self.index), "settings")
        _require(_is_vector(self.classes, np.int64, rows) and len(self.ids) == rows, "rows")
        used = np.unique(self.classes)
        _require(np.array_equal(used, np.arange(len(self.labels))), "labels")
        _require(self.labels.is_unique().all(), "labels")
        _require(len(set(self.features.names)) == len(self.features.names), "columns")
        count = sum(layout.widths.tolist())
        _require(_is_vector(medians, np.float64, count), "medians")
        _require(
            scales is None or (_is_vector(scales, np.float64, count) and all(scales > 0)), "scales"
        )
        _require(_is_vector(flagged, np.int64, np.size(flagged)), "columns")
        _require(np.isin(flagged, np.arange(len(layout.widths))).all(), "columns")
        columns = len(self.features.names)
        _require(relevance is None or _is_vector(relevance, np.float64, columns), "relevances")
        _require(self.encoder.width == width, "columns")


def _require(holds: object, part: str) -> None:
    if not holds:
        raise ValueError(f"the table model's {part} do not agree with the rest of it")


def _is_vector(array: Any, dtype: type, length: int) -> bool:
    is_shaped = isinstance(array, np.ndarray) and array.shape == (length,) and array.dtype == dtype
    return is_shaped and bool(np.isfinite(array).all())


def _stored(values: pl.Series) -> Any:
    if values.has_nulls():
        values = values.cast(pl.String).fill_null("")
    return values.to_list() if values.dtype == pl.String else values.to_numpy()


def _restored(values: Any) -> pl.Series:
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf":
        return pl.Series(values)
    _require(isinstance(values, list) and set(map(type, values)) == {str}, "texts")
    return pl.Series(values, dtype=pl.String)


def _restored_feature(name: Any, type: Any, offset: Any, categories: Any) -> Feature:
    kind = ColumnType.from_state(type)
    _require(isinstance(name, str) and isinstance(offset, int) and abs(offset) < 2**127, "columns")
    if kind.kind in ("text", "boolean"):
        keys = _restored(categories)
        _require(keys.dtype == pl.String and keys.is_unique().all(), "categories")
        return Feature(name, kind, categories=keys)
    _require(kind.kind != "empty" and (kind.kind == "list") == bool(kind.width), "columns")
    _require(kind.kind == "number" or not offset, "columns")
    return Feature(name, kind, offset)
