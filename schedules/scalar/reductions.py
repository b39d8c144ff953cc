"""Reductions: the variables that a loop only adds to, or only keeps a least or a greatest value in.

The *family* of such a variable is all that is computed from it: names, and the variables that inner
loops and branches carry it in. Each is the variable folded with some items, and none is used
for anything else.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from cinnlite.ir.expr import Const, Expr, Index, Op, const, op
from cinnlite.ir.graph import Requirement
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Body,
    Buffer,
    Fail,
    If,
    Let,
    Load,
    Stmt,
    Store,
    Write,
    assign,
    own_nodes,
    statements,
)
from cinnlite.ir.walk import nodes
from cinnlite.schedules.scalar.flow import allocated


class Reduction(NamedTuple):
    variable: Buffer
    fold: str  # add, lesser or greater
    overflow: Requirement | None  # of a sum of Python's ints

    @property
    def start(self) -> Expr:
        """Of a part. A least value may be met twice, and if it is a NaN, no other replaces it."""
        return const(-0.0, self.variable.dtype) if self.fold == "add" else self.variable.at()

    def merge(self, part: Expr) -> Body:
        """An earlier part wins a tie, so they must be merged in order."""
        whole = self.variable.at()
        fails = [Fail(self.overflow)] if self.overflow else []
        test = [If(op("add_overflows", whole, part), (fail,)) for fail in fails]
        return *test, assign(whole, op(self.fold, part, whole))


def reduction_of(variable: Buffer, body: Body, nonnegative: Collection[Node]) -> Reduction | None:
    """`body` has its values numbered."""
    family = _Family(variable, body, nonnegative)
    if not all(map(family.allows, statements(body))) or len(family.folds) != 1:
        return None
    return Reduction(variable, family.folds.pop(), family.overflow)


class _Family:
    def __init__(self, variable: Buffer, body: Body, nonnegative: Collection[Node]) -> None:
        self._nonnegative, self._variables = nonnegative, {variable, *allocated(body)}
        self._members: set[Any] = {variable}
        #: The comparisons of a member with an item: the fold that each makes, the item, the member.
        self._tests: dict[Node, tuple[str, Expr, Expr]] = {}
        self._overflows: set[Node] = set()
        self.folds: set[str] = set()
        self.overflow: Requirement | None = None
        count = 0
        while count < (count := len(self._members)):
            for stmt in statements(body):
                match stmt:
                    case Let(name, value) if self._has(value):
                        self._members.add(name)
                    case Store((Write((target,), (value,)),)) if self._has(value):
                        self._members.add(target.buffer)

    def _has(self, *roots: Node) -> bool:
        return any((x.buffer if isinstance(x, Load) else x) in self._members for x in nodes(roots))

    def _is_value(self, node: Node) -> bool:
        return node in self._members and node not in self._tests and node not in self._overflows

    def allows(self, stmt: Stmt) -> bool:
        match stmt:
            case _ if not self._has(*own_nodes(stmt)):
                return True
            case Let(_, Load(buffer=buffer)):
                return buffer.size is None
            case Let(name, Op() as value):
                return self._is_test(name, value) or self._is_fold(value)
            case Store((Write((target,), (value,)),)):
                is_own = target.buffer.size is None and target.buffer in self._variables
                return is_own and self._is_value(value)
            case If(test, (Fail(requirement),), ()) if test in self._overflows:
                self.overflow = requirement
                return True
        return False

    def _is_test(self, name: Node, value: Op) -> bool:
        """Parts of a sum overflow only if the whole does, where no item is negative."""
        own = [x for x in value.operands if self._has(x)]
        if len(own) > 1:
            return False
        if value.name == "and" and (own[0] in self._tests or own[0] in self._overflows):
            self._overflows |= {name} if own[0] in self._overflows else set()
            self._tests |= {name: self._tests[own[0]]} if own[0] in self._tests else {}
        elif not self._is_value(own[0]):
            return False
        elif value.name == "add_overflows" and all(map(self._is_nonnegative, value.operands)):
            self._overflows.add(name)
        elif value.name == "lt" or (value.name == "le" and own[0].dtype.is_integer):
            a, b = value.operands
            self._tests[name] = ("lesser", a, b) if b is own[0] else ("greater", b, a)
        else:
            return False
        return True

    def _is_nonnegative(self, value: Expr) -> bool:
        if isinstance(value, Const | Index):
            return bool(value.value >= 0 if isinstance(value, Const) else value.poly.is_nonnegative)
        return value in self._nonnegative

    def _is_fold(self, value: Op) -> bool:
        """Where floats are compared, only a better item wins: a NaN never does."""
        kept = [self._is_value(x) if self._has(x) else None for x in value.operands]
        match value.name, kept, value.operands:
            case "select", [None, True, True], _:
                return True
            case ("add" | "sub", [True, None], _) | ("add", [None, True], _):
                fold = "add"
            case "lesser" | "greater" as fold, [None, True], _:
                pass
            case "lesser" | "greater" as fold, [True, None], _ if value.dtype.is_integer:
                pass
            case "select", _, (test, *sides) if list(self._tests.get(test, ()))[1:] == sides:
                fold = self._tests[test][0]
            case _:
                return False
        self.folds.add(fold)
        return True
