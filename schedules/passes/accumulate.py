"""Scalar replacement: keep a reduction's running results in variables until its loops end.

    for k: c[i] += v   ->   acc = c[i]
                            for k: acc = acc + v
                            c[i] = acc

Where vectors are folded into a scalar, each slot gets a vector of accumulators, and the lanes
are folded once, after the loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cinnlite.ir.expr import Expr, lane, select, shuffle
from cinnlite.ir.graph import Reducer
from cinnlite.ir.index import ONE, ZERO
from cinnlite.ir.stmt import (
    Allocate,
    Body,
    Buffer,
    For,
    Load,
    Stmt,
    Store,
    Write,
    bodies,
    map_bodies,
    statements,
    substitute_in,
    transform,
    writes,
)
from cinnlite.schedules.passes.lanes import combine, to_vector

Targets = tuple[Load, ...]


def accumulate(body: Body) -> Body:
    return transform(_promote_all(body), _spelled_out)


def _promote_all(body: Body) -> Body:
    result: list[Stmt] = []
    for stmt in body:
        before: Body = ()
        after: Body = ()
        if isinstance(stmt, For) and stmt.reduces:
            before, stmt, after = _promote(stmt)
        stmt = map_bodies(stmt, _promote_all)
        if isinstance(stmt, For) and stmt.stop is ONE:
            result += [*before, *substitute_in(stmt.body, {stmt.var: ZERO}), *after]
        else:
            result += [*before, stmt, *after]
    return tuple(result)


def _promote(loop: For) -> tuple[Body, Stmt, Body]:
    inside = list(statements((loop,)))
    own = {stmt.buffer for stmt in inside if isinstance(stmt, Allocate)}
    moving = {stmt.var for stmt in inside if isinstance(stmt, For)}
    folds = [
        w for w in writes(loop.body) if w.reducer is not None and w.targets[0].buffer not in own
    ]
    if any(map(_crosses_lanes, folds)):
        folds = list(filter(_crosses_lanes, folds))
    else:
        folds = [write for write in folds if write.targets[0].buffer.size is not None]
    if (
        not folds
        or any(not moving.isdisjoint(w.targets[0].free) for w in folds)
        or _always_folded((loop,), folds[0].targets[0].buffer) is None
    ):
        return (), loop, ()

    variables: dict[tuple[Targets, int, int], Targets] = {}

    def key(write: Write) -> tuple[Targets, int, int]:
        return (
            write.targets,
            write.values[0].dtype.lanes,
            write.slot if _crosses_lanes(write) else 0,
        )

    starts, ends = [], []
    for write in folds:
        if key(write) not in variables and write.reducer is not None:
            names = [t.buffer.name.removesuffix("_acc") + "_acc" for t in write.targets]
            like = write.values if _crosses_lanes(write) else write.targets
            held = tuple(Buffer(n, v.dtype, None).at() for n, v in zip(names, like, strict=True))
            variables[key(write)] = held
            if _crosses_lanes(write) or write.is_subtotal:
                starts.append(
                    Write(
                        held,
                        tuple(
                            to_vector(i, v.dtype)
                            for i, v in zip(write.reducer.initial, held, strict=True)
                        ),
                    )
                )
                ends.append(Write(write.targets, held, write.reducer))
            else:
                starts.append(Write(held, write.targets))
                ends.append(Write(write.targets, held))

    def redirect(stmt: Stmt) -> Body:
        if not isinstance(stmt, Store):
            return (stmt,)
        new = (
            replace(w, targets=variables.get(key(w), w.targets)) if w.reducer else w
            for w in stmt.writes
        )
        return (replace(stmt, writes=tuple(new)),)

    before: Body = (
        *(Allocate(load.buffer) for held in variables.values() for load in held),
        Store(tuple(starts)),
    )
    return before, transform((loop,), redirect)[0], (Store(tuple(ends)),)


def _always_folded(body: Body, buffer: Buffer) -> frozenset[Targets] | None:
    """The elements of `buffer` that `body` folds into, if they are the same whichever way it goes.

    They exist then, and do not overlap, so they can be read and written around it.
    """
    found: set[frozenset[Targets] | None] = set()
    for stmt in body:
        if isinstance(stmt, Store):
            found.add(frozenset(w.targets for w in stmt.writes if w.targets[0].buffer is buffer))
        else:
            ways = {_always_folded(inner, buffer) for inner in bodies(stmt)}
            may_skip = isinstance(stmt, For) and not stmt.reduces and ways != {frozenset()}
            found |= {None} if len(ways) > 1 or may_skip else ways
    found.discard(frozenset())
    return None if len(found) > 1 else next(iter(found), frozenset())


def _crosses_lanes(write: Write) -> bool:
    return write.values[0].dtype.lanes > write.targets[0].dtype.lanes


def _spelled_out(stmt: Stmt) -> Body:
    if not isinstance(stmt, Store):
        return (stmt,)
    groups: dict[Targets, list[Write]] = {}
    for write in stmt.writes:
        groups.setdefault(write.targets, []).append(write)
    return (replace(stmt, writes=tuple(_folded(*group) for group in groups.items())),)


def _folded(targets: Targets, group: Sequence[Write]) -> Write:
    # A variable has no memory to leave untouched: under a mask, it takes its old value again.
    is_masked = targets[0].buffer.size is None and targets[0].predicate.dtype.lanes > 1
    old = tuple(target.buffer.at() for target in targets) if is_masked else targets
    state: Sequence[Expr] = group[-1].values
    if (reducer := group[0].reducer) is not None:
        items = [write.values for write in group if not _crosses_lanes(write)]
        vectors = [write.values for write in group if _crosses_lanes(write)]
        for lanes in dict.fromkeys(values[0].dtype.lanes for values in vectors):
            items.append(_across_lanes(reducer, [v for v in vectors if v[0].dtype.lanes == lanes]))
        state = old
        for item in items:
            state = combine(reducer, state, item, is_later=not vectors and len(items) == 1)
    if is_masked:
        state = [
            select(t.predicate, new, kept) for t, new, kept in zip(targets, state, old, strict=True)
        ]
    return Write(old, tuple(state))


def _across_lanes(reducer: Reducer, vectors: Sequence[Sequence[Expr]]) -> tuple[Expr, ...]:
    """The fold of every lane of `vectors`, as a tree."""
    pending = list(vectors)
    while len(pending) > 1:
        pending.append(combine(reducer, pending.pop(0), pending.pop(0)))
    values, lanes = pending[0], pending[0][0].dtype.lanes
    for bit in reversed(range(lanes.bit_length() - 1)):
        swapped = [shuffle(value, value, [n ^ 1 << bit for n in range(lanes)]) for value in values]
        values = combine(reducer, values, swapped)
    return tuple(lane(value, 0) for value in values)
