"""Each interface of release 0.1, timed here and in another version of nearkin.

    python benchmarks/versions.py SRC [--only TEXT]

SRC is the other version's `src` folder, whose requirements must be installed. Each version has a
process of its own. They take turns at every case, and the best time of each counts. Tables are
given `learn=False` where that exists, so that both versions do the same job.
"""

import argparse
import contextlib
import functools
import io
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
from measuring import duration, timed
from scipy import sparse

SHAPES = [(300, 6), (4_000, 30), (50_000, 10)]
TURNS, TURN_SECONDS = 5, 0.04
SETTLING_SECONDS = 0.15  # for the other process's BLAS threads to stop spinning
NOISE = 1.1
FIXED = {"k": 7, "metric": "euclidean", "scale": True, "weights": "uniform", "relevance": False}


def array_cases(nearkin, X, y):
    new, names = X[::10] + 0.1, np.array(list("abc"))[y]
    frame, new_frame = (pd.DataFrame(each).add_prefix("c") for each in (X, new))
    Index, Classifier = nearkin.Index, nearkin.KNeighborsClassifier
    index, classifier = Index(X), Classifier().fit(X, names)
    regressor = nearkin.KNeighborsRegressor().fit(X, X[:, 0])
    radius, mask = index.search(new, 10).distances[:, -1].mean(), y == 0
    terms = sparse.random_array((len(X), X.shape[1] * 50), density=0.01, rng=0, format="csr")
    codes, places = (X * 20 + 128).clip(0, 255).astype(np.uint8) % 4, X[:, :2] / 5
    nearkin.save(classifier, "estimator")
    return {
        "knn": lambda: nearkin.knn(X, names, new, 5),
        "knn, one point": lambda: nearkin.knn(X, y, new[0], 5),
        "knn, frames": lambda: nearkin.knn(frame, names, new_frame, 5),
        "Index.search, one point": lambda: index.search(new[0], 5),
        "Index.search, where": lambda: Index(X).search(new, 5, where=mask),
        "Index.search, sparse": lambda: Index(terms, "cosine").search(terms[::10], 5),
        "Index.search, hamming": lambda: Index(codes, "hamming").search(codes[:100], 5),
        "Index.search, haversine": lambda: Index(places, "haversine").search(places[::10], 5),
        "Index.search_self": lambda: Index(X).search_self(5),
        "Index.within": lambda: Index(X).within(new, radius),
        "Classifier.fit": lambda: Classifier().fit(frame, names),
        "Classifier.predict": lambda: classifier.predict(new),
        "Classifier.predict, one row": lambda: classifier.predict(new[:1]),
        "Regressor.predict": lambda: regressor.predict(new),
        "Transformer": lambda: nearkin.KNeighborsTransformer().fit_transform(X),
        "ClassifierCV.fit": lambda: nearkin.KNeighborsClassifierCV().fit(X, y),
        "save an estimator": lambda: nearkin.save(classifier, "estimator"),
        "load an estimator": lambda: nearkin.load("estimator"),
    }


def graph_cases(nearkin, table):
    Graph, properties = nearkin.Graph, table.columns[:-1]
    nodes = table.with_columns(_id=pl.format("n{}", pl.int_range(pl.len())))
    graph = Graph.from_frame(nodes)
    graph.write("nodes.csv")
    return {
        "Graph.from_frame": lambda: Graph.from_frame(nodes),
        "Graph.read": lambda: Graph.read("nodes.csv"),
        "Graph.write": lambda: graph.write(f"nodes{time.perf_counter_ns()}.csv"),
        "Graph.knn": lambda: graph.knn("n0", properties, "y", 5),
        "Graph.classify": lambda: Graph.from_frame(nodes).classify(properties, "y", 5),
        "Graph.query": lambda: graph.query("find().nodes({c0 > 1}) as n return n.c1 limit 5"),
    }


def table_cases(nearkin, table, kind):
    from nearkin.cli import main

    plain = {"learn": False} if hasattr(nearkin, "TableRegressor") else {}
    new, path = table.drop("y").gather_every(4), f"{kind}.csv"
    table.write_csv(path)

    def fit():
        return nearkin.TableClassifier("y", **FIXED, **plain).fit(table)

    def command(*words):
        with contextlib.redirect_stdout(said := io.StringIO()), contextlib.redirect_stderr(said):
            if main([*words, path, "--label", "y", "-k", "7"]):
                raise RuntimeError(said.getvalue())

    nearkin.save(model := fit(), kind)
    calls = {
        "fit": fit,
        "fit, tuning": lambda: nearkin.TableClassifier("y", **plain).fit(table),
        "fit and predict": lambda: fit().predict(new),
        "fit and evaluate": lambda: fit().evaluate(),
        "fit and audit": lambda: fit().audit(),
        "predict, one row": lambda: model.predict(new[:1]),
        "explain": lambda: model.explain(3),
        "save": lambda: nearkin.save(model, kind),
        "load": lambda: nearkin.load(kind),
        "nearkin fill": lambda: command("fill", "-o", "filled.csv"),
    }
    return {f"Table of {kind}: {name}": call for name, call in calls.items()}


@functools.lru_cache(maxsize=1)
def cases(rows, width):
    import nearkin

    random = np.random.default_rng(0)
    X, small = random.normal(size=(rows, width)), random.integers(6, size=(rows, min(width, 8)))
    y = np.digitize(X[:, 0] + small[:, 0] + random.normal(size=rows), [1.5, 3.5])
    label = pl.Series("y", np.array(list("abc"))[y]).scatter(np.arange(9, rows, 10), None)
    tables = {
        kind: pl.DataFrame(values, [f"c{at}" for at in range(values.shape[1])]).with_columns(label)
        for kind, values in {"numbers": X, "ties": small, "copies": small[:, :4]}.items()
    }
    words = (pl.format("w{}", pl.col(f"c{at}")).alias(f"c{at}") for at in range(1, 5))
    tables["categories"] = tables["ties"].with_columns(*words)
    found = array_cases(nearkin, X, y) | graph_cases(nearkin, tables["numbers"])
    for kind, table in tables.items():
        found |= table_cases(nearkin, table, kind)
    return found


def start(source, folder):
    warnings.simplefilter("ignore")
    sys.path[:0] = [source] if source else []
    os.chdir(tempfile.mkdtemp(dir=folder))


def names(shape):
    return list(cases(*shape))


def turn(shape, name):
    times = []
    while sum(times) < TURN_SECONDS:
        times.append(timed(cases(*shape)[name])[0])
    if "tuning" in name or "fill" in name:
        time.sleep(SETTLING_SECONDS)
    return min(times)


def compare(workers, only):
    """Each case's name, with its seconds in this version and in the other."""
    for shape in SHAPES:
        listed, _ = (worker.submit(names, shape).result() for worker in workers)
        for name in listed:
            if only in (title := f"{name}; {shape[0]:,} x {shape[1]}"):
                turns = [
                    [worker.submit(turn, shape, name).result() for worker in workers]
                    for _ in range(TURNS)
                ]
                yield title, *np.min(turns, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", metavar="SRC", type=os.path.abspath)
    parser.add_argument("--only", default="", metavar="TEXT")
    arguments, ratios = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        workers = [
            stack.enter_context(ProcessPoolExecutor(1, context, start, (source, folder)))
            for source in (None, arguments.source)
        ]
        print("| Case | This | Other | This over the other |\n|---|---|---|---|")
        for title, this, other in compare(workers, arguments.only):
            ratios.append(this / other)
            print(
                f"| {title} | {duration(this)} | {duration(other)} | {this / other:.2f} |",
                flush=True,
            )
    slower, faster = sum(each > NOISE for each in ratios), sum(each < 1 / NOISE for each in ratios)
    print(
        f"\nThe median of {len(ratios)} cases is {statistics.median(ratios):.2f}. "
        f"Beyond {NOISE}x, {faster} are faster and {slower} slower."
    )


if __name__ == "__main__":
    main()
