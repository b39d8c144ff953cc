"""Overlapping tails: end a row with a whole vector that is shifted inwards, not a masked one.

    vector for j in range(11): b[j] = ...   ->   vector for j in range(8): b[j] = ...
                                                 vector for j in range(8): b[3 + j] = ...

A masked store can cost more than all the rest of a short row. A copy shorter than a vector takes
narrower ones. If its length is unknown it becomes a serial loop, which C compilers turn into a
`memcpy`.
"""

from __future__ import annotations

from dataclasses import replace

from cinnlite.ir.expr import TRUE, Const
from cinnlite.ir.index import ONE, Poly, Var, minimum, poly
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
from cinnlite.ir.walk import find


def running_results(body: Body) -> set[Buffer]:
    """These keep the shape of their registers."""
    return {target.buffer for write in writes(body) if write.reducer for target in write.targets}


def may_repeat(loop: For, sums: set[Buffer]) -> bool:
    """Whether its iterations can be done twice. An output may lie where an input does."""
    match loop.body:
        case (Store((Write(targets, values, None),)),):
            read = {load.buffer for load in find(Load, [*values, *(t.offset for t in targets)])}
            is_in_place = any(buffer.overlaps for buffer in read)
            return all(
                t.buffer not in sums | read
                and t.offset.slope(loop.var) is ONE
                and not (is_in_place and t.buffer.overlaps)
                for t in targets
            )
    return False


def overlapping(loop: For, start: Poly, count: Poly) -> For:
    """The last `count` iterations in whole vectors, of which the last steps back."""
    step, lanes, vectors = Var(f"{loop.var.name}e"), loop.lanes, count.ceildiv(loop.lanes)
    first = minimum(start + poly(step) * lanes, loop.stop - lanes)
    body = substitute_in(loop.body, {loop.var: first + loop.var})
    whole = replace(loop, stop=poly(lanes), body=body, least=lanes, most=lanes)
    if (known := vectors.constant) is None:
        return For(step, vectors, (whole,))
    return For(step, vectors, (whole,), "unrolled", least=known, most=known)


def unmask_tails(body: Body) -> Body:
    sums = running_results(body)
    return transform(
        body, lambda s: _unmasked(s) if isinstance(s, For) and _is_copy(s, sums) else (s,)
    )


def _is_copy(loop: For, sums: set[Buffer]) -> bool:
    """Whether it only moves or fills a row."""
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
