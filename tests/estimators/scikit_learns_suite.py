"""A pytest plugin that runs scikit-learn's own neighbours tests on our classes: `make parity`.

Each expected failure is a row of "Differences" in docs/scikit-learn.md.
"""

import pytest
from sklearn import neighbors

from nearkin import estimators

DIFFERENCES = {
    "test_auto_algorithm": "`algorithm` is ignored",
    "test_predict_sparse_ball_kd_tree": "sparse rows work with any `algorithm`",
    "test_k_and_radius_neighbors_duplicates": "`X=None` leaves out the row by its number",
    "test_neighbors_validate_parameters": "haversine without two columns is an error at `fit`",
    "test_precomputed_sparse_invalid": "`X=None` needs only k cells off the diagonal",
}

for name in set(estimators.__all__) & set(neighbors.__all__):
    setattr(neighbors, name, getattr(estimators, name))


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := DIFFERENCES.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason))
