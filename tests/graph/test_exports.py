import gzip
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearkin import Graph


def read(contents, **options):
    for name, text in contents.items():
        Path(name).write_text(text, encoding="utf-8")
    return Graph.read(*contents, **options)


@pytest.mark.parametrize(
    "name", ["my.image.node.csv", "my.image_nodes.csv", "nodes.my.image.csv", "my.image.csv"]
)
def test_ultipa_csv(name):
    graph = read(
        {
            name: "_id:_id,_uuid:_uuid,age:int32,v:float[],land:string,plain\n"
            'a,18446744073709551615,3,"[1,3]",NA,1.5\n'
            "007,9007199254740993,NA,[],,\n"
        }
    )
    assert graph.schemas == {
        "my.image": {"age": "int32", "v": "float[]", "land": "string", "plain": "double"}
    }
    assert graph.nodes().rows() == [
        ("a", 2**64 - 1, "my.image", 3, [1, 3], "NA", 1.5),
        ("007", 2**53 + 1, "my.image", None, [], None, None),
    ]


def test_ultipa_json_lines_and_edges():
    graph = read(
        {
            "knows.edge.csv": "_uuid,_from_uuid,_to_uuid\n1,18446744073709551615,1\n",
            "nodes.User.jsonl": '{"_id": "a", "_uuid": 18446744073709551615, "v": [1, 2.5]}\n'
            '{"_id": "b", "tags": ["x", "y"]}\n',
        },
    )
    assert graph.nodes().rows() == [
        ("a", 2**64 - 1, "User", [1, 2.5], None),
        ("b", 1, "User", None, ["x", "y"]),
    ]
    assert graph.edges().rows() == [("a", "b")]


def test_neo4j_admin_with_clashing_id_spaces():
    graph = read(
        {
            "people.csv": "pid:ID(Person),:LABEL,:IGNORE,"
            "age:long,emb:float[],ok:boolean,tags:string[]\n"
            "1,Admin;Person,x,30,0.5;0.25,true,a b;c\n"
            "2,Person,y,,1;2,false,\n",
            "films.csv": ":ID(Film),:LABEL,seen:date\n1,Film,2020-01-02\n",
            "roles.csv": ":START_ID(Person),:END_ID(Film),:TYPE\n2,1,ACTED\n",
        }
    )
    assert graph.nodes("Person").drop("_schema").rows() == [
        ("Person:1", 1, "1", 30, [0.5, 0.25], True, ["a b", "c"], ["Admin", "Person"]),
        ("Person:2", 2, "2", None, [1, 2], False, None, ["Person"]),
    ]
    assert graph.schemas["Film"] == {"seen": "string"}
    assert graph.edges().rows() == [("Person:2", "Film:1")]


@pytest.mark.parametrize("types", [False, True])
def test_apoc(types):
    header = "_id,_labels,v,rdfs:label,code,_start,_end,_type,since"
    if types:
        header = "_id:id,_labels:label,v,rdfs:label,code,_start:id,_end:id,_type:label,since:long"
    graph = read(
        {
            "all.csv": f"{header}\n"
            '0,:Admin:User,"[1,2]",ann,1,,,,\n'
            '1,:User,"[0.5]",bob,2,,,,\n'
            "2,:Shop,,,x,,,,\n"
            ",,,,,0,2,BUYS,2020\n"
        }
    )
    assert graph.schemas == {
        "User": {"v": "double[]", "rdfs:label": "string", "code": "int64", "_labels": "string[]"},
        "Shop": {"code": "string"},
    }
    assert graph.edges().rows() == [("0", "2")]


def test_decimals_and_vectors_are_numbers():
    graph = read(
        {
            "a.csv": '_id,a:decimal,"b:decimal(5,3)",c:DECIMAL(30),'
            '"v:vector{coordinateType:float,dimensions:3}",'
            "\"w:vector{dimensions: 2, coordinateType: 'byte'}\",y\n"
            "p,1.5,12.345,10000000000000000000001,0.5;0.25;1,1;-2,\n"
            "q,2,0.125,1,1;2;3,3;4,u\n"
            "r,,,,,,v\n"
        }
    )
    assert list(graph.schemas["a"].values())[:5] == [*["double"] * 3, "float[]", "int32[]"]
    assert graph.nodes().row(0)[3:] == (1.5, 12.345, 1e22, [0.5, 0.25, 1], [1, -2], None)
    assert graph.knn("p", ["a", "b", "v", "w"], "y", 1).label == "u"


def test_plain_tables():
    Path("links.tsv").write_text("Source\tTarget\nb\ta\n")
    Path("towns.csv.gz").write_bytes(gzip.compress(b"Name;x;zip\r\n a ;1,5;01234\r\nb;?;99999\r\n"))
    graph = Graph.read("towns.csv.gz", id="name", edges="links.tsv")
    assert graph.nodes().rows() == [
        ("a", 1, "towns", "a", 1.5, "01234"),
        ("b", 2, "towns", "b", None, "99999"),
    ]
    assert graph.edges().rows() == [("b", "a")]


def test_retyped_system_headers():
    assert read({"a.csv": "Id: Id,Uuid: Uuid,_from\nx,7,y\n"}).nodes().rows() == [
        ("x", 7, "a", "y")
    ]


def test_files_of_one_schema_are_joined():
    with pytest.warns(UserWarning, match="1 of 1 nodes have no _id"):
        graph = read({"a.csv": "x,y\n1,\n", "b.csv": "_uuid,x,y\n1,2.5,7\n"}, schema="s")
    assert graph.nodes().rows() == [("2", 2, "s", 1, None), ("1", 1, "s", 2.5, 7)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("_id,x\na,1\nb,2\na,3\n", "a.csv, row 4: another node already has the _id 'a'"),
        ("_id,x:int32\na,1\nb,1.5\n", "row 3, column 'x:int32': 1.5 does not fit"),
        ("_id,x:int32\na,1\nb,one\n", "row 3, column 'x:int32': 'one' is not a number"),
        ("_id,x\na,1\nb,2\nc,3\nd,4o4o\n", "row 5, column 'x'.*':string'"),
        ("_id,_uuid\na,1\nb,-1\n", "row 3, column '_uuid'"),
        ("_id,v:float[]\na,1;2\nb,1;x\n", r"row 3, column 'v:float\[\]'"),
        ('_id,"v:vector{coordinateType:int,dimensions:2}"\na,1;2\nb,1\n', "row 3.* 2 dimensions"),
        ("_id,v:vector{coordinateType:text}\na,1;2\n", "a.csv: .* coordinateType of byte"),
        ("_id,x:decimal(5,3),y\na,1.5,u\nb,2.5,v\n", "put the whole name in quotes"),
        ("_id,v:vector{coordinateType:int,dimensions:2}\na,1;2\n", "put the whole name in quotes"),
        ("_id,x,x:int32\na,1,2\n", "give the same thing"),
        (
            "_id,_labels,_start,_end\nann,:A,,\n,,ann,anne\n",
            "row 3, column '_end'.*did you mean 'ann'",
        ),
    ],
)
def test_bad_files(text, message):
    with pytest.raises(ValueError, match=message):
        read({"a.csv": text})


def test_pattern_like_headers():
    graph = read({"a.csv": "_id,*,^x.*$,xy,^.*$:int32\na,1,NA,u,5\nb,2,2.5,v,\n"})
    assert [row[3:] for row in graph.nodes().rows()] == [(1, None, "u", 5), (2, 2.5, "v", None)]


@pytest.mark.parametrize("extension", ["csv", "tsv", "jsonl", "parquet", "csv.gz"])
@pytest.mark.parametrize("several", [False, True])
def test_write_gives_everything_back(extension, several):
    graph = Graph()
    graph.query(r"""
        create().node_schema("a.b").node_property(@*, "s").node_property(@*, "^x: int32$", double)
          .node_property(@*, "f", float).node_property(@*, "u", "uint64[]")
          .node_property(@*, "_from").node_property(@*, "size(cm)")
          .node_property(@*, "t", "string[]").node_property(@*, "b", bool)
          .node_property(@*, "never", int32).node_property(@*, "v", "float[]")
        insert().into(@`a.b`).nodes([
          {_id: " 01 ", _uuid: 18446744073709551615, s: "1,5", `^x: int32$`: 1.234, f: 0.1},
          {s: "", b: true, u: [18446744073709551615, null], t: ["a;b", "\"", ""], v: [0.1, 1e-30]},
          {s: " =NA\n\"é\" ", u: [], t: [], _from: '""', `^x: int32$`: 0.30000000000000004}
        ])
    """)
    if several:
        graph.query("""
            create().node_schema("c").node_schema("d").node_property(@c, "s", int64)
              .node_property(@d, "e")
            insert().into(@c).nodes({s: 4}) insert().into(@`a.b`).nodes({})
        """)
    graph.write(f"other.node.{extension}")
    back = Graph.read(f"other.node.{extension}")
    assert back.schemas == graph.schemas
    assert back.nodes().rows() == graph.nodes().rows()


def test_write_refuses_a_format_that_would_lose_values(images):
    with pytest.raises(ValueError, match="cannot save nodes whole"):
        images.write("a.xlsx")
    with pytest.raises(ValueError, match="would be empty"):
        Graph().write("a.jsonl")


def test_pandas():
    frame = pd.DataFrame(
        {
            "x": [1.0, np.nan],
            "code": ["01", "2"],
            "kind": pd.Categorical(["u", None]),
            "v": list(np.eye(2, dtype=np.float32)),
        },
        index=["a", "b"],
    )
    graph = Graph.from_frame(frame, edges=pd.DataFrame({"src": ["a"], "dst": ["b"]}), schema="s")
    frame.loc["a", "x"] = 9
    assert pl.from_pandas(graph.nodes()).rows() == [
        ("a", 1, "s", 1, "01", "u", [1, 0]),
        ("b", 2, "s", None, "2", None, [0, 1]),
    ]
    assert graph.edges().to_numpy().tolist() == [["a", "b"]]


def test_unsupported_column():
    with pytest.raises(TypeError, match="property 'x' holds"):
        Graph.from_frame(pl.DataFrame({"x": [{"a": 1}]}))


def test_networkx():
    network = nx.MultiDiGraph([(0, (1, 2)), (0, (1, 2))])
    network.add_node(0, x=1, tags=["a"], _schema="s", _uuid=2**64 - 1)
    network.add_node((1, 2), x=2.5)
    graph = Graph.from_networkx(network)
    assert graph.nodes().rows() == [
        ("0", 2**64 - 1, "s", 1, ["a"]),
        ("(1, 2)", 1, "default", 2.5, None),
    ]
    assert graph.edges().rows() == [("0", "(1, 2)")] * 2
    assert len(Graph.from_networkx(nx.Graph())) == 0


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("links", [[("a", "b"), ("a", "b"), ("c", "c")], [("c", "a"), ("a", "b")]])
@pytest.mark.parametrize("apart", [False, True])
def test_write_saves_the_edges(extension, links, apart):
    graph = Graph.from_frame(pl.DataFrame({"id": ["a", "b", "c"]}), edges=links)
    paths = [f"nodes.{extension}", f"edges.{extension}"][: 1 + apart]
    for _ in range(2):
        graph.write(paths[0], edges=paths[1] if apart else None)
        back, graph = graph, Graph.read(*paths)
        assert (graph.edges().rows(), graph.nodes().rows()) == (links, back.nodes().rows())
    with pytest.raises(ValueError, match="would lose its edges"):
        Graph.from_frame(pl.DataFrame({"id": ["z"]})).write(paths[-1])


@pytest.mark.parametrize(
    ("text", "lost"),
    [
        ("_id,_labels,_start,_end,_type\na,:A,,,\n,,a,a,KNOWS\n", "its edges' types"),
        (":ID,x:int,:IGNORE\na,1,note\n", "its column ':IGNORE'"),
        ("Nodes\n_id,x,y\na,1,2\n", "the text above its table"),
        ("_id,x:decimal\na,0.12345678901234567891\n", "the last digits of 'x:decimal'"),
        ("_id,x\na,3 kg\nb,4 kg\n", "how the cells of 'x' are written"),
    ],
)
def test_write_spares_an_input_that_holds_more(text, lost):
    graph = read({"a.csv": text})
    with pytest.raises(ValueError, match=f"would lose {lost}"):
        graph.write("a.csv")
    assert Path("a.csv").read_text() == text


def test_a_plain_input_can_be_written_over_and_formulas_stay_text():
    graph = read({"a.csv": "_id,x,at,day,s\na,1.5,9:30,20240131,=1+1\nb,,,,-x\n"})
    graph.query("""insert().into(@a).nodes({_id: "c", s: "'=A1"})""")
    graph.write("a.csv")
    assert ",=" not in Path("a.csv").read_text()
    assert Graph.read("a.csv").nodes().rows() == graph.nodes().rows()
    assert graph.nodes().row(0)[3:] == (1.5, "9:30", 20240131, "=1+1")
