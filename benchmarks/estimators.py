"""The estimators against scikit-learn's at its defaults, each contender in its own process.

    python benchmarks/estimators.py [--quick] [SPLIT.npz ...]

Each further file, holding X_train, y_train, X_test and y_test, gets a row for fit plus predict.
"""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path

import datasets
import numpy as np
from measuring import apart

SIZES = list(range(1, 51))


def read_split(path):
    with np.load(path) as arrays:
        return datasets.Split(*(arrays[key] for key in ("X_train", "y_train", "X_test", "y_test")))


def digits():
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    return datasets.Split(X, y, X[:0], y[:0])


def classifier(library):
    if library == "nearkin":
        from nearkin import KNeighborsClassifier
    else:
        from sklearn.neighbors import KNeighborsClassifier
    return KNeighborsClassifier()


def fit_and_predict(library, data):
    model = classifier(library)
    return lambda: model.fit(data.train, data.train_labels).predict(data.test)


def bare_index(library, data):
    from nearkin import Index

    return lambda: Index(data.train).search(data.test, 5)


def single_rows(library, data):
    model = classifier(library).fit(data.train, data.train_labels)
    return lambda: np.concatenate([model.predict(row) for row in data.test[:200, None]])


def choose_k(library, data):
    if library == "nearkin":
        from nearkin import KNeighborsClassifierCV

        model = KNeighborsClassifierCV(SIZES, weights="uniform")
    else:
        from sklearn.model_selection import GridSearchCV

        model = GridSearchCV(classifier(library), {"n_neighbors": SIZES}, cv=5)
    return lambda: model.fit(data.train, data.train_labels).best_params_["n_neighbors"]


def grow(library, data):
    def run():
        model = classifier(library)
        for row, label in zip(data.train[:, None], data.train_labels[:, None], strict=True):
            model.partial_fit(row, label)
        return model.predict(data.test)

    return run


def timed(job, library, load, budget):
    """The median time of a warm job, repeated for about `budget` seconds, and its answer."""
    run = job(library, load())
    answer, times = run(), []
    while sum(times) < budget:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times), answer


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("splits", nargs="*", type=Path)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check the script")
    options = parser.parse_args()

    def measure(job, library, load):
        return apart(timed, job, library, load, 1e-9 if options.quick else 0.5)

    def compare(title, job, load, target):
        (ours, answer), (theirs, expected) = (
            measure(job, library, load) for library in ("nearkin", "sklearn")
        )
        # Equal distances and scikit-learn's rounding can each change a few predictions.
        check = f"k = {answer} and {expected}"
        if np.ndim(answer):
            check = f"{np.mean(answer == expected):.2%} agree"
        print(
            f"{title}: {ours:.4f} s against {theirs:.4f} s, "
            f"{theirs / ours:.1f}x (target {target}x); {check}",
            flush=True,
        )
        return ours

    def gaussian(rows, width, queries):
        return partial(datasets.gaussian, rows // 50 if options.quick else rows, width, queries)

    if options.quick:
        workloads = [("Gaussian", gaussian(5_000, 16, 20), 1)]
    else:
        workloads = [("Fashion-MNIST", datasets.fashion, 10)]
        for name in ("optdigits", "pendigits", "letter"):
            workloads.append((name, partial(datasets.small_table, name), 1))
    workloads += [(path.stem, partial(read_split, path), 1) for path in options.splits]
    for name, load, target in workloads:
        ours = compare(f"fit + predict, {name}", fit_and_predict, load, target)
        bare, _ = measure(bare_index, "nearkin", load)
        print(f"  over a bare Index: {ours / bare - 1:+.1%} (target under 10%)")

    for width in (4, 16, 64):
        title = f"200 one-row predictions, Gaussian 5,000 x {width}"
        compare(title, single_rows, gaussian(5_000, width, 200), 10)
        if options.quick:
            break
    compare("choosing among k = 1..50, Gaussian 5,000 x 64", choose_k, gaussian(5_000, 64, 1), 50)
    if not options.quick:
        compare("choosing among k = 1..50, scikit-learn's digits", choose_k, digits, 50)

    few, many = (measure(grow, "nearkin", gaussian(rows, 16, 1))[0] for rows in (10_000, 100_000))
    print(
        f"partial_fit a row at a time: 100,000 rows take {many / few:.1f}x 10,000 (linear is 10x)"
    )
    if options.quick:
        print("--quick used a fiftieth of the rows, so these figures mean nothing")


if __name__ == "__main__":
    main()
