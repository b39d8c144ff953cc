"""Where paths meet. A variable that differs among them gets a memory, which each path writes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from cinnlite.errors import user_line
from cinnlite.ir.control import Blank
from cinnlite.ir.dtype import BOOL, DType
from cinnlite.ir.expr import TRUE, Expr
from cinnlite.ir.index import Poly
from cinnlite.lang.compute import new_axes
from cinnlite.lang.convert import as_dtype, as_expr
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing import writes
from cinnlite.tracing.flow import values
from cinnlite.tracing.flow.lists import Rows
from cinnlite.tracing.flow.stacks import Stack
from cinnlite.tracing.flow.values import Sample, is_data, is_stale, sample_of
from cinnlite.tracing.flow.variables import (
    RESULT,
    Alias,
    Path,
    Snapshot,
    Variables,
    is_tuple,
    title,
)
from cinnlite.tracing.growing import Layout
from cinnlite.tracing.memory import Memory, View
from cinnlite.tracing.sites import Site
from cinnlite.tracing.state.proxy import class_of
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.state.values import ABSENT, is_constant, is_same
from cinnlite.tracing.trace import current
from cinnlite.tracing.traced import Traced


class Merged(NamedTuple):
    kind: type
    may_be_unset: bool
    layout: Layout | None = None  # of a list


class Arrival(NamedTuple):
    snapshot: Snapshot
    #: Of the values of open loops, which cannot be asked once those have closed.
    samples: dict[Path, Sample]


class Merge:
    def __init__(self, site: Site, variables: Variables, born: int) -> None:
        self._loops, self._variables, self._born = current().loops, variables, born
        self._site, self._known = site, self._loops.visit(site)
        self._memories: dict[tuple[Path, bool], Memory] = {}  # of each value, and of its flag
        self._stacks: dict[Path, Stack] = {}
        self._written: dict[Path, int] = {}
        self.arrivals: list[Arrival] = []

    def arrive(self, is_masked: bool = False) -> None:
        """The path that is being traced ends here. A masked one writes nothing."""
        snapshot = self._variables.snapshot()
        self._loops.check_constants()
        samples = {
            path: sample_of(value)
            for path, value in snapshot.leaves.items()
            if type(value) is Traced and value._loop and not value._loop.is_closed
        }
        for path, how in () if is_masked else self._known.items():
            if self._write(path, how, snapshot.leaves.get(path)):
                self._written[path] = self._written.get(path, 0) + 1
        self.arrivals.append(Arrival(snapshot, samples))

    def land(self, mask: Expr | None = None) -> None:
        """Give the variables their values from here on. `mask` chooses between two arrivals."""
        last = self.arrivals[-1].snapshot
        for arrival in self.arrivals[:-1]:
            check_alike(arrival.snapshot, last, self._site)
        self._variables.restore(last)
        self._loops.epoch += 1
        for path in last.leaves:
            given = [arrival.snapshot.leaves[path] for arrival in self.arrivals]
            has_closed = is_stale(given[0]) and path in self.arrivals[0].samples
            if has_closed or not all(_is_same(value, given[0]) for value in given):
                self._variables.set(path, self._merged(path, given, mask))

    def _merged(self, path: Path, given: Sequence[Any], mask: Expr | None) -> Any:
        if all(type(value) is Stack for value in given):
            return self._stack(path, given)
        if not all(value is ABSENT or is_data(value) for value in given):
            _refuse(path, "is something else, and not just another number or array,")
        pairs = [(x, its.samples) for x, its in zip(given, self.arrivals, strict=True)]
        samples = [known.get(path) or sample_of(x) for x, known in pairs if x is not ABSENT]
        if (kind := values.common_kind(samples)) is None:
            _refuse(path, "has a type that cannot hold its other values,")
        how = Merged(kind, len(samples) < len(given) or any(x.may_be_unset for x in samples))
        if mask is not None:
            if kind is np.ndarray or len(samples) < len(given):
                self._loops.unmask()
            return values.chosen(mask, *given)
        if kind is np.ndarray:
            self._check_arrays(path, how, samples)
        if self._known.get(path) != how or self._written.get(path) != len(given):
            self._known[path] = how
            self._loops.restart_later()
            self._memories.pop((path, False), None)
        if kind is np.ndarray:
            return self._array(path, samples)
        value = self._memory(path, as_dtype(np.result_type(kind))).tensor
        flag = as_expr(self._memory(path, BOOL, is_flag=True).tensor) if how.may_be_unset else TRUE
        return values.number(as_expr(value), kind, max(x.bound for x in samples), flag)

    def _stack(self, path: Path, given: Sequence[Stack]) -> Stack:
        """It is a copy, so each path must have made its list itself, and have one name for it."""
        self._loops.unmask()
        for arrival, stack in zip(self.arrivals, given, strict=True):
            holders = [other for other, x in arrival.snapshot.leaves.items() if x is stack]
            if stack._born < self._born or holders != [path]:
                _refuse(path, "is another list")
        if self._written.get(path) != len(given):
            self._known[path] = Merged(list, False, Layout(given[0]._name))
            self._loops.restart_later()
            return given[0]
        return self._stacks[path]

    def _check_arrays(self, path: Path, how: Merged, samples: Sequence[Sample]) -> None:
        if how.may_be_unset:
            _refuse(path, "is not set")
        stages = [sample.tensor._stage for sample in samples if sample.tensor is not None]
        if len({(stage.shape, stage.dtypes) for stage in stages}) > 1:
            _refuse(path, "has another shape or dtype")
        if not self._loops.knows(stages[0].shape):
            _refuse(path, "has a shape of its own")

    def _array(self, path: Path, samples: Sequence[Sample]) -> Traced:
        """It is a copy, so it is in doubt unless each path has made its array itself."""
        like = samples[0].tensor
        assert like is not None
        memory = self._memory(path, like._stage.dtypes[0], like._stage.shape)
        memory.is_c_order = all(values.is_dense(sample.view) for sample in samples)
        shared: set[Memory] = set()
        for arrival, sample in zip(self.arrivals, samples, strict=True):
            own = sample.view.memory
            others = (
                (arrival.samples.get(other) or sample_of(value)).view.memory
                for other, value in arrival.snapshot.leaves.items()
                if other != path and type(value) is Traced and class_of(value) is np.ndarray
                if other in arrival.samples or not is_stale(value)
            )
            if own.born < self._born or not values.is_whole(sample.view) or own in others:
                shared |= {own, *own.sources}
            shared |= {x for x in own.ancestors() if x.born < self._born}
        if shared:
            memory.doubt(partial(_refuse_alias, title(path), user_line()), shared, may_write=True)
        return Traced(View.whole(memory), np.ndarray)

    def _write(self, path: Path, how: Merged, value: Any) -> bool:
        """Whether it has gone into the memory of its variable."""
        if how.layout:
            if path not in self._stacks:
                self._stacks[path] = Stack(how.layout, born=self._born)
            self._stacks[path].clear()
            self._stacks[path].extend(value if type(value) is Stack else ())
            return type(value) is Stack
        is_array = class_of(value) is np.ndarray
        if is_array != (how.kind is np.ndarray) or not (value is ABSENT or is_data(value)):
            return False
        new = values.tensor_of(value) if is_array else Scalar(values.converted(value, how.kind))
        shape = new._stage.shape if isinstance(new, Tensor) else ()
        memory = self._memory(path, as_dtype(new.dtype), shape)
        if (memory.tensor._stage.shape, memory.tensor.dtype) != (shape, new.dtype):
            return False
        writes.store(View.whole(memory), new)
        if how.may_be_unset:
            flag = self._memory(path, BOOL, is_flag=True)
            writes.store(View.whole(flag), Scalar(values.is_set(value)))
        return True

    def _memory(
        self, path: Path, dtype: DType, shape: Sequence[Poly] = (), is_flag: bool = False
    ) -> Memory:
        if (path, is_flag) not in self._memories:
            label = title(path) + "_is_set" * is_flag
            blank = Blank("merged", new_axes(shape), (dtype,), (), user_line(), label=label)
            self._memories[path, is_flag] = Memory(Tensor(blank), born=self._born)
        return self._memories[path, is_flag]


def check_alike(first: Snapshot, second: Snapshot, site: Site) -> None:
    """Two paths must leave the same containers, with the same keys."""
    odd: Iterable[Path] = (first.leaves.keys() ^ second.leaves.keys()) | (
        first.containers.keys() ^ second.containers.keys()
    )
    check_stores(first, second, site)
    for path in sorted(odd, key=len):
        if (items := first.containers.get(path[:-1])) is second.containers.get(path[:-1]):
            current().let_grow(items, title(path[:-1]), is_needed=True)
        for rows in (x.leaves[path] for x in (first, second) if type(x.leaves.get(path)) is Rows):
            current().let_grow(rows, title(path), is_needed=True)
        for ours, theirs in (first, second), (second, first):
            if type(theirs.leaves.get(path)) is Stack or path[0] == RESULT:
                for items in ours.containers.get(path), ours.containers.get(path[:-1]):
                    current().let_grow(items, title(path))
        _refuse(path[:-1] or path, "has other items, or is not set,")
    for path, ours in first.containers.items():
        theirs = second.containers[path]
        is_new = is_tuple(ours) or path[0] == RESULT
        if ours is not theirs and not (is_new and type(ours) is type(theirs)):
            _refuse(path, "is another object")
        if path[1:] != ("stored",) and list(first.contents[path]) != list(second.contents[path]):
            _refuse(path, "has another order")


def check_stores(first: Snapshot, second: Snapshot, site: Site) -> None:
    """What only one path stores to must count as stored to, with its old value, before both."""
    odd = [p for p in first.leaves.keys() ^ second.leaves.keys() if type(p[0]) is tuple]
    places = {(path[0][0], path[2] if path[1] == "stored" else None) for path in odd}  # type: ignore[index]
    if places - site.stored:
        site.stored |= places
        site.restart()
    for path in odd:
        _refuse(path, "is changed")


def _is_same(value: Any, other: Any) -> bool:
    if type(value) is Alias:
        return type(other) is Alias and value.path == other.path
    return value is other or (is_constant(other) and is_same(value, other))


def _refuse(path: Path, what: str) -> NoReturn:
    current().blame_conditions()
    refuse(
        f"{title(path)} {what} on some of the paths that data chooses among. Give it a value of "
        "one type and shape on every path: a function that ends without `return` gives None."
    )


def _refuse_alias(name: str, line: str) -> NoReturn:
    current().blame_conditions()
    refuse(
        f"data chooses which array {name} is at {line}, so cl.jit cannot tell what shares its "
        "memory. Assign a .copy() there, or write into one array with [...] = ."
    )
