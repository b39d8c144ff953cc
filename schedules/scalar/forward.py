"""Forwarding: what one trip stores and the next one loads goes there in a variable.

    for j in range(n):                     last = a[0]
        a[j + 1] = f(a[j])         ->      for j in range(n):
                                               a[j + 1] = f(last)
                                               last = a[j + 1]

The load only moves to the end of the trip before, so it gives the same value whatever else is
written. The C compiler then sees it beside its store, and a recurrence waits for no memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cinnlite.ir.expr import TRUE, Expr, nonnegative
from cinnlite.ir.index import ZERO, poly
from cinnlite.ir.stmt import (
    Allocate,
    Body,
    Buffer,
    For,
    If,
    Let,
    Load,
    Produce,
    Stmt,
    Store,
    assign,
    statements,
    transform,
    with_nodes,
)
from cinnlite.ir.walk import find, substitute, substitute_all
from cinnlite.schedules.scalar.flow import are_apart


def forward(body: Body) -> Body:
    return transform(body, lambda stmt: _forwarded(stmt) if isinstance(stmt, For) else (stmt,))


def _forwarded(loop: For) -> Body:
    before: list[Stmt] = []
    body = loop.body
    for load, stored in _pairs(loop):
        last = Buffer("last", load.dtype, None).at()
        first = assign(last, substitute(load, {loop.var: ZERO}))
        has_trips = nonnegative(loop.stop - 1)
        before += [Allocate(last.buffer), first if has_trips is TRUE else If(has_trips, (first,))]
        body = (*_reading(replace(loop, body=body), load, last), assign(last, stored))
    return (*before, replace(loop, body=body))


def _pairs(loop: For) -> Iterator[tuple[Load, Load]]:
    """Each load of a trip, with the element that the trip before has stored there."""
    own = list(statements(loop.body))
    local = {x.buffer for x in own if isinstance(x, Allocate)}
    names = {x.name for x in own if isinstance(x, Let)}
    line = list(_in_line(loop.body))
    for target in dict.fromkeys(t for stmt in line for t in _targets(stmt)):
        is_plain = target.dtype.lanes == 1 and target.predicate is TRUE
        is_affine = target.free.isdisjoint(names) and not find(Load, [target.offset])
        if is_plain and is_affine and loop.var in target.free and target.buffer not in local:
            load = substitute(target, {loop.var: poly(loop.var) - 1})
            if any(load in find(Load, _values(stmt)) for stmt in _unchanged(loop, load)):
                yield load, target


def _in_line(body: Body) -> Iterator[Stmt]:
    for stmt in body:
        yield from _in_line(stmt.body) if isinstance(stmt, Produce) else [stmt]


def _unchanged(loop: For, load: Load) -> Iterator[Stmt]:
    """The first statements of a trip, which are sure to run and to find `load` as it was."""
    for stmt in _in_line(loop.body):
        if not isinstance(stmt, Store | Let | Allocate):
            return
        yield stmt
        for target in _targets(stmt):
            is_near = target.buffer is load.buffer
            is_apart = is_near and are_apart(target, load, [loop])
            if (is_near or target.buffer.overlaps) and not is_apart:
                return


def _reading(loop: For, load: Load, last: Load) -> Body:
    early = iter(list(_unchanged(loop, load)))

    def changed(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Produce):
            return Produce(stmt.name, tuple(map(changed, stmt.body)), stmt.label)
        if next(early, None) is None or not _values(stmt):
            return stmt
        if isinstance(stmt, Let):
            return with_nodes(stmt, [substitute(stmt.value, {load: last})])
        assert isinstance(stmt, Store)
        writes = (replace(w, values=substitute_all(w.values, {load: last})) for w in stmt.writes)
        return replace(stmt, writes=tuple(writes))

    return tuple(map(changed, loop.body))


def _targets(stmt: Stmt) -> list[Load]:
    return [t for write in stmt.writes for t in write.targets] if isinstance(stmt, Store) else []


def _values(stmt: Stmt) -> list[Expr]:
    if isinstance(stmt, Store):
        return [value for write in stmt.writes for value in write.values]
    return [stmt.value] if isinstance(stmt, Let) else []
