"""`TableClassifier` and `TableRegressor`: predict a column of a table as people keep it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.results import Evaluation, RegressionEvaluation
from nearkin.tables import predicting
from nearkin.tables.base import TableModel
from nearkin.tables.parameters import table_model
from nearkin.tables.serving import Server


@table_model
class TableClassifier(TableModel):
    """Label the rows of a table by a vote of the most similar labelled rows.

    Columns may hold numbers, dates, categories, text, places and embeddings, with gaps. Rows tied
    at the k-th distance share the last places, so the order of the rows never matters.

    Examples
    --------
    >>> model = TableClassifier("kind", k=1).fit({"size": [1, 9], "kind": ["small", "large"]})
    >>> model.predict_one({"size": 8}).prediction
    'large'
    """

    _task = "classify"

    @property
    def classes_(self) -> list[Any]:
        """The labels, lowest first."""
        return Server.of(self._now).labels.copy()

    def predict_proba(self, data: Any) -> NDArray[np.float64]:
        """Each row's calibrated probability of each of `classes_`.

        A row with no known value gets the classes' shares of the training rows.
        """
        predictor = self._with_polars.predictor
        answers = predictor.answer(
            predicting.read(data, predictor.features.names), probabilities=True
        )
        return answers["probabilities"]

    def evaluate(self, test: Any = None) -> Evaluation:
        """Scores on the labelled rows of `test`, or else on training rows that are held out."""
        return self._evaluate(test)


@table_model
class TableRegressor(TableModel):
    """Predict a quantity as the weighted mean of the most similar rows, with an 80% interval.

    It takes the columns, and has the methods, of `TableClassifier`.

    Examples
    --------
    >>> model = TableRegressor("price", k=2).fit({"area": [40, 50, 90], "price": [10, 14, 30]})
    >>> model.predict_one({"area": 44}).prediction
    12.0
    """

    _task = "regress"

    def evaluate(self, test: Any = None) -> RegressionEvaluation:
        """Scores on the labelled rows of `test`, or else on training rows that are held out."""
        return self._evaluate(test)


def for_its_task(fitted: TableModel) -> TableClassifier | TableRegressor:
    """The same model, as the class for the task that it took."""
    kind = TableRegressor if fitted._now.predictor.labels is None else TableClassifier
    model: Any = object.__new__(kind)
    vars(model).update(vars(fitted))
    return model
