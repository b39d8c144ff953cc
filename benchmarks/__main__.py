"""Times the workloads: `python -m benchmarks [--rounds N] [--scale N] [workload ...]`.

Each engine runs in a process of its own, in turn, for several rounds. Every result is checked
against NumPy before it is timed, and every call makes a new output. A figure is the best of the
rounds' medians.
"""

from __future__ import annotations

import argparse
import importlib.util
import math
import multiprocessing
import sys
from collections.abc import Sequence

import cinnlite as cl
from benchmarks.engines import ENGINES, measure
from benchmarks.suites import SUITES, WORKLOADS
from cinnlite.target import find_target


def report(
    title: str, names: Sequence[str], times: dict[tuple[str, str], float], engines: Sequence[str]
) -> None:
    peers = engines[1:]
    columns = [title, *(f"{e} ms" for e in engines), *(f"vs {p}" for p in peers)]
    print(f"\n| {' | '.join(columns)} |")
    print("|---" * 2 * len(engines) + "|")
    ratios = {p: [times[p, name] / times["cinnlite", name] for name in names] for p in peers}
    for n, name in enumerate(names):
        cells = [f"{times[e, name] * 1e3:.2f}" for e in engines] + [
            f"{ratios[p][n]:.2f}x" for p in peers
        ]
        print(f"| {name} | {' | '.join(cells)} |")
    means = [f"{math.prod(ratios[p]) ** (1 / len(names)):.2f}x" for p in peers]
    print(f"| geometric mean |{' |' * len(engines)} {' | '.join(means)} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"from {', '.join(WORKLOADS)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--scale", type=int, default=1, help="multiplies the rows of the first input"
    )
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}")
    if min(options.rounds, options.scale) < 1:
        parser.error("--rounds and --scale are at least 1")
    engines = [e for e in ENGINES if importlib.util.find_spec(e)]
    if "jax" not in engines:
        print('jax is absent: pip install ".[bench]"')
    print(f"target {find_target('host').name}, {cl.get_num_threads()} threads")
    runs = [
        (e, n)
        for n in options.workloads or WORKLOADS
        for _ in range(options.rounds)
        for e in engines
    ]
    times: dict[tuple[str, str], float] = {}
    for done, run in enumerate(runs):
        if sys.stderr.isatty():
            print(f"\r{done}/{len(runs)}", end="", file=sys.stderr)
        with multiprocessing.get_context("spawn").Pool(1) as process:
            times[run] = min(
                process.apply(measure, (*run, options.scale)), times.get(run, math.inf)
            )
    for title, suite in SUITES.items():
        if names := [name for name in suite if ("cinnlite", name) in times]:
            report(title, names, times, engines)


if __name__ == "__main__":
    main()
