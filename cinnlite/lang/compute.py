"""Making sizes, inputs and computed tensors."""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError, DTypeError, ShapeError, user_line
from cinnlite.ir.definition import Definition
from cinnlite.ir.expr import FALSE, TRUE, Call, Expr, Index, index_value, nonnegative, select
from cinnlite.ir.graph import Part, Reduce, Requirement, ScanOrScatter, Stage, open_axes
from cinnlite.ir.guards import guards, weakened, without_data
from cinnlite.ir.index import MAX_ELEMENTS, ONE, Axis, Poly, Size, UnnamedSize, poly, twins
from cinnlite.ir.node import Node
from cinnlite.ir.program import Program
from cinnlite.ir.sizes import is_sympy
from cinnlite.ir.text import show
from cinnlite.ir.walk import find, rewrite, substitute_all
from cinnlite.lang.checks import checks, with_guarded_ranges
from cinnlite.lang.convert import (
    as_dtype,
    as_expr,
    as_name,
    as_number,
    as_shape,
    must_fit,
    polynomial,
    weak,
)
from cinnlite.lang.tensor import Scalar, Tensor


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
    title, body, line = as_name(name, what), with_guarded_ranges(as_expr(value)), user_line()
    as_shape([weak(axis.extent) for axis in axes])
    if strays := sorted(axis.name for axis in open_axes(body).difference(axes)):
        raise ShapeError(
            f"{line}: {title!r} uses the axis {strays[0]!r}, which is not one of its own. "
            f"Reduce over it, as in cl.sum(..., axis={strays[0]}), or make it an axis of {title!r}."
        )
    requires = (*requires, *_requirements(body, title, line), *_data_checks(body, title, line))
    body = _separate_reductions(title, line, tuple(axes), body)
    return Tensor(Stage(title, tuple(axes), (body.dtype,), (body,), line, bool(name), requires))


def required(condition: Expr, message: str) -> list[Requirement]:
    """A condition on the sizes. It raises `ShapeError` now if it cannot hold, else at the call."""
    if condition is FALSE:
        raise ShapeError(f"{user_line()}: {message}.")
    requirement = Requirement(condition, ShapeError, f"{user_line()}: {message}")
    return [] if condition is TRUE else [requirement]


def as_tensor(value: Any) -> Tensor:
    if isinstance(value, Scalar):
        if value._tensor is None:
            value._tensor = define("expression", None, (), value)
        return value._tensor
    return value if isinstance(value, Tensor) else define("constant", None, (), value)


def as_program(inputs: Any, outputs: Any) -> Program:
    arguments: dict[Stage | Size, None] = {}
    for given in inputs if isinstance(inputs, list | tuple) else [inputs]:
        argument: object = None
        if isinstance(given, Tensor) and given._stage.is_input:
            argument = given._stage
        elif isinstance(given, Scalar) or is_sympy(given):
            argument = (polynomial(as_number(given)) or ONE).atom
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
    definition = Definition(list(arguments), [as_tensor(result)._stage for result in results])
    return Program.of(definition, several=isinstance(outputs, list | tuple))


def _parameter_names(body: Any, rank: int) -> list[str]:
    try:
        arguments = inspect.signature(body).bind(*range(rank)).arguments
    except (TypeError, ValueError):
        raise ArgumentError(
            f"{user_line()}: the shape has {rank} axes, "
            f"so the body must be a function of {rank} indices."
        ) from None
    return [name for name, value in arguments.items() if not isinstance(value, tuple)]


def _requirements(body: Expr, title: str, line: str) -> Iterator[Requirement]:
    """What the sizes must be for `body` to have a value, where its guards let it be evaluated."""
    for node, guard in guards([body]).items():
        needs: list[Requirement] = []
        if isinstance(node, Reduce) and node.reducer.needs_items:
            name = node.reducer.name
            for axis in node.axes:
                what = f"takes the {name} over an axis of extent {show(axis.extent)}"
                message = f"{what}, and the {name} of nothing has no value"
                needs.append(Requirement(nonnegative(axis.extent - 1), ShapeError, message))
        elif isinstance(node, Call) and node.function is must_fit:
            size, (low, high) = find(Index, [node])[-1].poly, map(int, node.dtype.limits)
            fits = nonnegative(size - low) & nonnegative(min(high, MAX_ELEMENTS) - size)
            message = f"uses {show(size)} as {node.dtype}, in which it does not fit"
            needs.append(Requirement(fits, DTypeError, message))
        for condition, error, message, _ in needs:
            condition |= ~without_data(weakened(guard, set()))
            if condition is FALSE:
                raise error(f"{line}: {title!r} {message}.")
            if condition is not TRUE:
                yield Requirement(condition, error, f"{line}: {title!r} {message}")


def _data_checks(body: Expr, title: str, line: str) -> Iterator[Requirement]:
    """A stage for each way in which the data can be wrong."""
    for is_wrong, error, message in checks(body):
        is_wrong = _separate_reductions(f"{title}_check", line, (), is_wrong)
        check = Stage(f"{title}_check", (), (is_wrong.dtype,), (is_wrong,), line)
        yield Requirement(~check.read(()), error, f"{line}: {title!r} {message}")


def _separate_reductions(title: str, line: str, axes: tuple[Axis, ...], body: Expr) -> Expr:
    """Give each reduction in `body` a stage of its own, over just the axes that it needs.

    The last one stays in the body if it is the only one outermost, and is needed once for
    every point.
    """
    if not (reductions := find(Reduce, [body])):
        return body
    guard, last = guards([body]), reductions[-1]
    inner = set(find(Reduce, last.args))
    outermost = {r for r in reductions if r not in inner}
    stays = isinstance(last, ScanOrScatter) or (
        outermost == {last}
        and guard[last] is TRUE
        and all(axis in last.free or axis.extent is ONE for axis in axes)
    )
    originals = iter(reductions)  # `rewrite` meets them in this order
    stages: dict[Node, tuple[Stage, list[Axis]]] = {}

    def separate(node: Node) -> Node:
        if isinstance(node, Part) and node.reduce in stages:
            stage, indices = stages[node.reduce]
            return stage.read(indices, node.part)
        if isinstance(node, Reduce):
            original = next(originals)
            if not (stays and original is last):
                condition = weakened(guard[original], open_axes(node).union(axes))
                if open_axes(node).issubset(axes):  # it is the same all through a range
                    condition = without_data(condition)
                used = list(open_axes(node) | open_axes(condition))
                used.sort(key=lambda a: (a not in axes, a.serial))
                items = [select(condition, item, 0) for item in node.items]
                own = twins(used)
                parts = node.rebuild([*items, *node.where]).parts
                parts = substitute_all(parts, dict(zip(used, own, strict=True)))
                dtypes = tuple(part.dtype for part in parts)
                stages[node] = Stage(f"{title}_{node.reducer.name}", own, dtypes, parts, line), used
        return node

    return rewrite([body], separate)[0]
