"""UQL's operators and functions, on whole columns. A column of one row pairs with every row."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from nearkin.graph import columns
from nearkin.graph.columns import Numbers
from nearkin.graph.errors import GraphError

# No property or number is ever 128 bits wide, so nothing that a query builds can pass for a node.
NODE = pl.Struct({"position": pl.Int128})

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": lambda left, right: left.abs() % right.abs() * left.sign(),  # as in C, not as in Python
}


def apply(function: Callable[..., pl.Expr], *operands: pl.Series) -> pl.Series:
    count = next((len(each) for each in operands if len(each) != 1), 1)
    if count == 0 or any(isinstance(each.dtype, pl.Struct) for each in operands):
        # Polars panics on comparing many records with a single null one, and its older versions
        # do not always pair one row with none.
        operands = tuple(spread(each, count) for each in operands)
    terms = [pl.lit(each).first() if len(each) == 1 else pl.lit(each) for each in operands]
    return pl.select(function(*terms).alias("")).to_series()


def spread(values: pl.Series, count: int) -> pl.Series:
    return values if len(values) == count else values.gather(np.zeros(count, np.uint32))


def as_nodes(positions: Numbers) -> pl.Series:
    return pl.Series("position", positions).cast(pl.Int128).to_frame().to_struct()


def positions(nodes: pl.Series) -> Numbers:
    return nodes.struct.unnest().to_series().cast(pl.Int64).fill_null(-1).to_numpy()


def record(fields: dict[str, pl.Series]) -> pl.Series:
    return columns.frame(fields).to_struct()


def kind(values: pl.Series) -> str:
    return "node" if values.dtype == NODE else columns.type_name(values.dtype)


def unify(operands: list[pl.Series], action: str) -> list[pl.Series]:
    dtype = columns.common_type(each.dtype for each in operands)
    if dtype is None:
        kinds = dict.fromkeys(kind(each) for each in operands if each.dtype != pl.Null)
        raise GraphError(f"cannot {action} {' and '.join(kinds)}")
    return [each.cast(dtype) for each in operands]


def require(values: pl.Series, dtype: Any, user: str) -> pl.Series:
    """The values, if they are of the given type. `pl.Float64` stands for any number."""
    if values.dtype == pl.Null:
        return values.cast(dtype)
    if values.dtype == dtype or (dtype == pl.Float64 and values.dtype.is_numeric()):
        return values
    wanted = {pl.Float64: "a number", pl.String: "a string", pl.Boolean: "true or false"}[dtype]
    raise GraphError(f"{user} needs {wanted}, not a value of type {kind(values)}")


def require_list(values: pl.Series, user: str) -> pl.Series:
    if values.dtype != pl.Null and not isinstance(values.dtype, pl.List):
        raise GraphError(f"{user} needs a list, not a value of type {kind(values)}")
    return values.cast(pl.List(pl.Null)) if values.dtype == pl.Null else values


def literal(value: Any) -> pl.Series:
    """One row that holds a Python value: a scalar, or a list of scalars."""
    items = value if isinstance(value, list) else [value]
    kinds = set(map(type, items)) - {type(None)}
    if list in kinds:
        raise GraphError("a list inside a list is unsupported")
    if len(kinds) > 1 and kinds != {int, float}:
        raise GraphError("a list cannot mix numbers, strings and truth values")
    dtype = pl.Float64 if float in kinds else pl.Int128 if int in kinds else None
    column = columns.narrow(pl.Series(items, dtype=dtype, strict=False))
    return column.implode() if isinstance(value, list) else column


def make_list(items: list[pl.Series]) -> pl.Series:
    if any(isinstance(item.dtype, pl.List) for item in items):
        raise GraphError("a list inside a list is unsupported")
    return columns.narrow(apply(pl.concat_list, *unify(items, "make one list of")))


def comparable(left: pl.Series, right: pl.Series) -> list[pl.Series]:
    if {left.dtype, right.dtype} == {pl.Float32(), pl.Float64()}:
        # Otherwise a float property that was given 0.1 would not equal 0.1.
        return [left.cast(pl.Float32), right.cast(pl.Float32)]
    return unify([left, right], "compare")


def compare(symbol: str, left: pl.Series, right: pl.Series) -> pl.Series:
    if symbol in ("<>", "<=>"):
        return _between(symbol, left, right)
    if symbol == "nin":
        return ~_among(left, require_list(right, "'nin'"))
    if symbol == "in":
        return _among(left, require_list(right, "'in'"))
    if symbol == "contains":
        if isinstance(left.dtype, pl.List):
            return _among(right, left)
        texts = (require(each, pl.String, "'contains'") for each in (left, right))
        return apply(lambda whole, part: whole.str.contains(part, literal=True), *texts)
    left, right = comparable(left, right)
    if left.dtype.is_nested() and symbol not in ("==", "!="):
        raise GraphError(f"{symbol!r} cannot order values of type {kind(left)}")
    if left.dtype == pl.Null:
        return columns.nulls(1, pl.Boolean)
    return apply(_COMPARISONS[symbol], left, right)


def _between(symbol: str, value: pl.Series, bounds: pl.Series) -> pl.Series:
    if not isinstance(bounds.dtype, pl.List) or (bounds.list.len() != 2).any():
        hint = "; write != for 'is not equal'" if symbol == "<>" else ""
        raise GraphError(f"{symbol!r} tests a range and needs [low, high] on its right{hint}")
    equal = "=" if symbol == "<=>" else ""
    above = compare(">" + equal, value, bounds.list.first())
    return apply(operator.and_, above, compare("<" + equal, value, bounds.list.last()))


def _among(item: pl.Series, lists: pl.Series) -> pl.Series:
    item, _ = comparable(item, columns.nulls(0, columns.element_type(lists.dtype)))
    if item.dtype == pl.Null:
        return columns.nulls(1, pl.Boolean)
    return apply(lambda one, many: one.is_in(many), item, lists.cast(pl.List(item.dtype)))


def finite(values: pl.Series) -> pl.Series:
    """Results as they are kept: null where there is no real answer, as for division by zero."""
    if values.dtype.is_float():
        return apply(lambda number: pl.when(number.is_finite()).then(number), values)
    return columns.narrow(values)


def calculate(symbol: str, left: pl.Series, right: pl.Series) -> pl.Series:
    if symbol == "+" and pl.String in (left.dtype, right.dtype):
        return apply(operator.add, *unify([left, right], "add"))
    operands = [require(each, pl.Float64, repr(symbol)) for each in (left, right)]
    rough = apply(_ARITHMETIC[symbol], *(each.cast(pl.Float64) for each in operands))
    if symbol == "/" or any(each.dtype.is_float() for each in operands):
        return finite(rough)
    if symbol == "*" and (rough.abs() > 2.0**100).any():  # could wrap around even in 128 bits
        raise GraphError("this product does not fit 64 bits: multiply by 1.0 first")
    return finite(apply(_ARITHMETIC[symbol], *(each.cast(pl.Int128) for each in operands)))


def choose(conditions: list[pl.Series], outcomes: list[pl.Series]) -> pl.Series:
    """The outcome of the first true condition, or else the one extra outcome at the end."""
    *outcomes, chosen = unify(outcomes, "choose between")
    for condition, outcome in reversed(list(zip(conditions, outcomes, strict=True))):
        chosen = apply(lambda c, a, b: pl.when(c).then(a).otherwise(b), condition, outcome, chosen)
    return columns.narrow(chosen)


def element(lists: pl.Series, index: pl.Series) -> pl.Series:
    if not index.dtype.is_integer():
        raise GraphError(f"a list's index must be a whole number, not of type {kind(index)}")
    lists = require_list(lists, "[...]")
    lists = lists if len(index) == 1 else spread(lists, len(index))
    return apply(
        lambda many, place: many.list.get(place, null_on_oob=True),
        lists,
        index.cast(pl.Int32, strict=False),
    )


def _on_numbers(function: Callable[[pl.Expr], pl.Expr]) -> Callable[[pl.Series], pl.Series]:
    def call(values: pl.Series) -> pl.Series:
        values = require(values, pl.Float64, "this function")
        wide = pl.Int128 if values.dtype.is_integer() else pl.Float64
        return finite(apply(function, values.cast(wide)))

    return call


def _round(values: pl.Series, places: pl.Series | None = None) -> pl.Series:
    given = [0] if places is None else places.unique().to_list() or [0]
    if len(given) != 1 or type(given[0]) is not int or not 0 <= given[0] <= 20:
        raise GraphError("round() takes one number of decimal places, from 0 to 20")
    return _on_numbers(lambda number: number.round(given[0], "half_away_from_zero"))(values)


def _length(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.List):
        return values.list.len()
    return require(values, pl.String, "this function").str.len_chars()


def _to_string(values: pl.Series) -> pl.Series:
    if values.dtype.is_nested():
        raise GraphError(f"toString() cannot convert a value of type {kind(values)}")
    return values.cast(pl.String)


def _coalesce(*options: pl.Series) -> pl.Series:
    return choose([each.is_not_null() for each in options[:-1]], list(options))


_ONE = range(1, 2)
FUNCTIONS: dict[str, tuple[range, Callable[..., pl.Series]]] = {
    "abs": (_ONE, _on_numbers(pl.Expr.abs)),
    "ceil": (_ONE, _on_numbers(pl.Expr.ceil)),
    "floor": (_ONE, _on_numbers(pl.Expr.floor)),
    "sqrt": (_ONE, _on_numbers(lambda number: number.cast(pl.Float64).sqrt())),
    "round": (range(1, 3), _round),
    "lower": (_ONE, lambda text: require(text, pl.String, "lower()").str.to_lowercase()),
    "upper": (_ONE, lambda text: require(text, pl.String, "upper()").str.to_uppercase()),
    "length": (_ONE, _length),
    "size": (_ONE, _length),
    "tostring": (_ONE, _to_string),
    "coalesce": (range(1, 101), _coalesce),
    "ifnull": (range(2, 3), _coalesce),
}
AGGREGATES: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "count": lambda column: column.count().cast(pl.Int64),
    "sum": pl.Expr.sum,
    "avg": pl.Expr.mean,
    "min": pl.Expr.min,
    "max": pl.Expr.max,
    "collect": pl.Expr.drop_nulls,
}


def aggregate(name: str, values: pl.Series, groups: Numbers, count: int) -> pl.Series:
    """One value for each of `count` groups, the empty ones too."""
    if name in ("sum", "avg"):
        values = require(values, pl.Float64, f"{name}()")
        values = values.cast(
            pl.Int128 if name == "sum" and values.dtype.is_integer() else pl.Float64
        )
    elif name != "count" and (
        isinstance(values.dtype, pl.List) if name == "collect" else values.dtype.is_nested()
    ):
        raise GraphError(f"{name}() cannot take values of type {kind(values)}")
    # A null in every group changes no aggregate, and keeps a group without rows in the result.
    rows = pl.DataFrame(
        {
            "group": np.concatenate([np.arange(count), groups]),
            "value": pl.concat([values.clear(count), values]),
        }
    )
    totals = rows.group_by("group", maintain_order=True).agg(AGGREGATES[name](pl.col("value")))
    return finite(totals.get_column("value").alias(""))
