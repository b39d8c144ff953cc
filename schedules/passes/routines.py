"""Loop fission around calls of MKL, each of which takes a strip that stays in the cache.

    for j in range(n):                  for js in range(ceil(n / 1024)):
        y[j] = g(exp(f(x[j])))    ->        for j in range(count): strip[j] = f(x[1024 * js + j])
                                            vsExp(count, strip, strip)
                                            for j in range(count): y[1024 * js + j] = g(strip[j])

Where there is no loop to cut, the strip is one element: no schedule changes who computes a value.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from cinnlite.ir.expr import TRUE, Expr, Routine
from cinnlite.ir.index import ONE, ZERO, Var, minimum, poly
from cinnlite.ir.stmt import (
    Allocate,
    Body,
    Buffer,
    For,
    Invoke,
    Kind,
    Load,
    Stmt,
    Store,
    all_nodes,
    assign,
    map_bodies,
    own_nodes,
    substitute_in,
    with_nodes,
)
from cinnlite.ir.walk import find, substitute_all

STRIP = 1024  # elements
MAX_INNER = 64  # iterations of the loops inside the one that is cut


def call_routines(body: Body) -> Body:
    return tuple(new for stmt in body for new in _statement(stmt))


def _statement(stmt: Stmt) -> Body:
    if not find(Routine, all_nodes((stmt,))):
        return (stmt,)
    if isinstance(stmt, Store):
        return _in_passes([], stmt, 1)
    loops, store = _nest(stmt)
    inner = [loop.stop.constant or MAX_INNER + 1 for loop in loops[1:]]
    if not isinstance(store, Store) or math.prod(inner) > MAX_INNER:
        if isinstance(stmt, For) and stmt.kind == "vector":  # lanes cannot make a call
            stmt = replace(stmt, kind="serial")
        return (map_bodies(stmt, call_routines),)
    loop, length = loops[0], STRIP // math.prod(inner)
    if loop.most is not None and loop.most <= length and loop.kind != "parallel":
        return _in_passes(loops, store, loop.most)
    strips = Var(f"{loop.var.name}s")
    start = poly(strips) * length
    part = replace(
        loop,
        stop=minimum(loop.stop - start, length),
        body=substitute_in(loop.body, {loop.var: start + loop.var}),
        kind="vector" if loop.kind == "vector" else "serial",
        least=0,
    )
    loops, store = _nest(part)
    assert isinstance(store, Store)
    kind: Kind = "parallel" if loop.kind == "parallel" else "serial"
    body = _in_passes(loops, store, length)
    return (For(strips, loop.stop.ceildiv(length), body, kind, loop.reduces),)


def _nest(stmt: Stmt) -> tuple[list[For], Stmt]:
    """The loops from `stmt` inward that hold one statement each, and what the last one holds."""
    loops = []
    while isinstance(stmt, For) and len(stmt.body) == 1:
        loops.append(stmt)
        (stmt,) = stmt.body
    return loops, stmt


def _in_passes(loops: Sequence[For], store: Store, length: int) -> Body:
    """`store` in `loops`, the first of which has at most `length` iterations."""
    place, count = ZERO, ONE
    for loop in loops:
        place, count = place * loop.stop + loop.var, count * loop.stop
    size = length * math.prod(loop.stop.offset for loop in loops[1:])

    def looped(stmt: Stmt, folds: bool) -> Stmt:
        for loop in reversed(loops):
            stmt = replace(loop, body=(stmt,), reduces=loop.reduces and folds)
        return stmt

    body: list[Stmt] = []
    while routines := find(Routine, own_nodes(store)):
        routine, (operand,) = routines[0], routines[0].operands
        strip = Buffer("strip", routine.dtype, poly(size))
        body.append(Allocate(strip))
        if (source := _where_it_lies(operand, loops)) is None:
            source = strip.at()
            body.append(looped(assign(strip.at(place), operand), folds=False))
        body.append(Invoke(routine.name, count, source, strip.at()))
        rest = with_nodes(store, substitute_all(own_nodes(store), {routine: strip.at(place)}))
        assert isinstance(rest, Store)
        store = rest
    return (*body, looped(store, folds=True))


def _where_it_lies(value: Expr, loops: Sequence[For]) -> Load | None:
    """The first element of `value`, if its elements are consecutive in memory already."""
    if not isinstance(value, Load) or value.predicate is not TRUE or len(loops) != 1:
        return None
    offset = value.offset - loops[0].var
    return None if loops[0].var in offset.free else value.buffer.at(offset)
