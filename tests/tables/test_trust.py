"""Answers and scores that are right under default settings."""

import json
import multiprocessing
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearkin
from nearkin import Graph, NearkinWarning, TableClassifier, TableRegressor
from nearkin.cli import main


def noise(rows, seed=0):
    random = np.random.default_rng(seed)
    return pl.DataFrame(random.normal(size=(rows, 3))).with_columns(
        y=random.choice(["a", "b"], rows)
    )


def crew():
    rows = [("crew", "m", "yes")] * 60 + [("crew", "m", "no")] * 240 + [("first", "f", "yes")] * 90
    return pl.DataFrame(rows, ["class", "sex", "y"], orient="row")


@pytest.mark.parametrize("k", [None, 1, 5])
def test_more_tied_rows_than_k(k):
    model = TableClassifier("y", k=k).fit(crew())
    answer = model.predict({"class": ["crew"], "sex": ["m"]}).row(0, named=True)
    assert (answer["prediction"], answer["vote_share"]) == ("no", pytest.approx(0.8, abs=0.02))
    scores = model.evaluate()
    assert (scores.accuracy, scores.repeats) == (330 / 390, 0)
    assert model.evaluate(crew()).accuracy == 330 / 390
    assert model.audit().is_empty()


@settings(max_examples=25)
@given(
    st.integers(0, 999), st.sampled_from([None, 1, 7]), st.sampled_from([30, 150]), st.booleans()
)
def test_shuffling_the_rows_changes_nothing(seed, k, rows, quantity):
    random = np.random.default_rng(seed)
    table = pl.DataFrame(
        {
            "a": random.integers(5, size=rows) / 10,
            "b": pl.Series(random.integers(9, size=rows)).replace(0, None),
            "c": random.choice(list("pqr"), rows),
        }
    ).with_columns(
        y=pl.col("a") + random.normal(size=rows) if quantity else random.choice(list("xyz"), rows)
    )
    shuffled = table[random.permutation(rows)]
    kind = TableRegressor if quantity else TableClassifier
    first, second = (kind("y", k=k).fit(each).predict(table) for each in (table, shuffled))
    assert first.equals(second)


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 9))
def test_shuffling_the_nodes_changes_nothing(seed, k):
    random = np.random.default_rng(seed)
    ids = [f"n{row}" for row in range(60)]
    nodes = pl.DataFrame(
        {"_id": ids, "v": random.integers(1, 3, (60, 3)), "y": random.integers(3, size=60)}
    )
    first, second = (
        Graph.from_frame(each).classify("v", "y", k, nodes=ids, weights="distance").drop("_uuid")
        for each in (nodes, nodes[random.permutation(60)])
    )
    assert first.equals(second)


def test_identical_rows_are_searched_once():
    table = pl.DataFrame({"x": [0] * 100_000 + [1] * 10, "y": np.arange(100_010) % 4 == 0})
    model = TableClassifier("y").fit(table)
    assert len(model._now.predictor.model.index) == 2
    assert model.predict(table)["vote_share"][0] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx"])
def test_filled_rows_are_neither_learnt_from_nor_scored(tmp_path, capsys, extension):
    noise(1_000).with_columns(pl.when(pl.int_range(1_000) < 200).then("y")).write_csv(
        tmp_path / "a.csv"
    )
    filled = str(tmp_path / f"b.{extension}")
    assert (
        main(
            [
                "fill",
                str(tmp_path / "a.csv"),
                "--label",
                "y",
                "-k",
                "1",
                "--probabilities",
                "-o",
                filled,
            ]
        )
        == 0
    )
    for test in [], ["--test", filled]:
        capsys.readouterr()
        assert main(["evaluate", filled, "--label", "y", "--json", *test]) == 0
        scores = json.loads(capsys.readouterr().out)
        assert scores["rows"] == 200
        assert scores["accuracy"] < 0.62


def test_a_fill_of_one_column_neither_blanks_nor_informs_another():
    table = noise(300).with_columns(
        other=pl.when(pl.int_range(300) % 2 == 0).then(pl.col("y") + "!")
    )
    filled = TableClassifier("other", k=9, ignore="y").fit(table).fill(table)
    model = TableClassifier("y", k=3).fit(filled)
    assert model.row_count_ == 300
    assert "other (2, 150 missing)" in model.describe()


@pytest.mark.parametrize("options", [{}, {"k": 1}])
@pytest.mark.parametrize("times", [2, 7])
def test_copies_do_not_vouch_for_each_other(options, times):
    scores = TableClassifier("y", **options).fit(pl.concat([noise(300)] * times)).evaluate()
    assert scores.accuracy < 0.6
    assert scores.repeats == 300 * (times - 1)
    assert scores.standard_error == pytest.approx(0.5 / 300**0.5, rel=0.05)


@pytest.mark.parametrize("kind", [TableClassifier, TableRegressor])
@pytest.mark.parametrize("options", [{"group": "site"}, {"metric": "cosine", "scale": False}])
def test_tuning_does_with_fewer_neighbours_where_many_rows_are_at_distance_0(kind, options):
    a = np.array([1, 1, 1, 1, 1, 2, 4, 8, 3.1, 3.7, 9.5, 0.3])
    table = pl.DataFrame({"a": a, "b": np.where(a % 1, 1 / a, a), "y": np.arange(12) % 2})
    table = pl.concat([table] * 2).with_columns(site=pl.int_range(24) % 11)
    model = kind("y", features=["a", "b"], **options).fit(table)
    assert len(model.evaluate().truth) == 24


def test_ties_in_only_some_folds():
    table = noise(900).with_columns(y=pl.col("column_0") > 0)
    scores = TableClassifier("y", learn=True, k=2).fit(pl.concat([table, table[:1]])).evaluate()
    assert scores.accuracy > 0.95


@pytest.mark.parametrize("options", [{}, {"k": 1}])
def test_training_rows_in_the_test_table_are_not_scored(options):
    model = TableClassifier("y", **options).fit(noise(300))
    with pytest.warns(NearkinWarning, match="repeats 300 training rows"):
        assert model.evaluate(noise(300)).accuracy < 0.6
    with pytest.warns(NearkinWarning, match="repeats 300 training rows"):
        scores = model.evaluate(pl.concat([noise(300), noise(100, seed=1)]))
    assert (len(scores.truth), scores.repeats) == (100, 300)


@pytest.fixture
def tickets():
    """`closed_on` gives the label away, and is not known for the last hundred."""
    random = np.random.default_rng(0)
    size = random.normal(size=500)
    y = size + random.normal(0, 0.3, 500) > 0
    closed_on = np.datetime64("2024-01-01") + random.integers(90, size=500) + 200 * y
    table = pl.DataFrame(
        {"size": size, "other": random.random(500), "closed_on": closed_on, "y": y}
    )
    return table, table[400:].with_columns(
        closed_on=pl.lit(None, pl.Date), y=pl.lit(None, pl.Boolean)
    )


def test_a_column_that_the_rows_to_fill_lack_is_left_out(tickets):
    table, new = tickets
    with pytest.warns(NearkinWarning, match="'closed_on' is blank in the rows to predict"):
        model = TableClassifier("y").fit(pl.concat([table[:400], new]))
    assert model.evaluate().accuracy < 0.95
    assert (model.fill(new)["y"] == table["y"][400:]).mean() > 0.85


def test_a_column_that_decides_is_named_and_rows_that_lack_it_do_without(tickets, tmp_path):
    table, new = tickets
    with pytest.warns(NearkinWarning, match="'closed_on' alone decides 'y'"):
        model = TableClassifier("y").fit(table[:400])
    nearkin.save(model, tmp_path / "model")
    for each in model, nearkin.load(tmp_path / "model"):
        found = each.predict(pl.concat([new, table[400:]]), neighbors=True)["prediction"]
        assert (found[:100] == table["y"][400:]).mean() > 0.85
        assert found[100:].equals(table["y"][400:], check_names=False)
        assert [each.predict_one(row).prediction for row in new[:9].to_dicts()] == found[
            :9
        ].to_list()
    assert model.evaluate(new.with_columns(table["y"][400:])).accuracy > 0.85


def houses(rows, seed=0):
    """The price is volume / sales, and follows the year too. Neither column decides it alone."""
    random = np.random.default_rng(seed)
    year, sales = random.uniform(0, 10, rows), random.uniform(1, 9, rows)
    price = 10 + year + random.normal(0, 1.5, rows)
    return pl.DataFrame({"year": year, "sales": sales, "volume": sales * price, "price": price})


def blanked(table, share, *names):
    is_kept = pl.int_range(pl.len()) >= share * len(table)
    return table.with_columns(pl.when(is_kept).then(name).alias(name) for name in names)


@pytest.mark.parametrize("share", [0.3, 0.8])
def test_rows_to_fill_that_lack_what_the_model_relies_on_get_a_model_without_it(share, tmp_path):
    truth = blanked(houses(300, seed=1), share, "sales", "volume")
    new, gaps = blanked(truth, 1, "price"), int(share * 300)
    model = TableRegressor("price").fit(pl.concat([houses(600), new]))
    nearkin.save(model, tmp_path / "model")
    found = model.predict(new, neighbors=True)
    assert nearkin.load(tmp_path / "model").predict(new, neighbors=True).equals(found)
    assert [model.predict_one(new.row(at, named=True)).prediction for at in (0, -1)] == [
        found["prediction"][at] for at in (0, -1)
    ]
    errors = (found["prediction"] - truth["price"]).to_numpy()
    assert errors[:gaps].std() < 1.9  # the price's own deviation is 3.3
    assert errors[gaps:].std() < 0.8
    assert 0.65 < truth["price"].is_between(found["low"], found["high"])[:gaps].mean() < 0.95

    real = 1 - np.square(errors).mean() / truth["price"].var(ddof=0)
    assert model.evaluate(truth).r2 == pytest.approx(real)
    assert f"scored {gaps}, as they have gaps" in model.evaluate(truth).procedure
    assert model.evaluate().r2 == pytest.approx(real, abs=0.06)
    assert model._now.predictor.expected.score == pytest.approx(real, abs=0.06)
    assert f"{share:.0%} of the rows to predict get a model without" in model.describe()


@pytest.mark.parametrize("learn", [True, False])
def test_an_unforeseen_gap_in_a_column_that_matters_is_estimated_and_unusual(learn, tmp_path):
    model = TableRegressor("price", learn=learn).fit(houses(600))
    new = blanked(houses(200, seed=1), 0.5, "volume")
    with pytest.warns(NearkinWarning, match="such as 'volume', so 100 rows"):
        found = model.predict(new)
    assert found["unusual"][:100].all()
    assert found["unusual"][100:].mean() < 0.1
    errors = (found["prediction"] - new["price"]).to_numpy()
    assert errors[:100].std() < 2  # the price's own deviation is 3.3, and the median gives 6
    assert model.evaluate(new).r2 == pytest.approx(
        1 - np.mean(errors**2) / new["price"].var(ddof=0)
    )

    nearkin.save(model, tmp_path / "model")
    loaded, record = nearkin.load(tmp_path / "model"), new.drop("price").row(0, named=True)
    assert loaded.predict(new).equals(found)
    assert loaded.predict_one(record).prediction == found["prediction"][0]
    assert loaded.explain(record).prediction == found["prediction"][0]


@pytest.mark.parametrize("leak", ["note", "code"])
def test_a_text_or_one_of_many_codes_that_decides_is_named(leak):
    random = np.random.default_rng(0)
    y, size = random.integers(8, size=1500), random.normal(size=1500)
    words = np.array([a + b + "le" for a in "bcdfghklmp" for b in ("an", "eb", "im", "ot", "ur")])
    filler = [" ".join(each) for each in random.choice(words[8:], (1500, 6))]
    table = pl.DataFrame({"size": size + y, "y": y.astype(str)}).with_columns(
        note=pl.Series(filler) + " " + pl.Series(words[y if leak == "note" else y[::-1]]),
        code="R"
        + pl.Series(8 * random.integers(25, size=1500) + (y if leak == "code" else y[::-1])).cast(
            str
        ),
    )
    with pytest.warns(NearkinWarning, match="alone decides") as caught:
        TableClassifier("y", k=5, features=["size", "note", "code"]).fit(table)
    named = [str(each.message) for each in caught if "alone decides" in str(each.message)]
    assert len(named) == 1
    assert repr(leak) in named[0]


def test_a_graph_does_without_a_decisive_property_as_a_table_does(tickets):
    table, new = (each.with_columns(pl.col("closed_on").cast(pl.Int32)) for each in tickets)
    nodes = pl.concat([table[:400], new[:60], table[460:].with_columns(y=None)])
    found = Graph.from_frame(nodes).classify(label="y")["prediction"]
    assert found.equals(TableClassifier("y").fit(nodes).fill(nodes)["y"][400:], check_names=False)
    assert (found == table["y"][400:]).mean() > 0.88


def test_later_dates_and_a_running_balance_are_not_unusual():
    random = np.random.default_rng(0)
    size = random.normal(size=900)
    days = np.datetime64("2024-01-01") + np.arange(900)
    table = pl.DataFrame({"day": days, "balance": random.normal(1, 3, 900).cumsum(), "size": size})
    model = TableClassifier("y", learn=True).fit(table.with_columns(y=np.abs(size) > 0.7)[:300])
    assert model.predict(table[300:])["unusual"].mean() < 0.05
    assert model.predict(table[300:].with_columns(size=30))["unusual"].all()


def test_a_rare_class_that_never_wins_may_still_be_ranked():
    random = np.random.default_rng(0)
    risk = random.normal(size=3_000)
    table = {"risk": risk, "y": random.logistic(0.8 * risk - 3) > 0}
    with pytest.warns(NearkinWarning, match=r"no better.*probabilities=True ranks.*AUC 0\.[67]"):
        TableClassifier("y").fit(table)


@pytest.mark.parametrize("command", ["fill a.csv", "predict a.csv a.csv", "fit a.csv -o m"])
def test_a_command_says_what_to_expect_and_when_that_is_nothing(
    tmp_path, monkeypatch, capsys, command
):
    monkeypatch.chdir(tmp_path)
    noise(300).write_csv("a.csv")
    assert main([*command.split(), "--label", "y"]) == 0
    said = capsys.readouterr().err
    assert "expected:   accuracy" in said
    assert "note: a.csv, column 'y' is predicted no better than by ignoring every column" in said


def test_a_model_with_skill_does_not_warn(loans):
    with warnings.catch_warnings(action="error"):
        assert "against a baseline of 80" in TableClassifier("status").fit(loans).describe()


def from_file(tmp_path, labels, gap="7", **options):
    lines = [f"{row * row},{gap if row == 1 else row},{label}" for row, label in enumerate(labels)]
    (tmp_path / "a.csv").write_text("\n".join(["x,z,label", *lines]))
    return TableClassifier("label", k=1, **options).fit(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("labels", "options", "classes"),
    [
        (["M", "F", "NA", "?", "n/a"], {}, ["F", "M"]),
        (["M", "F", "NA", ""], {"gap": "NA"}, ["F", "M"]),
        (["ZA", "NA", "BW"], {}, ["BW", "NA", "ZA"]),
        (["NA", "EU", "APAC", ""], {}, ["APAC", "EU", "NA"]),
        (["NA", "EMEA", "LATAM", ""], {"gap": "NA"}, ["EMEA", "LATAM", "NA"]),
        (["YES", "NO", "NA", "NO"], {}, ["NO", "YES"]),
        (["none", "mild", "-", "+"], {}, ["+", "-", "mild", "none"]),
        (["10", "9", "9.0", "-", " 10 "], {}, ["9", "10"]),
        (["NA", "EU", "APAC"], {"blank": ""}, ["APAC", "EU", "NA"]),
        (["NA", "EU", "APAC", "tbd"], {"blank": ["NA", "tbd"]}, ["APAC", "EU"]),
    ],
)
def test_blanks_among_a_files_cells(tmp_path, labels, options, classes):
    assert from_file(tmp_path, labels, **options).classes_ == classes


@pytest.mark.parametrize("labels", [["NA", "EU", "APAC"], ["Yes", "No", "N/A", ""]])
def test_a_cell_that_may_be_a_label_or_a_blank_is_asked_about(tmp_path, capsys, labels):
    with pytest.raises(ValueError, match=r"may be a label or a blank: give blank='N/?A'"):
        from_file(tmp_path, labels)
    assert main(["fill", str(tmp_path / "a.csv"), "--label", "label"]) == 1
    assert "or --blank '' if it is a label" in capsys.readouterr().err
    with pytest.raises(ValueError, match="may be a label or a blank"):
        Graph.read(tmp_path / "a.csv").classify(["x", "z"], "label", 1)


def test_python_gives_the_commands_warnings(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("Survey,,\nx,z,kind\n1,2,a\n2,2,a\n8,3,b\n9,3,b\n20,10,Total\n")
    with pytest.warns(NearkinWarning) as caught:
        TableClassifier("kind", k=1).fit(str(tmp_path / "a.csv"))
    main(["fit", str(tmp_path / "a.csv"), "--label", "kind", "-k", "1", "-o", str(tmp_path / "m")])
    notes = [line for line in capsys.readouterr().err.splitlines() if line.startswith("note: ")]
    assert notes == [f"note: {each.message}" for each in caught]
    assert len(notes) >= 2


@pytest.mark.parametrize("index", [np.arange(41) * 3 + 7, [f"r{row}" for row in range(41)]])
def test_pandas_rows_keep_their_index_labels(index):
    frame = pd.DataFrame({"x": [*np.linspace(0, 1, 20), *np.linspace(5, 6, 20), 0.51]}, index)
    frame["y"] = ["a"] * 20 + ["b"] * 21
    model = TableClassifier("y", k=3).fit(frame)
    suspects = model.audit()
    assert suspects["row"].tolist() == suspects.index.tolist() == [index[40]]
    assert model.predict(frame[:1], neighbors=True)["neighbors"].iloc[0] == list(index[:3])
    assert model.explain(index[0]).neighbors["id"].tolist() == list(index[1:4])


def test_a_model_file_holds_no_column_that_was_left_out(loans, tmp_path):
    table = loans.drop("loan_id").with_columns(
        email=pl.format("person{}@example.org", pl.int_range(400))
    )
    nearkin.save(model := TableClassifier("status").fit(table), tmp_path / "m")
    assert model.left_out_ == {"email": "id"}
    assert b"example.org" not in (tmp_path / "m").read_bytes()
    nearkin.save(TableClassifier("status", id="email").fit(table), tmp_path / "m")
    assert (
        nearkin.load(tmp_path / "m").predict(table[:1], neighbors=True)["neighbors"][0][0]
        == table["email"][0]
    )


def test_a_model_file_holds_no_text_of_a_pandas_index(tmp_path):
    frame = pd.DataFrame({"x": [0, 1, 8, 9], "y": [None, *"abb"]})
    for index, saved in ([f"{name}@example.org" for name in "pqrs"], 1), ([4, 7, 9, 12], 7):
        nearkin.save(TableClassifier("y", k=1).fit(frame.set_axis(index)), tmp_path / "m")
        assert b"example.org" not in (tmp_path / "m").read_bytes()
        assert nearkin.load(tmp_path / "m").predict_one({"x": 0}).neighbors == [saved]


@pytest.mark.parametrize("name", ["NO", "Key"])
def test_a_short_name_does_not_make_measurements_ids(name):
    def left_out(values):
        return (
            TableClassifier("y", k=1)
            .fit({name: values, "x": [1, 5, 2, 9], "y": list("abab")})
            .left_out_
        )

    assert (
        left_out([3.5, 1.2, 8.1, 0.4]) == left_out([7, 2, 7, 11]) == left_out([40, 3, 95, 17]) == {}
    )
    assert left_out([1, 2, 3, 4]) == {name: "id"}


FORKED = {
    "predict": lambda model, graph, path: model.predict({"x": [1.0]}),
    "read": lambda model, graph, path: Graph.read(path),
    "from_frame": lambda model, graph, path: Graph.from_frame({"x": [1.0]}),
    "knn": lambda model, graph, path: graph.knn("b", "x", "y", 1, metric="euclidean"),
    "write": lambda model, graph, path: graph.write(path.with_name("other.csv")),
}


def _in_a_worker(name, *arguments):
    return FORKED[name](*arguments)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", FORKED)
def test_a_forked_worker_is_told_to_spawn(name, tmp_path):
    graph = Graph.from_frame({"_id": ["a", "b"], "x": [0.0, 2], "y": ["p", "q"]})
    graph.write(path := tmp_path / "nodes.csv")
    model = TableClassifier("y", k=1).fit({"x": [0.0, 2], "c": ["p", "q"], "y": ["a", "b"]})
    with (
        multiprocessing.get_context("fork").Pool(1) as pool,
        pytest.raises(RuntimeError, match="spawn"),
    ):
        pool.apply_async(_in_a_worker, [name, model, graph, path]).get(20)


def test_an_audit_of_overlapping_classes_lists_few_rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(3_000, 4))
    y = X[:, 0] + random.logistic(size=3_000) > 1
    for k in None, 15:
        assert len(TableClassifier(k=k).fit({"X": X, "y": y}).audit()) < 100
