"""Users' X and y become arrays, with scikit-learn's conversions, errors and warnings.

scikit-learn's validation takes far longer than a small search, so plain arrays go round it: it is
called to convert other containers, and to put a fault into words. The index checks X's values.
"""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import validate_data

from nearkin.distributed import is_dask
from nearkin.predict.targets import as_labels
from nearkin.search import inputs
from nearkin.search.metrics import Metric


def as_features(estimator: Any, X: Any, *, reset: bool) -> Any:
    """A 2-D array, dense, sparse or Dask. `reset` records its columns; else they are checked."""
    if type(X) is list:
        with contextlib.suppress(TypeError, ValueError):
            X = inputs.as_rows(X, "X")
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        if "feature_names_in_" not in vars(estimator):
            if reset:
                estimator.n_features_in_ = X.shape[1]
            if X.shape[1] == estimator.n_features_in_:
                return X
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    if is_dask(X):
        if X.ndim != 2:
            raise ValueError(f"X has shape {X.shape}: give a 2-D array with a row for each point")
        as_features(estimator, np.zeros((1, X.shape[1])), reset=reset)
        return X
    rows = validate_data(estimator, X, reset=reset, accept_sparse=True, ensure_all_finite=False)
    if isinstance(rows, np.ndarray) and rows.dtype == np.float64:
        largest = max(np.fmax.reduce(rows, axis=None), -np.fmin.reduce(rows, axis=None))
        if 2**53 <= largest < np.inf:
            inputs.as_rows(X, "X")  # refuses integers that the conversion has rounded
    return rows


def refuse_gaps(X: Any, metric: Any) -> None:
    """After an index refused X: if a value is why, say so in both libraries' words."""
    if X is None or is_dask(X) or metric == "nan_euclidean":
        return
    try:
        rows = inputs.as_rows(X, "X")
        inputs.check_all(rows, "X", 1)
        if metric == "haversine" and rows.shape[1] == 2:
            inputs.check_angles(rows, "X", Metric(metric))
    except ValueError as place:
        try:
            assert_all_finite(X.tocsr() if inputs.is_sparse(X) else X, input_name="X")
        except ValueError as summary:
            raise ValueError(f"{summary} {place}") from None
        raise place from None


def as_targets(estimator: Any, y: Any) -> NDArray[Any]:
    """A 1-D or 2-D array, which may be `y` itself."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None"
        )
    if type(y) is not np.ndarray:
        if np.ma.is_masked(y):
            raise ValueError("y has masked cells: fill them in or drop their rows")
        is_polars_text = str(getattr(y, "dtype", "")) == "String"
        if is_polars_text or (type(y) is list and set(map(type, y)) == {str}):
            return as_labels(y, "y")
    values = np.asarray(y) if type(y) is list or hasattr(y, "__array__") else np.empty(())
    kind = values.dtype.kind
    if values.ndim == 1 and kind in "OT":
        return values.astype(object, copy=False)  # gaps are found among the distinct labels
    is_plain = values.ndim in (1, 2) and 0 not in values.shape[1:]
    if is_plain and (kind in "biuU" or (kind == "f" and np.isfinite(values).all())):
        return values
    return check_array(y, ensure_2d=False, dtype=None, input_name="y", estimator=estimator)


def check_lengths(row_count: int, y: NDArray[Any]) -> None:
    if row_count != len(y):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{row_count}, {len(y)}]"
        )
