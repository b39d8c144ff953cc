"""Proofs treat indices as unbounded integers, and C has 64 bits. This keeps the two the same."""

from __future__ import annotations

from functools import reduce

from cinnlite.errors import ShapeError
from cinnlite.ir.definition import Definition
from cinnlite.ir.dtype import FLOAT64
from cinnlite.ir.expr import Expr, const, index_value
from cinnlite.ir.graph import Requirement
from cinnlite.ir.index import MAX_ELEMENTS, MAX_INDEX, Monomial, Poly, magnitude, poly
from cinnlite.ir.stmt import THREADS, Body, Fail, If, all_nodes
from cinnlite.ir.walk import find, substitute

_MESSAGE = "an index, or the size of the scratch memory, would need more than 64 bits"
_MANY_THREADS = 1024


def overflow_check(definition: Definition, body: Body, scratch: Poly) -> Body:
    """A test, in floats, that the sizes are not too large. Most kernels need none."""
    if any(abs(c) >= MAX_INDEX for p in find(Poly, all_nodes(body)) for _, c in p.terms):
        raise ShapeError(f"{_MESSAGE}. Use smaller steps, divisors or blocks.")
    roots = [node for stage in definition.names for node in (*stage.shape, *stage.body)]
    worst: dict[Monomial, int] = {}
    for p in find(Poly, [*roots, substitute(scratch, {THREADS: poly(_MANY_THREADS)})]):
        for sizes, c in magnitude(p).terms:
            if c * MAX_ELEMENTS ** len(sizes) >= MAX_INDEX // len(magnitude(p).terms):
                worst[sizes] = max(c, worst.get(sizes, 0))
    if worst.get((), 0) >= MAX_INDEX:
        raise ShapeError(f"{_MESSAGE}. Use smaller steps, divisors or blocks.")
    if not worst:
        return ()
    fits = reduce(Expr.__add__, (_term(*term) for term in worst.items())) < float(MAX_INDEX)
    return (If(~fits, (Fail(Requirement(fits, ShapeError, _MESSAGE)),)),)


def _term(sizes: Monomial, coefficient: int) -> Expr:
    factors = (index_value(poly(size)).cast(FLOAT64) for size in sizes)
    return reduce(Expr.__mul__, factors, const(float(coefficient), FLOAT64))
