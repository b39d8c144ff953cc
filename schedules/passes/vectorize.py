"""Vectorization: replace each vector loop, by now a few vectors long, with vector statements.

    vector for j in range(min(n, 8)):   ->   mask = (0, 1, ..., 7) < n
        y[j] = x[j] + s                      y[0:8 if mask] = x[0:8 if mask] + broadcast(s)

Where the loop may end early or an `If` differs between lanes, a mask predicates the loads and
stores. So a tail runs the same operations as the body, and gives the same bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from cinnlite.ir.dtype import BOOL, INT64, DType
from cinnlite.ir.expr import (
    TRUE,
    CheckedIndex,
    Expr,
    Index,
    NonNegative,
    Ramp,
    constant_value,
    index_value,
    lane,
    nonnegative,
    op,
    select,
)
from cinnlite.ir.index import ONE, ZERO, Poly, Var, poly, upper
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Allocate,
    Body,
    Buffer,
    For,
    If,
    Load,
    Stmt,
    Store,
    Write,
    map_bodies,
    map_nodes,
    statements,
    writes,
)
from cinnlite.ir.walk import rewrite, substitute
from cinnlite.schedules.passes.lanes import to_vector, widen
from cinnlite.schedules.passes.strip import widest

E = TypeVar("E", bound=Expr)


def vectorize(body: Body, in_reduction: bool = False) -> Body:
    return tuple(new for stmt in body for new in _statement(stmt, in_reduction))


def _statement(stmt: Stmt, in_reduction: bool) -> Body:
    if not isinstance(stmt, For) or stmt.kind != "vector":
        inside = stmt.reduces if isinstance(stmt, For) else in_reduction and isinstance(stmt, If)
        return (map_bodies(stmt, lambda body: vectorize(body, inside)),)
    assert stmt.most is not None
    lanes, count = stmt.lanes, -(-stmt.most // stmt.lanes)
    # An edge takes a vector at a time, which is less code, unless it is part of a register tile.
    if stmt.stop.constant is None and (stmt.reduces or not in_reduction):
        step = Var(f"{stmt.var.name}e")
        body = _Vectorizer(stmt, [(poly(step) * lanes, 1)]).body()
        return (For(step, stmt.stop.ceildiv(lanes), body, reduces=stmt.reduces, most=count),)
    return _Vectorizer(
        stmt, [(poly(n * lanes), stmt.least - n * lanes) for n in range(count)]
    ).body()


@dataclass(frozen=True)
class _Vector:
    """One vector's worth of the loop's iterations."""

    start: Poly
    tail: Expr  # the condition, in terms of the loop's variable, that a lane is in the loop
    runs: Expr  # that the loop has an iteration at all
    variables: dict[Buffer, Buffer]


class _Vectorizer:
    def __init__(self, loop: For, starts: Sequence[tuple[Poly, int]]) -> None:
        """Each of `starts` is a vector's first iteration, and how many lanes it is sure to have."""
        self.loop, self.var, self.lanes = loop, loop.var, loop.lanes
        self.mask = DType("b", widest(loop), loop.lanes)
        self.is_tile = not loop.reduces and all(write.reducer for write in writes(loop.body))
        own = [stmt.buffer for stmt in statements(loop.body) if isinstance(stmt, Allocate)]
        # What is allocated inside the loop gets a copy for every lane.
        self.width = -(-(loop.most or 1) // self.lanes) * self.lanes
        self.arrays = {b: replace(b, size=b.size * self.width) for b in own if b.size is not None}
        self.vectors = [
            _Vector(
                start,
                TRUE if sure >= self.lanes else nonnegative(loop.stop - 1 - loop.var),
                TRUE if starts[0][1] > 0 else nonnegative(loop.stop - 1),
                {
                    b: replace(b, dtype=b.dtype.with_lanes(self.lanes))
                    for b in own
                    if b.size is None
                },
            )
            for start, sure in starts
        ]

    def body(self) -> Body:
        def spread(node: Node) -> Node:
            if isinstance(node, Load) and node.buffer in self.arrays:
                return self.arrays[node.buffer].at(
                    node.offset * self.width + self.var, node.predicate
                )
            return node

        return self._body(map_nodes(self.loop.body, lambda roots: rewrite(roots, spread)), TRUE)

    def _body(self, body: Body, active: Expr) -> Body:
        """`active` is the condition, beyond being in the loop, under which a lane runs."""
        return tuple(new for stmt in body for new in self._statement(stmt, active))

    def _statement(self, stmt: Stmt, active: Expr) -> Body:
        match stmt:
            case Allocate(buffer):
                copies = (
                    [self.arrays[buffer]]
                    if buffer in self.arrays
                    else [v.variables[buffer] for v in self.vectors]
                )
                return tuple(map(Allocate, copies))
            case If(condition, body, otherwise) if self.var in condition.free:
                return self._body(body, active & condition) + self._body(
                    otherwise, active & ~condition
                )
            case For() if self.var in stmt.stop.free:
                stop = upper(stmt.stop, [(self.var, self.loop.stop)])
                assert stop is not None
                body = self._body(stmt.body, active & nonnegative(stmt.stop - 1 - stmt.var))
                return (replace(stmt, stop=stop, body=body),)
            case Store(own, prefetches):
                new = [
                    w
                    for write in own
                    for slot in range(len(self.vectors))
                    for w in self._write(write, slot, active)
                ]
                ahead = [
                    substitute(load, {self.var: v.start})
                    for load in prefetches
                    for v in self.vectors
                ]
                return (Store(tuple(new), tuple(dict.fromkeys(ahead))),)
        return (map_bodies(stmt, lambda body: self._body(body, active)),)

    def _write(self, write: Write, slot: int, active: Expr) -> list[Write]:
        vector = self.vectors[slot]
        write = replace(write, targets=self._with_index_vectors(write.targets, vector, active))
        first = write.targets[0]
        values = [
            to_vector(v, v.dtype.with_lanes(self.lanes))
            for v in self._values(
                self._with_index_vectors(write.values, vector, active), vector, active
            )
        ]
        running = self._values([first.predicate & active & vector.tail], vector, TRUE)[0]
        if first.buffer in vector.variables:
            targets = [vector.variables[target.buffer].at() for target in write.targets]
            if (first.predicate & active) is not TRUE:
                targets = [t.buffer.at(ZERO, to_vector(running, t.dtype.mask)) for t in targets]
        elif self.loop.reduces and write.reducer is not None and self.var not in first.offset.free:
            targets = [self._uniform(target, vector, TRUE) for target in write.targets]
            values = [
                select(
                    to_vector(running, value.dtype.mask), value, to_vector(identity, value.dtype)
                )
                for value, identity in zip(values, write.reducer.initial, strict=True)
            ]
        elif (stride := first.offset.slope(self.var)) is not None and stride is not ZERO:
            targets = [self._strided(target, stride, vector, active) for target in write.targets]
        else:
            columns = zip(
                *(self._each_lane(t.where(active & vector.tail), vector) for t in write.targets),
                strict=True,
            )
            return [
                Write(targets, tuple(lane(value, n) for value in values), write.reducer)
                for n, targets in enumerate(columns)
            ]
        return [replace(write, targets=tuple(targets), values=tuple(values), slot=slot)]

    def _with_index_vectors(
        self, values: Sequence[E], vector: _Vector, active: Expr
    ) -> tuple[E, ...]:
        """`values` with each index from data as a vector, of which an iteration takes a lane."""
        own = index_value(poly(self.var) - vector.start)

        def rule(node: Node) -> Node:
            if not isinstance(node, CheckedIndex):
                return node
            (value,) = self._values([node.value], vector, active)
            if value.dtype.lanes > 1:
                value = op("lane", value, own, dtype=value.dtype.scalar)
            return node.rebuild([value, node.extent])

        return rewrite(values, rule)

    def _values(self, values: Sequence[Expr], vector: _Vector, active: Expr) -> list[Expr]:
        return widen(values, lambda leaf: self._leaf(leaf, vector, active))

    def _leaf(self, leaf: Expr, vector: _Vector, active: Expr) -> Expr:
        if isinstance(leaf, Load):
            if leaf.buffer in vector.variables:
                return vector.variables[leaf.buffer].at()
            stride = leaf.offset.slope(self.var)
            if stride is ZERO:
                return self._uniform(leaf, vector, active)
            if stride is ONE and active is TRUE and self._is_padded(leaf):
                vector = replace(vector, tail=vector.runs)
            if stride is not None:
                return self._strided(leaf, stride, vector, active)
            leaf = leaf.where(active & vector.tail)
        elif self.var not in leaf.free:
            return leaf
        elif (
            isinstance(leaf, Index | NonNegative)
            and (slope := leaf.poly.slope(self.var)) is not None
        ):
            base = substitute(leaf.poly, {self.var: vector.start})
            if isinstance(leaf, Index):
                return Ramp(INT64.with_lanes(self.lanes), base, slope)
            if slope.constant is not None:
                return (
                    self._prefix(base // -slope + 1)
                    if slope.constant < 0
                    else ~self._prefix(-(base // slope))
                )
        dtype = self.mask if leaf.dtype.is_bool else leaf.dtype.with_lanes(self.lanes)
        return op("pack", *self._each_lane(leaf, vector), dtype=dtype)

    def _is_padded(self, load: Load) -> bool:
        """Whether it is a panel of a register tile, where the lanes past the end exist too.

        The first lane lies in the buffer. If it starts one of whole panels, so do the others.
        """
        start, size = substitute(load.offset, {self.var: ZERO}), load.buffer.size
        return (
            self.is_tile
            and load.buffer.role == "local"
            and load.predicate is TRUE
            and size is not None
            and size % self.width is ZERO
            and start % self.width is ZERO
        )

    def _prefix(self, count: Poly) -> Expr:
        if count.constant is not None and not 0 < count.constant < self.lanes:
            return to_vector(TRUE if count.constant > 0 else ~TRUE, self.mask)
        return op("prefix", index_value(count), dtype=self.mask)

    def _strided(self, load: Load, stride: Poly, vector: _Vector, active: Expr) -> Load:
        dtype, offset = (
            load.dtype.with_lanes(self.lanes),
            substitute(load.offset, {self.var: vector.start}),
        )
        predicate = self._values([load.predicate & active & vector.tail], vector, TRUE)[0]
        if constant_value(predicate):
            predicate = TRUE
        return Load(
            dtype,
            load.buffer,
            offset,
            stride,
            to_vector(predicate, dtype.mask) if predicate.dtype.lanes > 1 else predicate,
        )

    def _uniform(self, load: Load, vector: _Vector, active: Expr) -> Load:
        """An element that is the same for every lane: touched if any lane would touch it."""
        wanted = load.predicate & active
        if self.var not in wanted.free:
            return load.buffer.at(
                load.offset, wanted if load.buffer.size is None else wanted & vector.runs
            )
        mask = self._values([wanted & vector.tail], vector, TRUE)[0]
        return load.buffer.at(
            load.offset, op("any", mask, dtype=BOOL) if mask.dtype.lanes > 1 else mask
        )

    def _each_lane(self, value: E, vector: _Vector) -> list[E]:
        return [substitute(value, {self.var: vector.start + n}) for n in range(self.lanes)]
