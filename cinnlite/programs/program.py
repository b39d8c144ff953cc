"""A program: segments, the memory that they share, and the calls of them in order.

    graph.py     the traced stages
    whole.py     a graph that need not be cut
    loops.py     where long loops are cut
    steps.py     when each stage is computed, and overlap.py: what an update must not read
    forms.py     which steps are alike, and segments.py: the definition that those share

Nothing here schedules, so a program's key is cheap to find.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from cinnlite.errors import TraceError
from cinnlite.ir.definition import Definition
from cinnlite.ir.dtype import DType
from cinnlite.ir.expr import Const, const
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import ZERO, Poly, dense_strides, maximum, poly, product
from cinnlite.ir.table import Table
from cinnlite.ir.text import show
from cinnlite.ir.update import Window, copy_of
from cinnlite.programs import loops, steps
from cinnlite.programs.forms import Form, slices_of
from cinnlite.programs.graph import Graph
from cinnlite.programs.segments import Operand, Sharing
from cinnlite.programs.whole import as_one_step

#: Each is scheduled and compiled by itself.
MAX_SEGMENTS = 400
#: Steps that differ in their extents get a segment for each shape, if there are no more than these.
FEW_SHAPES = 4


class Home(NamedTuple):
    """A buffer, by its number among those of its kind. The parameters are inputs, then outputs."""

    kind: Literal["parameter", "temporary", "table"]
    number: int


class Call(NamedTuple):
    """A segment, with a buffer and an offset in elements for each of its inputs and outputs."""

    segment: int
    extents: tuple[int, ...]  # the sizes that are the segment's own
    homes: tuple[Home, ...]
    offsets: tuple[Poly, ...]


class _Unplaced(NamedTuple):
    segment: int
    extents: list[int]
    operands: list[Operand | Const]


class Temporary(NamedTuple):
    name: str
    dtype: DType
    size: Poly


def cut(
    inputs: Sequence[Stage], outputs: Sequence[Stage], written: Mapping[Stage, Stage]
) -> Program | list[Stage]:
    """The program of a trace, or its outputs if one definition will do.

    `written` has the last value of each input that is written.
    """
    graph = Graph([*outputs, *written.values()])
    spans = loops.spans(graph)
    if not spans and not graph.updates:
        return as_one_step(graph, outputs)
    taken = {*inputs, *written.values()}
    results = []
    for stage in outputs:
        is_shared = stage in taken or isinstance(stage, Table)
        results.append(copy_of(stage, stage.line) if is_shared else stage)
        taken.add(stage)
    if results != list(outputs):
        graph = Graph([*results, *written.values()])
    program = Program(graph, steps.plan(graph, results, spans), inputs, results, list(written))
    program.traced = None if spans else (inputs, results)
    return program


class Program:
    #: The inputs and results of its graph, unless that has long loops.
    traced: tuple[Sequence[Stage], Sequence[Stage]] | None = None

    def __init__(
        self,
        graph: Graph,
        plan: Sequence[steps.Step],
        inputs: Sequence[Stage],
        results: Sequence[Stage],
        written: Sequence[Stage],
    ) -> None:
        #: Its arguments and results, as those of a definition that computes nothing of note.
        self.interface = _interface(inputs, results)
        self.written = tuple(map(inputs.index, written))
        self.used = tuple(n for n, stage in enumerate(inputs) if stage in graph.needs)
        self.segments: list[Definition] = []
        self.temporaries: list[Temporary] = []
        #: The constants and tables of each dtype, end to end.
        self.tables: dict[DType, bytearray] = {}
        self.calls = self._placed(self._shared(graph, plan), [*inputs, *results], graph.origins)

    @cached_property
    def fingerprint(self) -> object:
        """All that its C depends on."""
        return (
            [d.fingerprint for d in (self.interface, *self.segments)],
            [(name, dtype, show(size)) for name, dtype, size in self.temporaries],
            [(*call, *map(show, offsets)) for *call, offsets in self.calls],
            self.tables,
            self.written,
        )

    def _shared(self, graph: Graph, plan: Sequence[steps.Step]) -> list[_Unplaced]:
        """The segment of each step, and what it is called with."""
        stored = {stage for step in plan if not step.update for stage in step.outputs}
        slices, sizes = slices_of(graph, stored), self.interface.sizes
        forms = [Form(step, graph, stored, slices) for step in plan]
        groups: list[list[Form]] = []
        for alike in _grouped(forms, lambda form: form.key):
            by_shape = _grouped(alike, lambda form: tuple(form.extents))
            groups += by_shape if sizes or len(by_shape) <= FEW_SHAPES else [alike]
        if len(groups) > MAX_SEGMENTS:
            raise TraceError(
                f"{groups[MAX_SEGMENTS][0].step.outputs[0].line}: a jitted function has at most "
                f"{MAX_SEGMENTS} different steps, and this loop has new ones on each trip. Keep "
                "its shapes and shifts the same, or jit its body and call that from the loop."
            )
        calls = {}
        for number, group in enumerate(groups):
            segment = Sharing(group, sizes, graph.requirements)
            self.segments.append(segment.definition)
            for form, extents, operands in zip(
                group, segment.extents, segment.operands, strict=True
            ):
                calls[form] = _Unplaced(number, extents, operands)
        return [calls[form] for form in forms]

    def _placed(
        self, calls: Sequence[_Unplaced], parameters: Sequence[Stage], origins: dict[Stage, Stage]
    ) -> list[Call]:
        """Give each value a home. A temporary serves again once its value has had its last use."""

        def value(operand: Operand) -> tuple[Stage, int]:
            return origins.get(operand.stage, operand.stage), operand.part

        homes = {
            (origins.get(stage, stage), 0): (Home("parameter", n), ZERO)
            for n, stage in enumerate(parameters)
        }
        last = {
            value(operand): n
            for n, (*_, operands) in enumerate(calls)
            for operand in operands
            if isinstance(operand, Operand)
        }
        busy_until: list[int] = []
        placed = []
        for n, (segment, extents, operands) in enumerate(calls):
            places = []
            for operand in operands:
                if isinstance(operand, Const):
                    places.append(self._tabled(operand.dtype, operand.data))
                    continue
                stage, part = key = value(operand)
                if key not in homes and isinstance(stage, Table):
                    homes[key] = self._tabled(stage.dtypes[0], stage.data)
                elif key not in homes:
                    free = [number for number, end in enumerate(busy_until) if end < n]
                    number = self._temporary(stage, part, free)
                    busy_until[number : number + 1] = [last[key]]
                    homes[key] = Home("temporary", number), ZERO
                places.append((homes[key][0], homes[key][1] + operand.offset))
            placed.append(Call(segment, tuple(extents), *zip(*places, strict=True)))
        return placed

    def _temporary(self, stage: Stage, part: int, free: Sequence[int]) -> int:
        """One of the same size if that is free, else any of its dtype, else a new one."""
        wanted = Temporary(stage.name, stage.dtypes[part], product(stage.shape))
        fitting = [n for n in free if self.temporaries[n].dtype == wanted.dtype]
        if not fitting:
            self.temporaries.append(wanted)
            return len(self.temporaries) - 1
        number = min(fitting, key=lambda n: self.temporaries[n].size is not wanted.size)
        old = self.temporaries[number]
        self.temporaries[number] = old._replace(size=maximum(old.size, wanted.size))
        return number

    def _tabled(self, dtype: DType, data: bytes) -> tuple[Home, Poly]:
        table = self.tables.setdefault(dtype, bytearray())
        start = len(table) // dtype.bytes
        table += data
        return Home("table", list(self.tables).index(dtype)), poly(start)


def _grouped(forms: Sequence[Form], key: Callable[[Form], Hashable]) -> list[list[Form]]:
    groups = defaultdict(list)
    for form in forms:
        groups[key(form)].append(form)
    return list(groups.values())


def _interface(inputs: Sequence[Stage], results: Sequence[Stage]) -> Definition:
    dense = [
        Window(x.name, x.axes, x.dtypes, (), x.line, x.named, strides=dense_strides(x.shape))
        for x in inputs
    ]
    blank = [Stage("out", y.axes, y.dtypes, (const(0, y.dtypes[0]),), y.line) for y in results]
    return Definition(dense, blank)
