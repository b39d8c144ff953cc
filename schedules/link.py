"""From a program, and the loop IR of its definitions, to one function that runs them in order.

A step is a call, but for one on scalars, whose statements stand in its place.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Literal

from cinnlite.ir import program as p
from cinnlite.ir.dtype import FLOAT64, INT64, UINT8, DType
from cinnlite.ir.expr import const, index_value
from cinnlite.ir.index import (
    ONE,
    ZERO,
    LoopIndex,
    Poly,
    Var,
    counters,
    greatest,
    is_unbounded,
    maximum,
    poly,
    total,
)
from cinnlite.ir.node import Node
from cinnlite.ir.routine import Batch, Routine
from cinnlite.ir.stmt import (
    Allocate,
    Block,
    Body,
    Buffer,
    Extern,
    Fail,
    For,
    Function,
    Goto,
    Hand,
    If,
    Kind,
    Let,
    Load,
    Parameter,
    Produce,
    Reserve,
    Run,
    Stmt,
    Store,
    assign,
    map_nodes,
    statements,
    substitute_in,
    transform,
)
from cinnlite.ir.verify import verify
from cinnlite.ir.walk import rewrite, substitute
from cinnlite.schedules.analysis.overflow import overflow_check
from cinnlite.schedules.passes.cse import cse
from cinnlite.schedules.passes.layout import Layout
from cinnlite.schedules.passes.nest import loaded
from cinnlite.schedules.passes.outline import outline
from cinnlite.schedules.passes.storage import assign_storage
from cinnlite.schedules.scalar import optimize
from cinnlite.schedules.scalar.trips import self_contained
from cinnlite.schedules.waves import in_waves, tiles_of, with_named_strips
from cinnlite.target import Target

_WORK = Buffer("work", UINT8, ZERO)  # the scratch memory of the step that is running
_MORE = replace(_WORK, name="more_work", role="growing")  # in its place, if nothing bounds that
#: A step on scalars is called, too, if that spares more statements than these.
MAX_REPEATED = 200
_TICK = Routine("the clock", native="tick")


def link(program: p.Program, functions: Sequence[Function], target: Target) -> Function:
    """`functions` has the loop IR of each definition."""
    if program.lowered:
        return program.lowered.function
    if program.is_one_step:
        return functions[0]
    interface, parameters = program.interface, _parameters(program)
    linker = _Linker(program, functions, parameters, target)
    zeros = [_zeroed(parameters[-1].buffer)] if program.is_timed else []
    body = *zeros, *linker.block(program.body)
    moving = (x for x in (*linker.buffers.values(), _MORE) if x.role in ("growing", "lent"))
    body, notes = optimize((*map(Allocate, moving), *body), functions, target)
    body, scratch = assign_storage(with_named_strips(body))
    each = (_scratch(functions[s.definition], s) for s in p.steps(program.body))
    needs = dict.fromkeys(greatest(need) for need in each if not is_unbounded(need))
    if (work := reduce(maximum, needs, ZERO)) is not ZERO:
        body, scratch = (Allocate(_WORK, scratch), *body), scratch + work

    # Whatever sizes can get wrong is found before anything is written.
    sized = (f for f in functions if {*f.sizes} <= {*interface.sizes, *counters(*f.sizes)})
    checks = tuple(dict.fromkeys(check for function in sized for check in function.checks))
    checks = cse(overflow_check(interface, body, scratch)) + checks
    labels = ((y := d.outputs[-1]).label or y.name for d in program.definitions)
    own = tuple(replace(f, checks=(), label=x) for f, x in zip(functions, labels, strict=True))
    tables = tuple(buffer for slot, buffer in linker.buffers.items() if slot.kind == "table")
    body = outline(body, "trips", functions)
    linked = Function(
        interface.sizes, parameters, checks, body, scratch, tables, own, notes=notes | linker.notes
    )
    verify(linked)
    return linked


class _Linker:
    def __init__(
        self,
        program: p.Program,
        functions: Sequence[Function],
        parameters: Sequence[Parameter],
        target: Target,
    ) -> None:
        self._program, self._functions, self._target = program, functions, target
        #: What has become of each skewed loop.
        self.notes: dict[Var, str] = {}
        self.buffers = {s: x.buffer for s, x in zip(program.parameters, parameters, strict=True)}
        lets = (x for x in p.walk(program.body) if isinstance(x, p.Let))
        self._bound: dict[Var, p.Operand] = {x.variable: x.value for x in lets}
        self._all_uses = self._uses(program.body)
        self._numbers = {id(extern): n for n, extern in enumerate(program.externs)}
        self._calls = Counter(step.definition for step in p.steps(program.body))

    def block(self, body: p.Block) -> Iterator[Stmt]:
        """A temporary is allocated at its first use, in the innermost block that has them all.

        What a loop carries has a use before it too, where it gets its first value.
        """
        for statement in body:
            is_skewed = isinstance(statement, p.Loop) and statement.skew
            inside = [] if is_skewed else list(map(self._uses, p.blocks(statement)))
            for slot in self._uses((statement,)):
                is_local = any(uses[slot] == self._all_uses[slot] for uses in inside)
                if slot not in self.buffers and not is_local:
                    buffer = self.buffers[slot] = _buffer(slot)
                    yield from [Allocate(buffer)] * (slot.kind == "temporary" and not slot.grows)
            yield from self._statement(statement)

    def _statement(self, statement: p.Statement) -> Iterator[Stmt]:
        """A size from data is read where it lies, before each statement that needs it."""
        for size in filter(self._bound.__contains__, counters(*p.polys_of(statement))):
            yield Let(size, self._load(self._bound[size]))
        if isinstance(statement, p.Loop) and statement.skew:
            yield self._tiled(statement)
            return
        inner = [tuple(self.block(body)) for body in p.blocks(statement)]
        match statement:
            case p.Step():
                yield from self._timed(statement, self._step(statement))
            case p.Extern():
                yield from self._timed(statement, self._extern(statement))
            case p.Loop(counter):
                yield For(counter, counter.trips, inner[0])
            case p.If(condition):
                test = loaded(condition.slot.dtype, self._load(condition))
                if inner[0]:
                    yield If(test, inner[0], inner[1], is_lopsided=False)
                elif inner[1]:
                    yield If(~test, inner[1])
            case p.Scope(target):
                yield Block(target, inner[0])
            case p.Leave(target):
                yield Goto(target)
            case p.Raise(requirement):
                yield Fail(requirement)
            case p.Hand(array, record, shape):
                words = self.buffers[record.slot]
                yield from (
                    assign(words.at(poly(n)), index_value(x)) for n, x in enumerate(shape, 1)
                )
                yield Hand(self._load(array), words.at())

    def _tiled(self, loop: p.Loop) -> For:
        """Timers cannot be shared among threads."""

        def team(over: For) -> For:
            kind: Kind = "serial" if self._program.is_timed else "parallel"
            return self_contained(replace(over, kind=kind), self._functions)

        tiles = tiles_of(loop, self._target.caches)
        self.notes[loop.counter] = (
            f"{tiles.trips} at a time, on each of {tiles.number} tiles of rows"
        )
        return in_waves(loop, tiles, self._statement, team)

    def _uses(self, body: p.Block) -> Counter[p.Slot]:
        found = Counter[p.Slot]()
        for statement in p.walk(body):
            operands, polys = p.operands_of(statement), p.polys_of(statement)
            operands += tuple(self._bound[x] for x in counters(*polys) if x in self._bound)
            found.update(operand.slot for operand in operands)
        return found

    def _load(self, operand: p.Operand) -> Load:
        slot, offset, _ = operand
        return self.buffers[slot].at(offset * _cells(slot.dtype))

    def _step(self, step: p.Step) -> Iterator[Stmt]:
        function, sizes = self._functions[step.definition], step.sizes
        loads = list(map(self._load, step.operands))
        for parameter, start in zip(function.parameters, loads, strict=True):
            if start.buffer.role == "growing" and parameter.buffer.role != "in":
                end = start.offset + substitute(_span(parameter), _given(function, step))
                yield Reserve(start.buffer.at(end))
        if not self._program.is_timed and _is_scalar(function, self._calls[step.definition]):
            yield Produce("", _inlined(function, sizes, loads))
            return
        if is_unbounded(need := _scratch(function, step)):
            yield Reserve(_MORE.at(need))
            loads.append(_MORE.at())
        elif function.scratch is not ZERO:
            loads.append(_WORK.at())
        yield Run(step.definition, sizes, tuple(loads))

    def _extern(self, extern: p.Extern) -> Iterator[Stmt]:
        for slot, _, _ in extern.outputs:
            if slot.grows:
                yield Reserve(self.buffers[slot].at(slot.size * _cells(slot.dtype)))
        routine, sizes = extern.routine, extern.sizes
        inputs, outputs = (tuple(map(self._load, x)) for x in (extern.inputs, extern.outputs))
        call = Extern(routine, sizes, inputs, outputs, number=self._numbers[id(extern)])
        yield from (
            _batched(call, routine.batch) if routine.batch and not routine.callback else [call]
        )

    def _timed(self, statement: p.Step | p.Extern, body: Iterator[Stmt]) -> Body:
        if not self._program.is_timed:
            return tuple(body)
        row = 2 * self._program.timers[p.timer_of(statement)]
        timer, runs = (self.buffers[self._program.parameters[-1]].at(poly(row + n)) for n in (0, 1))
        tick = Extern(_TICK, (), (), (timer,))
        return assign(runs, runs + 1), tick, *body, tick


def _batched(call: Extern, batch: Batch) -> Body:
    """The loop over the items, which may get threads as any other does."""
    item, count = LoopIndex.over("item", batch.items), len(call.inputs)
    loads = [
        load if batch.items is ONE else load.buffer.at(load.offset + step * item)
        for load, step in zip(call.inputs + call.outputs, batch.steps, strict=True)
    ]
    before, after, spans, status = list[Stmt](), list[Stmt](), batch.spans, None
    if batch.scratch is not ZERO:
        before.append(Allocate(work := Buffer("work", FLOAT64, greatest(batch.scratch))))
        loads, spans = [*loads, work.at()], (*spans, batch.scratch)
    if call.routine.failure:
        status = Buffer("status", INT64, None).at()
        before.append(Allocate(status.buffer))
        after.append(If(status.ne(0), (Fail(call.routine.failure),)))
    inputs, outputs = tuple(loads[:count]), tuple(loads[count:])
    call = replace(call, inputs=inputs, outputs=outputs, spans=spans, status=status)
    body = *before, call, *after
    return body if batch.items is ONE else (For(item, batch.items, body),)


def _is_scalar(function: Function, calls: int) -> bool:
    every = list(statements(function.body))
    is_plain = all(isinstance(x, Store | Let | Allocate | If | Fail | Produce) for x in every)
    is_small = calls == 1 or len(every) * calls <= MAX_REPEATED
    has_memory = any(isinstance(x, Allocate) and x.buffer.size for x in every)
    has_vectors = any(
        value.dtype.lanes > 1
        for x in every
        if isinstance(x, Store)
        for write in x.writes
        for value in write.values
    )
    return is_plain and is_small and not (function.tables or has_memory or has_vectors)


def _inlined(function: Function, sizes: Sequence[Poly], arguments: Sequence[Load]) -> Body:
    places = {x.buffer: load for x, load in zip(function.parameters, arguments, strict=True)}

    def rule(node: Node) -> Node:
        if not isinstance(node, Load) or node.buffer not in places:
            return node
        start = places[node.buffer]
        offset = ZERO if start.buffer.size is None else start.offset + node.offset
        return Load(node.dtype, start.buffer, offset, node.stride, node.predicate)

    body = transform(function.body, lambda x: x.body if isinstance(x, Produce) else (x,))
    body = substitute_in(body, dict(zip(function.sizes, sizes, strict=True)))
    return map_nodes(body, lambda roots: rewrite(roots, rule))


def _zeroed(buffer: Buffer) -> For:
    i = Var("i")
    return For(i, buffer.size or ZERO, (assign(buffer.at(poly(i)), const(0, buffer.dtype)),))


def _buffer(slot: p.Slot) -> Buffer:
    size, dtype = slot.size * _cells(slot.dtype), slot.dtype.storage
    if slot.kind == "table":
        return Buffer(slot.name, dtype, size, "in", slot.data)
    if slot.grows or slot.kind == "lent":
        role: Literal["growing", "lent"] = "growing" if slot.grows else "lent"
        return Buffer(slot.name, dtype, ZERO, role, is_named=slot.is_named)
    return Buffer(slot.name, dtype, None if size is ONE else size, is_named=slot.is_named)


def _parameters(program: p.Program) -> tuple[Parameter, ...]:
    parameters = []
    for n, stage in enumerate(program.interface.inputs + program.interface.outputs):
        layout = Layout.of_argument(stage, program.interface)
        (buffer,) = layout.buffers
        if n in program.written:
            buffer = replace(buffer, role="inout", size=buffer.size or poly(1))
        parameters.append(Parameter(buffer, stage.shape, layout.strides, _cells(stage.dtypes[0])))
    return tuple(parameters)


def _given(function: Function, step: p.Step) -> dict[Var, Poly]:
    return dict(zip(function.sizes, step.sizes, strict=True))


def _scratch(function: Function, step: p.Step) -> Poly:
    return substitute(function.scratch, _given(function, step))


def _span(parameter: Parameter) -> Poly:
    """How many cells lie from its first element to the end of its last."""
    reach = ((n - 1) * stride for n, stride in zip(parameter.shape, parameter.strides, strict=True))
    return (total(reach) + 1) * parameter.cells


def _cells(dtype: DType) -> int:
    return 1 + dtype.is_complex
