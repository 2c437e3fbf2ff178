"""What `--report` adds to `nearkin evaluate`, as whole processes reading a CSV file.

    python benchmarks/report.py [--rows N] [--repeats N] [--only TEXT]

The table has eight columns of numbers and a noisy label, so that there are suspects to explain.
Runs with and without the report take turns, and the best of each counts.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measuring import duration, timed

TARGET = 1.5
WARM_UP_ROWS = 30_000
CASES = {  # the label, and the options
    "classes, default settings": ("classes", []),
    "classes, -k 10": ("classes", ["-k", "10"]),
    "a quantity, -k 10": ("quantity", ["-k", "10"]),
}


def write_table(path, rows, label):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 8))
    y = X[:, 0] * X[:, 1] + X[:, 2] + random.normal(scale=0.5, size=rows)
    y = np.where(y > 1, "yes", "no") if label == "classes" else y
    pl.DataFrame(X).with_columns(label=y).write_csv(path, float_precision=4)


def evaluate(table, *options):
    command = [sys.executable, "-m", "nearkin", "evaluate", table, "--label", "label", *options]
    subprocess.run(command, check=True, capture_output=True)


def measure(label, options, rows, repeats):
    with tempfile.TemporaryDirectory() as folder:
        table, page = Path(folder) / "table.csv", Path(folder) / "report.html"
        write_table(table, min(rows, WARM_UP_ROWS), label)
        evaluate(table, *options, "--report", page)  # compiles the kernels
        write_table(table, rows, label)
        times = [
            [timed(evaluate, table, *options, *more)[0] for more in ([], ["--report", page])]
            for _ in range(repeats)
        ]
        return *np.min(times, axis=0), page.stat().st_size


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="cases whose name has this text")
    arguments = parser.parse_args()
    print(f"| {arguments.rows:,} x 9 | Alone | With the report | Ratio (under {TARGET}) | Page |")
    print("|---" * 5 + "|")
    for name, (label, options) in CASES.items():
        if arguments.only in name:
            alone, both, size = measure(label, options, arguments.rows, arguments.repeats)
            cells = duration(alone), duration(both), f"{both / alone:.2f}", f"{size / 1e3:.0f} kB"
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
