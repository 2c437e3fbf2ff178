"""Files of each format version, with the answers that they gave. Never regenerate them."""

import json
from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearkin

FOLDER = Path(__file__).parent / "version1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))


def answers(model, queries):
    if isinstance(model, nearkin.TableClassifier):
        found = model.predict(FOLDER / queries, neighbors=True)
        return {name: found[name].to_list() for name in ("prediction", "vote_share", "neighbors")}
    if isinstance(model, nearkin.Index):
        return model.search(queries, 3)._asdict()
    found = dict(zip(("distances", "rows"), model.kneighbors(queries), strict=True))
    for method in ("predict", "predict_proba"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(queries)
    if hasattr(model, "transform"):
        found["transform"] = model.transform(queries).toarray()
    return found


@pytest.mark.parametrize("name", EXPECTED)
def test_same_answers(name):
    case, model = EXPECTED[name], nearkin.load(FOLDER / name)
    assert type(model).__name__ == case["kind"]
    found = answers(model, case["queries"])
    assert found.keys() == case["answers"].keys()
    for key, expected in case["answers"].items():
        if key in ("predict_proba", "vote_share") or case["kind"] == "KNeighborsRegressor":
            assert_allclose(found[key], expected, rtol=1e-12)  # NumPy's sums vary with the CPU
        else:
            assert_array_equal(found[key], expected)


def test_every_file_has_its_answers():
    assert {path.name for path in FOLDER.glob("*.nearkin")} == set(EXPECTED)
    assert {path.name for path in SECOND.glob("*.nearkin")} == set(EXPECTED_2)


def test_a_version_1_table_model_gains_probabilities_and_saves_again(tmp_path):
    model, new = nearkin.load(FOLDER / "table.nearkin"), FOLDER / "new.csv"
    nearkin.save(model, tmp_path / "again")
    found = model.predict(new, probabilities=True, neighbors=True)
    assert (
        nearkin.load(tmp_path / "again")
        .predict(new, probabilities=True, neighbors=True)
        .equals(found)
    )
    assert_allclose(model.predict_proba(new).sum(axis=1), 1)
    assert model.explain(found[0]).prediction == found["prediction"][0]
    with pytest.raises(ValueError, match="does not keep its table"):
        model.audit()


SECOND = FOLDER.with_name("version2")
EXPECTED_2 = json.loads((SECOND / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXPECTED_2)
def test_version_2_gives_the_same_bits_on_this_cpu(name):
    model, new = nearkin.load(SECOND / name), pl.read_csv(SECOND / "new.csv")
    new = new[list(getattr(model, "feature_names_in_", new.columns))]
    found = model.predict(new)
    found = (
        found[:, new.width :].to_dict(as_series=False)
        if hasattr(found, "columns")
        else {"prediction": found.tolist()}
    )
    if hasattr(model, "predict_proba"):
        found["probabilities"] = model.predict_proba(new).tolist()
    assert found == EXPECTED_2[name]
