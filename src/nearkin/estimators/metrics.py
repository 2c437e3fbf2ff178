"""From scikit-learn's metric parameters to the index that searches by them."""

import warnings
from typing import Any

import numpy as np
from sklearn.neighbors import VALID_METRICS, VALID_METRICS_SPARSE

from nearkin import distributed
from nearkin.estimators.external import ExternalIndex
from nearkin.search import inputs
from nearkin.search.index import Index
from nearkin.search.metrics import ALIASES, NAMES, Metric, resolve

METRIC_NAMES = {name for names in VALID_METRICS.values() for name in names}


def effective_metric(
    metric: Any, p: float | None, metric_params: dict[str, Any] | None
) -> tuple[Any, dict[str, Any]]:
    """The values of `effective_metric_` and `effective_metric_params_`."""
    params: dict[str, Any] = {
        name: value.copy() if isinstance(value, np.ndarray | list) else value
        for name, value in (metric_params or {}).items()
    }
    if "p" in params and p is not None:
        warnings.warn(
            "Parameter p is found in metric_params, so the estimator's own p is ignored.",
            SyntaxWarning,
            stacklevel=4,
        )
    if metric != "minkowski":
        return metric, params
    power, weights = params.pop("p", p), params.pop("w", None)
    name = resolve(metric, power).name
    if weights is None and name != metric:
        return name, params
    return metric, {**params, "p": power, "w": weights}


def check_algorithm(algorithm: str, metric: Any, params: dict[str, Any]) -> None:
    """Refuse what scikit-learn refuses, so that settings which work here also work there."""
    is_tree = algorithm.endswith("tree")
    if metric == "minkowski" and params["p"] < 1:
        if is_tree:
            raise ValueError(
                f'algorithm="{algorithm}" does not support 0 < p < 1 for the Minkowski metric. '
                'To resolve this problem either set p >= 1 or algorithm="brute".'
            )
        warnings.warn(
            "Mind that for 0 < p < 1, Minkowski metrics are not distance metrics. "
            "Continuing the execution with `algorithm='brute'`.",
            stacklevel=4,
        )
    unlisted = is_tree and isinstance(metric, str) and metric not in VALID_METRICS[algorithm]
    if unlisted or (algorithm == "kd_tree" and (callable(metric) or params.get("w") is not None)):
        raise ValueError(
            f"Metric {metric!r} not valid for algorithm={algorithm!r} with these parameters: "
            "leave algorithm at 'auto'"
        )


def kernel_metric(metric: Any, params: dict[str, Any]) -> Metric | None:
    """The metric as `Index` knows it, or None if scikit-learn has to measure."""
    if not isinstance(metric, str) or ALIASES.get(metric, metric) not in NAMES:
        return None
    if metric == "minkowski":
        return resolve(metric, params["p"]) if params["w"] is None and len(params) == 2 else None
    return None if params else resolve(metric)


def build_index(X: Any, metric: Any, params: dict[str, Any], n_jobs: int | None) -> Any:
    known = kernel_metric(metric, params)
    if distributed.is_dask(X):
        if known is None:
            raise ValueError(
                f"metric {metric!r} with these parameters cannot search a Dask array: "
                f"choose one of {', '.join(NAMES)}"
            )
        return distributed.ShardedIndex(X, known.name, p=known.p)
    sparse_names = VALID_METRICS_SPARSE["brute"]
    if inputs.is_sparse(X) and isinstance(metric, str) and metric not in sparse_names:
        raise ValueError(
            f"Metric {metric!r} not valid for sparse input. "
            f"Make X dense, or choose a function or one of {', '.join(sorted(sparse_names))}"
        )
    if known is None:
        return ExternalIndex(X, metric, params, n_jobs)
    return Index(X, known.name, p=known.p, n_jobs=n_jobs)
