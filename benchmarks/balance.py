"""How evenly each benchmark's tasks divide among many threads: `python -m benchmarks.balance`.

Nothing is timed. The figures are counted from the loop IR, with its estimates of work and the
pool's rule for how many threads pay. They know nothing of memory's limit.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import Any

import numpy as np
from tqdm import tqdm

import cinnlite as cl
from benchmarks import programs, report, time_programs
from benchmarks.suites import SUITES
from cinnlite.ir.stmt import Body, For, Function, Launch, Run, bodies
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.passes.outline import work_of

TEAMS = 16, 64
MIN_WORK = 50_000  # as in pool.c


def phases(body: Body, at: Typical, steps: Sequence[Function]) -> Iterator[tuple[int, int, float]]:
    """How often each part of `body` runs, its tasks, and the work of one."""
    for stmt in body:
        if isinstance(stmt, Launch):
            yield 1, max(1, at(stmt.loop.stop)), max(0, at(stmt.work))
        elif isinstance(stmt, Run):
            step = steps[stmt.step]
            own = Typical(zip(step.sizes, map(at, stmt.sizes), strict=True))
            yield from phases(step.body, own, ())
        elif isinstance(stmt, For):
            inner = phases(stmt.body, at.inside(stmt.var, stmt.stop), steps)
            yield from ((runs * max(0, at(stmt.stop)), *rest) for runs, *rest in inner)
        elif bodies(stmt):
            yield from phases(bodies(stmt)[0], at, steps)
        else:
            yield 1, 1, at(work_of((stmt,), steps))


def row(kernel: Any) -> tuple[int, list[float]]:
    """The tasks of its longest part, and how many times as fast each team could be."""
    function = kernel._compilation.function
    parts = list(phases(function.body, Typical(), function.steps))

    def cycles(team: int) -> float:
        return sum(
            runs * work * -(-tasks // min(team, int(1 + tasks * work / MIN_WORK)))
            for runs, tasks, work in parts
        )

    return max(parts, key=np.prod)[1], [cycles(1) / cycles(team) for team in TEAMS]


def kernels() -> Iterator[tuple[str, Any]]:
    for suite in "operators", "algorithms", "applications", "convolution", "products":
        for name, workload in SUITES[suite].items():
            arrays = workload.arrays()
            if workload.schedule:
                inputs = [cl.placeholder(array.shape, array.dtype) for array in arrays]
                yield name, cl.build(workload.schedule(*inputs))
            else:
                yield name, cl.jit(lambda *x, f=workload.function: f(np, *x)).kernel(*arrays)
    for name in time_programs.ARGUMENTS:
        yield name, cl.jit(getattr(programs, name)).kernel(*time_programs.arguments(name, 1))


def main() -> None:
    found = {name: row(kernel) for name, kernel in tqdm(kernels(), disable=None)}
    rows = [[name, str(n), *(f"{x:.1f}x" for x in own)] for name, (n, own) in found.items()]
    means = map(geometric_mean, zip(*(own for _, own in found.values()), strict=True))
    rows.append(["geometric mean", "", *(f"{mean:.1f}x" for mean in means)])
    print(report.table(["", "tasks", *(f"{team} threads" for team in TEAMS)], rows))


if __name__ == "__main__":
    main()
