"""The ten queries of Ultipa's v5 kNN page (CC BY 4.0), with their results, and our additions."""

import os
from pathlib import Path
from textwrap import indent

import pytest

from nearkin import Graph
from nearkin.graph.uql import UQLError

IMAGE1 = 15420327323139833861
P = f"""\
  return_id_uuid: "id",
  // Assigns image1 as the target node
  node_id: {IMAGE1},
  node_schema_property: ["d1", "d2", "d3", "d4"],
  top_k: 4,
  target_schema_property: "@image.type"
"""
BARE = P.replace("@image.type", "type")
FILE, STATS = '{\n  file: {\n    filename: "knn"\n  }\n}', "{\n  stats: {}\n}"
NEAREST = [
    ("image2", "0.85516"),
    ("image6", "0.841922"),
    ("image3", "0.705072"),
    ("image4", "0.538975"),
]


def gql(mode, alias, parameters=P):
    return f'CALL algo.knn.{mode}("my_hdc_graph", {{\n{parameters}}}) YIELD {alias}\nRETURN {alias}'


def uql(ending, alias, parameters=P):
    body = f"algo(knn).params({{\n{parameters}}}){ending} as {alias}\nreturn {alias}\n"
    return f"exec{{\n{indent(body, '  ')}}} on my_hdc_graph"


def gql_write(where, parameters=P):
    return f'CALL algo.knn.write("my_hdc_graph", {{\n{parameters}}}, {where})'


def uql_write(where, parameters=P):
    return f'algo(knn).params({{\n  projection: "my_hdc_graph",\n{parameters}}}).write({where})'


@pytest.fixture
def graph(examples):
    text = (examples / "image.node.csv").read_text().replace("30,Silver", "30,Copper")
    Path("image.node.csv").write_text(text.replace("image1,1,", f"image1,{IMAGE1},"))
    return Graph.read("image.node.csv")


@pytest.mark.parametrize("form", [gql_write, uql_write])
def test_file_writeback(graph, form):
    assert graph.query(form(FILE)) == {}
    assert Path("knn").read_bytes() == (
        b"Gold:2\ntop k(_id):\nimage2,0.85516\nimage6,0.841922\nimage3,0.705072\nimage4,0.538975\n"
    )


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (gql_write(STATS), "stats"),
        (uql_write(STATS), "stats"),
        (gql("stats", "s"), "s"),
        (uql(".stats()", "s"), "s"),
    ],
    ids=range(4),
)
def test_stats(graph, text, name):
    results = graph.query(text)
    assert list(results) == [name]
    assert results[name].to_dicts() == [{"attribute_value": "Gold", "count": 2}]


@pytest.mark.parametrize(
    "text",
    [gql("run", "r"), uql("", "r"), gql("stream", "r", BARE), uql(".stream()", "r", BARE)],
    ids=range(4),
)
def test_neighbors(graph, text):
    found = graph.query(text)["r"]
    assert found.columns == ["_ids", "similarity"]
    assert [(name, f"{similarity:g}") for name, similarity in found.rows()] == NEAREST


@pytest.mark.parametrize(
    ("choice", "keys", "lines"),
    [
        ("", {"_uuids": 2}, ["top k(_uuid):", "2,0.85516"]),
        (
            'return_id_uuid: "both",',
            {"_ids": "image2", "_uuids": 2},
            ["top k(_id,_uuid):", "image2,2,0.85516"],
        ),
    ],
)
def test_return_id_uuid(graph, choice, keys, lines):
    parameters = P.replace('return_id_uuid: "id",', choice)
    results = graph.query(gql("run", "r", parameters) + ";" + uql_write(FILE, parameters))
    assert results["r"].drop("similarity").row(0, named=True) == keys
    assert Path("knn").read_text().splitlines()[1:3] == lines


def test_many_targets_agree_with_v4(graph):
    each = P.replace(str(IMAGE1), "n._uuid").replace('return_id_uuid: "id",', "")
    start = "find().nodes() as n "
    old = graph.query(
        f"{start} algo(knn).params({{{each}}}) as a, b return a, table(n._id, b.node, b.similarity)"
        " as near order by n._id, b.similarity desc"
    )
    ending = "return table(n._id, r._uuids, r.similarity) as near"
    for text in (
        f"{start} CALL algo.knn.run('g', {{{each}}}) YIELD r {ending}",
        f"exec{{ {start} call {{ with n algo(knn).params({{{each}}}).stream() as r return r }} "
        f"{ending} }} on `a graph`",
    ):
        assert graph.query(text)["near"].rows() == old["near"].rows()
    assert graph.query(f"{start} call algo.knn.stats('g', {{{each}}})")["stats"].equals(old["a"])


def test_exec_ends_with_its_query(graph):
    old = P.replace('return_id_uuid: "id",', "")
    results = graph.query(
        uql(".stream()", "r") + f"; algo(knn).params({{{old}}}).stream() as s return s"
    )
    assert (results["r"].height, results["s"].rows()) == (4, [("Gold", 2)])


def test_several_destinations_and_the_order_of_results(graph):
    where = "{stats: {}, db: {property: 'type'}, file: {filename: 'knn'}}"
    results = graph.query(f"return 1 as on; {gql_write(where)}; return 2 as yield")
    assert list(results) == ["on", "stats", "yield"]
    assert (graph.nodes()["type"][0], Path("knn").exists()) == ("Gold", True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CALL algo.knn({k: 2, metric: 'jaccard'}) YIELD a, b", "builds a similarity graph"),
        ("CALL algo.knn.stream({k: 1}) YIELD a, b RETURN a", "builds a similarity graph"),
        ("CALL algo.louvain.run('g', {})", r"column 6: CALL algo.louvain.run\(\) is unsupported"),
        (gql("stat", "r"), "did you mean 'stats'"),
        (gql("write", "r"), "takes 3 arguments, not 2"),
        (gql("run", "a, b"), "only 1 alias"),
        (uql("", "a, b"), "only 1 alias"),
        (gql("run", "r").replace('"my_hdc_graph"', "1"), "the graph's name is 1"),
        (gql("run", "r", P.replace('"id"', '"ids"')), "line 2, .* 'uuid', 'id' or 'both'"),
        (gql("run", "r", P.replace("top_k: 4,", "")), "'top_k' is missing"),
        (gql("run", "r", P.replace(str(IMAGE1), str(IMAGE1 + 1))), f"the closest is {IMAGE1}"),
        (gql_write("{}"), "expected {file"),
        (gql_write("{stats: {a: 1}}"), "no options"),
        (gql_write("{file: {filename: '../knn'}}"), "not inside the output folder"),
        (gql_write("{file: {filename: '" + "x" * 300 + "'}}"), "cannot be a filename"),
        (f"algo(knn).params({{{P}}}) as r", "return_id_uuid belongs to Ultipa v5"),
        (f"algo(knn).params({{{P.partition(',')[2]}}}).stats() as r", "belongs to Ultipa v5"),
        (f"algo(knn).params({{{P.partition(',')[2]}}}).write({STATS})", "belongs to Ultipa v5"),
        ("exec{ return 1 }", "expected 'on'"),
        ("hdc.graph.create('g', {}).to('s')", "HDC graph is unsupported: leave it out"),
        ("CREATE HDC GRAPH g ON 's'", "HDC graph is unsupported: leave it out"),
        ("INSERT (:image {_id: 'a'})", "GQL's INSERT is unsupported"),
    ],
    ids=lambda value: value[-30:],
)
def test_errors(graph, text, message):
    with pytest.raises(UQLError, match=message):
        graph.query(text)
    assert os.listdir() == ["image.node.csv"]
