"""Files that the first release wrote, with the answers that it gave. Never regenerate them."""

import json
from pathlib import Path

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


def test_every_kind_has_a_file():
    assert len({case["kind"] for case in EXPECTED.values()}) == 7
    assert {path.name for path in FOLDER.glob("*.nearkin")} == set(EXPECTED)
