"""Why a row gets its label: its neighbours, their votes, and what sets them apart from it."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.predict.balance import weigh_neighbors
from nearkin.search import inputs
from nearkin.search.inputs import Rows
from nearkin.search.results import Neighbors
from nearkin.tables.model import Model

_CELL_WIDTH = 28


@dataclass(frozen=True)
class Explanation:
    id: Any
    label: Any  # None if the row has none
    prediction: Any  # made without the row itself
    tied: bool
    votes: pl.DataFrame  # label, share, neighbors; the largest share first
    neighbors: pl.DataFrame  # id, label, distance, share; nearest first
    columns: pl.DataFrame  # column, share of the distance to the neighbours; the largest first
    values: pl.DataFrame  # those columns' cells, in that order: the row, then each neighbour

    def cells(self, columns: int) -> list[list[str]]:
        """The first few columns of `values` as text short enough to set side by side."""
        return [[_brief(cell) for cell in row] for row in self.values[:, :columns].rows()]

    def to_dict(self) -> dict[str, Any]:
        own, *others = json.loads(self.values.write_json())  # Polars writes NaN as null
        pairs = zip(self.neighbors.to_dicts(), others, strict=True)
        return {
            "id": self.id,
            "label": self.label,
            "prediction": self.prediction,
            "tied": self.tied,
            "values": own,
            "votes": self.votes.to_dicts(),
            "neighbors": [neighbor | {"values": values} for neighbor, values in pairs],
            "columns": self.columns.to_dicts(),
        }


def _brief(cell: Any) -> str:
    text = "" if cell is None else f"{cell:.7g}" if isinstance(cell, float) else str(cell)
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 3] + "..."


def explain(
    model: Model, point: Rows, found: Neighbors, cells: pl.DataFrame, *, id: Any, label: Any
) -> Explanation:
    """`found` holds one point's neighbours, and `cells` its row of the table and then theirs."""
    rows, classes = found.rows[0], model.classes[found.rows]
    votes = model.vote(found.distances, classes)
    weights = weigh_neighbors(found.distances, classes, model.weights, model.class_weights)
    weights = np.ones(len(rows)) if weights is None else weights[0]
    neighbors = pl.DataFrame(
        {
            "id": model.ids.gather(rows),
            "label": model.labels.gather(classes[0]),
            "distance": found.distances[0],
            "share": weights / weights.sum(),
        }
    )
    tally = neighbors.group_by("label", maintain_order=True).agg(
        pl.sum("share"), neighbors=pl.len()
    )

    parts = _parts(_dense(point), _dense(model.index.take(rows)), model.index.metric)
    by_column = np.bincount(model.encoder.owners(), parts)
    columns = pl.DataFrame(
        {"column": model.features.names, "share": by_column / (by_column.sum() or 1)}
    ).sort("share", descending=True, maintain_order=True)
    return Explanation(
        id=id,
        label=label,
        prediction=model.labels[int(votes.winner[0])],
        tied=bool(votes.tied[0]),
        votes=tally.sort("share", descending=True, maintain_order=True),
        neighbors=neighbors,
        columns=columns,
        values=pl.DataFrame([cells[name] for name in columns["column"]]),
    )


def _dense(points: Rows) -> NDArray[np.float64]:
    return inputs.as_queries(points, sparse=False)


def _parts(point: NDArray[np.float64], others: NDArray[np.float64], metric: str) -> Any:
    """Each coordinate's term in the metric's sum, added up over the neighbours."""
    if metric == "cosine":  # half the squared distance between the unit vectors
        point, others = _unit(point), _unit(others)
    gaps = np.abs(others - point)
    gaps /= gaps.max() or 1
    if metric == "hamming":
        gaps = np.sign(gaps)
    elif metric == "chebyshev":
        gaps *= gaps == gaps.max(axis=1, keepdims=True)
    elif metric != "manhattan":
        gaps **= 2
    return gaps.sum(axis=0)


def _unit(points: NDArray[np.float64]) -> NDArray[np.float64]:
    lengths = np.hypot.reduce(points, axis=1, keepdims=True, initial=0)
    return points / np.where(lengths > 0, lengths, 1)
