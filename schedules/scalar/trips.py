"""Making the independent trips of a loop ready to run together.

    for i in range(n):                 for i in range(n):
        if bad(i): fail        ->          if bad(i): note it, and go to the next trip
        s += f(i)                          parts[i] = f(i)
                                       fail as the first trip that has noted a failure
                                       for i in range(n): s += parts[i]

A trip after one that has failed might never end, so it looks for the note as it goes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from cinnlite.ir.control import Target
from cinnlite.ir.dtype import INT64, UINT8
from cinnlite.ir.expr import Expr, index_value
from cinnlite.ir.index import ENDLESS, ONE, ZERO, Measured, Poly, Var, greatest, minimum, poly
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    THREADS,
    Allocate,
    Block,
    Body,
    Buffer,
    Code,
    Fail,
    For,
    Function,
    Goto,
    If,
    Load,
    Run,
    Stmt,
    assign,
    map_nodes,
    statements,
    substitute_in,
    transform,
)
from cinnlite.ir.walk import nodes, rewrite, substitute
from cinnlite.schedules.scalar.reductions import Reduction


def in_blocks(loop: For, size: Poly, name: str, inside: Callable[[For], Body]) -> For:
    """Strip-mining. `inside` makes the statements of a block from the loop over its trips."""
    block, trip = Var(name), Var(loop.var.name)
    body = substitute_in(loop.body, {loop.var: size * block + trip})
    is_even = size.constant and loop.stop.constant and not loop.stop.offset % size.offset
    stop = size if is_even else minimum(size, loop.stop - size * block)
    return For(block, (loop.stop + size - 1) // size, inside(For(trip, stop, body)))


def self_contained(loop: For, steps: Sequence[Function]) -> For:
    """Each step in it gets scratch memory of its own, and leaves its failures to the loop."""

    def rule(stmt: Stmt) -> Body:
        if not isinstance(stmt, Run) or stmt.status is not None:
            return (stmt,)
        step, before, after = steps[stmt.step], list[Stmt](), list[Stmt]()
        if step.scratch is not ZERO and stmt.arguments[-1].buffer.role == "local":
            sizes = {THREADS: ONE, **dict(zip(step.sizes, stmt.sizes, strict=True))}
            work = Buffer("work", UINT8, greatest(substitute(step.scratch, sizes)))
            stmt = replace(stmt, arguments=(*stmt.arguments[:-1], work.at()))
            before.append(Allocate(work))
        if failures := [x.requirement for x in statements(step.body) if isinstance(x, Fail)]:
            status = Buffer("status", INT64, None).at()
            stmt = replace(stmt, status=status)
            before.append(Allocate(status.buffer))
            after += (If(status.eq(Code(INT64, x)), (Fail(x),)) for x in dict.fromkeys(failures))
        return *before, stmt, *after

    return replace(loop, body=transform(loop.body, rule))


def together(
    loop: For, reductions: Sequence[Reduction], most: int, run: Callable[[For], Body]
) -> Body:
    """`run` makes statements of the loop that is ready. With reductions, it has `most` trips."""
    body, before, merges, part = loop.body, list[Stmt](), list[Stmt](), Var("part")
    for reduction in reductions:
        variable = reduction.variable
        own, parts = replace(variable), Buffer(f"{variable.name}_parts", variable.dtype, poly(most))
        first, last = assign(own.at(), reduction.start), assign(parts.at(poly(loop.var)), own.at())
        body = Allocate(own), first, *_renamed(body, variable, own), last
        before.append(Allocate(parts))
        merges += reduction.merge(parts.at(poly(part)))
    after = (For(part, loop.stop, tuple(merges), most=most),) if merges else ()
    return *before, *_deferring(replace(loop, body=body), run), *after


def _renamed(body: Body, old: Buffer, new: Buffer) -> Body:
    def rule(node: Node) -> Node:
        if isinstance(node, Load) and node.buffer is old:
            return Load(node.dtype, new, *node.args)
        return node

    return map_nodes(body, lambda roots: rewrite(roots, rule))


def _deferring(loop: For, run: Callable[[For], Body]) -> Body:
    """A failure is noted as its trip and its number, in one int, and the least of them counts."""
    tests = [*dict.fromkeys(x.requirement for x in statements(loop.body) if isinstance(x, Fail))]
    if not tests:
        return run(loop)
    noted, end = Buffer("failure", INT64, ONE, "least", overlaps=True).at(), Target("next")
    scale = 2 ** len(tests).bit_length()
    own = poly(loop.var) * scale
    give_up = If(noted.ne(2**63 - 1), (If(noted < index_value(own), (Goto(end),)),))

    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, Fail):
            return assign(noted, index_value(own + tests.index(stmt.requirement))), Goto(end)
        if isinstance(stmt, For) and stmt.most is None and _is_open_ended(stmt.stop):
            return (replace(stmt, body=(give_up, *stmt.body)),)
        return (stmt,)

    first = (give_up,) * (loop.kind == "parallel")
    return (
        Allocate(noted.buffer),
        *run(replace(loop, body=(Block(end, (*first, *transform(loop.body, rule))),))),
        *(If((noted & scale - 1).eq(n), (Fail(test),)) for n, test in enumerate(tests)),
    )


def _is_open_ended(stop: Poly) -> bool:
    return stop is ENDLESS or any(isinstance(x, Expr | Measured) for x in nodes([stop]))
