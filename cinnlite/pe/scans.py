"""Recurrences along an axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from cinnlite.errors import ArgumentError, ShapeError, user_line
from cinnlite.ir.dtype import DType
from cinnlite.ir.expr import Call, Const, Expr, Op, Temp
from cinnlite.ir.graph import Reducer, Scan
from cinnlite.ir.index import Axis, poly
from cinnlite.ir.node import Node
from cinnlite.ir.walk import nodes, postorder, substitute_all
from cinnlite.lang.compute import as_tensor, define, new_axes
from cinnlite.lang.convert import Number, as_axis, as_expr, as_name, as_number
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.pe.broadcast import Meeting, stretched
from cinnlite.pe.promotion import common_dtype, converted, is_weak


def scan(
    step: Callable[[Any, Any], Any],
    initial: Any,
    xs: Any,
    axis: int = 0,
    *,
    name: str | None = None,
) -> Any:
    """Every state of `state = step(state, x)`, as `x` goes along `axis` of `xs`, from `initial`.

    `initial` is a number, or a tensor that broadcasts to `xs` without that axis. If it is a tuple,
    so are the state and the result. If `xs` is a tuple of tensors, which broadcast, so is `x`.
    """
    if not callable(step):
        raise ArgumentError(
            f"{user_line()}: cl.scan takes a function first, then `initial` and the tensor."
        )
    tensors = [as_tensor(x) for x in _each(xs)]
    if not tensors or not _each(initial):
        raise ArgumentError(
            f"{user_line()}: cl.scan needs a state and a tensor, not an empty tuple."
        )
    meeting = Meeting("scan", [*tensors, *(x for x in _each(initial) if isinstance(x, Tensor))])
    shape = meeting.broadcast([x._stage.shape for x in tensors])
    along = as_axis(axis, len(shape), "scan")
    axes, k = new_axes(shape), Axis("k", shape[along])
    at = (*axes[:along], k, *axes[along + 1 :])
    element = _like(xs, [Scalar(x._stage.read(stretched(x._stage.shape, at))) for x in tensors])
    starts = [_start(value, axes[:along] + axes[along + 1 :], meeting) for value in _each(initial)]

    state, new = _settled(lambda state: step(_like(initial, state), element), starts)
    start = tuple(converted(n, own.dtype) for n, own in zip(starts, state, strict=True))
    parts = scanning(state, new, start, along, k).parts
    several = as_name(name, "") and isinstance(initial, tuple | list)
    names = [f"{name}_{n}" if several else name for n in range(len(parts))]
    results = [
        define("scan", own, axes, Scalar(part), meeting.requires)
        for own, part in zip(names, parts, strict=True)
    ]
    return _like(initial, results)


def scanning(
    state: Sequence[Temp], new: Sequence[Expr], start: Sequence[Expr], along: int, k: Axis
) -> Scan:
    """`new` is the state after step `k`."""
    items = independent(new, state)
    item = tuple(Temp(value.dtype, "item") for value in items)
    combined = substitute_all(new, dict(zip(items, item, strict=True)))
    reducer = Reducer("scan", (*state,), item, combined, (), False, False)
    return Scan(reducer, items, (k,), (), (*start,), (along,), (poly(k),))


def _each(value: Any) -> Sequence[Any]:
    return value if isinstance(value, tuple | list) else [value]


def _like(given: Any, values: Sequence[Any]) -> Any:
    return tuple(values) if isinstance(given, tuple | list) else values[0]


def _start(value: Any, axes: Sequence[Axis], meeting: Meeting) -> Number:
    if not isinstance(value, Tensor):
        return as_number(value)
    if value.ndim > len(axes):
        raise ShapeError(
            f"{user_line()}: cl.scan got {value!r} as `initial`. It takes the shape of one step, "
            f"which has {len(axes)} axes."
        )
    indices = stretched(value._stage.shape, axes)
    for index, extent in zip(indices, value._stage.shape, strict=True):
        if isinstance(index.atom, Axis):
            meeting.same(index.atom.extent, extent)
        else:
            meeting.same(extent, poly(1))
    return Scalar(value._stage.read(indices))


def _settled(
    step: Callable[[Sequence[Scalar]], Any], starts: Sequence[Number]
) -> tuple[tuple[Temp, ...], tuple[Expr, ...]]:
    """The state's variables and their next values, in dtypes that no further step widens."""

    def variable(dtype: DType, weak: bool) -> Scalar:
        return Scalar(Temp(dtype, "state"), weak)

    state = [variable(as_expr(n).dtype, is_weak(n)) for n in starts]
    while True:
        new = [as_number(value) for value in _each(step(state))]
        if len(new) != len(state):
            raise ArgumentError(
                f"{user_line()}: the state of cl.scan has {len(state)} values, "
                f"but its step returns {len(new)}."
            )
        pairs = list(zip(state, new, strict=True))
        wider = [variable(common_dtype(pair), all(map(is_weak, pair))) for pair in pairs]
        if [(s.dtype, s._weak) for s in wider] == [(s.dtype, s._weak) for s in state]:
            variables = tuple(s._expr for s in state if isinstance(s._expr, Temp))
            return variables, tuple(converted(value, old._expr.dtype) for old, value in pairs)
        state = wider


def independent(values: Sequence[Expr], state: Sequence[Temp]) -> tuple[Expr, ...]:
    """The greatest parts of `values` that do not depend on `state`, apart from constants."""
    moving = set[Node](state)
    for node in nodes(values):
        if not moving.isdisjoint(node.args):
            if not isinstance(node, Op | Call):
                raise ArgumentError(
                    f"{user_line()}: the state of cl.scan cannot be an index, or be reduced over. "
                    "Choose by it with cl.select, or keep several values in a tuple."
                )
            moving.add(node)
    found = postorder(list[Node](values), lambda node: node.args if node in moving else ())
    return tuple(
        n for n in found if isinstance(n, Expr) and n not in moving and type(n) is not Const
    )
