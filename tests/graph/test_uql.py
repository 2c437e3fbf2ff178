import os
import re
from pathlib import Path

import polars as pl
import pytest

from nearkin import Graph
from nearkin.graph.uql import UQLError, scope, syntax

N = "find().nodes({@image}) as n "


def knn(node="1", k="3", properties="['d1','d2','d3','d4']", label="'type'"):
    return (
        f"algo(knn).params({{node_id: {node}, node_schema_property: {properties}, "
        f"top_k: {k}, target_schema_property: {label}}})"
    )


def columns_of(graph, text):
    return [column.to_list() for frame in graph.query(text).values() for column in frame]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3 - 4", 3),
        ("(1 + 2) * -3", -9),
        ("7 / 2", 3.5),
        ("-7 % 3", -1),
        ("7.5 % -2", 1.5),
        ("1 / 0", None),
        ("1 % 0", None),
        ("18446744073709551615 - 1", 2**64 - 2),
        ("18446744073709551615 == 18446744073709551614", False),
        ("-1 < 18446744073709551615", True),
        ("2147483647 * 2147483647", (2**31 - 1) ** 2),
        ("1 < 2 == 2 < 3", True),
        ("true || false && false", True),
        ("!true == false", True),
        ("null || true", True),
        ("null && false", False),
        ("null && true", None),
        ("!null", None),
        ("null == null", None),
        ("null is null && 1 IS NOT NULL", True),
        ("[1 <> [1, 3], 2 <> [1, 3], 1 <=> [1, 3], 4 <=> [1, 3.5]]", [False, True, True, False]),
        ("[2 in [1, 2.0], 2 nin [1], 2 in [], null in [1]]", [True, True, False, None]),
        ("['a.c' contains '.', 'abc' contains '.', [1, 2] contains 2]", [True, False, True]),
        ("'a' + \"b\"", "ab"),
        (r"'it\'s \u00e9\ud83d\ude00\n\d // /*'", "it's é😀\n\\d // /*"),
        ("case 2 when 1 then 'a' when 2 then 'b' end", "b"),
        ("case when null then 1 when false then 2 end", None),
        ("CASE WHEN true THEN 1 ELSE 2.5 END", 1),
        ("[[5, 6][1], [5][9], [5, 6][-1]]", [6, None, 6]),
        (
            "[abs(-2), round(2.5), round(1.256, 2), floor(1.5), ceil(1), sqrt(-1)]",
            [2, 3, 1.26, 1, 1, None],
        ),
        ("[length('é'), size([1, 2]), coalesce(null, 3), ifnull(4, 5)]", [1, 2, 3, 4]),
        ("upper('a') + lower('B') + toString(1)", "Ab1"),
        (" || ".join(["false"] * 300) + " // a chain is not nesting", False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_expressions(expression, value):
    assert columns_of(Graph(), f"return {expression}") == [[value]]


@pytest.mark.parametrize(
    ("argument", "uuids"),
    [
        ("", [1, 2, 3, 4, 5, 6, 7, 8]),
        ("{}", [1, 2, 3, 4, 5, 6, 7, 8]),
        ("3", [3]),
        ("[8, 2, 99, 2, -1]", [8, 2]),
        ("[]", []),
        ("'ann'", [7]),
        ("{@user}", [7, 8]),
        ("{!@user && _uuid > 4}", [5, 6]),
        ("{@image.d1 > 50}", [5, 6]),
        ("{d1 > 50 && @image}", [5, 6]),
        ("{@image.d1 > 60 || @user.d1 == 'x'}", [5, 7]),
        ("{!(@image.d1 > 30)}", [3, 7, 8]),
        ("{@image.type is null}", [1]),
        ("{type is null}", [1, 7, 8]),
        ("{type != 'Gold'}", [3, 5, 6]),
        ("{@*.age == 30}", [7]),
        ("{_id in ['bob', 'image2']}", [2, 8]),
        ("{d2 in [d3 - 5, d4 - 20]}", [3, 5]),
        ("{_id contains '^i'}", []),
    ],
)
def test_find(mixed, argument, uuids):
    assert columns_of(mixed, f"find().nodes({argument}) return nodes._uuid") == [uuids]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("FIND().Nodes().LIMIT(2) AS count /* a\nb */ Return count._uuid", [[1, 2]]),
        (N + "where n.d1 > 40 order by n.d1 desc skip 1 limit 2 return n._uuid", [[6, 1]]),
        (N + "return n._uuid order by n.type desc, n.d1 limit -1", [[3, 6, 4, 2, 5, 1]]),
        (N + "return table(n._uuid, n.d1 as x) order by x limit 1", [[3], [24]]),
        (N + "return distinct n.type limit 3", [[None, "Gold", "Silver"]]),
        (N + "with distinct n.type as t return count(t)", [[3]]),
        (N + "return count(n), count(n.type), count(distinct n.type)", [[6], [5], [3]]),
        (
            N + "return sum(n.d1), avg(n.d1), min(n.type), max(n.d1)",
            [[303], [50.5], ["Copper"], [98]],
        ),
        (
            N + "where n.d1 > 99 return count(n), sum(n.d1), max(n.d1), n._id",
            [[0], [0], [None], []],
        ),
        (N + "with avg(n.d1) as mean where n.d1 > mean return n._uuid, mean", [[5, 6], [50.5]]),
        (N + "with max(n.d1) as most find().nodes({@image.d1 == most}) as m return m._uuid", [[5]]),
        (
            N + "group by n.type as t return t, count(n) as c, collect(n.d1) order by c desc, t",
            [["Gold", "Silver", "Copper", None], [2, 2, 1, 1], [[42, 38], [24, 51], [98], [50]]],
        ),
        (
            N + "group by n.type where count(n) > 1 return table(n.type, sum(n.d1))",
            [["Gold", "Silver"], [80, 75]],
        ),
        (N + "group by n.type with count(n) as c return max(c)", [[2]]),
        (
            "find().nodes([1, 7]) as n return n.@, n.age, n.d1",
            [["image", "user"], [None, 30], ["50", "x"]],
        ),
        ("find().nodes(7) as n return n{*}", [["ann"], [7], ["user"], ["x"], [30]]),
        (
            "find().nodes(7) as n return n{age}, n",
            [["ann"], [7], ["user"], [30], ["ann"], [7], ["user"]],
        ),
        (
            "find().nodes([1, 2]) as a find().nodes([4, 5, 6]) as b return a._uuid, b._uuid",
            [[1, 2], [4, 5, 6]],
        ),
        (
            "find().nodes([1, 2]) as a find().nodes([4, 5, 6]) as b return table(a._uuid, b._uuid)",
            [[1, 2], [4, 5]],
        ),
        (
            "find().nodes([1, 2]) as a find().nodes([2, 3]) as b "
            "with a, b where a != b return a._uuid, b._uuid",
            [[1, 1, 2], [2, 3, 3]],
        ),
        (
            N + "find().nodes({type == n.type && _uuid != n._uuid}) as m return n._uuid, m._uuid",
            [[2, 3, 4, 6], [4, 6, 2, 3]],
        ),
        (
            N + "find().nodes({d2 > n.d2}).limit(1) as m return n._uuid, m._uuid",
            [[2, 3, 4, 5, 6], [1] * 5],
        ),
        (
            N + "call { with n find().nodes({type == n.type}) as m return count(m) as c } return c",
            [[0, 2, 2, 2, 1, 2]],
        ),
        (
            N + "call { with n where n.d1 > 50 return n.d2 as x } return n._uuid, x",
            [[5, 6], [10, 56]],
        ),
        (
            N + "limit 2 call { with n find().nodes({@image}) as m where m.d1 < n.d1 "
            "order by m.d1 desc limit 2 return m } return n._uuid, m._uuid",
            [[1, 1, 2, 2], [2, 4, 4, 3]],
        ),
        (
            N
            + "limit 2 call { with n call { with n.d1 as x return x + 1 as y } return y } return y",
            [[51, 43]],
        ),
        (
            N
            + knn("n")
            + " as a return sum(case when a.attribute_value == 'Gold' then 1 else 0 end)",
            [[3]],
        ),
        (
            N + "limit 2 " + knn("n._id", "2") + " as a, b return table(n._uuid, b.node), a.count",
            [[1, 1, 2, 2], [6, 2, 6, 3], [1, 2]],
        ),
        (
            N
            + "limit 2 call { with n "
            + knn("n._uuid", "n._uuid")
            + " as a, b return a, b } return n._uuid, b.node",
            [[1, 2, 2], [2, 6, 3]],
        ),
        (
            knn(k="2") + " as a, b find().nodes({_uuid == b.node}) as m return m._id",
            [["image6", "image2"]],
        ),
        (N + "limit 2 " + knn("n") + " as a, b group by n return count(b)", [[3, 3]]),
        (
            "with ['d1', 'd2'] as p, 1 as k " + knn(k="k", properties="p") + " as a return a",
            [["Gold"], [1]],
        ),
        (
            "find().nodes({_id == 'nobody'}) as n call { with n "
            + knn("n._uuid")
            + " as a return a } return a",
            [[], []],
        ),
        (N + "limit 2 return n == null, n{*} != null", [[None, None], [None, None]]),
        (N + knn("n", "2") + " as a, b where n._uuid == 2 return b.node", [[6, 3]]),
        (N + "limit 0 return [1, n.d1]", [[]]),
        ("return 1; return 1;;", [[1], [1]]),
    ],
)
def test_queries(mixed, text, expected):
    assert columns_of(mixed, text) == expected


@pytest.mark.parametrize(
    "body",
    [
        "find().nodes({@image.d1 > n.d1}) as m order by m.d2 skip 1 limit 2 return m._uuid as x",
        "find().nodes({@image.d2 <= n.d2}) as m group by m.type return sum(m.d1) as x order by x",
        "find().nodes({@image.d1 < n.d1}) as m return distinct m.type as x limit 2",
        "find().nodes({@image.d1 < n.d1}) as m return avg(m.d2) as x",
        "find().nodes([1, 2]) as a find().nodes({d2 > n.d2}) as b return a.d1 * b.d1 as x",
        "find().nodes([1, 2]) as a find().nodes({d2 > n.d2}) as b with a, b return a.d1*b.d1 as x",
        knn("n") + " as a, b where b.similarity > 0.8 return b.node * a.count as x",
    ],
)
def test_call_is_the_same_as_once_for_each_row(images, body):
    def run(which):
        text = f"find().nodes({which}) as n call {{ with n {body} }} return table(n._uuid, x) as t"
        return images.query(text)["t"].rows()

    one_by_one = [row for uuid in range(1, 7) for row in run(uuid)]
    assert len(one_by_one) > 4
    assert run("") == one_by_one


def test_result_names_and_notes(images):
    results = images.query(
        N + knn() + " as a return n.d1  + 1, n._id as x, n._id as x, n.d1 + a.count"
    )
    assert list(results) == ["n.d1  + 1", "x", "x (2)", "n.d1 + a.count"]
    assert results.notes[0] == "@image: 5 nodes can vote and 1 skipped, 1 for having no 'type'"
    assert "6 and 1 rows were paired by position" in results.notes[1]


def test_an_empty_result_keeps_its_types(images):
    (table,) = images.query("find().nodes(99) as n return table(n._uuid, n.d1, n.type)").values()
    assert table.dtypes == [pl.UInt64, pl.Int32, pl.String]


def test_create_and_insert():
    graph = Graph()
    results = graph.query("""
        create().node_schema("a", "described").node_schema('b')
        create().node_property(@*, "v", "float[]")
          .node_property(@a, "type").node_property(@a, "f", FLOAT)
        LTE().node_property(@*.v)
        insert().into(@a)
          .nodes([{v: [1, 0.5], type: "x", f: 0.1}, {_uuid: 1, _id: "2", v: []}, {},])
        insert().into(@b).nodes({_uuid: 18446744073709551615}) as added
        return added._uuid;
        find().nodes({f == 0.1 && f in [0.1]}) as n return n.type
    """)
    assert [frame.item() for frame in results.values()] == [2**64 - 1, "x"]
    assert graph.schemas == {
        "a": {"v": "float[]", "type": "string", "f": "float"},
        "b": {"v": "float[]"},
    }
    assert graph.nodes("a").select("_id", "_uuid", "v").rows() == [
        ("2_", 2, [1, 0.5]),
        ("2", 1, []),
        ("3", 3, None),
    ]


def test_names_are_never_patterns():
    names = ["*", "^a.*$", "ab", "@image.d1"]
    frame = pl.DataFrame(dict(zip(names, ([1, 2], [3, 4], [5, 6], [None, "[b]"]), strict=True)))
    graph = Graph.from_frame(frame)
    text = (
        knn(properties="['*', '^a.*$']", label="'@image.d1'") + ".write({db: {property: '^.*$'}})"
    )
    text += (
        "find().nodes({`*` == 1}) as `^n$` return table(`^n$`.`^a.*$` as `^.*$`), `^n$`{*} as `*`"
    )
    table, whole = graph.query(text).values()
    assert table.to_dicts() == [{"^.*$": 3}]
    assert whole.columns[3:] == [*names, "^.*$"]
    assert whole.row(0)[3:] == (1, 3, 5, None, "[b]")


def test_many_targets_go_on_with_one_warning(images):
    images.query("insert().into(@image).nodes([{_id: 'gap', d1: 1}, {d1: 0, d2: 0, d3: 0, d4: 0}])")
    with pytest.warns(UserWarning, match="2 nodes.*'gap' lacks a value in 'd2'") as caught:
        found = columns_of(
            images, N + "call { with n " + knn("n._uuid") + " as a return a } return a"
        )
    assert len(caught) == 1
    assert [column[5:] for column in found] == [["Gold", None, None], [2, 0, 0]]
    with pytest.raises(UQLError, match="node 'gap' lacks a value in 'd2'"):
        images.query(knn("'gap'"))


def test_db_writeback_votes_before_it_writes(images):
    images.query(N + "call { with n " + knn("n._uuid") + ".write({db: {property: @image.type}}) }")
    assert images.nodes()["type"].to_list() == [
        "Silver",
        "Silver",
        "Gold",
        "Silver",
        "Gold",
        "Gold",
    ]


def test_file_writeback_of_many_targets(images):
    Path("out").mkdir()
    text = N + "limit 2 " + knn("n", "1") + ".write({file: {filename: 'a'}})"
    (path,) = images.query(text, folder="out").written
    assert path == Path("out/a").resolve()
    assert (
        re.sub(r",0\.\d+", "", path.read_text()) == "Gold\ntop k : image2\nSilver\ntop k : image3\n"
    )


@pytest.mark.parametrize(
    "name", ["../x", "a/../../x", "{outside}/x", "link/x", ".", "", "no/x", "a\\u0000", "in.csv"]
)
def test_writeback_stays_in_its_folder(examples, tmp_path, name):
    Path("out").mkdir()
    Path("out/link").symlink_to(tmp_path)
    Path("out/in.csv").write_bytes(original := (examples / "image.node.csv").read_bytes())
    text = knn() + f".write({{file: {{filename: '{name.format(outside=tmp_path)}'}}}})"
    with pytest.raises(UQLError):
        Graph.read("out/in.csv").query(text, folder="out")
    assert (os.listdir(), sorted(os.listdir("out"))) == (["out"], ["in.csv", "link"])
    assert Path("out/in.csv").read_bytes() == original


def test_a_failed_script_changes_nothing(images):
    before = images.nodes()
    with pytest.raises(
        UQLError, match=r"line 3.*node 2 of 2: another node already has the _id 'image1'"
    ):
        images.query(
            knn() + ".write({file: {filename: 'a'}, db: {property: 'type'}});\n"
            "create().node_schema('s')\n"
            "insert().into(@image).nodes([{_id: 'new'}, {_id: 'image1'}])"
        )
    assert images.nodes().equals(before)
    assert (list(images.schemas), os.listdir()) == (["image"], [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("find().nodes(\n  {d1 > })", "line 2, column 9: expected an expression, but found '}'"),
        ("find().nodes({d1 = 1})", "column 18: expected an operator, .* but found '='"),
        ("find().nodes() as n\nretrun n", "line 2, column 1: expected .*'return'.* found 'retrun'"),
        ("find().nodes(", r"column 14: expected an expression or '\)', but found the end"),
        ("return 1 asx", "found 'asx'"),
        ("return 'a", "column 8: the quote that opens here is never closed"),
        ("return 1 /* a", "column 10: the comment that opens here is never closed"),
        ("return 1 find().nodes()", "';'"),
        ("\nn().e().n() as p", "line 2, column 1: 'n' is unsupported"),
        ("MATCH (n) RETURN n", "'MATCH' is unsupported"),
        ("CALL (n) { return n }", "column 6: .* unsupported"),
        ("find().edges()", r"column 8: find\(\).edges\(\) is unsupported"),
        ("algo(louvain).params({})", r"algo\(louvain\) is unsupported"),
        ("return now()", "unsupported"),
        ("return cuont(1)", "did you mean 'count'"),
        (N + "return m", "unknown alias 'm'"),
        (N + "return n.typ", "no property 'typ': did you mean 'type'"),
        (N + "call { return n }", "unknown alias 'n'"),
        ("find().nodes({@imag})", "no schema 'imag': did you mean 'image'"),
        ("find().nodes({@user && tpye == 1})", "did you mean 'type'"),
        ("find().nodes({@image.age > 1})", "schema 'image' has no property 'age'"),
        ("find().nodes({type > 1})", "cannot compare string and int64"),
        ("find().nodes({d2 <> 1})", "write !="),
        ("find().nodes({d2})", "needs true or false"),
        ("return 9223372036854775807 * 4", "must fit int64"),
        ("return 18446744073709551615 * 18446744073709551615", "does not fit"),
        ("return " + "9" * 5000, "does not fit"),
        (knn("99"), "no node with _uuid 99: the closest is 8"),
        (knn("1.0"), "_uuid or its _id"),
        (knn(k="0"), "top_k is 0"),
        (knn(k="['a']"), "top_k needs a number"),
        (knn(k="1.5"), "top_k is 1.5"),
        (knn(properties="['d1']"), "two or more"),
        (knn(properties="['d1', 'type']"), "only numeric"),
        (knn(properties="[@image.d1, @user.age]"), "mix the schemas"),
        (knn().replace("top_k: 3,", ""), "'top_k' is missing"),
        (knn().replace("top_k", "topk"), "did you mean 'top_k'"),
        (knn() + " as a return a.label", "no column 'label'"),
        (knn() + ".stream() as a, b", "only 1 alias"),
        (knn() + ".write({db: {property: 'd1'}})", "'Silver' does not fit the type int32"),
        (knn() + ".write({db: {property: '_id'}})", "cannot be the name"),
        ("create().node_schema('image')", "already exists"),
        ("create().node_property(@image, 'x', integer)", "unknown type 'integer'"),
        ("LTE().node_property(@image.d9)", "no property 'd9'"),
        ("insert().into(@image).nodes({d9: 1})", "unknown property 'd9'"),
        ("insert().into(@image).nodes({d1: 1.5})", "1.5 does not fit the type int32"),
        ("insert().into(@image).nodes({d1: 2147483648})", "does not fit the type int32"),
        ("insert().into(@image).nodes({_uuid: -1})", "does not fit the type uint64"),
        ("insert().into(@image).nodes({_uuid: 7})", "already has the _uuid 7"),
        ("return `\x1b[2J`", r"alias '\\x1b\[2J'"),
        ("return " + "(" * 100_000, "deeper than the limit"),
        ("return " + "!" * 101 + "true", "deeper than the limit"),
        ("call {" * 60 + "return 1" + "}" * 60, "deeper than the limit"),
        (" " * (syntax.MAX_LENGTH + 1), "over the limit"),
    ],
    ids=lambda value: value[-40:],
)
def test_errors(mixed, text, message):
    with pytest.raises(UQLError, match=message):
        mixed.query(text)


@pytest.mark.parametrize(("left", "right"), [("(", ")"), ("- ", ""), ("1 + (", ")")])
def test_nesting_up_to_the_limit_runs(images, left, right):
    depth = 45 if "+" in left else 90
    text = f"find().nodes({{{left * depth}d1{right * depth} > 0}}) as n return count(n)"
    assert columns_of(images, text) == [[6]]


def test_too_many_rows_are_refused_before_they_are_made(images, monkeypatch):
    monkeypatch.setattr(scope, "MAX_ROWS", 30)
    for text in (N + "find().nodes() as m with n, m", N + "call { with n find().nodes() }"):
        with pytest.raises(UQLError, match="36 rows, over the limit"):
            images.query(text)
