"""Loop rerolling: statements that do one thing to several interleaved vectors are printed once.

    t1 = a1 * x[i]
    t2 = a2 * x[i + 8]      ->      for u in range(3): t[u] = a[u] * x[i + 8 * u]
    t3 = a3 * x[i + 16]

The loop is a macro that repeats its statements, so the C compiler has nothing to unroll.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cinnlite.ir.expr import Op, Temp
from cinnlite.ir.index import Poly, Var, poly
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import For, Let, Load, Stmt, Store, Write, own_nodes, with_nodes
from cinnlite.ir.walk import postorder

COUNTS = (8, 6, 4, 3, 2)  # of vectors
MOST_STATEMENTS = 4  # for each vector, before the next has its turn


class Element(Temp):
    """Of an array of vectors."""

    array: Temp
    var: Var


#: The variables that become each array, and its element in hand.
Arrays = dict[tuple[Node, ...], Element]


@dataclass(frozen=True)
class Interleaved(For):
    """A loop with an iteration for each of the interleaved vectors."""

    arrays: Arrays = field(default_factory=dict)  # that its body fills


class _UnlikeError(Exception):
    pass


def reroll(body: Sequence[Stmt]) -> Iterator[Stmt]:
    arrays, var, at = Arrays(), Var("u"), 0
    forms = [_form(stmt) for stmt in body]
    while at < len(body):
        loops = (
            _as_loop(body[at : at + count * length], count, var, arrays)
            for count in COUNTS
            for length in range(1, MOST_STATEMENTS + 1)
            if forms[at : at + count * length] == forms[at : at + length] * count
        )
        if loop := next(filter(None, loops), None):
            yield loop
            arrays |= loop.arrays
            at += len(loop.body) * loop.stop.offset
        else:
            yield body[at]
            at += 1


def _form(stmt: Stmt) -> object:
    """What alike statements have in common. One that is not on vectors is like no other."""
    match stmt:
        case Let(value=value) | Store((Write(values=(value,)),), ()) if value.dtype.lanes > 1:
            parts = postorder(own_nodes(stmt), lambda n: () if isinstance(n, Poly) else n.args)
            names = [part.name for part in parts if isinstance(part, Op)]
            return type(stmt), names, [part.buffer for part in parts if isinstance(part, Load)]
    return object()


def _as_loop(run: Sequence[Stmt], count: int, var: Var, known: Arrays) -> Interleaved | None:
    """The loop of `count` iterations that unrolls to `run`, if there is one."""

    def general(nodes: tuple[Any, ...]) -> Any:
        first = nodes[0]
        if len(set(nodes)) == 1:
            return first
        if nodes in arrays:
            return arrays[nodes]
        if any(type(node) is not type(first) for node in nodes):
            raise _UnlikeError
        if isinstance(first, Poly):
            step = nodes[1].offset - first.offset
            if step and all(node is first + step * n for n, node in enumerate(nodes)):
                return first + step * poly(var)
        elif len({len(node.args) for node in nodes}) == 1:
            args = list(map(general, zip(*(node.args for node in nodes), strict=True)))
            if all(first.rebuild(node.args) is node for node in nodes):
                return first.rebuild(args)
        raise _UnlikeError

    new, body, length = Arrays(), list[Stmt](), len(run) // count
    arrays = ChainMap(new, known)
    for alike in (run[n::length] for n in range(length)):
        if alike[0] == alike[1]:  # which would leave the variable unused
            return None
        try:
            nodes = map(general, zip(*map(own_nodes, alike), strict=True))
            stmt = with_nodes(alike[0], list(nodes))
        except _UnlikeError:
            return None
        if isinstance(stmt, Let):
            names = tuple(let.name for let in alike if isinstance(let, Let))
            dtype = stmt.value.dtype
            new[names] = Element(dtype, "t", Temp(dtype, "t"), var)
            stmt = replace(stmt, name=new[names])
        body.append(stmt)
    return Interleaved(var, poly(count), tuple(body), "unrolled", arrays=new)
