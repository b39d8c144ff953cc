"""The stages that writes and loops leave in a graph. It stays pure: a write makes a new tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cinnlite.errors import BoundsError
from cinnlite.ir.control import Control, Extern, Result
from cinnlite.ir.expr import TRUE, CheckedIndex, within
from cinnlite.ir.graph import Part, Read, Requirement, Scatter, Stage, producers
from cinnlite.ir.index import ONE, ZERO, Axis, LoopIndex, Poly, likely, poly, twins
from cinnlite.ir.text import show
from cinnlite.ir.walk import find, substitute, substitute_all


class Copy(Stage):
    """The values of another stage, as an array with a life of its own."""


class Number(Stage):
    """The value of arithmetic on Python's floats."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Update(Stage):
    """An older tensor with a window replaced. Like an input, it has no body.

    It takes over the memory of the older one, which no stage that is made later may read.
    """

    value: Stage  # its axes run over the window. A scatter starts from what is there.
    target: Read  # the element of the older tensor that each point replaces
    offset: Poly  # where that lies in C order, which is linear in the axes

    @property
    def old(self) -> Stage:
        return self.target.stage


@dataclass(eq=False, repr=False)
class Recurrence:
    """A loop in a graph. Its body is the stages made between its entries and its exits."""

    counter: LoopIndex
    line: str
    exits: dict[Entry, Exit] = field(default_factory=dict)
    is_differentiated: bool = False

    @property
    def span(self) -> tuple[int, int]:
        """The serials of its first entry and its first exit."""
        entry, exit_ = next(iter(self.exits.items()))
        return entry.serial, exit_.serial


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Entry(Stage):
    """What a loop carries, as a trip starts: `initial`, and then the `final` of the trip before.

    It takes over the memory of `initial`.
    """

    loop: Recurrence
    initial: Stage


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Exit(Stage):
    """What a loop carries, after its last trip."""

    entry: Entry
    final: Stage

    @cached_property
    def is_in_place(self) -> bool:
        return origin(self.final) is self.entry


@dataclass(frozen=True, eq=False, repr=False)
class Window(Stage):
    """An input or an output whose strides are known, as it lies in a dense tensor.

    One that is a scatter holds its start already.
    """

    strides: tuple[Poly, ...] = field(kw_only=True)
    #: Whether it is an output and an input lies in the same tensor, or is that input.
    overlaps: bool = field(default=False, kw_only=True)
    #: How many elements after the output that input starts, if that is fixed.
    shift: int | None = field(default=None, kw_only=True)

    @property
    def strided_axes(self) -> tuple[int, ...]:
        return ()


def copy_of(stage: Stage, line: str) -> Copy:
    axes = twins(stage.axes)
    return Copy("copy", axes, stage.dtypes, (stage.read(axes),), line)


def updated(
    target: Read, offset: Poly, value: Stage, line: str, given: Sequence[Requirement]
) -> Update:
    """`target` and `offset` are over the axes of `value`."""
    old, requires = target.stage, list(given)
    for index, extent in zip(target.indices, old.shape, strict=True):
        if index.free.isdisjoint(value.axes) and (fits := within(index, extent)) is not TRUE:
            message = f"{line}: the index {show(index)} is outside an axis of length {show(extent)}"
            requires.append(Requirement(fits, BoundsError, message))
    if scatter_of(value) is None:  # then the loops are free to run forward through memory
        strides = {axis: stride(offset, axis) for axis in value.axes if axis.extent is not ONE}
        own = {a: a.twin() for a in sorted(strides, key=lambda a: -abs(strides[a]))}
        turned = dict.fromkeys(value.axes, ZERO)
        for axis, new in own.items():
            turned[axis] = poly(new) if strides[axis] > 0 else new.extent - 1 - new
        target, element = substitute_all([target, value.read(value.axes)], turned)
        offset = substitute(offset, turned)
        value = Stage("write", tuple(own.values()), old.dtypes, (element,), line)
    return Update(
        old.name,
        old.axes,
        old.dtypes,
        (),
        line,
        False,
        tuple(requires),
        value=value,
        target=target,
        offset=offset,
    )


def scatter_of(stage: Stage) -> Scatter | None:
    match stage.body:
        case (Part(reduce=Scatter() as scatter),):
            return scatter
    return None


def stride(offset: Poly, axis: Axis) -> int:
    """How far `offset` moves with each step of `axis`, where every size is large."""
    slope = offset.slope(axis)
    assert slope is not None
    return likely(slope, 2**20)


def needs(stage: Stage) -> list[Stage]:
    """The stages that must have their values first, the checks of its indices among them."""
    if isinstance(stage, Update):
        return [stage.old, stage.value]
    if isinstance(stage, Extern | Result):
        return [stage.extern] if isinstance(stage, Result) else [stage.old, *stage.inputs]
    if isinstance(stage, Control):
        return [stage.old, *filter(None, [stage.value])]
    if isinstance(stage, Entry | Exit):
        return [stage.initial] if isinstance(stage, Entry) else [stage.entry, stage.final]
    return producers([*(r.condition for r in stage.requires), *stage.body])


def depends_on(stage: Stage) -> list[Stage]:
    """What it `needs`, and for an entry what the trip before has left. This goes in circles."""
    if isinstance(stage, Entry) and stage in stage.loop.exits:
        return [stage.initial, stage.loop.exits[stage]]
    return needs(stage)


def origin(stage: Stage) -> Stage:
    """The stage whose memory it has, through updates and through whole loops of them."""
    while isinstance(stage, Update | Control) or (isinstance(stage, Exit) and stage.is_in_place):
        stage = stage.entry.initial if isinstance(stage, Exit) else stage.old
    return stage


def viewed(stage: Stage) -> Read | None:
    """The read that is all of a stage, if no data has a say in it."""
    match stage.body:
        case (Read() as read,) if len(needs(stage)) == 1 and not find(CheckedIndex, read.indices):
            return read
    return None


def at(stage: Stage, indices: Sequence[Poly]) -> Read:
    """What a view reads for its element at `indices`."""
    (read,) = substitute_all(stage.body, dict(zip(stage.axes, indices, strict=True)))
    assert isinstance(read, Read)
    return read
