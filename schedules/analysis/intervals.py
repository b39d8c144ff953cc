"""Symbolic bounds of an index as loops run, and its typical value."""

from __future__ import annotations

import math
from collections.abc import Iterable

from cinnlite.ir.definition import Definition
from cinnlite.ir.index import (
    ONE,
    ZERO,
    IndexOp,
    Poly,
    Var,
    evaluate,
    maximum,
    minimum,
    poly,
    total,
)
from cinnlite.ir.node import Node

TYPICAL_ELEMENTS = 2**22
LEAST_GUESS = 64
DEFAULT_GUESS = 1024  # for a size that is no input's extent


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


class Typical(dict[Node, int]):
    """Typical values: sizes at their estimates, and loops halfway through."""

    @classmethod
    def of(cls, definition: Definition) -> Typical:
        """A size with no estimate is taken to make its inputs about `TYPICAL_ELEMENTS` large."""
        values = cls(
            {size: size.estimate for size in definition.sizes if size.estimate is not None}
        )
        guesses: dict[Node, int] = {}
        for stage in definition.inputs:
            unknown = [extent for extent in stage.shape if not extent.free <= values.keys()]
            known = math.prod(max(1, values(n)) for n in stage.shape if n not in unknown)
            for size in (size for extent in unknown for size in extent.free):
                guess = max(LEAST_GUESS, round((TYPICAL_ELEMENTS / known) ** (1 / len(unknown))))
                guesses[size] = min(guess, guesses.get(size, guess))
        for size in definition.sizes:
            values.setdefault(size, guesses.get(size, DEFAULT_GUESS))
        return values

    def __missing__(self, atom: Node) -> int:
        return 0

    def __call__(self, p: Poly) -> int:
        return evaluate(p, self)

    def volume(self, extents: Iterable[Poly]) -> int:
        return math.prod(max(1, self(extent)) for extent in extents)

    def inside(self, var: Var, stop: Poly) -> Typical:
        return Typical({**self, var: max(0, (self(stop) - 1) // 2)})
