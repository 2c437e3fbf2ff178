"""The four queries of Ultipa's v4.5 kNN page (CC BY 4.0), as written, with their results."""

from pathlib import Path

import pytest

from nearkin import Graph

WRITEBACK = """algo(knn).params({
  node_id: 1,
  node_schema_property: ['d1', 'd2', 'd3', 'd4'],
  top_k: 4,
  target_schema_property: @image.type
}).write({
  file:{
    filename: "knn"
    }
})"""
DIRECT = """algo(knn).params({
  node_id: 1,
  node_schema_property: ['d1', 'd2', 'd3', 'd4'],
  top_k: 4,
  target_schema_property: @image.type
}) as a1, a2\x20
return a1, a2"""
STREAM = """algo(knn).params({
  node_id: 2,
  node_schema_property: ['@image.d1', '@image.d2', '@image.d3', '@image.d4'],
  top_k: 5,
  target_schema_property: @image.type
}).stream() as label
find().nodes({_uuid == 2}) as target
return case
  when target.type == label.attribute_value then 'True'
  else 'false'
end"""
ALL_NODES = """find().nodes({@image}) as images
call {
    with images._uuid as target
    algo(knn).params({
      node_id: target,
      node_schema_property: ['d1', 'd2', 'd3', 'd4'],
      top_k: 3,
      target_schema_property: 'type'
    }).stream() as label
    return label
}
return table(images._id, label.attribute_value)"""


def test_file_writeback(images):
    assert images.query(WRITEBACK) == {}
    assert Path("knn").read_bytes() == (
        b"Gold\ntop k : image4,0.538975\nimage3,0.705072\nimage6,0.841922\nimage2,0.85516\n"
    )


def test_direct_return(images):
    results = images.query(DIRECT)
    assert results["a1"].to_dicts() == [{"attribute_value": "Gold", "count": 2}]
    assert results["a2"].columns == ["node", "similarity"]
    assert [(node, f"{similarity:.15g}") for node, similarity in results["a2"].rows()] == [
        (4, "0.538974677919475"),
        (3, "0.705071517140301"),
        (6, "0.841922130134788"),
        (2, "0.855159652306166"),
    ]


def test_stream_return(images):
    (result,) = images.query(STREAM).values()
    assert result.rows() == [("false",)]


@pytest.mark.parametrize(("sixth", "first"), [("Silver", "Silver"), ("Copper", "Gold")])
def test_all_nodes(examples, sixth, first):
    text = (examples / "image.node.csv").read_text().replace("30,Silver", f"30,{sixth}")
    Path("image.node.csv").write_text(text)
    table = Graph.read("image.node.csv").query(ALL_NODES)[
        "table(images._id, label.attribute_value)"
    ]
    assert table.columns == ["images._id", "label.attribute_value"]
    assert table.row(0) == ("image1", first)
    if sixth == "Silver":
        labels = table["label.attribute_value"].to_list()
        assert labels == ["Silver", "Silver", "Gold", "Silver", "Gold", "Gold"]


def test_all_nodes_are_searched_together(images, monkeypatch):
    from nearkin.search.question import Question

    sizes, nearest = [], Question.nearest

    def counting(self, queries, *arguments, **options):
        sizes.append(len(queries))
        return nearest(self, queries, *arguments, **options)

    monkeypatch.setattr(Question, "nearest", counting)
    images.query(ALL_NODES)
    assert sorted(sizes) == [1, 5]  # the unlabelled node, and the five that leave themselves out
