"""Value numbering: each operation and each load gets a name, and none is made twice.

    n = a[i] + 1                     t1 = a[i]
    if a[i] + 1 < 0: fail    ->      t2 = t1 + 1; n = t2
    b[n] = a[i]                      t3 = t2 < 0
                                     if t3: fail
                                     b[t2] = t1

What is stored is known to the loads after it, and a test's outcome to the code that it guards.
Constants, indices, and the first side of a `rarely` stay where they are.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from cinnlite.ir.expr import (
    FALSE,
    TRUE,
    Const,
    Expr,
    Index,
    Named,
    Op,
    Temp,
    const,
    constant_value,
    index_value,
)
from cinnlite.ir.index import Measured, Poly, Var, poly
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Allocate,
    Block,
    Body,
    Buffer,
    Code,
    Extern,
    For,
    Hand,
    If,
    Let,
    Load,
    Produce,
    Reserve,
    Run,
    Stmt,
    Store,
    all_nodes,
    assign,
    map_nodes,
    own_nodes,
    statements,
    transform,
    with_nodes,
)
from cinnlite.ir.walk import find, is_rarely, nodes, rebuilt, rewrite, usual_nodes
from cinnlite.schedules.scalar.flow import allocated, are_apart, falls_through, targets_of, written

MAX_SPLIT = 16  # elements


def split_arrays(body: Body) -> Body:
    """Each element of a small array becomes a variable, if all its indices are constants."""
    small = {x for x in allocated(body) if x.size and 0 < (x.size.constant or 0) <= MAX_SPLIT}
    calls = (x for x in statements(body) if isinstance(x, Run | Extern))
    small -= {x.buffer for call in calls for x in own_nodes(call) if isinstance(x, Load)}
    for load in find(Load, all_nodes(body)) if small else ():
        if load.buffer in small and load.offset.constant not in range(_length(load.buffer)):
            small.remove(load.buffer)
    parts = {x: [replace(x, size=None) for _ in range(_length(x))] for x in small}

    def element(node: Node) -> Node:
        if isinstance(node, Load) and node.buffer in parts:
            return parts[node.buffer][node.offset.offset].at(predicate=node.predicate)
        return node

    def allocation(stmt: Stmt) -> Body:
        is_split = isinstance(stmt, Allocate) and stmt.buffer in parts
        return tuple(map(Allocate, parts[stmt.buffer])) if is_split else (stmt,)  # type: ignore[union-attr]

    return transform(map_nodes(body, lambda x: rewrite(x, element)), allocation) if small else body


def _length(array: Buffer) -> int:
    return array.size.offset if array.size else 1


def number_values(body: Body) -> Body:
    return tuple(_Numberer().body(body, _Known({}, {})))


class _Known(NamedTuple):
    """At one place: the names and the outcomes of expressions, and what memory holds."""

    values: dict[Any, Expr]
    memory: dict[Load, Expr]

    def copy(self) -> _Known:
        return _Known(self.values.copy(), self.memory.copy())

    def forget(self, buffers: set[Buffer]) -> None:
        for load in [load for load in self.memory if load.buffer in buffers]:
            del self.memory[load]


class _Numberer:
    def __init__(self) -> None:
        self._new: dict[Any, Any] = {}  # what stands for each name and each buffer that is bound
        self._definitions: dict[Expr, Expr] = {}
        self._loops: list[For] = []  # around the present statement

    def body(self, body: Body, known: _Known) -> list[Stmt]:
        made: list[Stmt] = []
        for stmt in body:
            made += self._statement(stmt, known, made)
            if not falls_through(tuple(made[-1:])):
                break
        return made

    def _statement(self, stmt: Stmt, known: _Known, lets: list[Stmt]) -> list[Stmt]:
        def value(node: Any, name: Temp | None = None) -> Any:
            return self._value(node, known, lets, name)

        def place(load: Load) -> Load:
            buffer = self._new.get(load.buffer, load.buffer)
            return Load(load.dtype, buffer, *map(value, load.args))

        match stmt:
            case Produce(_, body):
                return self.body(body, known)
            case Allocate(buffer):  # a step that is in line twice has the same ones twice
                self._new[buffer] = replace(buffer) if buffer in self._new else buffer
                return [Allocate(self._new[buffer])]
            case Let(Var() as name, index):
                self._new[name] = self._size(name, value(index), known, lets)
                return []
            case Let(Temp() as name, given):
                self._new[name] = value(given, name)
                return []
            case Store(writes):
                pairs = [pair for x in writes for pair in zip(x.targets, x.values, strict=True)]
                pairs = [(place(target), value(x, _name_for(target))) for target, x in pairs]
                return [made for pair in pairs for made in self._store(*pair, known)]
            case If():
                return self._branch(stmt, value(stmt.condition), known)
            case For():
                stop = value(stmt.stop)
                known.forget(self._written(stmt.body))
                self._loops.append(replace(stmt, stop=stop))
                inside = tuple(self.body(stmt.body, known.copy()))
                return [replace(self._loops.pop(), body=inside)]
            case Block():
                inside = tuple(self.body(stmt.body, known.copy()))
                known.forget(written(inside))
                return [replace(stmt, body=inside)]
            case Reserve() | Hand():
                return [
                    with_nodes(stmt, [place(x) for x in own_nodes(stmt) if isinstance(x, Load)])
                ]
            case Run() | Extern():
                own = [place(x) if isinstance(x, Load) else value(x) for x in own_nodes(stmt)]
                stmt = with_nodes(stmt, own)
                known.forget({target.buffer for target in targets_of(stmt)})
        return [stmt]

    def _size(self, name: Var, value: Expr, known: _Known, lets: list[Stmt]) -> Poly:
        """One from data keeps a variable, which knows its range."""
        if not isinstance(name, Measured) or not isinstance(value, Temp):
            return _as_index(value)
        if (key := (value, name.trips)) not in known.values:
            variable = Measured(name.name, name.estimate, name.trips)
            known.values[key] = index_value(poly(variable))
            lets.append(Let(variable, value))
        return _as_index(known.values[key])

    def _written(self, body: Body) -> set[Buffer]:
        return {self._new.get(buffer, buffer) for buffer in written(body)}

    def _store(self, target: Load, value: Expr, known: _Known) -> Iterator[Stmt]:
        if target.predicate is FALSE or known.memory.get(target) is value:
            return
        for load in [load for load in known.memory if load.buffer is target.buffer]:
            if not are_apart(load, target, self._loops):
                del known.memory[load]
        if target.predicate is TRUE and target.buffer.role != "least":
            known.memory[target] = value
        yield assign(target, value)

    def _branch(self, stmt: If, test: Expr, known: _Known) -> list[Stmt]:
        if (taken := constant_value(test)) is not None:
            return self.body(stmt.body if taken else stmt.otherwise, known)
        arms = []
        for arm, outcome in (stmt.body, TRUE), (stmt.otherwise, FALSE):
            own = known.copy() if arm else _Known({}, {})
            self._assume(test, outcome, own)
            arms.append(tuple(self.body(arm, own)))
        for arm, other in zip(arms, (FALSE, TRUE), strict=True):
            known.forget(written(arm)) if falls_through(arm) else self._assume(test, other, known)
        return [replace(stmt, condition=test, body=arms[0], otherwise=arms[1])]

    def _assume(self, test: Expr, outcome: Expr, known: _Known) -> None:
        pending = [(test, outcome)]
        for test, outcome in pending:
            known.values[test] = outcome
            match self._definitions.get(test):
                case Op(name="not", operands=(operand,)):
                    pending.append((operand, ~outcome))
                case Op(name=name) as both if name == ("and" if outcome is TRUE else "or"):
                    pending += [(x, outcome) for x in both.operands if x not in known.values]

    def _value(self, root: Node, known: _Known, lets: list[Stmt], name: Temp | None) -> Any:
        new: dict[Node, Any] = {}
        every = nodes([root])
        usual = set(usual_nodes([root]) if any(map(is_rarely, every)) else every)
        for node in every:
            args = [new[arg] for arg in node.args]
            made: Any
            if isinstance(node, Load):
                made = Load(node.dtype, self._new.get(node.buffer, node.buffer), *args)
            elif isinstance(node, Poly):
                made = rebuilt(
                    node, [x if isinstance(x, Temp | Var) else _as_index(x) for x in args]
                )
            else:
                made = self._folded(self._new[node] if node in self._new else rebuilt(node, args))
            table: dict[Any, Expr] = known.memory if isinstance(made, Load) else known.values
            if made in table:
                made = table[made]
            elif _needs_name(made) and (node in usual or isinstance(made, Load)):
                made = self._bound(made, name if node is root else None, table, lets)
            new[node] = known.values.get(made, made)
        return new[root]

    def _bound(
        self, value: Any, name: Temp | None, table: dict[Any, Expr], lets: list[Stmt]
    ) -> Temp:
        if name is None or name in self._definitions or name.dtype != value.dtype:
            name = Temp(value.dtype, "t") if name is None else type(name)(value.dtype, name.name)
        self._definitions[name] = value
        if not (isinstance(value, Load) and value.buffer.role == "least"):
            table[value] = name
        lets.append(Let(name, value))
        return name

    def _folded(self, node: Any) -> Any:
        """The rules that must look behind the names of the operands."""
        if not isinstance(node, Op) or node.dtype.lanes > 1:
            return node
        first, *others = node.operands
        match node.name, self._definitions.get(first), others:
            case "not", Op(name="not", operands=(operand,)), []:
                return operand
            case "ne", Op(name="cast", operands=(operand,)), [Const(value=0)]:
                return operand if operand.dtype.is_bool else node
            case "lt" | "le" | "eq" | "ne", _, [Const(value=b)] if isinstance(first, Const):
                return const(getattr(operator, node.name)(first.value, b), node.dtype)
            case "any", _, [] if isinstance(first, Const):
                return first
            case "select", _, [then, otherwise] if node.dtype.is_bool and otherwise in (
                first,
                FALSE,
            ):
                return first & then
            case "select", _, [then, otherwise] if node.dtype.is_bool and then in (first, TRUE):
                return first | otherwise
        return node


def _name_for(target: Load) -> Temp | None:
    is_own = target.buffer.is_named and target.buffer.size is None
    return Named(target.dtype, target.buffer.name) if is_own else None


def _needs_name(node: Node) -> bool:
    is_spread = isinstance(node, Op) and node.name == "broadcast"
    return isinstance(node, Expr) and not (
        is_spread or isinstance(node, Temp | Const | Index | Code)
    )


def _as_index(value: Node) -> Poly:
    if isinstance(value, Const):
        return poly(int(value.value))
    return value.poly if isinstance(value, Index) else poly(value)
