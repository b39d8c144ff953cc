"""Loop versioning for ranges from data: short rows get a scalar copy of the loop.

    for ko in range(ceil(n / 512)):          if 0 < n < 48:
        vector for ki in range(...):   ->        for ki in range(n): ...
                                             else: ... as it was

Folding the lanes of a vector takes longer than such a row.
"""

from __future__ import annotations

from dataclasses import replace

from cinnlite.ir.expr import CheckedIndex, nonnegative
from cinnlite.ir.index import ZERO
from cinnlite.ir.stmt import Body, For, If, Stmt, all_nodes, map_bodies, statements, transform
from cinnlite.ir.walk import find, substitute
from cinnlite.schedules.analysis.facts import Facts
from cinnlite.schedules.passes.prune import prune

#: The shortest row for vectors, and the same where each lane is fetched by an index from data.
LONG_ROW, LONG_GATHER = 8, 48


def spare_short_rows(body: Body) -> Body:
    return tuple(map(_statement, body))


def _statement(stmt: Stmt) -> Stmt:
    loops = [s for s in statements((stmt,)) if isinstance(s, For)] if _is_ragged(stmt) else []
    row = next((loop for loop in loops if _is_ragged(loop) and loop.kind == "vector"), None)
    starts = {loop.var: ZERO for loop in loops}
    if row is None or any(
        not end.free.isdisjoint(starts) for end in find(CheckedIndex, [row.stop])
    ):
        return map_bodies(stmt, spare_short_rows)
    gathers = any(row.var in checked.free for checked in find(CheckedIndex, all_nodes(row.body)))
    length, long = substitute(row.stop, starts), LONG_GATHER if gathers else LONG_ROW
    is_short = Facts().simplify(nonnegative(length - 1) & nonnegative(long - 1 - length))
    serial = transform(
        (stmt,),
        lambda s: (replace(s, kind="serial") if isinstance(s, For) and s.var is row.var else s,),
    )
    return If(is_short, prune(serial, Facts([is_short])), (stmt,))


def _is_ragged(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and stmt.reduces and bool(find(CheckedIndex, [stmt.stop]))
