"""Strip-mining: choose each vector loop's lanes, and cut it into whole vectors and a tail.

    vector for j in range(n):   ->   for jv in range(n // 32):
                                         vector for j in range(32): ...
                                     vector for j in range(n % 32): ...

A vector or parallel loop that cannot be one where it stands becomes serial.
"""

from __future__ import annotations

from dataclasses import replace

from cinnlite.ir.expr import CheckedIndex, Index, Op
from cinnlite.ir.index import ZERO, Poly, Var, maximum, poly, upper
from cinnlite.ir.stmt import (
    Allocate,
    Body,
    Buffer,
    For,
    Load,
    Stmt,
    as_one_reduction,
    map_bodies,
    statements,
    substitute_in,
    writes,
)
from cinnlite.ir.walk import find, postorder
from cinnlite.schedules.passes.lanes import operands
from cinnlite.schedules.passes.tails import may_repeat, overlapping, running_results
from cinnlite.target import Target

#: A loop of at most this many vectors is written out, unless the schedule says otherwise.
MAX_WRITTEN_OUT = 8


def strip(body: Body, target: Target) -> Body:
    return _body(body, target, running_results(body), ())


def _body(body: Body, target: Target, sums: set[Buffer], banned: tuple[str, ...]) -> Body:
    return tuple(new for stmt in body for new in _statement(stmt, target, sums, banned))


def _statement(stmt: Stmt, target: Target, sums: set[Buffer], banned: tuple[str, ...]) -> Body:
    if not isinstance(stmt, For):
        return (map_bodies(stmt, lambda body: _body(body, target, sums, banned)),)
    if stmt.kind in banned or (stmt.kind != "unrolled" and stmt.most == 1):
        stmt = replace(stmt, kind="serial")
    if stmt.kind == "vector" and not _bounds_inner_loops(stmt):
        stmt = replace(stmt, kind="serial")
    if stmt.kind == "parallel" and _sets_outer_variable(stmt):
        stmt = replace(stmt, kind="serial")
    banned += {"vector": ("vector", "parallel"), "parallel": ("parallel",)}.get(stmt.kind, ())
    loop = replace(stmt, body=_body(stmt.body, target, sums, banned))
    if loop.kind != "vector":
        return (loop,)
    lanes = target.vector_bytes * 8 // widest(loop)
    while loop.most is not None and lanes >= 2 * loop.most and lanes > 2:
        lanes //= 2
    loop = replace(loop, lanes=lanes)
    overlaps = loop.least >= lanes and may_repeat(loop, sums)
    if loop.most is not None and loop.most <= lanes * (loop.vectors or MAX_WRITTEN_OUT):
        is_ragged = overlaps and (loop.stop.constant or 0) % lanes
        return (overlapping(loop, ZERO, loop.stop) if is_ragged else loop,)
    width, outer = lanes * (loop.vectors or 1), Var(f"{loop.var.name}v")
    count = maximum(loop.stop, 0)

    def part(start: Poly, stop: Poly, least: int, most: int) -> For:
        body = substitute_in(loop.body, {loop.var: start + loop.var})
        return replace(loop, stop=stop, body=body, least=least, most=most)

    whole = part(poly(outer) * width, poly(width), width, width)
    parts = [For(outer, count // width, (whole,), reduces=loop.reduces)]
    if (rest := count % width) % lanes is not ZERO and overlaps:
        parts.append(overlapping(loop, count - rest, rest))
    elif rest is not ZERO:
        parts.append(part(count - rest, rest, rest.constant or 0, rest.constant or width - 1))
    return as_one_reduction(tuple(parts)) if loop.reduces else tuple(parts)


def _sets_outer_variable(loop: For) -> bool:
    """A task has only a copy of such a variable. It is one element, so threads gain nothing."""
    own = {stmt.buffer for stmt in statements(loop.body) if isinstance(stmt, Allocate)}
    written = (target.buffer for write in writes(loop.body) for target in write.targets)
    return any(buffer.size is None and buffer not in own for buffer in written)


def _bounds_inner_loops(loop: For) -> bool:
    """Whether each loop inside has a stop that will do for every lane."""
    inner = (stmt for stmt in statements(loop.body) if isinstance(stmt, For))
    return all(upper(other.stop, [(loop.var, loop.stop)]) for other in inner)


def widest(loop: For) -> int:
    """The bits of the widest value that differs from lane to lane."""
    private = any(isinstance(stmt, Allocate) for stmt in statements(loop.body))
    stores = writes(loop.body)
    roots = [value for write in stores for value in write.targets + write.values]
    roots += [checked.value for checked in find(CheckedIndex, roots)]
    values = [
        value
        for value in postorder(roots, operands)
        if loop.var in value.free or (private and isinstance(value, Op | Load | Index))
    ]
    folds = [value for write in stores if write.reducer for value in write.reducer.combined]
    values += postorder(folds, operands)
    return max((value.dtype.bits for value in values), default=32)
