"""Whether a select on scalars becomes a branch or a blend. The trace has masked each short `if`.

    t = exp(x)                      if a > 0: v = exp(x)
    v = t if a > 0 else 0     ->    else: v = 0

A branch spares the work that only one side needs, and lets the next trip start before a slow test
has ended. A blend cannot be mispredicted, and gcc makes none for floats by itself.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from cinnlite.ir.expr import FALSE, TRUE, Expr, Op, Temp, broadcast, lane, op, select
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Allocate,
    Body,
    Buffer,
    For,
    If,
    Let,
    Stmt,
    Store,
    Write,
    assign,
    map_bodies,
    own_nodes,
    statements,
)
from cinnlite.ir.walk import nodes, usual_nodes

COSTLY = 14  # operations, which take about as long as a wrong guess of a branch
_WEIGHTS = {"div": 4, "sqrt": 4, "select": 0}


def with_branches(body: Body) -> Body:
    """`body` has its values numbered, and must have that done again."""
    return _Brancher(body).body(body)


def with_blends(body: Body) -> Body:
    """For each select of floats in a loop, by a comparison of floats that nothing else uses."""
    uses, values = _uses(body), {x.name: x.value for x in statements(body) if isinstance(x, Let)}

    def blended(value: Expr) -> Expr:
        match value:
            case Op(name="select", operands=(test, *sides)) if uses[test] == 1:
                compared, dtype = values.get(test), value.dtype  # type: ignore[call-overload]
                if dtype.is_float and dtype.lanes == 1 and isinstance(compared, Op):
                    wide = dtype.with_lanes(16 // dtype.bytes)
                    is_extremum = {*compared.operands} == {*sides}
                    if all(x.dtype == dtype for x in compared.operands) and not is_extremum:
                        a, b, c, d = (broadcast(x, wide) for x in (*compared.operands, *sides))
                        return lane(select(op(compared.name, a, b), c, d), 0)
        return value

    def changed(body: Body, is_in_loop: bool = False) -> Body:
        return tuple(
            Let(x.name, blended(x.value))
            if isinstance(x, Let) and is_in_loop
            else map_bodies(x, lambda inner, x=x: changed(inner, is_in_loop or isinstance(x, For)))  # type: ignore[misc]
            for x in body
        )

    return changed(body)


def _uses(body: Body) -> Counter[Node]:
    return Counter(name for stmt in statements(body) for name in _names(*own_nodes(stmt)))


def _names(*roots: Node) -> Iterator[Node]:
    """Each as often as it is used."""
    used = (*roots, *(arg for node in nodes(roots) for arg in node.args))
    return (x for x in used if isinstance(x, Temp))


def _sides(value: Expr) -> list[tuple[Expr, Expr, Expr]]:
    """The ways to see it as a select."""
    match value:
        case Op(name="select", operands=(test, then, otherwise)) if value.dtype.lanes == 1:
            return [(test, then, otherwise)]
        case Op(name="and" | "or" as name, operands=(a, b)) if value.dtype == TRUE.dtype:
            return [(x, y, FALSE) if name == "and" else (x, TRUE, y) for x, y in ((a, b), (b, a))]
    return []


class _Brancher:
    def __init__(self, body: Body) -> None:
        self._uses = _uses(body)
        self._values: dict[Node, Expr] = {
            x.name: x.value for x in statements(body) if isinstance(x, Let)
        }

    def body(self, body: Body) -> Body:
        """From the last statement back, so that a branch takes all that only it needs."""
        left: set[Node] = {x.name for x in body if isinstance(x, Let) and isinstance(x.value, Op)}
        made: list[Stmt] = []
        for stmt in reversed(body):
            if isinstance(stmt, Let) and isinstance(stmt.value, Op):
                made[:0] = self._let(stmt, body, left) if stmt.name in left else ()
            else:
                made[:0] = self._store(stmt, left) or [map_bodies(stmt, self.body)]
        return tuple(made)

    def _let(self, let: Let, body: Body, left: set[Node]) -> Body:
        for test, *sides in _sides(let.value):
            own = [self._only_for(side, left) for side in sides]
            if max(map(self._cost, own)) >= COSTLY:
                variable = Buffer(let.name.name, let.value.dtype, None).at()
                then, otherwise = (
                    self.body(
                        (
                            *(x for x in body if isinstance(x, Let) and x.name in names),
                            assign(variable, side),
                        )
                    )
                    for names, side in zip(own, sides, strict=True)
                )
                left.difference_update(*own)
                branch = If(test, then, otherwise, is_lopsided=False)
                return Allocate(variable.buffer), branch, Let(let.name, variable)
        return (let,)

    def _store(self, stmt: Stmt, left: set[Node]) -> Body:
        """One that puts back the old value, unless a slow test holds."""
        match stmt:
            case Store((Write((target,), (value,)),)) if target.buffer.size and value in left:
                for test, *sides in _sides(self._values[value])[:1]:
                    is_slow = self._cost(self._only_for(test, left)) >= COSTLY
                    if (
                        is_slow
                        and self._uses[value] == 1
                        and target in map(self._values.get, sides)
                    ):
                        left.remove(value)
                        then, otherwise = ((assign(target, side),) for side in sides)
                        return (If(test, then, otherwise, is_lopsided=False),)
        return ()

    def _only_for(self, root: Expr, among: set[Node]) -> set[Node]:
        """The names that nothing needs but one use of `root`."""
        found, seen, pending = set[Node](), Counter[Node](), [*_names(root)]
        for name in pending:
            seen[name] += 1
            if name in among and seen[name] == self._uses[name]:
                found.add(name)
                pending += _names(self._values[name])
        return found

    def _cost(self, names: set[Node]) -> int:
        found = usual_nodes(self._values[name] for name in names)
        return sum(_WEIGHTS.get(x.name, 1) for x in found if isinstance(x, Op))
