import datetime
import enum
import json
import subprocess
import sys
import tracemalloc
import uuid
import zipfile
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xxhash
from numpy.testing import assert_array_equal
from scipy import sparse

import nearkin
from nearkin import Index, KNeighborsClassifier
from nearkin.cli import main
from nearkin.predict import saving
from nearkin.search.inputs import is_read_only_map
from nearkin.storage import container, is_saved, tree

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
X = np.random.default_rng(0).integers(4, size=(60, 5)).astype(np.float32)
Y = np.arange(60) % 3


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nearkin"


def again(model, path):
    nearkin.save(model, path)
    loaded = nearkin.load(path)
    assert type(loaded) is type(model)
    return loaded


def assert_same_search(first, second):
    for one, other in zip(first.search(X, 7), second.search(X, 7), strict=True):
        assert_array_equal(one, other)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_changed_index_keeps_its_row_numbers_and_can_change_again(path, layout):
    index = Index(layout(X[:40]), "minkowski", p=3, n_jobs=1)
    index.add(X[40:] + 0.1)
    index.remove([0, 7, 59])
    loaded = again(index, path)
    assert (loaded.shape, len(loaded), loaded.p, loaded.n_jobs) == ((60, 5), 57, 3, 1)
    assert_same_search(loaded, index)
    for each in (index, loaded):
        assert each.add(X[:2]).tolist() == [60, 61]
        each.remove([1])
    assert_same_search(loaded, index)


@pytest.mark.parametrize("dtype", ["f2", "f8", ">f4", "u1", "i8", "?"])
def test_rows_keep_their_values_and_width(path, dtype):
    index = Index(np.asfortranarray(X.astype(dtype)))
    assert_array_equal(again(index, path).take(range(60)), index.take(range(60)), strict=True)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_the_values_of_removed_rows_stay_out_of_the_file(path, layout, monkeypatch):
    monkeypatch.setattr(container, "_BLOCK_BYTES", 100)
    secret, rows = np.float32(1234.567), X.copy()
    rows[[0, 31, 59]] = secret
    index = Index(layout(rows))
    nearkin.save(index, path)
    assert secret.astype("<f4").tobytes() in path.read_bytes()
    index.remove([31, 0, 59])
    assert_same_search(again(index, path), index)
    assert secret.astype("<f4").tobytes() not in path.read_bytes()
    assert index.take([31])[0, 0] == secret


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (KNeighborsClassifier(4, weights="distance", class_weight={0: 2, 1: 1}), "predict_proba"),
        (KNeighborsClassifier(p=np.inf, ties="nearest"), "predict"),
        (KNeighborsClassifier(metric="seuclidean", metric_params={"V": X.var(0)}), "predict"),
        (nearkin.KNeighborsClassifierCV(range(1, 6)), "predict_proba"),
        (nearkin.KNeighborsRegressor(np.int64(3)), "predict"),
        (nearkin.KNeighborsTransformer(n_neighbors=3), "kneighbors"),
        (nearkin.NearestNeighbors(radius=np.inf), "kneighbors"),
    ],
)
def test_estimators(path, model, method):
    frame = pd.DataFrame(X, columns=["a", "$b", "ç", "d", "e"])
    loaded = again(model.fit(frame, Y), path)
    assert_array_equal(getattr(loaded, method)(frame), getattr(model, method)(frame), strict=True)
    assert_array_equal(loaded.feature_names_in_, frame.columns)


def objects(*values):
    return np.fromiter(values, object, len(values))


LABELS = {
    "text": np.array(["", "é", "猫"]),
    "boolean": np.array([False, True, True]),
    "unsigned": np.array([0, 2**63 + 1, 2**64 - 1], np.uint64),
    "object text": objects("$a", "b\0", "\ud800"),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_a_classifier_keeps_its_labels_and_can_learn_more(path, labels):
    model = KNeighborsClassifier(1).fit(X[:40], labels[Y[:40]])
    loaded = again(model, path).partial_fit(X[40:], labels[Y[40:]])
    assert_array_equal(loaded.predict(X), model.fit(X, labels[Y]).predict(X), strict=True)


def through_a_file(value, path):
    encoder = tree.Packer()
    document = encoder.encode(value)
    with open(path, "wb") as stream:
        container.write(stream, document, encoder.members)
    archive = container.Archive(np.fromfile(path, np.uint8))
    return tree.Unpacker(archive).decode(archive.document())


@pytest.mark.parametrize(
    "value",
    [
        objects(None, True, 1, 1.0, -0.0, 10**30, "1", b"\0", (1, ("a",)), float("-inf"), np.nan),
        objects(Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=7), np.datetime64(1, "ns")),
        objects(datetime.date(2020, 2, 29), datetime.time(1, 2), datetime.timedelta(-1, 2, 3)),
        objects(
            datetime.datetime(2020, 1, 2, 3), datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)
        ),
        objects("a", 1, "b", 2).reshape(2, 2),
        np.array(["a", "bcd"], np.dtypes.StringDType()),
        np.array([b"a", b"bcd"]),
        np.array(["2020-01-01", "NaT"], "datetime64[D]"),
        np.array([1, 2], "timedelta64[ns]"),
        np.empty((0, 3), np.int16),
        np.array(1.5),
        *(np.arange(600).reshape(2, -1) + low for low in (-1, 0, 2**16 - 599, 2**63 - 600)),
        {"$array": "0.npy", "nested": {1: [2], (3, 4): {}}},
    ],
    ids=lambda _: "",
)
def test_values_come_back_with_their_types(path, value):
    assert repr(through_a_file(value, path)) == repr(value)


def test_whole_numbers_take_only_the_bytes_that_they_need(path):
    through_a_file(np.arange(100_000) % 256, path)
    assert path.stat().st_size < 101_000


@pytest.mark.parametrize(
    "cells",
    [
        [True, False],
        [2.5, -1.0],
        [2**63 - 1, 0],
        ["b", "a"],
        [b"b", b"a"],
        [Decimal("2.50"), Decimal("1.25")],
        [datetime.date(2025, 1, 1), datetime.date(2024, 1, 1)],
        [datetime.time(9), datetime.time(8)],
        [datetime.timedelta(2), datetime.timedelta(1)],
        [datetime.datetime(year, 1, 1, tzinfo=datetime.UTC) for year in (2025, 2024)],
    ],
    ids=lambda cells: type(cells[0]).__name__,
)
def test_cells_with_gaps_and_repeats_come_back(path, cells):
    column = pl.Series([*cells, None, cells[0]] * 300)
    assert (
        saving.restored(through_a_file(saving.stored(column), path)).to_list() == column.to_list()
    )


def test_a_value_that_would_change_is_refused(path):
    stamp = pd.Timestamp("2020-01-01", tz="Asia/Tokyo")
    assert through_a_file(stamp, path) == stamp
    colour = enum.IntEnum("Colour", "RED").RED
    for value in (stamp + pd.Timedelta(1, "ns"), objects(colour), np.zeros(1, "i4,i4"), len):
        with pytest.raises(TypeError, match="cannot save"):
            through_a_file(value, path)


def test_what_cannot_be_saved_leaves_the_old_file(path):
    path.write_text("old")
    subclass = type("KNeighborsClassifier", (KNeighborsClassifier,), {})
    for model, error, message in [
        (X, TypeError, "cannot save a numpy.ndarray"),
        (subclass().fit(X, Y), TypeError, "cannot save"),
        (KNeighborsClassifier(), ValueError, "not fitted"),
        (nearkin.TableClassifier("Sex"), ValueError, "not been fitted"),
        (KNeighborsClassifier(weights=np.exp).fit(X, Y), ValueError, "weights"),
    ]:
        with pytest.raises(error, match=message):
            nearkin.save(model, path)
    assert path.read_text() == "old"


def test_a_loaded_model_outlives_its_file(path):
    loaded = again(Index(X), path)
    with open(path, "r+b") as stream:
        stream.write(bytes(path.stat().st_size))
        stream.truncate(0)
    assert_same_search(loaded, Index(X))


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_rows_are_never_copied_on_the_way_in_or_out(path):
    rows = np.tile(X, (25_000, 1))
    index = Index(rows)
    assert peak_bytes(lambda: nearkin.save(index, path))[1] < 0.25 * rows.nbytes
    assert peak_bytes(lambda: nearkin.load(path))[1] < 1.25 * rows.nbytes
    mapped, peak = peak_bytes(lambda: nearkin.load(path, memory_map=True))
    assert peak < 0.25 * rows.nbytes
    assert is_read_only_map(mapped.__getstate__()["data"])
    assert_array_equal(mapped.take(range(len(rows))), rows)


def test_the_file_is_as_documented(path):
    nearkin.save(Index(X.astype(">f4")), path)
    content = path.read_bytes()
    assert content[-32:].decode() == xxhash.xxh3_128_hexdigest(content[:-32] + b"0" * 32)
    assert content.index(X.astype("<f4").tobytes()) % 64 == 0
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
        document = json.loads(archive.read("nearkin.json"))
    assert (document["version"], document["kind"]) == (2, "Index")
    with np.load(path) as arrays:
        assert_array_equal(arrays[document["state"]["$index"]["data"]["$array"]], X)
    nearkin.save(nearkin.load(path), path)
    assert path.read_bytes() == content


def test_a_model_is_known_by_its_content(tmp_path):
    nearkin.save(Index(X), tmp_path / "model.csv")
    np.savez(tmp_path / "data.npz", X=X)
    assert is_saved(tmp_path / "model.csv")
    assert not any(map(is_saved, [tmp_path / "data.npz", PENGUINS, tmp_path, tmp_path / "no", "-"]))


def test_fit_then_predict_equals_predict_alone(path, capfd):
    assert main(["predict", str(PENGUINS), str(PENGUINS), "--label", "Sex"]) == 0
    direct = capfd.readouterr().out
    assert main(["fit", str(PENGUINS), "--label", "Sex", "-o", str(path)]) == 0
    assert capfd.readouterr().out == ""
    assert main(["predict", str(path), str(PENGUINS)]) == 0
    assert capfd.readouterr().out == direct
    assert len(direct.splitlines()) == 345


def test_fit_does_not_write_over_its_table(tmp_path, capfd):
    table = tmp_path / "table.csv"
    table.write_bytes(PENGUINS.read_bytes())
    assert main(["fit", str(table), "--label", "Sex", "-o", str(table)]) == 1
    assert "also an input" in capfd.readouterr().err
    assert table.read_bytes() == PENGUINS.read_bytes()


def test_loading_imports_only_what_the_model_needs(tmp_path):
    nearkin.save(Index(X), tmp_path / "index")
    nearkin.save(nearkin.TableClassifier("Sex", k=3).fit(PENGUINS), tmp_path / "table")
    code = """
import sys, nearkin
nearkin.load("index")
assert not {"sklearn", "polars", "dask"} & set(sys.modules)
nearkin.load("table")
assert not {"sklearn", "dask"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
