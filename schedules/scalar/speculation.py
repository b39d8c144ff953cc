"""Lanes for an innermost loop whose trips may meet: each group first tests that its own will not.

for j in range(n):                      for each group of 16 trips:
    d[j] = min(d[j], d[k] + e[j])  ->       if k is none of its j: its trips, in lanes
                                            else: its trips, in order
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations

from cinnlite.ir.expr import FALSE, Expr, conjunction, nonnegative
from cinnlite.ir.index import ZERO, Poly, poly
from cinnlite.ir.stmt import Body, Fail, For, If, Let, Load, own_nodes, statements, substitute_in
from cinnlite.ir.walk import find, nodes, substitute
from cinnlite.schedules.scalar.flow import allocated, exits, targets_of, with_new_targets, written
from cinnlite.schedules.scalar.trips import in_blocks


def speculated(loop: For, width: int, in_lanes: Callable[[For], Body]) -> For | None:
    """None unless it moves through what it writes an element a trip, and carries no variable."""
    inside, changed = list(statements(loop.body)), written(loop.body) - allocated(loop.body)
    if exits(loop.body) or any(isinstance(x, For | Fail) for x in inside):
        return None
    accesses = [(x, is_write) for x, is_write in _accesses(loop.body) if x.buffer in changed]
    slopes = {
        x.offset.slope(loop.var) for x, is_write in accesses if is_write or loop.var in x.free
    }
    names = {x.name for x in inside if isinstance(x, Let)}
    if slopes not in ({poly(1)}, {poly(-1)}) or names & {*nodes(x.offset for x, _ in accesses)}:
        return None
    step = 1 if poly(1) in slopes else -1

    def group(trips: For) -> Body:
        own = [(x, is_write) for x, is_write in _accesses(trips.body) if x.buffer in changed]
        tests = (_are_apart(a, b, trips, step, width) for a, b in combinations(own, 2))
        is_safe = conjunction([nonnegative(trips.stop - width), *dict.fromkeys(tests)])
        if is_safe is FALSE:
            return ()
        upward = {trips.var: poly(trips.var) if step > 0 else width - 1 - poly(trips.var)}
        whole = replace(trips, stop=poly(width), body=substitute_in(trips.body, upward))
        return (If(is_safe, in_lanes(whole), (replace(trips, body=with_new_targets(trips.body)),)),)

    groups = in_blocks(loop, poly(width), f"{loop.var.name}_group", group)
    return groups if groups.body else None


def _accesses(body: Body) -> Iterator[tuple[Load, bool]]:
    """In order, each with whether it is a write."""
    for stmt in statements(body):
        yield from ((load, load in targets_of(stmt)) for load in find(Load, own_nodes(stmt)))


def _are_apart(
    first: tuple[Load, bool], second: tuple[Load, bool], loop: For, step: int, width: int
) -> Expr:
    """Whether no trip makes the `second` access where a later one makes the `first`."""
    (a, a_writes), (b, b_writes) = first, second
    if a.buffer is not b.buffer or not (a_writes or b_writes):
        return ~FALSE
    gap = substitute(b.offset - a.offset, {loop.var: ZERO}) * step
    if loop.var not in a.free:
        return _is_outside(-gap, 0, width)
    return _is_outside(gap, int(loop.var in b.free), width)


def _is_outside(value: Poly, start: int, stop: int) -> Expr:
    return nonnegative(start - 1 - value) | nonnegative(value - stop)
