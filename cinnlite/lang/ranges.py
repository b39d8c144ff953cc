"""The axes that reducers run over, whose ranges may vary with other indices or with data."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from cinnlite.errors import ArgumentError, DTypeError, user_line
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import TRUE, CheckedIndex, Expr, constant_value, index_value
from cinnlite.ir.graph import Read, Reduce, open_axes
from cinnlite.ir.guards import guards
from cinnlite.ir.index import ZERO, Axis, Poly, magnitude, maximum, minimum, poly
from cinnlite.ir.node import Node
from cinnlite.ir.walk import find, rewrite, substitute_all
from cinnlite.lang.convert import as_expr, as_extent, polynomial, weak
from cinnlite.lang.tensor import Scalar

#: How far from 0 a range from data may reach, if no tensor bounds it.
FARTHEST = 2**40


class Bound(NamedTuple):
    """Items over axes that only their own reduction has, where no polynomial is negative."""

    items: tuple[Expr, ...]
    axes: tuple[Axis, ...]
    where: tuple[Poly, ...]


class ReduceAxis(Scalar):
    """An index that a reducer runs over: `first + axis`, while no `limits` are negative."""

    def __init__(self, axis: Axis, first: Poly = ZERO, limits: Sequence[Poly] = ()) -> None:
        super().__init__(index_value(first + axis), weak=True)
        self._axis, self._first, self._limits = axis, first, tuple(limits)
        # A reducer binds a copy, by its depth of nesting, so that one axis can serve nested ones.
        self._copy = cache(lambda depth: axis.twin())

    @property
    def _is_plain(self) -> bool:
        return self._first is ZERO and not self._limits

    def _bind(self, inner: Bound) -> Bound:
        k = self._axis
        own = Axis(k.name, k.extent) if self._limits else self._copy(len(find(Reduce, inner.items)))
        return _around(inner, k, own, poly(own), self._limits)


class DataAxis(ReduceAxis):
    """An index between two ends that come from data.

    The ends are kept within the tensors that it indexes directly, and checked once for each range.
    Any other index that is made from it is an index from data, checked at each read.
    """

    _is_plain = False

    def __init__(self, name: str, low: Expr, high: Expr) -> None:
        super().__init__(Axis(name, poly(FARTHEST)))
        self._ends = low, high

    def _bind(self, inner: Bound) -> Bound:
        k, roots = self._axis, (*inner.items, *map(index_value, inner.where))
        extents = [
            extent
            for read, guard in guards(roots, with_data=True).items()
            if isinstance(read, Read) and guard is TRUE
            for index, extent in zip(read.indices, read.stage.shape, strict=True)
            if index.atom is k
        ]
        least, room = (0, minimum(*extents)) if extents else (-FARTHEST, poly(2 * FARTHEST))

        def kept_inside(index: Poly, extent: Poly) -> Poly:
            is_direct = index.atom is k and extent in extents
            if is_direct or k not in index.free or isinstance(index.atom, CheckedIndex):
                return index
            return _checked(index_value(index), extent)

        def rule(node: Node) -> Node:
            if not isinstance(node, Read):
                return node
            return node.rebuild(list(map(kept_inside, node.indices, node.stage.shape)))

        first, stop = (_checked(end - least if least else end, room + 1) for end in self._ends)
        own = Axis(k.name, room)
        inner = Bound(rewrite(inner.items, rule), inner.axes, rewrite(inner.where, rule))
        return _around(inner, k, own, first + least + own, [stop - first - 1 - own])


def between(given: Sequence[Any], name: str) -> ReduceAxis:
    """An axis over `range(lo, hi)`."""
    if len(given) != 2:
        raise ArgumentError(f"{user_line()}: a range is (lo, hi), not {given!r}.")
    ends = [as_expr(end) for end in given]
    if wrong := [end.dtype for end in ends if not end.dtype.is_integer]:
        raise DTypeError(f"{user_line()}: the ends of a range are integers, not {wrong[0]}.")
    first, stop = (polynomial(Scalar(end)) for end in ends)
    if first is None or stop is None or find(Expr, [first, stop]):
        return DataAxis(name, *(end.cast(INT64) for end in ends))
    if not open_axes(count := stop - first):
        return ReduceAxis(Axis(name, as_extent(weak(maximum(count, 0)))), first)
    axis = Axis(name, magnitude(count))
    return ReduceAxis(axis, first, [count - 1 - axis])


def bind(items: Sequence[Expr], axes: Sequence[ReduceAxis]) -> Bound:
    """A range may use the axes before it, so they are bound from the last back."""
    bound = Bound(tuple(items), (), ())
    for k in reversed(axes):
        bound = k._bind(bound)
    for k in axes:
        if any(k._axis in limit.free for limit in bound.where):
            name = k._axis.name
            raise ArgumentError(
                f"{user_line()}: list the axis {name!r} before the range that uses it."
            )
    return bound


def _around(inner: Bound, old: Axis, own: Axis, value: Poly, limits: Sequence[Poly]) -> Bound:
    where = substitute_all((*limits, *inner.where), {old: value})
    return Bound(substitute_all(inner.items, {old: value}), (own, *inner.axes), where)


def _checked(value: Expr, extent: Poly) -> Poly:
    """`value` as an index from data, of which a negative one is out of range."""
    if constant_value(value) == 0:
        return ZERO
    return poly(CheckedIndex(INT64, value.cast(INT64.with_kind("u")), extent))
