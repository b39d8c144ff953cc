"""The program: the one thing that gets compiled. Its statements run in order, over slots of memory.

    for k in range(99):                          Loop
        t0 = definition0(k, a + 101 * k)         Step, with a size and operands
        a + 101 * k + 1 = definition1(k, t0)     Step

A step calls a definition, which is scheduled by itself. What `cl.build` makes has one step.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from cinnlite.ir.control import Target
from cinnlite.ir.definition import Definition
from cinnlite.ir.dtype import DType
from cinnlite.ir.graph import Requirement, Stage
from cinnlite.ir.index import (
    UNBOUNDED,
    ZERO,
    LoopIndex,
    Measured,
    Poly,
    Size,
    StripIndex,
    counters,
    evaluate,
    likely,
    poly,
    product,
)
from cinnlite.ir.node import Node
from cinnlite.ir.routine import Routine
from cinnlite.ir.text import show
from cinnlite.ir.walk import substitute

if TYPE_CHECKING:
    from cinnlite.ir.stmt import Function

#: For each array that is part of another's run, that array and its own start in it. By number.
Aliases = tuple[tuple[int, int, int], ...]


@dataclass(frozen=True, eq=False, repr=False)
class Slot:
    """`size` elements of memory. A table has its `data`, and the caller comes to own one that is
    "handed". One that is "lent" is an array that a call back has made.
    """

    name: str
    dtype: DType
    size: Poly
    kind: Literal["parameter", "temporary", "table", "handed", "lent"] = "temporary"
    data: bytes = b""
    is_named: bool = False  # after one of the user's variables

    @property
    def grows(self) -> bool:
        """Whether it is allocated as it is written."""
        is_open = bool(counters(self.size)) or self.size.offset >= UNBOUNDED
        return self.kind == "handed" or (self.kind == "temporary" and is_open)


class Region(NamedTuple):
    """An operand as the user knows it: it starts at `offset` in their array of `shape`."""

    label: str
    shape: tuple[Poly, ...]
    offset: Poly


class Operand(NamedTuple):
    """The elements of a slot from `offset` on."""

    slot: Slot
    offset: Poly = ZERO
    region: Region | None = None  # for reports


class Step(NamedTuple):
    """Calls the definition of that number, with its sizes, and then its inputs and outputs."""

    definition: int
    sizes: tuple[Poly, ...]
    operands: tuple[Operand, ...]
    line: str


class Strip(NamedTuple):
    """How a step of a skewed loop stands among the others."""

    place: int  # the position of its first row
    rows: int
    lag: int
    #: The sizes that say which of its rows are to run. A step of one row has none.
    indices: tuple[StripIndex, ...] = ()


class Skew(NamedTuple):
    """Leave to run a loop's steps a strip at a time, if each keeps its lag: see `skewing.py`."""

    strips: tuple[Strip, ...]
    slope: int  # what each trip adds to the lags
    extent: int  # the number of positions,
    height: int  # those of a strip,
    row_bytes: int  # and the memory of each


class Loop(NamedTuple):
    """`for counter in range(counter.trips)`."""

    counter: LoopIndex
    body: Block
    line: str
    skew: Skew | None = None


class If(NamedTuple):
    condition: Operand
    body: Block
    otherwise: Block
    line: str


class Scope(NamedTuple):
    """A `Leave` of its target goes on after it."""

    target: Target
    body: Block


class Leave(NamedTuple):
    target: Target
    line: str


class Raise(NamedTuple):
    requirement: Requirement
    line: str


class Let(NamedTuple):
    """From here on, the int64 that `value` holds is a size."""

    variable: Measured
    value: Operand
    line: str


class Hand(NamedTuple):
    """Gives away a result whose `shape` data decides: `record` gets its address, then that."""

    array: Operand
    record: Operand
    shape: tuple[Poly, ...]
    line: str


class Extern(NamedTuple):
    """Calls a routine."""

    routine: Routine
    sizes: tuple[Poly, ...]
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    line: str


Statement = Step | Extern | Loop | If | Scope | Leave | Raise | Let | Hand
Block = tuple[Statement, ...]


class Lowered(NamedTuple):
    """The body of a program whose front end has built the loop IR itself.

    It takes the elements of each array in C order, whatever the shape.
    """

    function: Function
    aliases: Aliases  # the inputs that lie in another, and so are no parameters of the function
    writers: Mapping[int, str]  # by the number of an input, what first writes to it


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    #: Its arguments and results. With several steps, a definition that computes nothing of note.
    interface: Definition
    #: A slot for each input of the interface, and then for each output.
    parameters: tuple[Slot, ...]
    definitions: tuple[Definition, ...]
    body: Block
    several: bool = False  # whether a call gives a tuple
    #: The numbers of the inputs that it writes to, and of those whose reshapes it takes for views.
    written: tuple[int, ...] = ()
    reshaped: tuple[int, ...] = ()
    #: The inputs and results of the graph that it was cut from, unless that has loops.
    graph: tuple[Sequence[Stage], Sequence[Stage]] | None = field(default=None, kw_only=True)
    lowered: Lowered | None = field(default=None, kw_only=True)
    #: Whether its last result has a row for each of `timers`: nanoseconds, and a count of runs.
    is_timed: bool = field(default=False, kw_only=True)
    #: The numbers of the inputs that stand for Python's objects, such as random generators.
    objects: tuple[int, ...] = field(default=(), kw_only=True)

    @classmethod
    def of(cls, definition: Definition, several: bool = False) -> Program:
        """The program of one step."""
        slots = parameters_of(definition)
        sizes, line = tuple(map(poly, definition.sizes)), definition.outputs[-1].line
        step = Step(0, sizes, tuple(map(Operand, slots)), line)
        return cls(definition, slots, (definition,), (step,), several)

    @property
    def is_one_step(self) -> bool:
        """Whether it is its interface's own definition."""
        return self.definitions == (self.interface,)

    @property
    def aliases(self) -> Aliases:
        return self.lowered.aliases if self.lowered else ()

    @cached_property
    def homes(self) -> list[int]:
        """For each input, the number of the one whose memory it lies in: most often its own."""
        others = {alias: home for alias, home, _ in self.aliases}
        return [others.get(n, n) for n in range(len(self.interface.inputs))]

    @cached_property
    def handed(self) -> dict[int, Slot]:
        """By their numbers, the results that are records of arrays, with the slots of those."""
        first, hands = len(self.interface.inputs), (x for x in self.body if isinstance(x, Hand))
        return {self.parameters.index(x.record.slot) - first: x.array.slot for x in hands}

    @cached_property
    def externs(self) -> list[Extern]:
        """A call back goes by its place among these."""
        return [statement for statement in walk(self.body) if isinstance(statement, Extern)]

    @cached_property
    def timers(self) -> dict[tuple[int | str, str], int]:
        """What has the same `timer_of` is timed together. Each has a number."""
        timed = (timer_of(x) for x in walk(self.body) if isinstance(x, Step | Extern))
        return {pair: number for number, pair in enumerate(dict.fromkeys(timed))}

    @cached_property
    def unrolled_size(self) -> int:
        """About how many stages it would have with every loop written out."""

        def size(body: Block) -> int:
            return sum(
                likely(x.counter.trips, 1024) * size(x.body)
                if isinstance(x, Loop)
                else len(self.definitions[x.definition].stages)
                if isinstance(x, Step)
                else sum(map(size, blocks(x)))
                for x in body
            )

        return size(self.body)

    def points(self, sizes: Mapping[Node, int]) -> float:
        """How many elements and steps of reductions it computes, or infinity if that is unknown."""
        if self.lowered or any(isinstance(x, Loop | Let | Extern) for x in walk(self.body)):
            return math.inf
        count = 0
        for step in steps(self.body):
            definition = self.definitions[step.definition]
            own: dict[Node, int] = {
                size: evaluate(value, sizes)
                for size, value in zip(definition.sizes, step.sizes, strict=True)
            }
            count += evaluate(definition.points, own)
        return count

    @cached_property
    def used(self) -> tuple[int, ...]:
        """The numbers of the inputs that some step has among its operands."""
        if self.lowered:
            return tuple(n for n, stage in enumerate(self.interface.inputs) if stage.axes)
        slots = {operand.slot for x in walk(self.body) for operand in operands_of(x)}
        return tuple(n for n, _ in enumerate(self.interface.inputs) if self.parameters[n] in slots)

    @cached_property
    def fingerprint(self) -> object:
        """All that its C depends on, and the same in every process."""
        numbers: dict[object, int] = {slot: n for n, slot in enumerate(self.parameters)}

        def number(thing: object) -> int:
            return numbers.setdefault(thing, len(numbers))

        def text(p: Poly) -> str:
            own = {x: Size(f"#{number(x)}", None) for x in counters(p)}
            return show(substitute(p, own) if own else p)

        def encoded(statement: Statement) -> Iterator[Any]:
            yield type(statement).__name__, *map(len, blocks(statement))
            match statement:
                case Step(definition):
                    yield definition
                case Loop(variable) | Let(variable):
                    yield variable.name, number(variable)
                case Scope(target) | Leave(target):
                    yield target.name, number(target)
                case Raise(requirement):
                    yield requirement.message
                case Extern(routine):
                    failure = routine.failure and (
                        routine.failure.message,
                        type(routine.failure.raised),
                    )
                    yield routine.title, routine.native, bool(routine.callback), failure
                    yield routine.loop and routine.loop[1:], routine.is_threaded
            if isinstance(statement, Loop) and statement.skew:
                yield [strip[:3] for strip in statement.skew.strips], *statement.skew[1:]
            yield from map(text, polys_of(statement))
            for slot, _, _ in operands_of(statement):
                if slot not in numbers:
                    yield slot.name, slot.dtype, text(slot.size), slot.data, slot.is_named
                    yield slot.kind
                yield number(slot)

        definitions = dict.fromkeys((self.interface, *self.definitions))
        body = [list(encoded(statement)) for statement in walk(self.body)]
        timed = (x for x in walk(self.body) if isinstance(x, Step | Extern))
        timers = [self.timers[timer_of(x)] for x in timed if self.is_timed]
        labels = [stage.label for d in definitions for stage in d.names]
        return [d.fingerprint for d in definitions], body, self.written, timers, labels


def parameters_of(definition: Definition) -> tuple[Slot, ...]:
    return tuple(
        Slot(definition.names[stage], stage.dtypes[0], product(stage.shape), "parameter")
        for stage in definition.inputs + definition.outputs
    )


def without_callbacks(program: Program) -> Program:
    """Each routine in its native form."""

    def native(old: Statement) -> Statement:
        if isinstance(old, Extern):
            return old._replace(routine=replace(old.routine, callback=None))
        return old

    return replace(program, body=mapped(native, program.body))


def mapped(change: Callable[[Statement], Statement], body: Block) -> Block:
    """`body` with `change` applied to each statement that has no others inside it."""

    def statement(old: Statement) -> Statement:
        if isinstance(old, If):
            old = old._replace(otherwise=mapped(change, old.otherwise))
        if isinstance(old, If | Loop | Scope):
            return old._replace(body=mapped(change, old.body))
        return change(old)

    return tuple(map(statement, body))


def blocks(statement: Statement) -> tuple[Block, ...]:
    if isinstance(statement, If):
        return statement.body, statement.otherwise
    return (statement.body,) if isinstance(statement, Loop | Scope) else ()


def walk(body: Block) -> Iterator[Statement]:
    """Every statement, each before those inside it."""
    for statement in body:
        yield statement
        for inner in blocks(statement):
            yield from walk(inner)


def steps(body: Block) -> Iterator[Step]:
    return (statement for statement in walk(body) if isinstance(statement, Step))


def timer_of(statement: Step | Extern) -> tuple[int | str, str]:
    """The number of its definition or the title of its routine, and its line."""
    what = statement.definition if isinstance(statement, Step) else statement.routine.title
    return what, statement.line


def operands_of(statement: Statement) -> tuple[Operand, ...]:
    match statement:
        case Step():
            return statement.operands
        case Extern():
            return statement.inputs + statement.outputs
        case If(operand) | Let(_, operand):
            return (operand,)
        case Hand(array, record):
            return array, record
    return ()


def polys_of(statement: Statement) -> list[Poly]:
    """Its own sizes and offsets."""
    sizes = statement.sizes if isinstance(statement, Step | Extern) else ()
    sizes = statement.shape if isinstance(statement, Hand) else sizes
    if isinstance(statement, Extern):
        sizes += tuple(slot.size for slot, _, _ in statement.outputs if slot.grows)
    if isinstance(statement, Extern) and statement.routine.batch:
        sizes += statement.routine.batch.polys
    sizes = (statement.counter.trips,) if isinstance(statement, Loop) else sizes
    return [*sizes, *(operand.offset for operand in operands_of(statement))]
