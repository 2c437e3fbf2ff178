import numpy as np
import oracle
import pytest

from nearkin import Index
from nearkin.predict import balance, sweep


def tied_rows(count=60):
    """Few distinct points, so that duplicates and ties of every kind abound."""
    random = np.random.default_rng(0)
    X = random.integers(3, size=(count, 2)).astype(float)
    return X, random.choice(3, count, p=[0.6, 0.3, 0.1]), random.integers(6, size=count)


def by_farthest(distances):
    return 1 + distances[:, -1:] - distances


def slow_weights(distances, weighting):
    if weighting == "distance":
        return (distances == 0) * 1.0 if distances[0] == 0 else 1 / distances
    if weighting == "softmax":
        return np.exp((distances[0] - distances) / 0.07)
    return np.ones(len(distances)) if weighting == "uniform" else weighting(distances[None])[0]


@pytest.mark.parametrize("weighting", ["uniform", "distance", "softmax", by_farthest])
@pytest.mark.parametrize("ties", ["lowest", "nearest"])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("class_weights", [None, np.array([1, 2, 6.0])])
def test_votes_equal_searching_without_each_row_or_group(weighting, ties, grouped, class_weights):
    X, classes, groups = tied_rows()
    classes[::7] = -1
    sizes = [1, 2, 4, 9, 20]
    left = sweep.leave_out(Index(X), classes, 20, groups=groups if grouped else None)
    winners = left.votes(sizes, weighting, ties, class_weights).winner

    assert left.rows.tolist() == np.flatnonzero(classes >= 0).tolist()
    for row, got in zip(left.rows, winners, strict=True):
        others = groups != groups[row] if grouped else np.arange(len(X)) != row
        for k, winner in zip(sizes, got, strict=True):
            (distances,), (rows,) = oracle.search(X, X[row], k, allowed=others & (classes >= 0))
            weights = slow_weights(distances, weighting)
            if class_weights is not None:
                weights = weights * class_weights[classes[rows]]
            assert winner == oracle.ranking(classes[rows].tolist(), weights, ties)[0][0]


def test_a_sample_is_seeded_and_searched_against_all_rows():
    X, classes, _ = tied_rows()
    index = Index(X)
    whole = sweep.leave_out(index, classes, 5, sample_rows=60)
    first, again, other = (
        sweep.leave_out(index, classes, 5, sample_rows=10, seed=seed) for seed in (1, 1, 2)
    )
    assert (len(whole.rows), len(set(first.rows))) == (60, 10)
    assert first.rows.tolist() == again.rows.tolist() != other.rows.tolist()
    assert (first.neighbors.rows == whole.neighbors.rows[first.rows]).all()
    assert set(sweep.leave_out(index, classes, 5, sample_rows=1, every_class=True).truth) == {
        0,
        1,
        2,
    }


def test_default_sizes_stop_at_the_neighbours_that_are_left():
    classes = np.array([0, 1, 0, 1, 0, -1, -1])
    assert sweep.default_sizes(classes).tolist() == [1, 2, 3, 4]
    assert sweep.default_sizes(classes, np.array([0, 0, 0, 1, 2, 0, 0])).tolist() == [1, 2]
    assert sweep.default_sizes(np.zeros(99, int)).tolist() == list(range(1, 51))
    with pytest.raises(ValueError, match="one group"):
        sweep.default_sizes(classes, np.zeros(7, int))


def test_a_row_without_a_group_is_refused():
    with pytest.raises(ValueError, match="no value at row 1"):
        sweep.group_codes(["a", None, "b"], 3)


def test_standard_errors():
    right = np.array([1, 1, 1, 0, 1, 0, 0, 0], bool)[:, None]
    assert np.allclose(sweep.mean_score(right), [[0.5], [right.std(ddof=1) / np.sqrt(8)]])

    halves = np.repeat([7, 3], 4)  # their means are 0.75 and 0.25
    assert np.allclose(sweep.mean_score(right, groups=halves), [[0.5], [0.25]])
    assert np.isnan(sweep.mean_score(right, groups=np.zeros(8, int)).standard_error).all()

    strata = np.repeat([0, 5], [6, 2])  # their means are 2/3 and 0
    error = np.sqrt(8 / 7 * (2 / 9) / 6) / 2
    assert np.allclose(sweep.mean_score(right, strata=strata), [[1 / 3], [error]])


def test_class_weights():
    labels, counts = np.array(["a", "b", "c"]), np.array([6, 2, 0])
    balanced = balance.weights_of_classes("balanced", labels, counts)
    assert (balanced * counts).tolist() == [4, 4, 0]
    assert balance.weights_of_classes({"b": 3}, labels, counts).tolist() == [1, 3, 1]
    for bad in (-1, 0, np.nan, np.inf, "2"):
        with pytest.raises(ValueError, match="gives 'b' the weight"):
            balance.weights_of_classes({"b": bad}, labels, counts)
