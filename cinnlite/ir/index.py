"""Indices and extents: int64 polynomials in one canonical form.

The atoms of a polynomial are variables, the four `IndexOp`s, and any other int64 expression,
about which nothing is known. Division rounds down, and dividing by zero gives zero.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, reduce
from random import Random
from typing import Any

from cinnlite.ir.node import Node

Monomial = tuple[Node, ...]

#: The most elements in a tensor, and the most that any index may come to along the way.
MAX_ELEMENTS = 2**48
MAX_INDEX = 2**62
#: An int within this stays so, for all purposes, under steps within that: leaving it takes months.
MODEST, SMALL_STEP = 2**62, 2**10
#: No size from data reaches this. Memory that could be so large is allocated as it is needed.
UNBOUNDED = 2**31

#: A polynomial of more terms is tried at so many points, before a proof that it is not negative.
_LIGHT, _POINTS = 8, 24
_REMEMBERED = 4096  # recent results: lowering does the same few sums again and again


class Var(Node):
    """An integer variable that is never negative."""

    interned = False
    name: str

    def find_free(self) -> frozenset[Node]:
        return frozenset([self])


class Size(Var):
    """An extent that is known at the call. Sizes of one name are the same size."""

    interned = True
    estimate: int | None


class UnnamedSize(Size):
    """A size that is the same as no other."""

    interned = False


class LoopIndex(UnnamedSize):
    """The counter of a program's loop, in `range(trips)`. It is a size to the steps inside."""

    trips: Poly

    @classmethod
    def over(cls, name: str, trips: Poly) -> LoopIndex:
        return cls(name, max(0, likely(trips, 1024) - 1) // 2, trips)

    @property
    def last(self) -> Poly:
        return unclamped(self.trips) - 1


class Measured(LoopIndex):
    """A size that comes from data. Like a counter, it is known to be in `range(trips)`."""

    @classmethod
    def below(cls, name: str, limit: Poly) -> Measured:
        return cls(name, min(max(0, likely(limit, 1024) - 1) // 2, 512), limit)


class StripIndex(LoopIndex):
    """The first row of a strip, or its number of rows."""


class Axis(Var):
    """A variable that runs over `range(extent)`."""

    extent: Poly

    def twin(self) -> Axis:
        """Another variable of this name and extent."""
        return Axis(self.name, self.extent)


def twins(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    return tuple(axis.twin() for axis in axes)


class IndexOp(Node):
    name: str  # floordiv, mod, min or max
    operands: tuple[Poly, ...]

    @property
    def args(self) -> tuple[Poly, ...]:
        return self.operands

    def rebuild(self, args: Sequence[Poly]) -> Poly:
        return _INDEX_OPS[self.name](*args)

    @cached_property
    def order(self) -> tuple[Any, ...]:
        return (1, self.name, tuple(operand.order for operand in self.operands))


class Poly(Node):
    """A sum of terms, each a product of atoms times a coefficient. Build one with `poly`."""

    terms: tuple[tuple[Monomial, int], ...]

    @cached_property
    def args(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(atom for monomial, _ in self.terms for atom in monomial))

    def rebuild(self, args: Sequence[Node]) -> Poly:
        new = {old: poly(x) for old, x in zip(self.args, args, strict=True) if x is not old}
        terms: dict[Monomial, int] = {}
        for monomial, coefficient in self.terms:
            parts: Iterable[tuple[Monomial, int]] = [(monomial, 1)]
            if not new.keys().isdisjoint(monomial):
                parts = reduce(_multiply, (new.get(x) or poly(x) for x in monomial)).terms
            for own, factor in parts:
                terms[own] = terms.get(own, 0) + factor * coefficient
        return _from_terms(terms)

    @cached_property
    def order(self) -> tuple[Any, ...]:
        return tuple((_monomial_order(monomial), c) for monomial, c in self.terms)

    @cached_property
    def weight(self) -> int:
        """How many terms it takes to write the polynomial out, nested ones included."""
        nested = (atom for monomial, _ in self.terms for atom in monomial)
        return len(self.terms) + sum(
            operand.weight for op in nested if isinstance(op, IndexOp) for operand in op.operands
        )

    @cached_property
    def is_nonnegative(self) -> bool:
        """Whether its form, and the ranges of its counters, show that it is never negative."""
        if all(c > 0 and all(map(_is_nonnegative, monomial)) for monomial, c in self.terms):
            return True
        for counter in counters(self)[-1:]:
            if self.weight > _LIGHT and _is_seen_negative(self):
                return False
            least = _bound(self, counter, counter.last, -1)
            return least is not None and least.is_nonnegative
        return False

    @property
    def offset(self) -> int:
        """The constant term."""
        return self.terms[-1][1] if self.terms and not self.terms[-1][0] else 0

    @property
    def constant(self) -> int | None:
        return None if self.args else self.offset

    @property
    def atom(self) -> Node | None:
        """The atom that this is, if it is no more than one."""
        match self.terms:
            case (((atom,), 1),):
                return atom
        return None

    def slope(self, var: Node) -> Poly | None:
        """The `a` of `a * var + b`, or None if `var` enters in any other way."""
        terms = {}
        for monomial, coefficient in self.terms:
            others = tuple(atom for atom in monomial if var not in atom.free)
            if len(others) < len(monomial):
                if len(others) + 1 < len(monomial) or var not in monomial:
                    return None
                terms[others] = coefficient
        return _from_terms(terms)

    def extrema(self) -> Iterable[tuple[IndexOp, int]]:
        """The terms that are just a multiple of a min or a max."""
        for monomial, coefficient in self.terms:
            match monomial:
                case (IndexOp(name="min" | "max") as op,):
                    yield op, coefficient

    def __add__(self, other: Node | int) -> Poly:
        return _add(self, other)

    def __mul__(self, other: Node | int) -> Poly:
        return _multiply(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Poly:
        return self * -1

    def __sub__(self, other: Node | int) -> Poly:
        return self + -poly(other)

    def __rsub__(self, other: int) -> Poly:
        return -self + other

    def __floordiv__(self, other: Poly | int) -> Poly:
        divisor = poly(other).constant
        if divisor is None:
            return poly(IndexOp("floordiv", (self, poly(other)))) if self.terms else ZERO
        if divisor <= 0:
            return -self // -divisor if divisor else ZERO
        whole, rest = self._take_multiples(divisor)
        if rest.constant is not None:
            return whole
        common = math.gcd(divisor, *(c for monomial, c in rest.terms if monomial))
        rest = _from_terms({monomial: c // common for monomial, c in rest.terms})
        divisor //= common
        inner = (rest - rest.offset).atom
        if isinstance(inner, IndexOp) and inner.name == "floordiv":
            numerator, first = inner.operands
            if first.constant and first.constant * divisor <= MAX_ELEMENTS:
                return whole + (numerator + first * rest.offset) // (first * divisor)
        return whole + IndexOp("floordiv", (rest, poly(divisor)))

    def __mod__(self, other: Poly | int) -> Poly:
        divisor = poly(other).constant
        if divisor is None:
            return poly(IndexOp("mod", (self, poly(other)))) if self.terms else ZERO
        if divisor <= 0:
            return -(-self % -divisor) if divisor else ZERO
        rest = self._take_multiples(divisor)[1]
        return rest if rest.constant is not None else poly(IndexOp("mod", (rest, poly(divisor))))

    def ceildiv(self, divisor: int) -> Poly:
        return (self + divisor - 1) // divisor

    def divided(self, divisor: Poly) -> tuple[Poly, Poly]:
        """Long division: `whole` and `rest` such that this is `whole * divisor + rest`."""
        whole, rest = ZERO, self
        for leading, unit in divisor.terms[:1]:
            while steps := {
                tuple((Counter(m) - Counter(leading)).elements()): c // unit
                for m, c in rest.terms
                if Counter(leading) <= Counter(m) and c % unit == 0
            }:
                whole, rest = whole + _from_terms(steps), rest - _from_terms(steps) * divisor
        return whole, rest

    def _take_multiples(self, divisor: int) -> tuple[Poly, Poly]:
        """`whole` and `rest` such that this is `whole * divisor + rest`."""
        whole = _from_terms({m: c // divisor for m, c in self.terms if not m or c % divisor == 0})
        return whole, self - whole * divisor


@lru_cache(maxsize=_REMEMBERED)
def poly(value: Node | int) -> Poly:
    if isinstance(value, Poly):
        return value
    return _from_terms({(): value} if isinstance(value, int) else {(value,): 1})


def total(polys: Iterable[Poly]) -> Poly:
    terms: dict[Monomial, int] = {}
    for p in polys:
        for monomial, coefficient in p.terms:
            terms[monomial] = terms.get(monomial, 0) + coefficient
    return _from_terms(terms)


def product(polys: Iterable[Poly]) -> Poly:
    return math.prod(polys, start=ONE)


def dense_strides(shape: Sequence[Poly]) -> tuple[Poly, ...]:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def minimum(*operands: Poly | int) -> Poly:
    return _extremum("min", operands)


def maximum(*operands: Poly | int) -> Poly:
    return _extremum("max", operands)


def unclamped(extent: Poly) -> Poly:
    """`n` for `max(n, 0)`: as the end of a range, the two mean the same."""
    op = extent.atom
    if isinstance(op, IndexOp) and op.name == "max" and ZERO in op.operands:
        return maximum(*(operand for operand in op.operands if operand is not ZERO))
    return extent


def evaluate(p: Poly, values: Mapping[Node, int]) -> int:
    """The value of `p`, given those of its variables."""

    def value(atom: Node) -> int:
        if not isinstance(atom, IndexOp):
            return values[atom]
        operands = [evaluate(operand, values) for operand in atom.operands]
        if atom.name in ("min", "max"):
            return min(operands) if atom.name == "min" else max(operands)
        a, b = operands
        return divmod(a, b)[atom.name == "mod"] if b else 0

    return sum(c * math.prod(map(value, monomial)) for monomial, c in p.terms)


def likely(p: Poly, size: int) -> int:
    """Its value halfway through each loop, where every size is `size`."""
    halfway: dict[Node, int] = {counter: counter.estimate or 0 for counter in counters(p)}
    return evaluate(p, {**dict.fromkeys(p.free, size), **halfway})


def counters(*nodes: Node) -> list[LoopIndex]:
    """Those in `nodes`, outermost first."""
    found = {var for node in nodes for var in node.free if isinstance(var, LoopIndex)}
    return sorted(found, key=lambda counter: counter.serial)


def greatest(p: Poly) -> Poly:
    """A bound on `p` over every trip of its loops."""
    while inner := counters(p)[-1:]:
        p = _bound(p, inner[0], inner[0].last, 1) or magnitude(p)
    return p


def is_unbounded(p: Poly) -> bool:
    """Whether data could make it far larger than is worth setting aside."""
    return _has_data(p) and likely(greatest(p), 1) >= UNBOUNDED // 1024


def _has_data(p: Poly) -> bool:
    return any(isinstance(x, Measured) or _has_data(x.trips) for x in counters(p))


def upper(p: Poly, loops: Iterable[tuple[Var, Poly]]) -> Poly | None:
    """A bound on `p` while each `var` runs over `range(stop)`, outermost first. None if unknown."""
    bound: Poly | None = p
    for var, stop in reversed(list(loops)):
        bound = None if bound is None else _bound(bound, var, stop - 1, 1)
    return bound


def lower(p: Poly, loops: Iterable[tuple[Var, Poly]]) -> Poly | None:
    bound = upper(-p, loops)
    return None if bound is None else -bound


def _bound(p: Poly, var: Var, last: Poly, side: int) -> Poly | None:
    """The upper bound for a `side` of 1, and the lower for -1."""
    if var not in p.free:
        return p
    extrema = [(op, c) for op, c in p.extrema() if var in op.free]
    if 0 < len(extrema) <= 2:  # case by case, so that `8 * i + min(8, n - 8 * i)` stops at `n`
        op, c = extrema[0]
        cases = [_bound(p + (operand - op) * c, var, last, side) for operand in op.operands]
        known = [case for case in cases if case is not None]
        is_max = (op.name == "max") == (c > 0)
        if not known or (len(known) < len(cases) and is_max == (side > 0)):
            return None
        return maximum(*known) if is_max else minimum(*known)
    terms = []
    for monomial, c in p.terms:
        moving = [atom for atom in monomial if var in atom.free]
        factor = Poly(((tuple(atom for atom in monomial if var not in atom.free), 1),))
        if len(moving) > 1 or (moving and not factor.is_nonnegative):
            return None
        end = _atom_bound(moving[0], var, last, side if c > 0 else -side) if moving else ONE
        if end is None:
            return None
        terms.append(end * factor * c)
    return total(terms)


def _atom_bound(atom: Node, var: Var, last: Poly, side: int) -> Poly | None:
    if not isinstance(atom, IndexOp):
        return None if atom is not var else last if side > 0 else ZERO
    if atom.name in ("min", "max"):
        return _bound(poly(atom), var, last, side)
    a, b = atom.operands
    if var in b.free or not b.is_nonnegative:
        return None
    if atom.name == "mod":
        return maximum(b - 1, 0) if side > 0 else ZERO
    end = _bound(a, var, last, side)
    return None if end is None else end // b


@lru_cache(maxsize=_REMEMBERED)
def magnitude(p: Poly) -> Poly:
    """A bound on `|p|`, with positive terms in sizes alone. Unknown atoms count for nothing."""

    def bound(atom: Node) -> Poly:
        if isinstance(atom, Axis | LoopIndex):
            return magnitude(atom.extent if isinstance(atom, Axis) else atom.trips)
        if not isinstance(atom, IndexOp):
            return poly(atom) if isinstance(atom, Var) else ZERO
        a, b, *_ = operands = [magnitude(operand) for operand in atom.operands]
        if atom.name == "floordiv":
            divisor = atom.operands[1].constant or 1
            return _from_terms({m: -(-c // divisor) for m, c in a.terms})
        return b if atom.name == "mod" else total(operands)

    return total(product(map(bound, monomial)) * abs(c) for monomial, c in p.terms)


@lru_cache(maxsize=_REMEMBERED)
def _add(p: Poly, q: Node | int) -> Poly:
    return total([p, poly(q)])


@lru_cache(maxsize=_REMEMBERED)
def _multiply(p: Poly, q: Node | int) -> Poly:
    terms: dict[Monomial, int] = {}
    for right, b in poly(q).terms:
        for left, a in p.terms:
            monomial = tuple(sorted(left + right, key=_atom_order))
            terms[monomial] = terms.get(monomial, 0) + a * b
    return _from_terms(terms)


def _extremum(name: str, operands: Iterable[Poly | int]) -> Poly:
    sign = 1 if name == "max" else -1
    kept = _undominated(map(poly, operands), sign)
    if len(kept) > 1:
        kept = _undominated((case for p in kept for case in _cases(p, name)), sign)
    if len(kept) == 1:
        return kept[0]
    common = Poly(tuple(t for t in kept[0].terms if t[0] and all(t in p.terms for p in kept)))
    rest = sorted((p - common for p in kept), key=lambda p: (not p.args, p.order))
    return common + IndexOp(name, tuple(rest))


def _cases(p: Poly, name: str) -> list[Poly]:
    """Polynomials whose `name` is `p`: `max(a, b) + c` is the max of `a + c` and `b + c`."""
    nested = [(op, c) for op, c in p.extrema() if (op.name == name) == (c > 0)]
    if len(nested) != 1:
        return [p]
    op, c = nested[0]
    return [case for operand in op.operands for case in _cases(p + (operand - op) * c, name)]


def _undominated(polys: Iterable[Poly], sign: int) -> list[Poly]:
    kept: list[Poly] = []
    for p in polys:
        if not any(((other - p) * sign).is_nonnegative for other in kept):
            kept = [other for other in kept if not ((p - other) * sign).is_nonnegative] + [p]
    return kept


def _is_seen_negative(p: Poly) -> bool:
    """Whether it is at one of a few points. A proof that must fail can take exponential time."""

    class Point(dict[Node, int]):
        def __missing__(self, atom: Node) -> int:
            last = evaluate(atom.last, self) if isinstance(atom, LoopIndex) else 12
            if last < 0:
                raise LookupError  # no trip gets here
            return self.setdefault(atom, choose([0, min(last, 12), min(last, choose(range(12)))]))

    choose = Random(0).choice
    for _ in range(_POINTS):
        with suppress(LookupError):
            if evaluate(p, Point()) < 0:
                return True
    return False


def _is_nonnegative(atom: Node) -> bool:
    if not isinstance(atom, IndexOp):
        return isinstance(atom, Var)
    signs = [operand.is_nonnegative for operand in atom.operands]
    return signs[1] if atom.name == "mod" else any(signs) if atom.name == "max" else all(signs)


def _atom_order(atom: Node) -> tuple[Any, ...]:
    if isinstance(atom, IndexOp):
        return atom.order
    return (2, atom.name) if type(atom) is Size else (0, atom.serial)


@lru_cache(maxsize=_REMEMBERED)
def _monomial_order(monomial: Monomial) -> tuple[Any, ...]:
    return (-len(monomial), tuple(map(_atom_order, monomial)))


def _from_terms(terms: Mapping[Monomial, int]) -> Poly:
    kept = [term for term in terms.items() if term[1]]
    if len(kept) > 1:
        kept.sort(key=lambda term: _monomial_order(term[0]))
    return Poly(tuple(kept))


_INDEX_OPS: dict[str, Callable[..., Poly]] = {
    "floordiv": Poly.__floordiv__,
    "mod": Poly.__mod__,
    "min": minimum,
    "max": maximum,
}
ZERO = poly(0)
ONE = poly(1)
#: The trips of a loop that only a jump ends.
ENDLESS = poly(MAX_ELEMENTS)
