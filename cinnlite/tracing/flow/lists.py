"""A list that a loop appends to. The items of all its trips are the rows of one array."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, NoReturn

import numpy as np

from cinnlite.tracing.flow.items import as_poly
from cinnlite.tracing.memory import Memory, View
from cinnlite.tracing.operands import requiring
from cinnlite.tracing.sites import Site
from cinnlite.tracing.state.proxy import StandIn, class_of, leaves
from cinnlite.tracing.state.spelling import Speller
from cinnlite.tracing.state.values import is_number
from cinnlite.tracing.trace import current
from cinnlite.tracing.traced import Traced, as_number


class Run(NamedTuple):
    """Items in a row, which are the rows of `array`."""

    array: Any
    kind: type | None  # the class of each, if they are all arrays or all one kind of number
    #: The memory that an item may be in, with how often that had been written to.
    shared: Mapping[Memory, int]
    has_twins: bool  # whether two items may share memory, or one and an older array


class Rows(StandIn):
    """It can be appended to, measured, indexed and stacked. Any other use unrolls the loop."""

    __slots__ = ("_born", "_name", "_parts", "_reads", "_site")

    def __init__(self, parts: Sequence[Any], site: Site, name: str) -> None:
        self._parts, self._site, self._name = list(parts), site, name
        self._reads, self._born = 0, current().loops.tick()
        current().list_places[id(self)] = current().list_places.get(id(parts))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return list

    def append(self, item: Any) -> None:
        if self._born < current().loops.guarded_since:
            current().let_grow(self, self._name, is_needed=True)
            self._site.unroll(f"data decides whether {self._name} grows")
        self._parts.append(item)

    def __len__(self) -> int:
        return operator.index(self._length())

    def __getitem__(self, index: Any) -> Any:
        if not as_poly(index) or (kind := self._kind()) is None:
            self._unroll()
        if kind is np.ndarray and current().sees_identity:
            self._unroll()
        item = self._stacked()[index]
        if kind is np.ndarray:
            item._held.memory.doubt(self._unroll, self._memories())
        return item if kind is np.ndarray else as_number(item, kind)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(list, name):
            raise AttributeError(f"'list' object has no attribute {name!r}")
        self._unroll()

    def _unroll(self, *operands: Any) -> NoReturn:
        current().let_grow(self, self._name)
        self._site.unroll(f"{self._name} is used as a list, and not just stacked")

    __iter__ = __reversed__ = __contains__ = __setitem__ = __delitem__ = _unroll
    __add__ = __radd__ = __mul__ = __rmul__ = __lt__ = __le__ = __gt__ = __ge__ = _unroll
    __eq__ = __ne__ = __repr__ = __reduce_ex__ = _unroll

    def _length(self) -> Any:
        self._reads += 1
        return sum(part.array.shape[0] if type(part) is Run else 1 for part in self._parts)

    def _kind(self) -> type | None:
        return kind_of(self._parts)

    def _memories(self) -> set[Memory]:
        return set(memories(self._parts))

    def _stacked(self) -> Any:
        self._reads += 1
        whole = stacked(self._parts, self._unroll)
        if whole.ndim == 1 and whole.dtype == float:
            return whole
        tensor, message = whole._value, f"{self._name} is empty, so its array has another shape"
        return Traced(View.new(requiring(tensor, tensor.shape[0] > 0, message)), np.ndarray)

    def _spell(self, speller: Speller) -> str:
        """It leaves the trace as a real list. No other result may share memory with a row."""
        name = speller.new(self, "[]")
        for part in self._parts:
            if type(part) is not Run:
                speller.lines.append(f"{name}.append({speller(part)})")
                continue
            is_shared = any(x.is_argument or x.writes != n for x, n in part.shared.items())
            if is_shared or part.has_twins or not part.kind:
                self._unroll()
            for memory in part.shared:
                memory.doubt(
                    partial(self._site.peel_last, f"{self._name} holds a result"),
                    [part.array._held.memory],
                )
            numbers = ".tolist()" * (not issubclass(part.kind, np.ndarray | np.generic))
            speller.lines.append(f"{name}.extend({speller(part.array)}{numbers})")
        return name


def stacked(parts: Sequence[Any], otherwise: Any) -> Any:
    """A new array of the items. `otherwise` is called if NumPy would not make one."""
    trace, arrays = current(), []
    for is_run, group in groupby(parts, lambda part: type(part) is Run):
        items = list(group)
        if is_run and any(m.writes != n for run in items for m, n in run.shared.items()):
            otherwise()
        if not is_run and not all(map(_is_numeric, leaves(items))):
            otherwise()
        for item in items:
            arrays.append(item.array if is_run else trace.call_pure(np.array, ([item],), {}))
    shapes = {tuple(map(as_poly, array.shape[1:])) for array in arrays}
    if len(shapes) != 1:
        otherwise()
    return trace.call_pure(np.concatenate, (arrays,), {})


def kind_of(parts: Sequence[Any]) -> type | None:
    kinds = {part.kind if type(part) is Run else class_of(part) for part in parts}
    dtypes = {
        x.dtype for p in parts if class_of(x := p.array if type(p) is Run else p) is np.ndarray
    }
    kind = kinds.pop() if len(kinds) == 1 else None
    return None if kind in (list, tuple) or len(dtypes) > 1 else kind


def memories(parts: Sequence[Any]) -> Iterator[Memory]:
    """Those that the items are in."""
    for part in parts:
        for leaf in leaves([] if type(part) is Run else part):
            if type(leaf) is Rows:
                yield from leaf._memories()
            elif class_of(leaf) is np.ndarray:
                memory = leaf._writable()._held.memory
                yield from (memory, *memory.sources)
        yield from part.shared if type(part) is Run else ()


def lists_in(parts: Sequence[Any]) -> Iterator[Any]:
    for part in parts:
        if type(part) in (list, Rows):
            yield part
        if type(part) in (list, tuple, Rows):
            yield from lists_in(part._parts if type(part) is Rows else part)


def _is_numeric(value: Any) -> bool:
    if issubclass(type(value), StandIn):
        return type(value) in (Traced, Rows) or hasattr(type(value), "_code") or _is_array(value)
    return type(value) in (bool, np.bool_) or (is_number(value) and abs(value) < 2**63)


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "_example") and value.dtype.kind in "biufc"
