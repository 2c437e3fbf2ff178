import gc
import os

import pytest

from nearkin import Graph
from nearkin.graph.nodes import Nodes
from nearkin.graph.uql import UQLError

CREATE = """create().node_schema('a').node_schema('b').node_property(@a, 'x', int32)
    .node_property(@b, 'x').node_property(@b, 'v', 'int32[]');"""


def test_consecutive_inserts_are_stored_once(monkeypatch):
    sizes, with_nodes = [], Nodes.with_nodes
    monkeypatch.setattr(
        Nodes, "with_nodes", lambda self, new: sizes.append(len(new.ids)) or with_nodes(self, new)
    )
    statements = [
        "insert().into(@a).nodes({x: 1 + 1});",
        "insert().into(@b).nodes([{x: 'u'}, {v: [1]}]) as n ",
    ]
    results = Graph().query(CREATE + "".join(statements) * 20 + "return n._uuid")
    assert (sizes, results["n._uuid"].to_series().to_list()) == ([60], [59, 60])


def test_a_long_script_leaves_the_garbage_collector_on():
    with pytest.raises(UQLError, match="expected an expression"):
        Graph().query(" " * 200_000 + "return ;")
    assert gc.isenabled()


def test_together_is_the_same_as_one_by_one():
    statements = [
        "insert().into(@a).nodes({_uuid: 2, _id: '3', x: 1.0})",
        "insert().into(@b).nodes([{x: 'u', v: [1, null]}, {}]) as n",
        "insert().into(@a).nodes([])",
        "create().node_property(@a, 'y', double)",
        "insert().into(@a).nodes({y: 2})",
        "find().nodes({@b}) as n insert().into(@a).nodes({x: count(n)})",
        "insert().into(@b).nodes({_id: 'z', v: []})",
    ]
    together, apart = Graph(), Graph()
    together.query(CREATE + ";".join(statements))
    for statement in [CREATE, *statements]:
        apart.query(statement)
    assert together.nodes().equals(apart.nodes())
    assert together.nodes()["_id"].to_list() == ["3", "1", "3_", "4", "5", "z"]
    assert together.nodes("a")["x"].to_list() == [1, None, 2]


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("{_id: 'first'}", "column 30: node 2 of 2: another node already has the _id 'first'"),
        ("{x: 1}", "column 34: node 2 of 2, property 'x': 1 does not fit the type string"),
        ("{v: [1, 2147483648]}", "column 34: node 2 of 2, property 'v': 2147483648 does not fit"),
        ("{v: 1}", r"column 34: .* 1 does not fit the type int32\[\]"),
        ("{_id: ''}", "column 36: an _id cannot be empty"),
    ],
)
def test_an_error_names_its_own_statement_and_undoes_all(images, node, message):
    text = (
        "algo(knn).params({node_id: 1, node_schema_property: ['d1', 'd2'], top_k: 1, "
        "target_schema_property: 'type'}).write({file: {filename: 'f'}});"
        f"{CREATE} insert().into(@a).nodes({{_id: 'first'}});\n"
        "insert().into(@b).nodes({v: [1, 2, 3]});\n"
        f"insert().into(@b).nodes([{{}}, {node}]);\n"
        "insert().into(@b).nodes({});"
    )
    with pytest.raises(UQLError, match=f"line 4, {message}"):
        images.query(text)
    assert (len(images), os.listdir()) == (6, [])
