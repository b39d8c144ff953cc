"""From a program, and the loop IR of its definitions, to one function that calls them in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from cinnlite.ir.dtype import UINT8, DType
from cinnlite.ir.expr import const
from cinnlite.ir.index import ZERO, Poly, Var, counters, greatest, maximum, poly
from cinnlite.ir.program import Block, Loop, Program, Slot, Step, steps
from cinnlite.ir.stmt import Allocate, Buffer, For, Function, Parameter, Run, Stmt, assign
from cinnlite.ir.verify import verify
from cinnlite.ir.walk import substitute
from cinnlite.schedules.analysis.overflow import overflow_check
from cinnlite.schedules.passes.cse import cse
from cinnlite.schedules.passes.layout import Layout
from cinnlite.schedules.passes.storage import assign_storage

_WORK = Buffer("work", UINT8, ZERO)  # the scratch memory of the step that is running


def link(program: Program, functions: Sequence[Function]) -> Function:
    """`functions` has the loop IR of each definition."""
    if program.lowered:
        return program.lowered.function
    if program.is_one_step:
        return functions[0]
    interface, parameters = program.interface, _parameters(program)
    linker = _Linker(program, functions, parameters)
    zeros = [_zeroed(parameters[-1].buffer)] if program.is_timed else []
    body, scratch = assign_storage((*zeros, *linker.block(program.body)))
    needs = dict.fromkeys(_scratch(functions[s.definition], s) for s in steps(program.body))
    if (work := reduce(maximum, needs, ZERO)) is not ZERO:
        body, scratch = (Allocate(_WORK, scratch), *body), scratch + work

    # Whatever sizes can get wrong is found before anything is written.
    sized = (f for f in functions if {*f.sizes} <= {*interface.sizes, *counters(*f.sizes)})
    checks = tuple(dict.fromkeys(check for function in sized for check in function.checks))
    checks = cse(overflow_check(interface, body, scratch)) + checks
    labels = ((y := d.outputs[-1]).label or y.name for d in program.definitions)
    own = tuple(replace(f, checks=(), label=x) for f, x in zip(functions, labels, strict=True))
    tables = tuple(buffer for slot, buffer in linker.buffers.items() if slot.kind == "table")
    linked = Function(interface.sizes, parameters, checks, body, scratch, tables, own)
    verify(linked)
    return linked


class _Linker:
    def __init__(
        self, program: Program, functions: Sequence[Function], parameters: Sequence[Parameter]
    ) -> None:
        self._program, self._functions = program, functions
        self.buffers = {s: p.buffer for s, p in zip(program.parameters, parameters, strict=True)}
        self._uses = _uses(program.body)

    def block(self, body: Block) -> Iterator[Stmt]:
        """A temporary is allocated at its first use, in the innermost block that has them all."""
        for statement in body:
            inside = _uses(statement.body) if isinstance(statement, Loop) else Counter[Slot]()
            for slot in _uses((statement,)):
                if slot not in self.buffers and not _is_local(slot, inside, self._uses):
                    buffer = self.buffers[slot] = _buffer(slot)
                    yield from [Allocate(buffer)] * (slot.kind == "temporary")
            if isinstance(statement, Step):
                yield from self._run(statement)
            else:
                counter = statement.counter
                yield For(counter, counter.trips, tuple(self.block(statement.body)))

    def _run(self, step: Step) -> Iterator[Stmt]:
        definition = self._program.definitions[step.definition]
        operands = zip(definition.inputs + definition.outputs, step.operands, strict=True)
        loads = [self.buffers[s].at(at * _cells(stage.dtypes[0])) for stage, (s, at, _) in operands]
        loads += [_WORK.at()] * (self._functions[step.definition].scratch is not ZERO)
        timer = None
        if self._program.is_timed:
            row = 2 * self._program.timers[step.definition, step.line]
            timer, runs = (
                self.buffers[self._program.parameters[-1]].at(poly(row + n)) for n in (0, 1)
            )
            yield assign(runs, runs + 1)
        yield Run(step.definition, step.sizes, tuple(loads), timer)


def _zeroed(buffer: Buffer) -> For:
    i = Var("i")
    return For(i, buffer.size or ZERO, (assign(buffer.at(poly(i)), const(0, buffer.dtype)),))


def _uses(body: Block) -> Counter[Slot]:
    return Counter(operand.slot for step in steps(body) for operand in step.operands)


def _is_local(slot: Slot, inside: Counter[Slot], uses: Counter[Slot]) -> bool:
    """What a loop carries has a use before it too, where it gets its first value."""
    return inside[slot] == uses[slot]


def _buffer(slot: Slot) -> Buffer:
    size, dtype = slot.size * _cells(slot.dtype), slot.dtype.storage
    if slot.kind == "table":
        return Buffer(slot.name, dtype, size, "in", slot.data)
    return Buffer(slot.name, dtype, size)


def _parameters(program: Program) -> tuple[Parameter, ...]:
    parameters = []
    for n, stage in enumerate(program.interface.inputs + program.interface.outputs):
        layout = Layout.of_argument(stage, program.interface)
        (buffer,) = layout.buffers
        if n in program.written:
            buffer = replace(buffer, role="inout", size=buffer.size or poly(1))
        parameters.append(Parameter(buffer, stage.shape, layout.strides))
    return tuple(parameters)


def _scratch(function: Function, step: Step) -> Poly:
    sizes = dict(zip(function.sizes, step.sizes, strict=True))
    return (
        greatest(substitute(function.scratch, sizes)) if function.scratch.args else function.scratch
    )


def _cells(dtype: DType) -> int:
    return 1 + dtype.is_complex
