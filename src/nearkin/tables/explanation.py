"""`explain` and `audit`, in the user's own cells."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nearkin import display
from nearkin.files import Table
from nearkin.files.cells import only
from nearkin.files.frames import as_pandas
from nearkin.predict import audit, explanation
from nearkin.tables.fitted import SAVED, Fitted

_CELL_WIDTH, _COLUMNS_BESIDE = 28, 12


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why a row gets its prediction. The frames are Polars, or pandas if the training table was."""

    id: Any  # None for a new row
    label: Any  # None if the row has none
    prediction: Any  # made without the row itself
    tied: bool
    interval: tuple[float, float] | None  # of a quantity
    unlisted_share: float  # of the vote, held by further or tied rows
    frames: dict[str, pl.DataFrame]
    in_pandas: bool = False

    def _frame(self, name: str) -> Any:
        return as_pandas(self.frames[name]) if self.in_pandas else self.frames[name]

    @property
    def votes(self) -> Any:
        """`label`, `share` and `neighbors`, the largest share first. Empty for a quantity."""
        return self._frame("votes")

    @property
    def neighbors(self) -> Any:
        """`id`, `label`, `distance` and `share` of the vote, nearest first."""
        return self._frame("neighbors")

    @property
    def columns(self) -> Any:
        """Each `column` with its `share` of the distance, the largest first."""
        return self._frame("columns")

    @property
    def values(self) -> Any:
        """Those columns' cells, in that order: the row, then each neighbour."""
        return self._frame("values")

    def cells(self, columns: int) -> list[list[str]]:
        """The first few columns of `values` as text short enough to set side by side."""
        return [[_brief(cell) for cell in row] for row in self.frames["values"][:, :columns].rows()]

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain values, as `explain --json` prints it."""
        own, *others = json.loads(self.frames["values"].write_json())  # Polars writes NaN as null
        pairs = zip(self.frames["neighbors"].to_dicts(), others, strict=True)
        return {
            **{
                name: getattr(self, name)
                for name in ("id", "label", "prediction", "tied", "interval", "unlisted_share")
            },
            "values": own,
            "votes": self.frames["votes"].to_dicts(),
            "neighbors": [neighbor | {"values": values} for neighbor, values in pairs],
            "columns": self.frames["columns"].to_dicts(),
        }

    def _repr_html_(self) -> str:
        own, *others = self.cells(_COLUMNS_BESIDE)
        rows = [(self.id, self.label, "this row", None, *own)]
        rows += [
            (*each, *cells)
            for each, cells in zip(self.frames["neighbors"].rows(), others, strict=True)
        ]
        header = [
            *self.frames["neighbors"].columns,
            *self.frames["values"].columns[:_COLUMNS_BESIDE],
        ]
        return display.table(repr(self)[1:-1], header, rows)

    def __repr__(self) -> str:
        row = "a new row" if self.id is None else f"row {self.id!r}"
        columns = ", ".join(map(repr, self.frames["columns"]["column"][:3]))
        return (
            f"<Explanation of {row}: {self.prediction!r}, "
            f"by {len(self.frames['neighbors'])} neighbours shown, mostly on {columns}>"
        )


def _brief(cell: Any) -> str:
    text = "" if cell is None else f"{cell:.7g}" if isinstance(cell, float) else str(cell)
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 3] + "..."


def _targets(fitted: Fitted, values: Any) -> pl.Series:
    labels = fitted.predictor.labels
    return pl.Series(values) if labels is None else labels.gather(values)


def explain(fitted: Fitted, row: Table | int, k: int | None) -> Explanation:
    """For a new row, or for a position in the training table."""
    predictor, table = fitted.predictor, fitted.study.table
    own, name = (
        (None, None) if isinstance(row, Table) else (fitted.stored_row(row), fitted.ids[row])
    )
    row = (
        predictor.features.lined_up(row) if isinstance(row, Table) else table.take(np.array([row]))
    )
    if not all(map(row.has, predictor.features.names)) and row.name == SAVED:
        raise ValueError(
            "a saved model does not keep this row's every cell: pass the row itself, as a dict"
        )
    if own is None:
        ((predictor, _, cells, _),) = predictor.divide(row)
    else:
        cells = predictor.features.read(row)
    if predictor.is_empty(cells)[0]:
        raise ValueError(f"{row.where(0)} {predictor.why_empty}: explain another row")
    why = explanation.explain(predictor, cells, own, k)
    targets = predictor.model.targets.values
    positions = fitted.study.labelled[predictor.ranks[why.rows]]

    votes = pl.DataFrame(schema={"label": pl.Float64, "share": pl.Float64, "neighbors": pl.Int64})
    if why.class_shares is not None and why.class_rows is not None:
        counts = why.class_rows.round(6)
        counts = counts.astype(np.int64) if (counts == counts.round()).all() else counts
        voted = np.flatnonzero(why.class_rows)
        voted = voted[np.lexsort((voted != why.answers["prediction"][0], -why.class_shares[voted]))]
        votes = pl.DataFrame(
            {
                "label": _targets(fitted, voted),
                "share": why.class_shares[voted],
                "neighbors": counts[voted],
            }
        )
    neighbors = {
        "id": fitted.ids.gather(positions),
        "label": _targets(fitted, targets[why.rows]),
        "distance": why.distances,
        "share": why.shares,
    }
    parts = [
        (part.name, share / len(each.parts))
        for each, share in zip(predictor.features.all, why.columns, strict=True)
        for part in each.parts
    ]
    parts.sort(key=lambda pair: -pair[1])
    shown = pl.Series(positions, dtype=pl.get_index_type())
    frames = {
        "votes": votes,
        "neighbors": pl.DataFrame(neighbors),
        "columns": pl.DataFrame(parts, ["column", "share"], orient="row"),
        "values": pl.DataFrame([_beside(row, table, shown, name) for name, _ in parts]),
    }
    return Explanation(
        id=name,
        label=None if own is None else _targets(fitted, targets[[own]])[0],
        prediction=_targets(fitted, why.answers["prediction"])[0],
        tied=bool(why.answers.get("tied", [False])[0]),
        interval=(float(why.answers["low"][0]), float(why.answers["high"][0]))
        if "low" in why.answers
        else None,
        unlisted_share=round(max(1 - float(why.shares.sum()), 0), 9),
        frames=frames,
        in_pandas=fitted.pandas_index is not None,
    )


def _beside(row: Table, table: Table, positions: pl.Series, name: str) -> pl.Series:
    """A column's cell of the row, then its neighbours'. A saved model has no lists."""
    own = row.cells(row.column(name))
    others = (
        table.cells(name)[positions] if name in table.frame.columns else own.clear(len(positions))
    )
    if own.dtype == others.dtype:
        return pl.concat([own, others]).alias(name)
    try:
        both = pl.concat([own.to_frame(), others.to_frame()], how="vertical_relaxed").to_series()
    except pl.exceptions.PolarsError:
        both = pl.Series(
            [None if cell is None else str(cell) for cell in (*own.to_list(), *others.to_list())]
        )
    return both.alias(name)


def suspects(fitted: Fitted, most_rows: int | None = None) -> tuple[pl.DataFrame, Any, int]:
    """The audit's list, the listed rows' positions in the table, and how many rows it looked at."""
    if fitted.predictor.model.copies is None:
        raise ValueError(
            "a model of format version 1 does not keep its table: fit to the table again"
        )
    found = audit.suspects(fitted.predictor, most_rows)
    positions = fitted.positions(found.rows)
    copies = only(pl.Series(fitted.positions(found.copies)), pl.Series(found.copies >= 0))
    listed = pl.DataFrame(
        {
            "row": fitted.row_names.gather(positions),
            "id": fitted.ids.gather(positions),
            "label": _targets(fitted, fitted.predictor.model.targets.values[found.rows]),
            "suggested": _targets(fitted, found.suggested),
            "suspicion": found.suspicion.round(4),
            "identical_to": fitted.ids.gather(copies),
        }
    )
    return listed.drop("id") if fitted.id_column is None else listed, positions, found.audited
