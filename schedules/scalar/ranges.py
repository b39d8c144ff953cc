"""Range analysis: an interval for each integer, and the tests that those decide.

    low, high = 0, 1000                       low, high = 0, 1000
    while low < high:                         while low < high:
        if low + high overflows: fail   ->        middle = (low + high) // 2
        middle = (low + high) // 2                if middle >= 1000: fail
        if not -1000 <= middle < 1000: fail       ...

A test narrows its operands on each way that it opens. A loop is analysed again until the intervals
of its variables stop growing, which they do in a few large steps.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cinnlite.ir.control import Target
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import (
    CHOICES,
    OVERFLOWS,
    Const,
    Expr,
    Index,
    NonNegative,
    Op,
    Temp,
    const,
    op,
)
from cinnlite.ir.index import ENDLESS, MAX_ELEMENTS, IndexOp, Poly, Var, unclamped
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Allocate,
    Block,
    Body,
    Fail,
    For,
    Goto,
    If,
    Let,
    Load,
    Stmt,
    Store,
    Write,
    own_nodes,
    with_nodes,
)
from cinnlite.ir.walk import rebuilt
from cinnlite.schedules.scalar import intervals
from cinnlite.schedules.scalar.flow import is_variable, targets_of, written
from cinnlite.schedules.scalar.intervals import Interval

#: The intervals of names, expressions and variables at one place. None where it is never reached.
State = dict[Any, Interval]

MAX_DEPTH = 4  # to which a test is taken apart


class Ranges:
    def __init__(self) -> None:
        #: The names that are never negative.
        self.nonnegative: set[Node] = set()
        self._definitions: dict[Node, Expr] = {}
        self._jumps: dict[Target, list[State]] = {}
        self._heads: dict[int, State] = {}  # the variables of each loop, as they were last found

    def simplified(self, body: Body) -> Body:
        """`body` has its values numbered."""
        return self._body(body, {})[0]

    def _body(self, body: Body, state: State | None) -> tuple[Body, State | None]:
        """The new body and the state after it. `state` is used up."""
        made: list[Stmt] = []
        for stmt in body:
            if state is not None:
                new, state = self._statement(stmt, state)
                made.append(new)
        return tuple(made), state

    def _statement(self, stmt: Stmt, state: State) -> tuple[Stmt, State | None]:
        match stmt:
            case Let(name, value):
                return Let(name, self._let(name, value, state)), state
            case If():
                return self._branch(stmt, state)
            case For():
                return self._loop(stmt, state)
            case Block(target, body):
                self._jumps[target] = []
                inside, after = self._body(body, state)
                return Block(target, inside), _joined(after, *self._jumps[target])
            case Goto(target):
                self._jumps[target].append(state)
                return stmt, None
            case Fail():
                return stmt, None
            case Allocate(buffer) if buffer.size is None and buffer.dtype.is_integer:
                state[buffer] = intervals.of(0, 0, buffer.dtype)
        for cell in filter(is_variable, targets_of(stmt)):
            state.pop(cell.buffer, None)
            if isinstance(stmt, Store) and cell is cell.buffer.at() and cell.dtype.is_integer:
                state[cell.buffer] = self._of(stmt.writes[0].values[0], state)
        if isinstance(stmt, Store):
            stmt = with_nodes(stmt, [self._decided(x, state) for x in own_nodes(stmt)])
        return stmt, state

    def _let(self, name: Node, value: Expr, state: State) -> Expr:
        self._definitions[name] = value
        if not value.dtype.is_inexact:
            low, high, *_ = state[name] = self._of(value, state)
            (self.nonnegative.add if low >= 0 else self.nonnegative.discard)(name)
            if low == high:
                return const(low, value.dtype)
        if not isinstance(value, Op):
            return value
        new: Any = rebuilt(value, [self._decided(x, state) for x in value.operands])
        return new  # type: ignore[no-any-return]

    def _decided(self, node: Any, state: State) -> Any:
        low, high, *_ = state.get(node, (0, 1, False)) if isinstance(node, Temp) else (0, 1, False)
        return const(low, node.dtype) if low == high else node

    def _branch(self, stmt: If, state: State) -> tuple[Stmt, State | None]:
        yes, no = (self._narrowed(stmt.condition, outcome, state) for outcome in (True, False))
        body, first = self._body(stmt.body, None if yes is None else state | yes)
        otherwise, second = self._body(stmt.otherwise, None if no is None else state | no)
        test = stmt.condition if (yes is None) == (no is None) else stmt.condition.like(no is None)
        return replace(stmt, condition=test, body=body, otherwise=otherwise), _joined(first, second)

    def _loop(self, loop: For, state: State) -> tuple[Stmt, State | None]:
        trips = self._of(loop.stop, state).high
        cap = self._of(unclamped(loop.stop) - 1, state).cap
        last = max(min(trips, MAX_ELEMENTS) - 1, 0)
        counter = {loop.var: intervals.of(0, last, INT64)._replace(cap=cap)}
        head = {x: state.pop(x) for x in written(loop.body) if x in state}
        head = _joined(head, self._heads.get(id(loop), head)) or {}
        while True:
            body, end = self._body(loop.body, state | head | counter)
            end = head if end is None else end
            new = {x: intervals.widened(head[x], end[x], x.dtype) for x in head if x in end}
            if new == head:
                self._heads[id(loop)] = head
                if loop.stop is ENDLESS:
                    return replace(loop, body=body, most=self._most_trips(body, head)), None
                return replace(loop, body=body), state | head
            head = new

    def _most_trips(self, body: Body, head: State) -> int | None:
        """A variable that each trip moves by one step cannot do so for longer than its interval."""
        for stmt in body:
            match stmt:
                case Store((Write((cell,), (value,)),)) if cell.buffer in head:
                    is_alone = cell.buffer not in written(tuple(x for x in body if x is not stmt))
                    match self._definitions.get(value):
                        case Op(name="add" | "sub", operands=(old, Const(value=1))) if is_alone:
                            low, high, *_ = head[cell.buffer]
                            is_narrow = high - low < min(2**31, 2**cell.dtype.bits - 1)
                            if self._definitions.get(old) is cell and is_narrow:
                                return high - low + 1
        return None

    def _of(self, node: Node, state: Mapping[Any, Interval]) -> Interval:
        dtype = node.dtype if isinstance(node, Expr) else INT64
        if (known := state.get(node)) is not None:
            return known
        match node:
            case Const(value=value):
                return intervals.of(int(value), int(value), dtype)
            case Var():
                return intervals.of(0, MAX_ELEMENTS, dtype)
            case Index(poly=p):
                return self._of(p, state)
            case NonNegative(poly=p) if (cap := self._of(p, state).cap) and (
                -1 - cap
            ).is_nonnegative:
                return intervals.ZERO
            case Op(name="lt" | "le", operands=(a, b)) if self._is_below(b, a, node.name, state):
                return intervals.ZERO
            case Op(name="lt" | "le", operands=(a, b)) if self._is_below(a, b, "le", state):
                return Interval(1, 1, True)
            case NonNegative(poly=p):
                return intervals.apply("le", [intervals.ZERO, self._of(p, state)], dtype)
            case Poly(terms=terms):
                return intervals.polynomial(terms, lambda atom: self._of(atom, state))
            case Load(buffer=buffer) if buffer in state and node is buffer.at():
                return state[buffer]
            case Op(name=name, operands=(test, *sides)) if name in CHOICES:
                return self._chosen(test, sides, state) or intervals.whole(dtype)
            case Op() if any(x.dtype.is_inexact for x in node.operands):
                return intervals.whole(dtype)
            case Op(name="sub") if divisor := self._divisor(node):
                return intervals.apply("rest", [self._of(x, state) for x in divisor], dtype)
            case Op(name=name) | IndexOp(name=name):
                return intervals.apply(name, [self._of(x, state) for x in node.args], dtype)
        return intervals.whole(dtype)

    def _is_below(self, value: Expr, limit: Expr, name: str, state: Mapping[Any, Interval]) -> bool:
        """Whether its cap shows that `limit`, which is made of sizes, is not `name` it."""
        if not isinstance(limit, Index) or not all(map(intervals.is_size, limit.poly.args)):
            return False
        cap = self._of(value, state).cap
        return bool(cap and (limit.poly - cap - int(name == "le")).is_nonnegative)

    def _divisor(self, difference: Op) -> tuple[Expr, Expr] | None:
        """The `a` and the `b` of `a - a / b * b`."""
        a, product = difference.operands
        match self._definitions.get(product):
            case Op(name="mul", operands=(quotient, b)) if self._definitions.get(quotient) is a / b:
                return a, b
        return None

    def _chosen(self, test: Expr, sides: list[Expr], state: Mapping[Any, Interval]) -> Any:
        found = []
        for side, outcome in zip(sides, (True, False), strict=True):
            if (narrowed := self._narrowed(test, outcome, state)) is not None:
                own = ChainMap(narrowed, state)  # type: ignore[arg-type]
                value, again = self._of(side, own), self._definitions.get(side)
                if isinstance(again, Op) and again.name in ("add", "sub", "neg"):
                    value = intervals.meet(value, self._of(again, own)) or value
                found.append(value)
        return intervals.join(*found) if found else None

    def _narrowed(
        self, test: Expr, outcome: bool, state: Mapping[Any, Interval], depth: int = 0
    ) -> State | None:
        """What else is known where `test` has that outcome. None if it cannot have it."""
        own = intervals.meet(self._of(test, state), Interval(int(outcome), int(outcome)))
        if own is None:
            return None
        found: State | None = {}
        match self._definitions.get(test, test) if depth < MAX_DEPTH else None:
            case Op(name="not", operands=(operand,)):
                found = self._narrowed(operand, not outcome, state, depth)
            case Op(name="and" | "or" as name, operands=(a, b)):
                goes_on = name == "and"  # the outcome of `a` that leaves it to `b`
                if (found := self._narrowed(a, goes_on, state, depth + 1)) is not None:
                    second = self._narrowed(b, outcome, ChainMap(found, state), depth + 1)  # type: ignore[arg-type]
                    found = None if second is None else found | second
                if outcome != goes_on:
                    found = _joined(found, self._narrowed(a, outcome, state, depth + 1))
            case Op(name=name, operands=(a, b)) if name in OVERFLOWS and not outcome:
                exact = intervals.exact(name[:3], self._of(a, state), self._of(b, state))
                found = exact and {op(name[:3], a, b): exact}
            case Op(name="lt" | "le" | "eq" | "ne" as name, operands=(a, b)) if a.dtype.is_integer:
                found = self._compared(name, outcome, a, b, state)
            case NonNegative(poly=p):
                found = self._compared("le", outcome, const(0, INT64), Index(INT64, p), state)
        return None if found is None else found | {test: own}

    def _compared(
        self, name: str, outcome: bool, a: Expr, b: Expr, state: Mapping[Any, Interval]
    ) -> State | None:
        pair = intervals.compared(name, outcome, self._of(a, state), self._of(b, state))
        found: State = {}
        for node, value in zip((a, b), pair or (), strict=False):
            found[node] = value
            match self._definitions.get(node, node):
                case Index(poly=p) if atom := (p - p.offset).atom:
                    inner: Node = atom
                    value = Interval(value.low - p.offset, value.high - p.offset)
                case Op(name="bitcast", operands=(inner,)) if inner.dtype.is_integer:
                    if value.low < 0 or value.high > inner.dtype.with_kind("i").limits[1]:
                        continue
                case _:
                    continue
            if (narrow := intervals.meet(self._of(inner, state), value)) is None:
                return None
            found[inner] = narrow
        return found if pair else None


def _joined(*states: State | None) -> State | None:
    reached = [state for state in states if state is not None]
    if not reached:
        return None
    first, *others = reached
    for other in others:
        first = {
            key: value if other[key] is value else intervals.join(value, other[key])
            for key, value in first.items()
            if key in other
        }
    return first
