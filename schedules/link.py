"""From a program, and the loop IR of its segments, to one function that calls them in order."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import reduce

from cinnlite.ir.dtype import UINT8, DType
from cinnlite.ir.index import ZERO, Poly, maximum, poly
from cinnlite.ir.rolling import Item, rolled
from cinnlite.ir.stmt import Allocate, Body, Buffer, Function, Parameter, Run, as_statement
from cinnlite.ir.verify import verify
from cinnlite.ir.walk import substitute
from cinnlite.programs.program import Program
from cinnlite.schedules.analysis.overflow import overflow_check
from cinnlite.schedules.passes.cse import cse
from cinnlite.schedules.passes.layout import Layout
from cinnlite.schedules.passes.storage import assign_storage

_WORK = Buffer("work", UINT8, ZERO)  # the scratch memory of the segment that is running


def link(program: Program, functions: Sequence[Function]) -> Function:
    interface, parameters = program.interface, _parameters(program)
    temporaries = [Buffer(name, t.storage, n * _cells(t)) for name, t, n in program.temporaries]
    tables = [
        Buffer("table", t.storage, poly(len(data) // t.storage.bytes), "in", bytes(data))
        for t, data in program.tables.items()
    ]
    buffers = {
        "parameter": [p.buffer for p in parameters],
        "temporary": temporaries,
        "table": tables,
    }

    def run(kind: Hashable, starts: Sequence[Poly]) -> Run:
        assert isinstance(kind, tuple)
        number, homes, sized = kind
        definition = program.segments[number]
        extents, starts = starts[: -len(homes)], starts[-len(homes) :]
        operands = zip(definition.inputs + definition.outputs, homes, sized, starts, strict=True)
        loads = [
            buffers[home.kind][home.number].at((rest + start) * _cells(stage.dtypes[0]))
            for stage, home, rest, start in operands
        ]
        loads += [_WORK.at()] * (functions[number].scratch is not ZERO)
        return Run(number, (*map(poly, interface.sizes), *extents), tuple(loads))

    items = [
        Item((segment, homes, tuple(p - p.offset for p in at)), (*extents, *(p.offset for p in at)))
        for segment, extents, homes, at in program.calls
    ]
    body: Body = tuple(as_statement(item, "step", run) for item in rolled(items, len(items)))
    body, scratch = assign_storage((*map(Allocate, temporaries), *body))
    shapes = dict.fromkeys((call.segment, call.extents) for call in program.calls)
    needs = dict.fromkeys(_scratch(functions[number], extents) for number, extents in shapes)
    if (work := reduce(maximum, needs, ZERO)) is not ZERO:
        body, scratch = (Allocate(_WORK, scratch), *body), scratch + work

    # Whatever sizes can get wrong is found before anything is written.
    sized = (function for function in functions if function.sizes == interface.sizes)
    checks = tuple(dict.fromkeys(check for function in sized for check in function.checks))
    checks = cse(overflow_check(interface, body, scratch)) + checks
    segments = tuple(replace(function, checks=()) for function in functions)
    linked = Function(interface.sizes, parameters, checks, body, scratch, tuple(tables), segments)
    verify(linked)
    return linked


def _parameters(program: Program) -> tuple[Parameter, ...]:
    parameters = []
    for n, stage in enumerate(program.interface.inputs + program.interface.outputs):
        layout = Layout.of_argument(stage, program.interface)
        (buffer,) = layout.buffers
        if n in program.written:
            buffer = replace(buffer, role="inout", size=buffer.size or poly(1))
        parameters.append(Parameter(buffer, stage.shape, layout.strides))
    return tuple(parameters)


def _scratch(segment: Function, extents: Sequence[int]) -> Poly:
    return substitute(segment.scratch, dict(zip(segment.sizes, map(poly, extents), strict=False)))


def _cells(dtype: DType) -> int:
    return 1 + dtype.is_complex
