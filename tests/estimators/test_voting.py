"""What the classifier adds to scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nearkin import KNeighborsClassifier, KNeighborsRegressor

X, Y = [[1], [2], [4], [8]], ["rare", "common", "common", "common"]


@pytest.mark.parametrize("labels", [["a", "b"], ["b", "a"]])
def test_tie_rules(labels):
    model = KNeighborsClassifier(2).fit([[9], [1]], labels)
    assert model.predict([[0]]) == ["a"]
    assert model.set_params(ties="nearest").predict([[0]]) == [labels[1]]


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
def test_equal_distances_go_to_the_lowest_row_whatever_the_algorithm(algorithm):
    model = KNeighborsClassifier(3, algorithm=algorithm, leaf_size=1)
    assert model.fit([[2], [-2], [2], [1]], Y).kneighbors([[0]])[1].tolist() == [[3, 0, 1]]


def test_a_row_is_left_out_by_its_number():
    model = KNeighborsClassifier(1).fit([[5], [5], [5], [9]], Y)
    assert model.kneighbors(return_distance=False).tolist() == [[1], [0], [0], [0]]


@pytest.mark.parametrize("weights", ["distance", lambda d: np.where(d == 0, np.inf, 1)])
def test_an_exact_match_takes_the_whole_vote(weights):
    model = KNeighborsClassifier(3, weights=weights).fit(X, Y)
    assert model.predict_proba([[1]]).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    "class_weight", ["balanced", {"rare": 3}, {"rare": 6, "common": 2, "?": 1}]
)
def test_class_weights(class_weight):
    model = KNeighborsClassifier(3, class_weight=class_weight).fit(X, Y)
    assert model.predict([[0]]) == ["rare"]
    assert_allclose(model.predict_proba([[0]]), [[0.4, 0.6]])


def test_class_weights_for_each_output():
    model = KNeighborsClassifier(3, class_weight=[{"rare": 3}, None]).fit(X, np.c_[Y, Y])
    assert model.predict([[0]]).tolist() == [["rare", "common"]]
    assert [each.prediction[0] for each in model.explain([[0]])] == ["rare", "common"]


def test_a_misspelt_class_is_refused():
    with pytest.raises(ValueError, match="'Rare', which is not a label"):
        KNeighborsClassifier(class_weight={"Rare": 3}).fit(X, Y)


@pytest.mark.parametrize("query", [0, -1e6])
def test_softmax_even_where_the_exponentials_underflow(query):
    weights = np.exp(-np.array([1, 2, 4]) / 2)
    weights /= weights.sum()
    options = {"n_neighbors": 3, "weights": "softmax", "temperature": 2}
    classifier = KNeighborsClassifier(**options).fit(X, Y)
    assert_allclose(classifier.predict_proba([[query]]), [[1 - weights[0], weights[0]]])
    regressor = KNeighborsRegressor(**options).fit(X, [3, 5, 7, 9])
    assert_allclose(regressor.predict([[query]]), [weights @ [3, 5, 7]])


def test_explain():
    model = KNeighborsClassifier(3, weights="distance").fit(X, Y)
    why = model.explain([[0]])
    assert why.prediction.tolist() == ["rare"]
    assert why.rows.tolist() == [[0, 1, 2]]
    assert why.distances.tolist() == [[1, 2, 4]]
    assert why.labels.tolist() == [["rare", "common", "common"]]
    assert_allclose(why.shares, [[4 / 7, 2 / 7, 1 / 7]])


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_no_weight_at_all_is_an_error(kind):
    with pytest.raises(ValueError, match="zero weights"):
        kind(2, weights=lambda d: d < 0.5).fit(X, [0, 1, 1, 1]).predict([[100]])
