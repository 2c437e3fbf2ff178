"""Ctrl-C at each line in turn leaves the old state or the new."""

import copy
import dis
import itertools
import sys
from pathlib import Path

import numpy as np
import pytest

import nearkin

PACKAGE = str(Path(nearkin.__file__).parent)
X = np.arange(6.0)[:, None]


def interrupted(work, after):
    """Whether the work reached that many lines of ours."""
    lines = itertools.count()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        # An exception can be set at a `with` line after its body, but no signal is taken there.
        is_leaving = frame.f_code.co_code[frame.f_lasti :].startswith(leaving(frame.f_code))
        if event == "line" and not is_leaving and next(lines) == after:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


def leaving(code):
    """The instructions that pass three Nones to an `__exit__`."""
    if None not in code.co_consts:
        return b"\xff"
    return bytes([dis.opmap["LOAD_CONST"], code.co_consts.index(None)]) * 3


@pytest.mark.parametrize("kind", [nearkin.KNeighborsClassifier, nearkin.KNeighborsRegressor])
def test_partial_fit_adds_both_or_neither(kind):
    fitted, sizes = kind(1).fit(X[:3], [0, 1, 2]), set()
    for after in itertools.count():
        model = copy.deepcopy(fitted)

        def work(model=model):
            model.partial_fit(X[3:4], [3]).predict(X)

        was_stopped = interrupted(work, after)
        sizes.add(size := model.n_samples_fit_)
        model.partial_fit(X[5:], [5])
        assert model.predict(X[[0, 1, 2, 3, 5]]).tolist() == [0, 1, 2, size - 1, 5]
        if not was_stopped:
            break
    assert sizes == {3, 4}


@pytest.mark.parametrize("kind", [nearkin.KNeighborsClassifier, nearkin.KNeighborsRegressor])
def test_fit_leaves_the_old_model_or_the_new(kind):
    answers = set()
    for after in itertools.count():
        model = kind(1).fit(X[:2], [0, 1])
        was_stopped = interrupted(
            lambda model=model: model.fit(np.hstack([X, X]), range_of(X)), after
        )
        answers.add(
            (
                model.n_features_in_,
                model.n_samples_fit_,
                *model.predict(np.full((1, model.n_features_in_), 9)),
            )
        )
        if not was_stopped:
            break
    assert answers == {(1, 2, 1), (2, 6, 5)}


def range_of(rows):
    return np.arange(len(rows))
