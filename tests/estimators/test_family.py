"""Tools that ask for scikit-learn's own classes take ours."""

import ast
from pathlib import Path

import numpy as np
import pytest
from imblearn import over_sampling, under_sampling
from numpy.testing import assert_array_equal
from sklearn import neighbors

import nearkin

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 4))
Y = (X[:, 0] + RANDOM.normal(size=150) > 1) * 1
LOOK_ALIKES = sorted(set(nearkin.__all__) & set(neighbors.__all__))


def test_each_look_alike_is_an_instance_of_its_namesake():
    assert len(LOOK_ALIKES) == 7
    for name in LOOK_ALIKES:
        assert isinstance(getattr(nearkin, name)(), getattr(neighbors, name))


@pytest.mark.parametrize(
    "sampler",
    [
        lambda home: under_sampling.CondensedNearestNeighbour(
            n_neighbors=home.KNeighborsClassifier(1), random_state=0
        ),
        lambda home: under_sampling.OneSidedSelection(
            n_neighbors=home.KNeighborsClassifier(1), random_state=0
        ),
        lambda home: under_sampling.NeighbourhoodCleaningRule(
            n_neighbors=home.NearestNeighbors(n_neighbors=4)
        ),
        lambda home: over_sampling.SMOTE(k_neighbors=home.NearestNeighbors(), random_state=0),
    ],
)
def test_imbalanced_learn_resamples_alike(sampler):
    ours, theirs = (sampler(home).fit_resample(X, Y)[0] for home in (nearkin, neighbors))
    assert len(ours) != len(X)
    assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_fitted_estimator_may_be_the_other_librarys_rows(name):
    expected = neighbors.NearestNeighbors().fit(X).kneighbors(X[:9])[1]
    for giver, taker in ((nearkin, neighbors), (neighbors, nearkin)):
        fitted = getattr(giver, name)().fit(X, Y)
        assert_array_equal(taker.NearestNeighbors().fit(fitted).kneighbors(X[:9])[1], expected)


@pytest.mark.parametrize("y", [Y + 5, np.column_stack([Y, 7 - Y])])
@pytest.mark.parametrize("name", ["KNeighborsClassifier", "RadiusNeighborsRegressor"])
def test_targets_are_where_other_tools_look(name, y):
    assert_array_equal(*(getattr(home, name)().fit(X, y)._y for home in (nearkin, neighbors)))


def test_one_module_imports_what_scikit_learn_keeps_private():
    def imported(node):
        home = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        return [home + alias.name for alias in node.names]

    importers = {
        path.name
        for path in Path(nearkin.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in imported(node)
        if name.startswith("sklearn.") and "._" in name
    }
    assert importers == {"sklearn_private.py"}
