"""What the two table models share: fitting, predicting, filling, auditing and saving."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin import display, forks
from nearkin.columns import labels as labelling
from nearkin.columns import quantities
from nearkin.files import Table
from nearkin.files.frames import as_pandas
from nearkin.predict import evaluation, fitting
from nearkin.predict.fitting import Learning
from nearkin.predict.model import Progress
from nearkin.predict.recipe import Recipe
from nearkin.predict.select import Settings
from nearkin.progress import bar
from nearkin.search.inputs import check_count
from nearkin.tables import description, explanation, output, predicting, records
from nearkin.tables.explanation import Explanation
from nearkin.tables.fitted import Fitted
from nearkin.tables.predicting import Frame
from nearkin.tables.records import Prediction
from nearkin.tables.serving import Server


class TableModel:
    """What `TableClassifier` and `TableRegressor` share."""

    _task: ClassVar[str | None] = None

    def __init__(
        self,
        label: str | None = None,
        *,
        features: Iterable[str] | None = None,
        ignore: Iterable[str] = (),
        categorical: Iterable[str] = (),
        id: str | None = None,
        group: str | None = None,
        blank: Iterable[str] | None = None,
        learn: bool | None = None,
        k: int | None = None,
        metric: str | None = None,
        weights: str | None = None,
        scale: bool | None = None,
        relevance: bool | None = None,
        balanced: bool = False,
        task: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.label, self.id, self.group = label, id, group
        self.features = None if features is None else _names(features)
        self.ignore, self.categorical = _names(ignore), _names(categorical)
        self.blank = None if blank is None else _names(blank)
        self.learn, self.k, self.metric, self.weights = learn, k, metric, weights
        self.scale, self.relevance, self.balanced = scale, relevance, balanced
        self.task, self.n_jobs = task, n_jobs
        self._fitted: Fitted | None = None

    def fit(self, data: Any) -> Self:
        """Learn from the labelled rows of a table. If that fails, the model stays as it was."""
        with bar("Learning the distance") as show:
            return self._fit(data, None, show)

    def _fit(self, data: Any, new: Table | None, progress: Learning) -> Self:
        if self._task and self.task not in (None, self._task):
            raise ValueError(
                f"task is {self.task!r}, but a {type(self).__name__} can only {self._task}"
            )
        recipe = Recipe(
            label=self.label,
            task="regress" if self._task == "regress" else self.task,
            blank=self.blank,
            features=self.features,
            ignore=self.ignore,
            categorical=self.categorical,
            id=self.id,
            group=self.group,
            settings=Settings(
                self.k, self.metric, self.weights, self.scale, self.relevance, self.learn
            ),
            balanced=bool(self.balanced),
            n_jobs=self.n_jobs,
            refuses_quantities=self._task == "classify",
        )
        study = fitting.fit(predicting.read(data), recipe, new, progress)
        self._fitted = Fitted.of(study, data, self.blank, self.id)
        return self

    @property
    def _now(self) -> Fitted:
        if self._fitted is None:
            raise ValueError(f"this {type(self).__name__} has not been fitted: call fit first")
        self._fitted.predictor.model.index.n_jobs = self.n_jobs
        return self._fitted

    @property
    def _with_polars(self) -> Fitted:
        forks.claim_polars()
        return self._now

    @property
    def label_(self) -> str:
        """The label column, as the training table spells it."""
        return self._now.study.label

    @property
    def features_(self) -> dict[str, str]:
        """The kind of each column in use: number, date, place, list, boolean, category or text."""
        return {
            part.name: each.role for each in self._now.predictor.features.all for part in each.parts
        }

    @property
    def left_out_(self) -> dict[str, str]:
        """The reason why each other column is not used. A saved model has forgotten them."""
        return dict(self._now.study.left_out)

    @property
    def importance_(self) -> dict[str, float]:
        """Each column's share of the distance between two rows, the largest first."""
        return description.importance(self._now.predictor)

    @property
    def settings_(self) -> Settings:
        """The `k`, `metric`, `weights`, `scale`, `relevance` and `learn` in use."""
        return self._now.predictor.settings

    @property
    def row_count_(self) -> int:
        """The number of labelled rows."""
        return self._now.predictor.model.row_count

    def describe(self) -> str:
        """How each column is treated and how much it matters, the settings and the score."""
        return description.describe(self._with_polars)

    def __repr__(self) -> str:
        if self._fitted is None:
            return f"<{type(self).__name__} of {self.label!r}, not fitted>"
        settings, expected = self.settings_, self._fitted.predictor.expected
        distance = "learned" if settings.learn else settings.metric
        score = f"; expected {expected}" if expected else ""
        return (
            f"<{type(self).__name__} of {self.label_!r}: {self.row_count_:,} rows, "
            f"{distance} distance, k = {settings.k}{score}>"
        )

    def _repr_html_(self) -> str:
        features = [] if self._fitted is None else self._fitted.predictor.features.all
        roles = {each.title: each.role for each in features}
        shares = self.importance_.items() if features else ()
        rows = ((name, roles[name], f"{share:.0%}") for name, share in shares)
        return display.table(repr(self)[1:-1], ["column", "kind", "importance"], rows)

    def predict(
        self,
        data: Any,
        *,
        neighbors: bool = False,
        probabilities: bool = False,
        min_share: float = 0,
        progress: Progress = None,
    ) -> Frame:
        """The table with a `prediction` for each row, and whether the row is `unusual`.

        Classes add `vote_share`, `runner_up` and `tied`; a quantity adds `low` and `high`.
        """
        fitted = self._with_polars
        table = predicting.read(data, fitted.predictor.features.names)
        added = predicting.added_columns(
            fitted, table, neighbors, probabilities, min_share, progress
        )
        return predicting.result(fitted, data, table, added)

    def fill(
        self,
        data: Any,
        *,
        neighbors: bool = False,
        probabilities: bool = False,
        min_share: float = 0,
        progress: Progress = None,
    ) -> Frame:
        """As `predict`, but into the blank cells of the label column, which `filled` marks."""
        fitted, table = self._with_polars, predicting.read(data)
        fill, added = self._filling(table, neighbors, probabilities, min_share, progress)
        return predicting.result(fitted, data, table, added, fill)

    def _blank_rows(self, table: Table) -> NDArray[np.bool_]:
        fitted = self._now
        known = fitted.predictor.labels
        label = fitted.predictor.features.label_column(table, self.label_)
        found = labelling.read_labels(table, label, fitted.blank, known, as_numbers=known is None)
        return found.places < 0

    def _filling(
        self,
        table: Table,
        neighbors: bool,
        probabilities: bool,
        min_share: float,
        progress: Progress,
    ) -> tuple[pl.Series, pl.DataFrame]:
        """The new cells of the label column, null elsewhere, and the columns that go with them."""
        fitted = self._now
        label = table.column(self.label_)
        is_blank = self._blank_rows(table)
        blank = np.flatnonzero(is_blank)
        found = predicting.added_columns(
            fitted, table.take(blank), neighbors, probabilities, min_share, progress
        )
        if fitted.predictor.labels is None:
            found = quantities.rounded(found, fitted.predictor.model.targets.values)
        fill, *others = output.spread(found, blank, len(table))
        if fitted.predictor.labels is None and table.frame[label].dtype == pl.String:
            fill = quantities.spelt(table, label, np.flatnonzero(~is_blank), fill)
        return fill.rename(label), pl.DataFrame([fill.is_not_null().rename("filled"), *others])

    def predict_one(self, record: Any) -> Prediction:
        """The answer that `predict` would give for one row, in far less time.

        Any number of threads may call this at once.
        """
        return Server.of(self._now).answer(record)

    def _evaluate(self, test: Any) -> Any:
        fitted = self._with_polars
        if test is None:
            return evaluation.held_out(fitted.predictor)
        return evaluation.on_table(
            fitted.predictor, predicting.read(test), self.label_, fitted.blank
        )

    def audit(self) -> Frame:
        """A frame of the training rows whose label is in doubt, most suspect first.

        The columns are `row`, `id` if the table has ids, `label`, `suggested`, `suspicion` (from 0
        to 1) and `identical_to` (a copy with another label).
        """
        fitted = self._with_polars
        listed, positions, _ = explanation.suspects(fitted)
        if fitted.pandas_index is None:
            return listed
        frame = as_pandas(listed).assign(
            **predicting.as_given(fitted, listed["label", "suggested"])
        )
        frame["row"] = fitted.pandas_index[positions].to_flat_index()
        return frame.set_axis(fitted.pandas_index[positions])

    def explain(self, id: Any = None, *, number: Any = None, k: int | None = None) -> Explanation:
        """Why a row gets its prediction: the neighbours that carry the vote, and the columns.

        Parameters
        ----------
        id
            A new row, as a dict, a pandas row or a frame of one row. Or a training row's id, which
            is its number if the table has no ids. A labelled row is not its own neighbour.
        number
            A training row's number, or its label in a pandas index.
        k : int, optional
            The neighbours that vote and are shown, in place of the model's.
        """
        fitted, k = self._with_polars, None if k is None else check_count(k)
        is_record = not isinstance(id, tuple) or hasattr(id, "_asdict")
        if is_record and (records.as_record(id) is not None or hasattr(id, "columns")):
            row = predicting.read(
                id if hasattr(id, "columns") else [id], fitted.predictor.features.names
            )
            if len(row) != 1:
                raise ValueError(f"the table has {len(row):,} rows: explain one at a time")
            return explanation.explain(fitted, row, k)
        return explanation.explain(fitted, fitted.position(id, number), k)

    def _state(self) -> dict[str, Any]:
        return self._with_polars.state()

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        forks.claim_polars()
        try:
            fitted = Fitted.from_state(state)
        except (
            AttributeError,
            LookupError,
            OverflowError,
            TypeError,
            ValueError,
            pl.exceptions.PolarsError,
        ) as error:
            raise ValueError(
                f"the table model is incomplete or malformed: {error!s:.200}"
            ) from error
        predictor = fitted.predictor
        if (predictor.labels is None) != (cls._task == "regress"):
            raise ValueError(f"the table model is not a {cls.__name__}")
        settings = {"learn": True} if predictor.settings.learn else predictor.settings._asdict()
        restored = cls(
            fitted.study.label,
            features=predictor.features.names,
            categorical=[each.name for each in predictor.features.all if each.role == "category"],
            id=fitted.id_column,
            blank=fitted.blank,
            balanced=predictor.balanced,
            task=cls._task,
            n_jobs=predictor.model.index.n_jobs,
            **settings,
        )
        restored._fitted = fitted
        return restored


def _names(columns: Iterable[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else [str(name) for name in columns]
