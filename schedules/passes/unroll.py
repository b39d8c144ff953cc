"""Write out unrolled loops.

Iterations that are each one independent store become one `Store`, through any vector loop
between, so that they share their loads and run side by side. If the number of iterations varies,
the later ones are predicated: an edge tile keeps the shape, and the registers, of a whole one.
"""

from __future__ import annotations

from dataclasses import replace

from cinnlite.ir.expr import TRUE, Expr, nonnegative
from cinnlite.ir.index import Var, poly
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
)
from cinnlite.ir.walk import rewrite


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
    copies = [substitute_in(loop.body, {loop.var: poly(n)}) for n in range(loop.most)]
    if not loop.reduces and _can_jam(loop.body, loop.var):
        guards = [
            TRUE if n < loop.least else nonnegative(loop.stop - 1 - n) for n in range(loop.most)
        ]
        return _jam([_predicated(copy, guard) for copy, guard in zip(copies, guards, strict=True)])
    if loop.stop.constant is None:
        return (replace(loop, kind="serial"),)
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


def _predicated(body: Body, guard: Expr) -> Body:
    return map_nodes(
        body, lambda roots: rewrite(roots, lambda n: n.where(guard) if isinstance(n, Load) else n)
    )


def with_own_buffers(body: Body) -> Body:
    """`body` with new buffers for those that it allocates, so that each is allocated once."""
    new = {s.buffer: replace(s.buffer) for s in statements(body) if isinstance(s, Allocate)}

    def moved(node: Node) -> Node:
        if isinstance(node, Load) and node.buffer in new:
            return new[node.buffer].at(node.offset, node.predicate)
        return node

    body = transform(body, lambda s: (Allocate(new[s.buffer]) if isinstance(s, Allocate) else s,))
    return map_nodes(body, lambda roots: rewrite(roots, moved)) if new else body
