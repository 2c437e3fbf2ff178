import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from nearkin import TableClassifier, TableRegressor
from nearkin.cli import main


def houses(rows, seed):
    """The noise grows with the area."""
    random = np.random.default_rng(seed)
    area, town = random.uniform(30, 200, rows).round(), random.choice(["Leeds", "York"], rows)
    price = area * (2_000 + 900 * (town == "York") + random.normal(0, 200, rows))
    return pl.DataFrame(
        {"area": area, "town": town, "idle": random.random(rows), "price": price.astype(int)}
    )


@pytest.mark.parametrize("options", [{}, {"learn": False}, {"k": 10}])
def test_predictions_intervals_and_scores(options):
    model, test = TableRegressor("price", **options).fit(houses(1_500, 0)), houses(1_500, 1)
    found, scores = model.predict(test), model.evaluate(test)
    assert scores.r2 == pytest.approx(metrics.r2_score(test["price"], found["prediction"]))
    assert scores.r2 > 0.93
    assert scores.mean_absolute_error == pytest.approx(
        metrics.mean_absolute_error(test["price"], found["prediction"])
    )
    assert 0.75 < scores.interval_coverage < 0.85
    widths = found["high"] - found["low"]
    assert widths.filter(test["area"] > 150).mean() > 1.4 * widths.filter(test["area"] < 70).mean()
    why = model.explain(test.row(0, named=True))
    assert (why.prediction, *why.interval) == found["prediction", "low", "high"].row(0)


def test_audit_finds_a_slipped_digit():
    table = houses(800, 0)
    table[17, "price"] *= 10
    assert TableRegressor("price").fit(table).audit()["row"][0] == 17


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(table, line):
        if table is not None:
            table.write_csv("a.csv")
        status = main(line.split())
        return status, *capsys.readouterr()

    return run


def blobs(classes, numbers):
    random = np.random.default_rng(0)
    y = random.integers(classes, size=900)
    X = random.normal(size=(classes, 4))[y] + random.normal(0, 0.2, (900, 4))
    return pl.DataFrame(X).with_columns(price=numbers(y))


@pytest.mark.parametrize(
    ("table", "task"),
    [
        (houses(900, 0), "regress"),
        (houses(900, 0).with_columns(pl.col("price") // 15_000 - 3), "regress"),
        (houses(900, 0).with_columns(price=pl.format("${}", "price")), "regress"),
        (houses(900, 0).with_columns((pl.col("price") // 5_000 - 70).clip(0)), "regress"),
        (blobs(40, lambda y: y), "classify"),
        (blobs(40, lambda y: 10_000 + 37 * y), "classify"),
    ],
)
def test_the_task_is_told_by_evidence_and_can_be_overruled(run, table, task):
    _, out, err = run(table, "evaluate a.csv --label price -k 5 --json")
    other = {"regress": "classify", "classify": "regress"}[task]
    assert json.loads(out)["task"] == task
    assert f"--task {other} overrules" in err
    assert (
        json.loads(run(None, f"evaluate a.csv --label price -k 5 --json --task {other}")[1])["task"]
        == other
    )


def test_a_classifier_refuses_a_quantity_and_names_the_ways_out():
    with pytest.raises(ValueError, match=r"is a quantity.*TableRegressor, or give task='classify'"):
        TableClassifier("price").fit(houses(200, 0))
    assert len(TableClassifier("price", k=1, task="classify").fit(houses(200, 0)).classes_) > 190
    with pytest.raises(ValueError, match=r"'Leeds' is not a number|'York' is not a number"):
        TableRegressor("town").fit(houses(200, 0))


@pytest.mark.parametrize(
    ("cells", "filled"),
    [
        (["$10", "$13"], "$12"),
        (["1,5 kg", "2,1 kg"], "1,8 kg"),
        (["5%", "9%"], "7%"),
        ([10, 14], 12),
        ([1.25, 2.0], 1.62),
    ],
)
def test_a_filled_quantity_is_written_as_its_column_is(cells, filled):
    table = pl.DataFrame({"x": [0, 2, 1], "y": [*cells, None]})
    assert TableRegressor("y", k=2).fit(table).fill(table)["y"].to_list() == [*cells, filled]


def test_fill_takes_several_labels_and_learns_from_no_fill(run):
    row = pl.int_range(600)
    truth = houses(600, 0)
    table = truth.with_columns(
        pl.when(row % 5 > 0).then("price"), pl.when(row % 7 > 0).then("town")
    )
    status, _, err = run(table, "fill a.csv --label price --label town --probabilities -o b.csv")
    assert status == 0
    assert "Filled 120 of 120 blank labels in 'price'" in err
    both = pl.read_csv("b.csv")
    assert (both["filled_price"].sum(), both["filled_town"].sum()) == (120, 86)
    assert (both["town"] == truth["town"]).mean() > 0.96
    for label in "price", "town":
        run(None, f"fill a.csv --label {label} -o alone.csv")
        assert both[label].equals(pl.read_csv("alone.csv")[label])
        before, after = (
            run(None, f"evaluate {name}.csv --label {label} -k 5 --json")[1] for name in "ab"
        )
        assert before == after


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("evaluate a.csv", "Mean absolute error"),
        ("explain a.csv --row 2", "Its neighbours give"),
        ("audit a.csv", "suspicion,identical_to,area,town"),
        ("predict a.csv a.csv", "prediction,low,high,unusual"),
    ],
)
def test_every_command_takes_a_quantity(run, line, shown):
    assert shown in run(houses(200, 0), f"{line} --label price -k 5")[1]


def test_a_quantity_has_no_vote(run):
    assert (
        "drop --min-share"
        in run(houses(200, 0), "fill a.csv --label price -k 5 --min-share 0.5")[2]
    )
