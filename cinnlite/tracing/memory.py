"""Arrays as NumPy has them: views of memory, whose tensor a write replaces."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

from cinnlite.errors import ArgumentError, user_line
from cinnlite.ir.control import Result
from cinnlite.ir.expr import TRUE, select
from cinnlite.ir.graph import Read, Requirement, Stage
from cinnlite.ir.index import ONE, ZERO, Axis, IndexOp, Poly, dense_strides, poly, product, total
from cinnlite.ir.update import Exit, Update, at, copy_of, scatter_of, stride, updated, viewed
from cinnlite.ir.walk import find, postorder, substitute, substitute_all
from cinnlite.lang.compute import as_tensor, new_axes
from cinnlite.lang.convert import as_expr
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.trace import current

_UNSURE = (
    "cl.jit cannot tell which memory NumPy would give this array: it is a part of a complex "
    "number, a view of a row that data chose, one that a library has made, or a "
    "reshape of an array whose order is unknown"
)


class Memory:
    """What an argument or a new array holds, in the shape that it came with."""

    def __init__(
        self,
        tensor: Tensor,
        is_argument: bool = False,
        is_c_order: bool = True,
        born: int | None = None,
        is_in_place: bool = False,
    ) -> None:
        self._is_in_place = is_in_place or is_argument
        self._loops, self._tensor, self.is_argument = current().loops, tensor, is_argument
        #: When it was made, by the trace's clock, and how many of the open loops know of it.
        self.born = self._loops.tick() if born is None else born
        self._depth = len(self._loops.around(self.born))
        self.is_c_order = is_c_order or sum(n is not ONE for n in tensor._stage.shape) < 2
        #: Whether a write has been seen through a reshape, which is a view if this is contiguous.
        self.is_reshaped = False
        #: Whether it is an argument in the other byte order, which the trace does not show.
        self.is_swapped = False
        #: How often it has been written to, and the line of the first time.
        self.writes, self.written_at = 0, ""
        #: Why it cannot be written to, if it cannot.
        self.refusal = ""
        #: The memory that it might be a view of, with how often that had been written to.
        self.sources: dict[Memory, int] = {}
        #: What restarts the trace, if a loop has copied it and that could come to show.
        self.remedy: Callable[[], NoReturn] | None = None
        self._may_write = False
        #: Of a variable that a loop carries: the memories whose values it may hold.
        self.stands_for: set[Memory] = set()

    @property
    def tensor(self) -> Tensor:
        """What it holds. In a loop that it is older than, it starts each trip as an entry."""
        for loop in self._loops.open[self._depth :]:
            self._tensor = Tensor(loop.enter(self, self._tensor._stage))
            self._depth += 1
        return self._tensor

    @tensor.setter
    def tensor(self, value: Tensor) -> None:
        if value is not self.tensor:
            self._tensor = value

    @property
    def is_pinned(self) -> bool:
        """Whether a write must be made in place: it is the caller's, or the write may not run."""
        return self._is_in_place or self.born <= self._loops.guarded_since

    @property
    def is_gone(self) -> bool:
        """Whether it was made in a loop that has closed, and has made its own stages anew."""
        return self._depth > len(self._loops.open)

    def leave_loop(self, value: Tensor) -> None:
        self._tensor, self._depth = value, self._depth - 1
        current().held.add(value._stage)

    def doubt(
        self, remedy: Callable[[], NoReturn], sources: Iterable[Memory], may_write: bool = False
    ) -> None:
        """It is a copy, where Python's array may share memory with `sources`."""
        self.remedy, self._may_write = remedy, may_write
        self.sources |= {source: source.writes for source in sources if source is not self}

    def ancestors(self) -> list[Memory]:
        return postorder([self], lambda memory: memory.stands_for)[:-1]

    def note_write(self) -> None:
        """A copy may be written to if what it might share with is never used again."""
        if self.remedy and (not self._may_write or any(x.is_argument for x in self.sources)):
            self.remedy()
        for source in self.sources if self.remedy else ():
            source.remedy, source.sources[self] = self.remedy, -1
            source.writes += 1
        if self.remedy and self._may_write:
            self.remedy, self.sources = None, {}
        self.written_at = self.written_at or user_line()
        self.writes += 1
        self._loops.written[self] = None

    def check(self) -> None:
        """Its values must still be those that NumPy would show."""
        if any(source.writes != writes for source, writes in self.sources.items()):
            if self.remedy:
                self.remedy()
            refuse(f"{_UNSURE}, and that has since been written to. Take it again, or a .copy().")

    def convert(self) -> None:
        """Note a conversion to its own dtype, which copies only to change the byte order."""
        if self.is_swapped:
            self.refusal = (
                "this argument is in the other byte order, so NumPy may have copied it where it "
                "was given a dtype. Write to a .copy() of it, or pass it in the native order."
            )


class View:
    """An array, whose element at `axes` lies in `memory` at `indices`: in C order, at `offset`."""

    def __init__(
        self,
        memory: Memory,
        tensor: Tensor,
        indices: Sequence[Poly],
        offset: Poly,
        is_writable: bool = True,
        requires: tuple[Requirement, ...] = (),
    ) -> None:
        self.memory, self.axes, self.indices = memory, tensor._stage.axes, tuple(indices)
        self.offset, self.is_writable, self._requires = offset, is_writable, requires
        self._tensor, self._seen, self._epoch = tensor, memory.tensor, current().loops.epoch
        self._is_reshape = False
        current().held.add(tensor._stage)

    @classmethod
    def whole(cls, memory: Memory) -> View:
        stage = memory.tensor._stage
        indices = _point(stage.axes)
        offset = total(map(Poly.__mul__, indices, dense_strides(stage.shape)))
        return cls(memory, memory.tensor, indices, offset)

    @classmethod
    def new(cls, tensor: Tensor, is_c_order: bool = True, born: int | None = None) -> View:
        """An array with memory of its own."""
        if tensor.ndim and born is None:
            current().loops.unmask()
        return cls.whole(Memory(_owned(tensor), False, is_c_order, born))

    @classmethod
    def unsure(cls, tensor: Tensor, sources: Sequence[Memory]) -> View:
        """An array that may be a view. It can be read as long as nothing is written."""
        view = cls.new(tensor, is_c_order=False)
        view.memory.refusal = f"{_UNSURE}. Write to the array that it comes from, or to a .copy()."
        for source in sources:
            view.memory.sources |= {source: source.writes, **source.sources}
        return view

    @property
    def tensor(self) -> Tensor:
        """Its values as they are now."""
        memory = self.memory
        memory.check()
        if self._seen is not memory.tensor or self._epoch != memory._loops.epoch:
            self._epoch = memory._loops.epoch
            self._tensor = self._seen = memory.tensor
            memory.is_reshaped |= self._is_reshape
            if not self.is_whole:
                old, axes = memory.tensor._stage, new_axes([axis.extent for axis in self.axes])
                body = substitute_all(
                    [old.read(self.indices)], dict(zip(self.axes, axes, strict=True))
                )
                stage = Stage("view", axes, old.dtypes, body, user_line(), False, self._requires)
                self._tensor = Tensor(stage)
            current().held.add(self._tensor._stage)
        return self._tensor

    @cached_property
    def strides(self) -> list[int]:
        """Along the axes that have more than one element."""
        return [stride(self.offset, axis) for axis in self.axes if axis.extent is not ONE]

    @cached_property
    def is_c_order(self) -> bool:
        """Whether NumPy is sure to give what is computed from it C order."""
        steps = [abs(step) for step in self.strides if step]
        return self.memory.is_c_order and steps == sorted(steps, reverse=True)

    @cached_property
    def is_whole(self) -> bool:
        shape = tuple(axis.extent for axis in self.axes)
        is_same = shape == self.memory.tensor._stage.shape and self.indices == _point(self.axes)
        return is_same and not self._requires

    def is_same_as(self, other: View) -> bool:
        shapes = ([axis.extent for axis in view.axes] for view in (self, other))
        if other.memory is not self.memory or next(shapes) != next(shapes):
            return False
        return (
            substitute(other.offset, dict(zip(other.axes, self.axes, strict=True))) is self.offset
        )

    def steps_to(self, other: View, values: Mapping[Any, Poly]) -> tuple[int, ...] | None:
        """How far `other` lies from this one along each axis of their memory, given `values`."""
        shapes = ([axis.extent for axis in view.axes] for view in (self, other))
        if other.memory is not self.memory or next(shapes) != next(shapes):
            return None
        own = substitute_all(
            other.indices, {**values, **dict(zip(other.axes, self.axes, strict=True))}
        )
        gaps = [new - old for new, old in zip(own, self.indices, strict=True)]
        return None if any(gap.args for gap in gaps) else tuple(gap.offset for gap in gaps)

    def moved(self, by: Sequence[Poly]) -> View:
        strides = dense_strides(self.memory.tensor._stage.shape)
        indices = map(Poly.__add__, self.indices, by)
        offset = self.offset + total(map(Poly.__mul__, by, strides))
        view = View(self.memory, self.tensor, list(indices), offset, self.is_writable)
        view.axes, view._epoch, view._is_reshape = self.axes, -1, self._is_reshape
        return view

    def through(
        self, tensor: Tensor, is_flat: bool = False, is_writable: bool = True
    ) -> View | None:
        """The array of `tensor`, if that only picks elements of this one's.

        A reshape that strides cannot express is a copy, as is a ravel (`is_flat`) with gaps.
        """
        stage, own, requires = tensor._stage, self.tensor._stage, self._requires
        read: Read = stage.read(_point(stage.axes))
        while read.stage is not own:
            if viewed(read.stage) is None:
                return None
            requires, read = requires + read.stage.requires, at(read.stage, read.indices)
        places = dict(zip(self.axes, read.indices, strict=True))
        offset, *indices = substitute_all([self.offset, *self.indices], places)
        if is_reshape := is_flat or bool(_divisions(read.indices)):
            for op in reversed(_divisions([offset])):
                a, b = op.operands
                offset = substitute(offset, {op: a - a // b * b}) if op.name == "mod" else offset
            steps = [offset.slope(axis) for axis in stage.axes if axis.extent is not ONE]
            is_copy = None in steps or (is_flat and steps not in ([], [ONE]))
            if not self.memory.is_c_order or (is_copy and product(own.shape).args):
                return View.unsure(tensor, [self.memory])
            if is_copy:
                return View.new(tensor, is_c_order=False)
        is_writable &= self.is_writable
        view = View(self.memory, tensor, indices, offset, is_writable, requires)
        view._is_reshape = is_reshape or self._is_reshape
        return view

    def write(self, value: Tensor) -> None:
        """`value` is a new stage of this array's shape and dtype, or a scatter into its tensor."""
        memory = self.memory
        loops = current().loops
        if memory.refusal:
            refuse(memory.refusal)
        if any(axis.extent is ZERO for axis in self.axes):
            return
        if not self.is_writable or 0 in self.strides:
            raise ArgumentError(f"{user_line()}: this view is read-only. Write to a .copy() of it.")
        memory.is_reshaped |= self._is_reshape
        if (mask := loops.mask(memory.born)) is not TRUE:
            if self.axes:
                loops.unmask()
            value = as_tensor(Scalar(select(mask, as_expr(value), as_expr(self.tensor))))
        memory.note_write()
        stage = value._stage
        if self.is_whole and not memory.is_pinned and scatter_of(stage) is None:
            memory.tensor = _owned(value)
            return
        loops.writes += 1
        own = dict(zip(self.axes, stage.axes, strict=True))
        offset, *indices = substitute_all([self.offset, *self.indices], own)
        target = memory.tensor._stage.read(indices)
        memory.tensor = Tensor(updated(target, offset, stage, user_line(), self._requires))


def unchanging(tensor: Tensor) -> Tensor:
    """Its values, in a stage that no update can take over."""
    is_held = tensor._stage in current().held
    return Tensor(copy_of(tensor._stage, user_line())) if is_held else tensor


def _owned(tensor: Tensor) -> Tensor:
    """Its values, in a stage that an update can take over, as nothing else will read it again."""
    stage, held = tensor._stage, current().held
    is_given = stage.is_input and not isinstance(stage, Update | Exit | Result)
    if stage in held or is_given or not stage.axes:  # a number keeps its stage
        tensor = Tensor(replace(copy_of(stage, user_line()), label=stage.label * (not stage.axes)))
    held.add(tensor._stage)
    return tensor


def _point(axes: Sequence[Axis]) -> tuple[Poly, ...]:
    return tuple(ZERO if axis.extent is ONE else poly(axis) for axis in axes)


def _divisions(indices: Sequence[Poly]) -> list[IndexOp]:
    ops = (op for op in find(IndexOp, indices) if op.name in ("floordiv", "mod"))
    return [op for op in ops if any(isinstance(var, Axis) for var in op.free)]
