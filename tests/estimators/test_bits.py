"""Jaccard and hamming on boolean rows, which the engine searches as bits."""

import numpy as np
import pytest
from sklearn import neighbors

import nearkin

X = np.random.default_rng(0).random((400, 90)) < 0.2
X[:2] = False


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@pytest.mark.parametrize("rows", [X, X.astype(float), X * 3], ids=["bool", "float", "counts"])
def test_distances_are_scikit_learns(metric, rows):
    ours = nearkin.NearestNeighbors(metric=metric).fit(rows[:300])
    theirs = neighbors.NearestNeighbors(metric=metric, algorithm="brute").fit(rows[:300])
    assert isinstance(ours._index, nearkin.Index)
    for queries in (rows, None):
        np.testing.assert_allclose(ours.kneighbors(queries)[0], theirs.kneighbors(queries)[0])


def test_a_jaccard_classifier_grows_and_is_saved(tmp_path):
    y = np.arange(400) % 3
    model = nearkin.KNeighborsClassifier(1, metric="jaccard").fit(X[:300], y[:300])
    nearkin.save(model.partial_fit(X[300:], y[300:]), tmp_path / "model.nearkin")
    assert nearkin.load(tmp_path / "model.nearkin").predict(X[2:]).tolist() == y[2:].tolist()
