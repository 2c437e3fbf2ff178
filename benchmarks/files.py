"""Reading speed, the memory of a large fill, and how soon a hopeless file is refused.

python benchmarks/files.py [speed] [memory] [fill] [refusals] [--against SRC]

SRC is the `src` folder of another version, which is then measured too.
"""

import argparse
import contextlib
import gzip
import io
import resource
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from measuring import apart, duration, memory, timed

WIDE_ROWS, WIDE_COLUMNS = 150_000, 200
MEMORY_TARGET = 3  # times the file's size
MEMORY_CAP = 2 << 30


def use(source):
    """Import nearkin's files from `source`, or the installed ones."""
    if source:
        sys.path.insert(0, source)
    warnings.simplefilter("ignore")
    from nearkin import files

    files.type_column(files.read({"a": ["1"]}), "a")
    return files


def type_all(files, table):
    type_columns = sys.modules[files.type_column.__module__].type_columns
    return type_columns(table, dict.fromkeys(table.frame.columns))


def mixed(rows):
    import polars as pl

    random = np.random.default_rng(0)
    days = pl.Series(np.datetime64("2015-01-01") + random.integers(0, 3000, rows))
    return pl.DataFrame(
        {f"x{number}": random.normal(size=rows).round(3) for number in range(6)}
        | {
            "count": random.integers(0, 1000, rows),
            "town": random.choice(["Zürich", "São Paulo, SP", "Oslo", "Málaga"], rows),
            "day": days,
            "paid": days.dt.to_string("%d/%m/%Y 13:05"),
            "label": random.choice(["yes", "no"], rows),
        }
    )


def save_samples(folder):
    files = use(None)
    for name, rows in SAMPLES.items():
        files.write(mixed(rows), folder / name)
    (path := folder / "cp1252.csv").write_bytes(path.read_text("utf-8").encode("cp1252"))


SAMPLES = {
    "small.csv": 300,
    "large.csv": 500_000,
    "cp1252.csv": 100_000,
    "rows.jsonl": 50_000,
    "rows.xlsx": 20_000,
    "rows.parquet": 500_000,
}


def reading_seconds(source, path):
    """The first time in a process, with its imports, and the best of three later ones."""
    files = use(source)
    first, *later = (timed(lambda: type_all(files, files.read(path)))[0] for _ in range(4))
    return first, min(later)


def speed(folder, versions):
    apart(save_samples, folder)
    for name, rows in SAMPLES.items():
        for label, source in versions.items():
            first, later = apart(reading_seconds, source, folder / name)
            print(f"{name}, {rows:,} x 11, {label}: {duration(first)}, then {duration(later)}")


def save_wide(path):
    import polars as pl

    random = np.random.default_rng(0)
    classes = random.integers(0, 3, WIDE_ROWS)
    X = random.normal(size=(WIDE_ROWS, WIDE_COLUMNS)) + classes[:, None] / 4
    labels = pl.Series("label", np.array(["ash", "oak", "elm"])[classes])
    labels = labels.scatter(np.arange(0, WIDE_ROWS, 100), None)
    pl.DataFrame(X).with_columns(labels).write_csv(path, float_precision=4)


def steps_of_fill(source, path):
    """Seconds for each step but fitting, and MiB above the interpreter at the peak so far."""
    files = use(source)
    before = memory("VmRSS")
    seconds, table = timed(lambda: files.read(path, **({} if source else {"compact": True})))
    steps = {"reading": (seconds, memory() - before)}
    seconds, _ = timed(type_all, files, table)
    steps["typing"] = seconds, memory() - before
    frame = table.frame.with_columns(label=table.frame["label"].fill_null("ash"))
    seconds, _ = timed(lambda: files.write(frame, path.with_name("filled.csv"), like=table))
    return steps | {"writing": (seconds, memory() - before)}


def whole_fill(source, path):
    use(source)
    from nearkin.cli import main

    def fill(data):
        with contextlib.redirect_stderr(said := io.StringIO()):
            status = main(["fill", str(data), "--label", "label", "-o", f"{data}.out.csv"])
        assert not status, said.getvalue()

    with open(path) as rows:
        (small := path.with_name("few.csv")).write_text("".join(rows.readlines(300_000)))
    fill(small)  # so that the interpreter has its libraries and kernels
    before = memory("VmRSS")
    return {"fill": (timed(fill, path)[0], memory() - before)}


def wide(measure, folder, versions):
    if not (path := folder / "wide.csv").exists():
        apart(save_wide, path)
    size = path.stat().st_size / 2**20
    print(f"{WIDE_ROWS:,} x {WIDE_COLUMNS}, {size:.0f} MiB; target {MEMORY_TARGET} times that")
    for label, source in versions.items():
        for step, (seconds, peak) in apart(measure, source, path).items():
            print(f"{step}, {label}: {duration(seconds)}, {peak:.0f} MiB, {peak / size:.2f} times")


def refusal(path):
    files = use(None)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    before = memory("VmRSS")

    def read():
        try:
            files.read(path)
        except files.FileError as error:
            return str(error).replace(str(path), path.name)
        raise AssertionError(f"{path} was read")

    return *timed(read), memory() - before


def refusals(folder):
    import xlsxwriter

    with xlsxwriter.Workbook(folder / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["a", 1, 2])
        sheet.write("GJ1000000", 1)
    (folder / "line.csv.gz").write_bytes(gzip.compress(b"1" * 10**7, 1) * 300)
    for name in ("far.xlsx", "line.csv.gz"):
        seconds, message, peak = apart(refusal, folder / name)
        print(f"{duration(seconds)}, {peak:.0f} MiB: {message}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "memory", "fill", "refusals"])
    parser.add_argument("--against", metavar="SRC")
    arguments = parser.parse_args()
    versions = {"this": None} | ({"other": arguments.against} if arguments.against else {})
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        parts = {
            "speed": lambda: speed(folder, versions),
            "memory": lambda: wide(steps_of_fill, folder, versions),
            "fill": lambda: wide(whole_fill, folder, versions),
            "refusals": lambda: refusals(folder),
        }
        for part in arguments.parts:
            parts[part]()


if __name__ == "__main__":
    main()
