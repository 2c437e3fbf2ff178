"""`LearnedNeighborsClassifier` and `LearnedNeighborsRegressor`: the table models as estimators."""

import numbers
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from nearkin import forks
from nearkin.estimators import state, targets, validation
from nearkin.estimators.base import COUNT, Estimator
from nearkin.estimators.parameters import learning
from nearkin.messages import unused
from nearkin.predict.recipe import Recipe
from nearkin.predict.scores import group_codes
from nearkin.predict.select import Settings
from nearkin.predict.targets import blank
from nearkin.progress import bar

if TYPE_CHECKING:
    from nearkin.files import Table
    from nearkin.predict.predictor import Answers

_WIDE = 128  # an array with more columns, and no gaps, is taken as one embedding


class _LearnedNeighbors(Estimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_neighbors": [COUNT, None],
        "learn": ["boolean", None],
        "categorical": ["array-like", None],
        "n_jobs": [numbers.Integral, None],
    }
    n_neighbors: int | None
    learn: bool | None
    categorical: Any
    n_jobs: int | None

    def __sklearn_is_fitted__(self) -> bool:
        return "_predictor" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _table(self, X: Any, *, reset: bool) -> "Table":
        """Columns are known by their places, as scikit-learn's are."""
        import polars as pl

        from nearkin import files

        forks.claim_polars()
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = files.read(X).frame.clone()
            if reset:
                self._columns = frame.columns
            elif self._columns == ["X"] and frame.width > 1:
                return files.read({"X": frame.to_numpy(order="c")})
        else:
            rows = validate_data(self, X, reset=reset, ensure_all_finite="allow-nan", order="C")
            if reset:
                is_embedding = (
                    rows.shape[1] > _WIDE and self.categorical is None and not np.isnan(rows).any()
                )
                self._columns = (
                    ["X"] if is_embedding else [f"x{place}" for place in range(rows.shape[1])]
                )
            is_embedding = len(self._columns) < rows.shape[1]
            frame = pl.DataFrame({"X": rows}) if is_embedding else pl.DataFrame(rows, orient="row")
        frame.columns = self._columns
        return files.read(frame)

    def _fit(self, X: Any, y: NDArray[Any], groups: Any, task: str, balanced: bool) -> None:
        import polars as pl

        from nearkin import files
        from nearkin.predict import fitting

        frame = self._table(X, reset=True).frame
        validation.check_lengths(frame.height, y)
        if frame.height < 2:
            raise ValueError(f"X has {frame.height} sample: give at least two rows")
        label, group = (unused(name, frame.columns) for name in ("target", "groups"))
        added = [pl.Series(label, y)]
        if groups is not None:
            added.append(pl.Series(group, group_codes(groups, len(y))))
        named = () if self.categorical is None else self.categorical
        learn = None if self.learn is None else bool(self.learn)
        recipe = Recipe(
            label=label,
            task=task,
            features=None if hasattr(X, "columns") else frame.columns,
            categorical=[each if isinstance(each, str) else frame.columns[each] for each in named],
            group=None if groups is None else group,
            settings=Settings(k=self.n_neighbors, learn=learn),
            balanced=balanced,
            n_jobs=self.n_jobs,
        )
        with bar("Learning the distance") as show:
            self._predictor = fitting.fit(
                files.read(frame.hstack(added)), recipe, progress=show
            ).predictor

    def _answer(self, X: Any, **options: Any) -> "Answers":
        check_is_fitted(self)
        self._predictor.model.index.n_jobs = self.n_jobs
        return self._predictor.answer(self._table(X, reset=False), **options)

    @property
    def settings_(self) -> Settings:
        """The `k`, `metric`, `weights`, `scale`, `relevance` and `learn` in use."""
        return self._predictor.settings

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the distance between two rows."""
        model, features = self._predictor.model, self._predictor.features.all
        pairs = zip(features, model.transform.overall(model.index), strict=True)
        shares = {
            part.name: share / len(each.parts) for each, share in pairs for part in each.parts
        }
        width = self.n_features_in_ // len(self._columns)
        return np.repeat([shares.get(name, 0) / width for name in self._columns], width)

    def neighbors(self, X: Any) -> NDArray[np.int64]:
        """For each row, the numbers of the training rows that vote on it, nearest first."""
        return self._answer(X, neighbors=True)["neighbors"]

    def unusual(self, X: Any) -> NDArray[np.bool_]:
        """Which rows are far from all the training rows, as about 1% of ordinary ones are."""
        answers = self._answer(X)
        return answers["unusual"] | answers["empty"]

    def _state(self) -> dict[str, Any]:
        from nearkin.predict import saving

        return {
            **super()._state(),
            "columns": self._columns,
            "width": self.n_features_in_,
            "predictor": saving.state(self._predictor),
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        from nearkin.predict import saving

        self._predictor, self._columns = saving.from_state(saved["predictor"]), saved["columns"]
        self.n_features_in_ = int(saved["width"])
        has_columns = type(self._columns) is list and set(self._predictor.features.names) <= set(
            self._columns
        )
        state.require(
            has_columns and len(self._columns) in (1, self.n_features_in_), "its columns are wrong"
        )
        state.require(
            (self._predictor.labels is None) == isinstance(self, RegressorMixin),
            "it has other targets",
        )


@learning
class LearnedNeighborsClassifier(ClassifierMixin, _LearnedNeighbors):
    """Classify by a vote of the nearest training rows, under a distance learned from the labels.

    The rows need no scaling or encoding. The model is that of `TableClassifier`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_LearnedNeighbors._parameter_constraints,
        "balanced": ["boolean"],
    }

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        learn: bool | None = None,
        categorical: Any = None,
        balanced: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.learn, self.categorical = n_neighbors, learn, categorical
        self.balanced, self.n_jobs = balanced, n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows of one of `groups` are held out together, so that the distance suits new groups."""
        with self._fitting() as draft:
            y = validation.as_targets(self, y)
            (labels,) = targets.labels_of(y if y.ndim == 1 else column_or_1d(y, warn=True))
            if blank(labels.names).any():
                raise ValueError("y holds blank labels: give every row a label, or drop those rows")
            draft._fit(X, labels.classes, groups, "classify", bool(self.balanced))
            draft.classes_ = labels.names
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The label of each row."""
        answers = self._answer(X)
        commonest = np.bincount(self._predictor.model.targets.values).argmax()
        return self.classes_[np.where(answers["empty"], commonest, answers["prediction"])]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Each row's calibrated probability of each of `classes_`."""
        return self._answer(X, probabilities=True)["probabilities"]

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "classes": self.classes_}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        self.classes_ = saved["classes"]
        state.require(self.classes_.shape == (len(self._predictor.labels),), "a class has no label")


@learning
class LearnedNeighborsRegressor(RegressorMixin, _LearnedNeighbors):
    """Predict the weighted mean of the nearest training rows, under a learned distance.

    The rows need no scaling or encoding. The model is that of `TableRegressor`.
    """

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        learn: bool | None = None,
        categorical: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.learn, self.categorical = n_neighbors, learn, categorical
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows of one of `groups` are held out together, so that the distance suits new groups."""
        with self._fitting() as draft:
            values = targets.as_numbers(column_or_1d(validation.as_targets(self, y), warn=True))
            draft._fit(X, values.astype(np.float64), groups, "regress", False)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The quantity of each row."""
        answers = self._answer(X)
        return np.where(
            answers["empty"], self._predictor.model.targets.values.mean(), answers["prediction"]
        )

    def predict_interval(self, X: Any) -> NDArray[np.float64]:
        """The low and the high end of each row's 80% interval, as two columns."""
        answers = self._answer(X)
        intervals = np.column_stack([answers["low"], answers["high"]])
        intervals[answers["empty"]] = np.quantile(self._predictor.model.targets.values, [0.1, 0.9])
        return intervals
