import numpy as np
import oracle
import pytest
from voting import seats, shared_places

from nearkin import Index, KNeighborsClassifierCV
from nearkin.predict import order, scores
from nearkin.predict.copies import Copies
from nearkin.predict.model import Model
from nearkin.predict.rule import Rule, first, weights_of_classes
from nearkin.predict.targets import Labels, Quantities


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
    sizes, rule = [1, 2, 4, 9, 20], Rule(20, weighting, ties, class_weights)
    model = Model(Index(X), Labels.of(np.arange(3), classes), rule)
    held = scores.hold_out(model, np.arange(len(X)), 20, groups if grouped else None)

    for row, got in enumerate(rule.winners_at(held.ballots, sizes)):
        others = groups != groups[row] if grouped else np.arange(len(X)) != row
        for k, winner in zip(sizes, got, strict=True):
            (distances,), (rows,) = oracle.search(X, X[row], k, allowed=others)
            weights = slow_weights(distances, weighting)
            if class_weights is not None:
                weights = weights * class_weights[classes[rows]]
            assert winner == oracle.ranking(classes[rows].tolist(), weights, ties)[0][0]


def sharing(X, targets, groups, rule):
    ranks, starts = order.arrange([X], targets.values, groups)
    targets = targets.take(ranks)
    return Model(Index(X[ranks[starts[:-1]]]), targets, rule, Copies(starts, ranks, targets)), ranks


def others_of(X, groups, row, leave):
    is_other = {
        "row": np.arange(len(X)) != row,
        "copies": (X[row] != X).any(axis=1),
        "group": groups != groups[row],
    }
    return np.flatnonzero(is_other[leave])


@pytest.mark.parametrize("weighting", ["uniform", "softmax"])
@pytest.mark.parametrize("leave", ["row", "copies", "group"])
@pytest.mark.parametrize("width", [2, 7])
def test_tied_rows_share_the_last_places(weighting, leave, width, monkeypatch):
    for name, value in {"_BLOCK_PLACES": 200, "_CACHED_PLACES": 50, "_ROOM": 0}.items():
        monkeypatch.setattr(f"nearkin.predict.sharing.{name}", value)
    _, classes, groups = tied_rows()
    X = np.random.default_rng(width).integers(2 + (width == 2), size=(60, width)).astype(float)
    sizes, rule = [1, 2, 4, 9, 20], Rule(20, weighting, "nearest", np.array([1, 2, 6.0]), 0.7)
    given = groups if leave == "group" else None
    model, ranks = sharing(X, Labels.of(np.arange(3), classes), given, rule)
    stored = None if given is None else groups[ranks]
    poll = model.poll_others(np.arange(60), groups=stored, unseen=leave == "copies", listed=True)
    winners = rule.winners_at(poll.ballots, sizes)
    shares = [rule.vote(first(poll.ballots, k)).share for k in sizes]
    tables = [rule.shares(first(poll.ballots, k), 3) for k in sizes]

    for place, row in enumerate(ranks):
        others = others_of(X, groups, row, leave)
        distances = np.linalg.norm(X[others] - X[row], axis=1)
        assert (
            ranks[poll.rows[place]].tolist()
            == others[np.argsort(distances, stable=True)[:20]].tolist()
        )
        weights = rule.class_weights[classes[others]] * np.exp(
            -distances / 0.7 * (weighting == "softmax")
        )
        for column, k in enumerate(sizes):
            totals = shared_places(distances, classes[others], k, weights)
            np.testing.assert_allclose(tables[column][place], totals / totals.sum())
            assert totals[winners[place, column]] == pytest.approx(totals.max())
            assert shares[column][place] == pytest.approx(totals.max() / totals.sum())


def test_tied_quantities_share_the_last_places():
    X, _, groups = tied_rows()
    values = np.random.default_rng(1).normal(5, size=60)
    model, ranks = sharing(X, Quantities(values, 5.0), None, Rule(9))
    means = model.rule.mean(model.poll_others(np.arange(60)).ballots)
    for row, mean in zip(ranks, means, strict=True):
        others = others_of(X, groups, row, "row")
        held = seats(np.linalg.norm(X[others] - X[row], axis=1), 9) / 9
        np.testing.assert_allclose(mean, [held @ values[others], held @ (values[others] - 5) ** 2])


def test_default_sizes_stop_at_the_neighbours_that_are_left():
    def tried(count, groups=None):
        model = KNeighborsClassifierCV(weights="uniform")
        model.fit(np.arange(count)[:, None], np.arange(count) % 2, groups)
        return model.cv_results_["param_n_neighbors"].tolist()

    assert tried(5) == [1, 2, 3, 4]
    assert tried(5, [0, 0, 0, 1, 2]) == [1, 2]
    assert tried(99) == list(range(1, 51))
    with pytest.raises(ValueError, match="one group"):
        tried(5, [0] * 5)


def test_a_row_without_a_group_is_refused():
    with pytest.raises(ValueError, match="no value at row 1"):
        scores.group_codes(["a", None, "b"], 3)


def test_standard_errors():
    right = np.array([1, 1, 1, 0, 1, 0, 0, 0], bool)[:, None]
    assert np.allclose(scores.mean_score(right), [[0.5], [right.std(ddof=1) / np.sqrt(8)]])

    halves = np.repeat([7, 3], 4)  # their means are 0.75 and 0.25
    assert np.allclose(scores.mean_score(right, groups=halves), [[0.5], [0.25]])
    assert np.isnan(scores.mean_score(right, groups=np.zeros(8, int)).standard_error).all()

    strata = np.repeat([0, 5], [6, 2])  # their means are 2/3 and 0
    error = np.sqrt(8 / 7 * (2 / 9) / 6) / 2
    assert np.allclose(scores.mean_score(right, strata=strata), [[1 / 3], [error]])


def test_class_weights():
    labels = Labels.of(np.array(["a", "b", "c"]), np.repeat([0, 1], [6, 2]))
    balanced = weights_of_classes("balanced", labels)
    assert (balanced * labels.counts).tolist() == [4, 4, 0]
    assert weights_of_classes({"b": 3}, labels).tolist() == [1, 3, 1]
    for bad in (-1, 0, np.nan, np.inf, "2"):
        with pytest.raises(ValueError, match="gives 'b' the weight"):
            weights_of_classes({"b": bad}, labels)
