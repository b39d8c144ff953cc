"""From a trace to the loop IR: a vector loop for each run of lanes, and then the common passes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import islice

from cinnlite.errors import TraceError
from cinnlite.ir.dtype import DType
from cinnlite.ir.expr import TRUE, Expr, Op, Temp, const
from cinnlite.ir.index import Poly, Var, poly
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Allocate,
    Body,
    Buffer,
    For,
    Function,
    Let,
    Parameter,
    Produce,
    Store,
    Write,
    all_nodes,
    map_nodes,
)
from cinnlite.ir.verify import verify
from cinnlite.ir.walk import find, postorder, substitute, substitute_all
from cinnlite.schedules.analysis.facts import Facts
from cinnlite.schedules.passes.access import access
from cinnlite.schedules.passes.cse import cse
from cinnlite.schedules.passes.layout import cells
from cinnlite.schedules.passes.legalize import legalize
from cinnlite.schedules.passes.nest import expand_calls, loaded, stored
from cinnlite.schedules.passes.outline import outline
from cinnlite.schedules.passes.prune import prune
from cinnlite.schedules.passes.storage import assign_storage
from cinnlite.schedules.passes.strip import strip
from cinnlite.schedules.passes.unroll import unroll
from cinnlite.schedules.passes.vectorize import vectorize
from cinnlite.target import Target
from cinnlite.vector.patterns import BLOCK_BYTES, BLOCKS, LaneRun
from cinnlite.vector.rolling import Item, Loop, as_statement, rolled
from cinnlite.vector.trace import Instruction, Memory, Trace

MAX_RUNS = 2000
#: With more runs, or more operations to an element, a run is a loop of one vector at a time.
MAX_WRITTEN_OUT, MAX_OPERATIONS = 250, 24
CHUNK_BYTES = 16384  # the least that a thread takes of a long run
LEAST_CHUNKS = 32


class Bit(Expr):
    """Bit number `lane` of `bits`. Each lane of a vector makes it a constant."""

    bits: int
    lane: Poly

    @property
    def args(self) -> tuple[Poly]:
        return (self.lane,)

    def rebuild(self, args: Sequence[Poly]) -> Expr:
        if (lane := args[0].constant) is None:
            return Bit(self.dtype, self.bits, args[0])
        return const(self.bits >> lane & 1, self.dtype)


def lower(
    name: str, trace: Trace, arguments: Sequence[Memory | Buffer], target: Target
) -> Function:
    instructions = _with_scratch_reused(trace.instructions)
    items = rolled([Item(i._replace(starts=(0, 0)), i.starts) for i in instructions], MAX_RUNS)
    if (runs := sum(_count_runs(item.kind) for item in items)) > MAX_RUNS:
        raise TraceError(
            f"{name} comes to over {MAX_RUNS:,} runs of lanes, which would take long to compile. "
            "A Python loop counts only once if its trips differ in nothing but offsets, "
            "and those grow evenly."
        )
    nester = _Nester({i.dst for i in instructions}, written_out=runs <= MAX_WRITTEN_OUT)
    parameters = tuple(
        Parameter(nester.buffer(a), (poly(a.size),), (poly(1),))
        if isinstance(a, Memory)
        else Parameter(a, (), ())
        for a in arguments
    )
    body: Body = tuple(as_statement(item, "tile", nester.instruction) for item in items)

    body = prune((*nester.prologue, *body), Facts())
    body = strip(body, target)
    body = unroll(body)
    body = vectorize(body)
    body = access(body)
    body = legalize(body, target)
    body, scratch = assign_storage(body)
    body = cse(body)
    body = outline(body)

    function = Function((), parameters, (), body, scratch)
    verify(function)
    return function


def _with_scratch_reused(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Scratch takes the place of dead scratch from its line, so the trips of a loop are alike."""
    last = {memory: n for n, i in enumerate(instructions) for memory in (i.dst, i.src)}
    places: dict[Memory, Memory] = {}
    pools: dict[object, dict[Memory, int]] = {}  # each place, and when it is last used
    moved = []
    for n, i in enumerate(instructions):
        if i.dst.is_scratch and i.dst not in places:  # the first instruction zeroes it
            pool = pools.setdefault((i.dst.line, i.dst.dtype, i.dst.size), {})
            free = (place for place, until in islice(pool.items(), MAX_RUNS) if until < n)
            places[i.dst] = next(free, i.dst)
            pool[places[i.dst]] = last[i.dst]
        moved.append(i._replace(dst=places.get(i.dst, i.dst), src=places.get(i.src, i.src)))
    return moved


def _count_runs(kind: Hashable) -> int:
    if isinstance(kind, Loop):
        return sum(_count_runs(inner) for inner, _ in kind.body)
    assert isinstance(kind, Instruction)
    return len(kind.pattern.runs)


class _Nester:
    def __init__(self, written: set[Memory], written_out: bool) -> None:
        self.written, self.written_out = written, written_out
        self.prologue: list[Allocate | Let] = []
        self._buffers: dict[Memory, Buffer] = {}
        self._scalars: dict[Expr, Temp] = {}

    def buffer(self, memory: Memory) -> Buffer:
        if memory not in self._buffers:
            size = memory.size * (1 + memory.dtype.is_complex)
            buffer = Buffer(memory.name, memory.dtype.storage, poly(size))
            if memory.is_scratch:
                self.prologue.append(Allocate(buffer))
            else:
                buffer = replace(buffer, role="inout" if memory in self.written else "in")
            self._buffers[memory] = buffer
        return self._buffers[memory]

    def instruction(self, kind: Hashable, starts: Sequence[Poly]) -> Produce:
        assert isinstance(kind, Instruction)
        pattern, repeat = kind.pattern, Var("repeat")
        dst, src = (
            at + poly(repeat) * step for at, step in zip(starts, pattern.steps, strict=True)
        )
        runs = (self._run(kind, run, dst + run.dst, src + run.src) for run in pattern.runs)
        return Produce(kind.operation.name, (For(repeat, poly(pattern.repeats), sum(runs, ())),))

    def _run(self, instruction: Instruction, run: LaneRun, dst: Poly, src: Poly) -> Body:
        dtype = instruction.dst.dtype
        size = CHUNK_BYTES // dtype.bytes
        if (chunks := run.length // size) >= LEAST_CHUNKS:
            chunk, done = Var("chunk"), chunks * size
            at = poly(chunk) * size
            whole = self._run(instruction, run._replace(length=size), dst + at, src + at)
            rest = run._replace(length=run.length - done)
            return (
                For(chunk, poly(chunks), whole, "parallel"),
                *self._run(instruction, rest, dst + done, src + done),
            )
        lane, is_active = Var("lane"), TRUE
        if run.bits is not None:
            is_active = Bit(DType("i", min(dtype.bits, 64)), run.bits, poly(lane)).ne(0)
        sources, targets = (
            [cell.where(is_active) for cell in cells(self.buffer(memory), start + lane, dtype)]
            for memory, start in ((instruction.src, src), (instruction.dst, dst))
        )
        _, element, value = instruction.operation
        values = stored([substitute(value, {element: loaded(dtype, *sources)})])
        body = map_nodes(expand_calls((Store((Write(tuple(targets), values),)),)), self._hoisted)
        if not self.written_out or len(find(Op, all_nodes(body))) > MAX_OPERATIONS:
            vectors = 1 if run.bits is None else run.length
        else:  # a repeat takes all its vectors at once, however narrow they are
            vectors = run.length if run.length * dtype.bytes <= BLOCKS * BLOCK_BYTES else 2
        return (For(lane, poly(run.length), body, "vector", vectors=vectors),)

    def _hoisted(self, roots: Sequence[Node]) -> Sequence[Node]:
        """Whatever is computed from scalars alone gets a name at the start of the call."""
        for node in postorder(roots, lambda node: node.args if node.free else ()):
            if isinstance(node, Op) and not node.free and node not in self._scalars:
                self._scalars[node] = Temp(node.dtype, "scalar")
                self.prologue.append(Let(self._scalars[node], node))
        return substitute_all(roots, self._scalars)
