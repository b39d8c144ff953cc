"""Bounds tightening: a reduction loop runs only over the steps where its tile has items.

    for k in range(n):                     for k in range(6 * io + 1):
        unrolled for i in range(6):   ->       unrolled for i in range(6): c[i] += ...
            if k <= 6 * io + i:            for k in range(6 * io + 1, 6 * io + 6):
                c[i] += ...                    ... as it was

That serves triangular ranges, and windows that hang over the ends of their array.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from cinnlite.ir.expr import Expr, NonNegative, Op, nonnegative
from cinnlite.ir.index import Poly, Var, lower, maximum, minimum, poly, upper
from cinnlite.ir.stmt import Body, For, If, Stmt, Store, map_bodies, substitute_in
from cinnlite.ir.walk import find, postorder
from cinnlite.schedules.analysis.facts import Facts
from cinnlite.schedules.passes.partition import MAX_TAPS, Ranges
from cinnlite.schedules.passes.prune import prune


def narrow_reductions(body: Body, facts: Facts, lanes: Ranges = ()) -> Body:
    """`lanes` has the vector loop around `body`, if there is one."""
    return tuple(new for stmt in body for new in _statement(stmt, facts, lanes))


def _statement(stmt: Stmt, facts: Facts, lanes: Ranges) -> Body:
    if isinstance(stmt, For):
        is_long = stmt.kind == "serial" and stmt.reduces and (stmt.most or 2**62) > MAX_TAPS
        if is_long and (subloops := _narrowed(stmt, facts, lanes)):
            return subloops
        facts = facts.inside(stmt.var, stmt.stop)
        lanes = ((stmt.var, poly(stmt.most)),) if stmt.kind == "vector" and stmt.most else lanes
    return (map_bodies(stmt, lambda body: narrow_reductions(body, facts, lanes)),)


def _narrowed(loop: For, facts: Facts, tile: Ranges) -> Body:
    """Subloops for the steps that some of the tile takes, then all of it, and then some again."""
    body, margins = loop.body, list[Poly]()
    while len(body) == 1 and isinstance(inner := body[0], For | If):
        if isinstance(inner, If) and not inner.otherwise:
            margins += _conjuncts(inner.condition)
        elif isinstance(inner, For) and inner.kind != "serial" and inner.most:
            tile += ((inner.var, poly(inner.most)),)
            margins += _conjuncts(facts.simplify(nonnegative(inner.stop - 1 - inner.var)))
        else:
            return ()
        body = inner.body
    match body:
        case (Store((write,)),) if write.reducer:
            match write.values:
                case (Op(name="select", operands=(test, _, otherwise)),):
                    margins += _conjuncts(test) if write.reducer.initial == (otherwise,) else ()
        case _:
            return ()
    margins = [p for p in margins if (p.slope(loop.var) or poly(0)).constant in (-1, 1)]
    some, every = ([bound(p, tile) for p in margins] for bound in (upper, lower))
    if not margins or None in some + every or find(Expr, [*margins, loop.stop]):
        return ()
    first, stop = _within(loop.var, list(filter(None, some)), poly(0), loop.stop)
    begin, end = _within(loop.var, list(filter(None, every)), first, stop)
    begin = minimum(begin, stop)
    ends = facts.simplify_all([first, maximum(begin, first), maximum(begin, end, first), stop])
    inside = facts.assuming(*(nonnegative(p) for p in every if p), *_ranges(tile))
    bodies = loop.body, prune(loop.body, inside.inside(loop.var, loop.stop)), loop.body
    return tuple(
        replace(loop, stop=b - a, body=substitute_in(own, {loop.var: a + loop.var}), least=0)
        for (a, b), own in zip(pairwise(ends), bodies, strict=True)
        if not facts.proves(a - b)
    )


def _ranges(tile: Ranges) -> Iterator[Expr]:
    return (nonnegative(stop - 1 - var) for var, stop in tile)


def _conjuncts(test: Expr) -> list[Poly]:
    def parts(node: Expr) -> tuple[Expr, ...]:
        return node.operands if isinstance(node, Op) and node.name == "and" else ()

    return [node.poly for node in postorder([test], parts) if isinstance(node, NonNegative)]


def _within(var: Var, margins: list[Poly], first: Poly, stop: Poly) -> tuple[Poly, Poly]:
    """The part of a range where none of `margins` is negative."""
    rising = [poly(var) - p for p in margins if p.slope(var) is poly(1)]
    falling = [p + var + 1 for p in margins if p.slope(var) is poly(-1)]
    return maximum(first, *rising), minimum(stop, *falling)
