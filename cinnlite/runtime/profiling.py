"""The time of each step of a kernel, from a second build of it that reads the clock."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cinnlite.errors import source_of
from cinnlite.ir.definition import Definition
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import const
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import poly
from cinnlite.ir.program import Program, parameters_of
from cinnlite.lang.compute import new_axes
from cinnlite.runtime.arguments import Array, Signature
from cinnlite.runtime.writes import on_copies

#: A profile is the median of up to this many calls, as many as start within that many seconds.
CALLS, SECONDS = 9, 0.5


class StepTime(NamedTuple):
    step: int | str  # its number in `explain()`, or the library function that it calls
    lines: tuple[str, ...]  # the user's, as "file.py:12"
    runs: int  # in one call
    seconds: float  # of all those runs


@dataclass(frozen=True)
class Profile:
    """Where the time of a call goes, in the order of the program."""

    steps: tuple[StepTime, ...]

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    def __repr__(self) -> str:
        width = max([4, *(len(str(step.step)) for step in self.steps)])
        rows = [f"{'step':>{width}}  {'runs':>9}  {'ms':>10}  share"]
        for step, lines, runs, seconds in self.steps:
            share = seconds / (self.seconds or 1)
            head = f"{step:>{width}}  {runs:9,}  {seconds * 1e3:10.4f}  {share:5.0%}"
            for n, line in enumerate(lines or [""]):
                rows.append(
                    f"{' ' * len(head) if n else head}   {line}  {source_of(line)}".rstrip()
                )
        return "\n".join(rows)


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


def profile(kernel: Callable[..., Any], signature: Signature, arguments: Sequence[Any]) -> Profile:
    """The first call is slow to start, and counts only if there is no time for another."""
    program, deadline = signature.program, time.perf_counter() + SECONDS
    laps: list[Lap] = []
    while not laps or (len(laps) <= CALLS and time.perf_counter() < deadline):
        laps.append(lap(kernel, signature, arguments)._replace(outcome=[]))
    seconds = np.median([one.seconds for one in laps[1:] or laps], axis=0).tolist()
    places = [(n, _lines(program, n, line)) for n, line in program.timers] or [(0, ())]
    rows = zip(places, laps[0].runs.tolist(), seconds, strict=True)
    return Profile(tuple(StepTime(*place, runs, spent) for place, runs, spent in rows))


def _lines(program: Program, step: int | str, line: str) -> tuple[str, ...]:
    """Like steps share a definition, whose stages have the lines of the first."""
    stages = () if isinstance(step, str) else program.definitions[step].stages
    lines = dict.fromkeys(s.line for s in sorted(stages, key=lambda s: s.serial))
    return tuple(lines) if line in lines else (line,)
