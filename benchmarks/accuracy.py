"""Accuracy with no options, beside boosted trees, a random forest and a linear text model.

    python benchmarks/accuracy.py [--splits N] [--only TABLE] [--data FOLDER]
                                  [--chart FILE] [SECTION ...]

Peers are at their defaults, and their scores are kept between runs. FOLDER may hold UCI's
adult_train.csv.gz and adult_test.csv.gz, with a heading row, and cora.npz (X, y, edges, idx_test).
"""

import argparse
import json
import warnings
from importlib.metadata import version
from pathlib import Path

import datasets
import labelled
import numpy as np
import pandas as pd
import polars as pl
from charts import draw
from sklearn import ensemble, metrics

import nearkin

PEERS = {
    "HistGradientBoosting": "scikit-learn",
    "CatBoost": "catboost",
    "RandomForest": "scikit-learn",
}


def fit_peer(peer, X, y, task):
    categories = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    if peer == "CatBoost":
        import catboost

        model = getattr(catboost, peer + task)(
            verbose=0, allow_writing_files=False, cat_features=categories
        )
        X = X.fillna(dict.fromkeys(categories, ""))
    else:
        model = getattr(ensemble, peer + task)(random_state=0)
        X = (
            pd.get_dummies(X)
            if peer == "RandomForest"
            else X.astype(dict.fromkeys(categories, "category"))
        )
    return model.fit(X[: len(y)], y), X[len(y) :]


def scores_of(model, X, y):
    """Accuracy and log loss, or R squared."""
    if not hasattr(model, "predict_proba"):
        return [metrics.r2_score(y, model.predict(X))]
    probabilities = model.predict_proba(X)
    right = np.asarray(model.classes_)[probabilities.argmax(axis=1)] == y
    return [right.mean(), metrics.log_loss(y, probabilities, labels=model.classes_)]


def peer_scores(peer, key, train, test, task):
    path = datasets.CACHE / f"{key}-{peer}-{version(PEERS[peer])}.json"
    if not path.exists():
        X = pd.concat([train, test]).drop(columns="y")
        scores = scores_of(*fit_peer(peer, X, train["y"].to_numpy(), task), test["y"].to_numpy())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(scores))
    return json.loads(path.read_text())


def standard_errors_off(estimate, score, error, rows):
    """Between a model's own estimate and its test score, each of which has sampling error."""
    own = estimate.accuracy if hasattr(estimate, "accuracy") else estimate.r2
    return abs(own - score) / np.hypot(
        estimate.standard_error, error or np.sqrt(score * (1 - score) / rows)
    )


def compare_classes(key, train, test):
    model = nearkin.TableClassifier("y").fit(train)
    accuracy, loss = scores_of(model, test, test["y"].to_numpy())
    peers = [peer_scores(peer, key, train, test, "Classifier") for peer in PEERS]
    off = standard_errors_off(model.evaluate(), accuracy, None, len(test))
    unusual = model.predict(test)["unusual"].mean()
    return [
        len(train) + len(test),
        *(100 * each for each in (accuracy, *(peer[0] for peer in peers))),
        loss,
        peers[0][1],
        off,
        100 * unusual,
    ]


def compare_quantities(key, train, test):
    model = nearkin.TableRegressor("y").fit(train)
    found, y = model.predict(test), test["y"]
    r2 = metrics.r2_score(y, found["prediction"])
    peers = [peer_scores(peer, key, train, test, "Regressor")[0] for peer in PEERS]
    error = (((found["prediction"] - y) / y.std()) ** 2).sem()
    inside = y.between(found["low"], found["high"]).mean()
    return [
        len(train) + len(test),
        r2,
        *peers,
        100 * inside,
        standard_errors_off(model.evaluate(), r2, error, len(test)),
    ]


def table(run, names, compare, header, formats):
    print("\n| Table | " + " | ".join(header) + " |\n" + "|---" * (len(header) + 1) + "|")
    results = []

    def show(name, values):
        run.rows[name] = values
        cells = (format(value, each) for value, each in zip(values, formats, strict=True))
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)

    for name in (name for name in names if not run.only or name in run.only):
        splits = [
            compare(f"{name}-{seed}", *labelled.split(name, seed)) for seed in range(run.splits)
        ]
        show(name, np.mean(splits, axis=0))
        results += splits
    if results:
        show("**Mean**", np.mean(results, axis=0))
        within = np.array(results)[:, header.index("Estimate off")] < 2
        print(
            f"\nThe estimate is within two standard errors in {within.sum()} of {len(within)} fits."
        )
    return show


def classes(run):
    run.rows.clear()
    header = ["Rows", "nearkin", *PEERS, "Log loss", "Boosting's", "Estimate off", "Unusual %"]
    show = table(
        run,
        labelled.CLASSES,
        compare_classes,
        header,
        [",.0f", *[".1f"] * 4, ".3f", ".3f", ".1f", ".1f"],
    )
    if run.data and (not run.only or "adult" in run.only):
        show("adult", compare_classes("adult", *labelled.adult(run.data)))
    if run.chart:
        chart({name: row for name, row in run.rows.items() if name != "**Mean**"}, run.chart)


def chart(rows, path):
    gains = {name: row[1] - row[2] for name, row in rows.items()}
    label = "Points of accuracy above HistGradientBoosting"
    draw(dict(sorted(gains.items(), key=lambda pair: -pair[1])), path, label, 0, " %+.1f ")


def quantities(run):
    header = ["Rows", "nearkin", *PEERS, "Inside the interval %", "Estimate off"]
    table(
        run, labelled.QUANTITIES, compare_quantities, header, [",.0f", *[".3f"] * 4, ".1f", ".1f"]
    )


def texts(run):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    glosses = pd.DataFrame(dict(zip(("text", "y"), datasets.glosses(), strict=True)))
    pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    vectorizers = (
        TfidfVectorizer(),
        make_union(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), pieces),
    )
    found = []
    for seed in range(run.splits):
        sample = glosses.sample(10_000, random_state=seed + 1)
        train, test = sample[:8_000], sample[8_000:]
        ours = nearkin.TableClassifier("y").fit(train).predict(test)["prediction"] == test["y"]
        peers = (
            make_pipeline(each, LinearSVC()).fit(train["text"], train["y"]) for each in vectorizers
        )
        found.append([ours.mean(), *(peer.score(test["text"], test["y"]) for peer in peers)])
    print(
        "\n8,000 glosses: {:.1%}; LinearSVC {:.1%} on words, {:.1%} with pairs and pieces".format(
            *np.mean(found, axis=0)
        )
    )


def embeddings(run):
    X, y, new, truth = datasets.embeddings()
    rows = np.random.default_rng(0).permutation(len(X))[:50_000]
    train, test = {"X": X[rows], "y": y[rows]}, {"X": new}
    learned, plain = (
        np.mean(
            nearkin.TableClassifier(**options).fit(train).predict(test)["prediction"].to_numpy()
            == truth
        )
        for options in ({}, {"metric": "cosine"})
    )
    print(f"\n50,000 sentence embeddings: {learned:.1%}; cosine kNN with k tuned {plain:.1%}")


def cora(run):
    if not run.data:
        return
    with np.load(run.data / "cora.npz") as arrays:
        X, y, edges, hidden = (arrays[name] for name in ("X", "y", "edges", "idx_test"))
    nodes = pl.DataFrame(
        {"_id": np.arange(len(y)), "words": X, "topic": pl.Series(y).scatter(np.sort(hidden), None)}
    )
    graph = nearkin.Graph.from_frame(nodes, edges=edges if edges.shape[1] == 2 else edges.T)
    found = graph.classify(label="topic")
    right = found["prediction"].to_numpy() == y[found["_uuid"].to_numpy()]
    print(
        f"\nCora, given only the label: {right.mean():.1%}; "
        f"its own estimate {graph.evaluate(label='topic').accuracy:.1%}"
    )


def chance(run):
    print()
    for name in "sonar", "german", "credit_data":
        frame, found = labelled.table(name), []
        for seed in range(run.splits):
            y = np.random.default_rng(seed).integers(2, size=len(frame))
            found.append(nearkin.TableClassifier("y").fit(frame.assign(y=y)).evaluate())
        accuracy, error = np.mean([(each.accuracy, each.standard_error) for each in found], axis=0)
        print(f"{name} with coin tosses for labels: {accuracy:.1%} (standard error {error:.1%})")


def main():
    sections = {
        each.__name__: each for each in (classes, quantities, texts, embeddings, cora, chance)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; default all")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--only", action="append", metavar="TABLE")
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the tables of classes")
    run = parser.parse_args()
    run.rows = {}
    warnings.simplefilter("ignore", nearkin.NearkinWarning)
    for name in run.sections or sections:
        sections[name](run)


if __name__ == "__main__":
    main()
