"""Forward the state of a scan through its unrolled steps, and merge them into one `Store`.

    s = s + x[i, 0]; y[i, 0] = s        s, y[i, 0], y[i, 1] = (s + x[i, 0] + x[i, 1],
    s = s + x[i, 1]; y[i, 1] = s   ->       s + x[i, 0], s + x[i, 0] + x[i, 1])

`access` can then transpose that statement's loads and stores as a tile. Rows too few for a tile
would move a lane at a time, under masks, so their loop becomes serial.
"""

from __future__ import annotations

from dataclasses import replace

from cinnlite.ir.expr import TRUE, Expr
from cinnlite.ir.index import ONE, ZERO
from cinnlite.ir.stmt import Body, For, Load, Stmt, Store, Write, own_nodes, transform, writes
from cinnlite.ir.walk import find, substitute_all


def chain(body: Body) -> Body:
    return transform(body, lambda stmt: (_loop(stmt) if isinstance(stmt, For) else stmt,))


def _loop(loop: For) -> For:
    if loop.reduces:
        return replace(loop, body=_chained(loop.body))
    match loop.kind, loop.body:
        case "vector", (For(reduces=True, body=steps),) if loop.least < loop.lanes:
            slopes = {
                t.offset.slope(loop.var) for w in writes(steps) if not w.reducer for t in w.targets
            }
            if slopes - {ZERO, ONE}:
                return replace(loop, kind="serial", lanes=1)
    return loop


def _chained(body: Body) -> Body:
    result: list[Stmt] = []
    for stmt in body:
        joined = _joined(result[-1], stmt) if result else None
        result[len(result) - (joined is not None) :] = [joined or stmt]
    return tuple(result)


def _joined(first: Stmt, second: Stmt) -> Store | None:
    """One store for both, if `second` carries on from what `first` writes, and overlaps no more."""
    if not (isinstance(first, Store) and isinstance(second, Store)):
        return None
    if any(write.reducer for write in first.writes + second.writes):
        return None
    before, after = _assigned(first), _assigned(second)
    written = {target.buffer for target in before}
    carried = [load for load in find(Load, list(after.values())) if load.buffer in written]
    if not carried or any(load not in before or load.predicate is not TRUE for load in carried):
        return None
    others = (load for load in find(Load, own_nodes(second)) if load not in before)
    if not all(_are_disjoint(a, b) for a in others for b in before):
        return None
    values = substitute_all(list(after.values()), before)
    both = before | dict(zip(after, values, strict=True))
    each = tuple(Write((target,), (value,)) for target, value in both.items())
    return Store(each, first.prefetches + second.prefetches)


def _assigned(store: Store) -> dict[Load, Expr]:
    return {t: v for w in store.writes for t, v in zip(w.targets, w.values, strict=True)}


def _are_disjoint(a: Load, b: Load) -> bool:
    return a.buffer is not b.buffer or bool((a.offset - b.offset).constant)
