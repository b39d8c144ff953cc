"""Index-set splitting: cut a loop's range into subloops that have no select and no division.

    for j in range(n + m):                        for j in range(n): ... a[j]
        ... select(j < n, a[j], b[j - n])    ->   for j in range(m): ... b[j]

    for j in range(n * m):                        for jp in range(n):
        ... a[j // m, j % m]                 ->       for j in range(m): ... a[jp, j]

Only vector loops are split. A select that is the same for all of such a loop is unswitched: it
becomes an `If` around the loop. Thin borders are left to `partition`, which needs less code.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cinnlite.ir.expr import FALSE, TRUE, Call, Expr, NonNegative, Op, conjunction, nonnegative
from cinnlite.ir.index import (
    MAX_ELEMENTS,
    MAX_INDEX,
    ZERO,
    IndexOp,
    Monomial,
    Poly,
    Size,
    Var,
    maximum,
    minimum,
    poly,
    upper,
)
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Body,
    For,
    If,
    Load,
    Stmt,
    Store,
    all_nodes,
    as_one_reduction,
    map_bodies,
    statements,
    substitute_in,
)
from cinnlite.ir.walk import find, nodes, postorder, substitute
from cinnlite.schedules.analysis.facts import Facts
from cinnlite.schedules.analysis.typical import DEFAULT_GUESS, Typical
from cinnlite.schedules.passes.prune import prune
from cinnlite.schedules.passes.unroll import with_own_buffers

#: Up to this many iterations are a thin border, or a period too short to have a loop of its own.
SHORT_RUN = 16
#: How many operations the subloops of a loop nest may add to it.
MAX_GROWTH = 400
#: Of the first and the last period's numbers, which go into each index of the subloops.
MAX_WEIGHT = 24
MAX_WRITTEN_OUT = 3  # periods
MAX_STEP = 4  # of an index that goes through periods: a longer one may step over whole periods
MAX_TILE = 128  # iterations of a vector loop that may be part of a register tile


class _Choice(NamedTuple):
    """Where `margin` is not negative, a body is the same with `then` put in; else `otherwise`."""

    margin: Poly
    then: dict[Node, Node]
    otherwise: dict[Node, Node]
    joins: bool  # whether it chooses between two tensors, and is no mere guard


def split_index_sets(body: Body, facts: Facts) -> Body:
    return tuple(new for stmt in body for new in _Splitter(stmt).statement(stmt, facts, ()))


class _Splitter:
    def __init__(self, nest: Stmt) -> None:
        sizes = find(Size, all_nodes((nest,)))
        self.typical = Typical({size: size.estimate or DEFAULT_GUESS for size in sizes})
        #: The products of sizes that the nest computes as it is, and so are known to fit.
        self.products = [
            _sizes(m) for p in find(Poly, all_nodes((nest,))) for m, _ in p.terms if m[1:]
        ]
        self.room = MAX_GROWTH

    def body(self, body: Body, facts: Facts, around: tuple[For, ...]) -> Body:
        return tuple(new for stmt in body for new in self.statement(stmt, facts, around))

    def statement(self, stmt: Stmt, facts: Facts, around: tuple[For, ...]) -> Body:
        is_whole = isinstance(stmt, For) and (stmt.reduces or stmt.kind in ("vector", "unrolled"))
        if is_whole or isinstance(stmt, Store):
            return self._branches((stmt,), facts, around, is_new=False)
        return self._enter(stmt, facts, around)

    def _enter(self, stmt: Stmt, facts: Facts, around: tuple[For, ...]) -> Body:
        if isinstance(stmt, If):
            body = self.body(stmt.body, facts.assuming(stmt.condition), around)
            otherwise = self.body(stmt.otherwise, facts.assuming(~stmt.condition), around)
            return (If(stmt.condition, body, otherwise),)
        if isinstance(stmt, For):
            if stmt.kind == "unrolled" or (stmt.kind == "vector" and _is_in_tile(stmt, around)):
                return (stmt,)
            if stmt.kind == "vector":
                subloops = self._split(stmt, (), facts, around)
                return (
                    as_one_reduction(subloops) if stmt.reduces and len(subloops) > 1 else subloops
                )
            facts, around = facts.inside(stmt.var, stmt.stop), (*around, stmt)
        return (map_bodies(stmt, lambda body: self.body(body, facts, around)),)

    def _branches(self, body: Body, facts: Facts, around: tuple[For, ...], is_new: bool) -> Body:
        """`body` in a branch for each way that the loops around it choose."""
        inner = _loop_variables(body)
        for choice in _choices(body, extrema=False):
            if inner.isdisjoint(choice.margin.free) and self._is_worth(choice, around):
                condition = facts.simplify(nonnegative(choice.margin))
                if condition is TRUE or condition is FALSE:
                    taken = choice.then if condition is TRUE else choice.otherwise
                    return self._branches(substitute_in(body, taken), facts, around, True)
                if sides := self._sides(body, choice):
                    then, otherwise = (
                        self._branches(side, facts.assuming(holds), around, True)
                        for side, holds in zip(sides, (condition, ~condition), strict=True)
                    )
                    return (If(condition, then, otherwise),)
                break
        body = prune(body, facts) if is_new else body
        return tuple(new for stmt in body for new in self._enter(stmt, facts, around))

    def _split(
        self, loop: For, margins: tuple[Poly, ...], facts: Facts, around: tuple[For, ...]
    ) -> Body:
        """The iterations of `loop` where none of `margins`, each linear in it, is negative."""
        first, stop = _range(loop, margins, facts)
        if margins and facts.proves(first - stop):
            return ()
        inside = facts.inside(loop.var, loop.stop).assuming(*map(nonnegative, margins))
        for choice in _choices(loop.body, extrema=True):
            margin = self._linear(choice.margin, loop, inside)
            if margin is not None and (margins or self._is_worth(choice, (*around, loop))):
                if not (sides := self._sides(loop.body, choice)):
                    break
                then, otherwise = (
                    self._split(replace(loop, body=side), (*margins, limit), facts, around)
                    for side, limit in zip(sides, (margin, -1 - margin), strict=True)
                )
                subloops = otherwise + then if _slope(margin, loop) > 0 else then + otherwise
                is_many = len(list(statements(subloops))) > 8  # then one test skips them all
                return (
                    _provided(nonnegative(stop - first - 1), subloops, facts)
                    if is_many
                    else subloops
                )
        quotient = self._slowest(loop, inside)
        if quotient is not None and _weight_at(quotient, loop.var, first, stop) <= MAX_WEIGHT:
            divisors = [op.operands[1] for op in find(IndexOp, [quotient]) if _quotient(op)]
            runs = conjunction([nonnegative(d - 1) for d in divisors if inside.is_positive(d)])
            subloops = self._periods(loop, margins, quotient, facts.assuming(runs), around)
            return _provided(runs, subloops, facts)
        if not margins:
            return (loop,)
        body = substitute_in(prune(loop.body, inside), {loop.var: first + loop.var})
        return prune((replace(loop, stop=stop - first, body=with_own_buffers(body)),), facts)

    def _slowest(self, loop: For, inside: Facts) -> IndexOp | None:
        """The quotient in `loop` that lasts longest, of those that last long enough."""
        lengths: dict[IndexOp, int] = {}
        for quotient in filter(None, map(_quotient, find(IndexOp, all_nodes(loop.body)))):
            (a, b), number = quotient.operands, Var("number")
            margin = None if loop.var in b.free else self._linear(a - b * number, loop, inside)
            if margin and (step := abs(_slope(margin, loop))) <= MAX_STEP and inside.is_positive(b):
                length = -(margin.slope(number) or ZERO) // step
                if length.constant is None or length.constant > SHORT_RUN:
                    lengths[quotient] = self.typical(length)
        return max(lengths, key=lengths.__getitem__, default=None)

    def _periods(
        self,
        loop: For,
        margins: tuple[Poly, ...],
        quotient: IndexOp,
        facts: Facts,
        around: tuple[For, ...],
    ) -> Body:
        """The same iterations, in a subloop for each value of `quotient`."""
        (a, b), (first, stop) = quotient.operands, _range(loop, margins, facts)
        rises = _slope(facts.without_quotients(a, loop.var), loop) > 0
        low, high = (
            facts.simplify(substitute(poly(quotient), {loop.var: end}))
            for end in ((first, stop - 1) if rises else (stop - 1, first))
        )

        def period(value: Poly, facts: Facts) -> Body:
            known: dict[Node, Node] = {}
            for op in find(IndexOp, all_nodes(loop.body)):
                if _quotient(op) is quotient:
                    (top, bottom), whole = op.operands, value + _divided(op).offset
                    known[op] = whole if op.name == "floordiv" else top - whole * bottom
            ends = (a - value * b, (value + 1) * b - 1 - a)
            limits = (*margins, *(facts.without_quotients(end, loop.var) for end in ends))
            body = substitute_in(loop.body, known)
            return self._split(replace(loop, body=body), limits, facts, around)

        count = high - low + 1
        growth = (count.offset - 1) * _size(loop.body)
        if (
            low.constant is not None
            and count.constant in range(MAX_WRITTEN_OUT + 1)
            and growth <= self.room
        ):
            self.room -= growth
            return tuple(new for n in range(count.offset) for new in period(low + n, facts))
        var = Var(f"{loop.var.name}p")
        body = period(low + var, facts.inside(var, count))
        return (For(var, count, body, reduces=loop.reduces, most=facts.greatest(count)),)

    def _linear(self, margin: Poly, loop: For, inside: Facts) -> Poly | None:
        """`margin` with a constant slope in `loop`, if it can be had without risk of overflow."""
        if loop.var not in margin.free or not _loop_variables(loop.body).isdisjoint(margin.free):
            return None
        margin = inside.without_quotients(margin, loop.var)
        for monomial, coefficient in margin.terms:
            sizes = _sizes(monomial)
            is_new = sizes.total() > 1 and not any(sizes <= known for known in self.products)
            if is_new or abs(coefficient) > (MAX_INDEX // MAX_ELEMENTS if sizes else MAX_ELEMENTS):
                return None
        return margin if (slope := margin.slope(loop.var)) and slope.constant else None

    def _is_worth(self, choice: _Choice, loops: Sequence[For]) -> bool:
        ranges = [(loop.var, loop.stop) for loop in loops]
        reaches = (upper(p, ranges) for p in (choice.margin + 1, -choice.margin))
        return choice.joins or all(p and self.typical(p) > SHORT_RUN for p in reaches)

    def _sides(self, body: Body, choice: _Choice) -> tuple[Body, ...]:
        """`body` either way, unless there is no room for both."""
        sides = substitute_in(body, choice.then), substitute_in(body, choice.otherwise)
        growth = sum(map(_size, sides)) - _size(body)
        if growth > self.room:
            return ()
        self.room -= growth
        return sides


def _choices(body: Body, extrema: bool) -> Iterator[_Choice]:
    """What the selects in `body` ask of indices, and its `extrema` too: outermost first."""
    order = nodes(all_nodes(tuple(s for s in statements(body) if isinstance(s, Store))))
    loading: set[Node] = set()
    for node in order:
        if isinstance(node, Load) or not loading.isdisjoint(node.args):
            loading.add(node)
    for node in reversed(order):
        if isinstance(node, Op) and node.name == "select":
            joins = loading.issuperset(node.operands[1:]) and node.operands[0] not in loading
            for test in postorder(node.operands[:1], _logic):
                if isinstance(test, NonNegative):
                    yield _Choice(
                        test.poly, {test: TRUE, ~test: FALSE}, {test: FALSE, ~test: TRUE}, joins
                    )
        elif extrema and isinstance(node, IndexOp) and node.name in ("min", "max"):
            a, b, *rest = node.operands
            margin = a - b if node.name == "max" else b - a
            yield _Choice(
                margin, {node: node.rebuild([a, *rest])}, {node: node.rebuild([b, *rest])}, False
            )


def _logic(node: Expr) -> Sequence[Expr]:
    return node.operands if isinstance(node, Op) and node.name in ("and", "or", "not") else ()


def _divided(op: IndexOp) -> Poly:
    """The quotient that goes with a division or a remainder, as one division where it can be."""
    a, b = op.operands
    for monomial, coefficient in a.terms if b.constant else ():
        match monomial, coefficient:
            case (IndexOp(name="floordiv", operands=(top, bottom)) as inner,), 1 if bottom.constant:
                return (top + (a - inner) * bottom) // (bottom * b)
    return a // b


def _quotient(op: IndexOp) -> IndexOp | None:
    """The division that tells which of its periods `op` is in, if it has periods."""
    whole = _divided(op) if op.name in ("floordiv", "mod") else ZERO
    atom = (whole - whole.offset).atom
    return atom if isinstance(atom, IndexOp) and atom.name == "floordiv" else None


def _weight_at(quotient: IndexOp, var: Var, *ends: Poly) -> int:
    return sum(substitute(poly(quotient), {var: end}).weight for end in ends)


def _slope(margin: Poly, loop: For) -> int:
    return (margin.slope(loop.var) or ZERO).offset


def _range(loop: For, margins: Sequence[Poly], facts: Facts) -> tuple[Poly, Poly]:
    """The first iteration where none of `margins` is negative, and the one after the last."""
    lines = [(_slope(p, loop), substitute(p, {loop.var: ZERO})) for p in margins]
    first = maximum(0, *(-(base // slope) for slope, base in lines if slope > 0))
    stop = minimum(loop.stop, *(base // -slope + 1 for slope, base in lines if slope < 0))
    return facts.simplify(first), facts.simplify(stop)


def _provided(condition: Expr, body: Body, facts: Facts) -> Body:
    return body if facts.excludes(~condition) else (If(condition, body),)


def _sizes(monomial: Monomial) -> Counter[Node]:
    """The factors that only sizes bound. A quotient by a size just undoes a product with it."""
    fixed = (a for a in monomial if a.free and all(isinstance(var, Size) for var in a.free))
    return Counter(
        a
        for a in fixed
        if not (isinstance(a, IndexOp) and a.name == "floordiv" and a.operands[1].args)
    )


def _is_in_tile(loop: For, around: Sequence[For]) -> bool:
    is_short = loop.most is not None and loop.most <= MAX_TILE
    return is_short and not loop.reduces and any(other.reduces for other in around[-1:])


def _loop_variables(body: Body) -> set[Node]:
    return {stmt.var for stmt in statements(body) if isinstance(stmt, For)}


def _size(body: Body) -> int:
    """Roughly how many operations it takes to write `body` out."""
    found = find(Expr, all_nodes(body))
    return sum(op.weight for op in map(poly, find(IndexOp, all_nodes(body)))) + sum(
        20 if isinstance(e, Call) else isinstance(e, Op | Load) and not e.dtype.is_bool
        for e in found
    )
