"""Pulling cotangents back through one stage: its reduction, scan or scatter, and the rest of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cinnlite.gradients.expressions import (
    Cotangent,
    NoRuleError,
    Zeros,
    leaves_of,
    no_rule,
    pulled_back,
)
from cinnlite.gradients.recomputing import is_spread
from cinnlite.gradients.shares import HELD, Share, stage_of
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import (
    Const,
    Expr,
    Op,
    Temp,
    conjunction,
    const,
    index_value,
    nonnegative,
    select,
)
from cinnlite.ir.graph import (
    Part,
    Read,
    Reduce,
    Reducer,
    Scan,
    Scatter,
    Stage,
    producers,
    reduction_of,
)
from cinnlite.ir.guards import guards
from cinnlite.ir.index import ZERO, Axis, Poly, counters, dense_strides, poly, product, total
from cinnlite.ir.update import viewed
from cinnlite.ir.walk import substitute, substitute_all
from cinnlite.lang.reducers import simple_reducer
from cinnlite.maths import exact
from cinnlite.pe.scans import independent, scanning

Shares = Iterator[tuple[Read, Share]]
Seeds = Sequence[tuple[Expr, Cotangent]]


@dataclass
class Pullback:
    """`result(part)` is the value of `stage` at its axes. Shares go to each read that `varies`."""

    stage: Stage
    result: Callable[[int], Expr]
    varies: Callable[[Expr], bool]

    def shares(self, cotangents: Mapping[int, Cotangent]) -> list[tuple[Read, Share]]:
        """`cotangents` has one for some of the stage's values, at its axes."""
        try:
            return list(self._shares(cotangents))
        except NoRuleError as error:
            raise no_rule(self.stage.line, error) from None

    def _shares(self, cotangents: Mapping[int, Cotangent]) -> Shares:
        stage, node = self.stage, reduction_of(self.stage.body)
        stored: dict[Any, Expr] = {}
        if node is not None:
            whole = self._stage(node.reducer.name, stage.axes, *node.parts)
            stored = {part: whole.read(stage.axes, n) for n, part in enumerate(node.parts)}
        stored |= {
            x: self.result(n) for n, x in enumerate(stage.body) if not isinstance(x, Read | Const)
        }
        seeds = [(stage.body[n], g) for n, g in cotangents.items()]
        found = pulled_back(seeds, self._moves, stored)
        inner = {x.part: found.pop(x) for x in list(found) if isinstance(x, Part)}
        yield from self._emitted(stage.body, found, stage.axes, (), stored)
        if node is None or not inner:
            return
        inner = {
            n: g._replace(value=self._kept(substitute(g.value, stored))) for n, g in inner.items()
        }
        results = [stored[part] for part in node.parts]
        if isinstance(node, Scatter):
            yield from self._scatter(node, inner[0], results[0])
        elif isinstance(node, Scan) or not (
            node.reducer.name == "sum" or _is_extreme(node.reducer)
        ):
            yield from self._fold(node, inner, results)
        elif node.reducer.name == "sum":
            yield from self._sum(node, inner[0], results[0])
        else:
            if any(map(is_spread, producers(node.items))):  # which may now round in another way
                results = [whole.read(stage.axes)]
            wins = exact.equal(node.items[0], results[0]) | exact.isnan(node.items[0])
            ones = Reduce(
                simple_reducer("sum", results[0].dtype),
                (_count(wins, results[0]),),
                node.axes,
                node.where,
            )
            each = self._kept(inner[0].value / self._kept(*ones.parts))
            yield from self._items(
                node, [(node.items[0], Cotangent(select(wins, each, 0), inner[0].zeros))]
            )

    def _sum(self, node: Reduce, g: Cotangent, result: Expr) -> Shares:
        """A product of two reads stays a plain contraction. Where data has masked its cotangent,
        what is not finite moves from the operands to the elements that it spoils and that count.
        """
        item: Any = node.items[0]
        is_product = (
            isinstance(item, Op)
            and item.name == "mul"
            and all(isinstance(x, Read) for x in item.args)
        )
        if not (is_product and g.zeros is Zeros.MASKED):
            yield from self._items(node, [(item, g)], is_contraction=is_product)
            return
        spoilt = self._kept(
            select(g.value.eq(0) | exact.isfinite(result), g.value, g.value * result)
        )
        for read, other in item.args, item.args[::-1]:
            if self.varies(read):
                found = {read: g._replace(value=spoilt * self._finite(other, node))}
                yield from self._emitted([read], found, self.stage.axes + node.axes, node.where)

    def _finite(self, read: Read, node: Reduce) -> Expr:
        """It, or zero if it is not finite. Of a tape, only this trip's part may be read."""

        def cleaned(element: Expr) -> Expr:
            return select(exact.isfinite(element), element, 0)

        if not counters(*read.indices):
            whole = read.stage.read(read.stage.axes, read.part)
            return self._stage("finite", read.stage.axes, cleaned(whole)).read(read.indices)
        if node.where:
            return cleaned(read)
        axes = [axis for axis in self.stage.axes + node.axes if axis in read.free]
        return self._stage("finite", axes, cleaned(read)).read(axes)

    def _scatter(self, node: Scatter, g: Cotangent, result: Expr) -> Shares:
        axes, reducer, (start,), (item,) = self.stage.axes, node.reducer, node.start, node.items
        there = {axes[d]: place for d, place in zip(node.along, node.places, strict=True)}
        (state,), (new,), (combined,) = reducer.state, reducer.item, reducer.combined

        def again(name: str, first: Expr, each: Expr) -> Expr:
            parts = (each,), node.axes, node.where, (first,), node.along, node.places
            return self._kept(*Scatter(simple_reducer(name, each.dtype), *parts).parts)

        zeros, own = max(g.zeros, Zeros.UNREAD), substitute(g.value, there)
        if state not in leaves_of([combined]):  # the last write wins
            strides = dense_strides([k.extent for k in node.axes])
            step = index_value(
                total(stride * k for stride, k in zip(strides, node.axes, strict=True))
            )
            last = again("max", const(-1, INT64), step)
            kept, own = (
                select(last < 0, g.value, 0),
                select(substitute(last, there).eq(step), own, 0),
            )
        elif _is_extreme(reducer):
            wins, stays = item.eq(substitute(result, there)), start.eq(result)
            each = self._kept(g.value / again("sum", _count(stays, result), _count(wins, result)))
            kept, own = select(stays, each, 0), select(wins, substitute(each, there), 0)
            combined = new
        else:
            unit = const(1, g.value.dtype)
            if (
                pulled_back([(combined, Cotangent(unit))], lambda x: x is state)[state].value
                is not unit
                and reducer.name != "sum"
            ):
                raise NoRuleError("this ufunc's .at")
            kept, zeros = g.value, g.zeros
        yield from self._through([(start, Cotangent(kept, zeros))], axes, ())
        if new in (found := pulled_back([(combined, Cotangent(own, zeros))], lambda x: x is new)):
            rest = [axis for d, axis in enumerate(axes) if d not in node.along]
            yield from self._through([(item, found[new])], (*rest, *node.axes), node.where)

    def _fold(
        self, node: Reduce, given: Mapping[int, Cotangent], results: Sequence[Expr]
    ) -> Shares:
        """Any other fold is a scan. The cotangents of its states are a scan the other way."""
        reducer, axes = node.reducer, self.stage.axes
        k = Axis("k", product(x.extent for x in node.axes))  # which counts the steps
        strides = dict(zip(node.axes, dense_strides([x.extent for x in node.axes]), strict=True))
        steps = {x: poly(k) // n % x.extent for x, n in strides.items()}
        steps |= {x: poly(k) // strides[x] for x in node.axes[:1]}
        counts = conjunction([*map(nonnegative, node.where)])
        items = {x: select(counts, y, 0) for x, y in zip(reducer.item, node.items, strict=True)}
        step = substitute_all(reducer.combined, items)
        step = tuple(select(counts, *pair) for pair in zip(step, reducer.state, strict=True))
        if isinstance(node, Scan):
            (d,), start = node.along, node.start
            direct = {n: substitute(g.value, {axes[d]: k}) for n, g in given.items()}
        else:
            d, start, axes = 0, reducer.initial, (k.twin(), *axes)
            is_last = nonnegative(1 - k.extent + k)
            direct = {n: select(is_last, g.value, 0) for n, g in given.items()}
            scan = scanning(reducer.state, substitute_all(step, steps), start, d, k)
            states = self._stage("states", axes, *scan.parts)
            results = [states.read(axes, n) for n in range(len(step))]
        earlier = zip(substitute_all(results, {axes[d]: poly(k) - 1}), start, strict=True)
        before = [select(nonnegative(poly(k) - 1), *pair) for pair in earlier]
        state = dict(zip(reducer.state, before, strict=True))
        moving = [n for n, x in enumerate(reducer.state) if x.dtype.is_inexact]
        zeros = max(Zeros.UNREAD, *(g.zeros for g in given.values()))

        def back(after: Sequence[Expr], varies: Callable[[Expr], bool]) -> dict[Expr, Expr]:
            seeds = [(step[n], Cotangent(g, zeros)) for n, g in zip(moving, after, strict=True)]
            return {x: substitute(g.value, state) for x, g in pulled_back(seeds, varies).items()}

        later = [Temp(reducer.state[n].dtype, "state") for n in moving]
        passed, updates = back(later, reducer.state.__contains__), []
        for n, temp in zip(moving, later, strict=True):
            carried = substitute(passed.get(reducer.state[n], temp.like(0)), steps)
            carried = substitute(carried, {k: poly(k) + 1})
            carried = _where_it_reads(nonnegative(k.extent - 2 - k), carried, later)
            updates.append(carried + direct[n] if n in direct else carried)
        turned, firsts = substitute_all(updates, {k: k.extent - 1 - k}), [x.like(0) for x in later]
        backward = self._stage("cotangents", axes, *scanning(later, turned, firsts, d, k).parts)
        point = [*axes[:d], k.extent - 1 - k, *axes[d + 1 :]]
        after = [backward.read(point, n) for n in range(len(later))]
        rest, at = (*axes[:d], *axes[d + 1 :]), total(n * x for x, n in strides.items())
        found = back(after, lambda x: isinstance(x, Read) and self.varies(x))
        of_items = {x: Cotangent(substitute(g, {k: at}), zeros) for x, g in found.items()}
        yield from self._emitted(step, of_items, (*rest, *node.axes), node.where)
        first, at_first = (
            back(after, reducer.state.__contains__),
            dict.fromkeys((k, *node.axes), ZERO),
        )
        seeds = [
            (
                y,
                Cotangent(
                    select(nonnegative(k.extent - 1), substitute(first[x], at_first), 0), zeros
                ),
            )
            for x, y in zip(reducer.state, start, strict=True)
            if x in first
        ]
        yield from self._through(seeds, rest, ())

    def _items(self, node: Reduce, seeds: Seeds, is_contraction: bool = False) -> Shares:
        return self._through(seeds, self.stage.axes + node.axes, node.where, is_contraction)

    def _through(
        self,
        seeds: Seeds,
        axes: Sequence[Axis],
        limits: Sequence[Poly],
        is_contraction: bool = False,
    ) -> Shares:
        found = pulled_back(seeds, self.varies, is_contraction=is_contraction)
        return self._emitted([root for root, _ in seeds], found, axes, limits)

    def _emitted(
        self,
        roots: Sequence[Expr],
        found: Mapping[Expr, Cotangent],
        axes: Sequence[Axis],
        limits: Sequence[Poly],
        stored: Any = None,
    ) -> Shares:
        guard = guards(roots, False)
        for read, (value, zeros) in found.items():
            assert isinstance(read, Read)
            value = substitute(value, stored) if stored else value
            yield (
                read,
                Share(
                    value, (*axes,), read.indices, self.stage.line, zeros, (*limits,), guard[read]
                ),
            )

    def _moves(self, leaf: Expr) -> bool:
        return any(map(self.varies, leaves_of([leaf])))

    def _stage(self, name: str, axes: Sequence[Axis], *body: Expr) -> Stage:
        return stage_of(name, self.stage.line, axes, *body)

    def _kept(self, value: Expr) -> Expr:
        """`value` from a stage of its own, so that it is not found again for each item."""
        if isinstance(value, Read | Const):
            return value
        axes = [a for a in self.stage.axes if a in value.free or isinstance(value, Part)]
        return self._stage("gradient", axes, value).read(axes)


def _is_extreme(reducer: Reducer) -> bool:
    (a, *others), b = reducer.state, reducer.item[0]
    if others or a.dtype != b.dtype or not a.dtype.is_float:
        return False
    return any(reducer.combined[0] in (f(a, b), f(b, a)) for f in (exact.maximum, exact.minimum))


def _count(test: Expr, like: Expr) -> Expr:
    return select(test, like.like(1), 0)


def _where_it_reads(test: Expr, value: Expr, state: Sequence[Temp]) -> Expr:
    """`value`, in which what does not depend on `state` is zero unless `test` holds."""
    return substitute(value, {x: select(test, x, 0) for x in independent([value], state)})


def at_its_axes(cotangent: Stage, stage: Stage) -> Expr:
    """An element of a new sum. One that is only a constant or a read stands in its place."""
    (body,) = cotangent.body
    if isinstance(body, Const) or (viewed(cotangent) is not None and cotangent.name != HELD):
        return substitute(body, dict(zip(cotangent.axes, stage.axes, strict=True)))
    return cotangent.read(stage.axes)
