"""The learned distance: its gradient, its fixed order of operations, and what it finds."""

import numpy as np
import polars as pl
import pytest

from nearkin import TableClassifier, TableRegressor
from nearkin.predict import portable
from nearkin.predict.learned import descent, pairs
from nearkin.predict.learned.descent import Descent, Regularisation, Shape, TrainingSet
from nearkin.predict.learned.encoding import Sparse
from nearkin.predict.learned.maps import Mapper, Weights


def slow_loss(points, targets, units, queries, is_quantity):
    losses = []
    for point, target, unit in list(zip(points, targets, units, strict=True))[:queries]:
        others = units != unit
        weights = np.exp(-np.linalg.norm(points[others] - point, axis=1))
        weights /= weights.sum()
        error = abs(target - weights @ targets[others])
        huber = error**2 / 2 if error < 1 else error - 0.5
        own = weights @ (targets[others] == target)
        losses.append(huber if is_quantity else -np.log(own + 3e-3))
    return np.mean(losses)


def differences(loss, values, places, step=1e-5):
    slopes = []
    for place in places:
        kept = values[place]
        values[place] = kept + step
        above = loss()
        values[place] = kept - step
        slopes.append((above - loss()) / (2 * step))
        values[place] = kept
    return slopes


def sample(is_quantity, rows=41):
    random = np.random.default_rng(0)
    targets = random.normal(0, 1.5, rows) if is_quantity else random.integers(3, size=rows)
    return random, targets.astype(np.float32), np.arange(rows, dtype=np.float32) // 2


@pytest.mark.parametrize("is_quantity", [False, True])
def test_the_gradient_by_the_points_equals_finite_differences(is_quantity):
    random, targets, units = sample(is_quantity)
    points = random.normal(0, 0.5, (41, 16))

    def loss():
        return slow_loss(points, targets, units, 20, is_quantity)

    arguments = points.astype(np.float32), targets, units, 20, is_quantity
    assert pairs.loss(*arguments) == pytest.approx(loss(), rel=1e-4)
    expected = differences(loss, points, list(np.ndindex(41, 3)))
    np.testing.assert_allclose(pairs.gradient(*arguments)[:, :3].ravel(), expected, 2e-3, 1e-6)


@pytest.mark.parametrize("is_quantity", [False, True])
def test_the_gradient_by_the_weights_equals_finite_differences(is_quantity, monkeypatch):
    for name in "_FOR_CLASSES", "_FOR_QUANTITIES":
        monkeypatch.setattr(descent, name, Regularisation(0, 0, 0, 0.5))
    random, targets, units = sample(is_quantity)
    inputs, owners = random.normal(size=(41, 7)).astype(np.float32), np.array([0, 1, 2, 0, 0, 1, 1])
    data = TrainingSet(inputs, Sparse.empty(41), 0, owners, 4, targets, is_quantity, units)
    one = Descent(data, np.arange(41), np.array([1, 0.5, 2]), Shape(16, 16), 0)
    for _ in range(3):
        one.step()
    first, bias, second, gates = weights = [state[0].astype(np.float64) for state in one._states]

    def loss():
        both = inputs @ (first * np.exp(gates)[owners + 3 * (np.arange(7) >= 3), None])
        points = both[:, :16] + np.maximum(both[:, 16:] + bias, 0) @ second
        return slow_loss(points, targets, units, 41, is_quantity)

    for values, slopes in zip(weights, one.slopes(np.arange(41))[0], strict=True):
        places = list(np.ndindex(values.shape))[:: values.size // 12 + 1]
        found = [slopes[place] for place in places]
        np.testing.assert_allclose(found, differences(loss, values, places), 5e-3, 1e-5)


def test_a_map_is_applied_term_by_term():
    """Plain float32 sums in the stated order give the same bits, so every CPU does."""
    random = np.random.default_rng(0)
    shapes = (2, 5, 48), (2, 48), (2, 32, 16), (2, 9, 16)
    weights = Weights(*(random.normal(size=shape).astype(np.float32) for shape in shapes))
    dense = random.normal(size=(1, 5)).astype(np.float32)
    sparse = Sparse(np.array([0, 2]), np.array([3, 8], np.int32), np.array([0.3, 0.7], np.float32))
    expected = []
    for first, bias, second, terms in zip(*weights, strict=True):
        units = bias.copy()
        for value, row in zip(dense[0], first, strict=True):
            units += value * row
        for value, row in (
            *zip(sparse.values, terms[[3, 8]], strict=True),
            *zip(units[16:].clip(0), second, strict=True),
        ):
            units[:16] += value * row
        expected += units[:16].tolist()
    assert Mapper(weights)(dense, sparse)[0].tolist() == expected


def test_the_portable_exponential_is_accurate():
    values = -np.concatenate([[0, 1e-300, 800, np.inf], np.geomspace(1e-9, 700, 999)])
    np.testing.assert_allclose(portable.exp(values), np.exp(values), rtol=4e-16)


def interaction(rows, seed):
    """The label is the sign of a product, among ten idle columns."""
    X = np.random.default_rng(seed).normal(size=(rows, 12))
    return pl.DataFrame(X).with_columns(y=X[:, 0] * X[:, 1] > 0)


@pytest.fixture(scope="module")
def learned():
    return TableClassifier("y").fit(interaction(1_500, 0))


def test_it_finds_what_plain_knn_cannot(learned):
    plain = TableClassifier("y", learn=False).fit(interaction(1_500, 0))
    assert (learned.settings_.learn, plain.settings_.learn) == (True, False)
    test = interaction(1_000, 1)
    assert learned.evaluate(test).accuracy > 0.92 > 0.85 > plain.evaluate(test).accuracy
    assert set(list(learned.importance_)[:2]) == {"column_0", "column_1"}
    assert learned.explain(test.row(0, named=True)).columns["column"][0] in ("column_0", "column_1")


def test_a_prediction_is_a_vote_of_the_exact_nearest_rows(learned):
    train, test, predictor = interaction(1_500, 0), interaction(50, 1), learned._now.predictor
    model = predictor.model
    stored, new = (
        model.transform.apply(predictor.features.cells(each.to_dict())).astype(np.float64)
        for each in (train, test)
    )
    found = learned.predict(test, neighbors=True)
    for point, (prediction, neighbors) in zip(
        new, found["prediction", "neighbors"].rows(), strict=True
    ):
        distances = np.linalg.norm(stored - point, axis=1)
        assert neighbors == np.argsort(distances)[: model.rule.k].tolist()
        weights = np.exp(-distances[neighbors] / model.rule.temperature)
        assert prediction == (weights @ train["y"].to_numpy()[neighbors] > weights.sum() / 2)


def test_fitting_is_seeded_and_threads_change_nothing(learned):
    again, test = TableClassifier("y", n_jobs=1).fit(interaction(1_500, 0)), interaction(99, 1)
    np.testing.assert_array_equal(again.predict_proba(test), learned.predict_proba(test))


@pytest.mark.parametrize("options", [{"k": 5}, {"metric": "l1"}, {"learn": False}])
def test_plain_knn_is_asked_for(options):
    assert not TableClassifier("y", **options).fit(interaction(200, 0)).settings_.learn


def test_k_may_be_given_for_a_learned_distance_but_not_a_metric():
    settings = TableClassifier("y", learn=True, k=5).fit(interaction(200, 0)).settings_
    assert (settings.learn, settings.k) == (True, 5)
    with pytest.raises(ValueError, match="metric='manhattan' is a setting of plain kNN"):
        TableClassifier("y", learn=True, metric="l1").fit(interaction(200, 0))


def test_on_random_labels_the_score_is_chance():
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.normal(size=(600, 30)))
    assert (
        TableClassifier("y", learn=True)
        .fit(table.with_columns(y=random.integers(2, size=600)))
        .evaluate()
        .accuracy
        < 0.56
    )
    assert (
        TableRegressor("y", learn=True)
        .fit(table.with_columns(y=random.normal(size=600)))
        .evaluate()
        .r2
        < 0.02
    )


def test_groups_are_held_out_whole():
    random = np.random.default_rng(0)
    speakers = np.repeat(np.arange(60), 10)
    X = random.normal(size=(60, 6))[speakers] + random.normal(0, 0.1, (600, 6))
    table = pl.DataFrame(X).with_columns(speaker=speakers, y=random.integers(2, size=60)[speakers])
    assert TableClassifier("y", ignore="speaker", learn=True).fit(table).evaluate().accuracy > 0.95
    assert TableClassifier("y", group="speaker", learn=True).fit(table).evaluate().accuracy < 0.7


def test_a_large_table_is_learnt_from_a_sample_and_scored_on_the_rest(monkeypatch):
    monkeypatch.setattr("nearkin.predict.learned.choice._LEARNT_ROWS", 1_000)
    monkeypatch.setattr("nearkin.predict.learned.choice._SCORED_ROWS", 1_000)
    model = TableClassifier("y").fit(interaction(3_000, 0))
    predictor = model._now.predictor
    assert (model.row_count_, np.count_nonzero(predictor.folds >= 0)) == (3_000, 1_000)
    assert (predictor.folds[predictor.held.rows] < 0).all()
    assert model.evaluate().accuracy > 0.9


@pytest.mark.parametrize("options", [{}, {"learn": False}, {"k": 1}])
def test_probabilities_are_calibrated(options):
    def table(seed):
        random = np.random.default_rng(seed)
        X = random.normal(size=(3_000, 3))
        return {"X": X, "y": 2 * X[:, 0] + random.logistic(size=3_000) > 0}

    model, test = TableClassifier(**options).fit(table(0)), table(1)
    probabilities = model.predict_proba(test)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    for part in np.array_split(np.argsort(probabilities[:, 1], stable=True), 5):
        assert probabilities[part, 1].mean() == pytest.approx(test["y"][part].mean(), abs=0.06)
    found = model.predict(test, probabilities=True)
    np.testing.assert_array_equal(found["p_false", "p_true"].to_numpy(), probabilities)
    assert (found["prediction"].to_numpy() == (probabilities[:, 1] > 0.5)).mean() > 0.97


@pytest.mark.parametrize("options", [{}, {"k": 5}])
def test_far_rows_are_unusual_even_in_an_idle_column(options):
    model, test = TableClassifier("y", **options).fit(interaction(1_500, 0)), interaction(2_000, 1)
    assert 0.001 < model.predict(test)["unusual"].mean() < 0.03
    for name in "column_0", "column_9":
        assert model.predict(test.with_columns(pl.col(name) + 15))["unusual"].all()


def test_long_tails_in_a_small_table_do_not_make_ordinary_rows_unusual():
    random = np.random.default_rng(0)
    X = random.lognormal(0, 1.5, (1_200, 40))
    table = pl.DataFrame(X).with_columns(y=pl.Series(X[:, 0] > X[:, 1]))
    model = TableClassifier("y", learn=True).fit(table[:200])
    assert model.predict(table[200:])["unusual"].mean() < 0.06
    assert model.predict(table[200:210].with_columns(column_9=1e6))["unusual"].all()
