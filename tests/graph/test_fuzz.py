"""Whatever the text, a query gives a result or a `UQLError`, and an error changes nothing."""

import copy
import warnings

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nearkin.graph.uql import UQLError

fuzz = settings(
    derandomize=True, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
ATOMS = (
    "0 1 2 -1 0.5 1e308 18446744073709551615 'image1' '' 'd1' null true [] [1,2] ['a'] [null] n m "
    "a b x n.d1 n.type n._uuid m._id m.v n{*} a.count a.attribute_value b.node b.similarity d2 "
    "type _uuid @image @user.age {}"
)
OPERATORS = "+ - * / % == != < >= <> <=> in nin contains && ||"
FUNCTIONS = "count sum avg min max collect abs round sqrt length toString lower coalesce table"
SHAPES = ["!(#)", "-(#)", "(# is null)", "[#, #]", "(#)[#]", "(#).d1", "table(#, #)", "round(#, #)"]
SHAPES += ["case # when # then # end", "case when # then # else # end", "count(distinct #)"]
SHAPES += [f"(# {operator} #)" for operator in OPERATORS.split()]
SHAPES += [f"{function}(#)" for function in FUNCTIONS.split()]
KNN = "algo(knn).params({node_id: %s, node_schema_property: %s, top_k: %s, "
KNN += "target_schema_property: %s})"
D = "['d1', 'd2']"
START = (
    "find().nodes({@image}) as n find().nodes([7, 8, 1]) as m with 2 as x "
    + KNN % ("n", D, 2, "'type'")
    + " as a, b "
)
CLAUSES = [
    "where #",
    "with # as x",
    "with distinct #, # as m",
    "group by #",
    "group by n.type",
    "order by # desc, #",
    "limit 0",
    "skip 1",
    "find().nodes({#}) as m",
    "find().nodes({_uuid == #}) as m",
    "find().nodes(#).limit(2) as n",
    "insert().into(@user).nodes({age: #, v: #}) as m",
    "call { with n, m, a, b, x where # return # as x }",
    "call { with n, m, a, b, x find().nodes({#}) as m group by # return count(m) as x }",
    KNN % ("#", D, 2, "'type'") + " as a, b",
    KNN % ("n", D, "#", "'type'") + ".write({file: {filename: 'f'}, db: {property: 'p'}})",
    KNN % (1, "#", 2, "#") + " as a",
]
ENDINGS = ["return #", "return distinct #, # order by # limit 2"]


@st.composite
def filled(draw, shapes, depth=2):
    first, *rest = draw(st.sampled_from(shapes)).split("#")
    atom = st.sampled_from(ATOMS.split())
    inner = atom | filled(SHAPES, depth - 1) if depth else atom
    return first + "".join(draw(inner) + text for text in rest)


scripts = st.builds(
    lambda clauses, ending: START + " ".join([*clauses, ending]),
    st.lists(filled(CLAUSES), max_size=2),
    filled(ENDINGS),
)


@pytest.fixture
def check(mixed):
    mixed.query(
        "create().node_property(@*, 'v', 'float[]') insert().into(@user).nodes({v: [1, 2]})"
    )

    def run(text):
        graph, failure = copy.copy(mixed), None
        before = graph._nodes
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            try:
                assert all(isinstance(each, pl.DataFrame) for each in graph.query(text).values())
            except UQLError as error:
                failure = error
        if failure:
            assert graph._nodes is before
            assert 1 <= failure.line <= text.count("\n") + 1
            assert not isinstance(failure.__cause__, pl.exceptions.PolarsError)

    return run


@fuzz
@given(text=scripts)
def test_well_formed_queries(check, text):
    check(text)


@fuzz
@given(text=scripts, start=st.integers(0, 400), length=st.integers(0, 9), noise=st.text(max_size=3))
def test_damaged_queries(check, text, start, length, noise):
    check(text[:start] + noise + text[start + length :])


@fuzz
@given(
    text=st.text(st.characters(codec=None) | st.sampled_from("(){}[]'\"`/*@.;\n\\"), max_size=20)
)
def test_any_text(check, text):
    check(text)
    check("return " + text)
