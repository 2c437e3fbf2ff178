"""`TableClassifier`: label the rows of a table as people keep it, and say why."""

import numbers
import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import polars as pl

from nearkin import files
from nearkin.files import Table
from nearkin.files.cells import only
from nearkin.messages import quote
from nearkin.predict import audit, sweep
from nearkin.predict.vote import WEIGHTINGS
from nearkin.search import inputs, metrics
from nearkin.search.kernels import pool
from nearkin.tables import description, evaluation, explanation, origin, results
from nearkin.tables.evaluation import Evaluation
from nearkin.tables.explanation import Explanation
from nearkin.tables.labels import read_labels
from nearkin.tables.model import METRICS, Model
from nearkin.tables.origin import Origin, Request
from nearkin.tables.roles import Wishes
from nearkin.tables.tuning import Settings, largest_k

_SCORED_ROWS = 100_000  # above this, leave-one-out scores a seeded sample against all the rows

Progress = Callable[[int], object] | None


class TableClassifier:
    """k-nearest-neighbour classification of a table with mixed columns and missing cells.

    Wherever a table is taken, it may be a path, a pandas, Polars or Arrow frame, or a
    `nearkin.files.Table`. Rows with a blank `label` are not learnt from. Ids, constants and free
    text are left out unless `features`, `ignore` or `categorical` say otherwise. `id` names the
    rows, and `group` makes tuning and scoring leave out whole groups.

    `k`, `metric`, `weights`, `scale` (whether to standardise) and `relevance` (whether to weigh
    columns by what they say about the label) are chosen by leave-one-out unless given. A given `k`
    asks for plain kNN: by default, every neighbour and every column then counts alike. `balanced`
    gives every class the same total weight. A tied vote goes to the nearest neighbour.
    """

    def __init__(
        self,
        label: str | None = None,
        *,
        features: Iterable[str] | None = None,
        ignore: Iterable[str] = (),
        categorical: Iterable[str] = (),
        id: str | None = None,
        group: str | None = None,
        k: int | None = None,
        metric: str | None = None,
        weights: str | None = None,
        scale: bool | None = None,
        relevance: bool | None = None,
        balanced: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.label, self.id, self.group = label, id, group
        self.features = None if features is None else _names(features)
        self.ignore, self.categorical = _names(ignore), _names(categorical)
        self.k, self.metric, self.weights, self.scale = k, metric, weights, scale
        self.relevance, self.balanced, self.n_jobs = relevance, balanced, n_jobs
        self._fitted: Model | None = None
        self._remembered: Origin | None = None

    def fit(self, data: Any) -> Self:
        request = Request(
            self.label,
            self.id,
            self.group,
            Wishes(self.features, self.ignore, self.categorical, {}, self.scale is False),
            self._settings(),
            bool(self.balanced),
            self.n_jobs,
        )
        borrowed = not isinstance(data, str | os.PathLike | Table)
        self._fitted, self._remembered = origin.fit(files.read(data), request, borrowed=borrowed)
        return self

    def _settings(self) -> Settings:
        pool.check_jobs(self.n_jobs)
        metric = self.metric and metrics.ALIASES.get(self.metric, self.metric)
        for name, value, choices in (
            ("metric", metric, METRICS),
            ("weights", self.weights, WEIGHTINGS),
        ):
            if value is not None and value not in choices:
                raise ValueError(f"unknown {name} {value!r}: choose one of {', '.join(choices)}")
        for name, switch in ("scale", self.scale), ("relevance", self.relevance):
            if not isinstance(switch, bool | None):
                raise TypeError(
                    f"{name} is {switch!r}: give True, False, or None to have it chosen"
                )
        if self.relevance and self.scale is False:
            raise ValueError(
                "relevance weighs standardised columns: turn scale on, or relevance off"
            )
        k = None if self.k is None else inputs.check_count(self.k)
        return Settings(k, metric, self.weights, self.scale, self.relevance)

    @property
    def _model(self) -> Model:
        if self._fitted is None:
            raise ValueError("this TableClassifier has not been fitted: call fit first")
        self._fitted.index.n_jobs = self.n_jobs
        return self._fitted

    @property
    def _origin(self) -> Origin:
        if self._model and self._remembered is None:
            raise ValueError("a saved model does not keep its table: fit to the table again")
        assert self._remembered is not None
        return self._remembered

    @property
    def label_(self) -> str:
        """The label column, as the training table spells it."""
        return self._model.label

    @property
    def classes_(self) -> list[Any]:
        return self._model.labels.to_list()

    @property
    def features_(self) -> dict[str, str]:
        """The kind of each column in use: number, date, list, boolean or category."""
        kinds = {each.name: each.type.kind for each in self._model.features.all}
        return {name: "category" if kind == "text" else kind for name, kind in kinds.items()}

    @property
    def left_out_(self) -> dict[str, str]:
        """The reason why each other column is not used."""
        return dict(self._origin.left_out)

    @property
    def settings_(self) -> Settings:
        """The `k`, `metric`, `weights`, `scale` and `relevance` in use."""
        return self._model.settings

    @property
    def row_count_(self) -> int:
        """The number of labelled rows."""
        return len(self._model.classes)

    def describe(self) -> str:
        """How each column is treated and which settings were chosen."""
        return description.describe(self._model, self._remembered)

    def __repr__(self) -> str:
        if self._fitted is None:
            return f"<TableClassifier of {self.label!r}, not fitted>"
        return f"<TableClassifier of {self.label_!r}, {self.row_count_:,} rows, {self.settings_}>"

    def predict(
        self, data: Any, *, neighbors: bool = False, min_share: float = 0, progress: Progress = None
    ) -> Any:
        """`data` with `prediction`, `vote_share`, `runner_up`, `tied` and perhaps `neighbors`.

        A pandas frame gives one back, and anything else a Polars frame. A prediction is blank if
        its share of the vote is under `min_share`. `progress` is as in `Index.search`.
        """
        table = files.read(data)
        return results.beside(data, table, self._answers(table, neighbors, min_share, progress))

    def fill(
        self, data: Any, *, neighbors: bool = False, min_share: float = 0, progress: Progress = None
    ) -> Any:
        """As `predict`, but into the blank cells of the label column, which `filled` marks."""
        table, model = files.read(data), self._model
        label = table.column(model.label)
        blank = np.flatnonzero(read_labels(table, label, model.labels).classes < 0)
        found = self._answers(table.take(blank), neighbors, min_share, progress)
        labels, *others = results.spread(found, blank, len(table))
        added = pl.DataFrame([labels.is_not_null().rename("filled"), *others])
        return results.beside(data, table, added, fill=labels.rename(label))

    def _answers(
        self, table: Table, neighbors: bool, min_share: float, progress: Progress
    ) -> pl.DataFrame:
        if not isinstance(min_share, numbers.Real) or not 0 <= min_share <= 1:
            raise ValueError(f"min_share is {min_share!r}: give a share from 0 to 1, such as 0.8")
        model = self._model
        found, blind = model.search(model.features.read(table), model.k, progress)
        if blind.any():
            warnings.warn(
                f"{table.where(int(blind.argmax()))} {model.blindness}, so it is left blank "
                f"({blind.sum():,} such in {len(table):,} rows)",
                stacklevel=3,
            )
        votes = model.vote(found.distances, model.classes[found.rows])
        answers = results.answers(model.labels, votes, blind, min_share)
        if neighbors:
            return answers.hstack([results.neighbor_ids(model.ids, found.rows, blind)])
        return answers

    def evaluate(self, test: Any = None) -> Evaluation:
        """Scores on the labelled rows of `test`, or else by leaving out each row or group."""
        if test is not None:
            return self._evaluate_on(files.read(test))
        model, source = self._model, self._origin
        k = max(model.k, min(sweep.LARGEST_DEFAULT_K, self._check_others(model.k, source.groups)))
        left = source.leave_out(model, k, by_group=True, rows=_SCORED_ROWS)
        return evaluation.evaluate(
            model,
            left,
            source.blind[left.rows],
            method="leave-one-out" if source.groups is None else "leave-group-out",
            labels=self.classes_,
            labelled_rows=self.row_count_,
            used_for_tuning=bool(source.tuned),
        )

    def _evaluate_on(self, table: Table) -> Evaluation:
        model = self._model
        label = table.column(model.label)
        labels, classes = read_labels(table, label, model.labels)
        rows = np.flatnonzero(classes >= 0)
        if not len(rows):
            raise ValueError(f"{table.where(column=label)} has no labels to score: fill some in")
        if (unknown := classes >= len(model.labels)).any():
            first = int(unknown.argmax())
            name = labels[int(classes[first])]
            warnings.warn(
                f"{table.where(first, label)}: no training row is {quote(name)}, so it cannot be "
                f"predicted ({unknown.sum():,} such rows count as wrong)",
                stacklevel=3,
            )
        k = max(model.k, min(sweep.LARGEST_DEFAULT_K, self.row_count_))
        found, blind = model.search(model.features.read(table.take(rows)), k)
        return evaluation.evaluate(
            model,
            sweep.LeftOut(rows, classes[rows], found, model.classes[found.rows], None),
            blind,
            method="test",
            labels=labels.to_list(),
            labelled_rows=len(rows),
            used_for_tuning=False,
        )

    def _check_others(self, k: int, groups: Any = None) -> int:
        """The most neighbours that every row has once it, or its group, is left out."""
        largest = largest_k(self.row_count_, groups)
        if k > largest:
            raise ValueError(
                f"k is {k} but leaving out a {'row' if groups is None else 'group'} of "
                f"{self._origin.table.name} leaves {largest:,} labelled: lower k or label more rows"
            )
        return largest

    def audit(self) -> pl.DataFrame:
        """The training rows whose label is in doubt, most suspect first.

        The columns are `row`, `id` if the table has ids, `label`, `suggested`, `suspicion` (from
        0 for a tied vote to 1 for a unanimous one) and `identical_to` (a copy with another label).
        """
        model, source = self._model, self._origin
        k = min(max(model.k, audit.DEFAULT_K), self._check_others(1))
        k = min(k, model.k) if self.k is not None else k
        left = source.leave_out(model, k, by_group=False, rows=None)
        found = audit.suspects(left, k, model.class_weights)
        rows = found.rows
        twins = only(pl.Series(found.twin), pl.Series(found.twin >= 0))
        suspects = pl.DataFrame(
            {
                "row": source.table.rows[source.labelled[rows]],
                "id": model.ids.gather(rows),
                "label": model.labels.gather(model.classes[rows]),
                "suggested": model.labels.gather(found.suggested),
                "suspicion": found.suspicion.round(4),
                "identical_to": model.ids.gather(twins),
            }
        ).filter(~source.blind[rows])
        return suspects.drop("id") if source.id_column is None else suspects

    def explain(
        self, id: Any = None, *, number: int | None = None, k: int | None = None
    ) -> Explanation:
        """Why a row of the training table, labelled or not, gets the vote that it does.

        Give its `id` (its row number, if the table has no ids) or its row `number`. A labelled row
        is not its own neighbour, and nor is its group. `k` defaults to the model's.
        """
        model, source = self._model, self._origin
        k, table = model.k if k is None else k, source.table
        position = source.position(id, number)
        cells = model.features.read(table.take(np.array([position])))
        point = model.encoder.encode(cells)
        if model.blind(cells, point)[0]:
            raise ValueError(f"{table.where(position)} {model.blindness}: explain another row")
        own, label = np.flatnonzero(source.labelled == position), None
        if len(own):
            groups = source.groups if k == model.k else None
            self._check_others(k, groups)
            found = model.index.search_self(k, rows=own, groups=groups)
            label = model.labels[int(model.classes[own[0]])]
        else:
            found = model.index.search(point, k)
        shown = table.frame[np.append(position, source.labelled[found.rows[0]])]
        return explanation.explain(model, point, found, shown, id=source.ids[position], label=label)

    def _state(self) -> dict[str, Any]:
        return self._model.state()

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = Model.from_state(state)
        restored = cls(
            model.label,
            features=model.features.names,
            categorical=[
                each.name for each in model.features.categorical if each.type.kind == "text"
            ],
            balanced=model.balanced,
            n_jobs=model.index.n_jobs,
            **model.settings._asdict(),
        )
        restored._fitted = model
        return restored


def _names(columns: Iterable[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else [str(name) for name in columns]
