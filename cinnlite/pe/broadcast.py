"""Broadcasting: from a function of scalars to one of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError, ShapeError, user_line
from cinnlite.ir.expr import FALSE, equal
from cinnlite.ir.graph import Requirement
from cinnlite.ir.index import ONE, ZERO, Axis, Poly, Size, counters, evaluate, poly, unclamped
from cinnlite.ir.node import Node
from cinnlite.ir.text import show, show_shape
from cinnlite.ir.walk import find
from cinnlite.lang.compute import define, new_axes, placeholder
from cinnlite.lang.convert import as_name, as_number
from cinnlite.lang.tensor import Scalar, Tensor

__all__ = ["broadcast_shape"]

SymbolicShape = tuple[Poly, ...]


class Meeting:
    """Extents that meet in one operation, and what that requires of the sizes."""

    def __init__(self, what: str, tensors: Sequence[Tensor]) -> None:
        self.what, self.tensors = what, tensors
        self.requires: list[Requirement] = []

    def same(self, a: Poly, b: Poly) -> Poly:
        """The extent that `a` and `b` both are."""
        if a is b:
            return a
        shapes = " and ".join(
            f"{t.name!r} of shape {show_shape(t._stage.shape)}" for t in self.tensors
        )
        message = f"{user_line()}: {self.what} of {shapes} needs {show(a)} to equal {show(b)}"
        if equal(a, b) is FALSE or (unclamped(a) - unclamped(b)).constant:
            raise ShapeError(f"{message}. Slice one of them, or add an axis to it with None.")
        self.requires.append(Requirement(equal(a, b), ShapeError, message))
        return a if b.constant is None else b

    def broadcast(self, shapes: Sequence[SymbolicShape]) -> SymbolicShape:
        """The shapes aligned on the right. A literal 1 stretches, and so does a slice of one."""
        rank = max(map(len, shapes))
        result = [ONE] * rank
        for shape in shapes:
            for d, extent in enumerate(shape, rank - len(shape)):
                if extent is not ONE:
                    result[d] = extent if result[d] is ONE else self.wider(result[d], extent)
        return tuple(result)

    def wider(self, a: Poly, b: Poly) -> Poly:
        """The extent that `a` and `b` broadcast to, when neither is a literal 1."""
        if is_thin(a) == is_thin(b):
            return self.same(a, b)
        thin, other = (a, b) if is_thin(a) else (b, a)
        message = f"{user_line()}: {self.what} cannot stretch an empty slice to {show(other)}"
        condition = equal(thin, ONE) | equal(thin, ZERO) & equal(other, ZERO)
        self.requires.append(Requirement(condition, ShapeError, message))
        return other


def stretched(shape: SymbolicShape, axes: Sequence[Axis]) -> list[Poly]:
    """The indices into `shape` for the point `axes` of a shape that it broadcasts to."""
    aligned = zip(shape, axes[len(axes) - len(shape) :], strict=True)
    return [
        ZERO if n is ONE or (is_thin(n) and not is_thin(axis.extent)) else poly(axis)
        for n, axis in aligned
    ]


def is_thin(extent: Poly) -> bool:
    """Whether it is 1 at large sizes, as the length of `x[:1]` is, and that of `x[n % 2 :]` not."""
    large: dict[Node, int] = {size: 2**50 * 3**n for n, size in enumerate(find(Size, [extent]))}
    large |= {counter: 2**20 * 3**n for n, counter in enumerate(counters(extent))}
    return all(evaluate(extent, {x: n + k for x, n in large.items()}) == 1 for k in range(4))


def elementwise(
    what: str,
    scalar: Callable[..., Scalar],
    operands: Sequence[Any],
    name: str | None,
    axis: int = -1,
) -> Any:
    """`scalar` applied to `operands`. The result is a tensor if they call for one."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    shapes = [x._stage.shape if isinstance(x, Tensor) else () for x in operands]
    shapes = _aligned(what, shapes, axis)
    if not any(shapes) and (not tensors or any(isinstance(x, Scalar) for x in operands)):
        as_name(name, what)
        return scalar(*map(as_number, operands))
    meeting = Meeting(what, tensors)
    axes = new_axes(meeting.broadcast(shapes))
    elements = [
        Scalar(x._stage.read(stretched(shape, axes)[: x.ndim]))
        if isinstance(x, Tensor)
        else as_number(x)
        for x, shape in zip(operands, shapes, strict=True)
    ]
    return define(what, name, axes, scalar(*elements), meeting.requires)


def broadcast_shape(a: Any, b: Any, axis: int = -1) -> tuple[Any, ...]:
    """The shape that a binary emitter gives for operands of the shapes `a` and `b`."""
    operands = [
        placeholder(s.shape if isinstance(s, Tensor) else s, name=n)
        for s, n in ((a, "a"), (b, "b"))
    ]
    shape: tuple[Any, ...] = elementwise(
        "broadcast_shape", lambda x, _: x, operands, None, axis
    ).shape
    return shape


def _aligned(what: str, shapes: list[SymbolicShape], axis: int) -> list[SymbolicShape]:
    """`shapes` with ones after the shorter, so that it starts at `axis` of the longer."""
    if isinstance(axis, bool) or not isinstance(axis, int | np.integer):
        raise ArgumentError(f"{user_line()}: {what} takes an int as its axis, not {axis!r}.")
    if axis == -1:
        return shapes
    rank = max(map(len, shapes))
    room = rank - min(map(len, shapes))
    if not 0 <= axis <= room:
        raise ShapeError(
            f"{user_line()}: {what} got axis={axis} for shapes "
            f"{' and '.join(map(show_shape, shapes))}. "
            f"It takes -1, or from 0 to {room}: "
            "the axis of the longer shape where the shorter starts."
        )
    return [shape if len(shape) == rank else shape + (ONE,) * (room - axis) for shape in shapes]
