"""Every interface on a small input, a large one and ten times that, against the work inside it.

    python benchmarks/interfaces.py [--shape NAME]... [--only TEXT]...

"Inside" is the time spent indexing, searching, and reading and writing files; the rest is the
interface's own. Each case has a process of its own. Its first run is cold: it imports libraries
and loads cached kernels. The second is warm.
"""

import argparse
import contextlib
import functools
import inspect
import io
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from measuring import apart, duration, memory, timed

ROWS = (1_000, 30_000, 300_000)
TARGET = 1.5
SHAPES = {  # columns, classes, k, text labels, and how the array is held
    "plain": (24, 10, 10, False, lambda X: X.astype(np.float32)),
    "text labels, 5,000 classes": (24, 5000, 10, True, lambda X: X.astype(np.float32)),
    "wide, float64, strided": (200, 10, 10, False, np.asfortranarray),
    "k = 200": (24, 10, 200, False, lambda X: X.astype(np.float32)),
}
ALL_NODES = """
find().nodes({@item}) as items
call {
  with items._uuid as target
  algo(knn).params({node_id: target, node_schema_property: %s, top_k: %d,
                    target_schema_property: 'label'}).stream() as found
  return found
}
return table(items._id, found.attribute_value) as labels
"""


class Case:
    """One input in every form, with a method for each interface. A fifth of the rows are new."""

    def __init__(self, shape, rows, folder):
        width, classes, self.k, text, hold = SHAPES[shape]
        random = np.random.default_rng(rows)
        y = random.integers(min(classes, rows // 10), size=rows)
        X = hold(random.normal(size=(classes, width))[y] * 0.4 + random.normal(size=(rows, width)))
        y, new = (np.strings.add("class ", y.astype(str)) if text else y), rows // 5
        self.X, self.y, self.Q, self.folder = X[new:], y[new:], X[:new], Path(folder)
        self.columns = [f"x{i}" for i in range(width)]
        frame = pl.DataFrame(X, self.columns, orient="row").with_columns(label=y)
        self.train, self.new = frame[new:], frame[:new].drop("label")
        self.gaps = pl.concat([self.train, self.new], how="diagonal")
        self.nodes = self.gaps.with_columns(_id=pl.format("n{}", pl.int_range(pl.len())))
        self.script = ALL_NODES % (self.columns, self.k)

    @functools.cache  # noqa: B019 (the process ends with the case)
    def file(self, name, suffix=".parquet"):
        path, frame = self.folder / f"{name}{suffix}", getattr(self, name)
        frame.write_csv(path, float_precision=5) if suffix == ".csv" else frame.write_parquet(path)
        return str(path)

    def command(self, *words):
        from nearkin.cli import main

        with (
            contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())),
            contextlib.redirect_stderr(io.StringIO()) as errors,
        ):
            assert main(list(map(str, words))) == 0, errors.getvalue()

    def table_command(self, name, *words):
        self.command(name, *words, "--label", "label", "-k", self.k)

    def graph(self):
        return nearkin().Graph.from_frame(self.nodes, schema="item")

    def saved(self):
        nearkin().save(
            nearkin().KNeighborsClassifier(self.k).fit(self.X, self.y), self.folder / "m"
        )
        return nearkin().load(self.folder / "m").predict(self.Q)

    def sharded(self):
        import dask.array

        rows = dask.array.from_array(self.X, (len(self.X) // 2 + 1, -1), name=False)
        return nearkin().distributed.ShardedIndex(rows).search(self.Q, self.k)

    def within(self):
        radius = np.median(nearkin().Index(self.X[:20_000]).search(self.Q[:50], 1).distances)
        model = nearkin().RadiusNeighborsClassifier(radius, outlier_label="most_frequent")
        return model.fit(self.X, self.y).predict(self.Q)

    def served(self):
        model = nearkin().TableClassifier("label", k=self.k).fit(self.train)
        records = self.new.head(200).to_dicts()
        return list(map(model.predict_one, records)), list(map(model.explain, records[:10]))

    def texts(self):
        """Each row becomes six words, from the bands that some of its numbers lie in."""
        words = [pl.format("w{}x{}", at, (pl.col(f"x{at}") * 9).cast(int)) for at in range(6)]
        text = pl.concat_str(words, separator=" ").alias("text")
        text = text.str.replace_many(list("-0123456789"), list("nabcdefghij"))
        model = nearkin().TableClassifier("label").fit(self.train.select(text, "label"))
        return model.predict(self.new.select(text))

    def linked(self):
        """Each node has two edges, mostly to others with its label."""
        order = self.nodes["label"].arg_sort().to_numpy()
        ends = np.concatenate([np.column_stack([order, np.roll(order, by)]) for by in (1, 7)])
        nodes = self.nodes.with_columns(_id=pl.int_range(pl.len()))
        return nearkin().Graph.from_frame(nodes, edges=ends).classify(label="label")

    def uql_command(self):
        (self.folder / "all.uql").write_text(self.script.replace("@item", "@nodes"))
        self.command("uql", self.folder / "all.uql", "--nodes", self.file("nodes"), "--json")


def nearkin():
    import nearkin

    return nearkin


INTERFACES = {
    "knn": lambda c: nearkin().knn(c.X, c.y, c.Q, c.k),
    "Index.search": lambda c: nearkin().Index(c.X).search(c.Q, c.k),
    "Index.search_self": lambda c: nearkin().Index(c.Q).search_self(min(c.k, 100)),
    "Classifier.predict": lambda c: nearkin().KNeighborsClassifier(c.k).fit(c.X, c.y).predict(c.Q),
    "Regressor.predict": lambda c: (
        nearkin().KNeighborsRegressor(c.k).fit(c.X, c.X[:, 0]).predict(c.Q)
    ),
    "Transformer": lambda c: (
        nearkin().KNeighborsTransformer(n_neighbors=c.k).fit(c.X).transform(c.Q)
    ),
    "RadiusClassifier": Case.within,
    "ClassifierCV.fit": lambda c: nearkin().KNeighborsClassifierCV().fit(c.X, c.y),
    "TableClassifier": lambda c: nearkin().TableClassifier("label").fit(c.train).predict(c.new),
    "TableClassifier, text": Case.texts,
    "TableRegressor": lambda c: (
        nearkin().TableRegressor("x0").fit(c.train).predict(c.train[: len(c.new)])
    ),
    "LearnedClassifier": lambda c: (
        nearkin().LearnedNeighborsClassifier().fit(c.X, c.y).predict(c.Q)
    ),
    "predict_one, explain": Case.served,
    "Graph.classify, no k": Case.linked,
    "Graph.classify": lambda c: c.graph().classify(c.columns, "label", c.k),
    "Graph.query": lambda c: c.graph().query(c.script),
    "save, load, predict": Case.saved,
    "ShardedIndex": Case.sharded,
    "nearkin predict": lambda c: c.table_command(
        "predict", c.file("train"), c.file("new"), "-o", c.folder / "out.parquet"
    ),
    "nearkin fill": lambda c: c.table_command(
        "fill", c.file("gaps", ".csv"), "-o", c.folder / "out.csv"
    ),
    "nearkin evaluate": lambda c: c.table_command("evaluate", c.file("train")),
    "nearkin evaluate --report": lambda c: c.table_command(
        "evaluate", c.file("train"), "--report", c.folder / "report.html"
    ),
    "nearkin audit": lambda c: c.table_command("audit", c.file("train")),
    "nearkin explain": lambda c: c.table_command("explain", c.file("train"), "--row", 5),
    "nearkin fit": lambda c: c.table_command("fit", c.file("train"), "-o", c.folder / "m"),
    "nearkin uql": Case.uql_command,
}
INSIDE = {
    "search.index.Index": (
        "_keep",
        "search",
        "_search",
        "_search_with_ties",
        "search_self",
        "within",
    ),
    "files.reading": ("_tables",),
    "columns.kinds": ("type_columns", "type_column"),
    "files": ("write",),
    "storage.container": ("read", "write"),
}


def watch_inside():
    """Returns a list that collects the start and end of every call to what counts as inside."""
    from pkgutil import resolve_name

    spans = []

    def watched(function):
        def call(*arguments, **options):
            start = time.perf_counter()
            result = function(*arguments, **options)
            result = iter(list(result)) if inspect.isgenerator(result) else result
            spans.append((start, time.perf_counter()))
            return result

        return call

    for owner, names in INSIDE.items():
        owner = resolve_name(f"nearkin.{owner}")
        for name in names:
            setattr(owner, name, watched(getattr(owner, name)))
    return spans


def covered(spans):
    seconds = reached = 0
    for start, end in sorted(spans):
        seconds, reached = seconds + max(end - max(start, reached), 0), max(end, reached)
    return seconds


def measure(interface, shape, rows):
    warnings.simplefilter("ignore")  # some of these labels cannot be predicted
    with tempfile.TemporaryDirectory() as folder:
        case, run = Case(shape, rows, folder), INTERFACES[interface]
        if interface.startswith("nearkin"):
            for name in ("train", "new", "nodes"):
                case.file(name)
            case.file("gaps", ".csv") if interface.endswith("fill") else None
        Path("/proc/self/clear_refs").write_text("5")
        resident, cold = memory("VmRSS"), timed(run, case)[0]
        peak, spans = memory() - resident, watch_inside()
        warm = timed(run, case)[0]
        return cold, warm, warm / covered(spans), peak


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shape", action="append", choices=SHAPES)
    parser.add_argument("--only", action="append", help="interfaces whose name has this text")
    parser.add_argument("--rows", type=int, nargs="+", default=ROWS)
    options = parser.parse_args()
    for shape in options.shape or SHAPES:
        print(f"\n{shape}: cold, warm, warm over inside (target {TARGET}x when large), MiB added\n")
        print("| Interface |", " | ".join(f"{rows:,} rows" for rows in options.rows), "|")
        print("|---" * (len(options.rows) + 1) + "|")
        for interface in INTERFACES:
            if options.only and not any(text in interface for text in options.only):
                continue
            cells = []
            for rows in options.rows:
                cold, warm, ratio, peak = apart(measure, interface, shape, rows)
                cells.append(f"{duration(cold)}, {duration(warm)}, {ratio:.2f}x, {peak:.0f}")
            print(f"| {interface} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
