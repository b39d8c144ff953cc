"""Parallelization: threads for a program's loop of scalar code, if its trips are independent.

Such a loop has a jump, a test or an inner `while`, or it would have become whole-array stages.

    for i in range(n):                     parallel for i in range(n):
        while ...: ...            ->           while ...: ...
        if bad(i): fail                        if bad(i): note it, and go to the next trip
        y[i] = ...                             y[i] = ...
                                           fail as the first trip that has noted one

Later trips run in spite of a failure, so a loop that may fail must write to no argument, and have
no inner loop that data ends, as that might never end.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cinnlite.ir.control import Target
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import Expr, const, index_value, op
from cinnlite.ir.index import ENDLESS, Poly, Var, lower, poly, upper
from cinnlite.ir.stmt import (
    THREADS,
    WORKER,
    Allocate,
    Block,
    Body,
    Buffer,
    Fail,
    For,
    Goto,
    If,
    Let,
    Load,
    Run,
    Stmt,
    assign,
    bodies,
    map_bodies,
    own_nodes,
    statements,
    transform,
    writes,
)
from cinnlite.ir.walk import find
from cinnlite.schedules.passes.outline import FEW_TRIPS
from cinnlite.target import MAX_THREADS

LEAST_WORK = 100_000  # operations that pay for a task

Ranges = tuple[tuple[Var, Poly], ...]


def parallelize(body: Body, is_nested: bool = False) -> Body:
    def new(stmt: Stmt) -> Body:
        if isinstance(stmt, For) and _pays(stmt, is_nested) and _is_independent(stmt):
            return _in_parallel(stmt)
        inside = is_nested or isinstance(stmt, For)
        return (map_bodies(stmt, lambda inner: parallelize(inner, inside)),)

    return tuple(made for stmt in body for made in new(stmt))


def _pays(loop: For, is_nested: bool) -> bool:
    """A loop of unknown length is left to the pool, unless it starts again and again."""
    if loop.stop.constant is None:
        return not is_nested
    return loop.stop is not ENDLESS and loop.stop.constant > 1 and _work(loop) >= LEAST_WORK


def _work(stmt: Stmt) -> int:
    inside = sum(_work(x) for body in bodies(stmt) for x in body)
    if not isinstance(stmt, For):
        return len(find(Expr, own_nodes(stmt))) + inside
    return inside * (FEW_TRIPS if stmt.stop is ENDLESS else stmt.stop.constant or FEW_TRIPS)


def _is_independent(loop: For) -> bool:
    own = list(statements(loop.body))
    targets = {x.target for x in own if isinstance(x, Block)}
    if any(isinstance(x, Run) or (isinstance(x, Goto) and x.target not in targets) for x in own):
        return False
    written = {target.buffer for write in writes(loop.body) for target in write.targets}
    written -= {x.buffer for x in own if isinstance(x, Allocate)}
    may_fail = any(isinstance(x, Fail) for x in own)
    stops = [x.stop for x in own if isinstance(x, For)]
    if may_fail and (ENDLESS in stops or find(Expr, stops)):
        return False
    if any(x.size is None or x.overlaps or (may_fail and x.role == "inout") for x in written):
        return False
    names = {x.name for x in own if isinstance(x, Let)}
    found = defaultdict[Buffer, set[tuple[Poly, Ranges]]](set)
    for load, ranges in _accesses(loop, ()):
        if load.buffer in written:
            if load.dtype.lanes > 1 or not names.isdisjoint(load.offset.free):
                return False
            found[load.buffer].add((load.offset, ranges))
    return all(_are_apart(list(accesses), loop.var) for accesses in found.values())


def _accesses(stmt: Stmt, ranges: Ranges) -> Iterator[tuple[Load, Ranges]]:
    ranges += ((stmt.var, stmt.stop),) if isinstance(stmt, For) else ()
    yield from ((load, ranges) for load in find(Load, own_nodes(stmt)))
    for body in bodies(stmt):
        for inner in body:
            yield from _accesses(inner, ranges)


def _are_apart(accesses: Sequence[tuple[Poly, Ranges]], var: Var) -> bool:
    """Whether each trip keeps to a span of the buffer that is no longer than its step."""
    step, *others = {offset.slope(var) for offset, _ in accesses}
    if step is None or others or not step.free.isdisjoint(x for _, r in accesses for x, _ in r):
        return False
    ends = [[end(offset - step * var, r) for offset, r in accesses] for end in (lower, upper)]
    lows, highs = ({end for end in side if end is not None} for side in ends)
    if None in (*ends[0], *ends[1]) or find(Expr, [step, *lows, *highs]):
        return False
    room = (step if step.is_nonnegative else -step) - 1
    return all((room - high + low).is_nonnegative for low in lows for high in highs)


def _in_parallel(loop: For) -> Body:
    """A failure is noted as its trip and its number, in one int, and the least of them counts."""
    tests = [*dict.fromkeys(x.requirement for x in statements(loop.body) if isinstance(x, Fail))]
    if not tests:
        return (replace(loop, kind="parallel"),)
    noted, first = Buffer("failures", INT64, poly(THREADS)), Buffer("failure", INT64, None).at()
    scale, end, thread = 2 ** len(tests).bit_length(), Target("next"), Var("thread")

    def note(stmt: Stmt) -> Body:
        if not isinstance(stmt, Fail):
            return (stmt,)
        own, code = noted.at(poly(WORKER)), poly(loop.var) * scale + tests.index(stmt.requirement)
        return assign(own, op("lesser", own, index_value(code))), Goto(end)

    def on_each_thread(stmt: Stmt) -> For:
        return For(thread, poly(THREADS), (stmt,), most=MAX_THREADS)

    none, each = const(2**63 - 1, INT64), noted.at(poly(thread))
    return (
        Allocate(noted),
        on_each_thread(assign(each, none)),
        replace(loop, body=(Block(end, transform(loop.body, note)),), kind="parallel"),
        Allocate(first.buffer),
        assign(first, none),
        on_each_thread(assign(first, op("lesser", first, each))),
        *(If((first & (scale - 1)).eq(n), (Fail(test),)) for n, test in enumerate(tests)),
    )
