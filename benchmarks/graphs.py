"""What a graph costs on top of the search inside it, each contender in its own process.

    python benchmarks/graphs.py [--quick] [--cora FILE.npz]

FILE.npz holds Cora (Sen and others, 2008) as `X`, `y`, `edges` and the test nodes `idx_test`.
"""

import argparse
import statistics

import datasets
import numpy as np
from measuring import apart, timed

K, WIDTH, REPEATS, TARGETS = 10, 16, 3, 500
PROPERTIES = [f"d{column}" for column in range(WIDTH)]
ALL_NODES = f"""
find().nodes({{@item}}) as items
call {{
  with items._uuid as target
  algo(knn).params({{
    node_id: target, node_schema_property: {PROPERTIES}, top_k: {K}, target_schema_property: 'type'
  }}).stream() as label
  return label
}}
return table(items._id, label.attribute_value) as labels
"""


def graph_of(data):
    import polars as pl

    from nearkin import Graph

    frame = pl.DataFrame(data.train, schema=PROPERTIES).with_columns(
        _id=pl.format("item{}", pl.int_range(pl.len())),
        type=pl.Series(data.train_labels).cast(pl.String),
    )
    return Graph.from_frame(frame, schema="item")


def winners(data, rows):
    """Of equally common labels, `mode` gives the first, which is the nearest."""
    return list(map(statistics.mode, data.train_labels[rows].tolist()))


def all_nodes_bare(count):
    from nearkin import Index

    data = datasets.gaussian(count, WIDTH, 0)
    runs = [timed(lambda: Index(data.train, "cosine").search_self(K)) for _ in range(REPEATS + 1)]
    return min(seconds for seconds, _ in runs[1:]), winners(data, runs[0][1].rows)


def all_nodes_query(count):
    data = datasets.gaussian(count, WIDTH, 0)
    # A new graph each time, so that the query builds its index as the bare search does.
    runs = [timed(graph_of(data).query, ALL_NODES) for _ in range(REPEATS + 1)]
    labels = runs[0][1]["labels"]["label.attribute_value"].cast(int).to_list()
    return min(seconds for seconds, _ in runs[1:]), labels


def one_node(count, through_graph):
    from nearkin import Index

    data = datasets.gaussian(count, WIDTH, 0)
    source = graph_of(data) if through_graph else Index(data.train, "cosine")

    def ask(row):
        if through_graph:
            return source.knn(f"item{row}", PROPERTIES, "type", K)
        return source.search_self(K, rows=[row])

    rows = np.random.default_rng(0).integers(count, size=2 * TARGETS).tolist()
    seconds, found = zip(*[timed(ask, row) for row in rows][TARGETS:], strict=True)
    if through_graph:
        return statistics.median(seconds), [int(each.label) for each in found]
    return statistics.median(seconds), winners(data, np.concatenate([each.rows for each in found]))


def inserts(count):
    from nearkin import Graph

    sizes = np.random.default_rng(0).integers(100, size=(count, 4)).tolist()
    create = "create().node_schema('item').node_property(@item, 'type')" + "".join(
        f".node_property(@item, '{name}', int32)" for name in PROPERTIES[:4]
    )
    script = "".join(
        f"insert().into(@item).nodes({{_id: 'item{row}', d0: {a}, d1: {b}, d2: {c}, d3: {d}, "
        "type: 'Gold'});\n"
        for row, (a, b, c, d) in enumerate(sizes)
    )
    graph = Graph()
    graph.query(create)
    seconds, _ = timed(graph.query, script)
    if graph.nodes().select(PROPERTIES[:4]).to_numpy().tolist() != sizes:
        raise SystemExit("the graph does not hold what was inserted")
    return seconds


def side_by_side(bare, ours):
    (bare_seconds, expected), (seconds, labels) = apart(*bare), apart(*ours)
    if labels != expected:
        raise SystemExit("the graph and the bare search elected different labels")
    return bare_seconds, seconds


def cora(path):
    import polars as pl

    from nearkin import Graph

    with np.load(path) as arrays:
        X, y, edges, test = (arrays[key] for key in ("X", "y", "edges", "idx_test"))
    known = pl.Series(y.copy()).scatter(test, None)
    frame = pl.DataFrame({"_id": np.arange(len(y)), "words": X, "topic": known})
    graph = Graph.from_frame(frame, edges=edges)
    for hops, target in ((0, 71.5), (2, 84.2)):
        found = graph.classify(
            "words", "topic", K, nodes=test.astype(str), ties="lowest", hops=hops
        )
        accuracy = (found["prediction"].to_numpy() == y[test]).mean()
        print(f"Cora, hops={hops}: {accuracy:.1%} (target: about {target}%)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    parser.add_argument("--cora", metavar="FILE.npz")
    options = parser.parse_args()

    count = 1_000 if options.quick else 100_000
    bare, ours = side_by_side((all_nodes_bare, count), (all_nodes_query, count))
    print(
        f"call {{}} over {count:,} nodes x {WIDTH}: {ours:.3f} s, search_self {bare:.3f} s, "
        f"{ours / bare:.2f}x (target: under 2x)"
    )
    count *= 10
    bare, ours = side_by_side((one_node, count, False), (one_node, count, True))
    print(
        f"graph.knn on {count:,} nodes x {WIDTH}: {ours * 1e3:.3f} ms, search {bare * 1e3:.3f} ms, "
        f"adds {(ours - bare) * 1e3:.3f} ms (target: under 1 ms)"
    )
    count //= 20
    few, many = apart(inserts, count // 4), apart(inserts, count)
    print(
        f"{count:,} insert statements: {many:.2f} s (target: under 15 s), "
        f"{many / few:.1f}x the time of {count // 4:,} (target: about 4x)"
    )
    if options.cora:
        cora(options.cora)


if __name__ == "__main__":
    main()
