"""A program's writes to its own arrays, as plain stages that can be chunked."""

from __future__ import annotations

from cinnlite.errors import ArgumentError, user_line
from cinnlite.ir.definition import Definition
from cinnlite.ir.expr import Expr, conjunction, equal, select, within
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import ZERO, Axis, Poly, poly
from cinnlite.ir.program import Loop, Program, Step, walk
from cinnlite.ir.update import Update
from cinnlite.ir.walk import find, substitute
from cinnlite.lang.compute import new_axes
from cinnlite.programs.graph import Graph, reading, rewired

#: Each is fused into the one kernel of a chunk.
MAX_WRITES, MAX_STAGES = 32, 2000


def check_chunkable(program: Program, name: str) -> None:
    if program.written:
        raise ArgumentError(
            f"{user_line()}: {name} writes to {program.interface.inputs[program.written[0]].name!r}"
            ", and a Dask array never changes. Write to a .copy(), and return that."
        )
    if any(not isinstance(x, Loop | Step) for x in walk(program.body)):
        raise ArgumentError(
            f"{user_line()}: {name} branches on data, so it cannot be chunked. Use np.where."
        )
    if program.unrolled_size > MAX_STAGES:
        raise ArgumentError(
            f"{user_line()}: {name} has a long loop, or is long itself. A chunk's kernel takes up "
            f"to {MAX_STAGES:,} operations, and this has about {program.unrolled_size:,}. "
            "Apply a few trips at a time."
        )


def without_writes(program: Program, name: str) -> Definition:
    if program.is_one_step:
        return program.interface
    check_chunkable(program, name)
    if program.graph is None:
        raise ArgumentError(
            f"{user_line()}: {name} has a loop that is not unrolled, so it cannot be chunked. "
            "Apply a jitted function rather than its kernel, and a few trips at a time."
        )
    inputs, results = program.graph
    if len((graph := Graph(results)).updates) > MAX_WRITES:
        raise ArgumentError(
            f"{user_line()}: {name} has over {MAX_WRITES} writes, so it runs in "
            "steps over whole arrays and cannot be chunked. Apply a few steps at a time."
        )
    new: dict[Stage, Stage] = {}
    for stage in graph.stages:
        plain = _choice(stage) if isinstance(stage, Update) else stage
        new[stage] = plain if plain.is_input else rewired(plain, reading(new))
    return Definition(inputs, [new[stage] for stage in results])


def _choice(update: Update) -> Stage:
    """Each element is the value that is written there, or else the old one."""
    axes, window = new_axes(update.shape), update.value.axes
    pairs = list(zip(axes, update.target.indices, strict=True))
    places: dict[Axis, Poly] = {}
    for axis, index in pairs:
        match [own for own in window if own in index.free]:
            case [own] if (slope := index.slope(own)) is not None and slope.constant:
                places[own] = (poly(axis) - substitute(index, {own: ZERO})) // slope
    if len(places) < len(window) or find(Expr, update.target.indices):
        raise ArgumentError(
            f"{update.line}: a write through a reshape, or at an index from data, cannot be "
            "chunked. Write to a slice, or use np.where."
        )
    is_written = conjunction(
        [within(places[own], own.extent) for own in window]
        + [equal(poly(axis), substitute(index, places)) for axis, index in pairs]
    )
    value = update.value.read([places[own] for own in window])
    body = select(is_written, value, update.old.read(axes))
    return Stage(update.name, axes, update.dtypes, (body,), update.line, False, update.requires)
