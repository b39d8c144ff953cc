"""A step's form: a key, and the buffers, offsets, extents and constants that it leaves open."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from dataclasses import fields, replace
from functools import cache
from typing import Any, NamedTuple

from cinnlite.ir.expr import Const
from cinnlite.ir.graph import Read, Reducer, Requirement, ScanOrScatter, Stage
from cinnlite.ir.index import ZERO, Axis, LoopIndex, Poly, Size, counters
from cinnlite.ir.node import Node
from cinnlite.ir.update import at
from cinnlite.ir.walk import nodes, postorder
from cinnlite.programs.graph import Graph, is_on_sizes
from cinnlite.programs.steps import Task

Corner = tuple[int, ...]


class Use(NamedTuple):
    """A stage of the step reads one from outside it. A slice has a `start` that is left open."""

    reader: Stage
    source: Stage
    part: int
    start: Corner | None


class Form:
    """Steps of one key compute the same thing, and list what is open in one order."""

    def __init__(
        self, task: Task, graph: Graph, stored: Collection[Stage], slices: dict[Stage, Read]
    ) -> None:
        self.task, self.slices, update = task, slices, task.update

        def is_inside(stage: Stage) -> bool:
            return not stage.is_input and (stage not in stored or stage in own)

        def sources(stage: Stage) -> list[Stage]:
            return [slices[stage].stage] if stage in slices else graph.needs[stage]

        own = set(() if update else task.outputs)
        roots = filter(is_inside, task.outputs)
        #: The stages that it computes, each after those that it reads.
        self.members = postorder(roots, lambda stage: filter(is_inside, sources(stage)))
        self.uses: list[Use] = []
        self.constants: list[tuple[Stage, Const]] = []
        #: The constant extents above 1, each with its number.
        self.extents: dict[Poly, int] = {}
        #: The counters of the loops that it depends on, each with its number.
        self.counters: dict[LoopIndex, int] = {}
        self._pinned: set[Poly] = set()  # those that some index depends on
        self._numbers = {stage: n for n, stage in enumerate(self.members)}
        tokens = [self._of_stage(stage) for stage in self.members]
        tokens += map(self._of_source, task.outputs)
        if update:
            tokens += [self._numbers.get(update.old), self._of(self.strides, {})]
            tokens += [(self._of(r.condition, {}), r.message) for r in self.checks]
            if not self.members:
                tokens.append(self._of_use(Use(update, update.value, 0, None)))
        self.key = (*tokens, *(n if n in self._pinned else None for n in self.extents))

    @property
    def strides(self) -> tuple[Poly, ...]:
        """Of the window that is written."""
        update = self.task.update
        return tuple(update.offset.slope(a) or ZERO for a in update.value.axes) if update else ()

    @property
    def checks(self) -> tuple[Requirement, ...]:
        """What the window that is written requires of counters."""
        update = self.task.update
        return tuple(r for r in update.requires if counters(r.condition)) if update else ()

    def _is_outside(self, stage: Stage) -> bool:
        return self._numbers.get(stage, len(self.members)) >= len(self.members)

    def _of_source(self, stage: Stage) -> Hashable:
        return self._numbers.setdefault(stage, len(self._numbers)), stage.dtypes

    def _of_extent(self, extent: Poly) -> Hashable:
        if counters(extent):
            return self._of(extent, {})
        is_open = (extent.constant or 0) > 1
        return self.extents.setdefault(extent, len(self.extents)) if is_open else extent

    def _of_use(self, use: Use) -> Hashable:
        self.uses.append(use)
        shape = use.source.shape
        return tuple(map(self._of_extent, shape)) if use.start is None else (None, *shape[1:])

    def _pin(self, node: Node, stage: Stage) -> None:
        """An extent may differ only if that cannot take a read out of bounds."""
        if isinstance(node, ScanOrScatter):
            self._pinned.update(stage.shape, (axis.extent for axis in node.axes))
        elif isinstance(node, Read):
            for index, extent in zip(node.indices, node.stage.shape, strict=True):
                if not isinstance(index.atom, Axis) or index.atom.extent is not extent:
                    axes = [axis for axis in index.free if isinstance(axis, Axis)]
                    self._pinned.update([extent], (axis.extent for axis in axes))

    def _of_stage(self, stage: Stage) -> Hashable:
        body, start = stage.body, None
        if (read := self.slices.get(stage)) is not None:
            if self._is_outside(read.stage):
                start = tuple(index.offset for index in read.indices)
                read = read.stage.read([index - index.offset for index in read.indices], read.part)
            body = (read,)
        checks = [r for r in stage.requires if not is_on_sizes(r)]
        roots = (*body, *(r.condition for r in checks))
        tokens, seen = list[Hashable](), dict[Node, int]()
        for node in nodes(roots):
            if isinstance(node, Read) and self._is_outside(node.stage):
                tokens.append(self._of_use(Use(stage, node.stage, node.part, start)))
            if start is None:
                self._pin(node, stage)
            if isinstance(node, Const) and not node.dtype.is_bool:
                self.constants.append((stage, node))
                tokens.append((node.dtype, seen.setdefault(node, len(seen))))
            else:
                tokens.append(self._of(node, seen))
        ends = self._of((*stage.axes, *roots), seen)
        return *tokens, ends, start is None, *(r.message for r in checks)

    def _of(self, value: Any, seen: dict[Node, int]) -> Hashable:
        """A node by its fields the first time, and by its number after that."""
        if isinstance(value, LoopIndex):
            trips = None if value in self.counters else self._of(value.trips, {})
            return LoopIndex, self.counters.setdefault(value, len(self.counters)), trips
        if isinstance(value, Node) and not isinstance(value, Size):
            if value in seen:
                return (seen[value],)
            if isinstance(value, Axis):
                seen[value] = len(seen)
                return Axis, self._of_extent(value.extent)
            inner = {} if isinstance(value, Reducer) else seen  # its constants are never open
            parts = [self._of(getattr(value, name), inner) for name in _field_names(type(value))]
            seen[value] = len(seen)
            return type(value), *parts
        if type(value) is tuple:
            return tuple([self._of(item, seen) for item in value])
        token: Hashable = self._of_source(value) if isinstance(value, Stage) else value
        return token


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def slices_of(graph: Graph, stored: Collection[Stage]) -> dict[Stage, Read]:
    """The views whose bounds are constants, each as one read of what is no such view."""
    found: dict[Stage, Read] = {}
    for stage, read in graph.views.items():
        terms = (monomial for index in read.indices for monomial, _ in index.terms if monomial)
        is_linear = all(len(m) == 1 and isinstance(m[0], Axis) for m in terms)
        if is_linear and all(extent.constant for extent in stage.shape + read.stage.shape):
            if read.stage in found and read.stage not in stored:
                read = at(replace(read.stage, body=(found[read.stage],)), read.indices)
            found[stage] = read
    return found
