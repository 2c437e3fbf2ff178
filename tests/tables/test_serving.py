"""One record at a time, and saved models."""

import http.client
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin import TableClassifier, TableRegressor


def everything(rows, seed):
    random = np.random.default_rng(seed)
    size, words = random.normal(size=rows), random.choice(["red fox", "grey wolf", "old owl"], rows)
    return pl.DataFrame(
        {
            "size": pl.Series(size).scatter([3], None),
            "count": random.integers(5, size=rows),
            "day": [date(2024, 1, 1) + timedelta(int(n)) for n in random.integers(99, size=rows)],
            "home": random.choice(np.array(["rent", "own", None]), rows).tolist(),
            "shop": [f"s{n}" for n in random.integers(300, size=rows)],
            "is_new": random.random(rows) < 0.5,
            "memo": [f"{each} {'xyzw'[n % 4] * (n % 9)} seen {n}" for n, each in enumerate(words)],
            "vector": random.normal(size=(rows, 40)).astype(np.float32),
            "lat": random.uniform(50, 55, rows),
            "lon": random.uniform(-3, 1, rows),
            "y": size + (words == "red fox") * 2 + random.normal(0, 0.3, rows),
        }
    )


@pytest.fixture(scope="module", params=["learned", "plain", "quantity"])
def model(request):
    table = everything(600, 0)
    if request.param == "quantity":
        return TableRegressor("y", learn=True).fit(table)
    table = table.with_columns(
        y=pl.when(pl.col("y") > 0.5).then(pl.lit("<b>")).otherwise(pl.lit("low"))
    )
    return TableClassifier("y", learn=request.param == "learned").fit(table)


def batch_answers(model, table):
    is_classes = isinstance(model, TableClassifier)
    found = model.predict(table, neighbors=True, probabilities=is_classes)
    return [
        (
            row["prediction"],
            {name: row[f"p_{name}"] for name in model.classes_} if is_classes else None,
            row["unusual"],
            row["neighbors"],
            row.get("low"),
            row.get("high"),
        )
        for row in found.to_dicts()
    ]


def test_one_record_gives_the_bits_of_a_batch_from_any_thread(model):
    new = everything(40, 1)
    assert set(model.features_.values()) == {
        "number",
        "date",
        "category",
        "boolean",
        "text",
        "list",
        "place",
    }
    expected = batch_answers(model, new)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.predict_one, new.to_dicts() * 3)) == expected * 3
    assert [model.predict_one(row) for _, row in new[:5].to_pandas().iterrows()] == expected[:5]
    as_json = json.loads(json.dumps(new[:5].to_dicts(), default=str))
    assert list(map(model.predict_one, as_json)) == expected[:5] == batch_answers(model, as_json)


def test_a_loaded_model_answers_and_explains_alike(model, tmp_path):
    nearkin.save(model, tmp_path / "m")
    new = everything(30, 1)
    why = model.explain(new.row(0, named=True))
    for copy in nearkin.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        assert type(copy) is type(model)
        assert batch_answers(copy, new) == batch_answers(model, new)
        again = copy.explain(new[0])
        assert again.neighbors.equals(why.neighbors)
        assert again.columns.equals(why.columns)
        assert again.values["memo", "size", "home"].equals(why.values["memo", "size", "home"])
        assert repr(copy) == repr(model)
    nearkin.save(nearkin.load(tmp_path / "m"), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "m").read_bytes()


def test_a_missing_key_is_named(model):
    record = everything(9, 1).drop("y").row(0, named=True)
    record["cuont"] = record.pop("count")
    with pytest.raises(ValueError, match=r"the record has no key 'count' \(did you mean 'cuont'"):
        model.predict_one(record)
    with pytest.raises(ValueError, match="record 1 has no key 'count'"):
        model.predict([record | {"count": 1}, record])


def parts(state, path=()):
    if isinstance(state, dict):
        for key, value in state.items():
            yield from parts(value, (*path, key))
    else:
        yield path


def changed(state, path, value):
    return state | {path[0]: changed(state[path[0]], path[1:], value) if path[1:] else value}


@pytest.mark.parametrize("damage", [[{}], np.zeros(7), np.full(600, 900)], ids=range(3))
def test_a_damaged_state_is_refused(model, damage):
    state = model._state()
    for path in parts(state):
        is_other_cells = path[0] in ("cells", "row_names", "ids") and "places" not in path
        if not (is_other_cells and isinstance(damage, np.ndarray)) and path != ("ids",):
            with pytest.raises(ValueError, match="table model"):
                type(model)._from_state(changed(state, path, damage))


def test_reprs_are_short_and_keep_text_as_text(model):
    record = everything(9, 1).row(0, named=True) | {"home": "<script>"}
    pages = [each._repr_html_() for each in (model, model.evaluate(), model.explain(record))]
    assert "&lt;script&gt;" in pages[2]
    for page in pages:
        assert "<table" in page
        assert "<script>" not in page
        assert "<b>" not in page
    assert max(len(repr(each)) for each in (model, model.evaluate(), model.explain(record))) < 200


def test_the_manuals_server_answers_on_loopback(tmp_path, monkeypatch, penguins):
    serving = pytest.importorskip("werkzeug.serving")
    monkeypatch.chdir(tmp_path)
    nearkin.save(
        TableClassifier("Species", features=["Island", "Body Mass (g)"]).fit(penguins),
        "species.nearkin",
    )
    page = (penguins.parents[1] / "docs" / "recipes.md").read_text("utf-8")
    (code,) = (
        part.split("```")[0] for part in page.split("```python") if "flask" in part.split("```")[0]
    )
    exec(code, namespace := {"__name__": "server"})
    server = serving.make_server("127.0.0.1", 0, namespace["app"], threaded=True)
    threading.Thread(target=server.serve_forever).start()

    def post(record):
        connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
        connection.request(
            "POST", "/predict", json.dumps(record), {"Content-Type": "application/json"}
        )
        answer = connection.getresponse()
        return answer.status, json.load(answer)

    try:
        status, answer = post({"Island": "Biscoe", "Body Mass (g)": 5600})
        assert (status, answer["prediction"][:6]) == (200, "Gentoo")
        status, answer = post({"Island": "Biscoe"})
        assert (status, "'Body Mass (g)'" in answer["error"]) == (400, True)
    finally:
        server.shutdown()
