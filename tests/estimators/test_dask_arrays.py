import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearkin import KNeighborsClassifier, KNeighborsClassifierCV, KNeighborsRegressor

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.integers(3, size=(50, 4)), RANDOM.integers(3, size=(21, 4))
Y = np.array(["a", "b", "c"])[RANDOM.integers(3, size=50)]
SHARDED, LAZY = da.from_array(X, ((2, 30, 18), 2)), da.from_array(QUERIES, ((10, 0, 11), 4))


@pytest.mark.parametrize(("rows", "queries"), [(SHARDED, QUERIES), (X, LAZY), (SHARDED, LAZY)])
@pytest.mark.parametrize(
    "options",
    [{"ties": "nearest"}, {"weights": "distance", "class_weight": "balanced", "metric": "l1"}],
)
def test_answers_equal_one_machines(rows, queries, options):
    local = KNeighborsClassifier(6, **options).fit(X, Y)
    model = KNeighborsClassifier(6, **options).fit(rows, da.from_array(Y, 7))
    for method in ("predict", "predict_proba", "kneighbors", "explain"):
        (answer,) = da.compute(getattr(model, method)(queries))
        np.testing.assert_equal(tuple(answer), tuple(getattr(local, method)(QUERIES)))
    assert type(model.predict(queries)) is type(queries)
    assert model.score(queries, Y[:21]) == local.score(QUERIES, Y[:21])
    assert (model.kneighbors_graph(queries) != local.kneighbors_graph(QUERIES)).nnz == 0


def test_a_regressor_with_several_outputs():
    expected = KNeighborsRegressor().fit(X, X).predict(QUERIES)
    assert_array_equal(KNeighborsRegressor().fit(SHARDED, SHARDED).predict(LAZY), expected)


def test_a_weights_function_sees_only_real_distances():
    model = KNeighborsClassifier(2, weights=lambda distances: distances < 0.5).fit(X, Y)
    assert_array_equal(model.predict(SHARDED), model.predict(X))


def test_a_lazy_answer_is_that_of_the_model_when_asked():
    model = KNeighborsClassifier(1).fit(X, Y)
    expected, answer = model.predict(QUERIES), model.predict(LAZY)
    model.partial_fit(QUERIES, ["A"] * 21)
    assert_array_equal(answer.compute(), expected)


def test_what_needs_one_machine_says_so():
    model = KNeighborsClassifier().fit(SHARDED, Y)
    for refused in (lambda: model.predict(None), lambda: model.partial_fit(X, Y), model._state):
        with pytest.raises(ValueError, match="training rows are a Dask array"):
            refused()
    with pytest.raises(ValueError, match="one machine"):
        KNeighborsClassifierCV().fit(SHARDED, Y)
    with pytest.raises(ValueError, match="cannot search a Dask array"):
        KNeighborsClassifier(metric="canberra").fit(SHARDED, Y)
