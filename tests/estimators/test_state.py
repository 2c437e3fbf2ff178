import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import nearkin
from nearkin import KNeighborsClassifier, KNeighborsClassifierCV, KNeighborsRegressor

X = np.random.default_rng(0).random((30, 3))
FRAME, Y = pd.DataFrame(X, columns=list("abc")), np.arange(30) % 3
GRAPH = nearkin.KNeighborsTransformer().fit_transform(X)


def answers(model, rows):
    methods = [name for name in ("kneighbors", "predict", "predict_proba") if hasattr(model, name)]
    fitted = ("feature_names_in_", "effective_metric_params_", "classes_", "cv_results_")
    return [
        model.get_params(),
        *(getattr(model, name)(rows) for name in methods),
        *(getattr(model, name, None) for name in fitted),
    ]


@pytest.mark.parametrize(
    ("model", "rows", "y"),
    [
        (KNeighborsClassifier(class_weight={1: 3}, ties="nearest"), X, Y),
        (KNeighborsClassifier(metric="cosine"), FRAME, pd.Series(list("xyz") * 10)),
        (KNeighborsClassifier(p=3), X, np.c_[Y, Y % 2]),
        (KNeighborsClassifier(metric="precomputed"), GRAPH, Y),
        (KNeighborsRegressor(metric_params={"w": np.arange(3.0)}), X, X),
        (KNeighborsRegressor(weights="softmax"), sparse.csr_array(X), Y),
        (KNeighborsClassifierCV([3, 5], metric=["l1", "canberra"]), X, Y),
        (nearkin.NearestNeighbors(radius=np.inf, p=np.inf), X, None),
        (nearkin.KNeighborsTransformer(mode="connectivity"), FRAME, None),
    ],
)
def test_a_saved_model_answers_as_before(model, rows, y, tmp_path):
    nearkin.save(model.fit(rows, y), tmp_path / "model")
    np.testing.assert_equal(answers(nearkin.load(tmp_path / "model"), rows), answers(model, rows))


def test_a_restored_model_grows_without_touching_the_original():
    model = KNeighborsRegressor(1).fit(X[:10], Y[:10]).partial_fit(X[10:20], Y[10:20])
    twin = KNeighborsRegressor._from_state({**model._state(), "rows": nearkin.Index(X[:20])})
    model.partial_fit(X[20:], Y[20:]).predict(X)
    twin.partial_fit(X[20:], -Y[20:])
    assert_array_equal(twin.predict(X[20:]), -Y[20:])
    assert_array_equal(model.predict(X), Y)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": lambda a, b: 1.0},
        {"weights": np.ones_like},
        {"scoring": lambda model, rows, y: 1.0},
    ],
)
def test_code_cannot_be_saved(options):
    model = KNeighborsClassifierCV([1], **options).fit(X, Y)
    with pytest.raises(ValueError, match=f"cannot save a model whose {next(iter(options))} is"):
        model._state()


def without_a_row():
    index = nearkin.Index(X)
    index.remove([0])
    return index


@pytest.mark.parametrize(
    "change",
    [
        {"params": {"n_neighbors": -1}},
        {"params": {"unheard_of": 1}},
        {"params": {"class_weight": {0: -1}}},
        {"metric": "cosine"},
        {"metric": "pyfunc", "metric_params": {"func": "os.system"}, "rows": X},
        {"metric": "seuclidean", "metric_params": {"V": np.ones(2)}, "rows": X},
        {"metric_params": None},
        {"rows": X},
        {"rows": nearkin.Index(X[:20])},
        {"rows": without_a_row()},
        {"feature_names": np.array(["a"])},
        {"outputs": []},
        {"outputs": [{"labels": np.arange(2), "classes": Y}]},
        {"outputs": [{"labels": np.arange(3), "classes": Y - 1}]},
        {"outputs": [{"labels": np.array([2, 1, 0]), "classes": Y}]},
        {"outputs": [{"labels": np.arange(3)}]},
        {"scores": np.zeros(5)},
        {"tried": {"metric": ["l2"], "n_neighbors": [30], "weights": ["uniform", "distance"]}},
    ],
)
def test_an_inconsistent_state_is_refused(change):
    state = KNeighborsClassifierCV([3]).fit(X, Y)._state()
    with pytest.raises(ValueError, match="not a consistent KNeighborsClassifierCV"):
        KNeighborsClassifierCV._from_state(state | change)
