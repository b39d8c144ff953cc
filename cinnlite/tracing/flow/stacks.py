"""A list whose length data decides. Its items are numbers or tuples of them, in memory that grows.

A list becomes one where it is made, so that all its names see the same. Its state is in memories,
which loops and branches treat as they do any other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from cinnlite import pe
from cinnlite.errors import BoundsError, OutOfMemoryError, user_line
from cinnlite.ir.control import Blank
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import Expr, const, index_value, select
from cinnlite.ir.index import UNBOUNDED, ZERO, Poly, dense_strides, poly, total
from cinnlite.ir.update import updated
from cinnlite.lang.compute import new_axes
from cinnlite.lang.convert import as_dtype, as_expr, weak
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing import writes
from cinnlite.tracing.checks import Test, checked
from cinnlite.tracing.flow import values
from cinnlite.tracing.flow.items import as_int
from cinnlite.tracing.growing import Layout
from cinnlite.tracing.measuring import as_int64, measured
from cinnlite.tracing.memory import Memory, View
from cinnlite.tracing.operands import array
from cinnlite.tracing.state.proxy import StandIn, class_of
from cinnlite.tracing.state.refusal import Restart, refuse
from cinnlite.tracing.state.spelling import Speller
from cinnlite.tracing.state.values import is_constant
from cinnlite.tracing.trace import current
from cinnlite.tracing.traced import Traced

_CAN = (
    "append, extend, pop, clear, reverse, copy, len, +, indices, slices, `for`, `in` and np.array"
)
FEW = 16  # constants, which are appended one by one


def _lacks(what: str) -> Callable[..., Any]:
    return lambda self, *operands: self._refuse(what)


class Stack(StandIn):
    """Its items lie from `_first` up to `_end`, with a column for each place of a tuple."""

    __slots__ = ("_born", "_columns", "_copied", "_end", "_first", "_layout", "_loops", "_name")

    def __init__(
        self, layout: Layout, items: Any = (), kind: type | None = None, born: int | None = None
    ) -> None:
        """If `items` is an array, each stands for a `kind`. One `born` earlier is yet to be set."""
        self._layout, self._name, self._copied = layout, layout.name, 0
        self._born = current().loops.tick() if born is None else born
        self._loops: list[Any] = []  # that run over it
        self._first, self._end = (self._memory([], int, f"_{x}") for x in ("first", "end"))
        self._columns = [
            self._memory([poly(2 * UNBOUNDED)], own, f"_{n}" * layout.is_tuple)
            for n, own in enumerate(layout.kinds)
        ]
        self.clear()
        self._extend_by(items, kind)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return list

    def append(self, item: Any) -> None:
        fields, end = self._fields(item), _read(self._end)
        self._resize(self._end, end + 1, self._room_for(end + 1))
        self._write(measured(end, poly(UNBOUNDED), "at"), fields)

    def extend(self, items: Any) -> None:
        self._extend_by(items, None)

    def pop(self, index: Any = -1, /) -> Any:
        if type(index) is not int or index not in (0, -1):
            self._refuse("pop from its middle")
        if index == 0 and not self._layout.is_queue:
            self._layout.is_queue = True
            raise Restart
        item = self._get(self._position(index, "pop from an empty list"))
        counter = self._end if index else self._first
        self._resize(counter, _read(counter) + (index or 1))
        return item

    def clear(self) -> None:
        for counter in self._first, self._end:
            self._resize(counter, const(0, INT64))

    def reverse(self) -> None:
        backwards = self[::-1]
        self.clear()
        self.extend(backwards)

    def copy(self) -> Stack:
        return self[:]  # type: ignore[no-any-return]

    __copy__ = copy

    def __add__(self, other: Any) -> Any:
        return self.copy().__iadd__(other) if class_of(other) is list else NotImplemented

    def __eq__(self, other: Any) -> Any:
        if type(other) is not list or other:
            self._refuse("comparison, but with []")
        return self._length() == 0

    def __ne__(self, other: Any) -> Any:
        return self.__eq__(other) ^ True

    def __iadd__(self, items: Any) -> Any:
        self.extend(items)
        return self

    def __getitem__(self, index: Any) -> Any:
        if type(index) is not slice:
            return self._get(self._position(index))
        self._copied += 1
        made = Stack(self._layout.copies.setdefault(self._copied, Layout(self._name)))
        if self._layout.is_known:
            made._extend(self._copies(index), self._layout.kinds, self._layout.is_tuple)
        return made

    def __setitem__(self, index: Any, item: Any) -> None:
        if type(index) is slice:
            self._refuse("assignment to a slice")
        fields = self._fields(item)
        self._write(self._position(index), fields)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(list, name):
            raise AttributeError(f"'list' object has no attribute {name!r}")
        self._refuse(f".{name}")

    def _refuse(self, what: str) -> NoReturn:
        current().suspect_lists()
        refuse(f"data decides the length of {self._name}, so it has no {what}. It has {_CAN}.")

    __iter__ = __reversed__ = __len__ = _lacks("unpacking, sorting or use by library code")
    __radd__ = __mul__ = __rmul__ = __lt__ = __le__ = __gt__ = __ge__ = _lacks("such operator")
    __bool__ = __contains__ = _lacks("test in a generator or in a function with no source")
    __delitem__, __reduce_ex__ = _lacks("`del`"), _lacks("pickle")

    def __repr__(self) -> str:
        return repr(self._stacked())

    def _length(self) -> Any:
        return as_int(self._count())

    def _at(self, position: Poly) -> Any:
        """For the loop that runs over it."""
        self._loops += current().loops.open[-1:]
        return self[as_int(position)]

    def _kind(self) -> type | None:
        return None if self._layout.is_tuple else self._layout.kinds[0]

    def _stacked(self) -> Any:
        columns = [Traced(View.new(column), np.ndarray) for column in self._copies()]
        return np.stack(columns, 1) if self._layout.is_tuple else columns[0]

    def _spell(self, speller: Speller) -> str:
        """It leaves the trace as a real list."""
        columns = [
            speller(Traced(View.new(column), np.ndarray)) + ".tolist()" * (kind in values.PYTHONS)
            for column, kind in zip(self._copies(), self._layout.kinds, strict=True)
        ]
        name = speller.new(self, "[]")
        items = f"zip({', '.join(columns)})" if self._layout.is_tuple else columns[0]
        speller.lines.append(f"{name}.extend({items})")
        return name

    def _memory(self, shape: Sequence[Poly], kind: type, suffix: str) -> Memory:
        blank = _blank(shape, kind, self._name + suffix)
        return Memory(Tensor(blank), born=self._born, is_in_place=bool(shape))

    def _count(self) -> Poly:
        return measured(_read(self._end) - _read(self._first), poly(UNBOUNDED), "count")

    def _room_for(self, end: Expr) -> Test:
        message = f"a list takes fewer than {UNBOUNDED:,} items"
        return Test(end >= UNBOUNDED, OutOfMemoryError, message)

    def _resize(self, counter: Memory, value: Expr, *tests: Test) -> None:
        if any(not loop.is_closed for loop in self._loops):
            refuse(
                f"{self._name} changes its length under the `for` that runs over it. Use `while`."
            )
        writes.store(View.whole(counter), Scalar(checked(value, *tests)))

    def _position(self, index: Any, message: str = "a list's index is out of range") -> Poly:
        if not values.is_data(index) or not issubclass(class_of(index), int | np.integer):
            raise TypeError(f"list indices must be integers, not {class_of(index).__name__}")
        first, end, given = _read(self._first), _read(self._end), values.expr_of(index)
        steps = as_int64(given.cast(INT64) if given.dtype.is_bool else given)
        if type(index) is int:
            at = (end if index < 0 else first) + steps
        else:
            at = select(steps < 0, end, first) + steps
        is_wrong = (at - first).bitcast("u") >= (end - first).bitcast("u")
        return measured(checked(at, Test(is_wrong, BoundsError, message)), poly(UNBOUNDED), "at")

    def _get(self, at: Poly) -> Any:
        return self._item([column.tensor._stage.read([at]) for column in self._columns])

    def _item(self, fields: Sequence[Expr]) -> Any:
        numbers = [values.number(*pair, 0) for pair in zip(fields, self._layout.kinds, strict=True)]
        return tuple(numbers) if self._layout.is_tuple else numbers[0]

    def _write(self, at: Poly, fields: Sequence[Expr]) -> None:
        for column, field in zip(self._columns, fields, strict=True):
            writes.assign(View.whole(column), [weak(at)], Scalar(field))

    def _fields(self, item: Any) -> list[Expr]:
        """In the classes of its columns."""
        fields = item if type(item) is tuple else (item,)
        if not fields or not all(
            values.is_data(x) and class_of(x) is not np.ndarray for x in fields
        ):
            refuse(
                f"data decides the length of {self._name}, so its items are numbers, or tuples of "
                "numbers. Keep arrays as the rows of one array, and put their indices in the list."
            )
        self._widen(list(map(values.sample_of, fields)), type(item) is tuple)
        return list(map(values.converted, fields, self._layout.kinds))

    def _widen(self, samples: Sequence[values.Sample], is_tuple: bool) -> None:
        """Start again, unless its columns can hold such an item."""
        layout = self._layout
        kinds: list[Any] = [sample.kind for sample in samples]
        if layout.is_known:
            if (is_tuple, len(samples)) != (layout.is_tuple, len(layout.kinds)):
                refuse(f"data decides the length of {self._name}, so its items must be alike.")
            pairs = zip(layout.kinds, samples, strict=True)
            kinds = [values.common_kind([values.Sample(kind), sample]) for kind, sample in pairs]
        if None in kinds:
            refuse(f"no one type holds all the items of {self._name}. Convert them to one.")
        if (kinds, is_tuple, True) != (layout.kinds, layout.is_tuple, layout.is_known):
            layout.kinds, layout.is_tuple, layout.is_known = kinds, is_tuple, True
            layout.copies.clear()
            raise Restart

    def _copies(self, key: slice = slice(None)) -> list[Tensor]:
        """Each is stored, as a stage that a reader took in might look past the end."""
        count, copies = self._count(), []
        first = (
            measured(_read(self._first), poly(UNBOUNDED), "first")
            if self._layout.is_queue
            else ZERO
        )
        for column, kind in zip(self._columns, self._layout.kinds, strict=True):
            (axis,) = axes = new_axes([count])
            whole = column.tensor._stage
            at = first + axis
            part = Traced(View.new(Tensor(whole.like(axes, (whole.read([at]),)))), np.ndarray)[key]
            value = array(part._value)._stage
            blank = _blank(value.shape, kind, self._name)
            offset = total(map(Poly.__mul__, dense_strides(value.shape), value.axes))
            copies.append(Tensor(updated(blank.read(value.axes), offset, value, user_line(), ())))
        return copies

    def _extend_by(self, items: Any, kind: type | None) -> None:
        if type(items) is list and len(items) > FEW and len(kinds := {*map(type, items)}) == 1:
            is_numbers = all(values.is_data(x) and is_constant(x) for x in items)
            items, kind = (np.array(items), kinds.pop()) if is_numbers else (items, None)
        if type(items) is Stack:
            if items._layout.is_known:  # else nothing is ever put in it, as far as is known
                self._extend(items._copies(), items._layout.kinds, items._layout.is_tuple)
        elif class_of(items) is np.ndarray and items.ndim == 1:
            column = values.tensor_of(items) if type(items) is not np.ndarray else array(items)
            self._extend([column], [kind or items.dtype.type], False)
        else:
            for item in items:
                self.append(item)

    def _extend(self, columns: Sequence[Tensor], kinds: Sequence[type], is_tuple: bool) -> None:
        self._widen(list(map(values.Sample, kinds)), is_tuple)
        end, (count,) = _read(self._end), columns[0]._stage.shape
        self._resize(self._end, last := end + index_value(count), self._room_for(last))
        start = measured(end, poly(UNBOUNDED), "at")
        for memory, column in zip(self._columns, columns, strict=True):
            old, value = memory.tensor._stage, array(pe.cast(column, memory.tensor.dtype))._stage
            at = start + value.axes[0]
            memory.note_write()
            memory.tensor = Tensor(updated(old.read([at]), at, value, user_line(), ()))


def _blank(shape: Sequence[Poly], kind: type, label: str) -> Blank:
    return Blank("list", new_axes(shape), (as_dtype(np.dtype(kind)),), (), user_line(), label=label)


def _read(counter: Memory) -> Expr:
    return checked(as_expr(View.whole(counter).tensor))
