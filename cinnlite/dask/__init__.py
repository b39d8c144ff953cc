"""Kernels on Dask arrays.

writes.py  writes to arrays, as plain stages
chunks.py  where the chunks of a stage end, given those of what it reads
plan.py    which stages become arrays of their own, and reductions across chunks
tiles.py   the definition of one chunk, and the windows of its inputs that it needs
tasks.py   the tasks that fetch those windows and call the kernel
"""

from __future__ import annotations

import math
import operator
import reprlib
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from cinnlite.dask.plan import Planner
from cinnlite.dask.writes import MAX_STAGES, check_chunkable, without_writes
from cinnlite.driver import Compilation
from cinnlite.errors import ArgumentError, ShapeError, TraceError, user_line
from cinnlite.ir.graph import Stage
from cinnlite.ir.program import Program
from cinnlite.runtime.arguments import Signature, checked_array
from cinnlite.runtime.kernel import Kernel
from cinnlite.tracing.function import Jitted
from cinnlite.tracing.state.journal import EMPTY
from cinnlite.tracing.state.world import MAX_DEPTH
from cinnlite.tracing.trace import Assumptions
from cinnlite.tracing.variants import Variant

__all__ = ["apply"]


def apply(f: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """`f(*arguments, **keywords)` as lazy Dask arrays, for a kernel or a function from `cl.jit`.

    Any array among the arguments may be a Dask array.
    """
    arrays: dict[int, da.Array] = {}
    args, kwargs = _with_stand_ins((arguments, keywords), arrays)
    match f:
        case partial(func=Jitted() as jitted):  # a method
            return apply(jitted, *f.args, *arguments, **f.keywords | keywords)
        case Jitted():
            variant, compilation = _unrolled(f, args, kwargs)
            return variant.run(args, kwargs, EMPTY, partial(_call, compilation, arrays))
        case Kernel() if not (keywords or f._program.lowered):
            return _call(f._compilation, arrays, *args)
    raise ArgumentError(
        f"{user_line()}: apply takes a kernel and its arguments by position, or a function from "
        f"cl.jit and its arguments. It got {reprlib.repr(f)}"
        f"{''.join(f', {name}=' for name in keywords)}."
    )


def _unrolled(f: Jitted, args: Any, kwargs: Any) -> tuple[Variant, Compilation]:
    """A trace with no loops. The usual one comes first: it is quick, and shows what is too long."""
    variant, _ = f._standalone(args, kwargs, Assumptions(freezes_small=True, adds_no_loops=True))
    usual = f._compilation(variant.recorded)
    check_chunkable(usual.program, usual.name)
    with suppress(TraceError):
        other, _ = f._standalone(
            args, kwargs, Assumptions(freezes_small=True, unrolls_all=True, adds_no_loops=True)
        )
        if (unrolled := f._compilation(other.recorded)).program.unrolled_size <= MAX_STAGES:
            return other, unrolled
    return variant, usual  # whose loops may all have become stages


def _with_stand_ins(value: Any, arrays: dict[int, da.Array], depth: int = 0) -> Any:
    """`value` with an array of no memory for each Dask array, which `arrays` gets by its id."""
    if isinstance(value, tuple | list | dict) and depth < MAX_DEPTH:
        old = list(value.values() if isinstance(value, dict) else value)
        new = [_with_stand_ins(item, arrays, depth + 1) for item in old]
        if all(map(operator.is_, old, new)):
            return value
        if isinstance(value, dict):
            return value | dict(zip(value, new, strict=True))
        return getattr(value, "_make", type(value))(new)
    if not isinstance(value, da.Array):
        return value
    if math.isnan(value.size):
        raise ShapeError(
            f"{user_line()}: a Dask array has chunks of unknown size. "
            "Call its compute_chunk_sizes() first."
        )
    if type(value._meta) is not np.ndarray and not isinstance(value._meta, np.memmap | np.generic):
        raise ArgumentError(
            f"{user_line()}: a Dask array has chunks of {type(value._meta).__name__}. "
            "Make them plain NumPy arrays, with its map_blocks."
        )
    stand_in = np.broadcast_to(np.zeros((), value.dtype.newbyteorder("=")), value.shape)
    arrays[id(stand_in)] = value
    return stand_in


def _call(compilation: Compilation, arrays: dict[int, da.Array], *arguments: Any) -> Any:
    program, name = compilation.program, compilation.name
    signature, definition = Signature(name, program), without_writes(program, name)
    compilation = replace(compilation, program=Program.of(definition), chosen={})
    if len(arguments) != len(definition.arguments):
        signature.bind(arguments)  # which says what is missing
    sources, shapes = {}, []
    for parameter, value in zip(definition.arguments, arguments, strict=True):
        if isinstance(parameter, Stage):
            what = f"{name}: {definition.names[parameter]!r}"
            array = checked_array(value, parameter.dtypes[0].numpy, what)
            sources[parameter] = arrays.get(id(value), array)
            shapes.append(array.shape)
        else:
            shapes.append((signature._size(parameter, value),))
    results = Planner(compilation).results(sources, signature._sizes(tuple(shapes)))
    return tuple(results) if program.several else results[0]
