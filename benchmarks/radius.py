"""The radius estimators against the fastest of scikit-learn and SciPy, fitting included.

    python benchmarks/radius.py [WORKLOAD ...]

Every contender has its own process and all the cores. SciPy has no estimators, so NumPy counts
the pairs that its tree finds. A radius is the median distance to a query's k-th nearest row.
"""

import argparse
import itertools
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
SCIPY = ("query_ball_point", "sparse_distance_matrix")
NARROW, WIDE = 8, 16  # brute force is far behind under the one, and trees over the other
SECONDS = 0.3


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


def scipy_job(job, method, data, radius):
    from scipy.sparse import csr_array
    from scipy.spatial import cKDTree

    tree = partial(cKDTree, balanced_tree=False)  # quicker to build, and as quick to search
    names, y = np.unique(data.train_labels, return_inverse=True)
    count = len(data.test)

    def pairs():
        if method == "sparse_distance_matrix":
            found = tree(data.test).sparse_distance_matrix(
                tree(data.train), radius, output_type="ndarray"
            )
            return found["i"], found["j"], found["v"]
        lists = tree(data.train).query_ball_point(
            data.test, radius, workers=-1, return_sorted=False
        )
        owners = np.repeat(np.arange(count), np.fromiter(map(len, lists), int, count))
        return owners, np.fromiter(itertools.chain.from_iterable(lists), int, len(owners)), None

    def run():
        owners, rows, distances = pairs()
        if job == "Transformer":  # not put nearest first, as the others' graphs are
            return csr_array((distances, (owners, rows)), (count, len(y)))
        if job == "Regressor":
            return np.bincount(owners, y[rows], count) / np.bincount(owners, None, count)
        votes = np.bincount(owners * len(names) + y[rows], None, count * len(names))
        return votes.reshape(count, -1).argmax(axis=1)

    return run


def best_time(run):
    """Of at least two runs, since the first warms up."""
    times = []
    while len(times) < 2 or sum(times[1:]) < SECONDS:
        seconds, answer = timed(run)
        times.append(seconds)
    return min(times), answer


def measure(name, contender, radius):
    warnings.simplefilter("ignore")  # about rows with no neighbour
    data, make = WORKLOADS[name][0](), scipy_job if contender in SCIPY else estimator_job
    jobs = JOBS[:2] if contender == "query_ball_point" else JOBS  # it gives no distances
    return {job: best_time(make(job, contender, data, radius)) for job in jobs}


def compare(name):
    data, radius = WORKLOADS[name][0](), apart(radius_of, name)
    width = data.train.shape[1]
    ours = apart(measure, name, "nearkin", radius)
    peers = ["kd_tree", *SCIPY] * (width <= WIDE) + ["brute"] * (width >= NARROW)
    theirs = {each: apart(measure, name, each, radius) for each in peers}
    print(
        f"{name}: {len(data.train):,} x {width}, {len(data.test):,} queries, "
        f"{ours['Transformer'][1].mean():.0f} matches each"
    )
    for job in JOBS:
        seconds, answer = ours[job]
        ratios = {each: done[job][0] / seconds for each, done in theirs.items() if job in done}
        agree = np.isclose(answer, theirs[peers[0]][job][1], equal_nan=True).mean()
        listed = ", ".join(f"{ratios[each]:.1f}x {each}" for each in sorted(ratios, key=ratios.get))
        print(f"  {job}: {duration(seconds)}; {listed} (target 2x); {agree:.2%} agree", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=", ".join(WORKLOADS))
    for workload in parser.parse_args().workloads or WORKLOADS:
        compare(workload)
