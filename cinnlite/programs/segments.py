"""Steps as definitions. Those that differ only in buffers, offsets and constants share one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import fields, replace
from functools import cache
from operator import sub
from typing import Any, NamedTuple

from cinnlite.ir.definition import Definition
from cinnlite.ir.expr import Const
from cinnlite.ir.graph import Read, Reducer, Requirement, Stage, producers
from cinnlite.ir.index import ZERO, Axis, Poly, Size, poly, total
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import dense_strides
from cinnlite.ir.update import Window, at
from cinnlite.ir.walk import find, nodes, postorder, substitute
from cinnlite.programs.graph import Graph, rewired
from cinnlite.programs.steps import Step

Corner = tuple[int, ...]


class Operand(NamedTuple):
    """A window of one value of a stage, by the element at which it starts."""

    stage: Stage
    part: int
    offset: Poly


class Segment(NamedTuple):
    definition: Definition
    overlapping: tuple[int, ...]  # the numbers of the parameters that share memory with an output


class Use(NamedTuple):
    """A stage of the step reads one from outside it. A slice has a `start` that may be moved."""

    reader: Stage
    source: Stage
    part: int
    start: Corner | None


class Form:
    """A step, taken apart into a `key` and what may differ among the steps of one key."""

    def __init__(
        self, step: Step, graph: Graph, stored: Collection[Stage], slices: dict[Stage, Read]
    ) -> None:
        self.step, self._slices = step, slices
        own = set(step.outputs) - {step.update.value} if step.update else set(step.outputs)

        def is_inside(stage: Stage) -> bool:
            return stage in own or not (stage.is_input or stage in stored)

        def sources(stage: Stage) -> list[Stage]:
            return [slices[stage].stage] if stage in slices else graph.needs[stage]

        self.members = postorder(
            filter(is_inside, step.outputs), lambda stage: filter(is_inside, sources(stage))
        )
        self.uses: list[Use] = []
        self.constants: list[tuple[Stage, Const]] = []
        self._numbers: dict[Any, int] = {stage: n for n, stage in enumerate(self.members)}
        self._tokens: list[Hashable] = []
        for stage in self.members:
            self._add(stage, is_inside)
        self._tokens.append(self._token(step.outputs))
        if update := step.update:
            self._tokens += [self._numbers.get(update.old), self.strides]
            if not self.members:
                self.uses.append(Use(update, update.value, 0, None))
        self.key = tuple(self._tokens)
        del self._numbers, self._tokens

    @property
    def strides(self) -> tuple[Poly, ...]:
        """Of the window that is written."""
        update = self.step.update
        return tuple(update.offset.slope(a) or ZERO for a in update.value.axes) if update else ()

    def _add(self, stage: Stage, is_inside: Any) -> None:
        body, start, read = stage.body, None, self._slices.get(stage)
        if read is not None:
            if not is_inside(read.stage):
                start = tuple(index.offset for index in read.indices)
                read = read.stage.read([index - index.offset for index in read.indices], read.part)
            body = (read,)
        checks = [r for r in stage.requires if producers([r.condition])]
        order = nodes([*body, *(r.condition for r in checks)])
        for node in order:
            if isinstance(node, Const) and not node.dtype.is_bool:
                self.constants.append((stage, node))
            elif isinstance(node, Read) and not is_inside(node.stage):
                self.uses.append(Use(stage, node.stage, node.part, start))
        local: dict[Any, Hashable] = {}
        for node in order:
            is_open = isinstance(node, Const) and not node.dtype.is_bool
            token = node.dtype if is_open else _described(node, local, self._token)  # type: ignore[attr-defined]
            self._tokens.append(token)
            local[node] = len(local)
        roots = [*stage.axes, *body, *(r.condition for r in checks)]
        self._tokens += [
            tuple(_encoded(root, local, self._token) for root in roots),
            (start is None, *(r.message for r in checks)),
        ]

    def _token(self, value: Any) -> Hashable:
        if isinstance(value, tuple):
            return tuple(map(self._token, value))
        return self._numbers.setdefault(value, len(self._numbers)), value.shape, value.dtypes


def _described(node: Node, numbers: dict[Any, Hashable], stage: Any) -> Hashable:
    """`node` by its fields. It is equal for nodes that differ only in their variables' names."""
    if isinstance(node, Size):
        return node
    values = (getattr(node, name) for name in _field_names(type(node)))
    return type(node), *(_encoded(value, numbers, stage) for value in values)


def _encoded(value: Any, numbers: dict[Any, Hashable], stage: Any) -> Hashable:
    if isinstance(value, Reducer):  # whose constants are never open
        return _described(value, {}, stage)
    if isinstance(value, Node):
        if value in numbers:
            return (numbers[value],)
        token = _described(value, numbers, stage)
        numbers[value] = len(numbers)
        return token
    if type(value) is tuple:
        return tuple(_encoded(item, numbers, stage) for item in value)
    return stage(value) if isinstance(value, Stage) else value


@cache
def _field_names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def slices_of(graph: Graph, stored: Collection[Stage]) -> dict[Stage, Read]:
    """The views whose bounds are constants, each as one read of what is no such view."""
    found: dict[Stage, Read] = {}
    for stage, read in graph.views.items():
        extents = stage.shape + read.stage.shape
        is_linear = all(len(m) < 2 for i in read.indices for m, _ in i.terms) and all(
            isinstance(atom, Axis) for index in read.indices for atom in index.args
        )
        if is_linear and all(extent.constant for extent in extents):
            if read.stage in found and read.stage not in stored:
                read = at(replace(read.stage, body=(found[read.stage],)), read.indices)
            found[stage] = read
    return found


def share(
    forms: Sequence[Form], slices: dict[Stage, Read], sizes: Sequence[Size], requires: Sequence[Requirement]
) -> tuple[Segment, list[list[Operand | Const]]]:
    """The segment of forms that have one key, and the operands that each calls it with."""
    first = forms[0]
    inputs: list[Stage] = []
    calls: list[list[Operand | Const]] = [[] for _ in forms]
    overlapping: list[int] = []
    windows: dict[tuple[Stage, Stage, int], tuple[Stage, Corner]] = {}
    for numbers in _moving_together(forms):
        uses = [first.uses[n] for n in numbers]
        source, part = uses[0].source, uses[0].part
        low, shape = _box(uses, slices)
        strides = dense_strides(source.shape)
        axes = tuple(Axis(a.name, n) for a, n in zip(source.axes, shape, strict=True))
        window = Window(source.name, axes, (source.dtypes[part],), (), source.line, strides=strides)
        windows |= {(use.reader, source, part): (window, low) for use in uses}
        if first.step.update and source is first.step.update.old:
            overlapping.append(len(inputs))
        inputs.append(window)
        for form, call in zip(forms, calls, strict=True):
            use = form.uses[numbers[0]]
            corner = zip(low, _moved(use, uses[0]), strides, strict=True)
            call.append(Operand(use.source, part, total(s * (a + b) for a, b, s in corner)))

    opened: dict[tuple[Stage, Node], Read] = {}
    for n, (stage, constant) in enumerate(first.constants):
        if any(form.constants[n][1] is not constant for form in forms):
            inputs.append(Window("constant", (), (constant.dtype,), (), stage.line, strides=()))
            opened[stage, constant] = inputs[-1].read(())
            for form, call in zip(forms, calls, strict=True):
                call.append(form.constants[n][1])

    new: dict[Stage, Stage] = {}

    def moved(reader: Stage, node: Node) -> Node:
        if not isinstance(node, Read):
            return opened.get((reader, node), node)
        if node.stage in new:
            return new[node.stage].read(node.indices, node.part)
        window, low = windows[reader, node.stage, node.part]
        return window.read([index - start for index, start in zip(node.indices, low, strict=True)])

    for stage in first.members:
        plain = replace(stage, body=(slices[stage],)) if stage in slices else stage
        new[stage] = rewired(plain, lambda node, reader=stage: moved(reader, node))  # type: ignore[misc]

    outputs: list[Stage] = []
    if update := first.step.update:
        value, axes = update.value, tuple(Axis(a.name, a.extent) for a in update.value.axes)
        body: Any = (moved(update, value.read(axes)),)
        outputs.append(
            Window(update.name, axes, value.dtypes, body, value.line, True, strides=first.strides)
        )
        overlapping += [len(inputs)] * bool(overlapping)
    else:
        for stage in first.step.outputs:
            outputs += _one_for_each_value(new[stage])
    for form, call in zip(forms, calls, strict=True):
        if update := form.step.update:
            start = substitute(update.offset, dict.fromkeys(update.value.axes, ZERO))
            call.append(Operand(update, 0, start))
        else:
            call += [Operand(s, n, ZERO) for s in form.step.outputs for n in range(len(s.dtypes))]
    if requires:
        outputs[-1] = replace(outputs[-1], requires=(*requires, *outputs[-1].requires))
    return Segment(Definition([*sizes, *inputs], outputs), tuple(overlapping)), calls


def _moving_together(forms: Sequence[Form]) -> list[list[int]]:
    """The numbers of the uses, in groups that can share a window: as the taps of a stencil can."""
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for n, use in enumerate(forms[0].uses):
        groups[use.source, use.part, *(_moved(form.uses[n], use) for form in forms)].append(n)
    return list(groups.values())


def _moved(use: Use, first: Use) -> Corner:
    if use.start is None or first.start is None:
        return (0,) * len(use.source.axes)
    return tuple(map(sub, use.start, first.start))


def _box(uses: Sequence[Use], slices: dict[Stage, Read]) -> tuple[Corner, tuple[Poly, ...]]:
    """The corner and the shape of the least window that holds what is read."""
    source = uses[0].source
    if any(use.start is None for use in uses):
        return (0,) * len(source.axes), source.shape
    low, shape = [], []
    for indices in zip(*(slices[use.reader].indices for use in uses), strict=True):
        ends = [
            index.offset + sum(end(0, c * (a.extent.offset - 1)) for a, c in _slopes(index))
            for index in indices
            for end in (min, max)
        ]
        low.append(min(ends))
        shape.append(poly(max(ends) - min(ends) + 1))
    return tuple(low), tuple(shape)


def _slopes(index: Poly) -> list[tuple[Axis, int]]:
    return [(axis, c) for monomial, c in index.terms for axis in find(Axis, monomial)]


def _one_for_each_value(stage: Stage) -> list[Stage]:
    if len(stage.dtypes) == 1:
        return [stage]
    each = [tuple(Axis(a.name, a.extent) for a in stage.axes) for _ in stage.dtypes]
    return [
        Stage(stage.name, axes, (dtype,), (stage.read(axes, part),), stage.line)
        for part, (axes, dtype) in enumerate(zip(each, stage.dtypes, strict=True))
    ]
