import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin import Index, KNeighborsClassifier, KNeighborsRegressor
from nearkin.predict import growth
from nearkin.predict.targets import Quantities

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(4, size=(60, 3)) + (np.arange(60) // 40 * 1e6)[:, None]
LABELS = np.array(["m", "z", "a", "longer"])[RANDOM.integers(np.arange(60) // 15 + 1)]
BATCHES = [slice(0, 5), *(slice(row, row + 1) for row in range(5, 35)), slice(35, 60)]


@pytest.mark.parametrize("y", [LABELS, LABELS.astype(object), np.c_[LABELS, LABELS[::-1]]])
@pytest.mark.parametrize(
    ("metric", "rows"), [("l2", X), ("cosine", sparse.csr_array(X)), ("canberra", X)]
)
def test_a_classifier_equals_a_fresh_fit(y, metric, rows):
    options = {"n_neighbors": 4, "metric": metric, "class_weight": "balanced"}
    model = KNeighborsClassifier(**options)
    for batch in BATCHES:
        model.partial_fit(rows[batch], y[batch])
        if batch.stop % 10 in (0, 1):
            fresh = KNeighborsClassifier(**options).fit(rows[: batch.stop], y[: batch.stop])
            np.testing.assert_equal(model.classes_, fresh.classes_)
            np.testing.assert_equal(model.predict_proba(rows), fresh.predict_proba(rows))
            assert_array_equal(model.predict(None), fresh.predict(None))
        elif batch.stop == 25:
            model = pickle.loads(pickle.dumps(model))
    assert model.n_samples_fit_ == 60


def test_a_regressor_equals_a_fresh_fit_when_whole_numbers_turn_to_fractions():
    y = np.c_[np.arange(60), np.where(np.arange(60) < 20, 1, 0.5)]
    model = KNeighborsRegressor()
    for batch in BATCHES:
        model.partial_fit(X[batch], y[batch].astype(int if batch.stop <= 20 else float))
        fresh = KNeighborsRegressor().fit(X[: batch.stop], y[: batch.stop])
        assert_array_equal(model.predict(X), fresh.predict(X))


def test_declared_classes_have_columns_before_they_have_rows():
    model = KNeighborsClassifier(1).partial_fit([[0]], [5], classes=[9, 5, 1])
    assert model.predict_proba([[0]]).tolist() == [[0, 1, 0]]
    model.partial_fit([[3]], [2], classes=[9, 5, 1])
    assert model.classes_.tolist() == [1, 2, 5, 9]
    assert model.predict([[0], [3]]).tolist() == [5, 2]


@pytest.mark.parametrize(
    ("rows", "y", "message"),
    [
        ([[np.nan]], [7], "NaN"),
        ([[5]], ["7"], "labels of one type"),
        ([[5]], [0.5], "Unknown label type"),
        ([[5]], [7, 7], "inconsistent"),
        ([[5]], [[7, 7]], "2 outputs"),
    ],
)
def test_a_refused_batch_changes_nothing(rows, y, message):
    model = KNeighborsClassifier(1).fit([[0]], [1])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(rows, y)
    model.partial_fit([[9]], [2])
    assert model.classes_.tolist() == [1, 2]
    assert model.predict([[4], [5]]).tolist() == [1, 2]


def test_targets_are_copied_a_constant_number_of_times():
    index, moved = Index([[0]]), 0
    targets = growth.Growing([Quantities(np.zeros(1))])
    for count in range(1, 2000):
        before = targets.now(index)[0].values
        targets.add(index, np.zeros((1, 1)), growth.Addition([np.ones(1)]))
        moved += 0 if np.shares_memory(before, targets.now(index)[0].values) else count
    assert targets.now(index)[0].values.sum() == 1999
    assert moved < 3 * 2000


def test_predictions_stay_right_while_another_thread_adds_rows_and_classes():
    model = KNeighborsClassifier(1).fit([[0]], [0])

    def grow():
        for row in range(1, 1500):
            model.partial_fit([[row]], [-row])

    thread = threading.Thread(target=grow)
    thread.start()
    while thread.is_alive():
        why = model.explain([[1e6]])
        assert why.prediction[0] == -why.rows[0, 0]
    assert model.predict([[1e6]]) == [-1499]
