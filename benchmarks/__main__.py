"""Times workloads beside their peers, and writes a table, JSON and a chart.

Each engine has a process of its own. They take turns at one workload for several short rounds, so
that a machine's slow minutes fall on all alike. Every result is checked against NumPy before it is
timed, and every call makes a new output. A figure is the best of the rounds' medians.
"""

from __future__ import annotations

import argparse
import json
import math
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from tqdm import tqdm

import cinnlite as cl
from benchmarks import report
from benchmarks.engines import ENGINES, measure
from benchmarks.limits import least_seconds
from benchmarks.processes import new_process
from benchmarks.suites import SUITES, WORKLOADS
from cinnlite.target import find_target


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"of suites or workloads: {', '.join([*SUITES, *WORKLOADS])}"
    )
    parser.add_argument("--engines", nargs="+", choices=list(ENGINES), default=list(ENGINES))
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=float, default=0.15, help="of timing, in each round")
    parser.add_argument(
        "--scale", type=float, default=1, help="multiplies the rows of each workload"
    )
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks"))
    options = parser.parse_args()
    if unknown := set(options.names) - {*SUITES, *WORKLOADS}:
        parser.error(f"there is no suite or workload {min(unknown)}")
    if min(options.rounds, options.scale, options.seconds) <= 0:
        parser.error("--rounds, --seconds and --scale are above 0")
    return options


def main() -> None:
    options = parse()
    names = [name for given in options.names or SUITES for name in SUITES.get(given, [given])]
    engines = list(dict.fromkeys(["cinnlite", "numpy", *options.engines]))
    for absent in [e for e in engines if e != "fixed" and not find_spec(e.partition(".")[0])]:
        print(f'{absent} is absent: pip install ".[bench]"')
        engines.remove(absent)
    least, times = dict[str, float](), dict[str, dict[str, float]]()
    with ExitStack() as stack:
        processes = {engine: stack.enter_context(new_process()) for engine in engines}
        for name in (progress := tqdm(names, disable=None)):
            progress.set_description(name)
            least[name], times[name] = least_seconds(name, options.scale), {}
            rivals = [e for e in engines if e in ("cinnlite", *WORKLOADS[name].peers)]
            for engine in rivals * options.rounds:
                task = measure, engine, name, options.scale, options.seconds
                seconds = processes[engine].submit(*task).result()
                times[name][engine] = min(seconds, times[name].get(engine, math.inf))
    machine = f"target {find_target('host').name}, {cl.get_num_threads()} threads"
    timed = {t: {n: times[n] for n in suite if n in times} for t, suite in SUITES.items()}
    text = "\n\n".join([machine, *(report.suite_table(t, s, least) for t, s in timed.items() if s)])
    print(text)
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "speed.md").write_text(text + "\n")
    (options.out / "speed.json").write_text(
        json.dumps({"machine": machine, "seconds": times, "least": least}, indent=1)
    )
    report.chart(timed["operators"] or times, options.out / "speed.png")
    print(f"\nThe table, its JSON and a chart are in {options.out}.")


if __name__ == "__main__":
    main()
