"""Branching on masks: what no lane of a statement takes is not computed, and not stored.

    y[0:16] = select(m, sin(x[0:16]), 0)   ->   if any(m): ... as it was
                                                else: y[0:16] = 0

A masked write in place has no `else`, so memory that it leaves as it is, is never touched.
"""

from __future__ import annotations

from functools import reduce

from cinnlite.ir.dtype import BOOL
from cinnlite.ir.expr import Expr, Op, op
from cinnlite.ir.stmt import Body, If, Load, Stmt, Store, Write, transform
from cinnlite.ir.walk import usual_nodes

#: The operations for each vector that are worth a branch, which may go either way.
COSTLY = 20


def skip_unchosen(body: Body) -> Body:
    return transform(body, lambda stmt: (_skipped(stmt) if isinstance(stmt, Store) else stmt,))


def _skipped(store: Store) -> Stmt:
    targets = [target for write in store.writes for target in write.targets]
    values = [value for write in store.writes for value in write.values]
    selects = [v.operands for v in values if isinstance(v, Op) and v.name == "select"]
    if len(selects) < max(len(values), 2) or len({mask.dtype for mask, _, _ in selects}) > 1:
        return store
    masks, _, others = zip(*selects, strict=True)
    if masks[0].dtype.lanes == 1 or any(target.buffer.size is None for target in targets):
        return store
    test = op("any", reduce(Expr.__or__, masks), dtype=BOOL)
    if all(map(_is_same, targets, others)):
        return If(test, (store,))
    left = _operations(*masks, *others)
    if _operations(*values) < 4 * left + COSTLY * len(values):
        return store
    return If(test, (store,), (Store((Write(tuple(targets), others),), store.prefetches),), False)


def _is_same(target: Load, old: Expr) -> bool:
    if not isinstance(old, Load) or old.buffer.shift is None or not target.buffer.overlaps:
        return False
    return (old.offset + old.buffer.shift, *old.args[1:]) == target.args


def _operations(*values: Expr) -> int:
    return sum(isinstance(x, Op) and x.name != "broadcast" for x in usual_nodes(values))
