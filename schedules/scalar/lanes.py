"""Lanes for a loop whose trips have loops, jumps or tests of their own: each trip takes one.

`masks.py` puts the trips in step. Each value that differs among them then becomes two vectors,
since one alone would wait for its own results.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

from cinnlite.ir.dtype import BOOL, INT64, DType
from cinnlite.ir.expr import (
    TRUE,
    CheckedIndex,
    Expr,
    Index,
    NonNegative,
    Op,
    Ramp,
    Temp,
    const,
    constant_value,
    index_value,
    lane,
    op,
    select,
)
from cinnlite.ir.index import ONE, ZERO, Poly, Var, poly, total
from cinnlite.ir.stmt import (
    Allocate,
    Body,
    Extern,
    For,
    Let,
    Load,
    Reserve,
    Run,
    Stmt,
    Store,
    Write,
    all_nodes,
    assign,
    map_bodies,
    statements,
)
from cinnlite.ir.walk import nodes, substitute
from cinnlite.schedules.passes.lanes import to_vector, widen
from cinnlite.schedules.passes.legalize import legalize
from cinnlite.schedules.scalar.dead import without_dead_code
from cinnlite.schedules.scalar.flow import allocated
from cinnlite.schedules.scalar.masks import Varying, masked
from cinnlite.schedules.scalar.numbering import number_values
from cinnlite.target import Target

VECTORS = 2
#: Of a loop, before and after. gcc takes far longer than in proportion over a long one.
MAX_STATEMENTS, MAX_WIDENED = 400, 1000


def width(target: Target) -> int:
    """How many trips run together. A lane has 64 bits, as Python's numbers do."""
    return VECTORS * target.vector_bytes // INT64.bytes


def can_have_lanes(loop: For) -> bool:
    """A trip that is off would divide by whatever it holds."""
    inside = list(statements(loop.body))
    if len(inside) > MAX_STATEMENTS or any(isinstance(x, Run | Extern | Reserve) for x in inside):
        return False
    return not any(x.size for x in allocated(loop.body)) and not any(
        (isinstance(x, Load) and x.predicate is not TRUE)
        or (isinstance(x, Op) and x.name == "div" and x.dtype.is_integer and _is_data(x.args[1]))
        or isinstance(x, CheckedIndex)
        or x.dtype.lanes > 1
        for x in nodes(all_nodes(loop.body))
        if isinstance(x, Expr)
    )


def _is_data(value: Expr) -> bool:
    return constant_value(value) is None


def in_lanes(loop: For, target: Target) -> Body:
    """`loop` has a trip, and no more than `width`."""
    body = without_dead_code(number_values(masked(loop, width(target))))
    widened = _Widener(body, loop.var, width(target) // VECTORS).body(body)
    return without_dead_code(number_values(legalize(legalize(widened, target), target)))


class _Widener:
    def __init__(self, body: Body, var: Var, lanes: int) -> None:
        self._var, self._lanes, self._varying = var, lanes, Varying(body, var)
        self._ints = INT64.with_lanes(lanes)
        #: For each of the vectors, what stands for each name and variable.
        self._new: list[dict[Any, Any]] = [{} for _ in range(VECTORS)]

    def body(self, body: Body) -> Body:
        return tuple(new for stmt in body for new in self._statement(stmt))

    def _statement(self, stmt: Stmt) -> Iterator[Stmt]:
        match stmt:
            case Let(name, Op(name="any", operands=(mask,))):
                either = reduce(Expr.__or__, (self._vector(mask, n) for n in range(VECTORS)))
                yield Let(name, op("any", either, dtype=BOOL))
            case Let(name, value) if value in self._varying:
                for n, new in enumerate(self._new):
                    vector = self._value(value, n)
                    new[name] = (Temp if isinstance(name, Var) else type(name))(
                        vector.dtype, name.name
                    )
                    yield Let(new[name], vector)
            case Allocate(buffer):
                for new in self._new:
                    new[buffer] = replace(buffer, dtype=self._type(buffer.dtype))
                    yield Allocate(new[buffer])
            case Store((Write((target,), (value,)),)):
                for n in range(VECTORS):
                    yield from self._store(target, self._vector(value, n), n)
            case _:
                yield map_bodies(stmt, self.body)

    def _type(self, dtype: DType) -> DType:
        return self._ints.mask if dtype.is_bool else dtype.with_lanes(self._lanes)

    def _value(self, value: Expr, n: int) -> Expr:
        return widen([value], lambda leaf: self._leaf(leaf, n))[0]

    def _vector(self, value: Expr, n: int) -> Expr:
        return to_vector(self._value(value, n), self._type(value.dtype))

    def _leaf(self, leaf: Expr, n: int) -> Expr:
        match leaf:
            case _ if leaf not in self._varying:
                return leaf
            case Index(poly=p):
                return self._index(p, n)
            case NonNegative(poly=p):
                return const(0, self._ints) <= self._index(p, n)
            case Load(buffer=buffer) if buffer.size is None:
                variable: Expr = self._new[n][buffer].at()
                return variable
            case Load():
                return self._load(leaf, n)
        name: Expr = self._new[n][leaf]
        return name

    def _index(self, index: Poly, n: int) -> Expr:
        even, uneven = [], []
        for monomial, c in index.terms:
            term, moving = Poly(((monomial, c),)), [x for x in monomial if x in self._varying]
            if moving in ([], [self._var]):
                even.append(term)
                continue
            rest = Poly(((tuple(x for x in monomial if x not in moving), c),))
            factors = [self._atom(x, n) for x in moving]
            factors += [to_vector(index_value(rest), self._ints)] * (rest is not ONE)
            uneven.append(reduce(Expr.__mul__, factors))
        if (line := total(even)) is not ZERO:
            slope, start = line.slope(self._var) or ZERO, self._at(line, n)
            flat = to_vector(index_value(start), self._ints)
            uneven.append(flat if slope is ZERO else Ramp(self._ints, start, slope))
        return reduce(Expr.__add__, uneven)

    def _atom(self, atom: Any, n: int) -> Expr:
        """A division or an extremum is found lane by lane."""
        if atom is self._var:
            return self._index(poly(atom), n)
        names = {x: self._new[n][x] for x in nodes([atom]) if x in self._new[n]}
        if atom in names:
            return to_vector(names[atom], self._ints)
        each = (
            {x: lane(vector, k) for x, vector in names.items()}
            | {self._var: poly(n * self._lanes + k)}
            for k in range(self._lanes)
        )
        return op("pack", *(index_value(substitute(poly(atom), x)) for x in each), dtype=self._ints)

    def _at(self, index: Poly, n: int) -> Poly:
        return substitute(index, {self._var: poly(n * self._lanes)})

    def _stride(self, load: Load) -> Poly | None:
        slope = load.offset.slope(self._var)
        is_even = (
            slope and slope not in self._varying and self._at(load.offset, 0) not in self._varying
        )
        return slope if is_even and slope is not ZERO else None

    def _strided(self, load: Load, stride: Poly, n: int) -> Load:
        dtype = self._type(load.dtype)
        mask = to_vector(self._vector(load.predicate, n), dtype.mask)
        return Load(
            dtype,
            load.buffer,
            self._at(load.offset, n),
            stride,
            TRUE if load.predicate is TRUE else mask,
        )

    def _load(self, load: Load, n: int) -> Expr:
        """Some lane is on, so the array has a first element for the others to read."""
        if self._stride(load) is ONE:
            return self._strided(load, ONE, n)
        index = select(
            self._vector(load.predicate, n), self._vector(index_value(load.offset), n), 0
        )
        each = (load.buffer.at(poly(lane(index, k))) for k in range(self._lanes))
        return op("pack", *each, dtype=self._type(load.dtype))

    def _store(self, target: Load, value: Expr, n: int) -> Iterator[Stmt]:
        if target.buffer.size is None:
            yield assign(self._new[n][target.buffer].at(), value)
        elif stride := self._stride(target):
            yield assign(self._strided(target, stride, n), value)
        else:
            mask, index = (
                self._vector(x, n) for x in (target.predicate, index_value(target.offset))
            )
            for k in range(self._lanes):
                offset = poly(lane(index, k)) if target.offset in self._varying else target.offset
                yield assign(target.buffer.at(offset, lane(mask, k)), lane(value, k))
