"""End a copy without a mask. A masked store can cost more than all the rest of a short row.

    vector for j in range(7): b[j] = a[j]   ->   vector for j in range(4): b[j] = a[j]
                                                 vector for j in range(4): b[3 + j] = a[3 + j]

A tail of unknown length becomes a serial loop, which C compilers know for a `memcpy`.
"""

from __future__ import annotations

from dataclasses import replace

from cinnlite.ir.expr import TRUE, Const
from cinnlite.ir.index import poly
from cinnlite.ir.stmt import (
    Body,
    Buffer,
    For,
    Load,
    Stmt,
    Store,
    Write,
    substitute_in,
    transform,
    writes,
)


def unmask_tails(body: Body) -> Body:
    sums = {target.buffer for write in writes(body) if write.reducer for target in write.targets}
    return transform(
        body, lambda s: _unmasked(s) if isinstance(s, For) and _is_copy(s, sums) else (s,)
    )


def _is_copy(loop: For, sums: set[Buffer]) -> bool:
    """Whether it only moves or fills a row. Running results keep the shape of their registers."""
    match loop.kind, loop.body:
        case "vector", (Store((Write((target,), (value,), None),), ()),):
            loads = [target, value] if isinstance(value, Load) else [target]
            return (
                isinstance(value, Load | Const)
                and len({load.buffer for load in loads} - sums) == len(loads)
                and all(load.predicate is TRUE and load.offset.slope(loop.var) for load in loads)
            )
    return False


def _unmasked(loop: For) -> Body:
    def part(start: int, count: int, lanes: int) -> Stmt:
        body = substitute_in(loop.body, {loop.var: poly(loop.var) + start})
        return replace(loop, stop=poly(count), body=body, lanes=lanes, least=count, most=count)

    count = loop.stop.constant
    if count is None:
        is_tail = loop.most is not None and loop.most % loop.lanes
        return (replace(loop, kind="serial", lanes=1) if is_tail else loop,)
    if count == 1:
        return substitute_in(loop.body, {loop.var: poly(0)})
    lanes = min(loop.lanes, 1 << count.bit_length() - 1)
    whole = part(0, count - count % lanes, lanes)
    return (whole, part(count - lanes, lanes, lanes)) if count % lanes else (whole,)
