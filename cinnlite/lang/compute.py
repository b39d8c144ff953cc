"""Making sizes, inputs and computed tensors."""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError, ShapeError, user_line
from cinnlite.ir.definition import Definition
from cinnlite.ir.expr import FALSE, TRUE, Expr, NonNegative, index_value, nonnegative, select
from cinnlite.ir.graph import Part, Reduce, Requirement, Stage, open_axes
from cinnlite.ir.guards import guards
from cinnlite.ir.index import ONE, Axis, Poly, Size, UnnamedSize, poly
from cinnlite.ir.node import Node
from cinnlite.ir.text import show
from cinnlite.ir.walk import find, rewrite, substitute_all
from cinnlite.lang.convert import as_dtype, as_expr, as_name, as_number, as_shape, polynomial, weak
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.shapes import MAX_ELEMENTS, is_sympy


def var(name: str | None = None, *, estimate: int | None = None) -> Scalar:
    """An extent that is known at the call. `estimate`, a typical value, guides the scheduler."""
    if estimate is not None:
        if not isinstance(estimate, int | np.integer) or not 0 <= estimate <= MAX_ELEMENTS:
            raise ArgumentError(
                f"{user_line()}: an estimate is an int from 0 to 2**48, not {estimate!r}."
            )
        estimate = int(estimate)
    size = (Size if name else UnnamedSize)(as_name(name, "size"), estimate)
    return Scalar(index_value(poly(size)), weak=True)


def placeholder(shape: Any, dtype: Any = "float32", name: str | None = None) -> Tensor:
    """An input of a kernel. With shape `()` it is a run-time scalar."""
    axes = new_axes(as_shape(shape))
    return Tensor(
        Stage(as_name(name, "input"), axes, (as_dtype(dtype),), (), user_line(), bool(name))
    )


def compute(shape: Any, body: Callable[..., Any], name: str | None = None) -> Tensor:
    """The tensor that holds `body(i, j, ...)` at each index of `shape`."""
    extents = as_shape(shape)
    axes = new_axes(extents, _parameter_names(body, len(extents)))
    return define("compute", name, axes, body(*(weak(poly(axis)) for axis in axes)))


def new_axes(shape: Sequence[Poly], names: Sequence[str] = ()) -> tuple[Axis, ...]:
    defaults = ["i", "j"] if len(shape) <= 2 else [f"i{d}" for d in range(len(shape))]
    return tuple(map(Axis, [*names, *defaults[len(names) :]], shape))


def define(
    what: str,
    name: str | None,
    axes: Sequence[Axis],
    value: Any,
    requires: Sequence[Requirement] = (),
) -> Tensor:
    """The tensor that is `value` over `axes`. It is called `what` unless it has a `name`."""
    title, body, line = as_name(name, what), as_expr(value), user_line()
    as_shape([weak(axis.extent) for axis in axes])
    if strays := sorted(axis.name for axis in open_axes(body).difference(axes)):
        raise ShapeError(
            f"{line}: {title!r} uses the axis {strays[0]!r}, which is not one of its own. "
            f"Reduce over it, as in cl.sum(..., axis={strays[0]}), or make it an axis of {title!r}."
        )
    reductions = find(Reduce, [body])
    requires = [*requires, *(r for reduce in reductions for r in _needs_items(reduce, title, line))]
    if reductions:
        body = _separate_reductions(title, line, tuple(axes), body, reductions[-1])
    return Tensor(
        Stage(title, tuple(axes), (body.dtype,), (body,), line, bool(name), tuple(requires))
    )


def as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else define("scalar", None, (), value)


def as_definition(inputs: Any, outputs: Any) -> Definition:
    arguments: dict[Stage | Size, None] = {}
    for given in inputs if isinstance(inputs, list | tuple) else [inputs]:
        size = (
            polynomial(as_number(given)) if isinstance(given, Scalar) or is_sympy(given) else None
        )
        argument = (
            given._stage
            if isinstance(given, Tensor) and given._stage.is_input
            else size and size.atom
        )
        if not isinstance(argument, Stage | Size):
            raise ArgumentError(
                f"{user_line()}: an input is a cl.placeholder or a cl.var, "
                f"not {reprlib.repr(given)}. "
                "Inputs come first, then outputs; arrays go to the kernel, when it is called."
            )
        if argument in arguments:
            raise ArgumentError(
                f"{user_line()}: {given!r} is among the inputs twice. List it once."
            )
        arguments[argument] = None
    results = outputs if isinstance(outputs, list | tuple) else [outputs]
    if not results:
        raise ArgumentError(f"{user_line()}: a kernel needs an output.")
    return Definition(list(arguments), [as_tensor(result)._stage for result in results])


def _parameter_names(body: Any, rank: int) -> list[str]:
    try:
        arguments = inspect.signature(body).bind(*range(rank)).arguments
    except (TypeError, ValueError):
        raise ArgumentError(
            f"{user_line()}: the shape has {rank} axes, "
            f"so the body must be a function of {rank} indices."
        ) from None
    return [name for name, value in arguments.items() if not isinstance(value, tuple)]


def _needs_items(reduce: Reduce, title: str, line: str) -> list[Requirement]:
    requirements = []
    for axis in reduce.axes if reduce.reducer.needs_items else ():
        condition = nonnegative(axis.extent - 1)
        message = (
            f"{line}: {title!r} takes the {reduce.reducer.name} over an axis of extent "
            f"{show(axis.extent)}, and the {reduce.reducer.name} of nothing has no value"
        )
        if condition is FALSE:
            raise ShapeError(f"{message}.")
        if condition is not TRUE:
            requirements.append(Requirement(condition, ShapeError, message))
    return requirements


def _separate_reductions(
    title: str, line: str, axes: tuple[Axis, ...], body: Expr, last: Reduce
) -> Expr:
    """Give each reduction in `body` a stage of its own, over just the axes that it needs.

    The `last` one stays in the body if it is the only one outermost, and is needed once for
    every point.
    """
    guard = guards([body])
    inner = set(find(Reduce, last.args))
    outermost = {r for r in find(Reduce, [body]) if r not in inner}
    stays = (
        outermost == {last}
        and guard[last] is TRUE
        and all(axis in last.free or axis.extent is ONE for axis in axes)
    )
    originals = iter(find(Reduce, [body]))  # `rewrite` meets them in this order
    stages: dict[Node, tuple[Stage, list[Axis]]] = {}

    def separate(node: Node) -> Node:
        if isinstance(node, Part) and node.reduce in stages:
            stage, indices = stages[node.reduce]
            return stage.read(indices, node.part)
        if isinstance(node, Reduce):
            original = next(originals)
            if not (stays and original is last):
                condition = _about(guard[original], open_axes(node).union(axes))
                used = list(open_axes(node) | open_axes(condition))
                used.sort(key=lambda a: (a not in axes, a.serial))
                items = [select(condition, item, 0) for item in node.items]
                own = tuple(Axis(axis.name, axis.extent) for axis in used)
                parts = node.rebuild([*items, *node.where]).parts
                parts = substitute_all(parts, dict(zip(used, own, strict=True)))
                dtypes = tuple(part.dtype for part in parts)
                stages[node] = Stage(f"{title}_{node.reducer.name}", own, dtypes, parts, line), used
        return node

    return rewrite([body], separate)[0]


def _about(condition: Expr, axes: set[Axis]) -> Expr:
    """What a guard says without the axes that are not among `axes`."""

    def weaken(node: Node) -> Node:
        return TRUE if isinstance(node, NonNegative) and not open_axes(node) <= axes else node

    return rewrite([condition], weaken)[0]
