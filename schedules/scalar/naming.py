"""Inlining values: numbered code as a person would write it.

    t1 = i; t2 = a[t1]             s = s + a[i]
    t3 = s; t4 = t3 + t2    ->
    s = t4

A variable stands for its own value until it changes. Any other value goes into its one use, unless
that is in another loop or in an index, or a store lies between them, or it is the user's own.
"""

from __future__ import annotations

from bisect import bisect, bisect_left
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import count
from typing import Any

from cinnlite.ir.expr import Expr, Named, Op, Temp
from cinnlite.ir.index import Poly, Var
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Body,
    Buffer,
    For,
    If,
    Let,
    Load,
    Stmt,
    Store,
    bodies,
    map_bodies,
    own_nodes,
    with_nodes,
)
from cinnlite.ir.walk import find, is_rarely, nodes, substitute_all
from cinnlite.schedules.scalar.flow import is_variable, targets_of

MAX_OPERATIONS = 5  # in one statement


def inline_values(body: Body) -> Body:
    return _Inliner(body).body(body)


class _Inliner:
    """Statements have times, in the order of the text. A use in a loop lasts until its end."""

    def __init__(self, body: Body) -> None:
        self._clock = count()
        self._uses = Counter[Node]()
        self._copied: set[Node] = set()  # the values that are stored as they are
        self._born: dict[Node, tuple[int, int]] = {}  # a time, and a depth among loops
        self._last_use: dict[Node, int] = {}
        self._writes: defaultdict[Buffer, list[int]] = defaultdict(list)
        self._inlined: dict[Any, Node] = {}
        self._survey(body, [])

    def _survey(self, body: Body, loops: list[set[Node]]) -> None:
        """`loops` gather the older values that each loop around `body` uses."""
        for stmt in body:
            now, roots = next(self._clock), own_nodes(stmt)
            inside = [*loops, set()] if isinstance(stmt, For) else loops
            found = nodes(roots)
            self._uses.update([*roots, *(arg for node in found for arg in node.args)])
            self._uses.update(x for node in found if _repeats(node) for x in node.args)
            for name in (x for x in found if x in self._born):
                self._last_use[name] = now
                for users in inside[self._born[name][1] :][:1]:
                    users.add(name)
                    self._uses[name] += 1
            for target in targets_of(stmt):
                self._writes[target.buffer].append(now)
            if isinstance(stmt, Let):
                self._born[stmt.name] = now, len(loops)
            self._copied.update(roots if isinstance(stmt, Store | Let) else ())
            for inner in bodies(stmt):
                self._survey(inner, inside)
            if isinstance(stmt, For):
                self._last_use |= dict.fromkeys(inside[-1], next(self._clock))

    def body(self, body: Body) -> Body:
        made = []
        for stmt in body:
            roots = own_nodes(stmt)
            own = {x: self._inlined[x] for x in find(Temp, roots) if x in self._inlined}
            stmt = with_nodes(stmt, substitute_all(roots, own)) if own else stmt
            if isinstance(stmt, Let) and self._may_inline(stmt.name, stmt.value):
                self._inlined[stmt.name] = stmt.value
            else:
                made.append(_plainly(map_bodies(stmt, self.body)))
        return tuple(made)

    def _may_inline(self, name: Node, value: Expr) -> bool:
        if isinstance(name, Var):
            return False
        born, last = self._born[name][0], self._last_use.get(name, 0)
        found = nodes([value])
        for times in (self._writes[x.buffer] for x in found if isinstance(x, Load)):
            if bisect(times, born) < bisect_left(times, last):
                return False
        if is_variable(value) and not isinstance(name, Named):
            return True
        is_short = sum(isinstance(x, Op) for x in found) < MAX_OPERATIONS
        is_free = not isinstance(name, Named) or name in self._copied
        return (
            self._uses[name] == 1
            and is_short
            and is_free
            and (name in self._copied or not is_rarely(value))
        )


def _repeats(node: Node) -> bool:
    """Whether its operands are better named: C has them twice, or they are part of an index."""
    return isinstance(node, Poly) or (is_rarely(node) and node.dtype.lanes > 1)


def _plainly(stmt: Stmt) -> Stmt:
    match stmt:
        case If(Op(name="not", operands=(test,)), body, otherwise) if otherwise:
            return replace(stmt, condition=test, body=otherwise, otherwise=body)
    return stmt
