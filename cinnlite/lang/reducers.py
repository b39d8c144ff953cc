"""Reductions inside a compute."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from cinnlite.errors import ArgumentError, DTypeError, user_line
from cinnlite.ir.dtype import BOOL, INT32, INT64, DType
from cinnlite.ir.expr import Expr, Temp, const, from_parts, index_value, parts, select
from cinnlite.ir.graph import Read, Reduce, Reducer
from cinnlite.ir.index import ZERO, Axis, Var, product
from cinnlite.ir.walk import nodes, substitute_all
from cinnlite.lang.convert import as_expr, as_extent, as_name, as_number, literal
from cinnlite.lang.ranges import ReduceAxis, between, bind
from cinnlite.lang.tensor import Scalar
from cinnlite.maths import exact

ReduceAxes = ReduceAxis | Sequence[ReduceAxis]


def reduce_axis(extent: Any, name: str | None = None) -> ReduceAxis:
    """An axis for a reducer, over `range(extent)` or, given `(lo, hi)`, over `range(lo, hi)`.

    Inside a compute, `lo` and `hi` may use its indices, and data.
    """
    if isinstance(extent, tuple | list):
        return between(extent, as_name(name, "k"))
    return ReduceAxis(Axis(as_name(name, "k"), as_extent(extent)))


def sum(expr: Any, axis: ReduceAxes) -> Scalar:
    """The sum of `expr` over `axis`. Bools and narrow integers are summed in 64 bits."""
    item = as_expr(expr)
    wide, count = _widened(item), _count(_axes(axis))
    if item.dtype.is_inexact or (count or 2**31) * (item.dtype.limits[1] + 1) >= 2**31:
        return fold("sum", wide, axis)
    return Scalar(fold("sum", item.cast(INT32), axis)._expr.cast(wide.dtype))  # for more lanes


def prod(expr: Any, axis: ReduceAxes) -> Scalar:
    """The product of `expr` over `axis`. Bools and narrow integers are multiplied in 64 bits."""
    return fold("prod", _widened(as_expr(expr)), axis)


def max(expr: Any, axis: ReduceAxes) -> Scalar:
    """The greatest value of `expr` over `axis`, or NaN if there is one."""
    return fold("max", as_expr(expr), axis)


def min(expr: Any, axis: ReduceAxes) -> Scalar:
    """The least value of `expr` over `axis`, or NaN if there is one."""
    return fold("min", as_expr(expr), axis)


def all(expr: Any, axis: ReduceAxes) -> Scalar:
    """Whether `expr` is true all along `axis`."""
    return fold("all", exact.convert(as_expr(expr), BOOL), axis)


def any(expr: Any, axis: ReduceAxes) -> Scalar:
    """Whether `expr` is true anywhere along `axis`."""
    return fold("any", exact.convert(as_expr(expr), BOOL), axis)


def argmax(expr: Any, axis: ReduceAxes) -> Scalar:
    """Where the first greatest value, or the first NaN, is. Several axes are flattened."""
    return _position("argmax", as_expr(expr), axis)


def argmin(expr: Any, axis: ReduceAxes) -> Scalar:
    """Where the first least value, or the first NaN, is. Several axes are flattened."""
    return _position("argmin", as_expr(expr), axis)


def reduce(
    combine: Callable[[Any, Any], Any],
    initial: Any,
    expr: Any,
    axis: ReduceAxes,
    *,
    commutative: bool = False,
) -> Any:
    """Fold `expr` along `axis`, in order: `state = combine(state, expr)`, from `initial`.

    `initial` and `expr` may be tuples of one length; `combine` then takes and returns tuples.
    `commutative=True` promises that `combine` is associative and commutative and that `initial`
    is its identity, which lets the fold use vector lanes and threads.
    """
    several = isinstance(expr, tuple | list)
    items = [_real("cl.reduce", as_expr(item)) for item in (expr if several else [expr])]
    state, item = _variables([item.dtype for item in items])

    def wrapped(values: Sequence[Expr]) -> Any:
        return tuple(map(Scalar, values)) if several else Scalar(values[0])

    def unwrapped(values: Any, what: str) -> tuple[Expr, ...]:
        values = values if isinstance(values, tuple | list) else [values]
        if len(values) != len(items) or not items:
            raise ArgumentError(
                f"{user_line()}: cl.reduce folds {len(items)} values, but {what} has {len(values)}."
            )
        return tuple(
            _as_state(v, x.dtype, what, state + item) for v, x in zip(values, items, strict=True)
        )

    if not callable(combine):
        raise ArgumentError(
            f"{user_line()}: cl.reduce takes a function first, then `initial`, "
            "the expression and its axis."
        )
    combined = unwrapped(combine(wrapped(state), wrapped(item)), "the result of `combine`")
    reducer = Reducer(
        "reduce", state, item, combined, unwrapped(initial, "`initial`"), bool(commutative), False
    )
    return wrapped(_reduce(reducer, items, axis))


def fold(name: str, item: Expr, axis: ReduceAxes) -> Scalar:
    """A reducer of a single value, in the dtype of `item`. Narrow floats fold in float32."""
    if item.dtype.is_narrow:
        return Scalar(exact.convert(fold(name, exact.computable(item), axis)._expr, item.dtype))
    if item.dtype.is_complex and name == "sum":
        return Scalar(from_parts(*(fold(name, part, axis)._expr for part in parts(item))))
    return Scalar(_reduce(simple_reducer(name, _real(name, item).dtype), [item], axis)[0])


@cache
def simple_reducer(name: str, dtype: DType) -> Reducer:
    (a,), (b,) = _variables([dtype])
    lowest, highest = dtype.limits
    combined, identity = {
        "sum": (a + b, 0),
        "prod": (a * b, 1),
        "max": (exact.maximum(b, a), lowest),
        "min": (exact.minimum(b, a), highest),
        "all": (a & b, 1),
        "any": (a | b, 0),
    }[name]
    initial, settled = const(identity, dtype), {"any": a, "all": ~a}.get(name)
    return Reducer(name, (a,), (b,), (combined,), (initial,), True, name in ("max", "min"), settled)


@cache
def jointly(reducers: tuple[Reducer, ...]) -> Reducer:
    """One that folds a tuple of all their items."""
    state, item, combined = tuple[Temp, ...](), tuple[Temp, ...](), tuple[Expr, ...]()
    for reducer in reducers:
        own = {old: Temp(old.dtype, old.name) for old in reducer.state + reducer.item}
        state += tuple(own[old] for old in reducer.state)
        item += tuple(own[old] for old in reducer.item)
        combined += substitute_all(reducer.combined, own)
    name = "_".join(dict.fromkeys(reducer.name for reducer in reducers))
    initial = tuple(value for reducer in reducers for value in reducer.initial)
    return Reducer(
        name, state, item, combined, initial, builtins.all(r.commutative for r in reducers), False
    )


@cache
def _position_reducer(name: str, dtype: DType, index: DType, is_from_0: bool) -> Reducer:
    """Where positions start from 0, that is the answer until an item beats the initial value."""
    (a, i), (b, j) = _variables([dtype, index])
    low, high = (a, b) if name == "argmax" else (b, a)
    better = ~exact.less_equal(high, low) & ~exact.isnan(a)
    take = better | (exact.equal(a, b) | exact.isnan(b)) & (j < i)
    start = 0 if is_from_0 else index.limits[1]
    initial = const(dtype.limits[name == "argmin"], dtype), const(start, index)
    combined, later = ((select(x, b, a), select(x, j, i)) for x in (take, better))
    return Reducer(name, (a, i), (b, j), combined, initial, True, True, None, later * is_from_0)


@cache
def _first_reducer(name: str, index: DType) -> Reducer:
    """The least of positions, where those of the bools that lose have a high bit set."""
    (a,), (b,) = _variables([index])
    initial, has_won = const(index.limits[1], index), a < 1 << index.bits - 2
    return Reducer(name, (a,), (b,), (exact.minimum(b, a),), (initial,), True, True, has_won)


def _position(name: str, item: Expr, axis: ReduceAxes) -> Scalar:
    flat, item = ZERO, exact.computable(_real(name, item))
    for k in (axes := _axes(axis)):
        if len(axes) > 1 and not k._is_plain:
            raise ArgumentError(
                f"{user_line()}: cl.{name} flattens several axes only if each is a plain extent. "
                "Take a range (lo, hi) alone."
            )
        flat = flat * k._axis.extent + k._first + k._axis
    is_short = item.dtype.bits < 64 and (_count(axes) or 2**31) < 2**30
    index = INT32 if is_short else INT64  # for more lanes
    items = [item, position := index_value(flat).cast(index)]
    is_plain = builtins.all(k._is_plain for k in axes)
    if item.dtype.is_bool and is_plain:
        loses = (~item if name == "argmax" else item).cast(index) << index.bits - 2
        (least,) = _reduce(_first_reducer(name, index), [position | loses], axis)
        return Scalar((least & (1 << index.bits - 2) - 1).cast(INT64))
    return Scalar(
        _reduce(_position_reducer(name, item.dtype, index, is_plain), items, axis)[1].cast(INT64)
    )


def _reduce(reducer: Reducer, items: Sequence[Expr], axis: ReduceAxes) -> tuple[Expr, ...]:
    return Reduce(reducer, *bind(items, _axes(axis))).parts


def _axes(axis: Any) -> list[ReduceAxis]:
    axes = list(axis) if isinstance(axis, tuple | list) else [axis]
    different = {id(k) for k in axes if isinstance(k, ReduceAxis)}
    if len(different) < len(axes):
        raise ArgumentError(
            f"{user_line()}: a reducer's axis is a cl.reduce_axis, or a list of different ones, "
            f"not {axis!r}. For a tensor's numbered axis use pe.reduce_sum or its kin, and for "
            "the greater of two values pe.maximum."
        )
    return axes


def _count(axes: Sequence[ReduceAxis]) -> int | None:
    """How many items there are, if that is fixed."""
    is_plain = builtins.all(k._is_plain for k in axes)
    return product(k._axis.extent for k in axes).constant if is_plain else None


def _variables(dtypes: Sequence[DType]) -> tuple[tuple[Temp, ...], tuple[Temp, ...]]:
    return tuple(Temp(t, "state") for t in dtypes), tuple(Temp(t, "item") for t in dtypes)


def _real(what: str, item: Expr) -> Expr:
    if item.dtype.is_complex:
        raise DTypeError(
            f"{user_line()}: {what} does not take {item.dtype}. It takes real values: "
            "reduce pe.real, pe.imag or pe.abs."
        )
    return item


def _widened(item: Expr) -> Expr:
    if item.dtype.is_inexact:
        return item
    return item.cast(INT64.with_kind("u") if item.dtype.kind == "u" else INT64)


def _as_state(value: Any, dtype: DType, what: str, variables: Sequence[Temp]) -> Expr:
    """`value` as a reducer's state, which has the dtype of its items."""
    number = as_number(value)
    given = as_expr(number) if isinstance(number, Scalar) else None
    if given is None and (
        isinstance(number, int) or (dtype.is_inexact and isinstance(number, float))
    ):
        assert not isinstance(number, Scalar)
        return literal(number, dtype)
    if given is None or given.dtype != dtype:
        raise DTypeError(
            f"{user_line()}: cl.reduce folds {dtype} values, "
            f"but {what} is {as_expr(number).dtype}. "
            "Cast one of them with .astype."
        )
    for node in nodes([given]):
        if isinstance(node, Read | Var | Reduce) or (
            isinstance(node, Temp) and node not in variables
        ):
            raise ArgumentError(
                f"{user_line()}: in cl.reduce, {what} may use only constants and the arguments of "
                "`combine`. Fold whatever else it needs as one more value of a tuple."
            )
    return given
