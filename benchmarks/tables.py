"""The table commands as whole processes.

    python benchmarks/tables.py [--quick] [--data FOLDER] [SECTION ...]

FOLDER may hold adult_train.csv.gz and adult_test.csv.gz (UCI), each with a heading row. Otherwise a
generated table of the same shape stands in, and is called so. Needs a Unix system.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import apart, timed

NEARKIN = [sys.executable, "-m", "nearkin"]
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
    bend = np.log(columns["n2"] / 20) * np.log(columns["n3"] / 20)
    score = columns["n0"] - columns["n1"] + 30 * bend + random.normal(0, 10, rows)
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
    table, output = run.scratch / "blanks.csv", run.scratch / "out.csv"
    shapes = (5_000, 15, "5 s"), (50_000, 15, "20 s"), (1_000_000, 26, "2 GB")
    for rows, numbers, target in shapes[: 1 if run.quick else None]:
        if run.rows and rows not in run.rows:
            continue
        apart(generate, table, rows, numbers, [6, 5, 2, 40], "Status")
        apart(blank_a_tenth, table, table)
        command = [*NEARKIN, "fill", table, "--label", "Status", "-o", output]
        seconds, peak = measure(command, int(rows < 10_000))
        report(
            f"fill {rows:,} x {numbers + 4}, no options",
            f"{seconds:.1f} s, {peak:.0f} MiB",
            f"under {target}",
        )


def time_records(path, options):
    import polars as pl

    import nearkin

    table = pl.read_csv(path)
    model = nearkin.TableClassifier("Status", **options).fit(table[:10_000])
    records = table[10_000:].to_dicts()
    return min(timed(list, map(model.predict_one, records))[0] for _ in range(3)) / len(records)


def serve(run):
    apart(generate, table := run.scratch / "rows.csv", 11_000, 14, [6, 5, 2, 40, 3, 9], "Status")
    for name, options in ("learned", {"learn": True}), ("plain", {"learn": False}):
        seconds = apart(time_records, table, options)
        report(f"predict_one, 10,000 x 20, {name}", f"{seconds * 1e3:.2f} ms", "under 0.3 ms")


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
    sections = {each.__name__: each for each in (start, fill, adult, serve, stream, fashion, audit)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; default all")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--rows", type=int, action="append", help="only these sizes of fill")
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
