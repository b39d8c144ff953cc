"""How a variable that a loop changes goes from one trip to the next.

An int that grows evenly is a polynomial of the counter. An array or another number gets a memory of
its own, which each trip reads as it starts and replaces as it ends. A list may grow.
"""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from cinnlite import pe
from cinnlite.errors import Error, user_line
from cinnlite.ir.index import ZERO, LoopIndex, Poly, counters, poly
from cinnlite.ir.update import copy_of
from cinnlite.ir.walk import substitute
from cinnlite.lang.convert import as_dtype, as_expr, weak
from cinnlite.lang.tensor import Tensor
from cinnlite.tracing.constants import ConstantArray
from cinnlite.tracing.loops.items import as_int, as_poly
from cinnlite.tracing.loops.lists import Rows, Run, kind_of, memories, stacked
from cinnlite.tracing.loops.variables import Alias, Path, Snapshot, Variables, is_tuple, title
from cinnlite.tracing.memory import Memory, View
from cinnlite.tracing.operands import array, cast
from cinnlite.tracing.sites import OpenLoop, Site
from cinnlite.tracing.state.numbers import Number
from cinnlite.tracing.state.proxy import StandIn, class_of
from cinnlite.tracing.state.values import ABSENT, is_constant, is_number, is_same
from cinnlite.tracing.trace import current
from cinnlite.tracing.traced import Traced, as_data, as_number, value_of

MAX_PERIOD = 6
_WIDE = float, complex, bool, np.float64, np.complex128, np.int64, np.bool_
_GROWS = "grows"


class Induction(NamedTuple):
    step: Poly


class Value(NamedTuple):
    """A number of the class `kind`, or an array."""

    kind: type
    is_c_order: bool = True


class Start(NamedTuple):
    """What there was before the loop's first trip, peeled or not."""

    containers: Collection[int]  # their ids
    time: int  # by the trace's clock


class Carrier:
    """Made before the loop opens. Then `enter`, the body, `leave`, the loop's closing, `finish`."""

    def __init__(self, site: Site, counter: LoopIndex, variables: Variables, start: Start) -> None:
        self._site, self._counter, self._variables, self._start = site, counter, variables, start
        self._ints: dict[Path, tuple[Any, Poly]] = {}
        self._memories: dict[Path, Memory] = {}
        self._firsts: dict[Path, View | None] = {}  # of the arrays
        self._doubts: dict[Path, set[Memory]] = {}
        self._grown: list[tuple[Rows, Memory, type | None, set[Memory]]] = []
        for path, how in site.carried.items():
            if how is _GROWS:
                self._replace_list(path)
            elif (value := variables.get(path)) is ABSENT or _is_stale(value):
                continue
            elif isinstance(how, Induction):
                self._add_int(path, value, how.step)
            else:
                self._add_memory(path, value, how)

    def enter(self, loop: OpenLoop) -> None:
        """Put symbolic values in the variables."""
        self._loop = loop
        for path, (first, step) in self._ints.items():
            self._variables.set(path, as_int(_symbol(first) + step * self._counter))
        for path, memory in self._memories.items():
            self._variables.set(path, self._value(path))
            loop.numbers |= {memory.tensor._stage} if path not in self._firsts else set()
        self._head = self._variables.snapshot()
        loop.paths = {id(x): path for path, x in self._head.containers.items()}
        lists = (x for x in self._head.leaves.values() if type(x) is Rows)
        self._lists = [(rows, len(rows._parts), rows._reads) for rows in lists]

    def leave(self) -> None:
        """Check that the trip has changed nothing else, and give each memory its next value."""
        end = self._variables.snapshot()
        self._learn(end)
        for path, (first, step) in self._ints.items():
            if as_poly(end.leaves[path]) is not _symbol(first) + step * (poly(self._counter) + 1):
                self._unsettled(path)
        finals = {path: self._final(path, end.leaves[path]) for path in self._memories}
        views = {path: end.leaves[path]._writable()._held for path in self._firsts}
        self._check_aliases(views)
        for rows, length, reads in {id(found[0]): found for found in self._lists}.values():
            if rows._parts[length:]:
                self._stack(rows, length, reads, views)
        for path, final in finals.items():
            self._memories[path].tensor = final

    def finish(self) -> None:
        """Put the values after the last trip in the variables."""
        trips = self._counter.trips
        for path, (first, step) in self._ints.items():
            self._variables.set(path, first + as_int(step * trips))
        for path, memory in self._memories.items():
            self._variables.set(path, self._value(path))
            if path in self._doubts:
                why = f"{title(path)} shares its memory with another array"
                memory.doubt(partial(self._site.peel_last, why), self._doubts[path])
        for rows, memory, kind, shared in self._grown:
            count, each, *shape = memory.tensor.shape
            flat = Traced(View.new(pe.reshape(memory.tensor, (count * each, *shape))), np.ndarray)
            rows._parts.append(Run(flat, kind, {other: other.writes for other in shared}))
            rows._site = self._site

    def _replace_list(self, path: Path) -> None:
        """Nothing else may hold the list, as that would not see it grow."""
        if type(self._variables.get(path)) is list:
            for loop in current().loops.open:
                if (own := loop.paths.get(id(self._variables.get(path)))) is not None:
                    loop.site.carried[own] = _GROWS
                    loop.site.learn(f"{title(own)} does not settle")
            alone: list[Any] = [[]]
            if sys.getrefcount(self._variables.get(path)) > sys.getrefcount(alone[0]):
                self._site.unroll(f"{title(path)} grows, and is known by another name too")
            self._variables.set(path, Rows(self._variables.get(path), self._site, title(path)))

    def _add_int(self, path: Path, value: Any, step: Poly) -> None:
        if class_of(value) is not int or (type(value) is not Number and not as_poly(value)):
            self._unsettled(path)
        if type(value) is Number and step.args + self._counter.trips.args:
            value = value._now()
        if abs(_symbol(value).offset) > 2**48:
            self._unsettled(path)
        self._ints[path] = value, step

    def _add_memory(self, path: Path, value: Any, how: Value) -> None:
        if not _is_data(value) or (how.kind is np.ndarray) != (class_of(value) is np.ndarray):
            self._unsettled(path)
        if how.kind is np.ndarray:
            self._firsts[path], first = value._writable()._held, _tensor(value)
        elif class_of(value) is how.kind or self._may_become(value, how.kind):
            first = cast(_tensor(value), np.result_type(how.kind))
        else:
            self._unsettled(path)
        start = replace(copy_of(first._stage, user_line()), label=title(path))
        memory = self._memories[path] = View.new(Tensor(start)).memory
        memory.is_c_order = how.is_c_order and _is_dense(value)

    def _may_become(self, value: Any, kind: type) -> bool:
        """Whether a constant may start as another kind of number, as `s = 0` before a sum does."""
        if issubclass(type(value), StandIn):
            return {class_of(value), kind} == {float, np.float64}
        try:
            with warnings.catch_warnings(action="error"):
                new: Any = np.array(value).astype(kind).item()
        except (OverflowError, Warning, TypeError, ValueError):
            return False
        is_exact = new == value or (new != new and value != value)
        is_harmless = kind in _WIDE or (not value and issubclass(kind, np.inexact))
        return is_exact and (is_harmless or not self._counter.last.is_nonnegative)

    def _value(self, path: Path) -> Any:
        whole, how = Traced(View.whole(self._memories[path]), np.ndarray), self._site.carried[path]
        return whole if how.kind is np.ndarray else as_number(whole[()], how.kind)

    def _final(self, path: Path, value: Any) -> Tensor:
        memory, how = self._memories[path], self._site.carried[path]
        if not _is_data(value):
            self._unsettled(path)
        if class_of(value) is not how.kind:
            if np.ndarray in (class_of(value), how.kind) or class_of(value) is int:
                self._unsettled(path)
            self._site.carried[path] = Value(class_of(value))
            self._site.learn(f"{title(path)} changes its type from trip to trip")
        final, old = _tensor(value), memory.tensor
        if final._stage.shape != old._stage.shape:
            self._site.settle(f"{title(path)} changes its shape from trip to trip")
        if final.dtype != old.dtype:
            self._site.settle(f"{title(path)} changes its dtype from trip to trip")
        if how.is_c_order and not _is_dense(value):
            self._site.carried[path] = how._replace(is_c_order=False)
            self._site.learn(f"{title(path)} changes its order from trip to trip")
        return final

    def _learn(self, end: Snapshot) -> None:
        """Restart if the trip has changed anything that is not carried."""
        head, lessons = self._head, dict[Path, Any]()
        for path, old in head.containers.items():
            new = end.containers.get(path)
            is_stacked = type(end.leaves.get(path)) is Rows  # by a loop inside
            if type(old) is list and (is_stacked or (new is old and _has_grown(head, path, old))):
                lessons[path] = _GROWS
            elif type(new) is not type(old) or not (new is old or self._is_replaceable(old)):
                self._unsettled(path)
        fresh = {path for path, x in head.leaves.items() if x is ABSENT or _is_stale(x)}
        fresh -= {*self._ints, *self._memories}
        for path in (*head.leaves, *end.leaves, *end.containers):
            is_new = path not in head.leaves and path not in head.containers
            is_gone = path in head.leaves and path not in end.leaves
            starts = (path[:n] for n in range(len(path) + 1))
            if (is_new or is_gone) and not any(p in lessons or p in fresh for p in starts):
                self._unsettled(path)
        known = {*fresh, *self._ints, *self._memories}
        changed = {
            path: (old, end.leaves[path])
            for path, old in head.leaves.items()
            if path in end.leaves and path not in known and not _is_same(old, end.leaves[path])
        }
        if (period := _period(changed)) > 1:
            why = "its arrays take too many trips to come round"
            if period * self._site.period > MAX_PERIOD:
                self._site.unroll(why)
            self._site.settle(why, period * self._site.period)
        lessons |= {path: self._guess(path, *pair) for path, pair in changed.items()}
        if lessons:
            self._site.carried |= lessons
            self._site.learn(f"{title(next(iter(lessons)))} does not settle")

    def _is_replaceable(self, container: Any) -> bool:
        """Carrying changes it, so it must be one that a peeled trip has made."""
        return is_tuple(container) or id(container) not in self._start.containers

    def _guess(self, path: Path, old: Any, new: Any) -> Induction | Value:
        if class_of(old) is class_of(new) is int:
            first, second = (
                poly(x._value) if type(x) is Number else as_poly(x) for x in (old, new)
            )
            step = first and second and substitute(second - first, {self._counter: ZERO})
            if step and not counters(step) and not (step.args and not step.free):
                return Induction(step)
        elif _is_data(old) and _is_data(new) and class_of(new) is not int:
            return Value(class_of(new))
        self._unsettled(path)

    def _check_aliases(self, ends: dict[Path, Any]) -> None:
        """A carried array is a copy. That must not show, whichever of the two is written to."""
        trace, carried = current(), {self._memories[path]: path for path in ends}
        written = set(self._written())
        owners = [view.memory for view in ends.values()]
        is_identity_seen = trace.sees_identity or not written.isdisjoint(carried)
        firsts = [view.memory for view in self._firsts.values() if view]
        is_chain = not carried.keys().isdisjoint(owners)
        follows = {id(self._memories[path]): id(view.memory) for path, view in ends.items()}
        may_be_first = not (self._counter.trips - (len(ends) if is_chain else 1)).is_nonnegative
        for path, view in ends.items():
            first, why = self._firsts[path], f"{title(path)} shares its memory with another array"
            assert first
            is_own = _is_whole(first) and first.memory.born > self._start.time
            is_own &= firsts.count(first.memory) == 1
            if (is_identity_seen and not is_own) or written & {first.memory, *first.memory.sources}:
                self._site.settle(why)
            older = {m for m in (view.memory, *view.memory.sources) if m in self._loop.entries}
            older -= carried.keys()
            if older or not _is_whole(view) or owners.count(view.memory) > 1:
                if is_identity_seen or written & older:
                    self._site.settle(why)
                for other in ends if is_chain else [path]:
                    self._doubts.setdefault(other, set()).update(older, carried, firsts)
            if may_be_first or _cycle(id(self._memories[path]), follows):
                self._doubts.setdefault(path, set()).update(firsts)

    def _written(self) -> Iterator[Memory]:
        return (m for m, entry in self._loop.entries.items() if m.tensor._stage is not entry)

    def _stack(self, rows: Rows, length: int, reads: int, ends: dict[Path, Any]) -> None:
        """Write what this trip has appended into an array with a row for each trip."""

        def otherwise() -> NoReturn:
            self._site.unroll(f"the items that {rows._name} gains are not the rows of one array")

        parts, counter = rows._parts[length:], self._counter
        del rows._parts[length:]
        if rows._reads != reads:
            self._site.unroll(f"{rows._name} is read while it grows")
        chunk, inside = stacked(parts, otherwise), set(memories(parts))
        carried, written = {self._memories[path] for path in ends}, set(self._written())
        shared = {memory for memory in inside if memory in self._loop.entries}
        if inside & (carried | {view.memory for view in ends.values()}):
            shared |= carried
        if inside & carried:
            shared |= {first.memory for first in self._firsts.values() if first}
        gained = _tensor(chunk)
        if shared & written or any(counter in extent.free for extent in gained._stage.shape):
            otherwise()
        blank = pe.full((weak(counter.trips), *gained.shape), 0, gained.dtype)
        memory = View.new(blank, born=self._loop.number - 1).memory
        Traced(View.whole(memory), np.ndarray)[as_int(poly(counter))] = chunk
        self._grown.append((rows, memory, kind_of(parts), shared))

    def _unsettled(self, path: Path) -> NoReturn:
        self._site.settle(f"{title(path)} changes from trip to trip in a way that needs Python")


def _symbol(first: Any) -> Poly:
    """An int as a polynomial. One that changes from call to call is an input of the kernel."""
    if type(first) is Number and abs(first._value) < 2**31:
        current().script.guard(f"abs({first._code}) < 2**31")
        return poly(as_expr(value_of(as_data(first))))
    found = as_poly(first._now() if type(first) is Number else first)
    assert found
    return found


def _tensor(value: Any) -> Tensor:
    value = as_data(value)
    value = value._writable() if type(value) is ConstantArray else value
    return array(value_of(value) if type(value) is Traced else value)


def _is_data(value: Any) -> bool:
    if type(value) is ConstantArray:
        try:
            return bool(as_dtype(value._array.dtype))
        except Error:
            return False
    return type(value) in (Traced, Number, bool, np.bool_) or is_number(value)


def _is_stale(value: Any) -> bool:
    """Whether it is of the body of a loop that has closed."""
    return type(value) is Traced and value._loop is not None and value._loop.is_closed


def _is_whole(view: Any) -> bool:
    is_plain = isinstance(view, View) and view.is_whole and view.is_writable
    return is_plain and not view.memory.refusal and not view.memory.sources


def _is_dense(value: Any) -> bool:
    """Whether it is sure to lie as a copy of it does, so that the same reshapes are views."""
    view = value._writable()._held if class_of(value) is np.ndarray else None
    return view is None or (isinstance(view, View) and view.is_whole and view.memory.is_c_order)


def _is_same(old: Any, new: Any) -> bool:
    if type(old) is Alias:
        return type(new) is Alias and old.path == new.path
    if type(old) is type(new) is Traced and old is not new:
        if isinstance(a := old._held, View) and isinstance(b := new._held, View):
            return (
                a.is_same_as(b) and a.is_writable == b.is_writable and not current().sees_identity
            )
        return as_poly(old) is as_poly(new) is not None
    return old is new or (is_constant(old) and is_same(new, old))


def _has_grown(head: Snapshot, path: Path, items: Any) -> bool:
    last = *path, len(items) - 1
    return bool(items) and last not in head.leaves and last not in head.containers


def _period(changed: dict[Path, tuple[Any, Any]]) -> int:
    """After how many trips the arrays that variables pass among them are back where they were."""
    follows = {id(a): id(b) for a, b in changed.values() if class_of(a) is np.ndarray}
    return math.lcm(*(_cycle(first, follows) or 1 for first in follows))


def _cycle(first: int, follows: dict[int, int]) -> int:
    """In how many steps `follows` leads from `first` back to it, or 0."""
    at = first
    for steps in range(1, len(follows) + 1):
        if (at := follows.get(at, 0)) == first:
            return steps
    return 0
