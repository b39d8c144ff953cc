"""The one definition that serves all the steps of a form."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from operator import sub
from typing import Any, NamedTuple

from cinnlite.ir.definition import Definition
from cinnlite.ir.expr import Const
from cinnlite.ir.graph import Read, Reduce, Requirement, Stage
from cinnlite.ir.index import ZERO, Axis, Poly, Size, dense_strides, poly, total, twins
from cinnlite.ir.node import Node
from cinnlite.ir.update import Update, Window, scatter_of, stride
from cinnlite.ir.walk import find, substitute
from cinnlite.programs.forms import Corner, Form, Use
from cinnlite.programs.graph import rewired
from cinnlite.programs.overlap import progression


class Place(NamedTuple):
    """A window of one value of a stage, by the element at which it starts."""

    stage: Stage
    part: int
    offset: Poly


class Sharing:
    """Makes the definition from the first form. What differs in the others becomes an input."""

    def __init__(
        self, forms: Sequence[Form], sizes: Sequence[Size], requires: Sequence[Requirement]
    ) -> None:
        first = forms[0]
        #: For each form, what it has for each input and output,
        self.operands: list[list[Place | Const]] = [[] for _ in forms]
        #: and for each size that stands for extents which differ.
        self.extents: list[list[int]] = [[] for _ in forms]
        self._old = first.task.update and first.task.update.old
        self._starts = [_start(form.task.update) for form in forms]
        self._inputs: list[Window] = []
        self._sizes: dict[Poly, Size] = {}
        self._axes: dict[Axis, Axis] = {}
        self._windows: dict[tuple[Stage, Stage, int], tuple[Stage, Corner]] = {}
        self._replaced: dict[tuple[Stage, Node | Stage], Read] = {}
        self._new: dict[Stage, Stage] = {}
        for extents in zip(*(form.extents for form in forms), strict=True):
            self._add_size(extents)
        groups = [[n] for n in range(len(first.uses))] if self._sizes else _moving_together(forms)
        for numbers in groups:
            if self._sizes and first.uses[numbers[0]].start is not None:
                self._add_slice(forms, numbers[0])
            else:
                self._add_window(forms, numbers)
        for number in range(len(first.constants)):
            self._add_constant(forms, number)
        for stage in first.members:
            body = (first.slices[stage],) if stage in first.slices else stage.body
            body = (self._replaced[stage, stage],) if (stage, stage) in self._replaced else body
            plain = replace(stage, axes=self._own(stage.axes), body=body)
            self._new[stage] = rewired(plain, partial(self._moved, stage))
        *others, last = self._outputs(forms)
        last = replace(last, requires=(*requires, *last.requires))  # its proofs may need them
        sizes = [*sizes, *self._sizes.values(), *first.counters]
        self.definition = Definition([*sizes, *self._inputs], [*others, last])

    def _add_size(self, extents: Sequence[Poly]) -> None:
        if len(set(extents)) > 1:
            lengths = [extent.offset for extent in extents]
            self._sizes[extents[0]] = Size(
                f"n{len(self._sizes)}", sorted(lengths)[len(lengths) // 2]
            )
            for own, length in zip(self.extents, lengths, strict=True):
                own.append(length)

    def _own(self, axes: Sequence[Axis]) -> tuple[Axis, ...]:
        """The segment's axes for those of the first form."""
        for axis in axes:
            if axis.extent in self._sizes and axis not in self._axes:
                self._axes[axis] = Axis(axis.name, poly(self._sizes[axis.extent]))
        return tuple(self._axes.get(axis, axis) for axis in axes)

    def _add_input(
        self, use: Use, axes: Sequence[Axis], strides: Sequence[Poly], places: Sequence[Place]
    ) -> Stage:
        """`places` has its operand in each form."""
        source, own = use.source, twins(self._own(axes))
        parts = source.name, own, (source.dtypes[use.part],), (), source.line
        overlaps = source is self._old
        shifts = {
            (x.offset - start).constant for x, start in zip(places, self._starts, strict=True)
        }
        shift = shifts.pop() if overlaps and len(shifts) == 1 else None
        self._inputs.append(
            Window(
                *parts, label=source.label, strides=tuple(strides), overlaps=overlaps, shift=shift
            )
        )
        for operands, place in zip(self.operands, places, strict=True):
            operands.append(place)
        return self._inputs[-1]

    def _add_slice(self, forms: Sequence[Form], number: int) -> None:
        """A slice whose extents differ is a window by itself."""
        use = forms[0].uses[number]
        offset = _offset(forms[0].slices[use.reader])
        axes = sorted(find(Axis, [offset]), key=lambda axis: -abs(stride(offset, axis)))
        places = [
            Place(source, part, poly(_offset(form.slices[reader]).offset))
            for form in forms
            for reader, source, part, _ in [form.uses[number]]
        ]
        window = self._add_input(use, axes, [poly(stride(offset, a)) for a in axes], places)
        self._replaced[use.reader, use.reader] = window.read(axes)

    def _add_window(self, forms: Sequence[Form], numbers: Sequence[int]) -> None:
        first = forms[0]
        uses = [first.uses[n] for n in numbers]
        source, part = uses[0].source, uses[0].part
        (low, shape), strides = _box(uses, first.slices), dense_strides(source.shape)
        axes = tuple(Axis(axis.name, n) for axis, n in zip(source.axes, shape, strict=True))
        shape = tuple(axis.extent for axis in self._own(axes))
        places = []
        for use in (form.uses[numbers[0]] for form in forms):
            corner = zip(low, _shift(use, uses[0]), strides, strict=True)
            places.append(Place(use.source, part, total(s * (a + b) for a, b, s in corner)))
        strides = dense_strides(shape) if self._sizes else strides
        window = self._add_input(uses[0], axes, strides, places)
        self._windows |= {(use.reader, source, part): (window, low) for use in uses}

    def _add_constant(self, forms: Sequence[Form], number: int) -> None:
        stage, constant = forms[0].constants[number]
        values = [form.constants[number][1] for form in forms]
        if any(value is not constant for value in values):
            self._inputs.append(
                Window("constant", (), (constant.dtype,), (), stage.line, strides=())
            )
            self._replaced[stage, constant] = self._inputs[-1].read(())
            for operands, value in zip(self.operands, values, strict=True):
                operands.append(value)

    def _moved(self, reader: Stage, node: Node) -> Any:
        """What takes the place of a node of `reader`."""
        if isinstance(node, Axis):
            return self._own([node])[0]
        if type(node) is Reduce:
            return Reduce(node.reducer, node.items, self._own(node.axes), node.where)
        if not isinstance(node, Read) or node.stage in self._inputs:
            return self._replaced.get((reader, node), node)
        if node.stage in self._new:
            return self._new[node.stage].read(node.indices, node.part)
        window, low = self._windows[reader, node.stage, node.part]
        return window.read([index - start for index, start in zip(node.indices, low, strict=True)])

    def _outputs(self, forms: Sequence[Form]) -> list[Stage]:
        for form, operands in zip(forms, self.operands, strict=True):
            if update := form.task.update:
                operands.append(Place(update, 0, _start(update)))
            else:
                stages = form.task.outputs
                operands += [Place(s, n, ZERO) for s in stages for n in range(len(s.dtypes))]
        outputs, update = forms[0].task
        if not update:
            return [each for stage in outputs for each in self._new[stage].one_for_each_value()]
        overlaps = any(window.overlaps for window in self._inputs)
        value = self._new.get(update.value)
        if value is None or scatter_of(value) is None:
            axes = twins(self._own(update.value.axes))
            body = (self._moved(update, update.value.read(axes)),)
            value = Stage(update.name, axes, update.dtypes, body, update.line)
        parts = (
            value.axes,
            value.dtypes,
            value.body,
            update.line,
            True,
            value.requires + forms[0].checks,
        )
        return [
            Window(
                update.name, *parts, label=update.label, strides=forms[0].strides, overlaps=overlaps
            )
        ]


def _start(update: Update | None) -> Poly:
    return substitute(update.offset, dict.fromkeys(update.value.axes, ZERO)) if update else ZERO


def _offset(read: Read) -> Poly:
    return total(map(Poly.__mul__, read.indices, dense_strides(read.stage.shape)))


def _moving_together(forms: Sequence[Form]) -> list[list[int]]:
    """The numbers of the uses, in groups that can share a window, as the taps of a stencil can."""
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for n, use in enumerate(forms[0].uses):
        groups[use.source, use.part, *(_shift(form.uses[n], use) for form in forms)].append(n)
    return list(groups.values())


def _shift(use: Use, first: Use) -> Corner:
    if use.start is None or first.start is None:
        return (0,) * len(use.source.axes)
    return tuple(map(sub, use.start, first.start))


def _box(uses: Sequence[Use], slices: dict[Stage, Read]) -> tuple[Corner, tuple[Poly, ...]]:
    """The corner and the shape of the least window that holds what is read.

    A guarded read tests the bounds of its window, so no more than that is sure to be there.
    """
    source = uses[0].source
    if any(use.start is None for use in uses):
        return (0,) * len(source.axes), source.shape
    low, shape = [], []
    for indices in zip(*(slices[use.reader].indices for use in uses), strict=True):
        ends = [end.offset for run in map(progression, indices) if run for end in run[:2]]
        low.append(min(ends))
        shape.append(poly(max(ends) - min(ends) + 1))
    return tuple(low), tuple(shape)
