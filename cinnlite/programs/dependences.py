"""Whether two accesses to an array can meet. Each is an index for every axis of the array."""

from __future__ import annotations

from collections.abc import Sequence

from cinnlite.ir.index import Axis, LoopIndex, Poly, lower, poly, upper
from cinnlite.ir.walk import substitute_all


def may_meet(first: Sequence[Poly], second: Sequence[Poly]) -> bool:
    """They cannot if, along some axis, all of one lies before all of the other."""
    return not any(_precedes(a, b) or _precedes(b, a) for a, b in zip(first, second, strict=True))


def cross_trips(first: Sequence[Poly], second: Sequence[Poly], counter: LoopIndex) -> bool:
    """Whether one may touch, on a later trip, what the other has touched."""
    later = {counter: poly(counter) + 1 + LoopIndex.over("gap", counter.last - counter)}
    return may_meet(first, substitute_all(second, later)) or may_meet(
        second, substitute_all(first, later)
    )


def _precedes(a: Poly, b: Poly) -> bool:
    last, first = upper(a, _ranges(a)), lower(b, _ranges(b))
    return last is not None and first is not None and (first - last - 1).is_nonnegative


def _ranges(index: Poly) -> list[tuple[Axis, Poly]]:
    axes = sorted((var for var in index.free if isinstance(var, Axis)), key=lambda a: a.serial)
    return [(axis, axis.extent) for axis in axes]
