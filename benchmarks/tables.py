"""The table commands as whole processes, and their accuracy beside a tuned scikit-learn pipeline.

    python benchmarks/tables.py [--quick] [--data FOLDER] [SECTION ...]

FOLDER may hold credit_data.csv (R's `modeldata`), and adult_train.csv.gz, adult_test.csv.gz,
vote.csv and vowel.csv (UCI), each with a heading row. For timing, a generated table of the same
shape stands in for one that is absent, and is called so. Needs a Unix system.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import apart

NEARKIN = [sys.executable, "-m", "nearkin"]
PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
NOT_MEASUREMENTS = ["Sample Number", "Individual ID", "Comments", "Date Egg"]
PIPELINE = """
import sys
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

train, new = pd.read_csv(sys.argv[1]), pd.read_csv(sys.argv[2])
labels = train.pop("class")
numbers = list(train.select_dtypes("number"))
encode = make_column_transformer(
    (StandardScaler(), numbers),
    (OneHotEncoder(handle_unknown="ignore"), [name for name in train if name not in numbers]),
    sparse_threshold=0,  # dense rows are several times faster to search than its default
)
model = make_pipeline(encode, KNeighborsClassifier(15, n_jobs=-1)).fit(train, labels)
new.assign(prediction=model.predict(new)).to_csv(sys.argv[3], index=False)
"""


def measure(command, repeats):
    """The least seconds and the most MiB of some runs, after one that warms every cache."""
    runs = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(command, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                log.seek(0)
                raise SystemExit(log.read().decode())
        mebibytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        runs.append((time.perf_counter() - start, mebibytes))
    seconds, peaks = zip(*runs[-max(repeats, 1) :], strict=True)
    return min(seconds), max(peaks)


def report(what, figure, target):
    print(f"{what:<58}{figure:<44}{target}", flush=True)


def generate(path, rows, numbers, categories, label):
    import numpy as np
    import polars as pl

    random = np.random.default_rng(rows)
    columns = {f"n{n}": random.lognormal(3, 0.6, rows).round() for n in range(numbers)}
    for n, count in enumerate(categories):
        columns[f"c{n}"] = "kind " + pl.Series(random.zipf(1.8, rows) % count).cast(pl.String)
    score = columns["n0"] - columns["n1"] + random.normal(0, 10, rows)
    columns[label] = pl.Series(["low", "high"]).gather((score > 10).astype(int))
    frame = pl.DataFrame(columns)
    frame.write_parquet(path) if path.suffix == ".parquet" else frame.write_csv(path)


def real_or_generated(run, name, rows, *shape):
    if run.data and (run.data / name).exists() and not run.quick:
        return run.data / name, ""
    path = run.scratch / name.removesuffix(".gz")
    apart(generate, path, rows // (20 if run.quick else 1), *shape)
    return path, " (generated stand-in)"


def start(run):
    seconds, _ = measure([*NEARKIN, "--help"], run.repeats)
    report("--help", f"{seconds:.2f} s", "under 0.3 s")


def blank_a_tenth(source, target):
    import polars as pl

    kept = pl.when(pl.int_range(pl.len()) % 10 > 0).then("Status")
    pl.read_csv(source, infer_schema=False).with_columns(kept).write_csv(target)


def fill(run):
    source, remark = real_or_generated(run, "credit_data.csv", 4_454, 9, [6, 5, 2, 4], "Status")
    table, output = run.scratch / "blanks.csv", run.scratch / "out.csv"
    apart(blank_a_tenth, source, table)
    seconds, _ = measure([*NEARKIN, "fill", table, "--label", "Status", "-o", output], run.repeats)
    report(f"fill credit_data, tuning included{remark}", f"{seconds:.2f} s", "under 3 s")


def agreement(first, second):
    import polars as pl

    return (pl.read_csv(first)["prediction"] == pl.read_csv(second)["prediction"]).mean()


def adult(run):
    shape = 6, [9, 16, 7, 15, 6, 5, 2, 42], "class"
    train, remark = real_or_generated(run, "adult_train.csv.gz", 32_561, *shape)
    test, _ = real_or_generated(run, "adult_test.csv.gz", 16_281, *shape)
    outputs = run.scratch / "ours.csv", run.scratch / "theirs.csv"
    fixed = ["--label", "class", "-k", "15", "--metric", "euclidean", "--scale"]
    ours, _ = measure([*NEARKIN, "predict", train, test, *fixed, "-o", outputs[0]], run.repeats)
    theirs, _ = measure([sys.executable, "-c", PIPELINE, train, test, outputs[1]], run.repeats)
    figure = f"{theirs / ours:.1f}x ({ours:.2f} s, {theirs:.2f} s; {apart(agreement, *outputs):.1%}"
    report(f"adult against pandas + scikit-learn{remark}", f"{figure} alike)", "3x")


def stream(run):
    train, new, output = (run.scratch / f"{name}.parquet" for name in ("train", "new", "out"))
    apart(generate, train, 2_000, 4, [5], "class")
    peaks = []
    for rows in (1_000, 10_000) if run.quick else (1_000_000, 10_000_000):
        apart(generate, new, rows, 4, [5], "class")
        command = [*NEARKIN, "predict", train, new, "--label", "class", "-k", "5", "-o", output]
        seconds, peak = measure(command, int(not peaks))
        report(f"predict {rows:,} rows of Parquet", f"{peak:.0f} MiB, {seconds:.1f} s", "")
        peaks.append(peak)
    report("peak memory at ten times the rows", f"{peaks[1] / peaks[0]:.2f}x", "flat")


def save_fashion(folder, quick):
    import datasets
    import numpy as np
    import polars as pl

    split = datasets.fashion()
    for name, X, y in ("train", *split[:2]), ("test", *split[2:]):
        X, y = X[: 300 if quick else None].astype(np.uint8), y[: 300 if quick else None]
        np.savez(folder / f"{name}.npz", X=X, y=y)
        pl.DataFrame(X).with_columns(y=y).write_parquet(folder / f"{name}.parquet")


def accuracy_of(path):
    import polars as pl

    frame = pl.read_parquet(path, columns=["y", "prediction"])
    return (frame["y"] == frame["prediction"]).mean()


def fashion(run):
    apart(save_fashion, run.scratch, run.quick)
    output = run.scratch / "out.parquet"
    for extension in "npz", "parquet":
        tables = [run.scratch / f"{name}.{extension}" for name in ("train", "test")]
        for fixed in ["-k", "10", "--metric", "euclidean", "--no-scale"], []:
            command = [*NEARKIN, "predict", *tables, "--label", "y", *fixed, "-o", output]
            seconds, peak = measure(command, run.repeats)
            figure = f"{seconds:.2f} s, {peak:.0f} MiB, {apart(accuracy_of, output):.2%} right"
            report(f"Fashion-MNIST .{extension}, {'fixed' if fixed else 'tuned'}", figure, "")


def tuned_pipeline(train, test, label):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.model_selection import GridSearchCV, StratifiedKFold
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    X = train.drop(columns=[label, *NOT_MEASUREMENTS], errors="ignore")
    numbers = list(X.select_dtypes("number"))
    encode = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), [name for name in X if name not in numbers]),
        sparse_threshold=0,
    )
    grid = {
        "n_neighbors": [1, 3, 5, 7, 11, 15, 21, 31, 45],
        "weights": ["uniform", "distance"],
        "p": [1, 2],
    }
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(KNeighborsClassifier(algorithm="brute"), grid, cv=folds)
    return make_pipeline(encode, search).fit(X, train[label]).score(test[X.columns], test[label])


def compare_accuracy(path, label, splits):
    import warnings

    import numpy as np
    import pandas as pd
    from sklearn.model_selection import train_test_split

    from nearkin import TableClassifier

    warnings.filterwarnings("ignore", ".*differ only in case")
    table, scores = pd.read_csv(path).dropna(subset=label), []
    for seed in range(splits):
        train, test = train_test_split(table, random_state=seed, stratify=table[label])
        ours = TableClassifier(label).fit(train).evaluate(test).accuracy
        scores.append((ours, tuned_pipeline(train, test, label)))
    return np.mean(scores, axis=0).tolist()


def accuracy(run):
    tables = [(PENGUINS, "Sex", 1 if run.quick else 10)]
    if run.data and not run.quick:
        known = (
            ("credit_data.csv", "Status", 5),
            ("vote.csv", "Class", 10),
            ("vowel.csv", "Class", 10),
        )
        tables += [(run.data / name, *rest) for name, *rest in known if (run.data / name).exists()]
    for path, label, splits in tables:
        ours, theirs = apart(compare_accuracy, path, label, splits)
        report(f"accuracy on {path.name}, {splits} splits", f"{ours:.1%}", f"{theirs:.1%} or more")


def audit_precision(seeds):
    import datasets
    import numpy as np

    from nearkin import TableClassifier

    X, y, *_ = datasets.small_table("optdigits")
    found = []
    for seed in range(seeds):
        random, noisy = np.random.default_rng(seed), y.copy()
        flipped = random.choice(len(y), len(y) // 20, replace=False)
        noisy[flipped] = (y[flipped] + random.integers(1, 10, len(flipped))) % 10
        top = TableClassifier().fit({"X": X, "y": noisy}).audit()["row"][: len(flipped)]
        found.append(float(np.isin(top, flipped).mean()))
    return found


def audit(run):
    found = apart(audit_precision, 1 if run.quick else 10)
    figure = f"{sum(found) / len(found):.1%} (worst of {len(found)}: {min(found):.1%})"
    report("flipped optdigits labels among the audit's top 5%", figure, "95%")


def main():
    sections = {
        each.__name__: each for each in (start, fill, adult, stream, fashion, accuracy, audit)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; default all")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    run = parser.parse_args()
    if unknown := set(run.sections) - set(sections):
        parser.error(f"unknown section {unknown.pop()}")
    run.repeats = 0 if run.quick else 3
    report("", "measured", "target")
    with tempfile.TemporaryDirectory() as scratch:
        run.scratch = Path(scratch)
        for name in run.sections or sections:
            sections[name](run)


if __name__ == "__main__":
    main()
