"""Whatever the text, a query gives a result or a `UQLError`, and an error changes nothing.

Queries are drawn from a grammar that knows types, so that most of them run to their end.
"""

import copy
import random
import re

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nearkin.graph.uql import UQLError, values


def knn(node, k="<k>", properties="['d1', 'd2']", label="'type'"):
    return (
        f"{{node_id: {node}, node_schema_property: {properties}, top_k: {k}, "
        f"target_schema_property: {label}}}"
    )


def words(text):
    return text.split()


START = (
    "find().nodes({@image}) as n find().nodes([7, 9, 8]) as m with 2 as x "
    f"algo(knn).params({knn('n', 2)}) as a, b CALL algo.knn.run('g', {knn(2, 3)}) YIELD r "
)
ATOMS = {
    "number": words("0 1 -1 0.5 1e308 null x n.d1 m.age m.v[0] a.count b.similarity r._uuids"),
    "text": words("'image1' '' 'Gold' null n.type m._id m.d1 n.@ a.attribute_value"),
    "truth": words("true false null"),
    "list": words("[] [1,2] [null] m.v"),
    "record": words("n m n{*} m{v} a b r"),
    "k": words("1 2 9 x n._uuid"),
    "node": words("1 'image2' n n._id b.node r._uuids"),
    "property": words("d2 d3 _uuid age @image.d1 @user.age"),
    "odd": words("18446744073709551615 ['a'] 'd1' d2 type @image {} nothing"),
}
SHAPES = {
    "number": [
        *(f"(<number> {symbol} <number>)" for symbol in "+-*/%"),
        *(f"{name}(<number>)" for name in words("- abs round sqrt floor")),
        *(f"{name}(<number!>)" for name in words("sum avg min max")),
        *words("count(<any!>) round(<number>,1) length(<text>) size(m.v) <list>[0]"),
        "count(distinct <any!>)",
        "coalesce(<number>, <number>)",
        "case when <truth> then <number> else <number> end",
    ],
    "text": [
        *words("(<text>+'s') lower(<text>) toString(<number>) max(<text!>)"),
        "case <number> when <number> then <text> end",
    ],
    "truth": [
        *(f"(<number> {symbol} <number>)" for symbol in words("== != < >=")),
        *(f"(<number> {symbol} [<number>, <number>])" for symbol in words("<> <=>")),
        *(f"(<number> {symbol} <list>)" for symbol in words("in nin")),
        *(f"(<text> {symbol} <text>)" for symbol in words("== < contains")),
        *words("(<truth>&&<truth>) (<truth>||<truth>) !<truth> (n==m)"),
        "(<list> contains <number>)",
        "(<any> is null)",
    ],
    "list": ["[<number>, <number>]", "collect(<number!>)"],
    "record": ["table(<any>, <any>)"],
}
CLAUSES = [
    "where <truth>",
    "with <number> as x",
    "with distinct <any> as y, <text> as z",
    "group by <any>",
    "order by <number> desc, <text>",
    "limit 0",
    "skip 1",
    "find().nodes({@user && <property> > <number!>}) as m",
    "find().nodes({<property> == <number!>}) as y",
    "find().nodes(<node>).limit(2) as n",
    "insert().into(@user).nodes({age: count(<any!>), v: [1, 0.5]}) as m",
    "call { with n, m, a, b, r, x where <truth> return <number> as x }",
    "call { with n, m, a, b, r, x find().nodes({<property> > <number!>}) as y "
    "group by y.type return count(y) as x }",
    f"algo(knn).params({knn('<node>')}) as a, b",
    f"algo(knn).params({knn('<node>')}).write({{file: {{filename: 'f'}}, db: {{property: 'p'}}}})",
    f"CALL algo.knn.stats('g', {knn('<node>')}) YIELD a",
    f"CALL algo.knn.write('g', {knn('<node>')}, {{stats: {{}}, file: {{filename: 'f'}}}})",
]
ODD_CLAUSES = [f"algo(knn).params({knn(1, 2, '<any>', '<any>')}) as a"]
ENDINGS = [
    "return <any>",
    "return distinct <any> as y, <any> order by y limit 2",
    f"exec{{ algo(knn).params({knn('<node>')}).stream() as r return <any>, r }} on g",
]


def filled(shape, rng, mistakes, depth=2):
    """`<kind>` becomes an expression of that kind, but for `mistakes`; `<kind!>` a plain one."""

    def expression(slot):
        kind = rng.choice(list(SHAPES)) if slot[1] == "any" else slot[1]
        kind = rng.choice(list(ATOMS)) if rng.random() < mistakes else kind
        if depth and kind in SHAPES and not slot[2] and rng.random() < 0.7:
            return filled(rng.choice(SHAPES[kind]), rng, mistakes, depth - 1)
        return rng.choice(ATOMS[kind])

    return re.sub(r"<([a-z]+)(!?)>", expression, shape)


def script(rng, mistakes=0.0):
    clauses = rng.choices(CLAUSES + ODD_CLAUSES * (mistakes > 0), k=rng.randrange(3))
    return START + filled(" ".join([*clauses, rng.choice(ENDINGS)]), rng, mistakes)


@pytest.fixture
def runs(mixed):
    mixed.query(
        "create().node_property(@*, 'v', 'float[]') insert().into(@user).nodes({v: [1, 2]})"
    )

    def run(text):
        graph = copy.copy(mixed)
        before = graph._nodes
        try:
            results = graph.query(text)
        except UQLError as error:
            line = error.line
        except BaseException as fault:
            fault.add_note(text)
            raise
        else:
            assert all(isinstance(each, pl.DataFrame) for each in results.values())
            return True
        assert graph._nodes is before
        assert 1 <= line <= text.count("\n") + 1
        return False

    return run


@pytest.mark.parametrize(("mistakes", "least", "most"), [(0, 180, 200), (0.2, 80, 170)])
def test_generated_queries(runs, mistakes, least, most):
    rng = random.Random(0)
    assert least <= sum(runs(script(rng, mistakes)) for _ in range(200)) <= most


def test_damaged_queries(runs):
    rng, outcomes = random.Random(0), set()
    for _ in range(200):
        text = script(rng)
        start, noise = rng.randrange(len(text)), rng.choice([*"(){}[]'`.,;@1x é\n", ""])
        outcomes.add(runs(text[:start] + noise + text[start + rng.randrange(4) :]))
    assert outcomes == {True, False}


@settings(
    derandomize=True, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
@given(
    text=st.text(st.characters(codec=None) | st.sampled_from("(){}[]'\"`/*@.;\n\\"), max_size=20)
)
def test_any_text(runs, text):
    runs(text)
    runs("return " + text)


@pytest.mark.parametrize("fault", [ValueError, TypeError, pl.exceptions.ComputeError])
def test_our_own_faults_are_not_blamed_on_the_query(images, monkeypatch, fault):
    def broken(*_):
        raise fault("a bug")

    monkeypatch.setattr(values, "calculate", broken)
    with pytest.raises(fault) as caught:
        images.query("return 1 + 1")
    assert type(caught.value) is fault
