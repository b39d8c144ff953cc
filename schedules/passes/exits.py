"""Early exits: the blocks of an `any` that come after a true one are skipped.

    parallel for ko in range(n):        for ko in range(n): partial[ko] = false
        partial[ko] = any(...)     ->   for range(1), and unless that is true, range(1, n):
                                            parallel for ko in that:
                                                if ko < earliest:
                                                    partial[ko] = any(...)
                                                    if partial[ko]: earliest = min(earliest, ko)

The first block runs by itself, as waking threads takes longer than it does.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import Expr, index_value
from cinnlite.ir.graph import Reducer
from cinnlite.ir.index import ONE, Var, minimum, poly
from cinnlite.ir.stmt import Allocate, Body, Buffer, For, If, Stmt, Store, assign, substitute_in
from cinnlite.ir.walk import substitute
from cinnlite.schedules.placement.regions import Site


def has_exit(site: Site) -> bool:
    """Whether it has partial results that can settle the whole, one for each trip of a loop."""
    plan, around = site.plan, site.levels[: site.first_reduction]
    return (
        plan.partial is not None
        and plan.reduce is not None
        and plan.reduce.reducer.is_settled is not None
        and 0 < len(around) == len(site.data_levels)
        and around[-1].loop is plan.roots[plan.partial.axis]
        and not around[-1].guards
        and all(level.mark.kind in ("serial", "parallel") for level in site.outer + around)
    )


def with_exit(loop: Stmt, start: Store, reducer: Reducer, results: Sequence[Expr]) -> Body:
    """`start` gives a trip's `results` their identity."""
    assert isinstance(loop, For) and reducer.is_settled is not None
    earliest, turn = Buffer("earliest", INT64, ONE, "least"), Var("turn")
    is_settled = substitute(reducer.is_settled, dict(zip(reducer.state, results, strict=True)))
    block = index_value(poly(loop.var))
    note = If(is_settled, (assign(earliest.at(), block),))
    body: Body = (If(block < earliest.at(), (*loop.body, note)),)
    search = replace(loop, body=body)
    if loop.kind == "parallel":
        stop = minimum(loop.stop - turn, 1 + loop.stop * turn)
        search = replace(
            loop, stop=stop, body=substitute_in(body, {loop.var: poly(turn) + loop.var})
        )
        search = For(turn, poly(2), (If(earliest.at() > 0, (search,)),))
    return For(loop.var, loop.stop, (start,)), Allocate(earliest), search
