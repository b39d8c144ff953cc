"""How a variable that a loop changes goes from one trip to the next.

An int that grows evenly is a polynomial of the counter. An array or another number gets a memory of
its own, which each trip reads as it starts and replaces as it ends. A list may grow.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from cinnlite import pe
from cinnlite.errors import user_line
from cinnlite.ir.expr import TRUE
from cinnlite.ir.index import ENDLESS, MODEST, ZERO, LoopIndex, Poly, counters, poly
from cinnlite.ir.update import copy_of
from cinnlite.ir.walk import substitute
from cinnlite.lang.convert import as_expr, weak
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing.flow import values
from cinnlite.tracing.flow.items import as_int, as_poly
from cinnlite.tracing.flow.lists import Rows, Run, kind_of, lists_in, memories, stacked
from cinnlite.tracing.flow.values import Sample, is_data, is_stale, sample_of
from cinnlite.tracing.flow.variables import Alias, Path, Snapshot, Variables, is_tuple, title
from cinnlite.tracing.memory import Memory, View
from cinnlite.tracing.operands import array
from cinnlite.tracing.sites import OpenLoop, Site
from cinnlite.tracing.state.proxy import class_of
from cinnlite.tracing.state.values import ABSENT, is_constant, is_same
from cinnlite.tracing.trace import current
from cinnlite.tracing.traced import Traced

MAX_PERIOD = 6
_WIDE = float, complex, np.float64, np.complex128, np.int64
_GROWS = "grows"


class Induction(NamedTuple):
    step: Poly


class Sliding(NamedTuple):
    """A view that moves through its array by these steps, as the previous row does."""

    steps: tuple[int, ...]


class Value(NamedTuple):
    """A number of the class `kind`, or an array."""

    kind: type
    is_c_order: bool = True
    is_modest: bool = True  # of one of Python's ints
    may_be_unset: bool = False


class Start(NamedTuple):
    """What there was before the loop's first trip, peeled or not."""

    containers: Collection[int]  # their ids
    time: int  # by the trace's clock
    lasting: Variables  # those that outlast the loop


class Carrier:
    """Made before the loop opens. Then `enter`, the body, `leave`, the loop's closing, `finish`."""

    def __init__(
        self, site: Site, counter: LoopIndex, variables: Variables, start: Start, is_sure: bool
    ) -> None:
        """A loop `is_sure` if it has a trip, and makes all of them whole."""
        self._is_sure = is_sure
        self._flags: dict[Path, Memory] = {}  # whether each variable that may be unset is set
        self._site, self._counter, self._variables, self._start = site, counter, variables, start
        self._ints: dict[Path, tuple[Poly, Poly]] = {}
        self._memories: dict[Path, Memory] = {}
        self._firsts: dict[Path, View | None] = {}  # of the arrays
        self._views: dict[Path, Any] = {}  # as each that slides starts
        self._doubts: dict[Path, set[Memory]] = {}
        self._grown: list[tuple[Rows, Memory, type | None, set[Memory], bool]] = []
        for path, how in site.carried.items():
            if how is _GROWS:
                self._replace_list(path)
            elif is_stale(value := variables.get(path)) or (
                value is ABSENT and not getattr(how, "may_be_unset", False)
            ):
                continue
            elif isinstance(how, Sliding):
                self._views[path] = value
            elif isinstance(how, Induction):
                self._add_int(path, value, how.step)
            else:
                self._add_memory(path, value, how)

    def enter(self, loop: OpenLoop) -> None:
        """Put symbolic values in the variables."""
        self._loop, self._unsets = loop, current().loops.unsets
        for path in self._views:
            self._variables.set(path, Traced(self._slid(path, poly(self._counter)), np.ndarray))
        for path, (first, step) in self._ints.items():
            self._variables.set(path, as_int(first + step * self._counter))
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
            if as_poly(end.leaves[path]) is not first + step * (poly(self._counter) + 1):
                if self._site.needs_ints or not is_data(end.leaves[path]):
                    self._unsettled(path)
                self._site.has_uneven_int = True
                self._teach(path, Value(class_of(end.leaves[path])))
        for path in self._views:
            view = _view_of(end.leaves[path])
            if not view or not view.is_same_as(self._slid(path, poly(self._counter) + 1)):
                self._teach(path, Value(np.ndarray))
        finals = {path: self._final(path, end.leaves[path]) for path in self._memories}
        views = {path: end.leaves[path]._writable()._held for path in self._firsts}
        self._check_aliases(views)
        for rows, length, reads in {id(found[0]): found for found in self._lists}.values():
            if rows._parts[length:]:
                self._stack(rows, length, reads, views)
        for path, final in finals.items():
            self._memories[path].tensor = final
        for path, flag in self._flags.items():
            flag.tensor = array(Scalar(values.is_set(end.leaves[path])))

    def finish(self) -> None:
        """Put the values after the last trip in the variables."""
        trips = self._counter.trips
        for path, (first, step) in self._ints.items():
            self._variables.set(path, as_int(first + step * trips))
        for path, memory in self._memories.items():
            self._variables.set(path, self._value(path))
            if path in self._doubts:
                why = f"{title(path)} shares its memory with another array"
                memory.doubt(partial(self._site.peel_last, why), self._doubts[path])
        for rows, memory, kind, shared, has_twins in self._grown:
            count, each, *shape = memory.tensor.shape
            flat = Traced(View.new(pe.reshape(memory.tensor, (count * each, *shape))), np.ndarray)
            rows._parts.append(
                Run(flat, kind, {other: other.writes for other in shared}, has_twins)
            )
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
                current().let_grow(self._variables.get(path), title(path))
                self._site.unroll(f"{title(path)} grows, and another name or path has it too")
            self._variables.set(path, Rows(self._variables.get(path), self._site, title(path)))

    def _slid(self, path: Path, trips: Poly) -> View:
        if not (view := _view_of(self._views[path])):
            self._unsettled(path)
        return view.moved([trips * step for step in self._site.carried[path].steps])

    def _add_int(self, path: Path, value: Any, step: Poly) -> None:
        if (first := as_poly(value)) is None or class_of(value) is not int:
            self._teach(path, Value(int))
        if abs(first.offset) > 2**48:
            self._unsettled(path)
        self._ints[path] = first, step

    def _add_memory(self, path: Path, value: Any, how: Value) -> None:
        is_array = how.kind is np.ndarray
        if value is not ABSENT and not (
            is_data(value) and is_array == (class_of(value) is np.ndarray)
        ):
            self._unsettled(path)
        if is_array:
            self._firsts[path], first = value._writable()._held, values.tensor_of(value)
        elif value is ABSENT or self._may_become(value, how.kind):
            self._widen(path, value)
            first = array(Scalar(values.converted(value, how.kind)))
        else:
            kind = values.common_kind([sample_of(value), Sample(how.kind)])
            may_have_none = counters(self._counter.trips) and not self._counter.last.is_nonnegative
            if may_have_none and kind and kind is not how.kind:  # so no trip can be peeled
                self._teach(path, how._replace(kind=kind))
            self._unsettled(path)
        memory = self._memories[path] = _copy(first, title(path))
        memory.is_c_order = how.is_c_order and values.is_dense(self._firsts.get(path))
        memory.stands_for = {self._firsts[path].memory} if is_array else set()  # type: ignore[union-attr]
        if how.may_be_unset:
            self._flags[path] = _copy(array(Scalar(values.is_set(value))), f"{title(path)}_is_set")

    def _may_become(self, value: Any, kind: type) -> bool:
        """Whether a number may start as another kind, as `s = 0` before a sum does."""
        if (sample := sample_of(value)).kind is kind:
            return True
        is_last_resort = not self._counter.last.is_nonnegative
        if sample.constant is ABSENT:
            is_alike = np.result_type(sample.kind) == np.result_type(kind)
            return values.common_kind([sample, Sample(kind)]) is kind and (
                is_alike or is_last_resort
            )
        if kind in (bool, np.bool_) and sample.kind not in (bool, np.bool_):
            return False
        is_harmless = kind in _WIDE or (not value and issubclass(kind, np.inexact))
        return values.fits(value, kind) and (is_harmless or is_last_resort)

    def _widen(self, path: Path, value: Any) -> None:
        """Restart unless what is known of a carried number covers `value`."""
        how = self._site.carried[path]
        is_modest = how.kind is not int or value is ABSENT or sample_of(value).bound <= MODEST
        may_be_unset = how.may_be_unset or values.is_set(value) is not TRUE
        new = how._replace(is_modest=how.is_modest and is_modest, may_be_unset=may_be_unset)
        if new != how:
            self._teach(path, new)

    def _teach(self, path: Path, how: Value) -> NoReturn:
        self._site.carried[path] = how
        self._site.learn(f"{title(path)} changes its type from trip to trip")

    def _value(self, path: Path) -> Any:
        memory, how = self._memories[path], self._site.carried[path]
        if how.kind is np.ndarray:
            return Traced(View.whole(memory), np.ndarray)
        flag = as_expr(self._flags[path].tensor) if path in self._flags else TRUE
        bound = MODEST * (how.kind is int and how.is_modest)
        return values.number(as_expr(memory.tensor), how.kind, bound, flag)

    def _final(self, path: Path, value: Any) -> Tensor:
        memory, how = self._memories[path], self._site.carried[path]
        if not is_data(value) or (how.kind is np.ndarray) != (class_of(value) is np.ndarray):
            self._unsettled(path)
        sample = sample_of(value)
        if sample.tensor is None:
            if values.common_kind([Sample(how.kind), sample]) is not how.kind:
                self._teach(path, how._replace(kind=sample.kind))
            if sample.kind is not how.kind and sample.constant is ABSENT and self._is_sure:
                self._teach(path, how._replace(kind=sample.kind))
            self._widen(path, value)
            return array(Scalar(values.converted(value, how.kind or sample.kind)))
        if sample.tensor._stage.shape != memory.tensor._stage.shape:
            self._site.settle(f"{title(path)} changes its shape from trip to trip")
        if sample.tensor.dtype != memory.tensor.dtype:
            self._site.settle(f"{title(path)} changes its dtype from trip to trip")
        if how.is_c_order and not values.is_dense(sample.view):
            self._teach(path, how._replace(is_c_order=False))
        return sample.tensor

    def _learn(self, end: Snapshot) -> None:
        """Restart if the trip has changed anything that is not carried."""
        head, lessons = self._head, dict[Path, Any]()
        for path, old in head.containers.items():
            new = end.containers.get(path)
            is_stacked = type(end.leaves.get(path)) is Rows  # by a loop inside
            if type(old) is list and (is_stacked or (new is old and _has_grown(head, path, old))):
                lessons[path] = _GROWS
            elif (
                type(new) is not type(old)
                or not (new is old or self._is_replaceable(old))
                or (
                    path[1:] != ("stored",)
                    and list(head.contents[path]) != list(end.contents[path])
                )
            ):
                current().let_grow(old if new is old else None, title(path))
                self._unsettled(path)
        fresh = {path for path, x in head.leaves.items() if x is ABSENT or is_stale(x)}
        fresh -= {*self._ints, *self._memories}
        for path in (*head.leaves, *end.leaves, *end.containers):
            is_new = path not in head.leaves and path not in head.containers
            is_gone = path in head.leaves and path not in end.leaves
            starts = (path[:n] for n in range(len(path) + 1))
            if (is_new or is_gone) and not any(p in lessons or p in fresh for p in starts):
                self._unsettled(path)
        lessons |= self._first_set(fresh, end)
        known = {*fresh, *self._views, *self._ints, *self._memories}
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

    def _first_set(self, fresh: Collection[Path], end: Snapshot) -> dict[Path, Value]:
        """Of the variables with no value before the loop, those that may keep or lack one."""
        lessons, loops = {}, current().loops
        is_read = loops.unsets > self._unsets
        for path in fresh:
            old, new = self._head.leaves[path], end.leaves.get(path)
            if new is old or (self._is_sure and not is_read):
                continue
            if old is not ABSENT:
                old._loop.site.peel_last(f"{title(path)} may keep its last value")
            if is_data(new) and class_of(new) is not np.ndarray and not is_stale(new):
                lessons[path] = Value(class_of(new), may_be_unset=True)
            elif is_read and self._is_sure:
                self._unsettled(path)
            loops.unsets += 1
        return lessons

    def _is_replaceable(self, container: Any) -> bool:
        """Carrying changes it, so it must be one that a peeled trip has made."""
        return is_tuple(container) or id(container) not in self._start.containers

    def _guess(self, path: Path, old: Any, new: Any) -> Induction | Sliding | Value:
        if class_of(old) is class_of(new) is int:
            first, second = as_poly(old), as_poly(new)
            step = first and second and substitute(second - first, {self._counter: ZERO})
            if step and not counters(step) and self._counter.trips is not ENDLESS:
                return Induction(step)
        if (a := _view_of(old)) and (b := _view_of(new)) and not current().sees_identity:
            steps = a.steps_to(b, {self._counter: ZERO})
            if steps and any(steps) and self._counter.trips is not ENDLESS:
                return Sliding(steps)
        is_needed = class_of(new) is int and self._site.needs_ints
        if not is_data(old) or not is_data(new) or is_needed:
            self._unsettled(path)
        return Value(class_of(new))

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
            is_own = values.is_whole(first) and first.memory.born > self._start.time
            is_own &= firsts.count(first.memory) == 1
            if (is_identity_seen and not is_own) or written & {first.memory, *first.memory.sources}:
                self._site.settle(why)
            older = {m for m in (view.memory, *view.memory.sources) if m in self._loop.entries}
            older -= carried.keys()
            self._memories[path].stands_for |= older | carried.keys() & {view.memory}
            if older or not values.is_whole(view) or owners.count(view.memory) > 1:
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
            current().let_grow(rows, rows._name)
            self._site.unroll(f"the items that {rows._name} gains are not the rows of one array")

        parts, counter = rows._parts[length:], self._counter
        del rows._parts[length:]
        known = {*self._loop.paths, *map(id, (x for x, _, _ in self._lists))}
        known |= {id(x) for x in self._start.lasting.snapshot().containers.values()}
        known |= {id(x) for x in self._start.lasting.snapshot().leaves.values()}
        if not known.isdisjoint(map(id, lists_in(parts))):
            self._site.unroll(f"{rows._name} gains a list that has another name")
        if rows._reads != reads:
            current().let_grow(rows, rows._name)
            self._site.unroll(f"{rows._name} is read while it grows")
        chunk, inside = stacked(parts, otherwise), set(memories(parts))
        carried, written = {self._memories[path] for path in ends}, set(self._written())
        shared = {memory for memory in inside if memory in self._loop.entries}
        if inside & (carried | {view.memory for view in ends.values()}):
            shared |= carried
        if inside & carried:
            shared |= {first.memory for first in self._firsts.values() if first}
        gained = values.tensor_of(chunk)
        is_ragged = any(x.serial >= counter.serial for x in counters(*gained._stage.shape))
        if shared & written or is_ragged:
            otherwise()
        blank = pe.full((weak(counter.trips), *gained.shape), 0, gained.dtype)
        memory = View.new(blank, born=self._loop.number - 1).memory
        Traced(View.whole(memory), np.ndarray)[as_int(poly(counter))] = chunk
        own = [x for x in parts if class_of(x) is np.ndarray]
        has_twins = bool(shared - carried) or len(inside) < len(own)
        self._grown.append((rows, memory, kind_of(parts), shared, has_twins))

    def _unsettled(self, path: Path) -> NoReturn:
        self._site.settle(f"{title(path)} changes from trip to trip in a way that needs Python")


def _view_of(value: Any) -> View | None:
    is_view = type(value) is Traced and isinstance(value._held, View) and not is_stale(value)
    return value._held if is_view else None


def _copy(value: Tensor, label: str) -> Memory:
    return View.new(Tensor(replace(copy_of(value._stage, user_line()), label=label))).memory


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
