import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics import cohen_kappa_score, get_scorer, make_scorer
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from nearkin import Index, KNeighborsClassifier, KNeighborsClassifierCV, NearkinWarning

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(1, 4, size=(40, 2))  # many duplicates
Y = 1 + (X[:, 0] + (RANDOM.random(40) < 0.3)) % 3
GROUPS = np.array(list("abcde"))[np.arange(40) % 5]


@pytest.mark.parametrize("groups", [None, GROUPS])
@pytest.mark.parametrize("options", [{}, {"ties": "nearest", "class_weight": {1: 2.5}}])
def test_scores_equal_really_refitting(groups, options):
    model = KNeighborsClassifierCV([6, 1, 2], metric=["manhattan", "canberra"], **options)
    results = model.fit(X, Y, groups=groups).cv_results_
    assert results["param_n_neighbors"].tolist() == [6, 6, 1, 1, 2, 2] * 2
    folds = {"cv": LeaveOneGroupOut(), "groups": np.arange(40) if groups is None else groups}
    for place, params in enumerate(results["params"]):
        right = cross_val_predict(KNeighborsClassifier(**params, **options), X, Y, **folds) == Y
        units = right if groups is None else right.reshape(8, 5).mean(axis=0)
        error = units.std(ddof=1) / np.sqrt(len(units))
        assert results["mean_test_score"][place] == right.mean()
        assert results["standard_error"][place] == pytest.approx(error)

    assert model.best_index_ == results["mean_test_score"].argmax()
    assert results["rank_test_score"][model.best_index_] == 1
    chosen = KNeighborsClassifier(**model.best_params_, **options).fit(X, Y)
    assert_array_equal(model.predict_proba(X + 0.3), chosen.predict_proba(X + 0.3))
    assert model.kneighbors_graph().nnz == 40 * model.n_neighbors_


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_copies_do_not_vouch_for_each_other(container, metric):
    random = np.random.default_rng(1)
    rows, y = random.normal(size=(300, 4)), random.integers(2, size=300)
    again = np.r_[0:300, 0:200]
    model, twice = KNeighborsClassifierCV(metric=metric), container(rows[again])
    with pytest.warns(NearkinWarning, match="X has 200 copies"):
        assert model.fit(twice, y[again]).best_score_ < 0.6
    assert model.fit(twice, y[again], groups=np.arange(500)).best_score_ > 0.85


MEANS = ["balanced_accuracy", "f1_micro", "recall_weighted", "recall_macro", "neg_log_loss"]
MEANS += ["neg_brier_score", "top_k_accuracy", "neg_mean_squared_error", "neg_mean_gamma_deviance"]


@pytest.mark.filterwarnings("ignore:'k'")
@pytest.mark.parametrize(
    ("scoring", "y"),
    [
        *(
            (each, Y)
            for each in [*MEANS, "f1_macro", "roc_auc_ovr", make_scorer(cohen_kappa_score)]
        ),
        *((each, Y % 2) for each in ["roc_auc", "f1", "neg_brier_score", "neg_log_loss"]),
    ],
)
def test_scorers_agree_with_scikit_learn(scoring, y):
    if sklearn.__version__.startswith("1.6.") and scoring == "neg_brier_score" and len(set(y)) > 2:
        pytest.skip("its Brier score is for two classes")
    results = KNeighborsClassifierCV([1, 4], scoring=scoring).fit(X, y).cv_results_
    expected = [
        get_scorer(scoring)(KNeighborsClassifier(**params).fit(X, y), None, y)
        for params in results["params"]
    ]
    assert_allclose(results["mean_test_score"], expected)
    assert np.isfinite(results["standard_error"]).tolist() == [scoring in MEANS] * 4


def test_one_search_for_each_metric(monkeypatch):
    sizes, search = [], Index.search_self
    monkeypatch.setattr(
        Index, "search_self", lambda self, k, **rest: sizes.append(k) or search(self, k, **rest)
    )
    model = KNeighborsClassifierCV(metric=["euclidean", "cosine"]).fit(X, Y)
    assert sizes == [39, 39]
    assert len(model.cv_results_["params"]) == 2 * 39 * 2


def test_a_sample_is_scored_above_the_stated_size():
    first, again, other = (
        KNeighborsClassifierCV(sample_rows=7, random_state=seed).fit(X, Y) for seed in (0, 0, 1)
    )
    scores = first.cv_results_["mean_test_score"]
    assert_allclose(scores * 7, np.round(scores * 7))
    assert_array_equal(scores, again.cv_results_["mean_test_score"])
    assert (scores != other.cv_results_["mean_test_score"]).any()
    assert first.n_samples_fit_ == 40


def test_a_sample_that_misses_a_class_still_suits_scorers_that_need_them_all():
    model = KNeighborsClassifierCV([3], sample_rows=2, scoring="roc_auc_ovr").fit(X, Y)
    assert 0 <= model.best_score_ <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": [1, 40]}, "k is 40 but there are only 39"),
        ({"n_neighbors": []}, "n_neighbors is empty"),
        ({"n_neighbors": [1, 2.5]}, "'n_neighbors' parameter"),
        ({"weights": ["uniform", "nope"]}, "'weights' parameter"),
        ({"scoring": lambda model, rows, y: model.score(rows[:3], y[:3])}, "only the X"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifierCV(**options).fit(X, Y)
