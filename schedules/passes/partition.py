"""Loop partitioning: give the interior of a loop nest a copy of its own, free of guards.

    for io in range(ceil(n / 8)):            for io in range(ceil(n / 8)):
        for ii in range(min(8, n - 8 * io)):     if 1 <= io and 8 * io + 8 <= n:
            ... select(8 * io + ii >= 1, ...)        for ii in range(8): ... with no select
                                                 else: ... as it was

Split tails, stencil borders and padding are all handled alike. One test for each tile costs next to
nothing, keeps a parallel loop whole, and needs two copies however many sides have edges.
"""

from __future__ import annotations

from collections.abc import Iterator

from cinnlite.ir.expr import FALSE, TRUE, Expr, NonNegative, conjunction, nonnegative
from cinnlite.ir.index import IndexOp, Poly, Var, lower, poly
from cinnlite.ir.stmt import Body, For, If, Stmt, Store, bodies, map_bodies, own_nodes, statements
from cinnlite.ir.walk import find, nodes
from cinnlite.schedules.analysis.facts import Facts
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.passes.prune import prune
from cinnlite.schedules.passes.tails import unmask_tails

#: A serial loop of at most this many iterations, such as a filter's taps, is part of a tile.
MAX_TAPS = 16

Ranges = tuple[tuple[Var, Poly], ...]


def partition(body: Body, facts: Facts, typical: Typical) -> Body:
    return unmask_tails(_body(body, facts, typical))


def _body(body: Body, facts: Facts, typical: Typical) -> Body:
    return tuple(new for stmt in body for new in _statement(stmt, facts, typical))


def _statement(stmt: Stmt, facts: Facts, typical: Typical) -> Body:
    if isinstance(stmt, If):
        body = _body(stmt.body, facts.assuming(stmt.condition), typical)
        otherwise = _body(stmt.otherwise, facts.assuming(~stmt.condition), typical)
        return (If(stmt.condition, body, otherwise),)
    if not isinstance(stmt, For):
        return (map_bodies(stmt, lambda body: _body(body, facts, typical)),)
    wishes = list(_wishes(stmt, typical, (), frozenset()))
    ready = [wish for wish in dict.fromkeys(wishes) if wish is not None]
    # Wait, and test everything at once further in, unless that would cut into a reduction.
    if ready and (stmt.reduces or None not in wishes):
        condition = _least_condition(ready, facts)
        if condition is not TRUE and condition is not FALSE:
            inside = facts.assuming(condition)
            interior = tuple(_enter(new, inside, typical) for new in prune((stmt,), inside))
            return (If(condition, interior, prune((stmt,), facts.assuming(~condition))),)
    return (_enter(stmt, facts, typical),)


def _enter(stmt: Stmt, facts: Facts, typical: Typical) -> Stmt:
    if isinstance(stmt, For):
        if stmt.kind == "vector":
            return stmt
        facts, typical = facts.inside(stmt.var, stmt.stop), typical.inside(stmt.var, stmt.stop)
    return map_bodies(stmt, lambda body: _body(body, facts, typical))


def _wishes(
    stmt: Stmt, typical: Typical, tile: Ranges, long: frozenset[Var]
) -> Iterator[Poly | None]:
    """What must not be negative for `stmt` to need no guard, all through the loops of `tile`.

    None stands for a wish that changes with one of the `long` loops inside.
    """
    margins: list[Poly] = []
    if (
        isinstance(stmt, For)
        and stmt.kind in ("vector", "unrolled")
        and stmt.most
        and stmt.least < stmt.most
    ):
        margins = [stmt.stop - stmt.most] * (stmt.most % stmt.lanes == 0)
    elif isinstance(stmt, Store) or (isinstance(stmt, If) and (tile or not _has_loops(stmt))):
        margins = list(_likely(stmt, typical, {var for var, _ in tile}))
    for margin in margins:
        least = lower(margin, tile)
        if least is not None and (isinstance(stmt, For) or typical(least) >= 0):
            yield least if long.isdisjoint(least.free) else None
    if isinstance(stmt, For):
        typical = typical.inside(stmt.var, stmt.stop)
        if stmt.most is not None and (
            stmt.kind in ("vector", "unrolled") or (stmt.reduces and stmt.most <= MAX_TAPS)
        ):
            tile += ((stmt.var, poly(stmt.most)),)
        else:
            long |= {stmt.var}
    for body in bodies(stmt):
        for inner in body:
            yield from _wishes(inner, typical, tile, long)


def _likely(stmt: If | Store, typical: Typical, tile: set[Var]) -> Iterator[Poly]:
    """Each condition, min and max in `stmt`, the way that it goes in a typical iteration."""
    for node in nodes(own_nodes(stmt)):
        if isinstance(node, NonNegative) and (isinstance(stmt, If) or not _is_periodic(node.poly)):
            yield node.poly if typical(node.poly) >= 0 else -1 - node.poly
        elif (
            isinstance(node, IndexOp)
            and node.name in ("min", "max")
            and not tile.isdisjoint(node.free)
        ):
            sign = 1 if node.name == "max" else -1
            chosen = max(node.operands, key=lambda p: typical(p * sign))
            yield from ((chosen - p) * sign for p in node.operands if p is not chosen)


def _has_loops(stmt: If) -> bool:
    return any(isinstance(inner, For) for inner in statements((stmt,)))


def _is_periodic(p: Poly) -> bool:
    return any(op.name == "mod" for op in find(IndexOp, [p]))


def _least_condition(wishes: list[Poly], facts: Facts) -> Expr:
    """That none of `wishes` is negative, without those that follow from the others."""
    kept = list(wishes)
    for wish in wishes:
        others = facts.assuming(*(nonnegative(p) for p in kept if p is not wish))
        if others.proves(wish) or facts.proves(-1 - wish):
            kept.remove(wish)
    return facts.simplify(conjunction([nonnegative(p) for p in kept]))
