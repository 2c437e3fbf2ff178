"""Labels, results and settings."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearkin import TableClassifier
from nearkin.search.index import Index


def fitted(labels, **options):
    table = pl.DataFrame({"x": np.arange(len(labels)) ** 2, "label": labels})
    return TableClassifier("label", **{"k": 1} | options).fit(table), table


def test_labels_that_differ_in_case_stay_distinct():
    with pytest.warns(UserWarning, match="'hId' and 'hid' differ only in case"):
        assert fitted(["hid", "hId"])[0].classes_ == ["hId", "hid"]


def test_predict_adds_the_vote():
    model, _ = fitted(["b", "a", "a", "c"], k=2)
    result = model.predict(pl.DataFrame({"x": [0, 3], "note": ["p", "q"]}), neighbors=True)
    assert result.to_dict(as_series=False) == {
        "x": [0, 3],
        "note": ["p", "q"],
        "prediction": ["b", "a"],
        "vote_share": [0.5, 1.0],
        "runner_up": ["a", None],
        "tied": [True, False],
        "unusual": [False, False],
        "neighbors": [[0, 1], [2, 1]],
    }
    doubtful = model.predict(pl.DataFrame({"x": [0, 3]}), min_share=0.6)
    assert doubtful["prediction"].to_list() == [None, "a"]


def test_no_rows_give_no_predictions(loans):
    result = TableClassifier("status", k=3).fit(loans).predict(loans[:0], neighbors=True)
    assert result.shape == (0, loans.width + 6)


def test_a_users_own_prediction_column_survives():
    model, table = fitted(["a", "b"])
    result = model.predict(table.with_columns(prediction=pl.lit("mine")))
    assert result["prediction", "prediction_2"].rows() == [("mine", "a"), ("mine", "b")]


def test_fill_touches_only_blank_labels():
    model, table = fitted([" a", "NA", "b", None, "b"], k=2, blank="NA")
    result = model.fill(table, min_share=0.6)
    assert result["label"].to_list() == [" a", "NA", "b", "b", "b"]
    assert result["filled"].to_list() == [False, False, False, True, False]
    assert result["vote_share"].to_list() == [None, 0.5, None, 1.0, None]
    again = TableClassifier("label", k=1).fit(result)
    assert list(again.features_) == ["x"]


@pytest.mark.parametrize(
    "labels",
    [
        pl.Series([3, None, 4], dtype=pl.UInt8),
        pl.Series([3.0, float("nan"), 4.0]),
        pl.Series([True, None, False]),
        pl.Series([1, None, 2], dtype=pl.Date),
        pl.Series(["a", None, "b"], dtype=pl.Categorical),
        pl.Series(["a", None, "b"], dtype=pl.Enum(["b", "a"])),
    ],
)
def test_fill_keeps_the_type_of_the_labels(labels):
    model, table = fitted(labels)
    assert model.fill(table)["label"].equals(labels[[0, 0, 2]], check_dtypes=True)


@pytest.mark.parametrize("dtype", [object, "category", "str"])
def test_pandas_in_pandas_out(dtype):
    labels = pd.Series(["a", None, "b"], [7, 7, 2], dtype)
    frame = pd.DataFrame({0: [0.0, 1, 9], "label": labels}, labels.index)
    model = TableClassifier("label", k=1).fit(frame)
    filled = model.fill(frame, neighbors=True)
    assert filled["label"].tolist() == ["a", "a", "b"]
    assert filled["label"].dtype == frame["label"].dtype
    assert filled.index.tolist() == [7, 7, 2]
    assert frame["label"].isna().sum() == 1
    assert model.predict(frame)["prediction"].tolist() == ["a", "a", "b"]


def test_changing_the_frame_after_fitting_changes_nothing():
    X = np.array([[0.0, 0], [5, 5]])
    model = TableClassifier(k=1).fit(pl.DataFrame({"X": X, "y": [0, 1]}))
    X[:] = X[::-1].copy()
    assert model.predict({"X": [[0.0, 1]]})["prediction"].to_list() == [0]


def test_rows_with_nothing_to_measure_are_reported_not_guessed():
    table = pl.DataFrame({"e": [[1, 0], [0, 1]], "label": ["a", "b"]})
    model = TableClassifier("label", k=1, metric="cosine", scale=False).fit(table)
    with pytest.warns(UserWarning, match=r"row 0 has no known value.*zeros.*2 such"):
        result = model.predict({"e": [[0, 0], [0, 3], None]}, neighbors=True)
    assert result["prediction"].to_list() == [None, "b", None]
    assert result["neighbors"].to_list() == [None, [1], None]


def test_tuning_standardises_only_where_it_helps():
    random = np.random.default_rng(0)
    y = random.integers(2, size=300)
    signal, noise = y + random.normal(0, 0.3, 300), random.normal(size=(300, 10))

    def settings(X):
        return TableClassifier(learn=False).fit({"X": X, "y": y}).settings_

    assert settings(np.column_stack([signal, 1000 * noise[:, 0]])).scale
    assert not settings(np.column_stack([signal, noise / 1000])).scale
    assert not settings(signal[:, None] + noise).scale


def test_relevance_finds_a_signal_but_does_not_invent_one():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.normal(size=(200, 60)))
    model = TableClassifier("y", learn=False).fit(frame.with_columns(y=pl.col("column_7") > 0))
    assert model.settings_.relevance
    assert model.evaluate().accuracy > 0.9
    noise = TableClassifier("y", learn=False).fit(frame.with_columns(y=np.arange(200) % 2))
    assert noise.evaluate().accuracy < 0.65


def test_fixed_settings_cost_no_search(loans, monkeypatch):
    monkeypatch.delattr(Index, "search_self")
    monkeypatch.delattr(Index, "search")
    model = TableClassifier("status", k=5, metric="l1", scale=True).fit(loans)
    assert model.settings_ == (5, "manhattan", "uniform", True, False, False)


def test_tuning_a_large_table_scores_a_sample(monkeypatch):
    searched = []

    def search(index, queries, *sizes, **options):
        searched.append((len(index), len(queries)))
        return original(index, queries, *sizes, **options)

    original = Index._search_with_ties
    monkeypatch.setattr(Index, "_search_with_ties", search)
    for name, value in {"COMPARED_VALUES": 400, "SCORED_VALUES": 200, "FEWEST_SCORED": 9}.items():
        monkeypatch.setattr(f"nearkin.predict.select._{name}", value)
    X = np.random.default_rng(0).normal(size=(1_000, 4))
    model = TableClassifier(learn=False).fit({"X": X, "y": X[:, 0] > 0})
    assert searched == [(100, 50)] * 4 + [(1_000, 50)]
    assert len(model.evaluate().truth) == 1_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 401}, "k is 401 but the table has only 400 labelled rows"),
        ({"k": 0}, "at least 1"),
        ({"metric": "haversine"}, "unknown metric 'haversine'"),
        ({"weights": "near"}, "unknown weights"),
        ({"group": "status"}, "is the label"),
        ({"label": "statsu"}, "did you mean 'status'"),
        ({"label": None}, "name the column to predict"),
        ({"ignore": ["income", "age", "home"]}, "no column to measure"),
    ],
)
def test_bad_options_are_named(loans, options, message):
    with pytest.raises(ValueError, match=message):
        TableClassifier(**{"label": "status"} | options).fit(loans)


def test_state_and_pickle_predict_alike(penguins):
    model = TableClassifier("Sex", balanced=True, relevance=True).fit(penguins)
    expected = model.predict(penguins, neighbors=True)
    restored = TableClassifier._from_state(model._state())
    for copy in restored, pickle.loads(pickle.dumps(model)):
        assert copy.predict(penguins, neighbors=True).equals(expected)
        assert copy.audit().equals(model.audit())
        assert copy.evaluate().to_dict() == model.evaluate().to_dict()
