"""A whole computation: its inputs, its outputs, and the stages between them."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

from cinnlite.errors import ArgumentError, ShapeError
from cinnlite.ir.graph import Reduce, Requirement, Stage, producers
from cinnlite.ir.index import Poly, Size, StripIndex, total
from cinnlite.ir.node import Node
from cinnlite.ir.table import Table
from cinnlite.ir.update import Window
from cinnlite.ir.walk import find, postorder


class Definition:
    """`arguments` are input stages, and sizes that the caller passes as ints."""

    def __init__(self, arguments: Sequence[Stage | Size], outputs: Sequence[Stage]) -> None:
        self.arguments = tuple(arguments)
        self.inputs = tuple(a for a in arguments if isinstance(a, Stage))
        self.results = tuple(outputs)  # as they were listed
        self.outputs = _own_stages(outputs)
        reached = postorder(self.outputs, _needs)
        #: The stages that test indices from data, each with the error for when it is true.
        self.checks = {c: r for s in reached for r in s.requires for c in producers([r.condition])}
        #: What is computed whole, whether or not another stage reads it.
        self.roots = (*self.checks, *self.outputs)
        #: The computed stages, each after those that it reads.
        self.stages = tuple(stage for stage in reached if not stage.is_input)
        self.tables = tuple(stage for stage in reached if isinstance(stage, Table))
        self.names = _unique_names(self.inputs + self.tables + self.stages, self.outputs)
        for stage in reached:
            if stage.is_input and stage not in self.names:
                raise ArgumentError(
                    f"{stage.line}: the placeholder {stage.name!r} is read, but is not among the "
                    f"inputs {[a.name for a in arguments]}. Add it to that list."
                )
        self.requirements: tuple[Requirement, ...] = tuple(
            {
                r.condition: r
                for s in self.names
                for r in s.requires
                if not producers([r.condition])
            }.values()
        )
        self.sizes = self._find_sizes()

    def _find_sizes(self) -> tuple[Size, ...]:
        """The sizes, in order of first appearance among the arguments."""
        shapes = (a.shape if isinstance(a, Stage) else [a] for a in self.arguments)
        given = find(Size, [node for shape in shapes for node in shape])
        bodies = [expr for stage in self.stages for expr in stage.body]
        axes = [axis for stage in self.stages for axis in stage.axes]
        axes += [axis for reduce in find(Reduce, bodies) for axis in reduce.axes]
        conditions = [requirement.condition for requirement in self.requirements]
        by_name: dict[str, Size] = {}
        for size in find(Size, [*given, *bodies, *conditions, *(axis.extent for axis in axes)]):
            if size.interned and by_name.setdefault(size.name, size) is not size:
                raise ShapeError(
                    f"the size {size.name!r} is declared with two different estimates. "
                    "Make it once with cl.var, and use that one everywhere."
                )
            if size not in given:
                raise ArgumentError(
                    f"no input's shape gives the size {size.name!r}. "
                    "List it among the inputs, and pass it as an int."
                )
        return tuple(given)

    @property
    def is_strip(self) -> bool:
        """Whether it is for a few rows of a step, on one thread."""
        return any(isinstance(size, StripIndex) for size in self.sizes)

    @cached_property
    def points(self) -> Poly:
        """Those of all its stages."""
        return total(stage.points for stage in self.stages)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that a kernel depends on, and the same in every process."""
        roots = [*self.arguments, *self.outputs]
        numbers: dict[Any, int] = {}

        def encode(value: Any) -> Any:
            if isinstance(value, Node | Stage):
                return [numbers[value]]
            if isinstance(value, tuple):
                return tuple(map(encode, value))
            return f"{value.__module__}.{value.__name__}" if callable(value) else value

        digest = hashlib.sha256()
        for item in postorder(roots, lambda item: _parts(_fields(item))):
            numbers[item] = len(numbers)
            digest.update(ascii((type(item).__name__, encode(_fields(item)))).encode())
        digest.update(ascii(encode((self.arguments, self.outputs))).encode())
        return digest.hexdigest()


def fresh_name(name: str, taken: Collection[str]) -> str:
    """`name`, with a number after it if it is taken."""
    if name not in taken:
        return name
    low, high = 1, 2  # the numbers in use are mostly a run from 2 up: search for its end
    while f"{name}_{high}" in taken:
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if f"{name}_{middle}" in taken else (low, middle)
    return f"{name}_{high}"


def _needs(stage: Stage) -> list[Stage]:
    return _checks(stage) + producers(stage.body)


def _checks(stage: Stage) -> list[Stage]:
    return producers([requirement.condition for requirement in stage.requires])


def _unique_names(stages: Sequence[Stage], outputs: Sequence[Stage]) -> dict[Stage, str]:
    """A name of its own for each stage. The names that users chose come first."""
    owners = {stage.name: stage for stage in reversed(stages) if stage.named}
    names, taken = {}, set(owners)
    for stage in stages:
        is_owner = owners.get(stage.name) is stage
        name = "out" if stage in outputs and not stage.named else stage.name
        names[stage] = name if is_owner else fresh_name(name, taken)
        taken.add(names[stage])
    return names


def _own_stages(outputs: Sequence[Stage]) -> tuple[Stage, ...]:
    """The outputs, with a copy for each that is an input, is listed again, or precedes a check."""
    own: dict[Stage, None] = {}
    checks = [check for stage in postorder(outputs, _needs) for check in _checks(stage)]
    early = set(postorder(checks, _needs))
    for stage in outputs:
        if stage.is_input or stage in own or stage in early:
            own[stage.copy(f"{stage.name}_copy")] = None
        else:
            own[stage] = None
    return tuple(own)


def _fields(item: Any) -> tuple[Any, ...]:
    if isinstance(item, Stage):
        conditions = tuple(requirement.condition for requirement in item.requires)
        data: tuple[Any, ...] = (item.data,) if isinstance(item, Table) else ()
        data += (item.strides, item.overlaps, item.shift) if isinstance(item, Window) else ()
        return item.name, item.named, item.axes, item.dtypes, item.body, conditions, *data
    return tuple(getattr(item, field.name) for field in dataclasses.fields(item))


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, Node | Stage):
        yield value
    elif isinstance(value, tuple):
        for element in value:
            yield from _parts(element)
