"""What a loop carries element by element is a reduction over its trips.

for k in range(n):                            s[i] + sum(w[k] * x[k, i])
    s += w[k] * x[k]                 ->
    y = y * x[0] + w[k]                       a fold in order, with y[i] in a register
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from cinnlite.ir.expr import (
    Const,
    Expr,
    NonNegative,
    Op,
    Temp,
    const,
    from_parts,
    nonnegative,
    parts,
    select,
)
from cinnlite.ir.graph import Read, Reduce, Reducer, Requirement, Stage, open_axes, reduction_of
from cinnlite.ir.index import ONE, ZERO, Axis, poly, twins
from cinnlite.ir.node import Node
from cinnlite.ir.update import Update, origin, updated
from cinnlite.ir.walk import find, nodes, postorder, substitute, substitute_all
from cinnlite.lang.reducers import simple_reducer
from cinnlite.programs.dependences import may_meet

#: A longer body gains nothing from registers, and would take long to compile.
MAX_OPERATIONS = 200


class Accumulator(NamedTuple):
    """It is all of `entry`, or the one window of it that `final` updates."""

    entry: Stage
    initial: Stage
    final: Stage

    @property
    def update(self) -> Update | None:
        final = self.final
        return final if isinstance(final, Update) and final.old is self.entry else None

    @property
    def value(self) -> Stage:
        return self.update.value if self.update else self.final

    def element(self, axes: Sequence[Axis]) -> Read:
        if not self.update:
            return self.entry.read(_point(axes))
        return substitute(self.update.target, dict(zip(self.value.axes, _point(axes), strict=True)))


#: From expressions of the body to the same on one trip of many.
OnTrip = Callable[[Sequence[Expr]], Sequence[Expr]]


def folded(
    accumulators: Sequence[Accumulator],
    recurrent: Collection[Stage],
    trip: Axis,
    on_trip: OnTrip,
    requires: tuple[Requirement, ...],
    in_order: bool,
) -> list[Stage] | None:
    """The last value of each, or None. `recurrent` has the stages that depend on them.

    Without `in_order`, it makes only the reductions that may go in any order.
    """
    steps: dict[Accumulator, tuple[Read, Expr]] = {}
    axes_by_shape = {a.value.shape: twins(a.value.axes) for a in accumulators}
    for a in accumulators:
        axes = axes_by_shape[a.value.shape]
        if a.final.dtypes[0].is_narrow or (not a.update and origin(a.final) is not a.final):
            return None
        if (step := _inlined(a.value.read(_point(axes)), recurrent)) is None:
            return None
        steps[a] = a.element(axes), step
    states = {element: a for a, (element, _) in steps.items()}
    for a, (_, step) in steps.items():
        for read in (r for r in find(Read, [step]) if r.stage in recurrent):
            own = next(element for element in states if element.stage is read.stage)
            is_state = read is own and states[own].value.shape == a.value.shape
            if not is_state and (read is own or may_meet(read.indices, own.indices)):
                return None
    values: dict[Accumulator, Stage] = {}
    for shape, axes in axes_by_shape.items():
        group = {a: steps[a] for a in accumulators if a.value.shape == shape}
        folder = _Folder(axes, trip, on_trip, next(iter(group)).value)
        if (made := folder.all(list(group.values()), in_order)) is None:
            return None
        values |= {a: replace(x, requires=requires) for a, x in zip(group, made, strict=True)}
    return [_written_back(a, values[a]) for a in accumulators]


def _written_back(accumulator: Accumulator, value: Stage) -> Stage:
    if not (update := accumulator.update):
        return value
    own = dict(zip(update.value.axes, map(poly, value.axes), strict=True))
    offset, *indices = substitute_all([update.offset, *update.target.indices], own)
    return updated(accumulator.initial.read(indices), offset, value, update.line, ())


def _inlined(root: Read, recurrent: Collection[Stage]) -> Expr | None:
    """`root` in terms of entries and of what depends on none, if that is element by element."""
    bodies: dict[Read, Expr] = {}
    stages: set[Stage] = set()

    def inner(read: Read) -> list[Read]:
        stage = read.stage
        if stage not in recurrent or stage.is_input or stage in stages or reduction_of(stage.body):
            return []
        stages.add(stage)
        point = dict(zip(stage.axes, read.indices, strict=True))
        bodies[read] = substitute(stage.body[read.part], point)
        return find(Read, [bodies[read]])

    done: dict[Node, Expr] = {}
    for read in postorder([root], inner):
        if read in bodies:
            done[read] = substitute(bodies[read], done)
        elif read.stage in recurrent and (read.stage.body or isinstance(read.stage, Update)):
            return None
    every = nodes([step := done.get(root, root)])
    is_guarded = any(isinstance(node, NonNegative) and open_axes(node) for node in every)
    return None if is_guarded or sum(isinstance(n, Op) for n in every) > MAX_OPERATIONS else step


class _Folder(NamedTuple):
    axes: tuple[Axis, ...]
    trip: Axis
    on_trip: OnTrip
    like: Stage

    def all(self, steps: Sequence[tuple[Read, Expr]], in_order: bool) -> list[Stage] | None:
        """Each step is an element, and what one trip makes of it."""
        elements = [element for element, _ in steps]
        values: dict[Read, Expr] = {}
        for element, step in steps:
            is_alone = not any(element in nodes([s]) for e, s in steps if e is not element)
            if is_alone and (value := self._any_order(element, step, elements)) is not None:
                values[element] = value
        if len(values) < len(steps) and not in_order:
            return None
        values |= self._in_order([step for step in steps if step[0] not in values])
        return [self._stage(values[element]) for element in elements]

    def _any_order(self, element: Read, step: Expr, elements: Sequence[Read]) -> Expr | None:
        """A sum, or another reduction that the scheduler may split."""
        (start,) = self.on_trip([element])
        if element.dtype.is_complex or element.dtype.is_bool:
            return None
        items = _varying(step, elements)
        if terms := _terms(step, element, elements):
            name, item = "sum", reduce(Expr.__add__, terms)
        elif len(items) == 1 and items[0].dtype == element.dtype:
            item = items[0]
            name = next((n for n in ("max", "min") if step in _steps(n, element, item)), "")
        else:
            return None
        if not name:
            return None
        reducer = simple_reducer(name, element.dtype)
        total = Reduce(reducer, tuple(self.on_trip([item])), (self.trip,), ()).parts
        return _steps(name, start, self._stage(*total).read(_point(self.axes)))[0]

    def _in_order(self, steps: Sequence[tuple[Read, Expr]]) -> dict[Read, Expr]:
        """The first trip takes its state from items, as a reducer starts from constants."""
        if not steps:
            return {}
        elements = [element for element, _ in steps]
        given = list(dict.fromkeys(x for _, step in steps for x in _varying(step, elements)))
        items = [p for x in self.on_trip([*given, *elements]) for p in _reals(x)]
        variables = [Temp(x.dtype, "item") for x in (*items, nonnegative(-poly(self.trip)))]
        state = [Temp(p.dtype, "state") for element in elements for p in _reals(element)]
        firsts = variables[-1 - len(state) : -1]
        now = [select(variables[-1], a, b) for a, b in zip(firsts, state, strict=True)]
        names = dict(zip(given, _joined(given, variables), strict=True))
        names |= dict(zip(elements, _joined(elements, now), strict=True))
        combined = [p for x in substitute_all([s for _, s in steps], names) for p in _reals(x)]
        zeros = tuple(const(0, x.dtype) for x in state)
        reducer = Reducer("fold", (*state,), (*variables,), (*combined,), zeros, False, False)
        fold = Reduce(reducer, (*items, nonnegative(-poly(self.trip))), (self.trip,), ())
        stage = self._stage(*fold.parts)
        lasts = _joined(elements, [stage.read(_point(self.axes), n) for n in range(len(state))])
        has_trips = nonnegative(self.trip.extent - 1)
        pairs = zip(elements, lasts, self.on_trip(elements), strict=True)
        return {element: select(has_trips, last, start) for element, last, start in pairs}

    def _stage(self, *body: Expr) -> Stage:
        own = twins(self.axes)
        return self.like.like(own, substitute_all(body, dict(zip(self.axes, own, strict=True))))


def _steps(name: str, state: Expr, item: Expr) -> list[Expr]:
    """One step of a simple reducer, with its operands either way round."""
    reducer = simple_reducer(name, state.dtype)
    variables = *reducer.state, *reducer.item
    orders = (dict(zip(variables, pair, strict=True)) for pair in ((state, item), (item, state)))
    return [substitute(reducer.combined[0], order) for order in orders]


def _terms(step: Expr, element: Read, elements: Sequence[Read]) -> list[Expr]:
    """What `step` adds to `element`, if that is all that it does."""
    terms = []
    if isinstance(step, Op) and step.name == "select":
        test, *sides = step.operands
        added = [
            [const(0, x.dtype)] if x is element else _terms(x, element, elements) for x in sides
        ]
        if not all(added) or not set(elements).isdisjoint(nodes([test])):
            return []
        return [select(test, reduce(Expr.__add__, added[0]), reduce(Expr.__add__, added[1]))]
    while isinstance(step, Op) and step.name in ("add", "sub"):
        left, right = step.operands
        if step.name == "add" and element in nodes([right]):
            left, right = right, left
        terms.append(right if step.name == "add" else -right)
        step = left
    return terms if step is element and set(elements).isdisjoint(nodes(terms)) else []


def _varying(step: Expr, elements: Sequence[Read]) -> list[Expr]:
    """The largest parts of `step` that hold none of `elements`, and are no constants."""
    holders: dict[Node, None] = dict.fromkeys(elements)
    for node in nodes([step]):
        if not holders.keys().isdisjoint(node.args):
            holders[node] = None
    inner = [step, *(arg for node in holders if node not in elements for arg in node.args)]
    found = (x for x in dict.fromkeys(inner) if x not in holders and not isinstance(x, Const))
    return [x for x in found if isinstance(x, Expr)]


def _reals(value: Expr) -> Sequence[Expr]:
    return parts(value) if value.dtype.is_complex else [value]


def _joined(like: Sequence[Expr], reals: Sequence[Expr]) -> list[Expr]:
    rest = iter(reals)
    return [from_parts(next(rest), next(rest)) if x.dtype.is_complex else next(rest) for x in like]


def _point(axes: Sequence[Axis]) -> list[Node]:
    return [ZERO if axis.extent is ONE else poly(axis) for axis in axes]
