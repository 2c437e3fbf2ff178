"""Which columns are used, and what their cells come to."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from nearkin import Index, TableClassifier, knn


def nearest(train, new, **options):
    model = TableClassifier("label", **{"k": 1} | options).fit(pl.DataFrame(train))
    return model.predict(pl.DataFrame(new))["prediction"].to_list()


def test_penguin_columns_get_their_roles(penguins):
    model = TableClassifier("sex").fit(penguins)
    assert model.left_out_ == {
        "Sample Number": "id",
        "Region": "constant",
        "Stage": "constant",
        "Individual ID": "id",
        "Comments": "free text",
    }
    kinds = model.features_
    assert [kinds[name] for name in ("Species", "Date Egg", "Delta 15 N (o/oo)")] == [
        "category",
        "date",
        "number",
    ]
    assert (model.label_, model.classes_, model.row_count_) == ("Sex", ["FEMALE", "MALE"], 333)


@pytest.mark.parametrize(
    ("name", "is_id"),
    [(name, True) for name in ("id", "_id", "PassengerId", "USER_ID", "Unnamed: 0", "Order No.")]
    + [(name, False) for name in ("paid", "lipid", "body mass index", "number of rooms", "NO2")],
)
def test_a_number_column_is_an_id_by_its_name(name, is_id):
    table = pl.DataFrame({name: [7, 3, 90, 12], "x": [1.0, 2, 3, 4], "label": list("aabb")})
    assert (name in TableClassifier("label", k=1).fit(table).left_out_) == is_id


@pytest.mark.parametrize(
    ("values", "is_id"),
    [(np.arange(60)[::-1] + 5, True), (np.arange(60) ** 2, False), (np.arange(20), False)],
)
def test_only_a_long_consecutive_run_is_an_id(values, is_id):
    table = pl.DataFrame({"n": values, "x": values % 7, "label": values % 2})
    assert ("n" in TableClassifier("label", k=1).fit(table).left_out_) == is_id


def test_a_run_is_kept_if_it_is_all_there_is():
    assert nearest({"x": range(100), "label": ["a"] * 50 + ["b"] * 50}, {"x": [3, 97]}) == [
        "a",
        "b",
    ]


def test_options_override_roles(loans):
    def used(**options):
        return TableClassifier("status", k=3, **options).fit(loans).features_

    assert used() == {"age": "number", "income": "number", "home": "category"}
    assert used(ignore=["AGE", "home"]) == {"income": "number"}
    assert used(features=["loan_id", "age"]) == {"age": "number", "loan_id": "category"}
    assert used(categorical="age", id="income") == {"age": "category", "home": "category"}
    with pytest.raises(ValueError, match="did you mean 'income'"):
        used(ignore=["incme"])
    with pytest.raises(ValueError, match="is the label"):
        used(features=["status"])


def test_every_kind_of_column_decides_alone():
    day = date(2024, 1, 1)
    for cells, new in (
        ([1.5, 9.5], [9.0, 2.0]),
        (["Oslo", "New York"], [" new  york ", "OSLO"]),
        ([True, False], ["false", "TRUE"]),
        ([day, day + timedelta(100)], ["2024-04-01", "2024-01-09"]),
        ([[1.0, 0.0], [0.0, 1.0]], ["[0.1, 0.9]", "[0.8, 0.3]"]),
    ):
        assert nearest({"x": cells, "label": ["a", "b"]}, {"x": new}) == ["b", "a"]


def test_codes_match_however_they_were_stored():
    train = {"zip": ["01234", "98000"], "label": ["a", "b"]}
    assert nearest(train, {"zip": [98000.0, 1234.0]}, categorical=["zip"]) == ["b", "a"]


def test_namibia_is_a_category_and_not_a_gap():
    train = {"country": ["NA", None, "ZA"], "label": ["a", "b", "c"]}
    assert nearest(train, {"country": ["NA", None, "?"]}) == ["a", "b", "b"]


def test_an_unseen_category_leaves_the_decision_to_other_columns():
    train = {"city": ["Oslo", "Lima"], "x": [0, 10], "label": ["a", "b"]}
    assert nearest(train, {"city": ["Rome", None], "x": [6, 4]}) == ["b", "a"]


def test_a_gap_matches_a_gap_before_the_median_that_stands_in_for_it():
    train = {"x": [1, 5, None, 9], "z": [0, 1, 1, 0], "label": list("abcd")}
    assert nearest(train, {"x": [None, 5], "z": [1, 1]}, scale=True) == ["c", "b"]


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("start", [1_750_000_000, 1_750_000_000_000_000_000])
def test_timestamps_keep_their_order(start, scale):
    train = {"t": [start + 7, start + 4, start + 1, start + 10**9], "label": list("abcd")}
    assert nearest(train, {"t": [start, start + 5]}, scale=scale) == ["c", "b"]


def test_integers_that_would_merge_are_refused():
    train = {"t": [0, 1, 2, 2**62, 2**62 + 1], "label": list("abcde")}
    with pytest.raises(ValueError, match="column 't' has whole numbers too far apart"):
        nearest(train, {"t": [0]})


@pytest.mark.parametrize("unit", [1e-170, 1e160])
def test_standardising_survives_extreme_units(unit):
    train = {"x": [3 * unit, 2 * unit, unit], "label": list("abc")}
    assert nearest(train, {"x": [0.0]}, scale=True) == ["c"]


def test_one_bad_cell_is_named():
    train = {"x": [str(number * 3) for number in range(30)] + ["1O"], "label": ["a"] * 30 + ["b"]}
    with pytest.raises(ValueError, match=r"row 30, column 'x': '1O' is not a number"):
        nearest(train, {"x": [0]})


def test_thousands_of_categories_cost_one_value_a_row():
    codes = np.arange(6_000) % 3_000
    table = pl.DataFrame({"shop": [f"s{code}" for code in codes], "label": codes % 7})
    model = TableClassifier("label", k=1).fit(table)
    assert model._now.predictor.model.index.take(np.arange(3_000)).nnz == 3_000
    assert model.predict(table[:50])["prediction"].equals(table["label"][:50])


def test_a_list_weighs_as_much_as_the_other_columns_together():
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {"e": random.normal(size=(300, 40)), "a": random.random(300), "b": random.random(300)}
    ).with_columns(label=pl.col("a") > 0.5)
    points = TableClassifier("label", k=1, scale=True, metric="euclidean").fit(table)
    variances = points._now.predictor.model.index.take(np.arange(300)).var(axis=0)
    np.testing.assert_allclose([*variances[:2], variances[2:].sum()], [1, 1, 2])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("as_columns", [True, False])
def test_fixed_settings_equal_knn_and_keep_bytes(metric, as_columns):
    random = np.random.default_rng(1)
    X, y = random.integers(0, 256, (330, 12), np.uint8), random.integers(0, 5, 300)
    X[:, 3] = 9
    frame = pl.DataFrame(X if as_columns else {"X": X})
    model = TableClassifier("y", k=4, metric=metric, scale=False)
    predicted = model.fit(frame[:300].with_columns(y=y)).predict(frame[300:])["prediction"]
    expected = knn(X[:300], y, X[300:], 4, metric=metric, ties="nearest")
    is_untied = (np.diff(Index(X[:300], metric).search(X[300:], 5).distances) > 0).all(axis=1)
    assert is_untied.sum() > 20
    np.testing.assert_array_equal(predicted.filter(is_untied), expected[is_untied])
    assert model._now.predictor.model.index.take([0]).dtype == np.uint8


def test_column_order_changes_nothing(loans):
    def predicted(table):
        return TableClassifier("status").fit(table[:300]).predict(table[300:])[:, -5:]

    assert predicted(loans).equals(predicted(loans[:, ::-1]))


def test_names_that_polars_reads_as_patterns():
    train = {"*": [1, 2, 9], "^a.*$": ["p", "p", "q"], "^b$": ["a", None, "b"]}
    table = pl.DataFrame(train)
    model = TableClassifier("^b$", k=1).fit(table)
    assert model.fill(table)["^b$"].to_list() == ["a", "a", "b"]
    assert model.explain(1).columns["column"].to_list() == ["*", "^a.*$"]


def test_nameless_rows_without_the_label_are_neither_scored_nor_filled(tmp_path):
    (tmp_path / "a.data").write_text("ash,1.4,0.2\nash,1.5,0.3\noak,4.7,1.4\noak,4.5,1.5\n")
    (new := tmp_path / "b.data").write_text("4.6,1.3\n1.1,0.1\n")
    model = TableClassifier("column 1", k=1).fit(tmp_path / "a.data")
    assert model.predict(new)["prediction"].to_list() == ["oak", "ash"]
    for call in model.evaluate, model.fill:
        with pytest.raises(ValueError, match="one column fewer"):
            call(new)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "cells", [["1st", "2nd", "3rd", "3rd", "3rd"], ["3rd", *["4th", "5th"] * 9]]
)
def test_ordinals_are_categories(cells):
    table = {"grade": cells, "y": np.arange(len(cells)) % 2}
    assert TableClassifier("y", k=1, metric="euclidean").fit(table).features_ == {
        "grade": "category"
    }
