"""Hoisting bounds checks: an index that moves evenly is in range throughout if it is at both ends.

for i in range(n):                     if 0 <= k < m and 0 <= k + n - 1 < m:
    if not -m <= k + i < m: fail   ->      for i in range(n): s += a[k + i]
    s += a[k + i]                      else:
                                           the loop as it was
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import FALSE, Const, Expr, Index, Op, Temp, conjunction, const, index_value
from cinnlite.ir.index import ENDLESS, ZERO, poly
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import Body, For, If, Let, Load, Run, Stmt, statements, transform
from cinnlite.ir.walk import nodes, substitute
from cinnlite.schedules.scalar.flow import allocated, with_new_targets, written

MAX_STATEMENTS = 120  # of a loop that is there twice
_LIMIT = 2**31  # of a step and of a count, so that their product cannot wrap
_ZERO = const(0, INT64)


def hoist_checks(body: Body) -> Body:
    """`body` has its values numbered, and must have that done again."""
    values = {x.name: x.value for x in statements(body) if isinstance(x, Let)}
    return transform(body, lambda x: _versions(x, values) if isinstance(x, For) else (x,))


def _versions(loop: For, values: dict[Any, Expr]) -> Body:
    inside = list(statements(loop.body))
    is_innermost = not any(isinstance(x, For | Run) for x in inside)
    is_plain = is_innermost and loop.kind == "serial" and loop.stop is not ENDLESS
    if not is_plain or len(inside) > MAX_STATEMENTS:
        return (loop,)
    lets = [x for x in inside if isinstance(x, Let)]
    lines = _Lines(loop, lets)
    checks = {let.name: pair for let in lets if (pair := _check(let.value, values, lines))}
    if not checks:
        return (loop,)
    indices: dict[Node, tuple[Expr, Expr]] = {
        index: lines.of(index) or (index, index) for index, _ in checks.values()
    }
    starts: dict[Node, Temp] = {index: Temp(INT64, "first") for index in indices if index in values}

    def unchecked(stmt: Stmt) -> Body:
        match stmt:
            case Let(name, Op(name="lt", operands=(index, Const(value=0)))) if index in indices:
                return (Let(name, FALSE),)
            case Let(name) if name in starts and isinstance(step := indices[name][1], Const):
                return (Let(name, index_value(poly(loop.var) * step.value + starts[name])),)
        return (Let(stmt.name, FALSE) if isinstance(stmt, Let) and stmt.name in checks else stmt,)

    count = index_value(loop.stop)
    tests = [count.bitcast("u") < _LIMIT] if (loop.stop.constant or _LIMIT) >= _LIMIT else []
    for index, size in dict.fromkeys(checks.values()):
        start, step = indices[index]
        start = starts.get(index, start)
        is_modest = isinstance(step, Const) and abs(step.value) < _LIMIT
        tests += [] if is_modest else [(step + _LIMIT).bitcast("u") < 2 * _LIMIT]
        last = loop.stop - 1
        span = (
            index_value(last * step.value)
            if isinstance(step, Const) and is_modest
            else step * index_value(last)
        )
        ends = start, _sum(start, span)
        tests += [end.bitcast("u") < size.bitcast("u") for end in ends]
    fast = replace(loop, body=with_new_targets(transform(loop.body, unchecked)))
    firsts = (Let(name, indices[index][0]) for index, name in starts.items())
    return *firsts, If(conjunction(tests), (fast,), (loop,))


def _check(test: Expr, values: dict[Any, Expr], lines: _Lines) -> tuple[Expr, Expr] | None:
    """The index and the size, if `test` is whether one that moves evenly lies outside one."""
    if (
        not isinstance(test, Op)
        or test.name != "le"
        or test.operands[0].dtype != INT64.with_kind("u")
    ):
        return None
    size, index = (values.get(x, x).bitcast("i") for x in test.operands)
    line, limit = lines.of(index), lines.of(size)
    is_size = isinstance(size, Index) or (isinstance(size, Const) and size.value >= 0)
    is_size &= not isinstance(size, Index) or size.poly.is_nonnegative
    return (index, limit[0]) if line and limit and limit[1] is _ZERO and is_size else None


class _Lines:
    """The int64s of a loop that are `start + step * var`, where both are known before it."""

    def __init__(self, loop: For, lets: list[Let]) -> None:
        self._var, self._changed = loop.var, written(loop.body) | allocated(loop.body)
        self._known: dict[Node, tuple[Expr, Expr] | None] = {}
        for let in lets:
            self._known[let.name] = self.of(let.value)

    def of(self, value: Node) -> tuple[Expr, Expr] | None:
        match value:
            case _ if value in self._known:
                return self._known[value]
            case Expr(dtype=dtype) if dtype != INT64:
                return None
            case Const() | Temp():
                return value, _ZERO
            case Load(buffer=buffer) if buffer.size is None and buffer not in self._changed:
                return value, _ZERO
            case Index(poly=index) if self._known.keys().isdisjoint(nodes([index])):
                step, start = index.slope(self._var), substitute(index, {self._var: ZERO})
                return (index_value(start), index_value(step)) if step else None
            case Op(name="add" | "sub" | "mul" as name, operands=(a, b)):
                if not (first := self.of(a)) or not (second := self.of(b)):
                    return None
                (p, q), (r, s) = first, second
                if name == "add":
                    return _sum(p, r), _sum(q, s)
                if name == "sub":
                    return p - r, q if s is _ZERO else q - s
                if q is _ZERO or s is _ZERO:
                    return _product(p, r), _sum(_product(p, s), _product(q, r))
        return None


def _sum(a: Expr, b: Expr) -> Expr:
    return b if a is _ZERO else a if b is _ZERO else a + b


def _product(a: Expr, b: Expr) -> Expr:
    one = const(1, INT64)
    return _ZERO if a is _ZERO or b is _ZERO else b if a is one else a if b is one else a * b
