"""The stages that test data before any result is written: indices, and the ends of ranges."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from cinnlite.errors import BoundsError, Error, ShapeError
from cinnlite.ir.dtype import INT64, DType
from cinnlite.ir.expr import (
    FALSE,
    TRUE,
    CheckedIndex,
    Expr,
    conjunction,
    const,
    nonnegative,
    select,
)
from cinnlite.ir.graph import Read, Reduce, Scatter, open_axes
from cinnlite.ir.guards import guards
from cinnlite.ir.index import ZERO, Axis, Poly, poly
from cinnlite.ir.text import show
from cinnlite.ir.walk import find, substitute, substitute_all
from cinnlite.lang.ranges import ReduceAxis
from cinnlite.lang.reducers import fold


class Check(NamedTuple):
    is_wrong: Expr
    error: type[Error]
    message: str


def with_guarded_ranges(body: Expr) -> Expr:
    """`body`, where a range from data is empty, and reads nothing, if a select skips it."""
    ranged = [node for node in find(Reduce, [body]) if _ends(node.where)]
    guard = guards([body], with_data=True) if ranged else {}
    guarded = {
        end: CheckedIndex(INT64, select(guard[node], end.value, 0), end.extent)
        for node in ranged
        for end in _ends(node.where)
        if end not in find(CheckedIndex, [guard[node]])
    }
    return substitute(body, guarded) if guarded else body


def checks(body: Expr) -> Iterator[Check]:
    """What can be wrong with the data that `body` meets, where its guards let it be evaluated."""
    indexed = [(i.atom, repr(r.stage.name)) for r in find(Read, [body]) for i in r.indices]
    indexed += [(i.atom, "its result") for s in find(Scatter, [body]) for i in s.places]
    from_data = {atom: tensor for atom, tensor in indexed if isinstance(atom, CheckedIndex)}
    ranged = [node for node in find(Reduce, [body]) if node.where]
    guard = guards([body], with_data=True) if from_data or ranged else {}
    for limit in (limit for node in reversed(ranged) for limit in node.where):
        if ends := _ends([limit]):
            wrong = select(guard[limit], reduce(or_, (end.is_out_of_range for end in ends)), FALSE)
            along = f"along an axis of extent {show(ends[0].extent - 1)}"
            message = f"takes a range from data, {along}, and an end of it is outside that"
            yield Check(_anywhere(wrong, ranged), BoundsError, message)
    for node in ranged:
        if node.reducer.needs_items:
            wrong = select(guard[node], _is_empty(node), FALSE)
            message = f"takes the {node.reducer.name} of an empty range, which has no value"
            yield Check(_anywhere(wrong, ranged), ShapeError, message)
    for checked, tensor in from_data.items():
        if (wrong := select(guard[checked], checked.is_out_of_range, FALSE)) is not FALSE:
            what = f"{tensor} by data, along an axis of extent {show(checked.extent)}"
            message = f"indexes {what}, and an index is out of range"
            yield Check(_anywhere(wrong, ranged, _suspicion(checked, ranged)), BoundsError, message)


def _ends(limits: Sequence[Poly]) -> list[CheckedIndex]:
    return [atom for limit in limits for atom in limit.args if isinstance(atom, CheckedIndex)]


def _limits(axis: Axis, ranged: Sequence[Reduce]) -> list[Poly]:
    """The limits that end the range of `axis`: those in which it is the innermost axis."""
    return [
        limit
        for node in ranged
        for limit in node.where
        if axis is next(k for k in reversed(node.axes) if k in limit.free)
    ]


def _anywhere(wrong: Expr, ranged: Sequence[Reduce], suspicion: Expr = TRUE) -> Expr:
    """Whether `wrong` is true at any point. With no `suspicion`, no point is looked at."""
    depth = {k: n for n, k in enumerate(k for node in reversed(ranged) for k in node.axes)}
    axes = sorted(open_axes(wrong), key=lambda axis: (depth.get(axis, -1), axis.serial))
    if not axes:
        return wrong
    limits = {axis: _limits(axis, ranged) for axis in axes}
    if suspicion is not TRUE:
        looks = CheckedIndex(INT64, select(suspicion, const(1, INT64), 0), poly(2))
        limits[axes[0]].append(axes[0].extent * looks - 1 - axes[0])
    # Flags as wide as the data need no narrowing in vectors.
    flag = DType("u", max((read.dtype.part.bits for read in find(Read, [wrong])), default=64))
    over = [ReduceAxis(axis, ZERO, limits[axis]) for axis in axes]
    return fold("any", select(wrong, const(1, flag), 0), over)._expr.ne(0)


def _suspicion(checked: CheckedIndex, ranged: Sequence[Reduce]) -> Expr:
    """Whether `checked` is out of range anywhere in the array that the rows of a range share.

    That is one long loop, where looking through the rows is many short ones.
    """
    for index in (index for read in find(Read, [checked]) for index in read.indices):
        for axis in (axis for node in ranged for axis in node.axes if axis in index.args):
            if isinstance((first := index - axis).atom, CheckedIndex):
                whole = axis.twin()
                wrong = substitute(checked.is_out_of_range, {index: poly(whole)})
                if open_axes(wrong) == {whole} and first.atom not in find(CheckedIndex, [wrong]):
                    return _anywhere(wrong, ())
    return TRUE


def _is_empty(node: Reduce) -> Expr:
    *outer, last = node.axes
    begins = substitute_all(_limits(last, [node]), {last: ZERO})
    has_item = conjunction([nonnegative(limit) for limit in begins])
    axes = [ReduceAxis(axis, ZERO, _limits(axis, [node])) for axis in outer]
    return ~(fold("any", has_item, axes)._expr if axes else has_item)
