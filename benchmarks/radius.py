"""The radius estimators against the fastest of scikit-learn and SciPy, fitting included.

    python benchmarks/radius.py [WORKLOAD ...]

Every contender has its own process and all the cores. SciPy has no estimators, so it is timed on
the search alone, which flatters it. A radius is the median distance to a query's k-th nearest row.
"""

import argparse
import warnings
from functools import partial

import datasets
import numpy as np
from measuring import apart, duration, timed

WORKLOADS = {  # the data, and k
    "places": (datasets.places, 20),
    "gaussian-3": (partial(datasets.gaussian, 200_000, 3, 20_000), 20),
    "gaussian-3-wide": (partial(datasets.gaussian, 200_000, 3, 5_000), 500),
    "gaussian-8": (partial(datasets.gaussian, 50_000, 8, 5_000), 20),
    "letter": (partial(datasets.small_table, "letter"), 20),
    "gaussian-64": (partial(datasets.gaussian, 50_000, 64, 5_000), 20),
    "embeddings": (datasets.embeddings, 20),
}
JOBS = ("Classifier", "Regressor", "Transformer")
NARROW, WIDE = 8, 16  # brute force is far behind under the one, and trees over the other
SECONDS = 0.5


def radius_of(name):
    from nearkin import Index

    load, k = WORKLOADS[name]
    data = load()
    # A little more, so that no row of whole numbers lies where rounding would decide.
    return 1.0001 * float(np.median(Index(data.train).search(data.test[:500], k).distances[:, -1]))


def estimator_job(job, algorithm, data, radius):
    if algorithm == "nearkin":
        import nearkin as home
    else:
        from sklearn import neighbors as home
    options = {} if algorithm == "nearkin" else {"algorithm": algorithm, "n_jobs": -1}
    if job == "Classifier":
        options["outlier_label"] = "most_frequent"
    model = getattr(home, f"RadiusNeighbors{job}")(radius=radius, **options)
    y = np.unique(data.train_labels, return_inverse=True)[1]
    y = y.astype(float) if job == "Regressor" else y

    def run():
        model.fit(data.train, y)
        if job == "Transformer":
            return np.diff(model.transform(data.test).indptr)
        return model.predict(data.test)

    return run


def scipy_job(method, data, radius):
    from scipy.spatial import cKDTree

    tree = partial(cKDTree, balanced_tree=False)  # quicker to build, and as quick to search
    if method == "query_ball_point":
        return lambda: tree(data.train).query_ball_point(
            data.test, radius, workers=-1, return_sorted=False
        )
    return lambda: tree(data.test).sparse_distance_matrix(
        tree(data.train), radius, output_type="ndarray"
    )


def best_time(run):
    """Of at least two runs, since the first warms up."""
    times = []
    while len(times) < 2 or sum(times[1:]) < SECONDS:
        seconds, answer = timed(run)
        times.append(seconds)
    return min(times), answer


def measure_estimators(name, algorithm, radius):
    warnings.simplefilter("ignore")  # about rows with no neighbour
    data = WORKLOADS[name][0]()
    return {job: best_time(estimator_job(job, algorithm, data, radius)) for job in JOBS}


def measure_scipy(name, method, radius):
    return best_time(scipy_job(method, WORKLOADS[name][0](), radius))[0]


def compare(name):
    data, radius = WORKLOADS[name][0](), apart(radius_of, name)
    width = data.train.shape[1]
    ours = apart(measure_estimators, name, "nearkin", radius)
    algorithms = ["kd_tree"] * (width <= WIDE) + ["brute"] * (width >= NARROW)
    theirs = {each: apart(measure_estimators, name, each, radius) for each in algorithms}
    # Only the second gives distances, which the transformer needs.
    methods = ("query_ball_point", "sparse_distance_matrix") * (width <= WIDE)
    searches = {each: apart(measure_scipy, name, each, radius) for each in methods}
    print(
        f"{name}: {len(data.train):,} x {width}, {len(data.test):,} queries, "
        f"{ours['Transformer'][1].mean():.0f} matches each"
    )
    for job in JOBS:
        seconds, answer = ours[job]
        times = {each: results[job][0] for each, results in theirs.items()} | searches
        if job == "Transformer":
            times.pop("query_ball_point", None)
        fastest = min(times, key=times.get)
        agree = np.isclose(answer, theirs[algorithms[0]][job][1], equal_nan=True).mean()
        print(
            f"  {job}: {duration(seconds)}, {times[fastest] / seconds:.1f}x {fastest} (target 2x), "
            f"{min(each[job][0] for each in theirs.values()) / seconds:.1f}x scikit-learn; "
            f"{agree:.2%} agree",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=", ".join(WORKLOADS))
    for workload in parser.parse_args().workloads or WORKLOADS:
        compare(workload)
