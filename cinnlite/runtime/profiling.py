"""The time of each step of a kernel, from a second build of it that reads the clock."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cinnlite.ir.definition import Definition
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import const
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import poly
from cinnlite.ir.program import Program, parameters_of
from cinnlite.lang.compute import new_axes
from cinnlite.runtime.arguments import Array, Signature
from cinnlite.runtime.writes import on_copies


class Lap(NamedTuple):
    """One call. `seconds` and `runs` go by the numbers of the program's timers."""

    outcome: list[Any]  # its results, and then what it has written
    seconds: Array
    runs: Array


def timed(program: Program) -> Program:
    """`program`, with its timers as a last result. One step needs none: it is the whole call."""
    if program.is_one_step or program.lowered:
        return replace(program, several=True)
    axes = new_axes([poly(len(program.timers)), poly(2)])
    timers = Stage("timers", axes, (INT64,), (const(0, INT64),), "", named=True)
    interface = Definition(program.interface.arguments, [*program.interface.outputs, timers])
    parameters = (*program.parameters, parameters_of(interface)[-1])
    return replace(program, interface=interface, parameters=parameters, several=True, is_timed=True)


def lap(kernel: Callable[..., Any], signature: Signature, arguments: Sequence[Any]) -> Lap:
    """Call the kernel of a `timed` program. It writes to copies, so each lap has the same data."""
    program, arguments = signature.program, on_copies(signature, arguments)
    start = time.perf_counter()
    results = list(kernel(*arguments))
    seconds, runs = np.array([time.perf_counter() - start]), np.array([1])
    if program.is_timed:
        nanoseconds, runs = results.pop().T
        seconds = nanoseconds / 1e9
    return Lap(results + [arguments[n] for n in program.written], seconds, runs)
