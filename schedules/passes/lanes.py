"""Turning scalar expressions into vector ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cinnlite.ir.dtype import DType
from cinnlite.ir.expr import Expr, Index, Op, Ramp, broadcast, const, op, select
from cinnlite.ir.graph import Reducer
from cinnlite.ir.walk import postorder


def widen(roots: Sequence[Expr], leaf: Callable[[Expr], Expr]) -> list[Expr]:
    """`roots` over what `leaf` makes of their leaves. What no lane changes stays scalar."""
    new: dict[Expr, Expr] = {}
    for node in postorder(roots, lambda e: e.operands if isinstance(e, Op) else ()):
        new[node] = (
            _widened(node, [new[e] for e in node.operands]) if isinstance(node, Op) else leaf(node)
        )
    return [new[root] for root in roots]


def operands(value: Expr) -> Sequence[Expr]:
    """Those that take vectors of their own. An index that is narrowed at once does not."""
    if not isinstance(value, Op) or (_narrows(value) and isinstance(value.operands[0], Index)):
        return ()
    return value.operands


def _narrows(node: Op) -> bool:
    return node.name == "cast" and node.dtype.is_integer and node.dtype.bits < 64


def to_vector(value: Expr, dtype: DType) -> Expr:
    """`value` in every lane if it is a scalar, and in the right width if it is a mask."""
    if value.dtype.lanes < dtype.lanes:
        return broadcast(value, dtype)
    if isinstance(value, Op) and value.name in ("prefix", "broadcast"):
        return Op(dtype, value.name, value.operands)
    return value.cast(dtype)


def combine(
    reducer: Reducer, state: Sequence[Expr], item: Sequence[Expr], is_later: bool = False
) -> list[Expr]:
    """One step of a fold, on scalars or on vectors."""
    given: dict[Expr, Expr] = dict(zip(reducer.state + reducer.item, (*state, *item), strict=True))
    results = widen(
        reducer.in_order * is_later or reducer.combined, lambda node: given.get(node, node)
    )
    return [
        op("accumulate", *value.operands, old)
        if reducer.is_float_sum and isinstance(value, Op) and value.name == "mul"
        else to_vector(result, old.dtype)
        for result, old, value in zip(results, state, item, strict=False)
    ]


def _widened(node: Op, operands: list[Expr]) -> Expr:
    lanes = max(operand.dtype.lanes for operand in operands)
    if lanes == 1:
        return op(node.name, *operands, dtype=node.dtype)
    masks = [e.dtype for e in operands if e.dtype.is_bool and e.dtype.lanes > 1]

    def vector(value: Expr) -> Expr:
        return to_vector(
            value, max(masks) if value.dtype.is_bool else value.dtype.with_lanes(lanes)
        )

    dtype = node.dtype.with_lanes(lanes)
    match node.name, operands:
        case "select" | "rarely", [condition, *sides]:
            then, otherwise = map(vector, sides)
            if condition.dtype.lanes > 1:
                condition = to_vector(condition, then.dtype.mask)
            return op(node.name, condition, then, otherwise)
        case "cast", [Ramp(base=base, stride=stride) as ramp] if (
            _narrows(node) and dtype.bits < ramp.dtype.bits
        ):
            return Ramp(dtype, base, stride)
        case "cast", [mask] if masks:
            return select(to_vector(mask, dtype.mask), const(1, dtype), 0)
    return op(node.name, *map(vector, operands), dtype=None if node.dtype.is_bool else dtype)
