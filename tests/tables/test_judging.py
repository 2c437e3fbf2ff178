"""Evaluation, audit and explanation."""

import numpy as np
import polars as pl
import pytest
from sklearn import datasets, metrics

from nearkin import TableClassifier

PLAIN = {"metric": "euclidean", "scale": False}


@pytest.mark.parametrize("group", [None, "age"])
def test_leaving_out_equals_refitting(loans, group):
    table = loans[:40]
    options = {"k": 3, "features": ["income"], **PLAIN}
    scores = TableClassifier("status", group=group, **options).fit(table).evaluate()
    units = table[group or "loan_id"]
    refitted = [
        TableClassifier("status", **options).fit(table.filter(units != unit)).predict(table[row])
        for row, unit in enumerate(units)
    ]
    predicted = pl.concat(refitted)["prediction"].to_list()
    assert [scores.labels[place] for place in scores.predicted] == predicted
    assert not scores.used_for_tuning


def test_scores_equal_scikit_learns(loans):
    model = TableClassifier("status").fit(loans[:250])
    scores = model.evaluate(loans[250:])
    truth, predicted = loans["status"][250:], model.predict(loans[250:])["prediction"]
    assert scores.accuracy == metrics.accuracy_score(truth, predicted)
    assert scores.balanced_accuracy == metrics.balanced_accuracy_score(truth, predicted)
    assert scores.classes[0].recall == metrics.recall_score(truth, predicted, pos_label="bad")
    assert scores.majority_baseline == (truth == "good").mean()
    assert scores.curve.mean[scores.sizes == model.settings_.k] == scores.accuracy
    assert "optimistic" not in scores.procedure
    assert "optimistic" in TableClassifier("status", learn=False).fit(loans).evaluate().procedure
    probabilities = model.predict_proba(loans[250:])
    assert scores.log_loss == pytest.approx(metrics.log_loss(truth, probabilities))
    assert scores.auc == pytest.approx(metrics.roc_auc_score(truth == "good", probabilities[:, 1]))


def test_balanced_votes_are_advised_and_find_the_rare_class(loans):
    plain, balanced = (
        TableClassifier("status", balanced=each, learn=False).fit(loans).evaluate()
        for each in (False, True)
    )
    assert "'bad'" in plain.advice
    assert balanced.advice is None
    assert balanced.classes[0].recall > plain.classes[0].recall + 0.2


def test_test_labels_match_across_types_and_unknown_ones_count_as_wrong():
    model = TableClassifier("label", k=1).fit({"x": [0, 10], "label": [1, 2]})
    with pytest.warns(UserWarning, match="no training row is '3'"):
        scores = model.evaluate({"x": [1, 9, 9, 9], "label": ["1.0", "2", "3", " "]})
    assert scores.accuracy == 2 / 3
    assert [each.recall for each in scores.classes] == [1, 1, 0]


def test_audit_puts_flipped_labels_first():
    X, y = datasets.load_digits(return_X_y=True)
    random = np.random.default_rng(0)
    flipped = random.choice(len(y), len(y) // 20, replace=False)
    noisy = y.copy()
    noisy[flipped] = (y[flipped] + random.integers(1, 10, len(flipped))) % 10
    top = TableClassifier(**PLAIN).fit({"X": X, "y": noisy}).audit().head(len(flipped))
    assert np.isin(top["row"], flipped).mean() >= 0.95
    assert (top["suggested"].to_numpy() == y[top["row"]]).mean() >= 0.9


def test_audit_lists_the_odd_copy_and_not_the_many_that_agree():
    labels = ["a"] * 70 + ["b"] + ["c"] * 40
    table = {"x": [1] * 71 + [50] * 40, "label": labels, "id": [f"r{n}" for n in range(111)]}
    suspects = TableClassifier("label").fit(table).audit()
    assert suspects.rows() == [(70, "r70", "b", "a", 1.0, "r0")]


def test_audit_lets_a_small_distant_class_stand():
    table = {"x": [*np.linspace(0, 1, 100), 9.0, 9.1, 9.2], "label": ["a"] * 100 + ["b"] * 3}
    assert TableClassifier("label").fit(table).audit().is_empty()


@pytest.mark.parametrize(
    ("metric", "share"), [("euclidean", 25 / 35), ("manhattan", 7 / 11), ("chebyshev", 1)]
)
def test_explain_splits_the_distance_among_columns(metric, share):
    table = {"id": list("pqrs"), "a": [0, 3, 4, 50], "b": [0, 1, 3, 50], "label": list("xyyx")}
    why = TableClassifier("label", k=2, metric=metric, scale=False).fit(table).explain("p")
    assert (why.id, why.label, why.prediction) == ("p", "x", "y")
    assert why.neighbors["id"].to_list() == ["q", "r"]
    assert why.votes.rows() == [("y", 1.0, 2)]
    assert why.columns.row(0) == ("a", pytest.approx(share))
    assert why.values.rows() == [(0, 0), (3, 1), (4, 3)]


def test_explain_agrees_with_fill(penguins):
    model = TableClassifier("Sex").fit(penguins)
    filled = model.fill(penguins, neighbors=True).row(8, named=True)
    why = model.explain(10)  # the heading is row 1
    assert (why.label, why.prediction) == (None, filled["Sex"])
    assert why.neighbors["id"].to_list() == filled["neighbors"][: len(why.neighbors)]
    assert why.neighbors["share"].sum() + why.unlisted_share == pytest.approx(1)
    assert why.votes["share"][0] == pytest.approx(filled["vote_share"], abs=1e-4)
    with pytest.raises(ValueError, match="row number from 2 to 345"):
        model.explain(1)
