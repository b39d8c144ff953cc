"""Unroll-and-jam: write out unrolled loops, and merge their independent iterations.

    unrolled for i in range(2):             vector for j in range(8):
        vector for j in range(8):      ->       y[0, j], y[1, j] = a[0] * b[j], a[1] * b[j]
            y[i, j] = a[i] * b[j]

Iterations that are each one independent store become one `Store`, so that their common loads are
done once and their operations can be interleaved. If the number of iterations varies, the later
ones are predicated: an edge tile keeps the shape, and the registers, of a whole one.
"""

from __future__ import annotations

from dataclasses import replace

from cinnlite.ir.expr import TRUE, CheckedIndex, Expr, nonnegative
from cinnlite.ir.index import Var, minimum, poly
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Allocate,
    Body,
    For,
    Load,
    Store,
    as_one_reduction,
    map_nodes,
    statements,
    substitute_in,
    transform,
    writes,
)
from cinnlite.ir.walk import find, rewrite, substitute


def unroll(body: Body) -> Body:
    return transform(
        body,
        lambda stmt: (
            _unrolled(stmt) if isinstance(stmt, For) and stmt.kind == "unrolled" else (stmt,)
        ),
    )


def _unrolled(loop: For) -> Body:
    if loop.most is None:
        return (replace(loop, kind="serial"),)
    if not loop.reduces and _can_jam(loop.body, loop.var):
        guards = [
            TRUE if n < loop.least else nonnegative(loop.stop - 1 - n) for n in range(loop.most)
        ]
        return _jam([_predicated(loop, n, guard) for n, guard in enumerate(guards)])
    if loop.stop.constant is None:
        return (replace(loop, kind="serial"),)
    copies = [substitute_in(loop.body, {loop.var: poly(n)}) for n in range(loop.most)]
    body = tuple(stmt for copy in copies for stmt in with_own_buffers(copy))
    return as_one_reduction(body) if loop.reduces else body


def _can_jam(body: Body, var: Var) -> bool:
    match body:
        case (Store(),):
            return True
        case (For(kind="vector") as inner,):
            return var not in inner.stop.free and _can_jam(inner.body, var)
    return False


def _jam(copies: list[Body]) -> Body:
    first = copies[0][0]
    if isinstance(first, For):
        return (replace(first, body=_jam([s.body for (s,) in copies if isinstance(s, For)])),)
    stores = [s for (s,) in copies if isinstance(s, Store)]
    return (
        Store(
            tuple(w for s in stores for w in s.writes),
            tuple(p for s in stores for p in s.prefetches),
        ),
    )


def _predicated(loop: For, number: int, guard: Expr) -> Body:
    """One iteration. Past the last, a fold reads the last one's items again, and tests nothing."""
    folds = writes(loop.body)
    is_fold = loop.least > 0 and all(write.reducer for write in folds)
    targets = {target for write in folds for target in write.targets}
    last = minimum(number, loop.stop - 1) if guard is not TRUE else poly(number)

    def rule(node: Node) -> Node:
        if not isinstance(node, Load):
            return node
        if is_fold and node not in targets and not find(CheckedIndex, [node]):
            return substitute(node, {loop.var: last})
        return node.where(guard)

    body = map_nodes(loop.body, lambda roots: rewrite(roots, rule))
    return substitute_in(body, {loop.var: poly(number)})


def with_own_buffers(body: Body) -> Body:
    """`body` with new buffers for those that it allocates, so that each is allocated once."""
    new = {s.buffer: replace(s.buffer) for s in statements(body) if isinstance(s, Allocate)}

    def moved(node: Node) -> Node:
        if isinstance(node, Load) and node.buffer in new:
            return new[node.buffer].at(node.offset, node.predicate)
        return node

    body = transform(body, lambda s: (Allocate(new[s.buffer]) if isinstance(s, Allocate) else s,))
    return map_nodes(body, lambda roots: rewrite(roots, moved)) if new else body
