"""Give each vector loop its lanes, and cut the long ones into strips of whole vectors.

    vector for j in range(n):   ->   for jv in range(ceil(n / 32)):
                                         vector for j in range(min(32, n - 32 * jv)):

A vector or parallel loop that cannot be one where it stands becomes serial.
"""

from __future__ import annotations

from dataclasses import replace

from cinnlite.ir.expr import Index, Op
from cinnlite.ir.index import Var, minimum, poly
from cinnlite.ir.stmt import Allocate, Body, For, Load, Stmt, map_bodies, statements, substitute_in, writes
from cinnlite.ir.walk import postorder
from cinnlite.target import Target

#: A loop of at most this many vectors is written out, unless the schedule says otherwise.
MAX_WRITTEN_OUT = 8


def strip(body: Body, target: Target, banned: tuple[str, ...] = ()) -> Body:
    return tuple(_statement(stmt, target, banned) for stmt in body)


def _statement(stmt: Stmt, target: Target, banned: tuple[str, ...]) -> Stmt:
    if not isinstance(stmt, For):
        return map_bodies(stmt, lambda body: strip(body, target, banned))
    if stmt.kind in banned or (stmt.kind != "unrolled" and stmt.most == 1):
        stmt = replace(stmt, kind="serial")
    banned += {"vector": ("vector", "parallel"), "parallel": ("parallel",)}.get(stmt.kind, ())
    loop = replace(stmt, body=strip(stmt.body, target, banned))
    if loop.kind != "vector":
        return loop
    lanes = target.vector_bytes * 8 // widest(loop)
    while loop.most is not None and lanes >= 2 * loop.most and lanes > 2:
        lanes //= 2
    if loop.most is not None and loop.most <= lanes * (loop.vectors or MAX_WRITTEN_OUT):
        return replace(loop, lanes=lanes)
    width, outer = lanes * (loop.vectors or 1), Var(f"{loop.var.name}v")
    start = poly(outer) * width
    body = substitute_in(loop.body, {loop.var: start + loop.var})
    inner = replace(loop, stop=minimum(width, loop.stop - start), body=body, lanes=lanes, least=1, most=width)
    return For(outer, loop.stop.ceildiv(width), (inner,), reduces=loop.reduces)


def widest(loop: For) -> int:
    """The bits of the widest value that differs from lane to lane."""
    private = any(isinstance(stmt, Allocate) for stmt in statements(loop.body))
    stores = writes(loop.body)
    roots = [value for write in stores for value in write.targets + write.values]
    values = [
        value for value in postorder(roots, lambda e: e.operands if isinstance(e, Op) else ())
        if loop.var in value.free or (private and isinstance(value, Op | Load | Index))
    ]
    folds = [value for write in stores if write.reducer for value in write.reducer.combined]
    values += postorder(folds, lambda e: e.operands if isinstance(e, Op) else ())
    return max((value.dtype.bits for value in values), default=32)
