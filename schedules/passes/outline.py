"""Outlining: move each parallel loop, and each loop over register tiles, into its own function.

    parallel for i in range(n):        def task(begin, end, x, y):
        y[i] = f(x[i])            ->       for i in range(begin, end): y[i] = f(x[i])
                                       launch(task, n, captures=(x, y), work=...)

The thread pool uses the estimate of work to decide how many threads to wake. Tiles are outlined
because, in a larger function, C compilers keep outer loops' values in the registers that they need.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cinnlite.ir.expr import Expr, Index, Op, Temp
from cinnlite.ir.index import ENDLESS, ONE, ZERO, Measured, Poly, StripIndex, Var, poly, total
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    SCRATCH,
    THREADS,
    WORKER,
    Allocate,
    Block,
    Body,
    Buffer,
    Extern,
    For,
    Function,
    If,
    Launch,
    Let,
    Load,
    Outlined,
    Produce,
    Run,
    Stmt,
    Store,
    all_nodes,
    map_bodies,
    own_nodes,
    statements,
    writes,
)
from cinnlite.ir.walk import find, nodes, substitute

#: An estimate that is longer than this to write out, or that needs data, gives way to a guess.
MAX_WEIGHT, MUCH_WORK = 100, 10_000
LEAST_SUMS = 8
FEW_TRIPS = 16  # the guess for a loop that data ends


def outline(body: Body, stage: str = "", steps: Sequence[Function] = ()) -> Body:
    """`steps` are those that it may run."""
    return tuple(_statement(stmt, stage, steps) for stmt in body)


def _statement(stmt: Stmt, stage: str, steps: Sequence[Function]) -> Stmt:
    if isinstance(stmt, For) and stmt.kind == "parallel":
        work = _at_first(work_of(stmt.body, steps), (stmt,))
        inside = replace(stmt, body=outline(stmt.body, stage, steps))
        return Launch(stage, inside, _captures(stmt), work)
    if isinstance(stmt, For) and _runs_over_tiles(stmt):
        return Outlined(f"{stage}_tiles", stmt, _captures(stmt, stmt.stop))
    return map_bodies(
        stmt,
        lambda body: outline(
            body, (stmt.label or stmt.name) if isinstance(stmt, Produce) else stage, steps
        ),
    )


def _at_first(work: Poly, body: Body) -> Poly:
    """As it is in the first iteration of each loop of `body`."""
    for inner in reversed(list(statements(body))):
        match inner:
            case For(var):
                work = substitute(work, {var: ZERO})
            case Let(Measured() as name):
                work = substitute(work, {name: poly(FEW_TRIPS)})
            case Let(StripIndex() as name):
                work = substitute(work, {name: poly(name.estimate or 0)})
            case Let(name, Index(poly=value)):
                work = substitute(work, {name: value})
        work = work if work.weight <= MAX_WEIGHT else poly(MUCH_WORK)
    return poly(MUCH_WORK) if find(Expr, [work]) else work


def _runs_over_tiles(loop: For) -> bool:
    """Whether each iteration is one tile, whose sums fill most of the registers."""
    inside = list(statements(loop.body))
    own = {s.buffer for s in inside if isinstance(s, Allocate) and s.place is None}
    written = {target.buffer for write in writes(loop.body) for target in write.targets}
    return (
        _variables(loop.body) >= LEAST_SUMS
        and any(op.name == "accumulate" for op in find(Op, all_nodes(loop.body)))
        and all(buffer.size is not None or buffer in own for buffer in written)
        and all(
            s.buffer in own if isinstance(s, Allocate) else isinstance(s, For | If | Let | Store)
            for s in inside
        )
    )


def _variables(body: Body) -> int:
    """How many variables `body` has outside its loops."""
    return sum(
        _variables(s.body)
        if isinstance(s, If)
        else isinstance(s, Allocate) and s.buffer.size is None
        for s in body
    )


def _captures(loop: For, *others: Node) -> tuple[Buffer | Temp | Var, ...]:
    bound: set[object] = {WORKER}
    used: list[Buffer | Temp | Var] = []
    for stmt in statements((loop,)):
        match stmt:
            case For(var=name) | Let(name=name) | Allocate(buffer=name):
                bound.add(name)
        if isinstance(stmt, Allocate) and stmt.place is not None:
            used.append(SCRATCH)
    for node in nodes([*others, *all_nodes(loop.body)]):
        if isinstance(node, Load | Temp | Var):
            used.append(node.buffer if isinstance(node, Load) else node)
    free = [thing for thing in dict.fromkeys(used) if thing not in bound]
    return tuple(sorted(free, key=lambda thing: not isinstance(thing, Buffer)))


def work_of(body: Body, steps: Sequence[Function]) -> Poly:
    """Roughly how many operations `body` takes, in terms of its loops and names."""
    counts = []
    for stmt in body:
        match stmt:
            case For():
                trips = stmt.stop if stmt.most is None or stmt.most > 256 else poly(stmt.most)
                counts.append(
                    (FEW_TRIPS if trips is ENDLESS else trips) * work_of(stmt.body, steps)
                )
            case If() | Produce() | Block():
                counts.append(work_of(stmt.body, steps))
            case Launch() | Outlined():
                counts.append(work_of((stmt.loop,), steps))
            case Extern():
                counts.append(stmt.work)
            case Run(number, sizes):
                step = steps[number]
                own = _at_first(work_of(step.body, ()), step.body)
                counts.append(
                    substitute(own, {THREADS: ONE, **dict(zip(step.sizes, sizes, strict=True))})
                )
            case _:
                counts.append(poly(sum(bool(node.args) for node in find(Expr, own_nodes(stmt)))))
    return total(counts)
