"""From a traced graph to a program. Nothing here schedules, so a program's key is cheap to find."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cinnlite.errors import TraceError
from cinnlite.ir import control
from cinnlite.ir.control import Binding, Branch, Control, Failure, Jump, Landing
from cinnlite.ir.definition import Definition
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import Const, const
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import ZERO, Poly, Size, counters, dense_strides, poly, product
from cinnlite.ir.program import (
    Extern,
    Hand,
    If,
    Leave,
    Let,
    Loop,
    Operand,
    Program,
    Raise,
    Scope,
    Slot,
    Statement,
    Step,
    parameters_of,
)
from cinnlite.ir.table import Table
from cinnlite.ir.update import Exit, Recurrence, Window, copy_of, origin
from cinnlite.lang.compute import as_tensor, new_axes
from cinnlite.programs.cuts import cuts
from cinnlite.programs.forms import Form, slices_of
from cinnlite.programs.graph import Graph
from cinnlite.programs.segments import Place, Sharing
from cinnlite.programs.skewing import skew
from cinnlite.programs.slots import Slots
from cinnlite.programs.steps import Nest, Plan, Task, plan
from cinnlite.programs.whole import as_one_step

#: Each is scheduled and compiled by itself.
MAX_DEFINITIONS = 400
#: Steps that differ in their extents get a definition for each shape, if there are this few.
FEW_SHAPES = 4
MOST_COPIED = 512  # elements of a call back's result


class Recorded(NamedTuple):
    """What there is to compile."""

    inputs: Sequence[Stage]
    outputs: Sequence[Stage]
    written: Mapping[Stage, Stage]  # the last value of each input that is written
    reshaped: Sequence[int]  # the inputs whose reshapes the trace took to be views
    several: bool
    is_whole: bool = False  # whether it is one step, however long, unless it has writes or loops
    control: Stage | None = None  # the last of its control flow
    sizes: Sequence[Any] = ()  # that no input's shape gives, and which are passed after those
    objects: Sequence[int] = ()  # the inputs that stand for Python's objects
    cuts: Sequence[int] = ()  # the serials at which its front end wants steps to begin


class _Call(NamedTuple):
    definition: int
    sizes: tuple[Poly, ...]
    operands: list[Place | Const]


def assemble(traced: Recorded) -> Program:
    inputs, written = traced.inputs, traced.written
    effects = [*written.values(), *filter(None, [traced.control])]
    graph = Graph([*traced.outputs, *effects])
    serials = [] if traced.is_whole else cuts(graph, traced.cuts)
    if not (serials or graph.updates or graph.loops or graph.controls):
        outputs = as_one_step(graph, traced.outputs) or [as_tensor(False)._stage]
        return Program.of(Definition([*inputs, *traced.sizes], outputs), traced.several)
    results = _owned(traced.outputs, {*inputs, *written.values()})
    if results != list(traced.outputs):
        graph = Graph([*results, *effects])
    lent = dict(_lent(graph))
    recorded = [y for y in results if counters(*y.shape) or graph.origins.get(y) in lent]
    interface, planned = _interface(traced, results, recorded), plan(graph, results, serials)
    definitions, calls = _shared(graph, list(_tasks(planned)), interface.sizes)
    parameters = parameters_of(interface)
    operands = [operand for call in calls.values() for operand in call.operands]
    operands += [Place(x, 0, ZERO) for extern in graph.externs for x in extern.inputs]
    homes = dict(zip([*inputs, *results], parameters, strict=True))
    records = {y: homes[y] for y in recorded}
    for y in records:
        handed = Slot(y.label or "result", y.dtypes[0], product(y.shape), "handed")
        homes[y] = lent.get(graph.origins.get(y, y), handed)
    homes |= lent
    hands = [Hand(Operand(homes[y]), Operand(x), y.shape, y.line) for y, x in records.items()]
    slots = Slots(graph, homes, operands)

    def statement(item: Task | Nest | Control) -> Statement:
        if isinstance(item, Task):
            number, sizes, places = calls[item]
            return Step(number, sizes, tuple(map(slots.operand, places)), _line(item))
        head, bodies = item if isinstance(item, Nest) else (item, [])
        inner = [tuple(map(statement, body)) for body in bodies]
        match head:
            case Recurrence(counter, line):
                return Loop(counter, inner[0], line)
            case Branch(value=Stage() as value):
                return If(slots.operand(Place(value, 0, ZERO)), inner[0], inner[1], head.line)
            case Binding(value=Stage() as value):
                return Let(head.variable, slots.operand(Place(value, 0, ZERO)), head.line)
            case control.Extern():
                pairs = zip(head.inputs, head.offsets, strict=True)
                given = tuple(slots.operand(Place(x, 0, offset)) for x, offset in pairs)
                made = tuple(slots.operand(Place(y, 0, ZERO)) for y in head.outputs)
                return Extern(head.routine, head.sizes, given, made, head.line)
            case Landing():
                return Scope(head.target, inner[0])
            case Jump():
                return Leave(head.target, head.line)
        assert isinstance(head, Failure)
        return Raise(head.requirement, head.line)

    program = Program(
        interface,
        parameters,
        definitions,
        (*map(statement, planned), *hands),
        traced.several,
        tuple(map(inputs.index, written)),
        tuple(traced.reshaped),
        graph=None if graph.loops or graph.controls else (inputs, results),
        objects=tuple(traced.objects),
    )
    return program if traced.cuts else skew(program)


def _owned(outputs: Sequence[Stage], taken: set[Stage]) -> list[Stage]:
    """The outputs, with a copy for each whose memory cannot be the result's."""
    results = []
    for stage in outputs:
        is_shared = stage in taken or isinstance(origin(stage), Table | Exit)
        results.append(copy_of(stage, stage.line) if is_shared else stage)
        taken.add(stage)
    return results


def _lent(graph: Graph) -> Iterator[tuple[Stage, Slot]]:
    """The outputs of call backs that stay where the library has put them. Others are copied."""
    labels = {x.output: x.label for x in graph.stages if isinstance(x, control.Result)}
    for y in (y for x in graph.externs if not x.routine.native for y in x.outputs):
        if (size := product(y.shape)).constant not in range(MOST_COPIED + 1):
            name = labels.get(y) or y.name
            yield y, Slot(name, y.dtypes[0], size, "lent", is_named=name != y.name)


def _tasks(body: Plan) -> Iterator[Task]:
    for item in body:
        if isinstance(item, Task):
            yield item
        for inner in item.bodies if isinstance(item, Nest) else ():
            yield from _tasks(inner)


def _line(task: Task) -> str:
    return (task.update or task.outputs[-1]).line


def _shared(
    graph: Graph, tasks: Sequence[Task], sizes: Sequence[Size]
) -> tuple[tuple[Definition, ...], dict[Task, _Call]]:
    """A definition for each group of tasks that are alike, and how each task calls its own."""
    stored = {stage for task in tasks if not task.update for stage in task.outputs}
    slices = slices_of(graph, stored)
    groups: list[list[Form]] = []
    for alike in _grouped([Form(task, graph, stored, slices) for task in tasks], lambda f: f.key):
        by_shape = _grouped(alike, lambda form: tuple(form.extents))
        is_symbolic = sizes or alike[0].counters
        groups += by_shape if is_symbolic or len(by_shape) <= FEW_SHAPES else [alike]
    if len(groups) > MAX_DEFINITIONS:
        raise TraceError(
            f"{_line(groups[MAX_DEFINITIONS][0].task)}: a jitted function has at most "
            f"{MAX_DEFINITIONS} different steps, and this loop has new ones on each trip. Keep "
            "its shapes and shifts the same, or jit its body and call that from the loop."
        )
    shared, calls = [Sharing(group, sizes, graph.requirements) for group in groups], {}
    for number, (group, its) in enumerate(zip(groups, shared, strict=True)):
        for form, extents, operands in zip(group, its.extents, its.operands, strict=True):
            values = tuple(map(poly, (*sizes, *extents, *form.counters)))
            calls[form.task] = _Call(number, values, operands)
    return tuple(its.definition for its in shared), calls


def _grouped(forms: Sequence[Form], key: Callable[[Form], Hashable]) -> list[list[Form]]:
    groups = defaultdict(list)
    for form in forms:
        groups[key(form)].append(form)
    return list(groups.values())


def _interface(traced: Recorded, results: Sequence[Stage], recorded: Sequence[Stage]) -> Definition:
    dense = [
        Window(x.name, x.axes, x.dtypes, (), x.line, x.named, strides=dense_strides(x.shape))
        for x in traced.inputs
    ]
    return Definition([*dense, *traced.sizes], [_as_output(y, y in recorded) for y in results])


def _as_output(result: Stage, is_record: bool) -> Stage:
    """Where the kernel or a library allocates it, the caller gives only room for a record of it."""
    axes, dtype = result.axes, result.dtypes[0]
    if is_record:
        axes, dtype = new_axes([poly(1 + len(axes))]), INT64
    return Stage("out", axes, (dtype,), (const(0, dtype),), result.line)
